//! A job as the monitor sees it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use streamgauge_metrics::accumulators::Accumulators;
use streamgauge_metrics::reporters::Roster;
use streamgauge_metrics::{MetricGroup, Registry, Scope, Snapshot};
use streamgauge_monitor::status::Status;
use streamgauge_monitor::{AfterSavepoint, Alerts, Names, plan as shown};

use super::Job;
use crate::plan::{Graph, Input, Role, Routing, Upstream};

pub(super) struct Observed {
    pub(super) job: Arc<Job>,
}

/// The names that a follower's findings would need, by operator and subtask.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct KeysAndSplits {
    hot_keys: BTreeMap<(usize, usize), String>,
    splits: BTreeMap<(usize, usize, u32), String>,
}

impl Job {
    pub(crate) fn keys_and_splits(&self) -> KeysAndSplits {
        let mut names = KeysAndSplits::default();
        let places = Vec::from_iter(self.key_samples.lock().keys().copied());
        for place in places {
            names.hot_keys.extend(self.hot_key(place).map(|key| (place, key)));
        }
        for (&(source, subtask), gauges) in &*self.source_gauges.lock() {
            let splits = gauges.split_names.lock().clone().into_iter();
            names.splits.extend(splits.map(|(split, name)| ((source, subtask, split), name)));
        }
        names
    }

    fn hot_key(&self, place: (usize, usize)) -> Option<String> {
        let sample = Arc::clone(self.key_samples.lock().get(&place)?);
        sample.hottest(self.clocks.monotonic.now()).map(|(key, _)| key)
    }
}

impl streamgauge_monitor::Job for Observed {
    fn snapshot(&self) -> Snapshot {
        self.job.cluster.snapshot(&self.job)
    }

    fn status(&self) -> Status {
        let Job { stats, reporters, cluster, journal, .. } = &*self.job;
        let mut reporters = reporters.get().map(Roster::health).unwrap_or_default();
        reporters.extend(cluster.failing_reporters());
        Status {
            checkpoints: stats.checkpoints(),
            reporters,
            processes: cluster.roll(),
            ..journal.status()
        }
    }

    fn accumulators(&self, includes: &dyn Fn(usize, usize) -> bool) -> Accumulators {
        self.job.registry.accumulators().merged_of(includes)
    }

    fn metric_group(&self) -> MetricGroup {
        let Job { registry, settings, id, name, .. } = &*self.job;
        // Only the leader reports on the job as a whole.
        let registry = if settings.cluster.leads() { registry } else { &Registry::default() };
        registry.group(Scope::job_manager(&settings.host).job(id, name)).built_in()
    }

    fn alerts(&self) -> Alerts {
        // Those of a follower go to the leader.
        if self.job.settings.cluster.leads() { self.job.alerts.clone() } else { Alerts::default() }
    }

    fn cancel(&self) {
        self.job.cancel();
    }

    fn savepoint(&self, folder: &str, after: AfterSavepoint) -> Result<String, String> {
        self.job.savepoint(folder, after).map_err(|error| error.to_string())
    }
}

impl Names for Observed {
    fn hot_key(&self, operator: usize, subtask: usize) -> Option<String> {
        let place = (operator, subtask);
        self.job
            .hot_key(place)
            .or_else(|| self.job.cluster.find_name(|names| names.hot_keys.get(&place)))
    }

    fn split(&self, source: usize, subtask: usize, split: u32) -> Option<String> {
        let own = self.job.source_gauges(source, subtask).split_names.lock().get(&split).cloned();
        own.or_else(|| {
            self.job.cluster.find_name(|names| names.splits.get(&(source, subtask, split)))
        })
    }

    fn states(&self, operator: usize) -> Vec<String> {
        self.job.state_names.lock().get(&operator).cloned().unwrap_or_default()
    }
}

fn edge((upstream, input): (&Upstream, &Input)) -> (usize, shown::Routing) {
    let routing = match input.routing {
        _ if upstream.one_to_one => shown::Routing::Forward,
        Routing::Keyed => shown::Routing::Hash,
        Routing::Broadcast => shown::Routing::Broadcast,
        Routing::Natural | Routing::Forward | Routing::Rebalance => shown::Routing::Rebalance,
    };
    (upstream.task, routing)
}

pub(super) fn plan(job: &Job, graph: &Graph) -> shown::Plan {
    let tasks = graph.tasks.iter().enumerate().map(|(index, task)| shown::Task {
        id: graph.head(index).id.clone(),
        name: task.name.clone(),
        parallelism: task.parallelism,
        first_worker: task.first_worker,
        operators: task.operators.clone(),
        inputs: task.inputs.iter().zip(&graph.head(index).node.inputs).map(edge).collect(),
    });
    let operators = graph.operators.iter().map(|operator| shown::Operator {
        id: operator.id.clone(),
        name: operator.name.clone(),
        task: operator.task,
        role: match operator.node.role {
            Role::Source { .. } => shown::Role::Source,
            Role::Transform => shown::Role::Transform,
            Role::Sink => shown::Role::Sink,
        },
        assigns_time: operator.node.assigns_time,
        inputs: operator.node.inputs.iter().map(|input| input.node).collect(),
    });
    let (settings, owned) =
        (&job.settings, |(key, value): (&str, &str)| (key.into(), value.into()));
    shown::Plan {
        id: job.id.clone(),
        name: job.name.clone(),
        host: settings.host.clone(),
        process: settings.cluster.process(),
        tasks: tasks.collect(),
        operators: operators.collect(),
        workers: graph.workers,
        parallelism: settings.parallelism,
        key_groups: settings.key_groups.into(),
        checkpoints: settings.recovery.shown_schedule(),
        restart_strategy: settings.recovery.strategy_name().into(),
        state_backend: settings.backend.name().into(),
        settings: job.config.iter().map(owned).collect(),
        parameters: job.parameters.iter().map(owned).collect(),
    }
}
