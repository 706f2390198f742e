//! The records of the job, and what it counts.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use streamgauge::prelude::*;

/// Late events are among them.
pub const EVENTS: AccumulatorKey<LongCounter> = AccumulatorKey::new("events");
pub const ERRORS: AccumulatorKey<LongCounter> = AccumulatorKey::new("errors");
pub const MALFORMED: AccumulatorKey<LongCounter> = AccumulatorKey::new("malformed");
pub const LATE: AccumulatorKey<LongCounter> = AccumulatorKey::new("late");
pub const ALERTS: AccumulatorKey<LongCounter> = AccumulatorKey::new("alerts");

/// A line as it was read.
pub type RawLine = Box<[u8]>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    pub key: CompactString,
    pub time: Timestamp,
    pub is_error: bool,
    /// Kept only if the event could turn out to be late, and late lines are wanted.
    pub line: Option<RawLine>,
}

#[derive(Serialize, Deserialize)]
pub enum Parsed {
    Event(Event),
    /// With the line, if such lines are wanted.
    Malformed(Option<RawLine>),
}
