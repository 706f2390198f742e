//! A Tokio runtime, so that its timers and sockets work in futures that a worker polls.

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use tokio::runtime::{Builder, EnterGuard, Handle};
use tokio::sync::oneshot;

use crate::{Result, RuntimeContext};

/// Its thread waits for I/O and runs what is spawned, until this is dropped.
pub(super) struct Reactor {
    handle: Handle,
    _alive: oneshot::Sender<()>,
}

impl Reactor {
    pub(super) fn start(ctx: &RuntimeContext) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (handle, (alive, dropped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name(format!("async-{}", ctx.subtask)).spawn(move || {
            let _ = runtime.block_on(dropped);
            runtime.shutdown_background();
        })?;
        Ok(Self { handle, _alive: alive })
    }

    pub(super) fn enter(&self) -> EnterGuard<'_> {
        self.handle.enter()
    }
}

/// A value that is dropped within the runtime, as Tokio's clients and their connections expect.
pub(super) struct Within<T>(Option<T>, Rc<Reactor>);

impl<T> Within<T> {
    pub(super) fn new(reactor: &Rc<Reactor>, value: T) -> Self {
        Self(Some(value), Rc::clone(reactor))
    }
}

impl<T> Deref for Within<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only to be dropped")
    }
}

impl<T> DerefMut for Within<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is taken only to be dropped")
    }
}

impl<T> Drop for Within<T> {
    fn drop(&mut self) {
        let _within = self.1.enter();
        self.0 = None;
    }
}
