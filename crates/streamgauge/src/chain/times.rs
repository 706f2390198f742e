//! Where a subtask's time goes, in cells that a reader can follow while a call is still running.
//!
//! Only the subtask's worker writes them, `ready_since` aside. All times are nanoseconds of the
//! monotonic clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::Flow;

pub(super) const NEVER: u64 = u64::MAX;
/// Work that waits longer than this while its worker runs downstream tasks is backpressured.
const HELD_AFTER: u64 = 100_000_000;

/// A stopwatch in one word: the total when stopped, or the time at which it would have shown zero
/// when running. The low bit says which.
#[derive(Default)]
pub(crate) struct Stopwatch(AtomicU64);

impl Stopwatch {
    pub(crate) fn total(&self, now: u64) -> u64 {
        let word = self.0.load(Relaxed);
        if word & 1 == 1 { now.saturating_sub(word >> 1) } else { word >> 1 }
    }

    fn is_running(&self) -> bool {
        self.0.load(Relaxed) & 1 == 1
    }

    pub(crate) fn run(&self, running: bool, now: u64) {
        let total = self.total(now);
        self.0.store(if running { (now - total) << 1 | 1 } else { total << 1 }, Relaxed);
    }
}

/// Time so far, by what it was spent on.
#[derive(Clone, Default)]
pub(crate) struct Totals {
    pub(crate) busy: u64,
    /// The part of that in which it had its worker, and did not wait for something outside.
    pub(crate) on_worker: u64,
    /// With work but no credit.
    pub(crate) blocked: u64,
    /// With work, while downstream tasks kept the worker for long.
    pub(crate) held: u64,
    /// With work, while the worker was otherwise taken. This is part of idle time.
    pub(crate) waited: u64,
    /// Busy time by position in the chain.
    pub(crate) operators: Vec<u64>,
}

#[repr(align(64))]
pub(crate) struct TaskTimes {
    pub(super) operators: Vec<Stopwatch>,
    on_worker: Stopwatch,
    busy: Stopwatch,
    blocked: Stopwatch,
    held: AtomicU64,
    waited: AtomicU64,
    /// When the present stretch without credit began.
    blocked_since: AtomicU64,
    /// The subtasks downstream that share the worker, and their time on it when our last turn ended.
    downstream: Vec<Arc<TaskTimes>>,
    downstream_mark: AtomicU64,
    /// A subtask that has ended may still be woken, but waits for nothing.
    has_ended: AtomicBool,
    ready_since: ReadySince,
}

/// Since when the subtask has had work, or from when it will. Other threads write it, so it has a
/// cache line to itself.
#[repr(align(64))]
struct ReadySince(AtomicU64);

impl TaskTimes {
    pub(crate) fn new(operators: usize, downstream: Vec<Arc<Self>>) -> Self {
        Self {
            operators: (0..operators).map(|_| Stopwatch::default()).collect(),
            on_worker: Stopwatch::default(),
            busy: Stopwatch::default(),
            blocked: Stopwatch::default(),
            held: AtomicU64::new(0),
            waited: AtomicU64::new(0),
            blocked_since: AtomicU64::new(NEVER),
            downstream,
            downstream_mark: AtomicU64::new(0),
            has_ended: AtomicBool::new(false),
            ready_since: ReadySince(AtomicU64::new(NEVER)),
        }
    }

    /// Notes, from any thread, that the subtask has work.
    pub(crate) fn mark_ready(&self, now: u64) {
        if now < self.ready_since.0.load(Relaxed) {
            self.ready_since.0.fetch_min(now, Relaxed);
        }
    }

    pub(super) fn begin_turn(&self, now: u64) {
        let (held, waited) = self.waiting(now);
        self.ready_since.0.store(NEVER, Relaxed);
        self.held.store(self.held.load(Relaxed) + held, Relaxed);
        self.waited.store(self.waited.load(Relaxed) + waited, Relaxed);
        self.blocked.run(false, now);
        self.busy.run(true, now);
        self.on_worker.run(true, now);
    }

    /// `flow` is `None` when the subtask has ended.
    pub(super) fn end_turn(&self, flow: Option<Flow>, now: u64, wake_at: u64) {
        self.has_ended.store(flow.is_none(), Relaxed);
        let woken = self.ready_since.0.load(Relaxed) != NEVER;
        let ready = match flow {
            None => NEVER,
            Some(flow) if woken || flow == Flow::Yielded => now,
            Some(_) => wake_at.max(now),
        };
        self.ready_since.0.store(ready, Relaxed);
        self.downstream_mark.store(self.downstream_time(now), Relaxed);
        let blocked = flow == Some(Flow::Blocked);
        let since = if blocked { self.blocked_since.load(Relaxed).min(now) } else { NEVER };
        self.blocked_since.store(since, Relaxed);
        self.on_worker.run(false, now);
        self.busy.run(matches!(flow, Some(Flow::Waiting(_))), now);
        self.blocked.run(blocked, now);
    }

    /// Notes that output has moved, which ends a stretch without credit.
    pub(crate) fn unblocked(&self) {
        self.blocked_since.store(NEVER, Relaxed);
    }

    /// A clock that stands still while the subtask has nothing to do or waits for its worker.
    pub(super) fn service_time(&self, now: u64) -> u64 {
        self.busy.total(now) + self.blocked.total(now)
    }

    pub(crate) fn time_on_worker(&self, now: u64) -> u64 {
        self.on_worker.total(now)
    }

    fn downstream_time(&self, now: u64) -> u64 {
        self.downstream.iter().map(|task| task.time_on_worker(now)).sum()
    }

    /// The present wait for the worker, as held time and waited time.
    fn waiting(&self, now: u64) -> (u64, u64) {
        if self.busy.is_running() || self.blocked.is_running() || self.has_ended.load(Relaxed) {
            return (0, 0);
        }
        let wait = now.saturating_sub(self.ready_since.0.load(Relaxed));
        if wait <= HELD_AFTER {
            return (0, wait);
        }
        let downstream =
            self.downstream_time(now).saturating_sub(self.downstream_mark.load(Relaxed));
        let held = if downstream > HELD_AFTER { downstream.min(wait) } else { 0 };
        (held, wait - held)
    }

    /// How long the subtask has now had work, but not its worker.
    pub(crate) fn time_unserved(&self, now: u64) -> u64 {
        let (held, waited) = self.waiting(now);
        held + waited
    }

    /// How long the subtask has now been without credit, and how long it has been held.
    pub(crate) fn stretches(&self, now: u64) -> (u64, u64) {
        (now.saturating_sub(self.blocked_since.load(Relaxed)), self.waiting(now).0)
    }

    pub(crate) fn totals(&self, now: u64) -> Totals {
        let (held, waited) = self.waiting(now);
        Totals {
            busy: self.busy.total(now),
            on_worker: self.on_worker.total(now),
            blocked: self.blocked.total(now),
            held: self.held.load(Relaxed) + held,
            waited: self.waited.load(Relaxed) + waited,
            operators: self.operators.iter().map(|operator| operator.total(now)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// A source that yields at 5 ms with work left, and a downstream task that then takes over.
    fn source_behind_downstream() -> (TaskTimes, Arc<TaskTimes>) {
        let downstream = Arc::new(TaskTimes::new(1, Vec::new()));
        let source = TaskTimes::new(1, vec![Arc::clone(&downstream)]);
        source.begin_turn(0);
        source.end_turn(Some(Flow::Yielded), 5 * MS, NEVER);
        downstream.begin_turn(5 * MS);
        (source, downstream)
    }

    #[test]
    fn a_short_wait_for_the_worker_is_not_backpressure() {
        let (source, downstream) = source_behind_downstream();
        downstream.end_turn(Some(Flow::Drained), 25 * MS, NEVER);
        source.begin_turn(25 * MS);
        let totals = source.totals(25 * MS);
        assert_eq!((totals.busy, totals.held, totals.waited), (5 * MS, 0, 20 * MS));
    }

    #[test]
    fn a_long_downstream_call_shows_on_both_sides_while_it_runs() {
        let (source, downstream) = source_behind_downstream();
        assert_eq!(source.totals(905 * MS).held, 900 * MS);
        assert_eq!(downstream.totals(905 * MS).busy, 900 * MS);
    }

    #[test]
    fn a_task_that_has_ended_is_not_held_when_it_is_woken() {
        let (source, _downstream) = source_behind_downstream();
        source.begin_turn(5 * MS);
        source.end_turn(None, 5 * MS, NEVER);
        source.mark_ready(6 * MS);
        assert_eq!((source.totals(905 * MS).held, source.totals(905 * MS).waited), (0, 0));
    }

    #[test]
    fn a_task_without_work_is_not_held() {
        let (source, _downstream) = source_behind_downstream();
        source.begin_turn(5 * MS);
        source.end_turn(Some(Flow::Drained), 5 * MS, NEVER);
        assert_eq!(source.totals(905 * MS).held, 0);
    }
}
