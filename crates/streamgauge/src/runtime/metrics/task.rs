//! The metrics of one subtask: what crosses its edges, and what waits at them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use streamgauge_metrics::{Counter, MetricGroup, Registry, Scope, Value};

use super::time::TimeShares;
use crate::chain::{MarkerObserver, Turn, counter_with_rate, show_with_rate};
use crate::plan::Placed;
use crate::runtime::worker::Deployment;

pub(crate) struct TaskMetrics {
    registry: Registry,
    scope: Scope,
    group: MetricGroup,
    shares: Arc<TimeShares>,
    incoming: Incoming,
    outgoing: Traffic,
    input_levels: Levels,
    output_levels: Levels,
}

type Levels = Arc<Mutex<Vec<Arc<QueueLevel>>>>;

impl TaskMetrics {
    pub(crate) fn register(
        deployment: &Deployment,
        task: usize,
        subtask: usize,
        turn: &Turn,
    ) -> Self {
        let Deployment { job, graph, .. } = deployment;
        let scope = job.task_scope(&graph.head(task).id, &graph.tasks[task].name, subtask);
        let group = job.registry.group(scope.clone()).built_in();
        let (incoming, outgoing) = (Incoming::default(), Traffic::default());
        show_with_rate(&group, "numRecordsIn", &incoming.records);
        show_with_rate(&group, "numBytesIn", &incoming.bytes);
        show_with_rate(&group, "numRecordsOut", &outgoing.records);
        show_with_rate(&group, "numBytesOut", &outgoing.bytes);
        show_with_rate(&group, "numBuffersOut", &outgoing.buffers);
        show_with_rate(&group, "numFiredTimers", &turn.fired_timers);
        for group in [&group, &shuffle(&group, "Input")] {
            for (place, (bytes, buffers)) in ["Local", "Remote"].into_iter().zip(&incoming.by_place)
            {
                show_with_rate(group, &format!("numBytesIn{place}"), bytes);
                show_with_rate(group, &format!("numBuffersIn{place}"), buffers);
            }
        }
        let shares = TimeShares::register(&group, Arc::clone(&turn.times));
        let (input_levels, output_levels) = (Levels::default(), Levels::default());
        for (direction, names, levels) in [
            ("Input", ["inputQueueLength", "inputQueueSize", "inPoolUsage"], &input_levels),
            ("Output", ["outputQueueLength", "outputQueueSize", "outPoolUsage"], &output_levels),
        ] {
            register_levels(&shuffle(&group, direction).add_group("Buffers"), names, levels);
            // Flink 1 has them here too, and this is where most dashboards look.
            register_levels(&group.add_group("buffers"), names, levels);
        }
        let registry = job.registry.clone();
        Self { registry, scope, group, shares, incoming, outgoing, input_levels, output_levels }
    }

    /// The group of one of its operators, with the operator's share of the time in it.
    pub(crate) fn operator_group(&self, operator: &Placed) -> MetricGroup {
        let group = self.registry.group(self.scope.operator(&operator.id, &operator.name));
        self.shares.register_operator(&group.built_in(), operator.position);
        group
    }

    pub(crate) fn marker_observer(
        &self,
        deployment: &Arc<Deployment>,
        operator: usize,
        subtask: usize,
    ) -> Option<MarkerObserver> {
        let observer =
            || super::markers::observer(deployment, self.scope.clone(), operator, subtask);
        (!deployment.job.settings.markers.interval.is_zero()).then(observer)
    }

    pub(crate) fn group(&self) -> &MetricGroup {
        &self.group
    }

    pub(crate) fn opened_in(&self, time: Duration) {
        self.group.counter("initializationTime").inc_by(time.as_millis() as u64);
    }

    pub(crate) fn input(&self) -> Received {
        let level = Arc::<QueueLevel>::default();
        self.input_levels.lock().push(Arc::clone(&level));
        Received { traffic: self.incoming.clone(), level }
    }

    /// For the edge to the task with this id.
    pub(crate) fn output(&self, target_id: &str) -> (Sent, Arc<QueueLevel>) {
        let level = Arc::<QueueLevel>::default();
        self.output_levels.lock().push(Arc::clone(&level));
        let edge = self.group.add_label("target_task_id", target_id);
        let on_edge = counter_with_rate(&edge, "numRecordsOut");
        (Sent { traffic: self.outgoing.clone(), on_edge }, level)
    }
}

fn shuffle(task: &MetricGroup, direction: &str) -> MetricGroup {
    task.add_group("Shuffle").add_group("Netty").add_group(direction)
}

#[derive(Clone, Default)]
struct Traffic {
    records: Counter,
    bytes: Counter,
    buffers: Counter,
}

#[derive(Clone, Default)]
struct Incoming {
    records: Counter,
    bytes: Counter,
    /// The bytes and buffers from this process, and those from others.
    by_place: [(Counter, Counter); 2],
}

/// What a writer reports.
pub(crate) struct Sent {
    traffic: Traffic,
    on_edge: Counter,
}

impl Sent {
    pub(crate) fn count(&self, records: u64, bytes: u64) {
        self.traffic.records.inc_by(records);
        self.traffic.bytes.inc_by(bytes);
        self.traffic.buffers.inc();
        self.on_edge.inc_by(records);
    }
}

/// What a gate reports.
pub(crate) struct Received {
    traffic: Incoming,
    pub(crate) level: Arc<QueueLevel>,
}

impl Received {
    pub(crate) fn count(&self, records: u64, bytes: u64, is_remote: bool) {
        let (bytes_there, buffers_there) = &self.traffic.by_place[usize::from(is_remote)];
        self.traffic.records.inc_by(records);
        self.traffic.bytes.inc_by(bytes);
        bytes_there.inc_by(bytes);
        buffers_there.inc();
    }
}

/// How full a queue was at the end of its subtask's last turn.
#[derive(Default)]
pub(crate) struct QueueLevel {
    length: AtomicU64,
    bytes: AtomicU64,
    usage_per_mille: AtomicU64,
}

impl QueueLevel {
    pub(crate) fn set(&self, length: u64, bytes: u64, usage: f64) {
        self.length.store(length, Relaxed);
        self.bytes.store(bytes, Relaxed);
        self.usage_per_mille.store((usage * 1000.0) as u64, Relaxed);
    }
}

/// Lengths and sizes add up over the queues. Usage is that of the fullest.
fn register_levels(group: &MetricGroup, names: [&str; 3], levels: &Levels) {
    type Read = fn(&[Arc<QueueLevel>]) -> Option<Value>;
    let reads: [Read; 3] = [
        |all| Value::gauge(all.iter().map(|level| level.length.load(Relaxed)).sum::<u64>()),
        |all| Value::gauge(all.iter().map(|level| level.bytes.load(Relaxed)).sum::<u64>()),
        |all| {
            let fullest = all.iter().map(|level| level.usage_per_mille.load(Relaxed)).max();
            Value::gauge(fullest.unwrap_or(0) as f64 / 1000.0)
        },
    ];
    for (name, read) in names.into_iter().zip(reads) {
        let levels = Arc::clone(levels);
        group.probe(name, Arc::new(move |_| read(&levels.lock())));
    }
}
