//! A Tokio runtime, so that its timers and sockets work in futures that a worker polls or waits for.

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use tokio::runtime::{Builder, EnterGuard, Handle};
use tokio::sync::oneshot;

use crate::Result;

/// Its thread waits for I/O and runs what is spawned, until this is dropped.
pub(crate) struct Reactor {
    handle: Handle,
    _alive: oneshot::Sender<()>,
}

impl Reactor {
    pub(crate) fn start(name: String) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (handle, (alive, dropped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name(name).spawn(move || {
            let _ = runtime.block_on(dropped);
            runtime.shutdown_background();
        })?;
        Ok(Self { handle, _alive: alive })
    }

    /// Blocks until the runtime's thread has run `future`. Unlike `block_on`, any thread may call it.
    #[cfg(feature = "s3")]
    pub(crate) fn run<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = std::sync::mpsc::channel();
        self.handle.spawn(async move { reply.send(future.await) });
        Ok(result.recv()?)
    }

    pub(crate) fn enter(&self) -> EnterGuard<'_> {
        self.handle.enter()
    }
}

/// A value that is dropped within the runtime, as Tokio's clients and their connections expect.
pub(crate) struct Within<T>(Option<T>, Rc<Reactor>);

impl<T> Within<T> {
    pub(crate) fn new(reactor: &Rc<Reactor>, value: T) -> Self {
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
