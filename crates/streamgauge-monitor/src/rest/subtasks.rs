//! A task's subtasks: their states, their times and what has passed through them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Moment, joined};
use crate::frame::Owner;
use crate::plan::Role;
use crate::status::{JobState, Life, Process, Status};

/// A task is in the first of these that any of its subtasks is in.
const STATES: [&str; 10] = [
    "FAILED",
    "CANCELING",
    "CANCELED",
    "INITIALIZING",
    "RUNNING",
    "FINISHED",
    "CREATED",
    "SCHEDULED",
    "DEPLOYING",
    "RECONCILING",
];
const TRAFFIC: [&str; 7] = [
    "read-bytes",
    "write-bytes",
    "read-records",
    "write-records",
    "accumulated-backpressured-time",
    "accumulated-idle-time",
    "accumulated-busy-time",
];

pub(crate) fn subtask_state(status: &Status, life: &Life) -> &'static str {
    match status.state {
        _ if life.finished_ms.is_some() => "FINISHED",
        _ if life.failed => "FAILED",
        JobState::Finished | JobState::Suspended => "FINISHED",
        JobState::Failing | JobState::Cancelling => "CANCELING",
        JobState::Restarting | JobState::Failed | JobState::Canceled => "CANCELED",
        JobState::Initializing | JobState::Running if life.opened_ms.is_none() => "INITIALIZING",
        JobState::Initializing | JobState::Running => "RUNNING",
    }
}

pub(super) fn state_counts(
    states: impl Iterator<Item = &'static str>,
) -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::from(STATES.map(|state| (state, 0)));
    states.for_each(|state| *counts.entry(state).or_default() += 1);
    counts
}

/// A task's subtasks, or only those in one process.
#[derive(Clone, Copy)]
pub(super) struct Subtasks(usize, Option<usize>);

impl From<usize> for Subtasks {
    fn from(task: usize) -> Self {
        Self(task, None)
    }
}

pub(super) fn counts(at: &Moment<'_>, task: impl Into<Subtasks>) -> BTreeMap<&'static str, usize> {
    state_counts(lives(at, task.into()).map(|(_, life)| subtask_state(&at.status, life)))
}

pub(super) fn task_state(at: &Moment<'_>, task: impl Into<Subtasks>) -> &'static str {
    let counts = counts(at, task);
    STATES.into_iter().find(|state| counts[state] > 0).unwrap_or("CREATED")
}

fn ended_ms(at: &Moment<'_>, life: &Life) -> Option<u64> {
    let is_over = at.status.state.has_ended() || at.status.state == JobState::Restarting;
    life.finished_ms.or(is_over.then(|| at.status.since_ms()))
}

fn lives<'a>(
    at: &'a Moment<'_>,
    Subtasks(task, only): Subtasks,
) -> impl Iterator<Item = (usize, &'a Life)> + Clone {
    let is_wanted = move |(index, _): &(usize, &Life)| {
        only.is_none_or(|only| only == at.status.process_of(*index))
    };
    at.status.subtasks[task].iter().enumerate().filter(is_wanted)
}

/// In the order of [`TRAFFIC`]. Unlike Flink's, it counts what sources read and sinks write.
fn traffic(at: &Moment<'_>, task: usize, subtask: usize) -> [u64; 7] {
    let of = |owner, id| at.frame.metric(owner, id).of(subtask).unwrap_or(0.0) as u64;
    let with = |role, id| {
        let edges =
            at.plan.with_role(role).filter(|&operator| at.plan.operators[operator].task == task);
        of(Owner::Task(task), id)
            + edges.map(|operator| of(Owner::Operator(operator), id)).sum::<u64>()
    };
    [
        with(Role::Source, "numBytesIn"),
        with(Role::Sink, "numBytesOut"),
        with(Role::Source, "numRecordsIn"),
        with(Role::Sink, "numRecordsOut"),
        of(Owner::Task(task), "accumulateBackPressuredTimeMs"),
        of(Owner::Task(task), "accumulateIdleTimeMs"),
        of(Owner::Task(task), "accumulateBusyTimeMs"),
    ]
}

fn traffic_fields(figures: [u64; 7]) -> Value {
    let mut fields = Value::from_iter(TRAFFIC.into_iter().zip(figures));
    TRAFFIC[..4].iter().for_each(|name| fields[format!("{name}-complete")] = true.into());
    fields[TRAFFIC[6]] = (figures[6] as f64).into();
    fields
}

const PHASES: [&str; 5] = ["CREATED", "SCHEDULED", "DEPLOYING", "INITIALIZING", "RUNNING"];

/// Milliseconds in each of [`PHASES`], or -1 if it has not come to that.
fn phases(at: &Moment<'_>, life: &Life) -> [i64; 5] {
    let end = ended_ms(at, life).unwrap_or(at.now_ms) as i64;
    let opened = life.opened_ms.map(|opened| opened as i64);
    [
        0,
        0,
        0,
        opened.unwrap_or(end) - life.began_ms as i64,
        opened.map_or(-1, |opened| end - opened),
    ]
}

/// The value at each quantile, by nearest rank. It is 0 if there are no values.
pub(super) fn ranked<const N: usize>(values: &mut [i64], quantiles: [f64; N]) -> [i64; N] {
    values.sort_unstable();
    quantiles.map(|q| {
        values.get(((q * values.len() as f64).ceil() as usize).max(1) - 1).copied().unwrap_or(0)
    })
}

fn aggregated(at: &Moment<'_>, task: Subtasks) -> Value {
    let spread = |mut values: Vec<i64>| {
        let [min, p25, median, p75, p95, max] =
            ranked(&mut values, [0.0, 0.25, 0.5, 0.75, 0.95, 1.0]);
        let sum: i64 = values.iter().sum();
        let avg = sum / values.len() as i64;
        json!({"min": min, "p25": p25, "median": median, "p75": p75, "p95": p95, "max": max, "sum": sum, "avg": avg})
    };
    let rows = Vec::from_iter(
        lives(at, task).map(|(index, life)| (traffic(at, task.0, index), phases(at, life))),
    );
    let metrics = (0..TRAFFIC.len())
        .map(|column| spread(rows.iter().map(|row| row.0[column] as i64).collect()));
    let durations =
        (0..PHASES.len()).map(|column| spread(rows.iter().map(|row| row.1[column]).collect()));
    json!({
        "metrics": Value::from_iter(TRAFFIC.into_iter().zip(metrics)),
        "status-duration": Value::from_iter(PHASES.into_iter().zip(durations)),
    })
}

/// The state, period and traffic of all the subtasks together.
pub(super) fn totals(at: &Moment<'_>, task: Subtasks) -> Value {
    let add = |all: [u64; 7], (index, _)| {
        let more = traffic(at, task.0, index);
        std::array::from_fn(|column| all[column] + more[column])
    };
    let ended = lives(at, task).try_fold(0, |last, (_, life)| Some(ended_ms(at, life)?.max(last)));
    joined(
        json!({"status": task_state(at, task), "metrics": traffic_fields(lives(at, task).fold([0; 7], add))}),
        at.period(at.status.subtasks[task.0][task.1.unwrap_or(0)].began_ms, ended),
    )
}

pub(super) fn process<'a>(at: &'a Moment<'_>, subtask: usize) -> &'a Process {
    &at.status.processes[at.status.process_of(subtask)]
}

pub(super) fn place(at: &Moment<'_>, subtask: usize) -> Value {
    json!({"host": process(at, subtask).host, "endpoint": process(at, subtask).host})
}

fn heading(at: &Moment<'_>, task: usize) -> Value {
    json!({"id": at.plan.tasks[task].id, "name": at.plan.tasks[task].name, "now": at.now_ms})
}

pub(super) fn details(at: &Moment<'_>, task: usize, subtask: usize) -> Value {
    let life = &at.status.subtasks[task][subtask];
    let fields = json!({
        "subtask": subtask,
        "status": subtask_state(&at.status, life),
        "attempt": at.status.restarts,
        "metrics": traffic_fields(traffic(at, task, subtask)),
        "taskmanager-id": process(at, subtask).tm_id,
        "status-duration": Value::from_iter(PHASES.into_iter().zip(phases(at, life))),
        "start_time": life.began_ms,
    });
    joined(joined(fields, place(at, subtask)), at.period(life.began_ms, ended_ms(at, life)))
}

pub(super) fn vertex(at: &Moment<'_>, task: usize) -> Value {
    let fields = json!({
        "parallelism": at.plan.tasks[task].parallelism,
        "maxParallelism": at.plan.key_groups,
        "subtasks": Value::from_iter(lives(at, task.into()).map(|(index, _)| details(at, task, index))),
        "aggregated": aggregated(at, task.into()),
    });
    joined(heading(at, task), fields)
}

pub(super) fn by_task_manager(at: &Moment<'_>, task: usize) -> Value {
    let in_process = |id: usize| {
        let own = Subtasks(task, Some(id));
        let fields = json!({
            "taskmanager-id": process(at, id).tm_id,
            "status-counts": counts(at, own),
            "aggregated": aggregated(at, own),
        });
        joined(joined(fields, place(at, id)), totals(at, own))
    };
    let processes = 0..at.status.processes.len().min(at.plan.tasks[task].parallelism);
    joined(heading(at, task), json!({"taskmanagers": Value::from_iter(processes.map(in_process))}))
}

pub(super) fn times(at: &Moment<'_>, task: usize) -> Value {
    let subtasks = lives(at, task.into()).map(|(index, life)| {
        let entered = |state: &str| match state {
            "RUNNING" => life.opened_ms,
            _ if PHASES.contains(&state) => Some(life.began_ms),
            _ => ended_ms(at, life).filter(|_| state == subtask_state(&at.status, life)),
        };
        let fields = json!({
            "subtask": index,
            "duration": ended_ms(at, life).unwrap_or(at.now_ms).saturating_sub(life.began_ms),
            "timestamps": Value::from_iter(STATES.map(|state| (state, entered(state).unwrap_or(0)))),
        });
        joined(fields, place(at, index))
    });
    joined(heading(at, task), json!({"subtasks": Value::from_iter(subtasks)}))
}

pub(super) fn backpressure(at: &Moment<'_>, task: usize) -> Value {
    let metric = |name: &str| at.frame.metric(Owner::Task(task), &format!("{name}TimeMsPerSecond"));
    let level = |per_second: f64| {
        let level = ["ok", "low", "high"]
            [usize::from(per_second > 100.0) + usize::from(per_second > 500.0)];
        json!({"backpressureLevel": level, "backpressure-level": level})
    };
    let Some(worst) = metric("backPressured").max() else { return json!({"status": "deprecated"}) };
    let subtasks = lives(at, task.into()).filter_map(|(index, _)| {
        let [held, idle, busy] = ["backPressured", "idle", "busy"].map(|name| metric(name).of(index));
        let ratios = json!({"subtask": index, "ratio": held? / 1e3, "idleRatio": idle? / 1e3, "busyRatio": busy? / 1e3});
        Some(joined(ratios, level(held?)))
    });
    let fields = json!({
        "status": "ok",
        "end-timestamp": at.frame.snapshot.taken_at_ms,
        "subtasks": Value::from_iter(subtasks),
    });
    joined(fields, level(worst))
}
