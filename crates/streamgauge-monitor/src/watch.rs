//! What the monitor's threads share of one job.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use crate::frame::Frame;
use crate::history::History;
use crate::pages::Layout;
use crate::plan::Plan;
use crate::status::Status;
use crate::{Finding, Job, alerts};

pub(crate) struct Watch {
    pub(crate) plan: Plan,
    pub(crate) job: Box<dyn Job>,
    pub(crate) history: RwLock<History>,
    pub(crate) diagnoses: bool,
    /// `None` while diagnosis cannot tell.
    pub(crate) findings: Mutex<Option<Vec<Finding>>>,
    pub(crate) alerts: Mutex<alerts::Overview>,
    pub(crate) layout: OnceLock<Layout>,
    /// One moment by both clocks. Later ones are told by the first, which never steps.
    origin: (Instant, u64),
    latest: Mutex<Option<Arc<Frame>>>,
}

/// The system's time, in milliseconds since the epoch.
pub(crate) fn system_ms() -> u64 {
    jiff::Timestamp::now().as_millisecond().max(0) as u64
}

impl Watch {
    pub(crate) fn new(mut plan: Plan, job: Box<dyn Job>, diagnoses: bool) -> Self {
        crate::secrets::hide(&mut plan.settings);
        crate::secrets::hide(&mut plan.parameters);
        let origin = (Instant::now(), system_ms());
        let history = RwLock::new(History::new(origin.1));
        Self {
            plan,
            job,
            history,
            diagnoses,
            findings: Mutex::default(),
            alerts: Mutex::default(),
            layout: OnceLock::new(),
            origin,
            latest: Mutex::default(),
        }
    }

    pub(crate) fn now_ms(&self) -> u64 {
        self.origin.1 + self.origin.0.elapsed().as_millis() as u64
    }

    /// The job's status, and its metrics from less than `age` ago and in the same state. However
    /// many readers there are, they share one snapshot.
    pub(crate) fn look(&self, age: Duration) -> (Status, Arc<Frame>) {
        let mut latest = self.latest.lock();
        let (status, now) = (self.job.status(), self.now_ms());
        let is_fresh = |frame: &&Arc<Frame>| {
            (frame.state, frame.restarts) == (status.state, status.restarts)
                && u128::from(now - frame.at_ms) < age.as_millis()
        };
        let frame = latest.as_ref().filter(is_fresh).cloned().unwrap_or_else(|| {
            Arc::new(Frame::new(&self.plan, now, &status, self.job.snapshot(), latest.as_deref()))
        });
        *latest = Some(Arc::clone(&frame));
        (status, frame)
    }
}
