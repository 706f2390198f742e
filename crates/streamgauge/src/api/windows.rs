//! The kinds of window.

use std::time::Duration;

use crate::TimeDomain;
use crate::operators::LONGEST_SPAN;
use crate::operators::windows::Grid;

/// Windows of one size that follow each other without a gap, aligned to the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tumbling(Sliding);

impl Tumbling {
    /// By the records' event times.
    pub fn event_time(size: Duration) -> Self {
        Self(Sliding::event_time(size, size))
    }

    /// By the system's time when the records come.
    pub fn processing_time(size: Duration) -> Self {
        Self(Sliding::processing_time(size, size))
    }

    /// Moves the windows later by `offset`. Days in UTC+8 have an offset of 16 hours.
    pub fn with_offset(self, offset: Duration) -> Self {
        Self(self.0.with_offset(offset))
    }
}

/// Windows of one size, of which one starts at the epoch and the others `slide` apart.
///
/// A record is added once, to a slice of time, and a window is merged from its slices in order of
/// time. So the cost of a record does not depend on how many windows it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sliding {
    domain: TimeDomain,
    size: Duration,
    slide: Duration,
    offset: Duration,
}

impl Sliding {
    /// By the records' event times.
    pub fn event_time(size: Duration, slide: Duration) -> Self {
        Self { domain: TimeDomain::Event, size, slide, offset: Duration::ZERO }
    }

    /// By the system's time when the records come.
    pub fn processing_time(size: Duration, slide: Duration) -> Self {
        Self { domain: TimeDomain::Processing, ..Self::event_time(size, slide) }
    }

    /// Moves the windows later by `offset`.
    pub fn with_offset(self, offset: Duration) -> Self {
        Self { offset, ..self }
    }
}

/// Windows that run from a key's first record until `gap` after its last. Records that are at most
/// `gap` apart are in the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session {
    domain: TimeDomain,
    gap: Duration,
}

impl Session {
    /// By the records' event times.
    pub fn event_time(gap: Duration) -> Self {
        Self { domain: TimeDomain::Event, gap }
    }

    /// By the system's time when the records come.
    pub fn processing_time(gap: Duration) -> Self {
        Self { domain: TimeDomain::Processing, gap }
    }
}

/// Any kind of window, each of which converts into this. All their durations are in whole
/// milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Windows {
    /// See [`Tumbling`].
    Tumbling(Tumbling),
    /// See [`Sliding`].
    Sliding(Sliding),
    /// See [`Session`].
    Session(Session),
}

impl From<Tumbling> for Windows {
    fn from(windows: Tumbling) -> Self {
        Self::Tumbling(windows)
    }
}

impl From<Sliding> for Windows {
    fn from(windows: Sliding) -> Self {
        Self::Sliding(windows)
    }
}

impl From<Session> for Windows {
    fn from(windows: Session) -> Self {
        Self::Session(windows)
    }
}

pub(super) enum Shape {
    Grid(Grid),
    Gap(i64),
}

/// `duration` in milliseconds, if it is a whole number of them from `least` up.
pub(super) fn span(what: &str, duration: Duration, least: i64) -> Result<i64, String> {
    let millis = crate::time::whole_millis(duration).min(LONGEST_SPAN);
    if millis < least
        || (millis < LONGEST_SPAN && !duration.subsec_nanos().is_multiple_of(1_000_000))
    {
        return Err(format!(
            "a window's {what} is {least} or more whole milliseconds, not {duration:?}"
        ));
    }
    Ok(millis)
}

impl Windows {
    pub(super) fn domain(self) -> TimeDomain {
        match self {
            Self::Tumbling(Tumbling(Sliding { domain, .. }))
            | Self::Sliding(Sliding { domain, .. })
            | Self::Session(Session { domain, .. }) => domain,
        }
    }

    /// Flink's name for their operator.
    pub(super) fn name(self) -> String {
        let domain = self.domain();
        match self {
            Self::Tumbling(_) => format!("Tumbling{domain:?}TimeWindows"),
            Self::Sliding(_) => format!("Sliding{domain:?}TimeWindows"),
            Self::Session(_) => format!("{domain:?}TimeSessionWindows"),
        }
    }

    pub(super) fn shape(self) -> Result<Shape, String> {
        Ok(match self {
            Self::Session(Session { gap, .. }) => Shape::Gap(span("gap", gap, 1)?),
            Self::Tumbling(Tumbling(windows)) | Self::Sliding(windows) => Shape::Grid(Grid {
                size: span("size", windows.size, 1)?,
                slide: span("slide", windows.slide, 1)?,
                offset: span("offset", windows.offset, 0)?,
            }),
        })
    }
}
