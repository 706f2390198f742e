//! All that one key has, as bytes.
//!
//! An entry is a run of MessagePack values: the key, then a tag and a value for each thing that the
//! key has, and then nil. Tags 0 and 1 are its timers in event time and in processing time, and its
//! states follow from 2 on. Every backend and every checkpoint holds keyed state in this form.

use std::any::Any;

use serde::de::IgnoredAny;

use super::{Column, Slot, Store, TimeDomain};
use crate::checkpoint::{Restored, StateName};
use crate::{Data, Result, Timestamp, codec};

const DOMAINS: [TimeDomain; 2] = [TimeDomain::Event, TimeDomain::Processing];

/// A `Column<Option<T>>` of any `T`.
pub(super) trait StateColumn: Any {
    /// Appends `tag` and the slot's value, if it has one.
    fn encode(&self, slot: Slot, tag: usize, out: &mut Vec<u8>) -> Result<()>;

    fn decode(&mut self, slot: Slot, bytes: &mut &[u8]) -> Result<()>;

    /// Says whether there was a value.
    fn clear(&mut self, slot: Slot) -> bool;

    /// Warms these slots, if most calls for the last batch changed this state.
    fn warm_if_busy(&mut self, slots: &[Slot]);
}

impl<T: Data> StateColumn for Column<Option<T>> {
    fn encode(&self, slot: Slot, tag: usize, out: &mut Vec<u8>) -> Result<()> {
        let Some(Some(value)) = self.get(slot) else { return Ok(()) };
        codec::encode(&tag, &mut *out)?;
        codec::encode(value, out)
    }

    fn decode(&mut self, slot: Slot, bytes: &mut &[u8]) -> Result<()> {
        *self.get_mut(slot) = Some(codec::decode_saved(bytes)?);
        Ok(())
    }

    fn clear(&mut self, slot: Slot) -> bool {
        self.get_mut(slot).take().is_some()
    }

    fn warm_if_busy(&mut self, slots: &[Slot]) {
        if std::mem::take(&mut self.changes) > slots.len() / 2 {
            self.warm(slots, |value| value.is_some().into());
        }
    }
}

/// The next tag, or `None` at the end of the entry.
fn next_tag(bytes: &mut &[u8]) -> Result<Option<usize>> {
    codec::decode_next(bytes)
}

/// How the states of a checkpoint answer to those of a store.
pub(super) struct Claims<'a> {
    pub(super) restored: &'a Restored,
    saved: &'a [StateName],
    /// For each of those, its column, and whether it has been found to have none.
    columns: Vec<(Option<usize>, bool)>,
}

impl Store {
    /// Appends an entry, without its key.
    pub(super) fn encode(&self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        for (tag, timers) in self.timers.iter().enumerate() {
            let times = smallvec::SmallVec::<Timestamp, 4>::from_iter(timers.of(slot));
            if !times.is_empty() {
                codec::encode(&tag, &mut *out)?;
                codec::encode(&times[..], &mut *out)?;
            }
        }
        for (index, column) in self.columns.iter().enumerate() {
            let unfit = |error: crate::Error| {
                error.context(format!("cannot save the state {:?}", self.names[index].name))
            };
            column.encode(slot, DOMAINS.len() + index, out).map_err(unfit)?;
        }
        codec::encode(&(), out)
    }

    pub(super) fn claims<'a>(&self, restored: &'a Restored, saved: &'a [StateName]) -> Claims<'a> {
        let column =
            |saved: &StateName| (self.names.iter().position(|own| own.name == saved.name), false);
        Claims { restored, saved, columns: saved.iter().map(column).collect() }
    }

    /// Takes in an entry of a checkpoint, after its key.
    pub(super) fn restore(
        &mut self,
        slot: Slot,
        bytes: &mut &[u8],
        claims: &mut Claims<'_>,
    ) -> Result<()> {
        while let Some(tag) = next_tag(bytes)? {
            let Some(index) = tag.checked_sub(DOMAINS.len()) else {
                let times: Vec<Timestamp> = codec::decode_next(bytes)?;
                times.into_iter().for_each(|time| self.add_timer(DOMAINS[tag], time, slot));
                continue;
            };
            let (StateName { name, kind }, (column, is_noted)) =
                (&claims.saved[index], &mut claims.columns[index]);
            let Some(column) = *column else {
                if !std::mem::replace(is_noted, true) {
                    claims.restored.unclaimed(format_args!(
                        "the state {name:?}, which its operator no longer opens"
                    ))?;
                }
                codec::decode_next::<IgnoredAny>(bytes)?;
                continue;
            };
            let decoded = match &self.names[column].kind {
                own if own == kind => self.decode_state(column, slot, bytes),
                own => Err(format!("it was saved as a {kind}, and is now a {own}").into()),
            };
            decoded
                .map_err(|why| claims.restored.misfit(format_args!("the state {name:?}"), why))?;
            self.restart_expiry(column, slot);
        }
        Ok(())
    }

    /// Takes back the states of an entry that this store wrote. Its timers have stayed in memory.
    pub(super) fn reload(&mut self, slot: Slot, mut bytes: &[u8]) -> Result<()> {
        while let Some(tag) = next_tag(&mut bytes)? {
            match tag.checked_sub(DOMAINS.len()) {
                Some(column) => self.decode_state(column, slot, &mut bytes)?,
                None => drop(codec::decode_next::<IgnoredAny>(&mut bytes)?),
            }
        }
        Ok(())
    }

    fn decode_state(&mut self, column: usize, slot: Slot, bytes: &mut &[u8]) -> Result<()> {
        self.columns[column].decode(slot, bytes)?;
        self.uses.add(slot);
        Ok(())
    }

    /// Drops a slot's states, and says whether a timer of any kind still needs the slot.
    pub(super) fn unload(&mut self, slot: Slot) -> bool {
        for column in &mut self.columns {
            if column.clear(slot) {
                self.uses.remove(slot);
            }
        }
        self.is_used(slot) || self.has_expiry(slot)
    }
}
