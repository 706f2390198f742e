//! How much a sender may have on its way to a receiver.
//!
//! Each channel has a window of its own, worth about [`TARGET`] of the receiver's work in all. So
//! little is queued before a slow consumer, and a fast one never runs dry. Windows are never pooled,
//! and all credit returns within moments, however little it is: either shortcut can deadlock.

use std::ops::{AddAssign, Sub};

use serde::{Deserialize, Serialize};

use crate::chain::FULL_BATCH;

/// In nanoseconds.
const TARGET: f64 = 100e6;
const FIRST_WINDOW: u64 = 8;
/// For all the channels of a receiver together.
const MOST_RECORDS: u64 = 16 * FULL_BATCH as u64;
const MOST_BYTES: u64 = 8 << 20;

/// What a latency marker is charged. It never waits for credit, but is left out when there is none,
/// or markers would pile up before a receiver that is stuck.
pub(super) const MARKER: Amount = Amount { records: 0, bytes: 64 };

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Amount {
    pub(super) records: u64,
    pub(super) bytes: u64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, more: Self) {
        self.records += more.records;
        self.bytes += more.bytes;
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, less: Self) -> Self {
        Self { records: self.records - less.records, bytes: self.bytes - less.bytes }
    }
}

/// A receiver's word to a sender. It holds totals, so a later one replaces an earlier one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Credit {
    /// Which of the sender's channels it is for.
    pub(super) channel: usize,
    handled: Amount,
    window: u64,
}

/// The sender's side of a channel's credit.
pub(super) struct Allowance {
    sent: Amount,
    handled: Amount,
    window: Amount,
}

impl Allowance {
    pub(super) fn new(senders: usize) -> Self {
        let window = Amount { records: FIRST_WINDOW, bytes: MOST_BYTES / senders as u64 };
        Self { sent: Amount::default(), handled: Amount::default(), window }
    }

    pub(super) fn receive(&mut self, credit: Credit) {
        (self.handled, self.window.records) = (credit.handled, credit.window);
    }

    /// The most records in a packet: half a window, so one can travel while another is handled.
    pub(super) fn packet_limit(&self) -> usize {
        (self.window.records as usize / 2).max(1)
    }

    /// Spends credit on up to `records` of `size` bytes each, and says how many may go. A record
    /// that is larger than the window goes alone.
    pub(super) fn spend(&mut self, records: usize, size: u64) -> Option<Amount> {
        let fitting = (self.window.bytes / 2 / size.max(1)).max(1);
        let records = fitting.min(records.min(self.packet_limit()) as u64);
        let amount = Amount { records, bytes: records * size };
        let on_its_way = self.sent - self.handled;
        let fits = on_its_way.records + amount.records <= self.window.records
            && on_its_way.bytes + amount.bytes <= self.window.bytes;
        (fits || on_its_way.records == 0).then(|| {
            self.sent += amount;
            amount
        })
    }

    /// Spends credit on a marker, and says whether there was any. Markers may use a sixteenth of the
    /// window beyond its end, so that records which fill it do not keep them out.
    pub(super) fn spend_on_marker(&mut self) -> bool {
        let fits = (self.sent - self.handled).bytes < self.window.bytes + self.window.bytes / 16;
        if fits {
            self.sent += MARKER;
        }
        fits
    }

    /// How much of the window is in use, from 0 to 1.
    pub(super) fn usage(&self) -> f64 {
        let (used, window) = (self.sent - self.handled, self.window);
        let share = |part: u64, whole: u64| part as f64 / whole as f64;
        share(used.records, window.records).max(share(used.bytes, window.bytes)).min(1.0)
    }
}

/// The receiver's side of the credit of all its channels.
pub(super) struct Windows {
    channels: Vec<Window>,
    /// The recent cost of the receiver's work. Older work counts for less.
    nanos: f64,
    records: f64,
}

#[derive(Clone, Default)]
struct Window {
    size: u64,
    handled: Amount,
    /// What the sender has been told of `handled`.
    told: Amount,
    grown_at: u64,
}

impl Windows {
    pub(super) fn new(senders: usize) -> Self {
        let channels = vec![Window { size: FIRST_WINDOW, ..Window::default() }; senders];
        Self { channels, nanos: 0.0, records: 0.0 }
    }

    /// Notes that `amount` from a channel took `nanos` to handle. Returns whether the sender should
    /// hear of it now, rather than in a moment.
    pub(super) fn handled(&mut self, channel: usize, amount: Amount, nanos: u64) -> bool {
        let kept = (TARGET / self.nanos).min(MOST_RECORDS as f64 / self.records).min(1.0);
        self.nanos = self.nanos * kept + nanos as f64;
        self.records = self.records * kept + amount.records as f64;
        let senders = self.channels.len() as u64;
        let affordable = (TARGET * self.records / self.nanos) as u64 / senders;
        let most = (MOST_RECORDS / senders).max(FULL_BATCH as u64);

        let window = &mut self.channels[channel];
        window.handled += amount;
        if window.handled.records - window.grown_at >= window.size {
            window.grown_at = window.handled.records;
            window.size *= 2;
        }
        window.size = window.size.min(affordable).clamp(1, most);
        let untold = window.handled - window.told;
        untold.records * 4 >= window.size || untold.bytes * 4 >= MOST_BYTES / senders
    }

    pub(super) fn handled_marker(&mut self, channel: usize) {
        self.channels[channel].handled += MARKER;
    }

    pub(super) fn owes_credit(&self) -> bool {
        self.channels.iter().any(|window| window.told != window.handled)
    }

    /// The credit that is owed on a channel, if any is. The sender knows it as `known_as`.
    pub(super) fn settle(&mut self, channel: usize, known_as: usize) -> Option<Credit> {
        let Window { size, handled, told, .. } = &mut self.channels[channel];
        let credit = Credit { channel: known_as, handled: *handled, window: *size };
        (std::mem::replace(told, *handled) != *handled).then_some(credit)
    }

    /// The records that all the windows allow.
    pub(super) fn total(&self) -> u64 {
        self.channels.iter().map(|window| window.size).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends all that credit allows and has it handled, and returns the records of each round trip.
    fn round_trips(ends: &mut (Allowance, Windows), nanos_each: u64, size: u64) -> Vec<u64> {
        let (allowance, windows) = ends;
        let mut round_trip = || {
            let packets: Vec<_> = std::iter::from_fn(|| allowance.spend(512, size)).collect();
            for &amount in &packets {
                windows.handled(0, amount, amount.records * nanos_each);
            }
            allowance.receive(windows.settle(0, 0).unwrap());
            packets.iter().map(|amount| amount.records).sum()
        };
        (0..20).map(|_| round_trip()).collect()
    }

    fn channel() -> (Allowance, Windows) {
        (Allowance::new(1), Windows::new(1))
    }

    #[test]
    fn a_window_starts_small_and_doubles_up_to_its_cap() {
        let sizes = round_trips(&mut channel(), 20, 10);
        assert_eq!(sizes[..4], [8, 16, 32, 64]);
        assert_eq!(sizes[19], MOST_RECORDS);
    }

    #[test]
    fn a_window_follows_the_receivers_speed_both_ways() {
        let ends = &mut channel();
        assert_eq!(round_trips(ends, 20, 10)[19], MOST_RECORDS);
        assert!((98..=100).contains(&round_trips(ends, 1_000_000, 10)[19]));
        assert_eq!(round_trips(ends, 1_000_000_000, 10)[19], 1);
        (0..50).for_each(|_| drop(round_trips(ends, 20, 10)));
        assert_eq!(round_trips(ends, 20, 10)[19], MOST_RECORDS);
    }

    #[test]
    fn markers_stop_before_a_stuck_receiver_and_come_again_once_it_moves() {
        let (mut allowance, mut windows) = channel();
        let sent = (0..1_000_000).take_while(|_| allowance.spend_on_marker()).count();
        assert!((100_000..200_000).contains(&sent), "{sent}");
        windows.handled_marker(0);
        allowance.receive(windows.settle(0, 0).unwrap());
        assert!(allowance.spend_on_marker());
    }

    #[test]
    fn bytes_cap_a_window_and_an_oversized_record_goes_alone() {
        assert_eq!(round_trips(&mut channel(), 20, 1 << 20)[19], 8);
        assert_eq!(round_trips(&mut channel(), 20, 1 << 30), [1; 20]);
    }
}
