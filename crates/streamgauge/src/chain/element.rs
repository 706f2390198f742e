//! What flows between operators. Control travels in the same queues as data, and never overtakes it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Origin;
use crate::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Batch<T> {
    pub(crate) records: Vec<T>,
    /// The event time of each record, or nothing if the stream has none.
    pub(crate) times: Vec<Timestamp>,
    pub(crate) origin: Origin,
}

impl<T> Batch<T> {
    pub(crate) fn empty(origin: Origin) -> Self {
        Self { records: Vec::new(), times: Vec::new(), origin }
    }

    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub(crate) fn map<U>(self, f: impl FnMut(T) -> U) -> Batch<U> {
        let Self { records, times, origin } = self;
        Batch { records: records.into_iter().map(f).collect(), times, origin }
    }

    /// Moves the records of `other` to its end.
    pub(crate) fn append(&mut self, other: Self) {
        if self.records.is_empty() {
            *self = other;
        } else {
            self.records.extend(other.records);
            self.times.extend(other.times);
        }
    }

    /// Removes the first `n` records, as a batch of their own.
    pub(crate) fn split_front(&mut self, n: usize) -> Self {
        let times = self.times.drain(..n.min(self.times.len())).collect();
        Self { records: self.records.drain(..n).collect(), times, origin: self.origin }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Control {
    /// No record at or before this time is expected any more.
    Watermark(Timestamp),
    /// The stream holds back no watermark until it sends something again.
    Idle,
    /// The source has a split that will hold back the watermark.
    SplitOpened(u32),
    /// The split has ended.
    SplitClosed(u32),
    /// The job was asked to stop, so the input is complete only up to this watermark.
    CutShort(Timestamp),
    /// A latency marker. It goes to one subtask of each next task.
    Marker(Marker),
    /// All that came before it belongs to a checkpoint, and nothing after it.
    Barrier(Barrier),
    /// Nothing follows. It is also the last watermark.
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Marker {
    /// The source's index among the job's operators, and its subtask.
    pub(crate) source: u32,
    pub(crate) subtask: u16,
    /// By the monotonic clock.
    pub(crate) sent_at: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Barrier {
    pub(crate) id: u64,
    /// Whether the job is being suspended, so that operators do nothing after it.
    pub(crate) is_last: bool,
    pub(crate) is_savepoint: bool,
    /// By the monotonic clock.
    pub(crate) triggered_at: u64,
}

impl Control {
    /// The watermark that it sets, if any.
    pub(crate) fn watermark(self) -> Option<Timestamp> {
        match self {
            Self::Watermark(time) => Some(time),
            Self::End => Some(Timestamp::MAX),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Element<T> {
    Batch(Batch<T>),
    Control(Control),
}

impl<T> Element<T> {
    /// For its way to or from a process with another monotonic clock.
    pub(crate) fn convert_clock(&mut self, convert: impl FnOnce(u64) -> u64) {
        if let Self::Batch(Batch { origin: Origin { read_at: time, .. }, .. })
        | Self::Control(Control::Marker(Marker { sent_at: time, .. }))
        | Self::Control(Control::Barrier(Barrier { triggered_at: time, .. })) = self
        {
            *time = convert(*time);
        }
    }

    /// Takes the head of `queue`, or its first `limit` records if it has more.
    pub(super) fn take(queue: &mut VecDeque<Self>, limit: usize) -> Option<Self> {
        match queue.front_mut()? {
            Self::Batch(batch) if batch.len() > limit => {
                Some(Self::Batch(batch.split_front(limit)))
            }
            _ => queue.pop_front(),
        }
    }
}
