//! One key's things in order of time: its timers, windows or buffered records.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use either::Either;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::Timestamp;

/// Beyond this many entries, moving them for one that comes out of order costs more than a tree.
const MOST_IN_A_ROW: usize = 64;

/// An ordered map that is made for few entries, mostly added at the end. Its first takes no
/// allocation, since most keys have no second.
pub(crate) struct Timeline<V, At = Timestamp>(Entries<V, At>);

enum Entries<V, At> {
    Row(SmallVec<(At, V), 1>),
    Tree(BTreeMap<At, V>),
}

impl<V, At> Default for Timeline<V, At> {
    fn default() -> Self {
        Self(Entries::Row(SmallVec::new()))
    }
}

/// How many entries of `row` are at or before `at`.
#[inline]
fn count_until<V, At: Ord>(row: &[(At, V)], at: At) -> usize {
    row.iter().rposition(|(other, _)| *other <= at).map_or(0, |last| last + 1)
}

impl<V, At: Ord + Copy> Timeline<V, At> {
    #[inline]
    pub(crate) fn first(&self) -> Option<(At, &V)> {
        self.iter().next()
    }

    /// The last entry at or before `at`.
    #[inline(always)]
    pub(crate) fn last_until(&mut self, at: At) -> Option<(At, &mut V)> {
        match &mut self.0 {
            Entries::Row(row) => {
                row.iter_mut().rfind(|(other, _)| *other <= at).map(|(at, value)| (*at, value))
            }
            Entries::Tree(tree) => {
                tree.range_mut(..=at).next_back().map(|(at, value)| (*at, value))
            }
        }
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, at: At) -> Option<&mut V> {
        self.last_until(at).filter(|(found, _)| *found == at).map(|(_, value)| value)
    }

    /// Adds an entry at a time that has none.
    #[inline]
    pub(crate) fn insert(&mut self, at: At, value: V) {
        match &mut self.0 {
            Entries::Row(row) if row.len() < MOST_IN_A_ROW => match count_until(row, at) {
                all if all == row.len() => row.push((at, value)),
                before => row.insert(before, (at, value)),
            },
            Entries::Row(row) => {
                self.0 = Entries::Tree(row.drain(..).chain([(at, value)]).collect())
            }
            Entries::Tree(tree) => drop(tree.insert(at, value)),
        }
    }

    #[inline]
    pub(crate) fn remove(&mut self, at: At) -> Option<V> {
        match &mut self.0 {
            Entries::Row(row) => {
                let index = row.iter().position(|(other, _)| *other == at)?;
                if index + 1 == row.len() { row.pop() } else { Some(row.remove(index)) }
                    .map(|(_, value)| value)
            }
            Entries::Tree(tree) => tree.remove(&at),
        }
    }

    /// Removes the first entry, if it is at or before `until`.
    #[inline]
    pub(crate) fn pop_until(&mut self, until: At) -> Option<(At, V)> {
        let (at, _) = self.first().filter(|(at, _)| *at <= until)?;
        Some((at, self.remove(at)?))
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (At, &V)> {
        match &self.0 {
            Entries::Row(row) => Either::Left(row.iter().map(|(at, value)| (*at, value))),
            Entries::Tree(tree) => Either::Right(tree.iter().map(|(at, value)| (*at, value))),
        }
    }

    #[inline]
    pub(crate) fn within(
        &self,
        range: RangeInclusive<At>,
    ) -> impl DoubleEndedIterator<Item = (At, &V)> {
        match &self.0 {
            Entries::Row(row) => {
                let row = &row[..count_until(row, *range.end())];
                let row = &row[row.partition_point(|(at, _)| at < range.start())..];
                Either::Left(row.iter().map(|(at, value)| (*at, value)))
            }
            Entries::Tree(tree) => Either::Right(tree.range(range).map(|(at, value)| (*at, value))),
        }
    }
}

impl<V, At: Ord> Timeline<V, At> {
    /// Reads both its ends, for [`Column::warm`](super::Column::warm).
    #[inline]
    pub(crate) fn glance(&self) -> usize {
        let Entries::Row(row) = &self.0 else { return 0 };
        row.first().zip(row.last()).map_or(0, |(first, last)| usize::from(first.0 < last.0))
    }
}

impl<V: Serialize, At: Ord + Copy + Serialize> Serialize for Timeline<V, At> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Entries::Row(row) => serializer.collect_seq(row),
            Entries::Tree(tree) => serializer.collect_seq(tree),
        }
    }
}

impl<'de, V: Deserialize<'de>, At: Ord + Copy + Deserialize<'de>> Deserialize<'de>
    for Timeline<V, At>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut timeline = Self::default();
        for (at, value) in Vec::deserialize(deserializer)? {
            timeline.insert(at, value);
        }
        Ok(timeline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_map_as_a_row_and_as_a_tree() {
        let mut rng = fastrand::Rng::with_seed(7);
        for times in [4, 40, 400] {
            let (mut timeline, mut model) = (Timeline::<i32, i32>::default(), BTreeMap::new());
            for step in 0..3000 {
                let (at, until) = (rng.i32(0..times), rng.i32(0..times));
                match rng.u8(..8) {
                    0 => assert_eq!(timeline.remove(at), model.remove(&at)),
                    1 => {
                        let due = model.first_entry().filter(|first| *first.key() <= at);
                        assert_eq!(timeline.pop_until(at), due.map(|due| due.remove_entry()));
                    }
                    _ if model.contains_key(&at) => {
                        assert_eq!(timeline.get_mut(at), model.get_mut(&at))
                    }
                    _ => {
                        timeline.insert(at, step);
                        model.insert(at, step);
                    }
                }
                let range = at.min(until)..=until;
                let expected = model.range(range.clone()).map(|(at, value)| (*at, value));
                assert!(timeline.within(range).eq(expected));
            }
            assert_eq!(matches!(timeline.0, Entries::Tree(_)), times == 400);
        }
    }
}
