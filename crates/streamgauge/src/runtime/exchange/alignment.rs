//! Holds back the channels that have sent a barrier, until all have.

use std::collections::VecDeque;
use std::sync::Arc;

use streamgauge_metrics::MetricGroup;

use crate::chain::{Barrier, Known};
use crate::runtime::Job;

/// A channel that has ended counts as having sent every barrier. What is held back keeps its credit,
/// so its sender soon waits too. `Held` is an element with its channel.
pub(super) struct Alignment<Held> {
    job: Arc<Job>,
    /// The barrier that is being waited for, and when it first came.
    current: Option<(Barrier, u64)>,
    last_id: u64,
    has_sent: Vec<bool>,
    sent: usize,
    held: VecDeque<Held>,
    alignment_time: Known,
    start_delay: Known,
}

impl<Held> Alignment<Held> {
    pub(super) fn new(job: &Arc<Job>, channels: usize, task: &MetricGroup) -> Self {
        Self {
            job: Arc::clone(job),
            current: None,
            last_id: 0,
            has_sent: vec![false; channels],
            sent: 0,
            held: VecDeque::new(),
            alignment_time: Known::register(task, "checkpointAlignmentTime"),
            start_delay: Known::register(task, "checkpointStartDelayNanos"),
        }
    }

    /// Gives `element` back unless it must wait.
    pub(super) fn admit(&mut self, channel: usize, element: Held) -> Option<Held> {
        if self.has_sent[channel] {
            self.held.push_back(element);
            return None;
        }
        Some(element)
    }

    /// There is one checkpoint at a time, so a newer barrier means that the present one is given up.
    pub(super) fn note(
        &mut self,
        channel: usize,
        barrier: Barrier,
        now: u64,
        queue: &mut VecDeque<Held>,
    ) {
        if barrier.id > self.last_id {
            self.release(queue);
            (self.current, self.last_id) = (Some((barrier, now)), barrier.id);
            self.start_delay.set(Some(now.saturating_sub(barrier.triggered_at) as i64));
        }
        if self.current.is_some_and(|(current, _)| current.id == barrier.id) {
            self.has_sent[channel] = true;
            self.sent += 1;
        }
    }

    /// The barrier, if it may pass now. What was held goes back to the front of `queue` then, and
    /// also if the checkpoint has been given up.
    pub(super) fn settle(
        &mut self,
        open_channels: usize,
        now: u64,
        queue: &mut VecDeque<Held>,
    ) -> Option<Barrier> {
        let (barrier, began) = self.current?;
        let is_aligned = self.sent == open_channels;
        if is_aligned || self.job.liaison.is_abandoned(barrier.id) {
            self.alignment_time.set(Some((now - began) as i64));
            self.release(queue);
        }
        is_aligned.then_some(barrier)
    }

    fn release(&mut self, queue: &mut VecDeque<Held>) {
        self.held.append(queue);
        std::mem::swap(&mut self.held, queue);
        self.has_sent.fill(false);
        (self.current, self.sent) = (None, 0);
    }
}
