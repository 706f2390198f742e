//! The states and timers of one operator's subtask, by slot.
//!
//! A key keeps its slot while it has a state or a timer. So memory follows the keys that are in
//! use, not all that were ever seen.

use std::any::{Any, type_name};
use std::hash::Hash;

use super::entry::StateColumn;
use super::timers::Timers;
use super::{Column, KeyTable, Slot, TimeDomain, Timer};
use crate::chain::Parked;
use crate::checkpoint::StateName;
use crate::time::Clocks;
use crate::{Data, Result, Timestamp, Ttl};

pub(crate) struct Store {
    key_groups: u16,
    pub(crate) names: Vec<StateName>,
    pub(super) columns: Vec<Box<dyn StateColumn>>,
    warmers: Vec<Warmer>,
    pub(super) uses: Uses,
    /// Indexed by [`TimeDomain`].
    pub(super) timers: [Timers; 2],
    lifetimes: Vec<(Lifetime, Timers)>,
    pub(super) clocks: Clocks,
    /// How far timers have been let fire, in event time and in processing time.
    pub(crate) watermark: Timestamp,
    pub(crate) processing_time: Timestamp,
    /// When one of those two last moved with no timer due, by the monotonic clock.
    pub(crate) released_at: u64,
    /// Windows that end later than this fire only because the input has ended early.
    pub(crate) complete_until: Timestamp,
    /// The processing time by which state has been let expire.
    pub(crate) expired_until: Timestamp,
    /// The processing time and the origin of the step at hand.
    pub(crate) now: Timestamp,
    pub(crate) origin: Parked,
}

type Warmer = Box<dyn Fn(&Store, &[Slot])>;

/// A state that has a time-to-live.
#[derive(Clone, Copy)]
pub(super) struct Lifetime {
    pub(super) ttl: Ttl,
    pub(super) column: usize,
    /// Handles its timer for a slot, given its index among the lifetimes.
    pub(super) expire: fn(&mut Store, u32, Slot),
    /// Sets that timer for a value that was restored, so that it is looked at before any input.
    pub(super) restart: fn(&mut Store, u32, Slot),
}

/// How many states and timers each slot has.
pub(super) struct Uses {
    counts: Column<u32>,
    emptied: Vec<Slot>,
}

impl Uses {
    pub(super) fn add(&mut self, slot: Slot) {
        *self.counts.get_mut(slot) += 1;
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        let count = self.counts.get_mut(slot);
        *count -= 1;
        if *count == 0 {
            self.emptied.push(slot);
        }
    }
}

/// The states of this many keys fit in a core's own cache.
const KEYS_THAT_STAY_WARM: usize = 8192;
const FOREIGN: &str = "a state handle works only in the function that opened it";

impl Store {
    pub(crate) fn new(key_groups: u16, clocks: Clocks) -> Self {
        Self {
            key_groups,
            names: Vec::new(),
            columns: Vec::new(),
            warmers: Vec::new(),
            uses: Uses { counts: Column::new(key_groups), emptied: Vec::new() },
            timers: [(); 2].map(|()| Timers::new(key_groups)),
            lifetimes: Vec::new(),
            clocks,
            watermark: Timestamp::MIN,
            processing_time: Timestamp::MIN,
            released_at: 0,
            complete_until: Timestamp::MAX,
            expired_until: Timestamp::MIN,
            now: Timestamp::MIN,
            origin: Parked::default(),
        }
    }

    pub(crate) fn monotonic_time(&self) -> u64 {
        self.clocks.monotonic.now()
    }

    /// The index of the column `name`, which is added if it is new.
    pub(super) fn column<T: Data>(&mut self, name: &str, kind: &str) -> Result<usize> {
        if !self.names.iter().any(|known| known.name == name) {
            self.names.push(StateName { name: name.into(), kind: kind.into() });
            self.columns.push(Box::new(Column::<Option<T>>::new(self.key_groups)));
        }
        self.find_column::<T>(name).ok_or_else(|| {
            format!("the state {name:?} exists with a type other than {}", type_name::<T>()).into()
        })
    }

    pub(super) fn find_column<T: 'static>(&self, name: &str) -> Option<usize> {
        let index = self.names.iter().position(|known| known.name == name)?;
        (&*self.columns[index] as &dyn Any).is::<Column<Option<T>>>().then_some(index)
    }

    #[inline]
    fn typed<T: 'static>(&self, column: usize) -> &Column<Option<T>> {
        (&*self.columns[column] as &dyn Any).downcast_ref().expect(FOREIGN)
    }

    /// Has [`warm`](Self::warm) read what `look` does of a column's values.
    pub(super) fn warm_with<T: 'static>(
        &mut self,
        column: usize,
        look: impl Fn(&T) -> usize + 'static,
    ) {
        self.warmers.push(Box::new(move |store, slots| {
            store.typed::<T>(column).warm(slots, |value| value.as_ref().map_or(0, &look));
        }));
    }

    /// Prepares for calls for these slots, which are of so many `keys`.
    pub(crate) fn warm(&mut self, slots: &[Slot], keys: usize) {
        self.timers.iter_mut().for_each(|timers| timers.warm(slots));
        if keys > KEYS_THAT_STAY_WARM {
            self.columns.iter_mut().for_each(|column| column.warm_if_busy(slots));
        }
        self.warm_states(slots);
    }

    fn warm_states(&self, slots: &[Slot]) {
        self.warmers.iter().for_each(|warm| warm(self, slots));
    }

    /// Lists the slots of up to `limit` timers that are to fire next, and prepares for that.
    pub(crate) fn warm_due(&self, limit: usize, slots: &mut Vec<Slot>) {
        slots.clear();
        for (timers, now) in self.timers_with_time() {
            timers.warm_due(now, limit - slots.len(), slots);
        }
        self.uses.counts.warm(slots, |&count| count as usize);
        self.warm_states(slots);
    }

    /// The index of a column's lifetime, which is added if it is new.
    pub(super) fn lifetime(&mut self, lifetime: Lifetime) -> Result<u32> {
        let known = self.lifetimes.iter().position(|(known, _)| known.column == lifetime.column);
        let index = known.unwrap_or_else(|| {
            self.lifetimes.push((lifetime, Timers::new(self.key_groups)));
            self.lifetimes.len() - 1
        });
        if self.lifetimes[index].0.ttl != lifetime.ttl {
            let name = &self.names[lifetime.column].name;
            return Err(format!("the state {name:?} exists with another time-to-live").into());
        }
        Ok(index as u32)
    }

    #[inline]
    pub(super) fn lifetime_at(&self, index: u32) -> Lifetime {
        self.lifetimes[index as usize].0
    }

    #[inline]
    pub(super) fn get<T: 'static>(&self, column: usize, slot: Slot) -> Option<&T> {
        self.typed(column).get(slot)?.as_ref()
    }

    #[inline(always)]
    fn cell<T: 'static>(&mut self, column: usize, slot: Slot) -> (&mut Option<T>, &mut Uses) {
        let column: &mut Column<Option<T>> =
            (&mut *self.columns[column] as &mut dyn Any).downcast_mut().expect(FOREIGN);
        (column.get_mut(slot), &mut self.uses)
    }

    #[inline]
    pub(super) fn get_mut<T: 'static>(&mut self, column: usize, slot: Slot) -> Option<&mut T> {
        self.cell(column, slot).0.as_mut()
    }

    #[inline]
    pub(super) fn or_insert_with<T: 'static>(
        &mut self,
        column: usize,
        slot: Slot,
        make: impl FnOnce() -> T,
    ) -> &mut T {
        let (cell, uses) = self.cell(column, slot);
        cell.get_or_insert_with(|| {
            uses.add(slot);
            make()
        })
    }

    #[inline]
    pub(super) fn take<T: 'static>(&mut self, column: usize, slot: Slot) -> Option<T> {
        let (cell, uses) = self.cell(column, slot);
        cell.take().inspect(|_| uses.remove(slot))
    }

    pub(crate) fn add_timer(&mut self, domain: TimeDomain, time: Timestamp, slot: Slot) {
        if self.timers[domain as usize].add(time, slot, self.origin) {
            self.uses.add(slot);
        }
    }

    pub(crate) fn remove_timer(&mut self, domain: TimeDomain, time: Timestamp, slot: Slot) {
        if self.timers[domain as usize].remove(time, slot) {
            self.uses.remove(slot);
        }
    }

    pub(crate) fn next_timer(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.timers[domain as usize].next()
    }

    /// The timers of each domain, and the time up to which they may fire.
    #[inline]
    fn timers_with_time(&self) -> impl Iterator<Item = (&Timers, Timestamp)> {
        self.timers.iter().zip([self.watermark, self.processing_time])
    }

    pub(crate) fn has_due_timer(&self) -> bool {
        self.timers_with_time().any(|(timers, now)| timers.next().is_some_and(|next| next <= now))
    }

    /// The slot of the timer that [`pop_timer`](Self::pop_timer) would give.
    pub(crate) fn due_slot(&self) -> Option<Slot> {
        self.timers_with_time().find_map(|(timers, now)| timers.peek(now))
    }

    /// Removes a timer that is due, and returns it with its slot and the origin of what set it.
    #[inline]
    pub(crate) fn pop_timer(&mut self) -> Option<(Timer, Slot, Parked)> {
        let clocks =
            [(TimeDomain::Event, self.watermark), (TimeDomain::Processing, self.processing_time)];
        clocks.into_iter().find_map(|(domain, now)| {
            let (time, slot, origin) = self.timers[domain as usize].pop(now)?;
            self.uses.remove(slot);
            Some((Timer { time, domain }, slot, origin))
        })
    }

    /// Such a timer comes and goes with its state, so it is no use of the slot.
    pub(super) fn add_expiry(&mut self, lifetime: u32, time: Timestamp, slot: Slot) {
        self.lifetimes[lifetime as usize].1.add(time, slot, Parked::default());
    }

    pub(super) fn remove_expiry(&mut self, lifetime: u32, time: Timestamp, slot: Slot) {
        self.lifetimes[lifetime as usize].1.remove(time, slot);
    }

    /// Of both kinds of time, and of state that expires.
    pub(crate) fn timer_count(&self) -> usize {
        let expiries = self.lifetimes.iter().map(|(_, timers)| timers);
        self.timers.iter().chain(expiries).map(|timers| timers.len).sum()
    }

    pub(crate) fn next_expiry(&self) -> Option<Timestamp> {
        self.lifetimes.iter().filter_map(|(_, timers)| timers.next()).min()
    }

    pub(super) fn restart_expiry(&mut self, column: usize, slot: Slot) {
        if let Some(index) =
            self.lifetimes.iter().position(|(lifetime, _)| lifetime.column == column)
        {
            (self.lifetimes[index].0.restart)(self, index as u32, slot);
        }
    }

    pub(super) fn has_expiry(&self, slot: Slot) -> bool {
        self.lifetimes.iter().any(|(_, timers)| timers.of(slot).next().is_some())
    }

    /// The slot that [`expire_one`](Self::expire_one) would work on.
    pub(crate) fn expiring_slot(&self) -> Option<Slot> {
        self.lifetimes.iter().find_map(|(_, timers)| timers.peek(self.expired_until))
    }

    /// Lets one key's state expire, if any is due to.
    pub(crate) fn expire_one(&mut self) {
        let until = self.expired_until;
        let due = self.lifetimes.iter_mut().zip(0..).find_map(|((lifetime, timers), index)| {
            Some((lifetime.expire, index, timers.pop(until)?.1))
        });
        due.into_iter().for_each(|(expire, lifetime, slot)| expire(self, lifetime, slot));
    }

    /// Whether it has a state or a timer.
    #[inline]
    pub(super) fn is_used(&self, slot: Slot) -> bool {
        self.uses.counts.get(slot).is_some_and(|&count| count > 0)
    }

    /// In place of [`release_unused`](Self::release_unused), where a cache frees the slots.
    pub(super) fn keep_unused<K>(&mut self, table: &mut KeyTable<K>) {
        self.uses.emptied.clear();
        table.created.clear();
    }

    /// Frees the slots that are new or were emptied, if they hold nothing now.
    pub(super) fn release_unused<K: Hash + Eq>(&mut self, table: &mut KeyTable<K>) {
        self.uses.emptied.append(&mut table.created);
        for slot in self.uses.emptied.drain(..) {
            if self.uses.counts.get(slot).is_none_or(|&count| count == 0) {
                table.remove(slot);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;

    use super::*;

    #[test]
    fn a_key_keeps_its_slot_only_while_it_has_state_or_a_timer() {
        let (mut table, mut store) = (KeyTable::<String>::new(4), Store::new(4, Clocks::default()));
        let column = store.column::<u32>("n", "value").unwrap();
        let [stateful, timed, _] = ["a", "b", "c"].map(|key| table.slot(1, Cow::Borrowed(key)));
        store.or_insert_with(column, stateful, || 7_u32);
        store.add_timer(TimeDomain::Event, 5.into(), timed);
        store.add_timer(TimeDomain::Event, 5.into(), timed);
        store.release_unused(&mut table);
        assert_eq!(table.len(), 2);

        store.take::<u32>(column, stateful);
        store.watermark = 5.into();
        assert_eq!(
            store.pop_timer().map(|(timer, slot, _)| (timer.time, slot)),
            Some((5.into(), timed))
        );
        store.release_unused(&mut table);
        assert_eq!(table.len(), 0);

        let reused = table.slot(1, Cow::Borrowed("d"));
        assert_eq!(store.get::<u32>(column, reused), None);
    }
}
