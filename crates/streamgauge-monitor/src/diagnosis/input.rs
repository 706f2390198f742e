//! Whether sources keep up with their input.

use std::ops::Add;

use super::facts::Facts;
use super::{Finding, FindingKind};
use crate::format::{Unit, period};
use crate::frame::Owner;
use crate::plan::Role;

/// A source that takes all but this share of its input keeps up.
const SLACK: f64 = 0.03;
/// Records that are older have dates that were made up, or are being replayed.
const GREATEST_LAG_MS: f64 = 30.0 * 86_400_000.0;
/// A source that has caught up within this many seconds has no backlog to speak of.
const SOON: f64 = 60.0;

/// How a source stands towards its input.
#[derive(Clone, Copy)]
pub(super) enum Pace {
    /// What waits is growing, or shrinking while more comes.
    Behind(Backlog),
    /// It works through an input that does not grow, such as a file.
    WorkingThrough,
    /// It keeps up, or does not say.
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct Backlog {
    /// Records, bytes, or milliseconds of event time.
    unit: Unit,
    waiting: f64,
    /// In each second.
    taken: f64,
    growth: f64,
}

impl Backlog {
    pub(super) fn is_growing(self) -> bool {
        self.growth > 0.0
    }

    /// How many times as fast as now the job must be to take what comes.
    pub(super) fn demand(self) -> Option<f64> {
        (self.taken > 0.0).then(|| (self.taken + self.growth) / self.taken)
    }

    pub(super) fn words(self) -> String {
        let [waiting, change] =
            [self.waiting, self.growth.abs()].map(|amount| self.unit.show(amount.round()));
        let noun = if self.unit == Unit::Number { " records" } else { "" };
        format!(
            "{waiting}{noun} behind, and {} {change} each second",
            if self.is_growing() { "loses" } else { "gains" }
        )
    }
}

pub(super) fn pace(facts: &Facts<'_>, source: usize) -> Pace {
    let owner = Owner::Operator(source);
    for (gauge, counter, unit) in [
        ("pendingRecords", "numRecordsIn", Unit::Number),
        ("pendingBytes", "numBytesIn", Unit::Bytes),
    ] {
        let (pending, taken) = (
            facts.combined(owner, gauge, f64::add),
            facts.rates(source, counter).iter().sum::<f64>(),
        );
        let Some((waiting, growth)) = pending.last().zip(pending.trend()) else { continue };
        // Bytes are counted as they are read, which is before they stop waiting.
        if growth < 0.0 && (taken + growth < 2.0 * SLACK * taken || unit == Unit::Bytes) {
            return Pace::WorkingThrough;
        } else if growth.abs() > SLACK * taken && waiting > taken / 2.0 {
            return Pace::Behind(Backlog { unit, waiting, taken, growth });
        }
    }
    let lag = facts.combined(owner, "currentEmitEventTimeLag", f64::max);
    let was_caught_up =
        facts.combined(owner, "backlogAgeMs", f64::max).last().is_some_and(|age| age < 1000.0);
    match lag.last().zip(lag.trend()) {
        Some((waiting, growth))
            if growth > SLACK * 1000.0
                && (1000.0..GREATEST_LAG_MS).contains(&waiting)
                && !was_caught_up =>
        {
            Pace::Behind(Backlog {
                unit: Unit::Millis,
                waiting,
                taken: (1000.0 - growth).max(0.0),
                growth,
            })
        }
        _ => Pace::Unknown,
    }
}

/// That of the worst source that feeds an operator, with the source if it is behind.
pub(super) fn pace_before(facts: &Facts<'_>, operator: usize) -> (Pace, usize) {
    let badness = |(pace, _): &(Pace, usize)| match pace {
        Pace::Behind(backlog) if backlog.is_growing() => 3,
        Pace::Unknown => 1,
        Pace::Behind(_) | Pace::WorkingThrough => 2,
    };
    let paces = facts.sources_of(operator).into_iter().map(|source| (pace(facts, source), source));
    paces.max_by_key(badness).unwrap_or((Pace::Unknown, operator))
}

/// Behind a bottleneck, a backlog is only its symptom.
pub(super) fn backlogs(facts: &Facts<'_>, bottlenecks: &[usize]) -> Vec<Finding> {
    let finding = |source: usize| {
        let Pace::Behind(backlog) = pace(facts, source) else { return None };
        let to_clear = (backlog.taken > 0.0).then(|| backlog.waiting / backlog.taken);
        let to_catch_up = (!backlog.is_growing()).then(|| backlog.waiting / -backlog.growth);
        if to_catch_up.is_some_and(|seconds| seconds < SOON) {
            return None;
        }
        let time = |seconds: f64| period((seconds * 1000.0) as u64);
        let outlook = match (to_catch_up, to_clear) {
            (Some(seconds), _) => format!("It will have caught up in {}.", time(seconds)),
            (None, Some(seconds)) => format!(
                "At this pace it never catches up, and would need {} if the input stopped now.",
                time(seconds)
            ),
            (None, None) => "It reads nothing.".into(),
        };
        let task = facts.plan.task_of(source);
        let is_working = |subtask| {
            let share =
                |what| facts.share(Owner::Task(facts.plan.operators[source].task), what, subtask);
            share("busy").unwrap_or(0.0)
                + share("backPressured").unwrap_or(0.0)
                + share("workerWait").unwrap_or(0.0)
                > 0.8
        };
        let needed = backlog
            .demand()
            .filter(|_| backlog.is_growing())
            .map(|demand| (task.parallelism as f64 * demand).ceil());
        let advice = match ((0..task.parallelism).any(is_working), needed) {
            _ if !backlog.is_growing() => "Wait, or raise the parallelism to catch up sooner.".into(),
            (true, Some(needed)) => format!("No one operator after it takes most of the time. Raise the parallelism to {needed} or more."),
            (true, None) => "See what it waits for.".into(),
            (false, _) => "The job has time to spare, so the source itself reads too slowly. Look for a rate limit, small fetches or a slow server.".into(),
        };
        let finding = facts.finding(
            FindingKind::Backlog,
            Some(source),
            format!("It is {}. {outlook}", backlog.words()),
            advice,
        );
        let name = match backlog.unit {
            Unit::Number => "pending_records",
            Unit::Bytes => "pending_bytes",
            _ => "lag_ms",
        };
        Some(
            finding
                .with(name, backlog.waiting)
                .with("growth_per_second", backlog.growth)
                .with("seconds_to_catch_up", to_catch_up)
                .with("seconds_to_clear", to_clear),
        )
    };
    let is_cause = |&source: &usize| !bottlenecks.iter().any(|&slow| facts.feeds(source, slow));
    facts.plan.with_role(Role::Source).filter(is_cause).filter_map(finding).collect()
}
