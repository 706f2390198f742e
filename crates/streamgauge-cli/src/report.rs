//! What a person at the terminal is told of a run.

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use streamgauge::accumulators::Accumulators;
use streamgauge::{JobError, JobHandle, JobResult, JobState, Result};

use crate::event::{ALERTS, ERRORS, EVENTS, LATE, MALFORMED};

/// A file that takes less than this gets no progress bar.
const SHORT_RUN: Duration = Duration::from_millis(400);
const REDRAW: Duration = Duration::from_millis(100);

/// Shows how much of the input has been read, on a terminal, until all has.
pub fn show_progress(job: &JobHandle, bytes: u64) -> Result<()> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(bytes).with_style(style);
    let mut pause = SHORT_RUN;
    while !bar.is_hidden() && !job.wait_timeout(pause) {
        let pending = job.metrics().named("pendingBytes").sum().unwrap_or(0.0) as u64;
        let read = bytes.saturating_sub(pending);
        // Alerts must not be printed into the bar.
        if read >= bytes - bytes / 100 || job.is_stopping() {
            break;
        }
        bar.set_position(read);
        pause = REDRAW;
    }
    bar.finish_and_clear();
    Ok(())
}

/// Sums up a job that ran, however it ended.
pub fn conclude(outcome: Result<JobResult, JobError>, took: Duration) -> Result<()> {
    match outcome {
        Ok(result) => {
            let cut_short = result.was_stopped() || result.state() == JobState::Canceled;
            summarise(
                if cut_short { "stopped after" } else { "read" },
                result.accumulators(),
                result.runtime(),
            );
            Ok(())
        }
        // The user wrote no operators, so their names would only be in the way.
        Err(JobError::Failed { cause, accumulators, .. }) => {
            summarise("failed after", &accumulators, took);
            Err(cause)
        }
        Err(refusal) => Err(refusal.into()),
    }
}

fn summarise(how: &str, accumulators: &Accumulators, took: Duration) {
    // A job that ends at once may never have registered them.
    let count = |key| HumanCount(accumulators.get(key).map_or(0, i64::unsigned_abs));
    let (events, seconds) = (count(EVENTS), took.as_secs_f64());
    tracing::info!(
        "{how} {events} events in {seconds:.2} s ({}/s): errors {}, alerts {}, malformed {}, late {}",
        HumanCount((events.0 as f64 / seconds) as u64),
        count(ERRORS),
        count(ALERTS),
        count(MALFORMED),
        count(LATE),
    );
}
