//! Points in event time and processing time.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use streamgauge_metrics::Clock;

pub(crate) const NANOS_PER_MS: u64 = 1_000_000;

/// Milliseconds since the Unix epoch. Arithmetic stops at [`MIN`](Self::MIN) and
/// [`MAX`](Self::MAX). It serialises as its number and displays as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The watermark before any has come.
    pub const MIN: Self = Self(i64::MIN);
    /// The watermark once the input has ended.
    pub const MAX: Self = Self(i64::MAX);
    /// The start of 1970, UTC.
    pub const EPOCH: Self = Self(0);

    /// The time `millis` after the epoch.
    #[inline]
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the epoch.
    #[inline]
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// The system's time.
    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_millisecond())
    }

    /// Milliseconds from `earlier` to this, which are negative if it is in fact later.
    #[inline]
    pub const fn millis_since(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// Where a job gets the time from: the system, unless it is given a manual clock.
#[derive(Clone, Default)]
pub(crate) struct Clocks {
    pub(crate) monotonic: Clock,
    is_manual: bool,
}

impl Clocks {
    /// Its processing time starts at the epoch, and moves with its monotonic clock.
    pub(crate) fn manual() -> Self {
        Self { monotonic: Clock::manual(), is_manual: true }
    }

    pub(crate) fn processing_time(&self) -> Timestamp {
        match self.is_manual {
            true => Timestamp((self.monotonic.now() / NANOS_PER_MS) as i64),
            false => Timestamp::now(),
        }
    }

    /// How long to sleep on the way to a processing time. The system's clock may be set forward, so
    /// it is looked at every second.
    pub(crate) fn sleep_towards(&self, time: Timestamp) -> Duration {
        let longest = if self.is_manual { i64::MAX } else { 1000 };
        Duration::from_millis(time.millis_since(self.processing_time()).clamp(0, longest) as u64)
    }
}

#[inline]
pub(crate) fn whole_millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(whole_millis(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(whole_millis(duration)))
    }
}

impl From<i64> for Timestamp {
    #[inline]
    fn from(millis: i64) -> Self {
        Self(millis)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(time) => time.fmt(f),
            Err(_) => write!(f, "{} ms", self.0),
        }
    }
}
