//! State that expires.
//!
//! Such a state keeps the times of its last use beside its value, and a timer for the oldest. An
//! operator lets the timers that are due fire before it takes input, so nothing that has expired is
//! ever seen, and reading needs no check.

use std::borrow::Borrow;
use std::cell::Cell;
use std::collections::VecDeque;
use std::hash::Hash;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Timeline;
use super::list::List;
use crate::{Data, Key, Timestamp};

/// How long a value, an item of a list or an entry of a map lives after it was last written, in
/// processing time. A [`Duration`] converts into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ttl {
    pub(super) duration: Duration,
    pub(super) refreshes_on_read: bool,
}

impl Ttl {
    /// Flink's `OnCreateAndWrite`. Any access that could change the state counts as a write.
    pub fn since_write(duration: Duration) -> Self {
        Self { duration, refreshes_on_read: false }
    }

    /// Flink's `OnReadAndWrite`.
    pub fn since_use(duration: Duration) -> Self {
        Self { duration, refreshes_on_read: true }
    }
}

impl From<Duration> for Ttl {
    fn from(duration: Duration) -> Self {
        Self::since_write(duration)
    }
}

/// What is stored of a state with a time-to-live.
#[derive(Serialize, Deserialize)]
pub(super) struct Aged<T, U> {
    pub(super) value: T,
    pub(super) usage: U,
    /// The time of its timer.
    pub(super) due: Timestamp,
}

/// When each part of a `T` was last used.
pub(super) trait Usage<T>: Data + Default {
    /// What the state is called in checkpoints.
    const KIND: &str;

    /// Drops the parts that were last used at or before `limit`. If any are left, it returns a time
    /// after `limit` before which none of them was last used.
    fn expire(&mut self, value: &mut T, limit: Timestamp) -> Option<Timestamp>;
}

/// It never moves back, even if the system's clock does.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct LastUse(Cell<Timestamp>);

impl Default for LastUse {
    fn default() -> Self {
        Self(Cell::new(Timestamp::MIN))
    }
}

impl LastUse {
    #[inline]
    pub(super) fn touch(&self, now: Timestamp) {
        self.0.set(self.0.get().max(now));
    }

    fn after(&self, limit: Timestamp) -> Option<Timestamp> {
        Some(self.0.get()).filter(|&used| used > limit)
    }
}

impl<T> Usage<T> for LastUse {
    const KIND: &str = "value";

    fn expire(&mut self, _: &mut T, limit: Timestamp) -> Option<Timestamp> {
        self.after(limit)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ListUsage {
    pub(super) written: VecDeque<Timestamp>,
    /// A list is read as a whole.
    pub(super) read: LastUse,
}

impl<T> Usage<List<T>> for ListUsage {
    const KIND: &str = "list";

    fn expire(&mut self, items: &mut List<T>, limit: Timestamp) -> Option<Timestamp> {
        self.read.after(limit).or_else(|| {
            let expired = self.written.iter().take_while(|&&written| written <= limit).count();
            items.drop_first(expired);
            self.written.drain(..expired);
            self.written.front().copied()
        })
    }
}

/// A time, and a number that tells apart the entries of that time.
type Place = (Timestamp, u64);

#[derive(Serialize, Deserialize)]
#[serde(bound = "M: Key")]
pub(super) struct MapUsage<M> {
    entries: HashMap<M, (LastUse, Place)>,
    /// By an earlier use, or the last. An entry moves only when its turn comes.
    queue: Timeline<M, Place>,
    added: u64,
}

impl<M> Default for MapUsage<M> {
    fn default() -> Self {
        Self { entries: HashMap::default(), queue: Timeline::default(), added: 0 }
    }
}

impl<M: Key> MapUsage<M> {
    pub(super) fn read<Q: Hash + Eq + ?Sized>(&self, entry: &Q, now: Timestamp)
    where
        M: Borrow<Q>,
    {
        self.entries.get(entry).inspect(|(used, _)| used.touch(now));
    }

    pub(super) fn read_all(&self, now: Timestamp) {
        self.entries.values().for_each(|(used, _)| used.touch(now));
    }

    pub(super) fn write(&mut self, entry: &M, now: Timestamp) {
        if let Some((used, _)) = self.entries.get(entry) {
            return used.touch(now);
        }
        self.added += 1;
        self.queue.insert((now, self.added), entry.clone());
        self.entries.insert(entry.clone(), (LastUse(Cell::new(now)), (now, self.added)));
    }

    pub(super) fn remove<Q: Hash + Eq + ?Sized>(&mut self, entry: &Q)
    where
        M: Borrow<Q>,
    {
        self.entries.remove(entry).map(|(_, place)| self.queue.remove(place));
    }
}

impl<M: Key, V> Usage<HashMap<M, V>> for MapUsage<M> {
    const KIND: &str = "map";

    fn expire(&mut self, map: &mut HashMap<M, V>, limit: Timestamp) -> Option<Timestamp> {
        while let Some((_, entry)) = self.queue.pop_until((limit, u64::MAX)) {
            let (used, place) = self.entries.get_mut(&entry).expect("a queued entry has a use");
            if let Some(used) = used.after(limit) {
                place.0 = used;
                self.queue.insert(*place, entry);
            } else {
                self.entries.remove(&entry);
                map.remove(&entry);
            }
        }
        self.queue.first().map(|((time, _), _)| time)
    }
}
