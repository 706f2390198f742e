//! How far this process's monotonic clock is from the leader's, by which times travel.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

/// So many round trips are made at once, and the latest so many count.
const TRIPS: usize = 8;

#[derive(Default)]
pub(crate) struct Offset {
    /// What to add to a time, wrapping.
    nanos: AtomicU64,
    /// The length of each, and the offset that it shows.
    trips: Mutex<VecDeque<(u64, u64)>>,
}

impl Offset {
    /// The shortest trip is trusted. It is wrong by half its length at the most.
    pub(super) fn note_trip(&self, sent_at: u64, leader_at: u64, now: u64) {
        let (mut trips, length) = (self.trips.lock(), now - sent_at);
        if trips.len() == TRIPS {
            trips.pop_front();
        }
        trips.push_back((length, leader_at.wrapping_sub(sent_at + length / 2)));
        self.nanos.store(trips.iter().min().map_or(0, |&(_, nanos)| nanos), Relaxed);
    }

    pub(super) fn is_known(&self) -> bool {
        self.trips.lock().len() == TRIPS
    }

    /// For another leader.
    pub(super) fn forget(&self) {
        self.trips.lock().clear();
    }

    pub(crate) fn to_leaders(&self, time: u64) -> u64 {
        time.wrapping_add(self.nanos.load(Relaxed))
    }

    /// It is never later than `now`, so no age is negative.
    pub(crate) fn to_own(&self, time: u64, now: u64) -> u64 {
        (time.wrapping_sub(self.nanos.load(Relaxed)) as i64).clamp(0, now as i64) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortest_trip_counts_whichever_clock_is_ahead() {
        for (own, leaders) in [(1_000, 900_000), (900_000, 1_000)] {
            let offset = Offset::default();
            offset.note_trip(own, leaders + 490, own + 500);
            offset.note_trip(own + 500, leaders + 510, own + 520);
            offset.note_trip(own + 520, leaders + 525, own + 900);
            assert_eq!(offset.to_leaders(own + 7), leaders + 7);
            assert_eq!(offset.to_own(leaders + 7, own + 1000), own + 7);
            assert_eq!(offset.to_own(leaders + 2000, own + 1000), own + 1000);
        }
    }
}
