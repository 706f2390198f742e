//! A subtask's share of its worker, and which of its operators is using it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use streamgauge_metrics::Counter;

use super::times::NEVER;
use super::{Flow, TaskTimes};
use crate::time::Clocks;
use crate::{Result, Timestamp};

/// How long a subtask keeps its worker while it has work, in nanoseconds.
const TURN: u64 = 5_000_000;

/// Waking a thread costs about as many nanoseconds as this. A source that asked for less would be
/// run by each packet from a peer, and its packets would wake the peer in turn.
const SHORTEST_SLEEP: u64 = 40_000;

/// Shared by all the links of one subtask. The clock is read once per step, not per record.
pub(crate) struct Turn {
    pub(crate) times: Arc<TaskTimes>,
    pub(crate) fired_timers: Counter,
    /// Whether the ages of records are kept track of.
    pub(crate) tracks_latency: bool,
    clocks: Clocks,
    cancelled: Arc<AtomicBool>,
    number: Cell<u64>,
    now: Cell<u64>,
    /// The system's time, if it has been asked for since the clock was last read.
    system_time: Cell<Option<Timestamp>>,
    deadline: Cell<u64>,
    wake_at: Cell<u64>,
    operator: Cell<usize>,
    forced: Cell<bool>,
    input_ended: Cell<bool>,
}

impl Turn {
    pub(crate) fn new(
        times: Arc<TaskTimes>,
        cancelled: Arc<AtomicBool>,
        clocks: Clocks,
        tracks_latency: bool,
    ) -> Self {
        Self {
            times,
            fired_timers: Counter::default(),
            tracks_latency,
            clocks,
            cancelled,
            number: Cell::new(0),
            now: Cell::new(0),
            system_time: Cell::new(None),
            deadline: Cell::new(0),
            wake_at: Cell::new(NEVER),
            operator: Cell::new(0),
            forced: Cell::new(false),
            input_ended: Cell::new(false),
        }
    }

    pub(crate) fn begin(&self) {
        let now = self.tick();
        self.number.set(self.number.get() + 1);
        self.deadline.set(now + TURN);
        self.wake_at.set(NEVER);
        self.times.begin_turn(now);
        self.times.operators[self.operator.get()].run(true, now);
    }

    /// Ends the turn, and the subtask too if `flow` is `None`. Returns when a wake-up is wanted.
    pub(crate) fn end(&self, flow: Option<Flow>) -> Option<u64> {
        let now = self.tick();
        match flow {
            Some(Flow::Waiting(operator)) => self.enter(operator),
            _ => self.times.operators[self.operator.get()].run(false, now),
        }
        self.times.end_turn(flow, now, self.wake_at.get());
        Some(self.wake_at.get()).filter(|&at| at != NEVER)
    }

    /// Counts the turns, so that a link can tell a new one.
    pub(super) fn number(&self) -> u64 {
        self.number.get()
    }

    /// Reads the clock.
    pub(crate) fn tick(&self) -> u64 {
        self.now.set(self.clocks.monotonic.now());
        self.system_time.set(None);
        self.now.get()
    }

    /// The clock as it was last read.
    pub(crate) fn now(&self) -> u64 {
        self.now.get()
    }

    #[inline]
    pub(crate) fn system_time(&self) -> Timestamp {
        let time = self.system_time.get().unwrap_or_else(|| self.clocks.processing_time());
        self.system_time.set(Some(time));
        time
    }

    /// Nanoseconds since the clock was last read by [`tick`](Self::tick).
    pub(super) fn since_tick(&self) -> u64 {
        self.clocks.monotonic.now() - self.now()
    }

    pub(crate) fn service_time(&self) -> u64 {
        self.times.service_time(self.now())
    }

    /// Charges time, and any failure, to the operator at this position from here on.
    pub(crate) fn enter(&self, operator: usize) {
        let left = self.operator.replace(operator);
        if left != operator {
            self.times.operators[left].run(false, self.now());
            self.times.operators[operator].run(true, self.now());
        }
    }

    pub(crate) fn operator(&self) -> usize {
        self.operator.get()
    }

    pub(super) fn is_over(&self) -> bool {
        self.now() >= self.deadline.get() && !self.forced.get()
    }

    pub(crate) fn wake_after(&self, delay: Duration) {
        let delay = u64::try_from(delay.as_nanos()).unwrap_or(NEVER);
        let delay = if delay == 0 { 0 } else { delay.max(SHORTEST_SLEEP) };
        self.wake_at.set(self.wake_at.get().min(self.now().saturating_add(delay)));
    }

    pub(crate) fn wake_at(&self, processing_time: Timestamp) {
        self.wake_after(self.clocks.sleep_towards(processing_time));
    }

    /// Runs `drain` on behalf of a call that cannot pause: stages neither yield nor give up waiting.
    pub(super) fn force(&self, drain: impl FnOnce() -> Result<Flow>) -> Result<()> {
        let (caller, was_forced) = (self.operator(), self.forced.replace(true));
        self.tick();
        self.check_cancelled()?;
        drain()?;
        self.forced.set(was_forced);
        self.enter(caller);
        Ok(())
    }

    pub(crate) fn is_forced(&self) -> bool {
        self.forced.get()
    }

    pub(super) fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err("the job was cancelled".into()) } else { Ok(()) }
    }

    /// Notes that the head has sent its end. The subtask is done once the chain has drained.
    pub(crate) fn end_input(&self) {
        self.input_ended.set(true);
    }

    pub(crate) fn input_ended(&self) -> bool {
        self.input_ended.get()
    }
}
