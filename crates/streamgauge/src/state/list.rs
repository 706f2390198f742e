//! The items of a list state, whose first can be dropped in constant time on average.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(super) struct List<T> {
    items: Vec<T>,
    /// How many at the front no longer count. They go when they are half of all.
    dead: usize,
}

impl<T> List<T> {
    pub(super) fn new(items: Vec<T>) -> Self {
        Self { items, dead: 0 }
    }

    pub(super) fn as_slice(&self) -> &[T] {
        &self.items[self.dead..]
    }

    pub(super) fn push(&mut self, item: T) {
        self.items.push(item);
    }

    pub(super) fn drop_first(&mut self, count: usize) {
        self.dead += count;
        if 2 * self.dead >= self.items.len() {
            self.items.drain(..std::mem::take(&mut self.dead));
        }
    }

    pub(super) fn into_vec(mut self) -> Vec<T> {
        self.items.drain(..self.dead);
        self.items
    }
}

impl<T: Serialize> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_slice().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::new)
    }
}
