//! Starts a job's workers and reporters, and keeps them until the job has ended.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use streamgauge_metrics::reporters::{Reporter, Reporters, Running};
use streamgauge_metrics::{Config, Sampler};
use timely::communication::WorkerGuards;
use timely::{CommunicationConfig, WorkerConfig};

use super::signals::Subscription;
use super::worker::{self, Deployment};
use super::{Job, metrics};
use crate::plan::{Graph, Plan};
use crate::settings::Settings;
use crate::time::Clocks;
use crate::{JobError, Parameters};

/// All that a job is started from.
#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) plan: Plan,
    pub(crate) config: Config,
    pub(crate) parameters: Parameters,
    pub(crate) reporters: Vec<(String, Box<dyn Reporter>)>,
    pub(crate) obeys_signals: bool,
}

/// A job that has been started. Dropping it cancels the job, unless that has ended.
pub(crate) struct Execution {
    pub(crate) job: Arc<Job>,
    workers: Option<WorkerGuards<()>>,
    reporters: Running,
    _sampler: Sampler,
    _signals: Option<Subscription>,
}

impl Execution {
    pub(crate) fn start(name: &str, launch: Launch) -> Result<Self, JobError> {
        let Launch { plan, config, parameters, reporters: from_code, obeys_signals } = launch;
        let settings = Settings::read(&config)?;
        let graph = Graph::new(plan, &settings).map_err(JobError::Plan)?;
        let reporters = Reporters::plan(&config, from_code);
        let job = Arc::new(Job::new(
            name.into(),
            &graph,
            config,
            settings,
            parameters,
            Clocks::default(),
        ));
        let deployment = Deployment::new(Arc::clone(&job), graph);

        let refused = |error: std::io::Error| JobError::System(error.into());
        let sampler = metrics::register_job(&deployment).map_err(refused)?;
        let signals =
            obeys_signals.then(|| Subscription::new(&job)).transpose().map_err(refused)?;
        let process = job.settings.process_scope();
        let status = job.registry.group(process).built_in().add_group("Status");
        let reporters = reporters.start(&job.registry, &status)?;

        let config = timely::Config {
            communication: CommunicationConfig::Process(deployment.graph.workers),
            worker: WorkerConfig::default().idle_spin(Duration::ZERO),
        };
        let workers = timely::execute(config, move |worker| worker::run(worker, &deployment))
            .map_err(|error| {
                JobError::System(format!("cannot start the workers: {error}").into())
            })?;
        Ok(Self { job, workers: Some(workers), reporters, _sampler: sampler, _signals: signals })
    }

    pub(crate) fn reporter_address(&self, name: &str) -> Option<SocketAddr> {
        self.reporters.address(name)
    }

    pub(crate) fn wait(&mut self) {
        let Some(workers) = self.workers.take() else { return };
        if self.job.wait() {
            workers.join();
        } else {
            tracing::warn!("a function is still running, and is left behind");
            // Dropping the guards would wait for it.
            std::mem::forget(workers);
        }
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        self.job.cancel();
        self.wait();
    }
}
