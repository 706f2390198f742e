//! Puts the metrics of a Flink job into a history, under the names that the rules know.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;
use streamgauge_metrics::Value;

use super::shape::{items, text};
use crate::frame::Owner;
use crate::history::{Figure, History};
use crate::plan::{Plan, Role};
use crate::{Client, ClientError};

const OF_TASKS: [&str; 4] = [
    "busyTimeMsPerSecond",
    "backPressuredTimeMsPerSecond",
    "checkpointAlignmentTime",
    "checkpointStartDelayNanos",
];
/// How Flink's id ends, and our name.
const OF_OPERATORS: [(&str, &str); 11] = [
    ("numRecordsIn", "numRecordsIn"),
    ("numRecordsOut", "numRecordsOut"),
    ("numBytesIn", "numBytesIn"),
    ("numLateRecordsDropped", "numLateRecordsDropped"),
    ("currentInputWatermark", "currentInputWatermark"),
    ("currentOutputWatermark", "currentOutputWatermark"),
    ("currentEmitEventTimeLag", "currentEmitEventTimeLag"),
    ("pendingRecords", "pendingRecords"),
    ("pendingBytes", "pendingBytes"),
    ("rocksdb_estimate-pending-compaction-bytes", "compactionPendingBytes"),
    ("rocksdb_is-write-stopped", "isWriteStalled"),
];
/// Flink's server takes request lines of up to 4,096 bytes.
const LONGEST_QUERY: usize = 3500;

/// The ids of each vertex's metrics, unless some that has not finished has yet to report.
pub(super) fn list(
    client: &Client,
    path: &str,
    details: &Json,
) -> Result<Option<Vec<Vec<String>>>, ClientError> {
    let of_vertex = |vertex: &Json| {
        let listed: Json =
            client.get(&format!("{path}/vertices/{}/subtasks/metrics", text(&vertex["id"])))?;
        let ids = Vec::from_iter(items(&listed).map(|entry| text(&entry["id"]).to_owned()));
        let is_whole =
            vertex["status"] == "RUNNING" && ids.iter().any(|id| id.ends_with(".numRecordsIn"));
        Ok((is_whole || vertex["status"] == "FINISHED").then_some(ids))
    };
    items(&details["vertices"]).map(of_vertex).collect()
}

/// Flink's ids for each of our metrics. RocksDB has one for each state.
pub(super) struct Wanted(Vec<(usize, Owner, &'static str, Vec<String>)>);

impl Wanted {
    pub(super) fn among(plan: &Plan, ids: &[Vec<String>]) -> Self {
        let mut wanted = Vec::new();
        for (task, ids) in ids.iter().enumerate() {
            wanted.extend(OF_TASKS.map(|name| (task, Owner::Task(task), name, vec![name.into()])));
            for &index in &plan.tasks[task].operators {
                let operator = &plan.operators[index];
                for (ending, name) in OF_OPERATORS {
                    // Sources of the older API count only what they emit.
                    let ending = if operator.role == Role::Source && name == "numRecordsIn" {
                        "numRecordsOut"
                    } else {
                        ending
                    };
                    let is_it = |id: &&String| {
                        let rest =
                            id.strip_prefix(&operator.id).and_then(|rest| rest.strip_prefix('.'));
                        rest.is_some_and(|rest| {
                            rest == ending
                                || (ending.starts_with("rocksdb") && rest.ends_with(ending))
                        })
                    };
                    wanted.push((
                        task,
                        Owner::Operator(index),
                        name,
                        ids.iter().filter(is_it).cloned().collect(),
                    ));
                }
            }
        }
        Self(wanted)
    }

    pub(super) fn record(
        &self,
        client: &Client,
        path: &str,
        plan: &Plan,
        at_ms: u64,
        history: &mut History,
    ) -> Result<(), ClientError> {
        history.begin(at_ms, 0);
        for (index, task) in plan.tasks.iter().enumerate() {
            let wanted = self.0.iter().filter(|(of, ..)| *of == index);
            let ids = wanted
                .clone()
                .flat_map(|(.., ids)| ids)
                .flat_map(|id| (0..task.parallelism).map(move |subtask| format!("{subtask}.{id}")));
            let values = fetch(client, &format!("{path}/vertices/{}/metrics", task.id), ids)?;
            for (_, owner, name, ids) in wanted {
                let of_subtask = |subtask: usize| {
                    let sum = ids
                        .iter()
                        .filter_map(|id| values.get(&format!("{subtask}.{id}")).copied())
                        .reduce(|a, b| a + b)?;
                    Some((
                        subtask,
                        if name.starts_with("num") {
                            Value::Counter(sum as u64)
                        } else {
                            Value::gauge(sum)?
                        },
                    ))
                };
                let readings = Vec::from_iter((0..task.parallelism).filter_map(of_subtask));
                history.add(
                    *owner,
                    &(*name).into(),
                    readings.iter().map(|(subtask, value)| (*subtask, value)),
                );
            }
        }
        Ok(())
    }
}

/// Flink has NaN, -1 and the least long for what is unknown. Those are left out.
fn fetch(
    client: &Client,
    path: &str,
    ids: impl Iterator<Item = String>,
) -> Result<foldhash::HashMap<String, f64>, ClientError> {
    let mut queries = Vec::<String>::new();
    for id in ids.map(|id| utf8_percent_encode(&id, NON_ALPHANUMERIC).to_string()) {
        match queries.last_mut().filter(|query| query.len() + id.len() < LONGEST_QUERY) {
            Some(query) => query.extend([",", &id]),
            None => queries.push(id),
        }
    }
    let mut values = foldhash::HashMap::default();
    for query in queries {
        let reply: Json = client.get(&format!("{path}?get={query}"))?;
        let known = |entry: &Json| {
            Some((
                text(&entry["id"]).into(),
                text(&entry["value"]).parse().ok().filter(|value: &f64| *value >= 0.0)?,
            ))
        };
        values.extend(items(&reply).filter_map(known));
    }
    Ok(values)
}

/// What this job's metrics leave out, beyond what Flink's always do.
pub(super) fn blind_spots<'a>(
    plan: &'a Plan,
    history: &'a History,
) -> impl Iterator<Item = String> + 'a {
    let lacks = |owner, id| history.last(u64::MAX).lines(owner, id, Figure::Value).is_empty();
    let untimed =
        (0..plan.tasks.len()).filter(move |&task| lacks(Owner::Task(task), "busyTimeMsPerSecond"));
    let gauges = ["pendingRecords", "pendingBytes", "currentEmitEventTimeLag"];
    let silent = plan
        .with_role(Role::Source)
        .filter(move |&source| gauges.iter().all(|id| lacks(Owner::Operator(source), id)));
    let untimed = untimed.map(|task| format!("{} has no busy time, as with any source of the older API, so a slow operator there goes unseen.", plan.tasks[task].name));
    untimed.chain(
        silent.map(|source| format!("{} does not say how far behind it is.", plan.label(source))),
    )
}
