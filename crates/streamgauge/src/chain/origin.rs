//! How long records have been on their way, and why.
//!
//! The age of a record has three parts. It is *processed* during the calls that handle its batch,
//! *held* while it waits in state for a timer or a window, and *queued* for the rest. All times are
//! nanoseconds of the monotonic clock.

use serde::{Deserialize, Serialize};
use streamgauge_metrics::Clock;

/// Ages that differ by less than one part in this many are not told apart. Histograms could not.
const RESOLUTION: u64 = 64;

/// Where the records of a batch came from, and when. Outputs inherit it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The split of the source, within its subtask. It does not outlive an exchange.
    pub(crate) split: u32,
    pub(crate) read_at: u64,
    pub(crate) processing: u64,
    pub(crate) held: u64,
}

impl Origin {
    pub(crate) fn age(self, now: u64) -> u64 {
        now.saturating_sub(self.read_at)
    }

    pub(crate) fn queued(self, now: u64) -> u64 {
        self.age(now).saturating_sub(self.processing + self.held)
    }

    /// What to keep of it while a record waits in state.
    pub(crate) fn park(self, now: u64) -> Parked {
        let (queued, processing) = (self.queued(now) as f32, self.processing as f32);
        Parked { read_at: self.read_at, queued, processing }
    }

    /// Whether each part of their ages is the same, to within the resolution or else `tolerance`.
    pub(crate) fn resembles(self, other: Self, now: u64, tolerance: u64) -> bool {
        let tolerance = tolerance.max(self.age(now) / RESOLUTION);
        let parts = |origin: Self| [origin.read_at, origin.processing, origin.held];
        parts(self)
            .into_iter()
            .zip(parts(other))
            .all(|(own, other)| own.abs_diff(other) <= tolerance)
    }
}

/// The origin of a record that waits in state. There is one for each timer and window, so it is small.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Parked {
    read_at: u64,
    queued: f32,
    processing: f32,
}

impl Parked {
    /// For work that no record caused.
    pub(crate) fn at(now: u64) -> Self {
        Self { read_at: now, ..Self::default() }
    }

    /// For what is read from a checkpoint or from disk, where no origin is kept.
    pub(crate) fn now() -> Self {
        Self::at(Clock::default().now())
    }

    #[inline]
    pub(crate) fn keep_older(&mut self, other: Self) {
        if other.read_at < self.read_at {
            *self = other;
        }
    }

    /// Its origin once it has been held until `released_at`. Any time after that is queued.
    #[inline]
    pub(crate) fn release(self, released_at: u64) -> Origin {
        let Self { read_at, queued, processing } = self;
        let held = released_at.saturating_sub(read_at + (queued + processing) as u64);
        Origin { split: 0, read_at, processing: processing as u64, held }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_survive_two_holds() {
        let read = Origin { read_at: 1000, processing: 30, ..Origin::default() };
        let once = read.park(1100).release(5100);
        assert_eq!((once.queued(5120), once.processing, once.held), (90, 30, 4000));
        let twice = once.park(5120).release(6120);
        assert_eq!((twice.queued(6120), twice.processing, twice.held), (90, 30, 5000));
    }
}
