//! A Flink job's plan and status, from its REST API.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::frame::escape;
use crate::plan::{Operator, Plan, Role, Routing, Schedule, Task};
use crate::status::{Checkpoint, Completed, Failure, JobState, Outcome, Part, Status};
use crate::{Client, ClientError};

pub(super) fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn whole(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// The names of a chain's operators. Only its metrics' `ids` tell them apart for sure, and its name
/// has their order and their spelling.
fn operator_names(chain: &str, ids: &[String]) -> Vec<String> {
    let escaped = String::from_iter(escape(chain));
    let prefixes = ids
        .iter()
        .filter_map(|id| id.strip_suffix(".numRecordsIn"))
        .filter(|prefix| !prefix.contains('.'));
    let place = |prefix: &str| {
        let begins_name = |&at: &usize| {
            at == 0 || ["->_", "(", "__", "["].iter().any(|before| escaped[..at].ends_with(before))
        };
        let ends_name = |&at: &usize| {
            ["_->", ")", "__", "]", "_["]
                .iter()
                .any(|after| escaped[at + prefix.len()..].starts_with(after))
                || at + prefix.len() == escaped.len()
        };
        let places = || escaped.match_indices(prefix).map(|(at, _)| at).filter(begins_name);
        let at = places().find(ends_name).or(places().next())?;
        Some((at, chain[at..at + prefix.len()].to_owned()))
    };
    let mut names = Vec::from_iter(prefixes.filter_map(place));
    names.sort();
    Some(Vec::from_iter(names.into_iter().map(|(_, name)| name)))
        .filter(|names| !names.is_empty())
        .unwrap_or(vec![chain.into()])
}

/// Takes the ids of each vertex's metrics.
pub(super) fn plan(client: &Client, path: &str, details: &Value, ids: &[Vec<String>]) -> Plan {
    // A job without checkpoints has no such path.
    let config = client.get::<Value>(&format!("{path}/checkpoints/config")).ok();
    let schedule = |config: Value| Schedule {
        interval: Duration::from_millis(whole(&config["interval"])),
        timeout: Duration::from_millis(whole(&config["timeout"])),
        ..Schedule::default()
    };
    Plan { checkpoints: config.map(schedule), ..graph(details, ids) }
}

/// Flink lists the vertices in the order of the flow. A chain that branches is taken for a straight one.
pub(super) fn graph(details: &Value, ids: &[Vec<String>]) -> Plan {
    let mut plan = Plan {
        id: text(&details["jid"]).into(),
        name: text(&details["name"]).into(),
        ..Plan::default()
    };
    let nodes = items(&details["plan"]["nodes"]);
    let has_event_time = nodes.clone().any(|node| text(&node["description"]).contains("EventTime"));
    for (index, vertex) in items(&details["vertices"]).enumerate() {
        let input = |input: &Value| {
            let routing = match text(&input["ship_strategy"]) {
                "FORWARD" => Routing::Forward,
                "BROADCAST" => Routing::Broadcast,
                other if other.starts_with("HASH") => Routing::Hash,
                _ => Routing::Rebalance,
            };
            Some((plan.tasks.iter().position(|task| input["id"] == task.id)?, routing))
        };
        let node = nodes.clone().filter(|node| node["id"] == vertex["id"]);
        let inputs = Vec::from_iter(node.flat_map(|node| items(&node["inputs"])).filter_map(input));
        let mut before = Vec::from_iter(
            inputs.iter().filter_map(|&(task, _)| plan.tasks[task].operators.last().copied()),
        );
        let first = plan.operators.len();
        for name in operator_names(text(&vertex["name"]), ids.get(index).map_or(&[], Vec::as_slice))
        {
            let is_sink = name.starts_with("Sink: ") || name.ends_with(": Writer");
            let role = if before.is_empty() {
                Role::Source
            } else if is_sink {
                Role::Sink
            } else {
                Role::Transform
            };
            let assigns_time =
                name.contains("Watermark") || (role == Role::Source && has_event_time);
            let inputs = std::mem::replace(&mut before, vec![plan.operators.len()]);
            plan.operators.push(Operator {
                id: String::from_iter(escape(&name)),
                name,
                task: index,
                role,
                assigns_time,
                inputs,
            });
        }
        plan.tasks.push(Task {
            id: text(&vertex["id"]).into(),
            name: text(&vertex["name"]).into(),
            parallelism: whole(&vertex["parallelism"]).max(1) as usize,
            first_worker: 0,
            operators: (first..plan.operators.len()).collect(),
            inputs,
        });
    }
    plan
}

pub(super) fn status(
    client: &Client,
    path: &str,
    details: &Value,
    plan: &Plan,
) -> Result<Status, ClientError> {
    let exceptions: Value = client.get(&format!("{path}/exceptions?maxExceptions=20"))?;
    let failure = |entry: &Value| {
        let (trace, task) = (text(&entry["stacktrace"]), text(&entry["taskName"]));
        let cause = trace.lines().filter_map(|line| line.strip_prefix("Caused by: ")).next_back();
        let task = plan.tasks.iter().find(|known| {
            task.strip_prefix(&known.name).is_some_and(|rest| rest.starts_with(" ("))
        });
        Arc::new(Failure {
            at_ms: whole(&entry["timestamp"]),
            place: task.map_or("the job manager", |task| &task.name).into(),
            operator: task.map(|task| task.operators[0]),
            message: cause.or(trace.lines().next()).unwrap_or_default().into(),
            ..Failure::default()
        })
    };
    let state =
        if details["state"] == "RUNNING" { JobState::Running } else { JobState::Restarting };
    let mut status = Status {
        state,
        entered: vec![(state, whole(&details["timestamps"]["RUNNING"]))],
        failures: items(&exceptions["exceptionHistory"]["entries"]).rev().map(failure).collect(),
        ..Status::default()
    };
    if plan.checkpoints.is_some() {
        let all: Value = client.get(&format!("{path}/checkpoints"))?;
        for entry in items(&all["history"]).take(2).rev() {
            let details = client.get(&format!("{path}/checkpoints/details/{}", entry["id"]))?;
            status.checkpoints.recent.push(Arc::new(checkpoint(&details, plan)));
        }
    }
    Ok(status)
}

/// Flink times a chain as a whole, so all its operators get the same part.
fn checkpoint(details: &Value, plan: &Plan) -> Checkpoint {
    let part = |operator: &Operator| {
        let task = &details["tasks"][&plan.tasks[operator.task].id];
        let is_whole = task["num_acknowledged_subtasks"] == task["num_subtasks"];
        vec![is_whole.then(|| Part {
            after_ms: whole(&task["end_to_end_duration"]),
            bytes: whole(&task["state_size"]),
        })]
    };
    let outcome = match text(&details["status"]) {
        "COMPLETED" => Outcome::Completed(Completed {
            snapshot_ms: whole(&details["end_to_end_duration"]),
            ..Completed::default()
        }),
        "FAILED" => Outcome::Failed {
            at_ms: whole(&details["failure_timestamp"]),
            reason: text(&details["failure_message"]).into(),
        },
        _ => Outcome::InProgress,
    };
    Checkpoint {
        id: whole(&details["id"]),
        // One that came before the tasks were running counts as failed, though nothing is wrong.
        is_savepoint: details["is_savepoint"] == true
            || text(&details["failure_message"]).contains("Not all required tasks"),
        triggered_ms: whole(&details["trigger_timestamp"]),
        outcome,
        parts: plan.operators.iter().map(part).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_are_found_in_their_order_and_spelling() {
        let ids = ["Sink__es", "Map", "Flat_Map", "Source__a_b", "Map_2"]
            .map(|name| format!("{name}.numRecordsIn"));
        assert_eq!(
            operator_names("Source: a.b -> Flat Map -> Map 2 -> (Map, Sink: es)", &ids),
            ["Source: a.b", "Flat Map", "Map 2", "Map", "Sink: es"]
        );
    }
}
