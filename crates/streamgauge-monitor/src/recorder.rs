//! The monitor's own thread: each second it records the job, diagnoses it and checks the alert rules.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::alerts::{self, Alerter};
use crate::diagnosis::{Facts, Tracker, WINDOW_MS, diagnose};
use crate::watch::Watch;

const INTERVAL: Duration = Duration::from_secs(1);
/// With so many series that a round takes over a tenth of the interval, it is made less often.
const REST_FOR_WORK: u32 = 10;
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Recorder {
    watch: Arc<Watch>,
    /// Unless diagnosis is off.
    tracker: Option<Tracker>,
    alerter: Alerter,
}

impl Recorder {
    /// Until `stopped` hangs up, and then once more. `url` is that of the job's pages.
    pub(crate) fn run(
        watch: Arc<Watch>,
        alerts: alerts::Settings,
        url: Option<String>,
        stopped: Receiver<()>,
    ) {
        let (group, has_rules) = (watch.job.metric_group(), alerts.has_rules());
        let alerter = Alerter::start(alerts, watch.job.alerts(), &group, url);
        let mut recorder =
            Self { tracker: watch.diagnoses.then(|| Tracker::new(&group)), watch, alerter };
        if has_rules {
            // An increase is counted from the first reading.
            let (status, frame) = recorder.watch.look(Duration::ZERO);
            recorder.alerter.tick(&recorder.watch.plan, &status, &frame, &recorder.watch.alerts);
        }
        let mut wait = INTERVAL;
        while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            let began = Instant::now();
            recorder.round();
            let work = began.elapsed();
            wait = (work * REST_FOR_WORK).clamp(INTERVAL, LONGEST_INTERVAL).saturating_sub(work);
        }
        recorder.round();
    }

    fn round(&mut self) {
        let Watch { plan, job, history, findings, alerts, .. } = &*self.watch;
        let (mut status, frame) = self.watch.look(Duration::ZERO);
        history.write().record(plan, &frame);
        self.alerter.tick(plan, &status, &frame, alerts);
        // The report of a job that has ended keeps what was found last.
        if let Some(tracker) = self.tracker.as_mut().filter(|_| !status.state.has_ended()) {
            status.reporters.extend(alerts.lock().receivers.clone());
            let mut found = diagnose(&Facts {
                plan,
                status: &status,
                history: &history.read(),
                names: &**job,
                window_ms: WINDOW_MS,
            });
            tracker.note(found.as_mut().unwrap_or(&mut Vec::new()), frame.at_ms);
            *findings.lock() = found;
        }
    }
}
