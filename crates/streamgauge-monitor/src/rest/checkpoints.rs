//! Checkpoints. They are aligned and hold no records in flight, so Flink's figures of those are zero.

use serde_json::{Value, json};

use super::subtasks::ranked;
use super::{Answer, Moment, joined, number};
use crate::http::Refusal;
use crate::plan::Plan;
use crate::status::{Checkpoint, Outcome, Part};

pub(super) fn config(plan: &Plan) -> Answer {
    let schedule = plan
        .checkpoints
        .as_ref()
        .ok_or_else(|| Refusal::not_found("schedule, since checkpoints are off"))?;
    Ok(json!({
        "mode": "exactly_once",
        "interval": schedule.interval.as_millis(),
        "timeout": schedule.timeout.as_millis(),
        "min_pause": schedule.min_pause.as_millis(),
        "max_concurrent": 1,
        "externalization": {"enabled": true, "delete_on_cancellation": false},
        "state_backend": if plan.state_backend == "rocksdb" { "EmbeddedRocksDBStateBackend" } else { "HashMapStateBackend" },
        "checkpoint_storage": "FileSystemCheckpointStorage",
        "unaligned_checkpoints": false,
        "tolerable_failed_checkpoints": schedule.tolerated.min(i32::MAX as u32),
        "aligned_checkpoint_timeout": 0,
        "checkpoints_after_tasks_finish": true,
        "state_changelog_enabled": false,
        "changelog_periodic_materialization_interval": 0,
        "changelog_storage": "memory",
    }))
}

fn spread(values: impl IntoIterator<Item = u64>) -> Value {
    let mut values = Vec::from_iter(values.into_iter().map(|value| value as i64));
    let [min, max, quantiles @ ..] = ranked(&mut values, [0.0, 1.0, 0.5, 0.9, 0.95, 0.99, 0.999]);
    let quantiles =
        ["p50", "p90", "p95", "p99", "p999"].into_iter().zip(quantiles.map(|value| value as f64));
    let avg = values.iter().sum::<i64>() / values.len().max(1) as i64;
    joined(json!({"min": min, "max": max, "avg": avg}), quantiles.collect())
}

fn parts(plan: &Plan, checkpoint: &Checkpoint, task: usize) -> Vec<Option<Part>> {
    let task = &plan.tasks[task];
    (0..task.parallelism).map(|subtask| checkpoint.part_of(&task.operators, subtask)).collect()
}

/// What a checkpoint and each of its tasks have in common.
fn progress(checkpoint: &Checkpoint, parts: &[Option<Part>]) -> Value {
    let last = parts.iter().flatten().map(|part| part.after_ms as i64).max();
    let bytes: u64 = parts.iter().flatten().map(|part| part.bytes).sum();
    json!({
        "id": checkpoint.id,
        "status": match checkpoint.outcome {
            Outcome::InProgress => "IN_PROGRESS",
            Outcome::Completed(_) => "COMPLETED",
            Outcome::Failed { .. } => "FAILED",
        },
        "latest_ack_timestamp": last.map_or(-1, |after| checkpoint.triggered_ms as i64 + after),
        "checkpointed_size": bytes,
        "state_size": bytes,
        "end_to_end_duration": last.unwrap_or(-1),
        "alignment_buffered": 0,
        "processed_data": 0,
        "persisted_data": 0,
        "num_subtasks": parts.len(),
        "num_acknowledged_subtasks": parts.iter().flatten().count(),
    })
}

fn entry(at: &Moment<'_>, checkpoint: &Checkpoint) -> Value {
    let all =
        Vec::from_iter((0..at.plan.tasks.len()).flat_map(|task| parts(at.plan, checkpoint, task)));
    let common = json!({
        "is_savepoint": checkpoint.is_savepoint,
        "savepointFormat": checkpoint.is_savepoint.then_some("CANONICAL"),
        "trigger_timestamp": checkpoint.triggered_ms,
        "end_to_end_duration": checkpoint.duration_ms(at.now_ms),
        "checkpoint_type": if checkpoint.is_savepoint { "SAVEPOINT" } else { "CHECKPOINT" },
        "tasks": {},
    });
    let is_newer = |other: &&std::sync::Arc<Checkpoint>| {
        other.id > checkpoint.id && other.completed().is_some()
    };
    let newer = at.status.checkpoints.recent.iter().filter(is_newer).count();
    let outcome = match &checkpoint.outcome {
        Outcome::InProgress => json!({"className": "in_progress"}),
        Outcome::Completed(completed) => json!({
            "className": "completed",
            "checkpointed_size": completed.written,
            "state_size": completed.full_size,
            "external_path": completed.path,
            "discarded": !checkpoint.is_savepoint && at.plan.checkpoints.as_ref().is_some_and(|schedule| newer >= schedule.retained),
        }),
        Outcome::Failed { at_ms, reason } => {
            json!({"className": "failed", "failure_timestamp": at_ms, "failure_message": reason})
        }
    };
    joined(joined(progress(checkpoint, &all), common), outcome)
}

pub(super) fn statistics(at: &Moment<'_>) -> Value {
    let all = &at.status.checkpoints;
    let newest = || all.recent.iter().rev();
    let completed = || newest().filter_map(|checkpoint| checkpoint.completed());
    let latest = |is_wanted: fn(&Checkpoint) -> bool| {
        newest().find(|one| is_wanted(one)).map(|one| entry(at, one))
    };
    json!({
        "counts": {
            "restored": all.restores,
            "total": all.triggered,
            "in_progress": all.triggered - all.completed - all.failed,
            "completed": all.completed,
            "failed": all.failed,
        },
        "summary": {
            "checkpointed_size": spread(completed().map(|one| one.written)),
            "state_size": spread(completed().map(|one| one.full_size)),
            "end_to_end_duration": spread(completed().map(|one| one.snapshot_ms + one.publish_ms)),
            "alignment_buffered": spread([]),
            "processed_data": spread([]),
            "persisted_data": spread([]),
        },
        "latest": {
            "completed": latest(|one| one.completed().is_some() && !one.is_savepoint),
            "savepoint": latest(|one| one.completed().is_some() && one.is_savepoint),
            "failed": latest(|one| matches!(one.outcome, Outcome::Failed { .. })),
            "restored": all.restored.as_ref().map(|restore| json!({
                "id": restore.id,
                "restore_timestamp": restore.at_ms,
                "is_savepoint": restore.is_savepoint,
                "external_path": restore.path,
            })),
        },
        "history": Value::from_iter(newest().map(|one| entry(at, one))),
    })
}

fn find<'a>(at: &'a Moment<'_>, id: &str) -> Result<&'a Checkpoint, Refusal> {
    let id = number("checkpoint", id)?;
    let found = at.status.checkpoints.recent.iter().find(|checkpoint| checkpoint.id == id);
    found
        .map(|found| &**found)
        .ok_or_else(|| Refusal::not_found(format_args!("record of checkpoint {id}")))
}

pub(super) fn details(at: &Moment<'_>, id: &str) -> Answer {
    let checkpoint = find(at, id)?;
    let tasks = at.plan.tasks.iter().enumerate();
    let tasks = tasks
        .map(|(index, task)| (&task.id, progress(checkpoint, &parts(at.plan, checkpoint, index))));
    Ok(joined(entry(at, checkpoint), json!({"tasks": Value::from_iter(tasks)})))
}

/// The phases of a subtask are not kept for each checkpoint, and -1 is how Flink says that.
pub(super) fn subtasks(at: &Moment<'_>, id: &str, task: usize) -> Answer {
    let checkpoint = find(at, id)?;
    let parts = parts(at.plan, checkpoint, task);
    let subtasks = parts.iter().enumerate().map(|(index, part)| match part {
        None => {
            json!({"className": "pending_or_failed", "index": index, "status": "pending_or_failed"})
        }
        Some(part) => json!({
            "className": "completed",
            "index": index,
            "status": "completed",
            "ack_timestamp": checkpoint.triggered_ms + part.after_ms,
            "end_to_end_duration": part.after_ms,
            "checkpointed_size": part.bytes,
            "state_size": part.bytes,
            "checkpoint": {"sync": -1, "async": -1},
            "alignment": {"buffered": 0, "processed": 0, "persisted": 0, "duration": -1},
            "start_delay": -1,
            "unaligned_checkpoint": false,
            "aborted": false,
        }),
    });
    let (sizes, none) = (spread(parts.iter().flatten().map(|part| part.bytes)), spread([]));
    let summary = json!({
        "checkpointed_size": sizes,
        "state_size": sizes,
        "end_to_end_duration": spread(parts.iter().flatten().map(|part| part.after_ms)),
        "checkpoint_duration": {"sync": none, "async": none},
        "alignment": {"buffered": none, "processed": none, "persisted": none, "duration": none},
        "start_delay": none,
    });
    Ok(joined(
        progress(checkpoint, &parts),
        json!({"summary": summary, "subtasks": Value::from_iter(subtasks)}),
    ))
}
