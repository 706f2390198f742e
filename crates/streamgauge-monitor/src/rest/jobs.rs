//! The job as a whole.

use maud::html;
use serde_json::{Value, json};

use super::subtasks::{self, state_counts, subtask_state};
use super::{Answer, Moment, joined, number, throwable};
use crate::http::Request;
use crate::plan::Plan;
use crate::status::{Failure, JobState, Process};

const STATES: [&str; 11] = [
    "INITIALIZING",
    "CREATED",
    "RUNNING",
    "FAILING",
    "FAILED",
    "CANCELLING",
    "CANCELED",
    "FINISHED",
    "RESTARTING",
    "SUSPENDED",
    "RECONCILING",
];

/// To Flink a job that was stopped has finished, and a suspended one awaits another job manager.
fn flink_name(state: JobState) -> Value {
    json!(if state == JobState::Suspended { JobState::Finished } else { state })
}

pub(super) fn state(at: &Moment<'_>) -> Value {
    flink_name(at.status.state)
}

fn head(at: &Moment<'_>) -> Value {
    let fields = json!({
        "jid": at.plan.id,
        "name": at.plan.name,
        "state": state(at),
        "schedulerType": "Default",
        "pending-operators": 0,
    });
    joined(fields, at.period(at.status.started_ms, at.status.ended_ms()))
}

pub(super) fn summary(at: &Moment<'_>) -> Value {
    let lives = at.status.subtasks.iter().flatten();
    let counts = state_counts(lives.clone().map(|life| subtask_state(&at.status, life)));
    let tasks = counts.into_iter().map(|(state, count)| (state.to_lowercase(), count));
    let tasks: Value = tasks.chain([("total".into(), lives.count())]).collect();
    joined(
        head(at),
        json!({"jobType": "STREAMING", "last-modification": at.status.since_ms(), "tasks": tasks}),
    )
}

pub(super) fn details(at: &Moment<'_>) -> Value {
    let tasks = 0..at.plan.tasks.len();
    let entered = |name: &str| match name {
        "CREATED" => at.status.started_ms,
        _ => at
            .status
            .entered
            .iter()
            .find(|(state, _)| flink_name(*state) == name)
            .map_or(0, |&(_, at)| at),
    };
    let vertex = |index: usize| {
        let task = &at.plan.tasks[index];
        let fields = json!({
            "id": task.id,
            "slotSharingGroupId": format!("{:032x}", task.first_worker),
            "name": task.name,
            "maxParallelism": at.plan.key_groups,
            "parallelism": task.parallelism,
            "tasks": subtasks::counts(at, index),
        });
        joined(fields, subtasks::totals(at, index.into()))
    };
    let fields = json!({
        "application-id": at.plan.id,
        "isStoppable": false,
        "job-type": "STREAMING",
        "maxParallelism": at.plan.key_groups,
        "now": at.now_ms,
        "timestamps": Value::from_iter(STATES.map(|name| (name, entered(name)))),
        "vertices": Value::from_iter(tasks.clone().map(vertex)),
        "status-counts": state_counts(tasks.map(|task| subtasks::task_state(at, task))),
        "plan": plan(at.plan),
    });
    joined(head(at), fields)
}

/// A chain as a tree. Flink's pages take it for HTML.
fn description(plan: &Plan, operator: usize, indent: &str) -> String {
    let is_next = |next: &&usize| plan.operators[**next].inputs == [operator];
    let mut chained = plan.task_of(operator).operators[1..].iter().filter(is_next).peekable();
    let mut text = html! { (plan.operators[operator].name) }.into_string() + "<br/>";
    while let Some(&next) = chained.next() {
        let (branch, below) =
            if chained.peek().is_some() { (":- ", ":  ") } else { ("+- ", "   ") };
        text.extend([indent, branch, &description(plan, next, &format!("{indent}{below}"))]);
    }
    text
}

pub(super) fn plan(plan: &Plan) -> Value {
    let nodes = plan.tasks.iter().map(|task| {
        let inputs = task.inputs.iter().enumerate().map(|(number, &(from, routing))| {
            json!({
                "num": number,
                "id": plan.tasks[from].id,
                "ship_strategy": routing.name(),
                "exchange": "pipelined_bounded",
            })
        });
        let node = json!({
            "id": task.id,
            "parallelism": task.parallelism,
            "operator": "",
            "operator_strategy": "",
            "description": description(plan, task.operators[0], ""),
            "optimizer_properties": {},
        });
        if task.inputs.is_empty() {
            node
        } else {
            joined(node, json!({"inputs": Value::from_iter(inputs)}))
        }
    });
    json!({"jid": plan.id, "name": plan.name, "type": "STREAMING", "nodes": Value::from_iter(nodes)})
}

pub(super) fn config(plan: &Plan) -> Value {
    json!({
        "jid": plan.id,
        "name": plan.name,
        "execution-config": {
            "execution-mode": "PIPELINED",
            "restart-strategy": plan.restart_strategy,
            "job-parallelism": plan.parallelism,
            "object-reuse-mode": false,
            "user-config": Value::from_iter(plan.parameters.iter().cloned()),
        },
    })
}

pub(super) fn result(at: &Moment<'_>) -> Value {
    let Some(ended_ms) = at.status.ended_ms() else {
        return json!({"status": {"id": "IN_PROGRESS"}});
    };
    let mut result = json!({
        "id": at.plan.id,
        "name": at.plan.name,
        "application-status": if state(at) == "FINISHED" { json!("SUCCEEDED") } else { state(at) },
        "net-runtime": ended_ms.saturating_sub(at.status.started_ms),
        "accumulator-results": {},
    });
    if let Some(failure) = at.status.failures.last().filter(|_| at.status.state == JobState::Failed)
    {
        result["failure-cause"] = throwable::cause(&failure.message);
    }
    json!({"status": {"id": "COMPLETED"}, "job-execution-result": result})
}

pub(super) fn exceptions(at: &Moment<'_>, request: &Request) -> Answer {
    let most = request
        .parameter("maxExceptions")
        .map(|most| number("maxExceptions", &most))
        .transpose()?;
    let text = |failure: &Failure| format!("{} failed: {}\n", failure.place, failure.message);
    let subtask = |failure: &Failure| {
        let task = at.plan.task_of(failure.operator?);
        Some(format!("{} ({}/{})", task.name, failure.subtask + 1, task.parallelism))
    };
    let place = |failure: &Failure| {
        let Process { host, tm_id, .. } = subtasks::process(at, failure.subtask);
        json!({"location": host, "endpoint": host, "taskManagerId": tm_id})
    };
    let entry = |failure: &Failure| {
        let entry = json!({
            "exceptionName": throwable::CLASS,
            "stacktrace": text(failure),
            "timestamp": failure.at_ms,
            "failureLabels": {},
            "taskName": subtask(failure).map(|name| format!("{name} - execution #{}", failure.attempt)),
            "concurrentExceptions": [],
        });
        joined(entry, place(failure))
    };
    let newest = at.status.failures.iter().rev().map(|failure| &**failure);
    let entries = Vec::from_iter(newest.clone().take(most.unwrap_or(20) as usize).map(entry));
    let root = newest.clone().next();
    let fatal = root.filter(|_| at.status.state == JobState::Failed).map(|failure| {
        joined(json!({"exception": text(failure), "task": subtask(failure), "timestamp": failure.at_ms}), place(failure))
    });
    Ok(json!({
        "root-exception": root.map(text),
        "timestamp": root.map(|failure| failure.at_ms),
        "all-exceptions": Value::from_iter(fatal),
        "truncated": false,
        "exceptionHistory": {"truncated": (entries.len() as u64) < at.status.failure_count, "entries": entries},
    }))
}
