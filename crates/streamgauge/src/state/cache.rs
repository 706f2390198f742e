//! Makes the store a cache of a database.
//!
//! Functions always work on plain values in memory. A key's states are loaded when it is touched, and
//! written back at a checkpoint or when memory is short. Its timers stay in memory, and with them
//! its slot.

use super::database::{Database, DatabaseCopy};
use super::slot_set::SlotSet;
use super::{KeyTable, Slot, Store};
use crate::{Key, Result, RuntimeContext, codec};

/// A key takes about this many bytes in memory, beyond twice its encoded size.
const OVERHEAD: f64 = 128.0;
/// One touch in so many has its key measured, since a state can grow without being written.
const MEASURE_EVERY: u32 = 64;

pub(super) struct Cache {
    database: Database,
    groups: u16,
    /// The slots whose states are in memory, those of them that the database is behind on, and those
    /// that it has an entry for.
    loaded: SlotSet,
    changed: SlotSet,
    stored: SlotSet,
    entries: usize,
    budget: f64,
    mean_size: f64,
    touches: u32,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Cache {
    pub(super) fn open(ctx: &RuntimeContext) -> Result<Option<Self>> {
        let Some(settings) = &ctx.job.settings.backend.rocksdb else { return Ok(None) };
        let (groups, memory) =
            (ctx.key_groups(), settings.memory_per_slot / ctx.job.keyed_operators.max(1));
        Ok(Some(Self {
            database: Database::open(ctx, memory / 2)?,
            groups,
            loaded: SlotSet::new(groups),
            changed: SlotSet::new(groups),
            stored: SlotSet::new(groups),
            entries: 0,
            budget: (memory / 2) as f64,
            mean_size: 0.0,
            touches: 0,
            key: Vec::new(),
            value: Vec::new(),
        }))
    }

    /// The database sorts by key group first.
    fn encode_key<K: Key>(&mut self, slot: Slot, table: &KeyTable<K>) -> Result<()> {
        self.key.clear();
        self.key.extend(slot.group().to_be_bytes());
        codec::encode(table.key(slot), &mut self.key)
    }

    fn encode_value(&mut self, slot: Slot, store: &Store) -> Result<()> {
        self.value.clear();
        store.encode(slot, &mut self.value)?;
        self.mean_size += (self.value.len() as f64 - self.mean_size) / 32.0;
        Ok(())
    }

    fn measure_now_and_then(&mut self, slot: Slot, store: &Store) {
        self.touches = self.touches.wrapping_add(1);
        if self.touches.is_multiple_of(MEASURE_EVERY) {
            // What cannot be encoded shows when it is written.
            let _ = self.encode_value(slot, store);
        }
    }

    /// For a slot that was filled from a checkpoint.
    pub(super) fn adopt(&mut self, slot: Slot, store: &Store) {
        self.loaded.insert(slot);
        self.changed.insert(slot);
        self.measure_now_and_then(slot, store);
    }

    pub(super) fn load<K: Key>(
        &mut self,
        slots: &[Slot],
        table: &KeyTable<K>,
        store: &mut Store,
    ) -> Result<()> {
        for &slot in slots {
            self.changed.insert(slot);
            if self.loaded.insert(slot) && self.entries > 0 {
                self.encode_key(slot, table)?;
                if self.database.get(&self.key, |entry| store.reload(slot, entry))? {
                    self.stored.insert(slot);
                }
            }
        }
        slots.first().inspect(|&&slot| self.measure_now_and_then(slot, store));
        Ok(())
    }

    pub(super) fn write<K: Key>(
        &mut self,
        slot: Slot,
        table: &KeyTable<K>,
        store: &Store,
    ) -> Result<()> {
        if store.is_used(slot) {
            self.encode_key(slot, table)?;
            self.encode_value(slot, store)?;
            self.entries += usize::from(self.stored.insert(slot));
            self.database.write(&self.key, Some(&self.value))
        } else if self.stored.remove(slot) {
            self.encode_key(slot, table)?;
            self.entries -= 1;
            self.database.write(&self.key, None)
        } else {
            Ok(())
        }
    }

    /// A few keys are kept however large they are, or each record would load and write one.
    pub(super) fn is_over_budget(&self) -> bool {
        self.loaded.len() > 8
            && self.loaded.len() as f64 * (2.0 * self.mean_size + OVERHEAD) > self.budget
    }

    pub(super) fn evict<K: Key>(
        &mut self,
        limit: usize,
        table: &mut KeyTable<K>,
        store: &mut Store,
    ) -> Result<usize> {
        // Writing a few at a time would cost far more for each.
        let count = limit.max(256).min(self.loaded.len() / 8);
        for _ in 0..count {
            let Some(slot) = self.loaded.pop() else { break };
            if self.changed.remove(slot) {
                self.write(slot, table, store)?;
            }
            self.stored.remove(slot);
            if !store.unload(slot) {
                table.remove(slot);
            }
        }
        store.keep_unused(table);
        self.flush().map(|()| count)
    }

    /// As of when they were last written.
    pub(super) fn key_count(&self) -> usize {
        self.entries
    }

    pub(super) fn take_changed(&mut self) -> SlotSet {
        std::mem::replace(&mut self.changed, SlotSet::new(self.groups))
    }

    pub(super) fn put_back_changed(&mut self, mut slots: SlotSet) {
        while let Some(slot) = slots.pop() {
            self.changed.insert(slot);
        }
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.database.flush()
    }

    pub(super) fn copy(&self) -> Result<DatabaseCopy> {
        self.database.copy()
    }
}
