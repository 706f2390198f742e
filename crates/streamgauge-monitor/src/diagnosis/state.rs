//! State that grows without end, and a database that cannot keep up with it.

use std::ops::Add;

use super::facts::{Course, Facts, percent};
use super::input::{Pace, pace_before};
use super::{Finding, FindingKind};
use crate::format::{Unit, period};
use crate::frame::Owner;
use crate::history::Figure;

/// Growth is judged over the job's life, within these milliseconds.
const GROWTH_WINDOW_MS: (u64, u64) = (30_000, 30 * 60_000);
/// Each measure of state, with the least growth that is worth a word.
const MEASURES: [(&str, Unit, &str, f64); 2] =
    [("numKeys", Unit::Number, " keys", 50e3), ("stateSize", Unit::Bytes, "", 20e6)];
const MUCH_TO_COMPACT: f64 = 1e9;

fn states(facts: &Facts<'_>, operator: usize) -> (String, Vec<String>) {
    let names = facts.names.states(operator);
    let quoted = Vec::from_iter(names.iter().map(|name| format!("{name:?}"))).join(", ");
    (if names.is_empty() { "Its state".into() } else { format!("Its state ({quoted})") }, names)
}

pub(super) fn growth(facts: &Facts<'_>) -> Vec<Finding> {
    if facts.age_ms() < GROWTH_WINDOW_MS.0 {
        return Vec::new();
    }
    let span = facts.history.last(facts.age_ms().min(GROWTH_WINDOW_MS.1));
    let finding = |operator: usize| {
        let now = |id| facts.combined(Owner::Operator(operator), id, f64::add).last();
        // Keys with a timer or a time-to-live have an end.
        if now("numTimers")? >= now("numKeys")? / 2.0 {
            return None;
        }
        let (unit, noun, first, last) =
            MEASURES.into_iter().find_map(|(id, unit, noun, least)| {
                let course = Course::new(
                    span,
                    span.combined(Owner::Operator(operator), id, Figure::Value, f64::add),
                );
                let (&(began, first), &(ended, last)) = (course.0.first()?, course.0.last()?);
                let &(halfway, middle) =
                    course.0.iter().find(|(at, _)| *at >= began.midpoint(ended))?;
                // A set of keys that is filling up grows ever more slowly.
                let is_steady = (last - middle) / (ended - halfway) as f64
                    >= 0.85 * (middle - first) / (halfway - began) as f64;
                let is_large = last - first >= least.max(last / 100.0);
                (is_steady && is_large && middle > first).then_some((
                    unit,
                    noun,
                    (began, first),
                    (ended, last),
                ))
            })?;
        if matches!(pace_before(facts, operator).0, Pace::WorkingThrough) {
            return None;
        }
        let (subject, names) = states(facts, operator);
        let (from, to, time) = (unit.show(first.1), unit.show(last.1), period(last.0 - first.0));
        let evidence = format!(
            "{subject} has grown from {from} to {to}{noun} in {time}, and is not slowing. Few of its keys have a timer or a time-to-live."
        );
        let advice = "Give it a time-to-live, or clear it in a timer. If all of it is needed, keep it in RocksDB.";
        let finding = facts
            .finding(FindingKind::StateGrowth, Some(operator), evidence, advice.into())
            .since(first.0);
        Some(
            finding
                .with("states", names)
                .with(if unit == Unit::Bytes { "bytes" } else { "keys" }, last.1),
        )
    };
    (0..facts.plan.operators.len()).filter_map(finding).collect()
}

pub(super) fn compaction_backlogs(facts: &Facts<'_>) -> Vec<Finding> {
    let finding = |operator: usize| {
        let worst = |id| facts.combined(Owner::Operator(operator), id, f64::max);
        let (pending, stalled) =
            (worst("compactionPendingBytes"), worst("isWriteStalled").mean().unwrap_or(0.0));
        let is_piling_up = pending.first() >= Some(MUCH_TO_COMPACT) && pending.trend() > Some(0.0);
        if !is_piling_up && stalled < 0.5 {
            return None;
        }
        let (subject, names) = states(facts, operator);
        let evidence = format!(
            "{subject} has {} waiting for compaction in one subtask, and RocksDB held writes back {} of the time.",
            Unit::Bytes.show(pending.last()),
            percent(stalled)
        );
        let advice = "Give RocksDB more memory or a faster disk, or write less for each key.";
        let finding =
            facts.finding(FindingKind::CompactionBacklog, Some(operator), evidence, advice.into());
        Some(
            finding
                .with("states", names)
                .with("pending_bytes", pending.last())
                .with("stalled", stalled),
        )
    };
    (0..facts.plan.operators.len()).filter_map(finding).collect()
}

#[cfg(test)]
mod tests {
    use streamgauge_metrics::Value;

    use super::*;
    use crate::diagnosis::{Names, WINDOW_MS, diagnose};
    use crate::history::History;
    use crate::plan::{Operator, Plan, Role, Task};
    use crate::status::{JobState, Status};

    struct OneState;

    impl Names for OneState {
        fn states(&self, _: usize) -> Vec<String> {
            vec!["carts".into()]
        }
    }

    /// Of an operator that is busy all the time, at 1 ms for each record.
    fn findings(pending_bytes: fn(u64) -> u64, is_stalled: u64) -> Vec<Finding> {
        let operator = Operator {
            id: String::new(),
            name: "Carts".into(),
            task: 0,
            role: Role::Transform,
            assigns_time: false,
            inputs: Vec::new(),
        };
        let plan = Plan {
            tasks: vec![Task { parallelism: 1, operators: vec![0], ..Task::default() }],
            operators: vec![operator],
            ..Plan::default()
        };
        let mut history = History::new(0);
        for second in 1..=20 {
            history.begin(second * 1000, 0);
            let mut add = |owner, id: &str, value: Option<Value>| {
                history.add(owner, &id.into(), [(0, &value.unwrap())])
            };
            add(Owner::Task(0), "busyTimeMsPerSecond", Value::gauge(1000));
            add(Owner::Operator(0), "busyTimeMsPerSecond", Value::gauge(1000));
            add(Owner::Operator(0), "numRecordsIn", Some(Value::Counter(second * 1000)));
            add(Owner::Operator(0), "compactionPendingBytes", Value::gauge(pending_bytes(second)));
            add(Owner::Operator(0), "isWriteStalled", Value::gauge(is_stalled));
        }
        let status = Status { state: JobState::Running, ..Status::default() };
        diagnose(&Facts {
            plan: &plan,
            status: &status,
            history: &history,
            names: &OneState,
            window_ms: WINDOW_MS,
        })
        .unwrap()
    }

    #[test]
    fn compaction_that_falls_behind_is_the_cause_and_the_slow_operator_its_symptom() {
        let kinds =
            |findings: Vec<Finding>| Vec::from_iter(findings.iter().map(|finding| finding.kind));
        let piling_up = findings(|second| second * 200_000_000, 0);
        assert!(
            piling_up[0].evidence.starts_with("Its state (\"carts\") has 4 GB waiting"),
            "{piling_up:?}"
        );
        assert_eq!(kinds(piling_up), [FindingKind::CompactionBacklog]);
        assert_eq!(kinds(findings(|_| 1000, 1)), [FindingKind::CompactionBacklog]);
        assert_eq!(
            kinds(findings(|second| (40 - second) * 200_000_000, 0)),
            [FindingKind::SlowOperator]
        );
    }
}
