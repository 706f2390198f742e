//! Starts and ends the monitor's threads.

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use streamgauge_metrics::ConfigError;

use crate::http::Server;
use crate::plan::Plan;
use crate::watch::Watch;
use crate::{Job, Settings, pages};

const INTERVAL: Duration = Duration::from_secs(1);
/// With so many series that a recording takes over a tenth of the interval, it is made less often.
const REST_FOR_WORK: u32 = 10;
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);

/// Watches a job until it is dropped.
pub struct Monitor {
    watch: Arc<Watch>,
    server: Option<Server>,
    _recording: mpsc::Sender<()>,
}

impl Monitor {
    /// Begins to keep the job's history, and to serve it if the settings say so.
    pub fn start(settings: Settings, plan: Plan, job: impl Job) -> Result<Self, ConfigError> {
        let watch = Arc::new(Watch::new(plan, Box::new(job)));
        let server = settings.rest.map(|rest| Server::start(rest, &watch)).transpose()?;
        let ((recording, stopped), theirs) = (mpsc::channel(), Arc::clone(&watch));
        let record = move || {
            let mut wait = INTERVAL;
            while stopped.recv_timeout(wait) == Err(mpsc::RecvTimeoutError::Timeout) {
                let began = Instant::now();
                theirs.record();
                let work = began.elapsed();
                wait =
                    (work * REST_FOR_WORK).clamp(INTERVAL, LONGEST_INTERVAL).saturating_sub(work);
            }
        };
        let thread = std::thread::Builder::new().name("monitor".into());
        thread.spawn(record).map_err(|error| ConfigError::new("the monitor", error))?;
        Ok(Self { watch, server, _recording: recording })
    }

    /// Where the pages and the REST API are served.
    pub fn address(&self) -> Option<SocketAddr> {
        self.server.as_ref().map(Server::address)
    }

    /// All the pages as they are now, as one HTML document that needs nothing else.
    pub fn report(&self) -> String {
        self.watch.record();
        pages::report(&self.watch)
    }
}
