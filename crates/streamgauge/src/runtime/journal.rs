//! What has happened to a job and when, by the system's clock, for the monitor to show.

use std::sync::Arc;

use parking_lot::Mutex;
use streamgauge_monitor::status::{self, Life, Status};

use super::Failure;
use crate::plan::Graph;
use crate::{JobState, Timestamp};

const MOST_FAILURES: usize = 100;
const LONGEST_MESSAGE: usize = 8 << 10;

pub(crate) struct Journal(Mutex<Status>);

pub(crate) fn now_ms() -> u64 {
    Timestamp::now().as_millis().max(0) as u64
}

impl Journal {
    pub(super) fn new(graph: &Graph) -> Self {
        let journal = Self(Status { started_ms: now_ms(), ..Status::default() }.into());
        journal.begin_attempt(graph, 0);
        journal
    }

    /// It has no checkpoints, reporters or processes.
    pub(crate) fn status(&self) -> Status {
        self.0.lock().clone()
    }

    pub(crate) fn restarts(&self) -> u64 {
        self.0.lock().restarts
    }

    pub(super) fn begin_attempt(&self, graph: &Graph, restarts: u64) {
        let life = Life { began_ms: now_ms(), ..Life::default() };
        self.enter(JobState::Initializing);
        let mut status = self.0.lock();
        status.subtasks = graph.tasks.iter().map(|task| vec![life; task.parallelism]).collect();
        status.restarts = restarts;
    }

    pub(super) fn enter(&self, state: JobState) {
        let mut status = self.0.lock();
        status.state = state;
        status.entered.retain(|(earlier, _)| *earlier != state);
        status.entered.push((state, now_ms()));
    }

    pub(crate) fn note_subtask(&self, task: usize, index: usize, note: impl FnOnce(&mut Life)) {
        note(&mut self.0.lock().subtasks[task][index]);
    }

    /// An attempt has one failure. If it is noted again, more has become known of it.
    pub(super) fn note_failure(&self, failure: &Failure) {
        let mut message = failure.cause.to_string();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let mut status = self.0.lock();
        let attempt = status.restarts;
        let earlier = status.failures.pop_if(|last| last.attempt == attempt);
        status.failure_count += u64::from(earlier.is_none());
        if status.failures.len() == MOST_FAILURES {
            status.failures.remove(0);
        }
        status.failures.push(Arc::new(status::Failure {
            at_ms: earlier.map_or_else(now_ms, |earlier| earlier.at_ms),
            place: failure.operator.clone(),
            operator: failure.index,
            subtask: failure.subtask,
            attempt,
            message,
        }));
    }
}
