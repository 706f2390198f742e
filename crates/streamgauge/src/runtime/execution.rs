//! Starts a job's supervisor, reporters and monitor, and keeps them until the job has ended.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use streamgauge_metrics::reporters::{Reporter, Reporters, Running};
use streamgauge_metrics::{Config, Sampler};
use streamgauge_monitor::Monitor;

use super::observed::{self, Observed};
use super::signals::Subscription;
use super::supervisor::Supervisor;
use super::worker::Deployment;
use super::{Job, metrics};
use crate::checkpoint::{History, Liaison};
use crate::cluster::Door;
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
    pub(crate) summary: Option<PathBuf>,
    pub(crate) report: Option<PathBuf>,
    /// Whether the program is the job, so that the job handles signals and serves its pages.
    pub(crate) owns_process: bool,
}

/// A job that has been started. Dropping it cancels the job, unless that has ended.
pub(crate) struct Execution {
    pub(crate) job: Arc<Job>,
    pub(crate) monitor: Monitor,
    reporters: Running,
    _sampler: Sampler,
    _signals: Option<Subscription>,
}

impl Execution {
    pub(crate) fn start(name: &str, launch: Launch) -> Result<Self, JobError> {
        let Launch { plan, config, parameters, reporters: from_code, owns_process, .. } = launch;
        let settings = Settings::read(&config)?;
        let leads = settings.cluster.leads();
        let watching = streamgauge_monitor::Settings::read(&config, owns_process)?;
        let watching = if leads { watching } else { watching.only_showing() };
        let graph = Graph::new(plan, &settings).map_err(JobError::Plan)?;
        let reporters = Reporters::plan(&config, from_code);
        let history = leads.then(|| History::open(&settings.recovery)).transpose();
        let mut history = history.map_err(JobError::Recovery)?;
        let (liaison, events) = Liaison::new();
        let job = Arc::new(Job::new(
            name.into(),
            &graph,
            (config, settings, parameters),
            Clocks::default(),
            liaison,
        ));
        history
            .iter_mut()
            .try_for_each(|history| history.restore(&job, &graph))
            .map_err(JobError::Recovery)?;
        let deployment = Deployment::new(Arc::clone(&job), graph);

        let refused = |error: std::io::Error| JobError::System(error.into());
        let sampler = metrics::register_job(&deployment).map_err(refused)?;
        let signals = owns_process.then(|| Subscription::new(&job)).transpose().map_err(refused)?;
        let process = job.settings.process_scope();
        let status = job.registry.group(process).built_in().add_group("Status");
        let reporters = reporters.start(&job.registry, &status)?;
        job.reporters.get_or_init(|| reporters.roster());
        let plan = observed::plan(&job, &deployment.graph);
        let monitor = Monitor::start(watching, plan, Observed { job: Arc::clone(&job) })?;

        let door = Door::open(&job, &deployment.graph)?;
        let supervisor = Supervisor { deployment, events, door };
        let thread = std::thread::Builder::new().name("supervisor".into());
        thread.spawn(|| supervisor.run(history)).map_err(refused)?;
        Ok(Self { job, monitor, reporters, _sampler: sampler, _signals: signals })
    }

    pub(crate) fn reporter_address(&self, name: &str) -> Option<SocketAddr> {
        self.reporters.address(name)
    }

    pub(crate) fn wait(&self) {
        self.job.wait();
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        self.job.cancel();
        self.wait();
    }
}
