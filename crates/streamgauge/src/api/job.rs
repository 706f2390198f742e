//! A job that is running, and one that has ended.

use std::borrow::Borrow;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use streamgauge_metrics::Snapshot;
use streamgauge_metrics::accumulators::{
    Accumulator, AccumulatorError, AccumulatorKey, Accumulators,
};

use streamgauge_monitor::{AfterSavepoint, Finding};

use super::result_file::ResultFile;
use super::summary;
use crate::runtime::{Execution, Failure, Job, Launch};
use crate::{JobError, JobState, cluster};

/// A job that has been started.
#[must_use = "dropping the handle cancels the job"]
pub struct JobHandle {
    execution: Execution,
    summary: Option<ResultFile>,
    report: Option<ResultFile>,
}

impl JobHandle {
    pub(super) fn start(name: &str, launch: Launch) -> Result<Self, JobError> {
        // All processes have the same arguments, and may have the same disk.
        let follows = cluster::Settings::read(&launch.config).is_ok_and(|cluster| !cluster.leads());
        let [summary, report] =
            [("--summary", &launch.summary), ("--report", &launch.report)].map(|(flag, path)| {
                path.clone()
                    .filter(|_| !follows)
                    .map(|path| ResultFile::create(flag, path))
                    .transpose()
            });
        let (summary, report) = (summary?, report?);
        match Execution::start(name, launch) {
            Ok(execution) => Ok(Self { execution, summary, report }),
            Err(error) => {
                summary.inspect(|file| {
                    file.write_after_failure(&summary::of_failure(name, Duration::ZERO, &error))
                });
                report.inspect(|file| {
                    file.write_after_failure(&streamgauge_monitor::report_of_refusal(
                        name,
                        &error.to_string(),
                    ))
                });
                Err(error)
            }
        }
    }

    /// The job's state.
    pub fn state(&self) -> JobState {
        self.execution.job.state().0
    }

    /// An accumulator's value, as of at most a fifth of a second ago, or the end of its operator's
    /// last call. It is unknown until the job has left [`JobState::Initializing`].
    pub fn accumulator<A: Accumulator>(
        &self,
        key: impl Borrow<AccumulatorKey<A>>,
    ) -> Result<A::Out, AccumulatorError> {
        self.execution.job.cluster.refresh();
        self.execution.job.registry.accumulators().merged().get(key)
    }

    /// Every metric and accumulator, as it is now. Of several processes, only the first has them all.
    pub fn metrics(&self) -> Snapshot {
        self.execution.job.cluster.snapshot(&self.execution.job)
    }

    /// Where the reporter of this name listens.
    pub fn reporter_address(&self, name: &str) -> Option<SocketAddr> {
        self.execution.reporter_address(name)
    }

    /// What diagnosis found within the last second, the most important first. It is `None` until
    /// the job has run long enough to tell.
    pub fn findings(&self) -> Option<Vec<Finding>> {
        self.execution.monitor.findings()
    }

    /// Where the web UI and the REST API are served, if they are.
    pub fn web_address(&self) -> Option<SocketAddr> {
        self.execution.monitor.address()
    }

    /// Has the sources read no more. What they have read is handled. With checkpoints, the job then
    /// takes a last one and is [suspended](JobState::Suspended). Without, its input ends there, and
    /// open windows fire as [`partial`](crate::Windowed::partial).
    pub fn stop(&self) {
        self.execution.job.stop();
    }

    /// Saves the job's state in a new folder within `folder`, and returns the path of that. It stays
    /// until you remove it. The setting `execution.state-recovery.path` starts a job from it.
    pub fn savepoint(&self, folder: impl AsRef<Path>) -> crate::Result<String> {
        self.request_savepoint(folder.as_ref(), AfterSavepoint::Continue)
    }

    /// The same, after which the job does nothing more and is [suspended](JobState::Suspended).
    pub fn stop_with_savepoint(&self, folder: impl AsRef<Path>) -> crate::Result<String> {
        self.request_savepoint(folder.as_ref(), AfterSavepoint::Suspend)
    }

    fn request_savepoint(&self, folder: &Path, after: AfterSavepoint) -> crate::Result<String> {
        self.execution
            .job
            .savepoint(folder.to_str().ok_or("the folder's name is not UTF-8")?, after)
    }

    /// Whether the job has been asked to stop, by [`stop`](Self::stop) or by a signal.
    pub fn is_stopping(&self) -> bool {
        self.execution.job.is_stopping()
    }

    /// Ends the job without handling what is on its way.
    pub fn cancel(&self) {
        self.execution.job.cancel();
    }

    /// Waits up to `timeout` for the job to end, and says whether it has.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.execution.job.wait_timeout(timeout)
    }

    /// Waits for the job to end.
    pub fn wait(mut self) -> Result<JobResult, JobError> {
        self.execution.wait();
        self.execution.monitor.finish();
        let job = Arc::clone(&self.execution.job);
        let accumulators = job.registry.accumulators().merged();
        let report = self.report.map(|file| (file, self.execution.monitor.report()));
        if let Some(Failure { operator, subtask, cause, .. }) = job.take_failure() {
            let error = JobError::Failed { operator, subtask, cause, accumulators };
            self.summary.inspect(|file| {
                file.write_after_failure(&summary::of_failure(&job.name, job.runtime(), &error))
            });
            report.inspect(|(file, report)| file.write_after_failure(report));
            return Err(error);
        }
        for error in accumulators.errors() {
            tracing::error!("{error}");
        }
        let result = JobResult { job, accumulators };
        self.summary.map_or(Ok(()), |file| file.write(&summary::of_result(&result)))?;
        report.map_or(Ok(()), |(file, report)| file.write(&report))?;
        Ok(result)
    }
}

/// What is left of a job that finished, was suspended or was cancelled.
pub struct JobResult {
    job: Arc<Job>,
    accumulators: Accumulators,
}

impl JobResult {
    /// The name that the job was executed under.
    pub fn name(&self) -> &str {
        &self.job.name
    }

    /// [`JobState::Finished`], [`JobState::Suspended`] or [`JobState::Canceled`].
    pub fn state(&self) -> JobState {
        self.job.state().0
    }

    /// Whether the job was stopped before all of its sources had ended.
    pub fn was_stopped(&self) -> bool {
        self.job.was_cut_short()
    }

    /// The time from its start to its end.
    pub fn runtime(&self) -> Duration {
        self.job.runtime()
    }

    /// The result of an accumulator, merged over all operators and subtasks. Its type comes from
    /// the key:
    ///
    /// ```compile_fail,E0308
    /// # use streamgauge::prelude::*;
    /// const ALL: AccumulatorKey<LongCounter> = AccumulatorKey::new("all");
    ///
    /// fn all(result: streamgauge::JobResult) -> Result<String> {
    ///     Ok(result.accumulator(ALL)?)
    /// }
    /// ```
    pub fn accumulator<A: Accumulator>(
        &self,
        key: impl Borrow<AccumulatorKey<A>>,
    ) -> Result<A::Out, AccumulatorError> {
        self.accumulators.get(key)
    }

    /// All the accumulators.
    pub fn accumulators(&self) -> &Accumulators {
        &self.accumulators
    }

    /// Every metric. Counts are final, while rates fade with the time since the end.
    pub fn metrics(&self) -> Snapshot {
        self.job.cluster.snapshot(&self.job)
    }
}

impl std::fmt::Debug for JobResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut result = f.debug_struct("JobResult");
        result.field("name", &self.name()).field("state", &self.state());
        result.field("accumulators", &self.accumulators).finish()
    }
}
