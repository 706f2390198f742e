//! A thread that waits on behalf of a subtask.
//!
//! The two pass messages both ways. The channels have no bound: users pass a fixed number of
//! buffers or tokens back and forth, so a sender never waits while it holds something.

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::thread::JoinHandle;

use crate::{Error, Result, RuntimeContext};

/// The subtask's end. It sends `Down` and receives `Up`.
pub(super) struct Helper<Down, Up> {
    down: Option<Sender<Down>>,
    up: Receiver<Result<Up>>,
    thread: Option<JoinHandle<()>>,
    _alive: Arc<()>,
}

/// The thread's end.
pub(super) struct Mailbox<Down, Up> {
    down: Receiver<Down>,
    up: Sender<Result<Up>>,
    waker: Waker,
    helper: Weak<()>,
}

impl<Down: Send + 'static, Up: Send + 'static> Helper<Down, Up> {
    pub(super) fn spawn(
        ctx: &RuntimeContext,
        name: &str,
        work: impl FnOnce(&Mailbox<Down, Up>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let ((to_thread, down), (up, from_thread), alive) = (channel(), channel(), Arc::new(()));
        let mailbox = Mailbox { down, up, waker: ctx.waker(), helper: Arc::downgrade(&alive) };
        let run = move || {
            let outcome = Error::catch(|| work(&mailbox));
            let Mailbox { up, waker, .. } = mailbox;
            if let Err(error) = outcome {
                let _ = up.send(Err(error));
            }
            drop(up);
            waker.wake();
        };
        let thread =
            std::thread::Builder::new().name(format!("{name}-{}", ctx.subtask)).spawn(run)?;
        Ok(Self { down: Some(to_thread), up: from_thread, thread: Some(thread), _alive: alive })
    }
}

impl<Down, Up> Helper<Down, Up> {
    /// If the thread has ended, [`poll`](Self::poll) tells why.
    pub(super) fn send(&self, message: Down) {
        self.down.as_ref().map(|down| down.send(message));
    }

    /// The next message, or `None` once the thread has ended well.
    pub(super) fn poll(&self) -> Result<Poll<Option<Up>>> {
        match self.up.try_recv() {
            Ok(message) => Ok(Poll::Ready(Some(message?))),
            Err(TryRecvError::Empty) => Ok(Poll::Pending),
            Err(TryRecvError::Disconnected) => Ok(Poll::Ready(None)),
        }
    }

    /// Tells the thread that nothing more will come.
    pub(super) fn hang_up(&mut self) {
        self.down = None;
    }

    /// Hangs up, and waits for the thread to end. Dropping the helper does not wait.
    pub(super) fn join(&mut self) {
        self.hang_up();
        self.thread.take().map(JoinHandle::join);
    }
}

impl<Down, Up> Mailbox<Down, Up> {
    /// Waits for a message. There is none after the subtask has hung up.
    pub(super) fn receive(&self) -> Option<Down> {
        self.down.recv().ok()
    }

    /// Waits for so long, or until a message comes or the subtask hangs up.
    #[cfg(feature = "kafka")]
    pub(super) fn rest(&self, time: std::time::Duration) {
        let _ = self.down.recv_timeout(time);
    }

    pub(super) fn send(&self, message: Up) {
        if self.up.send(Ok(message)).is_ok() {
            self.waker.wake_by_ref();
        }
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.helper.strong_count() == 0
    }
}
