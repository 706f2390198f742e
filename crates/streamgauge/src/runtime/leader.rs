//! The supervisor of process 0, or of a job's only process. It has checkpoints taken, and judges failures.

use std::sync::Arc;
use std::time::Duration;

use super::supervisor::{Supervisor, Workers, pass_on_stop};
use super::{Failure, Job};
use crate::JobState;
use crate::checkpoint::{Coordinator, Event, History, Restarts};
use crate::cluster::{Loss, Message, Start, Verdict};

/// A lost process is waited for, however often, so this is all the delay there is.
const AFTER_A_LOSS: Duration = Duration::from_millis(100);

impl Supervisor {
    pub(super) fn lead(&self, job: &Arc<Job>, mut history: History) {
        let (graph, mut restarts) = (&self.deployment.graph, Restarts::new(&job.settings.recovery));
        if !job.cluster.await_followers(job) {
            return job.cancel();
        }
        let mut started = self.start_attempt(job, &mut history);
        loop {
            let workers = started.map_err(|failure| job.fail(failure)).ok();
            let has_progressed = workers.is_some() && self.coordinate(job, &mut history);
            job.cluster.disengage();
            let delay = job.restart_verdict(|Failure { cause, .. }| {
                let delay = match (cause.downcast_ref::<Loss>(), &job.settings.recovery.checkpoints)
                {
                    _ if cause.is_refusal() => return Err(None),
                    (Some(_), None) => {
                        return Err(Some("the job has no checkpoints to resume from".into()));
                    }
                    (Some(_), Some(_)) => AFTER_A_LOSS,
                    (None, _) => restarts.after_failure(job.runtime(), has_progressed)?,
                };
                History::gap(job)
                    .map_or(Ok(delay), |gap| Err(Some(format!("not restarted, since {gap}"))))
            });
            job.cluster.halt(Verdict { ending: job.ending(), restarts: delay.is_some() });
            let have_ended = self.join(workers, delay.is_some());
            let Some(delay) = delay.filter(|_| have_ended) else { return };
            job.await_restart(Some(delay));
            self.wait(delay, Job::is_ending);
            job.cluster.await_followers(job);
            if !job.restart(graph) {
                return;
            }
            self.events.try_iter().for_each(drop);
            let restored = history.restore(job, graph).map_err(Failure::of_checkpoints);
            started = restored.and_then(|()| self.start_attempt(job, &mut history));
        }
    }

    fn start_attempt(&self, job: &Job, history: &mut History) -> Result<Workers, Failure> {
        let attempt = fastrand::Rng::new().u64(..);
        let restored = history.show_followers(job, attempt).map_err(Failure::of_checkpoints)?;
        job.cluster.begin(job, Start { attempt, restored });
        self.start_workers(attempt)
    }

    /// Until the workers of all processes have ended or been told to. Returns whether a checkpoint
    /// saved new input.
    fn coordinate(&self, job: &Job, history: &mut History) -> bool {
        let coordinator = Coordinator::new(job, &self.deployment.graph, history);
        let mut attempt =
            Attempt { job, coordinator, live_followers: job.settings.cluster.size() - 1 };
        let mut has_told_of_stop = false;
        while !job.is_cancelled() {
            // A worker's last report comes before its end, so none is missed.
            let had_ended = attempt.has_ended();
            let events = self.events.try_iter().take_while(|_| !job.is_cancelled());
            events.for_each(|event| attempt.handle(event));
            if job.is_cancelled() || (had_ended && attempt.coordinator.finish()) {
                break;
            }
            let is_running = job.state().0 == JobState::Running;
            let until = is_running.then(|| attempt.coordinator.tick()).flatten();
            pass_on_stop(job, &mut has_told_of_stop);
            let awaits = !attempt.has_ended() || (had_ended && attempt.coordinator.is_busy());
            if awaits && !job.is_cancelled() {
                self.next_event(until).into_iter().for_each(|event| attempt.handle(event));
            }
        }
        attempt.coordinator.has_progressed
    }
}

struct Attempt<'a> {
    job: &'a Job,
    coordinator: Coordinator<'a>,
    live_followers: usize,
}

impl Attempt<'_> {
    fn has_ended(&self) -> bool {
        self.job.live_workers() + self.live_followers == 0
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Peer(Message::Opened) => self.job.note_opened(),
            Event::Peer(Message::Ended { was_cut_short }) => {
                self.live_followers -= 1;
                if was_cut_short {
                    self.job.note_cut_short();
                }
            }
            Event::Peer(Message::Stop { failure: Some(fault), .. }) => {
                self.job.stop_for(fault.into())
            }
            Event::Peer(Message::Stop { suspends, .. }) => {
                // Some sources would have ended where others wait to go on.
                if !self.job.stop_once(suspends) && suspends != self.job.is_suspending() {
                    let cause =
                        "one process was told to suspend the job as another was told to finish it";
                    self.job.fail(Failure::of_cluster(cause.into()));
                }
            }
            event => self.coordinator.handle(event),
        }
    }
}
