//! What passes between a job's subtasks and the thread that supervises it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};
use std::sync::mpsc::{Receiver, Sender, channel};

use parking_lot::Mutex;
use streamgauge_monitor::AfterSavepoint;

use super::Restored;
use super::keeper::Report;
use super::storage::Location;
use crate::Result;
use crate::chain::Barrier;
use crate::cluster::Message;
use crate::runtime::Job;

pub(crate) enum Event {
    /// The job's state has changed, or a worker has ended.
    Changed,
    /// Entries of one key group, for the checkpoint with this id.
    Chunk {
        id: u64,
        from: (usize, usize),
        group: u16,
        bytes: Vec<u8>,
    },
    Report(Box<Report>),
    Savepoint(SavepointRequest),
    /// From another process, in the present attempt.
    Peer(Message),
}

pub(crate) struct SavepointRequest {
    pub(super) folder: Location,
    pub(super) after: AfterSavepoint,
    /// Takes the savepoint's path.
    pub(super) reply: Sender<Result<String>>,
}

/// Commits one transaction of a sink, given its bytes.
type CommitFn = dyn Fn(&[u8]) -> Result<()> + Send + Sync;

#[derive(Clone)]
pub(super) struct Commit {
    pub(super) call: Arc<CommitFn>,
    /// Whether checkpoints hold its transactions.
    pub(super) is_saved: bool,
}

pub(crate) struct Liaison {
    events: Sender<Event>,
    /// The id of the barrier that sources are to send, which is quicker to look at.
    requested: AtomicU64,
    barrier: Mutex<Option<Barrier>>,
    /// Checkpoints up to this id have been given up on.
    abandoned: AtomicU64,
    pub(super) restored: Mutex<Option<Arc<Restored>>>,
    /// By operator. Each has a lock of its own, which is held while other processes are waited for.
    committers: Mutex<HashMap<usize, Arc<Mutex<Option<Commit>>>>>,
    /// The name of a source that keeps no position.
    pub(super) forgetful_source: Mutex<Option<String>>,
}

impl Liaison {
    pub(crate) fn new() -> (Self, Receiver<Event>) {
        let (events, receiver) = channel();
        let liaison = Self {
            events,
            requested: AtomicU64::new(0),
            barrier: Mutex::default(),
            abandoned: AtomicU64::new(0),
            restored: Mutex::default(),
            committers: Mutex::default(),
            forgetful_source: Mutex::default(),
        };
        (liaison, receiver)
    }

    /// Nobody listens once the job has ended.
    pub(crate) fn send(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// Another leader may give out the same ids again.
    pub(super) fn begin_attempt(&self) {
        self.committers.lock().clear();
        self.requested.store(0, Release);
        self.abandoned.store(0, Release);
    }

    pub(super) fn committer_cell(&self, operator: usize) -> Arc<Mutex<Option<Commit>>> {
        Arc::clone(self.committers.lock().entry(operator).or_default())
    }

    pub(super) fn committer(&self, operator: usize) -> Option<Commit> {
        self.committer_cell(operator).lock().clone()
    }

    pub(super) fn request(&self, barrier: Barrier) {
        *self.barrier.lock() = Some(barrier);
        self.requested.store(barrier.id, Release);
    }

    /// The barrier that a source should send, if its last had this id.
    #[inline]
    pub(crate) fn barrier_after(&self, last: u64) -> Option<Barrier> {
        let id = self.requested.load(Acquire);
        if id > last && !self.is_abandoned(id) { *self.barrier.lock() } else { None }
    }

    pub(super) fn abandon(&self, id: u64) {
        self.abandoned.fetch_max(id, Release);
    }

    pub(crate) fn is_abandoned(&self, id: u64) -> bool {
        id <= self.abandoned.load(Acquire)
    }
}

impl Job {
    /// Waits for a savepoint within `folder`, and returns its path.
    pub(crate) fn savepoint(&self, folder: &str, after: AfterSavepoint) -> Result<String> {
        if !self.settings.cluster.leads() {
            return Err(format!(
                "savepoints are taken by process 0; ask its web UI, on {}",
                self.cluster.roll()[0].host
            )
            .into());
        }
        if let Some(absent) = self.cluster.roll().iter().position(|process| !process.is_present) {
            return Err(
                format!("the job is waiting for {}", self.settings.cluster.name(absent)).into()
            );
        }
        let (folder, (reply, outcome)) = (Location::parse(folder, &self.config)?, channel());
        self.liaison.send(Event::Savepoint(SavepointRequest { folder, after, reply }));
        outcome.recv().map_err(|_| "the job ended or failed before the savepoint was taken")?
    }
}
