//! The thread that sees a job through in one process: it starts the workers, and starts them again
//! after a failure. No two attempts ever run at once.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use timely::communication::WorkerGuards;
use timely::execute::execute_from;
use timely::{CommunicationConfig, WorkerConfig};

use super::mesh::Mesh;
use super::worker::{self, Deployment};
use super::{Failure, Job};
use crate::checkpoint::{Event, History};
use crate::cluster::{Door, Message};
use crate::{Error, Result};

/// How long a job that is ending waits for a worker that is stuck in a user's function.
const GRACE: Duration = Duration::from_millis(500);
/// How long one that is to restart does.
const RESTART_GRACE: Duration = Duration::from_secs(180);

pub(super) struct Supervisor {
    pub(super) deployment: Arc<Deployment>,
    pub(super) events: Receiver<Event>,
    pub(super) door: Option<Door>,
}

/// Dropping them waits for their threads, in this order.
pub(super) struct Workers {
    _threads: WorkerGuards<()>,
    mesh: Option<Mesh>,
}

impl Supervisor {
    /// Only the leader has a history.
    pub(super) fn run(self, history: Option<History>) {
        let job = Arc::clone(&self.deployment.job);
        let ran = Error::catch(|| {
            history.map_or_else(|| self.follow(&job), |history| self.lead(&job, history));
            Ok(())
        });
        ran.unwrap_or_else(|cause| job.fail(Failure::of_checkpoints(cause)));
        if job.settings.cluster.leads() {
            job.cluster.conclude(&job);
        }
        // Whoever waits for the job may start another on the same folder and port at once.
        drop(self);
        job.end();
    }

    pub(super) fn start_workers(&self, attempt: u64) -> Result<Workers, Failure> {
        let deployment = Arc::clone(&self.deployment);
        let (job, threads) = (&self.deployment.job, deployment.graph.threads());
        let refused =
            |error| Failure::of_workers(format!("cannot start the workers: {error}").into());
        let (mesh, builders) = match &self.door {
            Some(door) => {
                let mesh =
                    door.links(attempt).and_then(|links| Mesh::new(job, attempt, links, threads));
                mesh.map(|(mesh, builders)| (Some(mesh), builders)).map_err(Failure::of_cluster)?
            }
            None => (None, CommunicationConfig::Process(threads).try_build().map_err(refused)?.0),
        };
        job.expect_workers(threads);
        let config = WorkerConfig::default().idle_spin(Duration::ZERO);
        match execute_from(builders, Box::new(()), config, move |worker| {
            worker::run(worker, &deployment)
        }) {
            Ok(threads) => Ok(Workers { _threads: threads, mesh }),
            Err(error) => {
                job.expect_workers(0);
                std::mem::forget(mesh.inspect(Mesh::close));
                Err(refused(error))
            }
        }
    }

    /// For workers that have ended or been told to. Says whether all of them have.
    pub(super) fn join(&self, workers: Option<Workers>, restarts: bool) -> bool {
        workers.iter().flat_map(|workers| &workers.mesh).for_each(Mesh::close);
        let have_ended = |job: &Job| job.live_workers() == 0;
        if restarts {
            self.wait(RESTART_GRACE, |job| have_ended(job) || job.is_ending());
        }
        let have_ended = self.wait(GRACE, have_ended);
        if !have_ended {
            tracing::warn!("a function is still running, and is left behind");
            std::mem::forget(workers);
        }
        have_ended
    }

    /// Says whether `is_over` came true in time. What the last attempt still reports is dropped.
    pub(super) fn wait(&self, longest: Duration, is_over: impl Fn(&Job) -> bool) -> bool {
        let until = Instant::now() + longest;
        while !is_over(&self.deployment.job) && self.next_event(Some(until)).is_some() {}
        is_over(&self.deployment.job)
    }

    pub(super) fn next_event(&self, until: Option<Instant>) -> Option<Event> {
        match until {
            Some(until) => {
                self.events.recv_timeout(until.saturating_duration_since(Instant::now())).ok()
            }
            None => self.events.recv().ok(),
        }
    }
}

/// Tells the other processes that the job is stopping, once, whichever of them it began in.
pub(super) fn pass_on_stop(job: &Job, has_told: &mut bool) {
    if job.is_stopping() && !std::mem::replace(has_told, true) {
        job.cluster
            .tell(&Message::Stop { suspends: job.is_suspending(), failure: job.ending().failure });
    }
}
