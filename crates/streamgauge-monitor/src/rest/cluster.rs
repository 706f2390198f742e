//! The process, as a cluster with one task manager. It has none of a JVM's pools, so those are empty.

use serde_json::{Value, json};

use super::{Moment, jobs, joined};
use crate::frame::Owner;
use crate::plan::Task;

/// The release of Flink whose API this is. Clients choose their calls by it.
const FLINK_VERSION: &str = "2.3.0";
const REVISION: &str = concat!("streamgauge ", env!("CARGO_PKG_VERSION"));

fn zeros(fields: &str) -> Value {
    fields.split_whitespace().map(|field| (field, 0)).collect()
}

fn free_slots(at: &Moment<'_>) -> usize {
    if at.status.state.has_ended() { at.plan.workers } else { 0 }
}

fn memory(at: &Moment<'_>, name: &str) -> u64 {
    at.frame.metric(Owner::Process, &format!("Status.Process.Memory.{name}")).sum().unwrap_or(0.0)
        as u64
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
        "taskmanagers": 1,
        "slots-total": at.plan.workers,
        "slots-available": free_slots(at),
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

pub(super) fn task_manager(at: &Moment<'_>) -> Value {
    let limit = memory(at, "Limit");
    let pools = "frameworkHeap taskHeap frameworkOffHeap taskOffHeap networkMemory managedMemory \
                 jvmMetaspace jvmOverhead";
    json!({
        "id": at.plan.tm_id,
        "path": at.plan.host,
        "dataPort": -1,
        "jmxPort": -1,
        "timeSinceLastHeartbeat": at.now_ms,
        "slotsNumber": at.plan.workers,
        "freeSlots": free_slots(at),
        "assignedTasks": at.plan.tasks.iter().map(|task| task.parallelism).sum::<usize>(),
        "totalResource": resources(at.plan.workers),
        "freeResource": resources(free_slots(at)),
        "hardware": {
            "cpuCores": std::thread::available_parallelism().map_or(1, usize::from),
            "physicalMemory": limit,
            "freeMemory": limit.saturating_sub(memory(at, "RSS")),
            "managedMemory": 0,
        },
        "memoryConfiguration": joined(zeros(pools), json!({"totalFlinkMemory": limit, "totalProcessMemory": limit})),
    })
}

pub(super) fn task_manager_details(at: &Moment<'_>) -> Value {
    let pools = "nonHeapUsed nonHeapCommitted nonHeapMax directCount directUsed directMax mappedCount \
                 mappedUsed mappedMax memorySegmentsAvailable memorySegmentsTotal \
                 nettyShuffleMemorySegmentsAvailable nettyShuffleMemorySegmentsUsed \
                 nettyShuffleMemorySegmentsTotal nettyShuffleMemoryAvailable nettyShuffleMemoryUsed \
                 nettyShuffleMemoryTotal";
    let heap = json!({
        "heapUsed": memory(at, "RSS"),
        "heapCommitted": memory(at, "RSS"),
        "heapMax": memory(at, "Limit"),
        "garbageCollectors": [],
    });
    let slot = |worker: usize| {
        let runs = |task: &&Task| {
            (task.first_worker..task.first_worker + task.parallelism).contains(&worker)
        };
        json!({"jobId": at.plan.id, "resource": resources(1), "assignedTasks": at.plan.tasks.iter().filter(runs).count()})
    };
    let slots = Value::from_iter((free_slots(at)..at.plan.workers).map(slot));
    joined(
        task_manager(at),
        json!({"allocatedSlots": slots, "metrics": joined(zeros(pools), heap)}),
    )
}
