//! An operator's keys with their states and timers, and how they are saved while it goes on.
//!
//! At a barrier every key is marked. A marked key is saved before its next use, and the rest are
//! swept a millisecond at a time. So a snapshot is of one moment, and never pauses the worker.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use super::cache::Cache;
use super::database::DatabaseCopy;
use super::entry::Claims;
use super::slot_set::SlotSet;
use super::{KeyTable, Slot, Store, subtask_of_group};
use crate::checkpoint::{SavedKeyed, Snapshot};
use crate::{Error, Key, Result, RuntimeContext, codec};

const SWEEP: Duration = Duration::from_millis(1);
/// A key group's entries are handed on in pieces of about this many bytes.
const CHUNK: usize = 1 << 20;

pub(crate) struct KeyedState<K> {
    pub(crate) table: KeyTable<K>,
    pub(crate) store: Store,
    /// With RocksDB, the store holds only some of the keys.
    cache: Option<Cache>,
    saving: Option<Saving>,
}

struct Saving {
    snapshot: Snapshot,
    keyed: SavedKeyed,
    unsaved: SlotSet,
    /// By key group.
    buffers: Vec<Vec<u8>>,
    /// The group that is being swept.
    group: u16,
    failure: Option<Error>,
}

impl Saving {
    #[inline]
    fn save<K: Key>(&mut self, slot: Slot, table: &KeyTable<K>, store: &Store) {
        let buffer = &mut self.buffers[usize::from(slot.group())];
        if store.is_used(slot) {
            let encoded = codec::encode(table.key(slot), &mut *buffer)
                .and_then(|()| store.encode(slot, buffer));
            encoded.unwrap_or_else(|error| self.failure = Some(error));
        }
        if buffer.len() >= CHUNK {
            self.hand_on(slot.group());
        }
    }

    fn hand_on(&mut self, group: u16) {
        self.snapshot.add_chunk(group, std::mem::take(&mut self.buffers[usize::from(group)]));
    }
}

impl<K: Key> KeyedState<K> {
    /// With what was saved for this subtask's key groups.
    pub(crate) fn open(ctx: &RuntimeContext, store: Store) -> Result<Self> {
        let groups = ctx.key_groups();
        let mut state =
            Self { table: KeyTable::new(groups), store, cache: Cache::open(ctx)?, saving: None };
        let is_ours = |group| subtask_of_group(group, groups, ctx.parallelism) == ctx.subtask;
        let saved = Vec::from_iter(ctx.keeper.saved_keyed());
        for (index, &(restored, keyed)) in saved.iter().enumerate() {
            // With another parallelism, it is the latest that cannot make a window fire twice.
            state.store.watermark = state.store.watermark.max(keyed.watermark);
            let mut claims = state.store.claims(restored, &keyed.states);
            for (group, extent) in keyed.chunks.iter().filter(|(group, _)| is_ours(*group)) {
                state.restore(*group, &restored.place.read(extent)?, &mut claims)?;
            }
            let was_theirs = |group| subtask_of_group(group, groups, saved.len()) == index;
            let shared =
                Vec::from_iter((0..groups).filter(|&group| is_ours(group) && was_theirs(group)));
            if let Some((&first, &last)) =
                shared.first().zip(shared.last()).filter(|_| !keyed.files.is_empty())
            {
                let copy =
                    DatabaseCopy::fetch(&ctx.job.settings.backend, &restored.place, &keyed.files)?;
                copy.scan(first..=last, &mut |group, bytes| {
                    state.restore(group, bytes, &mut claims)
                })?;
            }
        }
        Ok(state)
    }

    fn restore(&mut self, group: u16, mut bytes: &[u8], claims: &mut Claims<'_>) -> Result<()> {
        while !bytes.is_empty() {
            let slot = codec::decode_saved::<K>(&mut bytes).and_then(|key| {
                let slot = self.table.slot_of(Cow::<K>::Owned(key))?;
                let is_as_it_was =
                    slot.group() == group && self.table.created.last() == Some(&slot);
                is_as_it_was.then_some(slot).ok_or("their type has changed".into())
            });
            let slot = slot.map_err(|why| claims.restored.misfit("the keys", why))?;
            self.store.restore(slot, &mut bytes, claims)?;
            self.cache.iter_mut().for_each(|cache| cache.adopt(slot, &self.store));
            self.tidy();
            self.evict(1)?;
        }
        Ok(())
    }

    /// Whether [`touch`](Self::touch) has anything to do.
    #[inline]
    pub(crate) fn needs_touching(&self) -> bool {
        self.saving.is_some() || self.cache.is_some()
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.cache.is_some()
    }

    /// Must come before any use of these slots.
    pub(crate) fn touch(&mut self, slots: &[Slot]) -> Result<()> {
        let Self { table, store, cache, saving } = self;
        if let Some(saving) = saving {
            for &slot in slots {
                if saving.unsaved.remove(slot) {
                    match cache {
                        Some(cache) => cache.write(slot, table, store)?,
                        None => saving.save(slot, table, store),
                    }
                }
            }
        }
        cache.as_mut().map_or(Ok(()), |cache| cache.load(slots, table, store))
    }

    /// Frees the slots that hold nothing. No slot that was looked up before this may be used after it.
    #[inline]
    pub(crate) fn tidy(&mut self) {
        match self.cache {
            Some(_) => self.store.keep_unused(&mut self.table),
            None => self.store.release_unused(&mut self.table),
        }
    }

    /// If too many keys are in memory, works on that for up to `limit` of them, and says how many.
    pub(crate) fn evict(&mut self, limit: usize) -> Result<usize> {
        let Some(cache) = self.cache.as_mut().filter(|cache| cache.is_over_budget()) else {
            return Ok(0);
        };
        if self.saving.is_some() {
            // The database may get nothing newer than the barrier until it has been copied.
            return self.sweep().map(|()| 1);
        }
        cache.evict(limit, &mut self.table, &mut self.store)
    }

    pub(crate) fn key_count(&self) -> usize {
        self.cache.as_ref().map_or_else(|| self.table.len(), Cache::key_count)
    }

    pub(crate) fn begin_saving(&mut self, snapshot: Snapshot) {
        self.drop_saving();
        let (watermark, states) = (self.store.watermark, self.store.names.clone());
        self.saving = Some(Saving {
            snapshot,
            keyed: SavedKeyed { watermark, states, chunks: Vec::new(), files: Default::default() },
            unsaved: self
                .cache
                .as_mut()
                .map_or_else(|| SlotSet::full(self.table.sizes()), Cache::take_changed),
            buffers: vec![Vec::new(); self.table.groups().into()],
            group: 0,
            failure: None,
        });
    }

    /// For a checkpoint that has been given up. Its report still carries any transactions.
    fn drop_saving(&mut self) {
        if let Some(Saving { snapshot, unsaved, failure, .. }) = self.saving.take() {
            if let Some(cache) = &mut self.cache {
                cache.put_back_changed(unsaved);
            }
            snapshot.send_keyed(Err(failure.unwrap_or("it was given up".into())));
        }
    }

    pub(crate) fn is_saving(&self) -> bool {
        self.saving.is_some()
    }

    /// Saves some more of the marked keys, and sends the snapshot when none is left.
    pub(crate) fn sweep(&mut self) -> Result<()> {
        let Self { table, store, cache, saving: Some(saving) } = self else { return Ok(()) };
        let began = Instant::now();
        while saving.unsaved.len() > 0 && began.elapsed() < SWEEP {
            for _ in 0..32 {
                let Some(slot) = saving.unsaved.pop() else { break };
                if let Some(cache) = cache {
                    cache.write(slot, table, store)?;
                    continue;
                }
                (std::mem::replace(&mut saving.group, slot.group())..slot.group())
                    .for_each(|done| saving.hand_on(done));
                saving.save(slot, table, store);
            }
        }
        if saving.failure.is_some() || saving.snapshot.is_abandoned() {
            self.drop_saving();
        } else if let Some(mut saving) = self.saving.take_if(|saving| saving.unsaved.len() == 0) {
            (saving.group..self.table.groups()).for_each(|group| saving.hand_on(group));
            let copy = self
                .cache
                .as_mut()
                .map(|cache| cache.flush().map(|()| cache.copy()))
                .transpose()?;
            saving.snapshot.send_keyed(copy.transpose().map(|copy| (saving.keyed, copy)));
        }
        Ok(())
    }
}
