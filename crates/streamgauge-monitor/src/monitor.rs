//! Starts and ends the monitor's threads.

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use streamgauge_metrics::ConfigError;

use crate::http::Server;
use crate::plan::Plan;
use crate::recorder::Recorder;
use crate::watch::Watch;
use crate::{Finding, Job, Settings, pages};

/// Watches a job until it is dropped.
pub struct Monitor {
    watch: Arc<Watch>,
    server: Option<Server>,
    /// The thread ends once the sender is gone.
    recorder: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Monitor {
    /// Begins to keep the job's history, to diagnose it and to alert, and serves it if the settings say so.
    pub fn start(settings: Settings, plan: Plan, job: impl Job) -> Result<Self, ConfigError> {
        let watch = Arc::new(Watch::new(plan, Box::new(job), settings.diagnoses));
        let server = settings.rest.map(|rest| Server::start(rest, &watch)).transpose()?;
        let url = server.as_ref().map(Server::address).map(|address| {
            match address.ip().is_unspecified() {
                true => format!("http://{}:{}/alerts", watch.plan.host, address.port()),
                false => format!("http://{address}/alerts"),
            }
        });
        let ((running, stopped), theirs) = (mpsc::channel(), Arc::clone(&watch));
        let thread = std::thread::Builder::new()
            .name("monitor".into())
            .spawn(move || Recorder::run(theirs, settings.alerts, url, stopped));
        let thread = thread.map_err(|error| ConfigError::new("the monitor", error))?;
        Ok(Self { watch, server, recorder: Some((running, thread)) })
    }

    /// Where the pages and the REST API are served.
    pub fn address(&self) -> Option<SocketAddr> {
        self.server.as_ref().map(Server::address)
    }

    /// What diagnosis last found, unless it cannot tell yet.
    pub fn findings(&self) -> Option<Vec<Finding>> {
        self.watch.findings.lock().clone()
    }

    /// For a job that has ended: records its last moment, and sends its last alerts.
    pub fn finish(&mut self) {
        if let Some((running, thread)) = self.recorder.take() {
            drop(running);
            let _ = thread.join();
        }
    }

    /// All the pages as they are now, as one HTML document that needs nothing else.
    pub fn report(&self) -> String {
        pages::report(&self.watch)
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.finish();
    }
}
