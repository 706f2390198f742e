//! A job as the monitor sees it.

use std::sync::Arc;

use streamgauge_metrics::accumulators::Accumulators;
use streamgauge_metrics::reporters::Roster;
use streamgauge_metrics::{MetricGroup, Scope, Snapshot};
use streamgauge_monitor::status::Status;
use streamgauge_monitor::{AfterSavepoint, Alerts, Names, plan as shown};

use super::Job;
use crate::plan::{Graph, Input, Role, Routing, Upstream};

pub(super) struct Observed {
    pub(super) job: Arc<Job>,
    pub(super) reporters: Roster,
}

impl streamgauge_monitor::Job for Observed {
    fn snapshot(&self) -> Snapshot {
        self.job.registry.snapshot()
    }

    fn status(&self) -> Status {
        let checkpoints = self.job.stats.checkpoints();
        Status { checkpoints, reporters: self.reporters.health(), ..self.job.journal.status() }
    }

    fn accumulators(&self, includes: &dyn Fn(usize, usize) -> bool) -> Accumulators {
        self.job.registry.accumulators().merged_of(includes)
    }

    fn metric_group(&self) -> MetricGroup {
        let Job { registry, settings, id, name, .. } = &*self.job;
        registry.group(Scope::job_manager(&settings.host).job(id, name)).built_in()
    }

    fn alerts(&self) -> Alerts {
        self.job.alerts.clone()
    }

    fn cancel(&self) {
        self.job.cancel();
    }

    fn savepoint(&self, folder: &str, after: AfterSavepoint) -> Result<String, String> {
        self.job
            .liaison
            .savepoint(folder, &self.job.config, after)
            .map_err(|error| error.to_string())
    }
}

impl Names for Observed {
    fn hot_key(&self, operator: usize, subtask: usize) -> Option<String> {
        let sample = Arc::clone(self.job.key_samples.lock().get(&(operator, subtask))?);
        sample.hottest(self.job.clocks.monotonic.now()).map(|(key, _)| key)
    }

    fn split(&self, source: usize, subtask: usize, split: u32) -> Option<String> {
        self.job.source_gauges(source, subtask).split_names.lock().get(&split).cloned()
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
        tm_id: settings.tm_id.clone(),
        tasks: tasks.collect(),
        operators: operators.collect(),
        workers: graph.workers,
        cores: std::thread::available_parallelism().ok().map(usize::from),
        parallelism: settings.parallelism,
        key_groups: settings.key_groups.into(),
        checkpoints: settings.recovery.shown_schedule(),
        restart_strategy: settings.recovery.strategy_name().into(),
        state_backend: settings.backend.name().into(),
        settings: job.config.iter().map(owned).collect(),
        parameters: job.parameters.iter().map(owned).collect(),
    }
}
