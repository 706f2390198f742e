//! Merges windows that follow each other, in a constant number of merges each on average.

use super::{Fold, Part};
use crate::state::Timeline;

/// A window's slices are split at a boundary. Each of the older is kept merged with all that follow
/// it up to there, and each of the newer with all that precede it from there. A window is then one
/// of each. When the windows have passed the boundary, it moves to the end of the present one.
pub(super) struct Stacks<A> {
    boundary: i64,
    /// Both grow away from the boundary.
    older: Vec<(i64, Part<A>)>,
    newer: Vec<(i64, Part<A>)>,
}

impl<A> Default for Stacks<A> {
    fn default() -> Self {
        Self { boundary: i64::MIN, older: Vec::new(), newer: Vec::new() }
    }
}

impl<A: Clone> Stacks<A> {
    /// Drops what was merged from a slice that has changed. For a recent one that is seldom much.
    pub(super) fn forget(&mut self, changed: i64) {
        if changed <= self.boundary {
            while self.older.pop_if(|(slice, _)| *slice <= changed).is_some() {}
        } else {
            while self.newer.pop_if(|(slice, _)| *slice >= changed).is_some() {}
        }
    }

    /// The slices from `first` to `last`, neither of which is earlier than in the last call.
    pub(super) fn merge<T>(
        &mut self,
        fold: &impl Fold<T, Acc = A>,
        slices: &Timeline<Part<A>, i64>,
        first: i64,
        last: i64,
    ) -> Option<Part<A>> {
        let within = |first: i64, last: i64| {
            (first <= last).then(|| slices.within(first..=last)).into_iter().flatten()
        };
        // The merges of collections would together take the square of their memory.
        if slices.first().is_some_and(|(_, part)| fold.is_collection(&part.acc)) {
            return within(first, last)
                .map(|(_, part)| part.clone())
                .reduce(|all, part| all.then(fold, part));
        }
        if first > self.boundary {
            self.boundary = last;
            self.older.clear();
            self.newer.clear();
        }
        let Self { boundary, older, newer } = self;
        let top = |stack: &[(i64, Part<A>)]| stack.last().map(|(_, merged)| merged.clone());
        let join = |earlier: Option<Part<A>>, later: Option<Part<A>>| {
            earlier.into_iter().chain(later).reduce(|all, part| all.then(fold, part))
        };
        while older.pop_if(|(slice, _)| *slice < first).is_some() {}
        for (slice, part) in
            within(first, older.last().map_or(*boundary, |(slice, _)| slice - 1)).rev()
        {
            older.extend(join(Some(part.clone()), top(older)).map(|merged| (slice, merged)));
        }
        for (slice, part) in within(newer.last().map_or(*boundary, |(slice, _)| *slice) + 1, last) {
            newer.extend(join(top(newer), Some(part.clone())).map(|merged| (slice, merged)));
        }
        join(top(older), top(newer))
    }
}
