//! A Tokio runtime, so that its timers and sockets work in futures that a worker polls.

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
