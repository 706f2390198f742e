//! The metrics of a job and of its process, in the scopes of Flink's job and task managers.

use std::sync::{Arc, Weak};
use std::time::Duration;

use streamgauge_metrics::{MetricGroup, Sampler, Scope, Value};

use super::time::Utilization;
use crate::JobState;
use crate::runtime::Job;
use crate::runtime::worker::Deployment;

/// The gauges of the time in a state. A job passes through those with `None` in no time.
const STATE_TIMES: [(&str, Option<JobState>); 8] = [
    ("createdTime", None),
    ("deployingTime", None),
    ("initializingTime", Some(JobState::Initializing)),
    ("runningTime", Some(JobState::Running)),
    ("uptime", Some(JobState::Running)),
    ("restartingTime", Some(JobState::Restarting)),
    ("failingTime", Some(JobState::Failing)),
    ("cancellingTime", Some(JobState::Cancelling)),
];

pub(crate) fn register_job(deployment: &Deployment) -> std::io::Result<Sampler> {
    let Deployment { job, graph, times, threads } = deployment;
    let (registry, settings) = (&job.registry, &job.settings);
    let manager = settings.cluster.leads().then(|| register_manager(job, graph.workers as u64));
    let process = registry.group(settings.process_scope()).built_in();
    registry.export_health(&process.add_group("Status").add_group("Metrics"));

    for worker in settings.cluster.share(settings.cluster.process(), graph.workers) {
        let tasks = graph.tasks.iter().zip(times);
        let here = tasks.filter_map(|(task, times)| Some(times[task.subtask_on(worker)?].clone()));
        let group = process.add_group("Status").add_label("worker", worker);
        group.probe("utilization", Arc::new(Utilization::new(here.collect())));
        threads[worker].register(&group);
    }
    Sampler::start(registry, &Vec::from_iter(manager.iter().chain([&process])))
}

/// Returns the job manager's group.
fn register_manager(job: &Arc<Job>, slots: u64) -> MetricGroup {
    let (registry, manager_scope) = (&job.registry, Scope::job_manager(&job.settings.host));
    let job_scope = manager_scope.job(&job.id, &job.name);
    let manager = registry.group(manager_scope).built_in();
    let of_job = registry.group(job_scope.clone()).built_in();

    gauge(&manager, "numRegisteredTaskManagers", job, |job| {
        job.cluster.roll().iter().filter(|process| process.is_present).count() as u64
    });
    by_state(&manager, "taskSlotsTotal", job, move |_, _| slots);
    by_state(&manager, "numRunningJobs", job, |state, _| u64::from(!state.has_ended()));
    by_state(&manager, "taskSlotsAvailable", job, move |state, _| {
        slots * u64::from(state.has_ended())
    });
    for (name, timed) in STATE_TIMES {
        let millis = move |state, since: Duration| {
            since.as_millis() as u64 * u64::from(timed == Some(state))
        };
        by_state(&of_job, name, job, millis);
    }
    by_state(&of_job, "downtime", job, |state, since| {
        since.as_millis() as u64
            * u64::from(matches!(state, JobState::Failing | JobState::Restarting))
    });
    for name in ["numRestarts", "fullRestarts"] {
        gauge(&of_job, name, job, |job| job.journal.restarts());
    }
    job.stats.register(&of_job);
    registry.export_accumulators(job_scope);
    manager
}

/// The job owns its registry, so a gauge in it must not own the job.
fn gauge(
    group: &MetricGroup,
    name: &str,
    job: &Arc<Job>,
    read: impl Fn(&Job) -> u64 + Send + Sync + 'static,
) {
    let job: Weak<Job> = Arc::downgrade(job);
    group.probe(name, Arc::new(move |_| Value::gauge(job.upgrade().as_deref().map(&read))));
}

fn by_state(
    group: &MetricGroup,
    name: &str,
    job: &Arc<Job>,
    read: impl Fn(JobState, Duration) -> u64 + Send + Sync + 'static,
) {
    gauge(group, name, job, move |job| {
        let (state, since) = job.state();
        read(state, since)
    });
}
