//! Takes alerts from pending to firing to resolved, so that each is told once and does not flap.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::Labels;

/// Of the job's own alerts, and again of those that functions publish.
pub(super) const MOST_ACTIVE: usize = 10_000;
const MOST_RESOLVED: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Firing,
    Pending,
    Resolved,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    /// How long it must hold without a break before it fires.
    pub(crate) hold_ms: u64,
    /// How long it must not hold before it is resolved.
    pub(crate) clear_ms: u64,
}

impl Timing {
    /// Either is cut to about a century, so that it can be added to a time.
    pub(crate) fn new(hold: Duration, clear: Duration) -> Self {
        let [hold_ms, clear_ms] = [hold, clear].map(|time| time.as_millis().min(1 << 42) as u64);
        Self { hold_ms, clear_ms }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    /// A rule, or its failure. A flood of published alerts must not crowd these out.
    Job,
    Function {
        is_logged: bool,
    },
}

/// One alert. Its labels tell it from others.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) labels: Labels,
    pub(crate) summary: String,
    pub(crate) state: State,
    /// When it began to hold.
    pub(crate) since_ms: u64,
    pub(crate) resolved_ms: Option<u64>,
    pub(super) origin: Origin,
    timing: Timing,
    held_ms: u64,
}

impl Entry {
    pub(crate) fn name(&self) -> &str {
        &self.labels["alertname"]
    }

    pub(super) fn is_published(&self) -> bool {
        self.origin != Origin::Job
    }

    pub(super) fn resolved(&self, now_ms: u64) -> Self {
        Self { state: State::Resolved, resolved_ms: Some(now_ms), ..self.clone() }
    }

    /// The labels that not every alert has.
    pub(crate) fn subject(&self) -> String {
        let own = self
            .labels
            .iter()
            .filter(|(key, _)| !["alertname", "severity", "job_name"].contains(&key.as_str()));
        Vec::from_iter(own.map(|(key, value)| format!("{key}={value}"))).join(", ")
    }
}

#[derive(Default)]
pub(super) struct Board {
    active: BTreeMap<Labels, Arc<Entry>>,
    /// How many of those are the job's own, and how many are published.
    counts: [usize; 2],
    /// The latest first.
    resolved: VecDeque<Arc<Entry>>,
    pub(super) dropped: u64,
}

impl Board {
    /// Says that an alert holds at this moment.
    pub(super) fn note(
        &mut self,
        labels: Labels,
        summary: String,
        timing: Timing,
        origin: Origin,
        now_ms: u64,
    ) {
        let count = &mut self.counts[usize::from(origin != Origin::Job)];
        if let Some(entry) = self.active.get_mut(&labels).map(Arc::make_mut) {
            (entry.summary, entry.timing, entry.held_ms) = (summary, timing, now_ms);
        } else if *count < MOST_ACTIVE {
            *count += 1;
            let entry = Entry {
                labels: labels.clone(),
                summary,
                state: State::Pending,
                since_ms: now_ms,
                resolved_ms: None,
                origin,
                timing,
                held_ms: now_ms,
            };
            self.active.insert(labels, Arc::new(entry));
        } else {
            self.dropped += 1;
        }
    }

    /// Once all of a moment has been noted, gives those that fire or are resolved by it.
    pub(super) fn settle(
        &mut self,
        now_ms: u64,
        is_over: impl Fn(&Entry) -> bool,
    ) -> Vec<Arc<Entry>> {
        let mut changes = Vec::new();
        self.active.retain(|_, entry| {
            let (holds, is_over) = (entry.held_ms == now_ms, is_over(entry));
            let next = match entry.state {
                State::Pending if !holds || is_over => return false,
                State::Pending if now_ms - entry.since_ms >= entry.timing.hold_ms => State::Firing,
                State::Firing
                    if is_over || (!holds && now_ms - entry.held_ms >= entry.timing.clear_ms) =>
                {
                    State::Resolved
                }
                _ => return true,
            };
            let changed = Arc::make_mut(entry);
            (changed.state, changed.resolved_ms) =
                (next, (next == State::Resolved).then_some(now_ms));
            changes.push(Arc::clone(entry));
            next == State::Firing
        });
        let published = self.active.values().filter(|entry| entry.is_published()).count();
        self.counts = [self.active.len() - published, published];
        for entry in changes.iter().filter(|entry| entry.state == State::Resolved) {
            self.resolved.push_front(Arc::clone(entry));
        }
        self.resolved.truncate(MOST_RESOLVED);
        changes
    }

    /// Those that are firing, then pending, then resolved, and of each the latest first.
    pub(super) fn entries(&self) -> Vec<Arc<Entry>> {
        let mut active = Vec::from_iter(self.active.values().cloned());
        active.sort_by_key(|entry| (entry.state, std::cmp::Reverse(entry.since_ms)));
        active.into_iter().chain(self.resolved.iter().cloned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `#` is a second in which it holds. The result has `F` where it fires and `R` where it is resolved.
    fn told(course: &str, hold: u64, clear: u64) -> String {
        let (mut board, timing) =
            (Board::default(), Timing { hold_ms: hold * 1000, clear_ms: clear * 1000 });
        let second = |(second, mark): (u64, char)| {
            if mark == '#' {
                board.note(Labels::new(), String::new(), timing, Origin::Job, second * 1000);
            }
            match &board.settle(second * 1000, |_| false)[..] {
                [] => '.',
                [entry] => {
                    if entry.state == State::Firing {
                        'F'
                    } else {
                        'R'
                    }
                }
                _ => '?',
            }
        };
        (0..).zip(course.chars()).map(second).collect()
    }

    #[test]
    fn it_fires_once_it_has_held_and_a_wavering_value_neither_repeats_nor_flaps() {
        let course = "##.###.######..#.#..#.....####";
        let result = "..........F.............R....F";
        assert_eq!(told(course, 3, 4), result);
        assert_eq!(told("#..", 0, 0), "FR.");
    }

    #[test]
    fn a_flood_is_counted_and_not_kept_and_leaves_room_for_rules() {
        let (mut board, timing) = (Board::default(), Timing { hold_ms: 0, clear_ms: 1 });
        for key in 0..MOST_ACTIVE + 5 {
            let labels = Labels::from([("key".into(), key.to_string())]);
            board.note(labels, String::new(), timing, Origin::Function { is_logged: true }, 1);
        }
        board.note(Labels::new(), String::new(), timing, Origin::Job, 1);
        assert_eq!((board.settle(1, |_| false).len(), board.dropped), (MOST_ACTIVE + 1, 5));
        board.settle(2, |_| false);
        assert_eq!(board.entries().len(), MOST_RESOLVED);
    }
}
