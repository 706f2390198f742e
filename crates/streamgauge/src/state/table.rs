//! Keys to slots, and columns of values by slot.

use std::borrow::{Borrow, Cow};
use std::hash::{BuildHasher, Hash};
use std::hint::black_box;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::Serialize;

use super::key_group::{KeyError, group_of};

/// A key's place within its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot {
    group: u32,
    index: u32,
}

impl Slot {
    pub(super) fn new(group: u16, index: usize) -> Self {
        Self { group: group.into(), index: index as u32 }
    }

    #[inline]
    pub(super) fn group(self) -> u16 {
        self.group as u16
    }

    /// In a table of one group from which nothing is removed, these count up from 0.
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.index as usize
    }
}

struct Group<K> {
    indexes: HashTable<u32>,
    /// By slot. A free slot keeps its old key until it is used again.
    keys: Vec<K>,
    free: Vec<u32>,
}

/// Gives a slot to each key.
pub(crate) struct KeyTable<K> {
    groups: Vec<Group<K>>,
    /// Seeded at random, since keys come from outside.
    hasher: RandomState,
    len: usize,
    /// The slots given out since the owner last emptied this.
    pub(crate) created: Vec<Slot>,
}

impl<K: Hash + Eq> KeyTable<K> {
    pub(crate) fn new(groups: u16) -> Self {
        let group = |_| Group { indexes: HashTable::new(), keys: Vec::new(), free: Vec::new() };
        let groups = (0..groups).map(group).collect();
        Self { groups, hasher: RandomState::default(), len: 0, created: Vec::new() }
    }

    pub(super) fn groups(&self) -> u16 {
        self.groups.len() as u16
    }

    #[inline(always)]
    pub(super) fn slot<Q>(&mut self, group: u16, key: Cow<'_, Q>) -> Slot
    where
        Q: ToOwned<Owned = K> + Hash + Eq + ?Sized,
        K: Borrow<Q>,
    {
        let hash = self.hasher.hash_one(&*key);
        self.find_hashed(group, hash, &*key)
            .unwrap_or_else(|| self.insert(group, hash, key.into_owned()))
    }

    /// The slot of a key, which it is given if it has none.
    #[inline(always)]
    pub(crate) fn slot_of<Q>(&mut self, key: Cow<'_, Q>) -> Result<Slot, KeyError>
    where
        Q: ToOwned<Owned = K> + Hash + Eq + Serialize + ?Sized,
        K: Borrow<Q>,
    {
        let group = if self.groups.len() == 1 { 0 } else { group_of(&*key, self.groups())? };
        Ok(self.slot(group, key))
    }

    pub(super) fn find(&self, group: u16, key: &K) -> Option<Slot> {
        self.find_hashed(group, self.hasher.hash_one(key), key)
    }

    #[inline(always)]
    fn find_hashed<Q: Eq + ?Sized>(&self, group: u16, hash: u64, key: &Q) -> Option<Slot>
    where
        K: Borrow<Q>,
    {
        let Group { indexes, keys, .. } = &self.groups[usize::from(group)];
        let index = *indexes.find(hash, |&index| keys[index as usize].borrow() == key)?;
        Some(Slot { group: group.into(), index })
    }

    #[inline(never)]
    fn insert(&mut self, group: u16, hash: u64, key: K) -> Slot {
        let Group { indexes, keys, free } = &mut self.groups[usize::from(group)];
        let index = free.pop().unwrap_or(keys.len() as u32);
        match keys.get_mut(index as usize) {
            Some(stale) => *stale = key,
            None => keys.push(key),
        }
        indexes.insert_unique(hash, index, |&index| self.hasher.hash_one(&keys[index as usize]));
        let slot = Slot { group: group.into(), index };
        self.created.push(slot);
        self.len += 1;
        slot
    }

    #[inline]
    pub(crate) fn key(&self, slot: Slot) -> &K {
        &self.groups[slot.group as usize].keys[slot.index as usize]
    }

    /// Prepares for these slots' keys to be read and perhaps removed; see [`Column::warm`].
    pub(crate) fn warm(&self, slots: &[Slot]) {
        black_box(slots.iter().fold(0, |seen, &slot| seen ^ self.hasher.hash_one(self.key(slot))));
    }

    /// Frees a slot, unless it is free already.
    pub(crate) fn remove(&mut self, slot: Slot) {
        let hash = self.hasher.hash_one(self.key(slot));
        let group = &mut self.groups[slot.group as usize];
        if let Ok(entry) = group.indexes.find_entry(hash, |&index| index == slot.index) {
            entry.remove();
            group.free.push(slot.index);
            self.len -= 1;
        }
    }

    /// Takes the newest key out of a table of one group. None can be looked up until all are out.
    #[inline]
    pub(crate) fn dismantle(&mut self) -> Option<K> {
        let Group { indexes, keys, .. } = &mut self.groups[0];
        if !indexes.is_empty() {
            indexes.clear();
            self.len = 0;
        }
        keys.pop()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &K> {
        let groups = self.groups.iter();
        groups.flat_map(|group| group.indexes.iter().map(|&index| &group.keys[index as usize]))
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// How many slots each group has, free ones included.
    pub(super) fn sizes(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().map(|group| group.keys.len())
    }
}

/// A value for each slot. One that was never written has the default.
pub(crate) struct Column<T> {
    by_group: Vec<Vec<T>>,
    /// Calls of [`get_mut`](Self::get_mut) since the owner last cleared this.
    pub(super) changes: usize,
}

impl<T: Default> Column<T> {
    pub(crate) fn new(groups: u16) -> Self {
        Self { by_group: (0..groups).map(|_| Vec::new()).collect(), changes: 0 }
    }

    #[inline]
    pub(crate) fn get(&self, slot: Slot) -> Option<&T> {
        self.by_group[slot.group as usize].get(slot.index as usize)
    }

    /// Brings the values of `slots` into the processor's cache, by reading what `look` does of each.
    ///
    /// A loop this short has many misses under way at once. The one that does the real work is too
    /// long for that, and would wait for each in turn.
    #[inline]
    pub(crate) fn warm(&self, slots: &[Slot], look: impl Fn(&T) -> usize) {
        let values = slots.iter().filter_map(|&slot| self.get(slot));
        black_box(values.fold(0, |seen, value| seen ^ look(value)));
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, slot: Slot) -> &mut T {
        #[cold]
        fn grow<T: Default>(cells: &mut Vec<T>, len: usize) {
            cells.resize_with(len, T::default);
        }

        self.changes = self.changes.wrapping_add(1);
        let cells = &mut self.by_group[slot.group as usize];
        if slot.index as usize >= cells.len() {
            grow(cells, slot.index as usize + 1);
        }
        &mut cells[slot.index as usize]
    }
}
