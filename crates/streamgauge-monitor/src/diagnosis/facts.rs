//! What the rules go by.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, FindingKind};
use crate::frame::Owner;
use crate::history::{Figure, History, Span};
use crate::plan::{Plan, Role};
use crate::status::{JobState, Status};

/// Names that findings mention, and that metrics do not carry since they may be users' data.
pub trait Names {
    /// The most frequent key of a keyed operator's subtask, as JSON.
    fn hot_key(&self, _operator: usize, _subtask: usize) -> Option<String> {
        None
    }

    /// What a source calls one of its splits.
    fn split(&self, _source: usize, _subtask: usize, _split: u32) -> Option<String> {
        None
    }

    /// Those of a keyed operator's states.
    fn states(&self, _operator: usize) -> Vec<String> {
        Vec::new()
    }
}

pub(crate) struct Facts<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) status: &'a Status,
    pub(crate) history: &'a History,
    pub(crate) names: &'a dyn Names,
    /// How far back the rules look.
    pub(crate) window_ms: u64,
}

/// The known values of a gauge over some time, each with its moment.
pub(super) struct Course(pub(super) Vec<(u64, f64)>);

impl Course {
    pub(super) fn new(span: Span<'_>, line: Vec<f64>) -> Self {
        Self(span.times().iter().copied().zip(line).filter(|(_, value)| !value.is_nan()).collect())
    }

    /// The value this `share` of the way through.
    pub(super) fn at(&self, share: f64) -> Option<f64> {
        Some(self.0[(self.0.len().checked_sub(1)? as f64 * share) as usize].1)
    }

    pub(super) fn first(&self) -> Option<f64> {
        self.at(0.0)
    }

    pub(super) fn last(&self) -> Option<f64> {
        self.at(1.0)
    }

    pub(super) fn mean(&self) -> Option<f64> {
        Some(self.0.iter().map(|(_, value)| *value).reduce(|a, b| a + b)? / self.0.len() as f64)
    }

    /// Its change in each second, if it went the same way in both halves.
    pub(super) fn trend(&self) -> Option<f64> {
        let (&(began, first), &(ended, last), middle) =
            (self.0.first()?, self.0.last()?, self.at(0.5)?);
        ((middle - first) * (last - middle) > 0.0)
            .then(|| (last - first) * 1000.0 / (ended - began) as f64)
    }

    pub(super) fn has_risen(&self) -> bool {
        self.last() > self.first()
    }
}

impl<'a> Facts<'a> {
    pub(super) fn window(&self) -> Span<'a> {
        self.history.last(self.window_ms)
    }

    pub(super) fn now_ms(&self) -> u64 {
        self.history.now_ms()
    }

    pub(super) fn began_ms(&self) -> u64 {
        self.window().times()[0]
    }

    /// How long the present attempt has been running.
    pub(super) fn age_ms(&self) -> u64 {
        self.history
            .time_since_restart_ms()
            .min(self.now_ms().saturating_sub(self.status.since_ms()))
    }

    pub(super) fn is_settled(&self) -> bool {
        self.status.state == JobState::Running && self.age_ms() >= self.window_ms
    }

    pub(super) fn course(&self, owner: Owner, id: &str, subtask: usize) -> Course {
        Course::new(self.window(), self.window().line(owner, id, subtask))
    }

    /// Of all subtasks together.
    pub(super) fn combined(&self, owner: Owner, id: &str, merge: fn(f64, f64) -> f64) -> Course {
        Course::new(self.window(), self.window().combined(owner, id, Figure::Value, merge))
    }

    /// A gauge of milliseconds in each second, as a share of the window.
    pub(super) fn share(&self, owner: Owner, what: &str, subtask: usize) -> Option<f64> {
        Some(self.course(owner, &format!("{what}TimeMsPerSecond"), subtask).mean()? / 1000.0)
    }

    /// A counter's, in each of an operator's subtasks.
    pub(super) fn rates(&self, operator: usize, id: &str) -> Vec<f64> {
        let mut rates = vec![0.0; self.plan.task_of(operator).parallelism];
        for (subtask, rate) in self.window().mean_rates(Owner::Operator(operator), id) {
            rates[subtask] = rate;
        }
        rates
    }

    /// The nearest operators that feed `operator`, or are it, and for which `is_wanted` holds.
    pub(super) fn nearest(&self, operator: usize, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let (mut open, mut found) = (BTreeSet::from([operator]), Vec::new());
        while let Some(next) = open.pop_last() {
            if is_wanted(next) {
                found.push(next)
            } else {
                open.extend(&self.plan.operators[next].inputs)
            }
        }
        found
    }

    pub(super) fn sources_of(&self, operator: usize) -> Vec<usize> {
        self.nearest(operator, |other| self.plan.operators[other].role == Role::Source)
    }

    /// Whether the records of `from` reach `to`, or they are the same.
    pub(super) fn feeds(&self, from: usize, to: usize) -> bool {
        !self.nearest(to, |other| other == from).is_empty()
    }

    pub(super) fn finding(
        &self,
        kind: FindingKind,
        index: Option<usize>,
        evidence: String,
        advice: String,
    ) -> Finding {
        let operator = index.map(|index| self.plan.label(index));
        Finding {
            kind,
            operator,
            evidence,
            advice,
            since: self.began_ms(),
            figures: BTreeMap::new(),
            index,
        }
    }
}

/// As a whole percentage.
pub(super) fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
