//! Accumulators, with the types and the text that Flink gives them.

use serde_json::{Value, json};
use streamgauge_metrics::accumulators::{AccumulatorValue, Accumulators};

use super::subtasks::place;
use super::{Moment, joined};

/// Flink's name for the type, if it has one.
pub(crate) fn accumulator_type(accumulators: &Accumulators, name: &str) -> String {
    let name = accumulators.type_name(name).unwrap_or_default();
    match name.trim_end_matches('>').split_once('<').unwrap_or((&name, "")) {
        ("Average", _) => "AverageAccumulator".into(),
        ("ListAccumulator", _) => "ListAccumulator".into(),
        (extreme @ ("Minimum" | "Maximum"), "i32") => format!("Int{extreme}"),
        (extreme @ ("Minimum" | "Maximum"), "i64") => format!("Long{extreme}"),
        (extreme @ ("Minimum" | "Maximum"), "f64") => format!("Double{extreme}"),
        _ => name,
    }
}

/// As Java prints lists and maps.
fn java_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(java_text)).join(", "))
        }
        Value::Object(fields) => {
            let mut fields = Vec::from_iter(fields);
            fields.sort_by_key(|(key, _)| key.parse::<i64>().ok());
            let entries = fields.iter().map(|(key, value)| format!("{key}={}", java_text(value)));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
        other => other.to_string(),
    }
}

pub(crate) fn accumulator_text(value: &AccumulatorValue) -> String {
    match value {
        AccumulatorValue::Json(value) => java_text(value),
        AccumulatorValue::Large { entries: Some(entries) } => {
            format!("({entries} entries, too many to show while it runs)")
        }
        AccumulatorValue::Large { entries: None } => "(too large to show while it runs)".into(),
        AccumulatorValue::Error(error) => format!("({error})"),
    }
}

fn list(at: &Moment<'_>, task: Option<usize>, subtask: Option<usize>) -> Value {
    let accumulators = at.watch.job.accumulators(&|operator, index| {
        task.is_none_or(|task| at.plan.operators[operator].task == task)
            && subtask.is_none_or(|subtask| subtask == index)
    });
    let entry = |(name, value): (String, AccumulatorValue)| json!({"type": accumulator_type(&accumulators, &name), "name": name, "value": accumulator_text(&value)});
    accumulators.values().into_iter().map(entry).collect()
}

pub(super) fn of_job(at: &Moment<'_>) -> Value {
    json!({
        "job-accumulators": [],
        "user-task-accumulators": list(at, None, None),
        "serialized-user-task-accumulators": {},
    })
}

pub(super) fn of_vertex(at: &Moment<'_>, task: usize) -> Value {
    json!({"id": at.plan.tasks[task].id, "user-accumulators": list(at, Some(task), None)})
}

fn of_subtask(at: &Moment<'_>, task: usize, subtask: usize) -> Value {
    json!({"subtask": subtask, "attempt": at.status.restarts, "user-accumulators": list(at, Some(task), Some(subtask))})
}

pub(super) fn of_subtasks(at: &Moment<'_>, task: usize) -> Value {
    let parallelism = at.plan.tasks[task].parallelism;
    let subtasks =
        (0..parallelism).map(|subtask| joined(of_subtask(at, task, subtask), place(at, subtask)));
    json!({"id": at.plan.tasks[task].id, "parallelism": parallelism, "subtasks": Value::from_iter(subtasks)})
}

pub(super) fn of_attempt(at: &Moment<'_>, task: usize, subtask: usize) -> Value {
    let id = format!("{}_{}_{subtask}_{}", at.plan.id, at.plan.tasks[task].id, at.status.restarts);
    joined(of_subtask(at, task, subtask), json!({"id": id}))
}
