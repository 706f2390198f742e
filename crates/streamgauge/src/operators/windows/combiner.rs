//! Folds the records of tumbling and sliding windows before they reach keyed state.
//!
//! A table for each slice of time is several times faster than a state for each key: it is small
//! enough for the processor's cache, and needs no timers. A slice moves on to keyed state when its
//! first window ends, at a barrier, or when the tables have grown too large. If that window is its only one, and
//! nothing of it is in keyed state, it is emitted straight from the table.

use std::collections::BTreeMap;
use std::time::Duration;

use super::grid::Slice;
use super::{Fired, Fold, KeyedWindows, Part, Slices};
use crate::chain::{Batch, Collector, Control, Operator, Parked, Turn};
use crate::checkpoint::Snapshot;
use crate::operators::event_time::is_usable;
use crate::state::{KeyTable, Slot, StateView};
use crate::{Key, ProcessFunction, Result, TimeDomain, Timestamp, Windowed};

/// Of all the tables together. It bounds the pause when one of them grows.
const MOST_ENTRIES: usize = 1 << 21;
/// What a table takes when it is all but empty, in entries.
const TABLE_WEIGHT: usize = 16;

struct Table<K, A> {
    slice: Slice,
    keys: KeyTable<K>,
    /// By slot, and so in the order in which the keys first came.
    accs: Vec<A>,
    /// The origin of each batch that brought new keys, with the slot of the first.
    origins: Vec<(usize, Parked)>,
}

impl<K: Key, A> Table<K, A> {
    #[inline]
    fn pop(&mut self) -> Option<(K, Part<A>)> {
        let (key, acc) = self.keys.dismantle().zip(self.accs.pop())?;
        let (first, oldest) = *self.origins.last()?;
        self.origins.truncate(self.origins.len() - usize::from(first == self.accs.len()));
        Some((key, Part { acc, oldest }))
    }
}

pub(crate) struct Combiner<K, T, D: Fold<T>, F> {
    keyed: KeyedWindows<K, T, Slices<D>, F>,
    /// By their slice's first millisecond.
    tables: BTreeMap<i64, Table<K, D::Acc>>,
    entries: usize,
    /// Records that have gone into collections since the tables were last empty.
    collected: usize,
    /// Whether all tables are moving on, due or not.
    overflowing: bool,
    /// An emptied table, so that the next need not grow again.
    spare: Option<Table<K, D::Acc>>,
    slots: Vec<Slot>,
}

impl<K: Key, T: 'static, D: Fold<T>, F> Combiner<K, T, D, F>
where
    F: ProcessFunction<Windowed<K, D::Acc>>,
{
    pub(crate) fn new(keyed: KeyedWindows<K, T, Slices<D>, F>) -> Self {
        let (tables, slots) = (BTreeMap::new(), Vec::new());
        Self { keyed, tables, entries: 0, collected: 0, overflowing: false, spare: None, slots }
    }

    fn progress(&self) -> i64 {
        self.keyed.function.progress(&self.keyed.state.store)
    }

    fn next_window(&self) -> Option<i64> {
        self.tables.first_key_value().map(|(_, table)| table.slice.first_window)
    }

    /// Folds the next `count` records, which are all of one slice.
    fn fold(
        &mut self,
        slice: Slice,
        records: &mut std::vec::IntoIter<T>,
        count: usize,
        origin: Parked,
    ) -> Result<()> {
        let table = self.tables.entry(slice.first).or_insert_with(|| {
            self.entries += TABLE_WEIGHT;
            let (keys, accs, origins) = (KeyTable::new(1), Vec::new(), Vec::new());
            Table { slice, ..self.spare.take().unwrap_or(Table { slice, keys, accs, origins }) }
        });
        self.slots.clear();
        self.keyed.keying.slots(&records.as_slice()[..count], &mut table.keys, &mut self.slots)?;
        let (fold, new) = (&self.keyed.function.layout.fold, table.keys.created.drain(..).len());
        if new > 0 {
            table.origins.push((table.accs.len(), origin));
            table.accs.extend(std::iter::repeat_with(|| fold.empty()).take(new));
            self.entries += new;
        }
        let accs = &mut table.accs[..];
        self.collected += if fold.is_collection(&accs[0]) { count } else { 0 };
        self.slots
            .iter()
            .zip(records)
            .for_each(|(slot, record)| fold.add(&mut accs[slot.index()], record));
        Ok(())
    }

    /// Takes up to `limit` entries out of the first table, and says how many.
    fn move_on(&mut self, limit: usize, out: &mut Collector<F::Out>) -> Result<usize> {
        let progress = self.progress();
        let Some(mut first) = self.tables.first_entry() else { return Ok(0) };
        let (table, keyed) = (first.get_mut(), &mut self.keyed);
        let (slice, count) = (table.slice, table.accs.len().min(limit));
        let entries = std::iter::from_fn(|| table.pop()).take(count);
        let (windowing, store, last) =
            (&mut keyed.function, &keyed.state.store, slice.first_window);
        let is_in_state = store
            .next_timer(windowing.domain)
            .is_some_and(|timer| timer.as_millis() - windowing.timer_delay() <= last);
        if last <= progress && windowing.layout.is_simple() && !is_in_state {
            let first = windowing.layout.start_of(last);
            for (key, contents) in entries {
                windowing.emit_on_time(key, Fired { first, last, contents }, store, out)?;
            }
            out.turn().fired_timers.inc_by(count as u64);
        } else {
            let (keys, parts): (Vec<K>, Vec<_>) = entries.unzip();
            keyed.call_for(keys, parts, |windowing, part, ctx| {
                windowing.add_part(slice, part, ctx)
            })?;
        }
        self.entries -= count;
        if table.accs.is_empty() {
            self.spare = Some(first.remove());
            self.entries -= TABLE_WEIGHT;
            self.collected *= usize::from(self.entries > 0);
        }
        Ok(count)
    }
}

impl<K: Key, T: 'static, D: Fold<T>, F> Operator for Combiner<K, T, D, F>
where
    F: ProcessFunction<Windowed<K, D::Acc>>,
{
    type In = T;
    type Out = F::Out;

    fn process(&mut self, batch: Batch<T>, out: &mut Collector<F::Out>) -> Result<()> {
        self.keyed.gauges.keys.sample(&batch.records, &*self.keyed.keying, out.turn().now());
        let (progress, origin, count) = (self.progress(), out.parked(), batch.len());
        let times = match self.keyed.function.domain {
            TimeDomain::Processing => vec![self.keyed.now(out); count],
            TimeDomain::Event if batch.times.is_empty() => return self.keyed.call_each(batch, out),
            TimeDomain::Event => batch.times,
        };
        let (mut records, mut times) = (batch.records.into_iter(), &times[..]);
        // Those that are in no window, or in one that has ended, go to keyed state as they are.
        let mut others = Batch::empty(batch.origin);
        while let Some(&time) = times.first() {
            let slice =
                is_usable(time).then(|| self.keyed.function.layout.slice_of(time.as_millis()));
            let count = slice.map_or(1, |slice| {
                times.iter().take_while(|time| slice.holds(time.as_millis())).count()
            });
            match slice.filter(|slice| {
                (progress.saturating_add(1)..=slice.last_window).contains(&slice.first_window)
            }) {
                Some(slice) => self.fold(slice, &mut records, count, origin)?,
                None => {
                    others.records.extend(records.by_ref().take(count));
                    others.times.extend(&times[..count]);
                }
            }
            times = &times[count..];
        }
        self.overflowing = match self.keyed.state.is_on_disk() {
            true => self.entries + self.collected > MOST_ENTRIES / 8,
            false => self.entries > MOST_ENTRIES,
        };
        if others.records.is_empty() { Ok(()) } else { self.keyed.call_each(others, out) }
    }

    /// No timer fires while a table is due, since its window may need what is in the table.
    fn resume(&mut self, limit: usize, out: &mut Collector<F::Out>) -> Result<Option<usize>> {
        let evicted = self.keyed.state.evict(limit)?;
        if evicted > 0 {
            return Ok(Some(evicted));
        }
        let mut moved = 0;
        while moved < limit
            && self.next_window().is_some_and(|next| self.overflowing || next <= self.progress())
        {
            moved += self.move_on(limit - moved, out)?;
        }
        if moved > 0 { Ok(Some(moved)) } else { self.keyed.resume(limit, out) }
    }

    fn control(&mut self, control: Control, out: &mut Collector<F::Out>) -> Option<Control> {
        self.overflowing |= matches!(control, Control::Barrier(_));
        self.keyed.control(control, out)
    }

    fn snapshot(&mut self, snapshot: Snapshot) {
        self.keyed.snapshot(snapshot);
    }

    fn begin_turn(&mut self, turn: &Turn) {
        let is_due = self.next_window().is_some_and(|next| next <= self.progress());
        if self.keyed.function.domain == TimeDomain::Processing && !is_due {
            self.keyed.move_processing_time(turn);
        }
    }

    fn end_turn(&mut self, turn: &Turn) -> Result<()> {
        if self.keyed.function.domain == TimeDomain::Processing
            && let Some(next) = self.next_window().filter(|&next| next > self.progress())
        {
            turn.wake_at(Timestamp::from(next) + Duration::from_millis(1));
        }
        let next = self.next_window().filter(|_| self.keyed.function.domain == TimeDomain::Event);
        let windows = self.entries - TABLE_WEIGHT * self.tables.len();
        self.keyed.end_turn_with(turn, windows, next.map(Timestamp::from))
    }

    fn close(&mut self) -> Result<()> {
        self.keyed.close()
    }

    fn inspect(&self) -> StateView<'_> {
        let mut view = self.keyed.inspect();
        if let Some(keyed) = &mut view.keyed {
            let folded = self.tables.values().flat_map(|table| table.keys.iter());
            keyed.keys =
                foldhash::HashSet::from_iter(folded.chain(self.keyed.state.table.iter())).len();
        }
        view
    }
}
