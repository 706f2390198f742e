//! Checkpoints that take too long or fail, by phase and operator.

use super::facts::Facts;
use super::{Finding, FindingKind};
use crate::format::period;
use crate::frame::Owner;
use crate::plan::Role;
use crate::status::{Checkpoint, Outcome};

/// A checkpoint may take its interval, within these milliseconds.
const ALLOWED_MS: (u64, u64) = (2000, 60_000);

/// Where a checkpoint's time went.
struct Delay {
    phase: &'static str,
    operator: Option<usize>,
    millis: u64,
}

/// The operator that reported longest after those that feed it. One that has not yet counts as now.
fn slowest_operator(facts: &Facts<'_>, checkpoint: &Checkpoint, elapsed: u64) -> Option<Delay> {
    let after = |operator: usize| {
        checkpoint.parts[operator]
            .iter()
            .map(|part| part.map_or(elapsed, |part| part.after_ms))
            .max()
    };
    let own = |operator: usize| {
        let inputs = facts.plan.operators[operator].inputs.iter().filter_map(|&input| after(input));
        (after(operator).unwrap_or(0).saturating_sub(inputs.max().unwrap_or(0)), operator)
    };
    let (millis, operator) =
        (0..checkpoint.parts.len()).map(own).rev().max_by_key(|&(millis, _)| millis)?;
    let (plan, task) = (&facts.plan.operators[operator], facts.plan.task_of(operator));
    let is_most = |owner, id, per_ms: f64| {
        facts
            .combined(owner, id, f64::max)
            .last()
            .is_some_and(|time| time / per_ms > millis as f64 / 2.0)
    };
    let is_head = task.operators[0] == operator && plan.role != Role::Source;
    let phase = match plan.role {
        _ if is_most(Owner::Operator(operator), "checkpointSnapshotTimeMs", 1.0) => "snapshot",
        _ if is_head && is_most(Owner::Task(plan.task), "checkpointAlignmentTime", 1e6) => {
            "alignment"
        }
        _ if is_head && is_most(Owner::Task(plan.task), "checkpointStartDelayNanos", 1e6) => {
            "barrier"
        }
        Role::Sink => "flush",
        _ => "snapshot",
    };
    Some(Delay { phase, operator: Some(operator), millis })
}

pub(super) fn slow_checkpoint(facts: &Facts<'_>, bottlenecks: &[usize]) -> Option<Finding> {
    let schedule = facts.plan.checkpoints.as_ref()?;
    let allowed = (schedule.interval.min(schedule.timeout / 2).as_millis() as u64)
        .clamp(ALLOWED_MS.0, ALLOWED_MS.1);
    let took = |one: &Checkpoint| {
        one.duration_ms(facts.now_ms()) + one.completed().map_or(0, |completed| completed.commit_ms)
    };
    // One that ended with an earlier attempt says nothing of checkpoints.
    let mut recent = facts
        .status
        .checkpoints
        .recent
        .iter()
        .rev()
        .filter(|one| !one.is_savepoint && one.triggered_ms >= facts.status.since_ms());
    let checkpoint =
        recent.find(|one| !matches!(one.outcome, Outcome::InProgress) || took(one) > allowed)?;
    let (id, total) = (checkpoint.id, took(checkpoint));

    let (fate, delay) = match &checkpoint.outcome {
        Outcome::Failed { reason, .. } if total <= allowed => {
            let advice = "Mend that. Until one succeeds, a restart goes back ever further, and exactly-once output is held back.";
            let finding = facts.finding(
                FindingKind::SlowCheckpoint,
                None,
                format!("Checkpoint {id} failed after {}: {reason}", period(total)),
                advice.into(),
            );
            return Some(
                finding
                    .since(checkpoint.triggered_ms)
                    .with("phase", "failed")
                    .with("duration_ms", total),
            );
        }
        _ if total <= allowed => return None,
        Outcome::Failed { .. } => {
            ("was given up after", slowest_operator(facts, checkpoint, total)?)
        }
        Outcome::InProgress if checkpoint.parts.iter().flatten().all(Option::is_some) => {
            let reported = checkpoint
                .parts
                .iter()
                .flatten()
                .flatten()
                .map(|part| part.after_ms)
                .max()
                .unwrap_or(0);
            let rest = Delay {
                phase: "publish or commit",
                operator: None,
                millis: total.saturating_sub(reported),
            };
            (
                "has so far taken",
                [slowest_operator(facts, checkpoint, total)?, rest]
                    .into_iter()
                    .max_by_key(|delay| delay.millis)?,
            )
        }
        Outcome::InProgress => ("has so far taken", slowest_operator(facts, checkpoint, total)?),
        Outcome::Completed(completed) => {
            let mut sinks = facts.plan.with_role(Role::Sink);
            let delays = [
                slowest_operator(facts, checkpoint, completed.snapshot_ms)?,
                Delay { phase: "publish", operator: None, millis: completed.publish_ms },
                Delay {
                    phase: "commit",
                    operator: sinks.next().filter(|_| sinks.next().is_none()),
                    millis: completed.commit_ms,
                },
            ];
            ("took", delays.into_iter().max_by_key(|delay| delay.millis)?)
        }
    };
    // Barriers queue behind the records of a bottleneck.
    let is_near = |&slow: &usize| {
        delay
            .operator
            .is_some_and(|operator| facts.feeds(operator, slow) || facts.feeds(slow, operator))
    };
    let waits_for_barrier =
        matches!(delay.phase, "alignment" | "barrier") || checkpoint.completed().is_none();
    if waits_for_barrier && bottlenecks.iter().any(is_near) {
        return None;
    }
    let (doing, advice) = match delay.phase {
        "snapshot" => (
            "saving its state",
            "Keep less state there, or raise the interval. RocksDB stores only what has changed.",
        ),
        "alignment" => {
            ("waiting for the barrier of its slowest input", "Look for what holds up that input.")
        }
        "barrier" => (
            "waiting for the barrier, behind records",
            "Look for long calls in its task, or in those before it.",
        ),
        "flush" => {
            ("waiting for the sink to flush", "Look at the sink's server, or have it buffer less.")
        }
        "commit" => ("committing the sinks' transactions", "Look at the sinks' servers."),
        "publish" => ("writing to the checkpoints' folder", "Look at the speed of that storage."),
        _ => (
            "writing it out or committing the sinks",
            "Look at the checkpoints' storage and the sinks' servers.",
        ),
    };
    let interval = period(schedule.interval.as_millis() as u64);
    let evidence = format!(
        "Checkpoint {id} {fate} {}, at an interval of {interval}. Of that, {} went on {doing}.",
        period(total),
        period(delay.millis)
    );
    let finding =
        facts.finding(FindingKind::SlowCheckpoint, delay.operator, evidence, advice.into());
    Some(
        finding
            .since(checkpoint.triggered_ms)
            .with("phase", delay.phase)
            .with("duration_ms", total)
            .with("phase_ms", delay.millis),
    )
}
