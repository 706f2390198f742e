//! The processes, as the task managers of a cluster. They have none of a JVM's pools, so those are empty.

use serde_json::{Value, json};

use super::{Moment, jobs, joined};
use crate::frame::Owner;
use crate::plan::Task;
use crate::status::Process;

/// The release of Flink whose API this is. Clients choose their calls by it.
const FLINK_VERSION: &str = "2.3.0";
const REVISION: &str = concat!("streamgauge ", env!("CARGO_PKG_VERSION"));

fn zeros(fields: &str) -> Value {
    fields.split_whitespace().map(|field| (field, 0)).collect()
}

/// The ids of the processes that are there.
pub(super) fn present<'a>(at: &'a Moment<'_>) -> impl Iterator<Item = usize> + 'a {
    (0..at.status.processes.len()).filter(|&process| at.status.processes[process].is_present)
}

fn workers(at: &Moment<'_>, process: usize) -> impl ExactSizeIterator<Item = usize> + use<> {
    (process..at.plan.workers).step_by(at.status.processes.len())
}

fn free_slots(at: &Moment<'_>, process: usize) -> usize {
    if at.status.state.has_ended() { workers(at, process).len() } else { 0 }
}

fn tasks_on(at: &Moment<'_>, worker: usize) -> usize {
    let runs =
        |task: &&Task| (task.first_worker..task.first_worker + task.parallelism).contains(&worker);
    at.plan.tasks.iter().filter(runs).count()
}

fn memory(at: &Moment<'_>, process: usize, name: &str) -> u64 {
    let metric = at.frame.metric(Owner::Process, &format!("Status.Process.Memory.{name}"));
    metric.of(process).unwrap_or(0.0) as u64
}

fn resources(slots: usize) -> Value {
    let pools = zeros("taskHeapMemory taskOffHeapMemory managedMemory networkMemory");
    joined(pools, json!({"cpuCores": slots as f64, "extendedResources": {}}))
}

pub(super) fn dashboard_config() -> Value {
    json!({
        "refresh-interval": 1000,
        "timezone-name": "Coordinated Universal Time",
        "timezone-offset": 0,
        "flink-version": FLINK_VERSION,
        "flink-revision": REVISION,
        "features": {"web-submit": false, "web-cancel": false, "web-rescale": false, "web-history": false},
    })
}

pub(super) fn overview(at: &Moment<'_>) -> Value {
    let count = |state: &str| u8::from(jobs::state(at) == state);
    json!({
        "taskmanagers": present(at).count(),
        "slots-total": present(at).map(|process| workers(at, process).len()).sum::<usize>(),
        "slots-available": present(at).map(|process| free_slots(at, process)).sum::<usize>(),
        "jobs-running": u8::from(!at.status.state.has_ended()),
        "jobs-finished": count("FINISHED"),
        "jobs-cancelled": count("CANCELED"),
        "jobs-failed": count("FAILED"),
        "flink-version": FLINK_VERSION,
        "flink-commit": REVISION,
    })
}

pub(super) fn settings(at: &Moment<'_>) -> Value {
    at.plan.settings.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

pub(super) fn task_manager(at: &Moment<'_>, process: usize) -> Value {
    let Process { tm_id, host, cores, .. } = &at.status.processes[process];
    let limit = memory(at, process, "Limit");
    let pools = "frameworkHeap taskHeap frameworkOffHeap taskOffHeap networkMemory managedMemory \
                 jvmMetaspace jvmOverhead";
    json!({
        "id": tm_id,
        "path": host,
        "dataPort": -1,
        "jmxPort": -1,
        "timeSinceLastHeartbeat": at.now_ms,
        "slotsNumber": workers(at, process).len(),
        "freeSlots": free_slots(at, process),
        "assignedTasks": workers(at, process).map(|worker| tasks_on(at, worker)).sum::<usize>(),
        "totalResource": resources(workers(at, process).len()),
        "freeResource": resources(free_slots(at, process)),
        "hardware": {
            "cpuCores": cores.unwrap_or(1),
            "physicalMemory": limit,
            "freeMemory": limit.saturating_sub(memory(at, process, "RSS")),
            "managedMemory": 0,
        },
        "memoryConfiguration": joined(zeros(pools), json!({"totalFlinkMemory": limit, "totalProcessMemory": limit})),
    })
}

pub(super) fn task_manager_details(at: &Moment<'_>, process: usize) -> Value {
    let pools = "nonHeapUsed nonHeapCommitted nonHeapMax directCount directUsed directMax mappedCount \
                 mappedUsed mappedMax memorySegmentsAvailable memorySegmentsTotal \
                 nettyShuffleMemorySegmentsAvailable nettyShuffleMemorySegmentsUsed \
                 nettyShuffleMemorySegmentsTotal nettyShuffleMemoryAvailable nettyShuffleMemoryUsed \
                 nettyShuffleMemoryTotal";
    let heap = json!({
        "heapUsed": memory(at, process, "RSS"),
        "heapCommitted": memory(at, process, "RSS"),
        "heapMax": memory(at, process, "Limit"),
        "garbageCollectors": [],
    });
    let slot = |worker: usize| json!({"jobId": at.plan.id, "resource": resources(1), "assignedTasks": tasks_on(at, worker)});
    let slots = Value::from_iter(workers(at, process).skip(free_slots(at, process)).map(slot));
    joined(
        task_manager(at, process),
        json!({"allocatedSlots": slots, "metrics": joined(zeros(pools), heap)}),
    )
}
