//! Reading a stretch of history. A line has a value for each of its moments, NaN where there is none.

use super::{Figure, History, Line};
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

    /// How fast a counter rose per second towards each moment, in each subtask.
    pub(crate) fn rates(self, owner: Owner, id: &str) -> Vec<(usize, Vec<f64>)> {
        let times = &self.history.times;
        let rate = |line: &Line, index: usize| match index {
            0 => f64::NAN,
            _ => rise(line, index) * 1000.0 / (times[index] - times[index - 1]) as f64,
        };
        let rates = |line: &Line| self.indexes().map(|index| rate(line, index)).collect();
        self.stored(owner, id, Figure::Value)
            .map(|(subtask, line)| (subtask, rates(line)))
            .collect()
    }

    /// How fast it rose per second over the whole span, in each subtask.
    pub(crate) fn mean_rates(self, owner: Owner, id: &str) -> Vec<(usize, f64)> {
        let rises = |line| self.indexes().skip(1).map(move |index| rise(line, index));
        let mean =
            |line| rises(line).filter(|rise| !rise.is_nan()).sum::<f64>().abs() / self.seconds();
        let lines = self.stored(owner, id, Figure::Value).filter(|_| self.seconds() > 0.0);
        lines.map(|(subtask, line)| (subtask, mean(line))).collect()
    }

    /// The same, for all subtasks together.
    pub(crate) fn mean_rate(self, owner: Owner, id: &str) -> Option<f64> {
        self.mean_rates(owner, id).into_iter().map(|(_, rate)| rate).reduce(|a, b| a + b)
    }
}

/// A counter begins at zero, and does so again when its job restarts.
fn rise(line: &Line, index: usize) -> f64 {
    let (before, now) = (line.get(index - 1), line.get(index));
    if now >= before { now - before } else { now }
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
