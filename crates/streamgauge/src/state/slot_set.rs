//! A bit for each slot.

use super::Slot;

pub(super) struct SlotSet {
    /// By group.
    words: Vec<Vec<u64>>,
    /// The group and the word at which [`pop`](Self::pop) goes on.
    cursor: (usize, usize),
    len: usize,
}

impl SlotSet {
    pub(super) fn new(groups: u16) -> Self {
        Self::full(std::iter::repeat_n(0, groups.into()))
    }

    /// Given how many slots each group has.
    pub(super) fn full(sizes: impl Iterator<Item = usize>) -> Self {
        let mut len = 0;
        let ones = |size: usize| {
            len += size;
            let mut words = vec![u64::MAX; size / 64];
            words.push((1 << (size % 64)) - 1);
            words
        };
        Self { words: sizes.map(ones).collect(), cursor: (0, 0), len }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Says whether it is new.
    #[inline]
    pub(super) fn insert(&mut self, slot: Slot) -> bool {
        let (words, at, bit) = (
            &mut self.words[usize::from(slot.group())],
            slot.index() / 64,
            1 << (slot.index() % 64),
        );
        if at >= words.len() {
            words.resize(at + 1, 0);
        }
        let is_new = words[at] & bit == 0;
        words[at] |= bit;
        self.len += usize::from(is_new);
        is_new
    }

    /// Says whether it was there.
    #[inline]
    pub(super) fn remove(&mut self, slot: Slot) -> bool {
        let Some(word) = self.words[usize::from(slot.group())].get_mut(slot.index() / 64) else {
            return false;
        };
        let bit = 1 << (slot.index() % 64);
        let was_there = *word & bit != 0;
        *word &= !bit;
        self.len -= usize::from(was_there);
        was_there
    }

    /// Takes the slots out in order, and round again.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<Slot> {
        while self.len > 0 {
            let (group, at) = self.cursor;
            self.cursor = match self.words[group].get(at) {
                None => ((group + 1) % self.words.len(), 0),
                Some(0) => (group, at + 1),
                Some(word) => {
                    let slot = Slot::new(group as u16, 64 * at + word.trailing_zeros() as usize);
                    self.remove(slot);
                    return Some(slot);
                }
            };
        }
        None
    }
}
