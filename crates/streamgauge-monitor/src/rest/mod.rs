//! Flink's REST API, at `/` and at `/v1`. Replies have the fields of both Flink 2.3 and 1.20.

mod accumulators;
mod checkpoints;
mod cluster;
mod control;
mod jobs;
mod metrics;
mod own;
mod subtasks;
mod throwable;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use accumulators::{accumulator_text, accumulator_type};
pub(crate) use control::Control;
use hyper::Method;
pub(crate) use own::probe;
use serde_json::{Value, json};
pub(crate) use subtasks::subtask_state;

use crate::frame::{Frame, Owner};
use crate::http::{Refusal, Reply, Request};
use crate::plan::Plan;
use crate::status::Status;
use crate::watch::{Watch, system_ms};

/// Accumulators are published five times a second, so no value is over a second old.
const FRESH: Duration = Duration::from_millis(750);

type Answer = Result<Value, Refusal>;

/// The job at the moment of one request.
struct Moment<'a> {
    watch: &'a Watch,
    plan: &'a Plan,
    status: Status,
    frame: Arc<Frame>,
    now_ms: u64,
}

impl Moment<'_> {
    /// The fields that say when something began and ended.
    fn period(&self, began_ms: u64, ended_ms: Option<u64>) -> Value {
        json!({
            "start-time": began_ms,
            "end-time": ended_ms.map_or(-1, |ended| ended as i64),
            "duration": ended_ms.unwrap_or(self.now_ms).saturating_sub(began_ms),
        })
    }

    fn task(&self, id: &str) -> Result<usize, Refusal> {
        let found = self.plan.tasks.iter().position(|task| task.id.eq_ignore_ascii_case(id));
        check_id("vertex", id)
            .and(found.ok_or_else(|| Refusal::not_found(format_args!("vertex {id}"))))
    }

    fn subtask(&self, task: usize, index: &str) -> Result<usize, Refusal> {
        let found = Some(number("subtask", index)? as usize)
            .filter(|&index| index < self.plan.tasks[task].parallelism);
        found.ok_or_else(|| Refusal::not_found(format_args!("subtask {index}")))
    }
}

/// The fields of both objects.
fn joined(mut fields: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut fields, more) {
        fields.extend(more);
    }
    fields
}

fn check_id(what: &str, id: &str) -> Result<(), Refusal> {
    let is_id = id.len() == 32 && id.bytes().all(|c| c.is_ascii_hexdigit());
    is_id.then_some(()).ok_or_else(|| {
        Refusal::bad(format_args!("a {what}'s id is 32 hexadecimal digits, not {id:?}"))
    })
}

fn number(what: &str, text: &str) -> Result<u64, Refusal> {
    text.parse()
        .map_err(|_| Refusal::bad(format_args!("expected a number for the {what}, not {text:?}")))
}

fn check_job(plan: &Plan, id: &str) -> Result<(), Refusal> {
    check_id("job", id)?;
    plan.id
        .eq_ignore_ascii_case(id)
        .then_some(())
        .ok_or_else(|| Refusal::not_found(format_args!("job {id}")))
}

fn unversioned<'a>(path: &'a [&'a str]) -> &'a [&'a str] {
    path.strip_prefix(&["v1"]).unwrap_or(path)
}

fn no_such_call(request: &Request) -> Refusal {
    Refusal::not_found(format_args!("{} /{}", request.method, request.path.join("/")))
}

pub(crate) fn change(
    watch: &Arc<Watch>,
    control: &Control,
    request: &Request,
    path: &[&str],
) -> Result<Reply, Refusal> {
    let ["jobs", id, call @ ..] = unversioned(path) else { return Err(no_such_call(request)) };
    let known = check_job(&watch.plan, id);
    match (&request.method, call) {
        (&Method::PATCH, []) => known.and_then(|()| control.cancel(watch, request)),
        (&Method::POST, ["savepoints"]) => {
            known.and_then(|()| control.savepoint(watch, request, false))
        }
        (&Method::POST, ["stop"]) => known.and_then(|()| control.savepoint(watch, request, true)),
        _ => Err(no_such_call(request)),
    }
}

pub(crate) fn read(
    watch: &Watch,
    control: &Control,
    request: &Request,
    path: &[&str],
) -> Result<Reply, Refusal> {
    if let ["jobs", id, "savepoints", trigger] = unversioned(path) {
        return check_job(&watch.plan, id).and_then(|()| control.progress(trigger));
    }
    let (status, frame) = watch.look(FRESH);
    let at = &Moment { watch, plan: &watch.plan, status, frame, now_ms: system_ms() };
    if let ["streamgauge", "v1", call @ ..] = path {
        return own::read(at, request, call);
    }
    let answer = match unversioned(path) {
        ["config"] => Ok(cluster::dashboard_config()),
        ["overview"] => Ok(cluster::overview(at)),
        ["jobmanager", "config"] => Ok(cluster::settings(at)),
        ["jobmanager", "metrics"] => Ok(metrics::of_owner(at, request, Owner::Manager)),
        ["taskmanagers"] => {
            let all = cluster::present(at).map(|process| cluster::task_manager(at, process));
            Ok(json!({"taskmanagers": Value::from_iter(all)}))
        }
        ["taskmanagers", "metrics"] => metrics::across(at, request, Owner::Process),
        ["taskmanagers", id, call @ ..] => {
            match (
                cluster::present(at).find(|&process| at.status.processes[process].tm_id == *id),
                call,
            ) {
                (None, _) => Err(Refusal::not_found(format_args!("task manager {id}"))),
                (Some(process), []) => Ok(cluster::task_manager_details(at, process)),
                (Some(process), ["metrics"]) => {
                    Ok(metrics::of_part(at, request, Owner::Process, process))
                }
                _ => Err(no_such_call(request)),
            }
        }
        ["jobs"] => Ok(json!({"jobs": [{"id": at.plan.id, "status": jobs::state(at)}]})),
        ["jobs", "overview"] => Ok(json!({"jobs": [jobs::summary(at)]})),
        ["jobs", "metrics"] => metrics::across(at, request, Owner::Job),
        // So Flink answers those who go on asking for the metrics of a job that is gone.
        ["jobs", id, "metrics"] if check_job(at.plan, id).is_err() => {
            check_id("job", id).map(|()| json!([]))
        }
        ["jobs", id, call @ ..] => check_job(at.plan, id).and_then(|()| of_job(at, request, call)),
        _ => Err(no_such_call(request)),
    };
    answer.map(|value| Reply::json(&value))
}

fn of_job(at: &Moment<'_>, request: &Request, call: &[&str]) -> Answer {
    match call {
        [] => Ok(jobs::details(at)),
        ["status"] => Ok(json!({"status": jobs::state(at)})),
        ["plan"] => Ok(json!({"plan": jobs::plan(at.plan)})),
        ["config"] => Ok(jobs::config(at.plan)),
        ["jobmanager", "config"] => Ok(cluster::settings(at)),
        ["execution-result"] => Ok(jobs::result(at)),
        ["exceptions"] => jobs::exceptions(at, request),
        ["metrics"] => Ok(metrics::of_owner(at, request, Owner::Job)),
        ["accumulators"] => Ok(accumulators::of_job(at)),
        ["checkpoints"] => Ok(checkpoints::statistics(at)),
        ["checkpoints", "config"] => checkpoints::config(at.plan),
        ["checkpoints", "details", id] => checkpoints::details(at, id),
        ["checkpoints", "details", id, "subtasks", task] => {
            checkpoints::subtasks(at, id, at.task(task)?)
        }
        ["vertices", task, call @ ..] => of_task(at, request, at.task(task)?, call),
        _ => Err(no_such_call(request)),
    }
}

fn of_task(at: &Moment<'_>, request: &Request, task: usize, call: &[&str]) -> Answer {
    match call {
        [] => Ok(subtasks::vertex(at, task)),
        ["subtasktimes"] => Ok(subtasks::times(at, task)),
        ["taskmanagers"] => Ok(subtasks::by_task_manager(at, task)),
        ["backpressure"] => Ok(subtasks::backpressure(at, task)),
        ["watermarks"] => Ok(metrics::watermarks(at, task)),
        ["metrics"] => Ok(metrics::of_vertex(at, request, task)),
        ["accumulators"] => Ok(accumulators::of_vertex(at, task)),
        ["subtasks", "accumulators"] => Ok(accumulators::of_subtasks(at, task)),
        ["subtasks", "metrics"] => metrics::across(at, request, Owner::Task(task)),
        ["subtasks", index, "metrics"] => {
            Ok(metrics::of_part(at, request, Owner::Task(task), number("subtask", index)? as usize))
        }
        ["subtasks", index, call @ ..] => match (at.subtask(task, index)?, call) {
            (_, ["attempts", attempt, ..]) if number("attempt", attempt)? != at.status.restarts => {
                Err(Refusal::not_found(format_args!("record of attempt {attempt}")))
            }
            (index, [] | ["attempts", _]) => Ok(subtasks::details(at, task, index)),
            (index, ["attempts", _, "accumulators"]) => {
                Ok(accumulators::of_attempt(at, task, index))
            }
            _ => Err(no_such_call(request)),
        },
        _ => Err(no_such_call(request)),
    }
}
