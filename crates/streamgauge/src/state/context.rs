//! What a keyed function sees of the key that it is called for.

use super::{Slot, Store};
use crate::Timestamp;

/// Which time a timer goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeDomain {
    /// The watermark.
    Event,
    /// The system's clock.
    Processing,
}

/// A timer that has come due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer {
    /// The time that it was set for.
    pub time: Timestamp,
    /// Which time that is.
    pub domain: TimeDomain,
}

/// The current key, its timers and, through their handles, its states.
///
/// A key has at most one timer for each time and domain. When the input ends, every event-time
/// timer fires and processing-time timers are dropped, as in Flink.
pub struct KeyedContext<'a, K> {
    pub(crate) key: &'a K,
    pub(crate) slot: Slot,
    pub(crate) store: &'a mut Store,
    pub(crate) timestamp: Option<Timestamp>,
}

impl<'a, K> KeyedContext<'a, K> {
    /// The current key.
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// The event time of the current record or timer, if it has one.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.timestamp
    }

    /// The current watermark. It is [`Timestamp::MAX`] once the input has ended: a timer that sets
    /// the next one should stop there, or the job never ends.
    pub fn watermark(&self) -> Timestamp {
        self.store.watermark
    }

    /// The system's time.
    pub fn processing_time(&self) -> Timestamp {
        self.store.clocks.processing_time()
    }

    /// Calls `on_timer` for this key once the watermark reaches `time`.
    pub fn register_event_time_timer(&mut self, time: Timestamp) {
        self.store.add_timer(TimeDomain::Event, time, self.slot);
    }

    /// Calls `on_timer` for this key once the system's clock reaches `time`.
    pub fn register_processing_time_timer(&mut self, time: Timestamp) {
        self.store.add_timer(TimeDomain::Processing, time, self.slot);
    }

    /// Removes this key's event-time timer for `time`, if it has one.
    pub fn delete_event_time_timer(&mut self, time: Timestamp) {
        self.store.remove_timer(TimeDomain::Event, time, self.slot);
    }

    /// Removes this key's processing-time timer for `time`, if it has one.
    pub fn delete_processing_time_timer(&mut self, time: Timestamp) {
        self.store.remove_timer(TimeDomain::Processing, time, self.slot);
    }
}
