//! The calls that Flink does not have, below `/streamgauge/v1`. `openapi.json` describes them.

use hyper::StatusCode;
use serde_json::{Value, json};
use streamgauge_metrics::config::parse_duration;

use super::{Answer, Moment, no_such_call};
use crate::frame::Owner;
use crate::history::Figure;
use crate::http::{Refusal, Reply, Request};
use crate::settings::DIAGNOSIS;
use crate::status::JobState;
use crate::watch::Watch;
use crate::{Diagnosis, pages, search};

const OPENAPI: &str = include_str!("../../assets/openapi.json");

/// A process that waits for another is healthy, since starting it again would mend nothing.
pub(crate) fn probe(watch: &Watch, name: &str) -> Option<Reply> {
    let holds: fn(JobState) -> bool = match name {
        "health" => |state| state != JobState::Failed,
        "ready" => |state| state == JobState::Running,
        _ => return None,
    };
    let state = watch.job.status().state;
    let status = if holds(state) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    Some(Reply::json(&json!({"state": state})).with_status(status))
}

pub(super) fn read(at: &Moment<'_>, request: &Request, call: &[&str]) -> Result<Reply, Refusal> {
    match call {
        ["openapi.json"] => Ok(Reply::new("application/json", OPENAPI)),
        ["report"] => Ok(Reply::download(pages::report(at.watch))),
        ["diagnosis"] => diagnosis(at).map(|diagnosis| Reply::json(&diagnosis)),
        ["alerts"] => Ok(Reply::json(&alerts(at))),
        ["operators"] => Ok(Reply::json(&operators(at))),
        ["metrics"] => Ok(Reply::json(&metrics(at, request))),
        ["history"] => history(at, request).map(|history| Reply::json(&history)),
        _ => Err(no_such_call(request)),
    }
}

fn diagnosis(at: &Moment<'_>) -> Answer {
    let findings = at.watch.findings.lock().clone();
    let (status, why) = match findings {
        _ if at.status.state.has_ended() => (StatusCode::CONFLICT, "the job has ended".into()),
        _ if at.plan.process > 0 => (
            StatusCode::CONFLICT,
            format!(
                "only process 0 diagnoses the job; ask its web UI, on {}",
                at.status.processes[0].host
            ),
        ),
        _ if let Some(absent) = at.status.awaited() => {
            (StatusCode::CONFLICT, format!("the job waits for {absent}"))
        }
        Some(findings) => return Ok(json!(Diagnosis { findings, limits: Vec::new() })),
        None if at.watch.diagnoses => {
            (StatusCode::SERVICE_UNAVAILABLE, "the job has not been running for long enough".into())
        }
        None => (StatusCode::CONFLICT, format!("{DIAGNOSIS} is false")),
    };
    Err(Refusal(status, why))
}

fn alerts(at: &Moment<'_>) -> Value {
    let alerts = at.watch.alerts.lock().alerts.clone();
    let alerts = alerts.iter().map(|alert| {
        json!({"name": alert.name(), "state": alert.state, "labels": alert.labels, "summary": alert.summary, "since": alert.since_ms, "resolved": alert.resolved_ms})
    });
    json!({"alerts": Value::from_iter(alerts)})
}

fn operators(at: &Moment<'_>) -> Value {
    let plan = at.plan;
    let operators = plan.operators.iter().enumerate().map(|(index, operator)| {
        json!({
            "id": operator.id,
            "name": operator.name,
            "owner": Owner::Operator(index).key(plan),
            "vertex": plan.task_of(index).id,
            "parallelism": plan.task_of(index).parallelism,
            "inputs": Value::from_iter(operator.inputs.iter().map(|&input| plan.operators[input].id.as_str())),
        })
    });
    json!({"operators": Value::from_iter(operators)})
}

fn metrics(at: &Moment<'_>, request: &Request) -> Value {
    let found =
        search::search(&at.frame, at.frame.owners(), &request.parameter("q").unwrap_or_default());
    let entry = |hit: &search::Hit| json!({"owner": hit.owner.key(at.plan), "metric": &*hit.id, "figure": hit.figure.name()});
    json!({"metrics": Value::from_iter(found.iter().map(entry))})
}

fn history(at: &Moment<'_>, request: &Request) -> Answer {
    let required = |name| {
        request
            .parameter(name)
            .ok_or_else(|| Refusal::bad(format_args!("the parameter {name} is missing")))
    };
    let (key, id) = (required("owner")?, required("metric")?);
    let owner = Owner::by_key(at.plan, &key)
        .ok_or_else(|| Refusal::not_found(format_args!("owner {key}")))?;
    let figure =
        request.parameter("figure").map_or(Some(Figure::Value), |name| Figure::named(&name));
    let figure = figure
        .ok_or_else(|| Refusal::bad("figure takes value, p50, p95, p99, min, max or mean"))?;
    let last = request.parameter("last").map(|last| {
        parse_duration(&last).ok_or_else(|| Refusal::bad("last takes a duration such as 5min"))
    });

    let history = at.watch.history.read();
    let span = history.last(last.transpose()?.map_or(u64::MAX, |last| last.as_millis() as u64));
    let lines = span.lines(owner, &id, figure);
    match at.frame.metric(owner, &id).any_value() {
        None if lines.is_empty() => {
            return Err(Refusal::not_found(format_args!("metric {id} of {key}")));
        }
        Some(value)
            if matches!(value, streamgauge_metrics::Value::Histogram(_))
                == (figure == Figure::Value) =>
        {
            return Err(Refusal::bad(
                "a histogram needs a figure such as p99, and other metrics take none",
            ));
        }
        _ => {}
    }
    let series =
        lines.into_iter().map(|(subtask, values)| json!({"subtask": subtask, "values": values}));
    Ok(json!({"times": span.times(), "series": Value::from_iter(series)}))
}
