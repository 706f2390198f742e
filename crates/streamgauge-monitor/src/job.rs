//! The one way from the monitor to the engine.

use streamgauge_metrics::accumulators::Accumulators;
use streamgauge_metrics::{MetricGroup, Snapshot};

use crate::status::Status;
use crate::{Alerts, Names};

/// A job, as the monitor sees it. Any thread may call these.
pub trait Job: Names + Send + Sync + 'static {
    /// Every metric, as it is now.
    fn snapshot(&self) -> Snapshot;

    /// How far it has come.
    fn status(&self) -> Status;

    /// The accumulators, merged over the operators and subtasks for which `includes` holds.
    fn accumulators(&self, includes: &dyn Fn(usize, usize) -> bool) -> Accumulators;

    /// A group in the job's scope, in which the calling thread may register metrics.
    fn metric_group(&self) -> MetricGroup;

    /// Where its functions publish their alerts.
    fn alerts(&self) -> Alerts;

    /// Begins to end it.
    fn cancel(&self);

    /// Takes a savepoint within `folder`, and waits for its path.
    fn savepoint(&self, folder: &str, after: AfterSavepoint) -> Result<String, String>;
}

/// What becomes of a job that takes a savepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterSavepoint {
    /// It runs on.
    Continue,
    /// It does nothing more, and can go on from the savepoint.
    Suspend,
    /// Its input ends first, so that all windows fire. The savepoint is of the finished job.
    Finish,
}
