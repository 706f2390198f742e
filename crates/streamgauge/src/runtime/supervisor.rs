//! The thread that sees a job through: it starts the workers, has checkpoints taken, and starts the
//! workers again after a failure. No two attempts ever run at once.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use timely::communication::WorkerGuards;
use timely::{CommunicationConfig, WorkerConfig};

use super::worker::{self, Deployment};
use super::{Failure, Job};
use crate::checkpoint::{Coordinator, Event, History, Restarts};
use crate::{Error, JobState, Result};

/// How long a job that is ending waits for a worker that is stuck in a user's function.
const GRACE: Duration = Duration::from_millis(500);
/// How long one that is to restart does.
const RESTART_GRACE: Duration = Duration::from_secs(180);

pub(super) struct Supervisor {
    pub(super) deployment: Arc<Deployment>,
    pub(super) events: Receiver<Event>,
    pub(super) history: History,
}

impl Supervisor {
    pub(super) fn run(mut self) {
        let job = Arc::clone(&self.deployment.job);
        if let Err(cause) = Error::catch(|| self.attempts(&job)) {
            job.fail(Failure::of_checkpoints(cause));
        }
        // Whoever waits for the job may start another on the same folder at once.
        drop(self);
        job.end();
    }

    fn attempts(&mut self, job: &Arc<Job>) -> Result<()> {
        let mut restarts = Restarts::new(&job.settings.recovery);
        let mut workers = Some(self.start_workers()?);
        loop {
            let has_progressed = workers.is_some() && self.coordinate(job);
            let delay = job.restart_verdict(|failure| {
                if failure.cause.is_refusal() {
                    return Err(None);
                }
                let delay = restarts.after_failure(job.runtime(), has_progressed)?;
                History::gap(job)
                    .map_or(Ok(delay), |gap| Err(Some(format!("not restarted, since {gap}"))))
            });
            let has_ended = |job: &Job| job.live_workers() == 0;
            if delay.is_some() {
                self.wait(RESTART_GRACE, |job| has_ended(job) || job.is_ending());
            }
            if !self.wait(GRACE, has_ended) {
                tracing::warn!("a function is still running, and is left behind");
                // Dropping the guards would wait for it.
                std::mem::forget(workers);
                return Ok(());
            }
            drop(workers);
            let Some(delay) = delay else { return Ok(()) };
            job.await_restart(delay);
            self.wait(delay, Job::is_ending);
            if !job.restart(&self.deployment.graph) {
                return Ok(());
            }
            let restored = self.history.restore(job, &self.deployment.graph);
            let started = restored.and_then(|()| self.start_workers());
            workers = started.map_err(|cause| job.fail(Failure::of_checkpoints(cause))).ok();
        }
    }

    fn start_workers(&self) -> Result<WorkerGuards<()>> {
        let deployment = Arc::clone(&self.deployment);
        let (job, workers) = (&self.deployment.job, deployment.graph.workers);
        let config = timely::Config {
            communication: CommunicationConfig::Process(workers),
            worker: WorkerConfig::default().idle_spin(Duration::ZERO),
        };
        job.expect_workers(workers);
        timely::execute(config, move |worker| worker::run(worker, &deployment)).map_err(|error| {
            job.expect_workers(0);
            format!("cannot start the workers: {error}").into()
        })
    }

    /// Until the workers have ended or been told to. Returns whether a checkpoint saved new input.
    fn coordinate(&mut self, job: &Arc<Job>) -> bool {
        let mut coordinator = Coordinator::new(job, &self.deployment.graph, &mut self.history);
        while !job.is_cancelled() {
            // A worker's last report comes before its end, so none is missed.
            let have_ended = job.live_workers() == 0;
            self.events
                .try_iter()
                .take_while(|_| !job.is_cancelled())
                .for_each(|event| coordinator.handle(event));
            if have_ended && !job.is_cancelled() {
                coordinator.finish();
                break;
            }
            let until = (job.state().0 == JobState::Running).then(|| coordinator.tick()).flatten();
            if job.live_workers() > 0 && !job.is_cancelled() {
                next_event(&self.events, until)
                    .into_iter()
                    .for_each(|event| coordinator.handle(event));
            }
        }
        coordinator.has_progressed
    }

    /// Says whether `is_over` came true in time. What the last attempt still reports is dropped.
    fn wait(&self, longest: Duration, is_over: impl Fn(&Job) -> bool) -> bool {
        let until = Instant::now() + longest;
        while !is_over(&self.deployment.job) && next_event(&self.events, Some(until)).is_some() {}
        is_over(&self.deployment.job)
    }
}

fn next_event(events: &Receiver<Event>, until: Option<Instant>) -> Option<Event> {
    match until {
        Some(until) => events.recv_timeout(until.saturating_duration_since(Instant::now())).ok(),
        None => events.recv().ok(),
    }
}
