//! The JSON file that `--summary` asks for.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use streamgauge_metrics::accumulators::{AccumulatorValue, Accumulators};

use crate::{JobError, JobResult, JobState};

#[derive(Serialize)]
struct Summary<'a> {
    job: &'a str,
    state: JobState,
    runtime_ms: u128,
    accumulators: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Summary<'_> {
    fn text(&self) -> String {
        serde_json::to_string(self).expect("its keys are text")
    }
}

pub(super) fn of_result(result: &JobResult) -> String {
    let summary = Summary {
        job: result.name(),
        state: result.state(),
        runtime_ms: result.runtime().as_millis(),
        accumulators: as_json(result.accumulators()),
        error: None,
    };
    summary.text()
}

pub(super) fn of_failure(job: &str, runtime: Duration, error: &JobError) -> String {
    let summary = Summary {
        job,
        state: JobState::Failed,
        runtime_ms: runtime.as_millis(),
        accumulators: error.accumulators().map(as_json).unwrap_or_default(),
        error: Some(error.to_string()),
    };
    summary.text()
}

fn as_json(accumulators: &Accumulators) -> BTreeMap<String, Value> {
    let json = |value| match value {
        AccumulatorValue::Json(json) => json,
        AccumulatorValue::Large { entries } => json!({ "entries": entries }),
        AccumulatorValue::Error(error) => json!({ "error": error }),
    };
    accumulators.values().into_iter().map(|(name, value)| (name, json(value))).collect()
}
