//! Runs a [`Push`] on a thread of its own.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::{Feed, Preview, Push, Report, Reporter, RunningReporter};
use crate::ConfigError;

/// How long the last report may hold up the end of a job, and how long if the one before it failed.
const GRACE: Duration = Duration::from_secs(5);
const GRACE_WHEN_FAILING: Duration = Duration::from_secs(1);

impl<P: Push> Reporter for P {
    fn start(mut self: Box<Self>, feed: Feed) -> Result<Box<dyn RunningReporter>, ConfigError> {
        let ((running, stopped), (finishing, finished)) = (mpsc::channel(), mpsc::channel());
        let theirs = feed.clone();
        let work = move || {
            let (feed, _finishing) = (theirs, finishing);
            let mut due = Instant::now() + feed.interval();
            let until = |due: Instant| due.saturating_duration_since(Instant::now());
            while stopped.recv_timeout(until(due)) == Err(RecvTimeoutError::Timeout) {
                feed.report(|report| self.push(report));
                // Reports that a slow server has made us miss are not made up for.
                while until(due).is_zero() {
                    due += feed.interval();
                }
            }
            feed.report(|report| self.finish(report));
            drop(self);
        };
        let refused = |error| ConfigError::new(format_args!("reporter {}", feed.name()), error);
        std::thread::Builder::new().name("reporter".into()).spawn(work).map_err(refused)?;
        Ok(Box::new(Scheduled { feed, running: Some(running), finished, deadline: None }))
    }

    fn preview(&self, report: &Report) -> Preview {
        Push::preview(self, report)
    }
}

/// Nothing is sent on either channel: each side hangs up.
struct Scheduled {
    feed: Feed,
    running: Option<Sender<()>>,
    finished: Receiver<()>,
    deadline: Option<Instant>,
}

impl RunningReporter for Scheduled {
    fn begin_stopping(&mut self) {
        let grace = if self.feed.health().is_failing() { GRACE_WHEN_FAILING } else { GRACE };
        self.deadline.get_or_insert(Instant::now() + grace);
        self.running = None;
    }
}

impl Drop for Scheduled {
    fn drop(&mut self) {
        self.begin_stopping();
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if self.finished.recv_timeout(left.unwrap_or_default()) == Err(RecvTimeoutError::Timeout) {
            tracing::warn!(
                "reporter {} did not deliver the final values in time",
                self.feed.name()
            );
        }
    }
}
