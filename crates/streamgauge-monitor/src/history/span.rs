//! Reading a stretch of history. A line has a value for each of its moments, NaN where there is none.

use super::{Figure, History, Line, RECENT_MS};
use crate::frame::Owner;

/// The moments of a history from one on.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    history: &'a History,
    from: usize,
}

impl<'a> Span<'a> {
    pub(super) fn new(history: &'a History, from: usize) -> Self {
        Self { history, from }
    }

    pub(crate) fn times(self) -> &'a [u64] {
        &self.history.times[self.from..]
    }

    pub(crate) fn seconds(self) -> f64 {
        (self.history.now_ms() - self.times()[0]) as f64 / 1000.0
    }

    fn stored(
        self,
        owner: Owner,
        id: &str,
        figure: Figure,
    ) -> impl Iterator<Item = (usize, &'a Line)> + use<'a> {
        let track = self.history.tracks.get(&owner).and_then(|tracks| tracks.get(id));
        let lines = track.into_iter().flat_map(|track| &track.lines);
        lines
            .filter(move |((of, _), ..)| *of == figure)
            .map(|((_, subtask), _, line)| (*subtask, line))
    }

    fn indexes(self) -> std::ops::Range<usize> {
        self.from..self.history.times.len()
    }

    /// A line for each subtask.
    pub(crate) fn lines(self, owner: Owner, id: &str, figure: Figure) -> Vec<(usize, Vec<f64>)> {
        let values = |line: &Line| self.indexes().map(|index| line.get(index)).collect();
        self.stored(owner, id, figure).map(|(subtask, line)| (subtask, values(line))).collect()
    }

    /// That of one subtask, which is empty if it has none.
    pub(crate) fn line(self, owner: Owner, id: &str, subtask: usize) -> Vec<f64> {
        let line = self.stored(owner, id, Figure::Value).find(|(of, _)| *of == subtask);
        line.map(|(_, line)| self.indexes().map(|index| line.get(index)).collect())
            .unwrap_or_default()
    }

    /// One line from those of all subtasks.
    pub(crate) fn combined(
        self,
        owner: Owner,
        id: &str,
        figure: Figure,
        merge: fn(f64, f64) -> f64,
    ) -> Vec<f64> {
        combine(self.lines(owner, id, figure), merge)
    }

    /// How fast a counter rose per second from one moment to a later one.
    fn rate(self, owner: Owner, line: &Line, from: usize, to: usize) -> f64 {
        let History { times, restarts, .. } = self.history;
        // A counter begins at zero, and that of a task does so again when the job restarts.
        let rise = |index: usize| {
            let (before, now) = (line.get(index - 1), line.get(index));
            let is_new = restarts[index] > restarts[index - 1]
                && matches!(owner, Owner::Operator(_) | Owner::Task(_));
            if now >= before && !is_new { now - before } else { now }
        };
        let rises = (from + 1..=to).map(rise).filter(|rise| !rise.is_nan());
        rises.fold(0.0, |sum, rise| sum + rise) * 1000.0 / (times[to] - times[from]) as f64
    }

    /// A counter's recent rate at each moment, in each subtask.
    pub(crate) fn rates(self, owner: Owner, id: &str) -> Vec<(usize, Vec<f64>)> {
        let bases = Vec::from_iter(
            self.indexes().map(|index| (self.history.before(index, RECENT_MS), index)),
        );
        let rates = |line: &Line| {
            let rate = |&(from, to): &(usize, usize)| {
                if line.get(to).is_nan() { f64::NAN } else { self.rate(owner, line, from, to) }
            };
            bases.iter().map(rate).collect()
        };
        self.stored(owner, id, Figure::Value)
            .map(|(subtask, line)| (subtask, rates(line)))
            .collect()
    }

    /// Its rate over the whole span, in each subtask.
    pub(crate) fn mean_rates(self, owner: Owner, id: &str) -> Vec<(usize, f64)> {
        let lines = self.stored(owner, id, Figure::Value).filter(|_| self.seconds() > 0.0);
        lines
            .map(|(subtask, line)| {
                (subtask, self.rate(owner, line, self.from, self.indexes().end - 1))
            })
            .collect()
    }

    /// The same, for all subtasks together.
    pub(crate) fn mean_rate(self, owner: Owner, id: &str) -> Option<f64> {
        self.mean_rates(owner, id).into_iter().map(|(_, rate)| rate).reduce(|a, b| a + b)
    }
}

/// Merges the values that the lines have at each moment. Of no lines there is an empty one.
pub(crate) fn combine<K>(
    lines: impl IntoIterator<Item = (K, Vec<f64>)>,
    merge: fn(f64, f64) -> f64,
) -> Vec<f64> {
    let add = |mut all: Vec<f64>, line: Vec<f64>| {
        for (all, value) in all.iter_mut().zip(line).filter(|(_, value)| !value.is_nan()) {
            *all = if all.is_nan() { value } else { merge(*all, value) };
        }
        all
    };
    lines.into_iter().map(|(_, line)| line).reduce(add).unwrap_or_default()
}
