//! Timers that go by one clock, to be found both by time and by key.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use smallvec::SmallVec;

use super::{Column, Slot, Timeline};
use crate::Timestamp;
use crate::chain::Parked;

/// Many keys share a time, as all do the end of a window. So a time has a plain list of them, and
/// setting, firing and deleting a timer cost no more for that.
pub(super) struct Timers {
    by_time: BTreeMap<Timestamp, SmallVec<Slot, 2>>,
    /// Each timer's index in its time's list, and the origin of the record that set it.
    by_slot: Column<Timeline<(u32, Parked)>>,
    /// How often one has been set since the last batch began.
    recently_set: usize,
    pub(super) len: usize,
}

impl Timers {
    pub(super) fn new(key_groups: u16) -> Self {
        Self { by_time: BTreeMap::new(), by_slot: Column::new(key_groups), recently_set: 0, len: 0 }
    }

    /// Says whether the timer is new.
    #[inline]
    pub(super) fn add(&mut self, time: Timestamp, slot: Slot, origin: Parked) -> bool {
        self.recently_set += 1;
        let own = self.by_slot.get_mut(slot);
        let is_new = own.get_mut(time).is_none();
        if is_new {
            let slots = self.by_time.entry(time).or_default();
            own.insert(time, (slots.len() as u32, origin));
            slots.push(slot);
            self.len += 1;
        }
        is_new
    }

    /// Says whether there was such a timer.
    pub(super) fn remove(&mut self, time: Timestamp, slot: Slot) -> bool {
        let (Some((index, _)), Entry::Occupied(mut slots)) =
            (self.by_slot.get_mut(slot).remove(time), self.by_time.entry(time))
        else {
            return false;
        };
        self.len -= 1;
        slots.get_mut().swap_remove(index as usize);
        if let Some(&moved) = slots.get().get(index as usize) {
            self.by_slot.get_mut(moved).get_mut(time).expect(LISTED).0 = index;
        } else if slots.get().is_empty() {
            slots.remove();
        }
        true
    }

    #[inline]
    pub(super) fn next(&self) -> Option<Timestamp> {
        self.by_time.first_key_value().map(|(&time, _)| time)
    }

    /// Prepares for timers to be set for these slots, if many were for the last batch.
    pub(super) fn warm(&mut self, slots: &[Slot]) {
        if std::mem::take(&mut self.recently_set) > slots.len() / 4 {
            self.by_slot.warm(slots, Timeline::glance);
        }
    }

    /// Appends the slots of the next `limit` timers that are at or before `now`.
    pub(super) fn warm_due(&self, now: Timestamp, limit: usize, slots: &mut Vec<Slot>) {
        let due = self.by_time.range(..=now).flat_map(|(_, slots)| slots.iter().rev());
        let before = slots.len();
        slots.extend(due.take(limit));
        self.by_slot.warm(&slots[before..], Timeline::glance);
    }

    pub(super) fn of(&self, slot: Slot) -> impl Iterator<Item = Timestamp> {
        self.by_slot.get(slot).into_iter().flat_map(Timeline::iter).map(|(time, _)| time)
    }

    /// The slot of the timer that [`pop`](Self::pop) would give.
    pub(super) fn peek(&self, now: Timestamp) -> Option<Slot> {
        self.by_time.first_key_value().filter(|(time, _)| **time <= now)?.1.last().copied()
    }

    /// Removes an earliest timer, if it is at or before `now`.
    #[inline]
    pub(super) fn pop(&mut self, now: Timestamp) -> Option<(Timestamp, Slot, Parked)> {
        let mut due = self.by_time.first_entry().filter(|due| *due.key() <= now)?;
        let (time, slot) = (*due.key(), due.get_mut().pop().expect(LISTED));
        self.len -= 1;
        if due.get().is_empty() {
            due.remove();
        }
        Some((time, slot, self.by_slot.get_mut(slot).remove(time).expect(LISTED).1))
    }
}

const LISTED: &str = "a timer is listed under both its time and its slot";
