//! How the leader's supervisor begins and ends attempts, and how a follower's hears of that.

use std::time::{Duration, Instant};

use super::{Attempt, Cluster, Ending, Message, Phase, Start, State, Verdict};
use crate::JobState;
use crate::runtime::{Failure, Job};

/// Processes that are started together are not worth a line for each that comes.
const QUIET: Duration = Duration::from_millis(300);

/// What a follower is to do.
pub(crate) enum Next {
    Start(Start),
    End(Ending),
    /// The job is ending, and there is no leader to say how.
    Leave,
}

/// Says whom a process waits for, whenever that changes.
struct Waiting {
    since: Instant,
    said: Vec<usize>,
}

impl Waiting {
    fn new() -> Self {
        Self { since: Instant::now(), said: Vec::new() }
    }

    fn note(&mut self, cluster: &Cluster, state: &State) {
        let absent = Vec::from_iter((1..state.roll.len()).filter(|&at| !state.roll[at].is_present));
        if state.roll[0].is_present && self.since.elapsed() > QUIET && absent != self.said {
            let names =
                Vec::from_iter(absent.iter().map(|&process| cluster.settings.name(process)));
            if !names.is_empty() {
                tracing::info!("waiting for {}", names.join(", "));
            }
            self.said = absent;
        }
    }
}

/// The leader's side.
impl Cluster {
    /// Says whether all followers became ready before the job was told to end.
    pub(crate) fn await_followers(&self, job: &Job) -> bool {
        let mut waiting = Waiting::new();
        self.await_state(|state| {
            waiting.note(self, state);
            let ready = state.peers.values().filter(|peer| peer.phase == Phase::Ready).count();
            (ready + 1 == self.settings.size()).then_some(true).or(job.is_ending().then_some(false))
        })
    }

    pub(crate) fn begin(&self, job: &Job, start: Start) {
        let mut state = self.state.lock();
        state.attempt = Some(Attempt::new(start.attempt));
        let start = Message::Start(start);
        for process in 1..self.settings.size() {
            match state.peers.get_mut(&process).filter(|peer| peer.phase == Phase::Ready) {
                Some(peer) => {
                    peer.phase = Phase::Engaged;
                    peer.sender.send(&start);
                }
                None => job.fail(self.loss(process, &"it left as the job was starting".into())),
            }
        }
    }

    /// Has the followers commit, while `own` does so here. Waits until they have, or the job has failed.
    pub(crate) fn commit_everywhere(&self, job: &Job, order: &Message, own: impl FnOnce()) {
        if let Some(attempt) = &mut self.state.lock().attempt {
            attempt.uncommitted = self.settings.size() - 1;
        }
        self.tell(order);
        own();
        let _ = self.await_in_attempt(job, |attempt| (attempt.uncommitted == 0).then_some(()));
    }

    /// From now on, nothing that happens to a follower can fail the attempt.
    pub(crate) fn disengage(&self) {
        let mut state = self.state.lock();
        state.attempt = None;
        let engaged = state.peers.values_mut().filter(|peer| peer.phase == Phase::Engaged);
        engaged.for_each(|peer| peer.phase = Phase::Busy);
    }

    pub(crate) fn halt(&self, verdict: Verdict) {
        self.state.lock().broadcast(&Message::Halt(verdict));
    }

    /// Waits for the followers' last accumulators, and gives all of them the job's result.
    pub(crate) fn conclude(&self, job: &Job) {
        let await_all = |holds: fn(&State) -> bool| {
            let deadline = Instant::now() + 2 * self.settings.timeout;
            self.await_state(|state| {
                holds(state).then_some(true).or((Instant::now() > deadline).then_some(false))
            })
        };
        if self.settings.size() > 1 {
            if !await_all(|state| state.peers.values().all(|peer| peer.phase == Phase::Ready)) {
                tracing::warn!(
                    "a process has not stopped in time, so accumulators may lack its last additions"
                );
            }
            let over = Message::Over(job.ending(), job.registry.accumulators().pack());
            let mut state = self.state.lock();
            state.is_over = true;
            state.broadcast(&over);
            drop(state);
            // Closing first could make their systems drop what they have yet to read.
            await_all(|state| state.peers.is_empty());
        }
    }
}

/// A follower's side.
impl Cluster {
    /// Says that it is ready, to each leader that comes. If its job is told to end meanwhile, it passes
    /// that on, and waits for the leader's last word.
    pub(crate) fn await_next(&self, job: &Job) -> Next {
        self.send_telemetry(job);
        let (mut waiting, mut has_told) = (Waiting::new(), false);
        self.await_state(|state| {
            if let Some(ending) = state.last_word.take() {
                return Some(Next::End(ending));
            }
            if let Some(start) = state.start.take().filter(|_| state.attempt.is_some()) {
                return Some(Next::Start(start));
            }
            let is_ending = state.is_over || job.is_ending();
            waiting.note(self, state);
            let Some(leader) = state.peers.get_mut(&0) else {
                return is_ending.then_some(Next::Leave);
            };
            if is_ending && !state.is_over && !std::mem::replace(&mut has_told, true) {
                let stop = Message::Stop { suspends: job.is_suspending(), failure: None };
                leader.sender.send(&if job.is_stopping() { stop } else { Message::Canceled });
            }
            if leader.phase == Phase::Busy && self.offset.is_known() {
                leader.phase = Phase::Ready;
                leader.sender.send(&Message::Ready);
            }
            None
        })
    }

    pub(crate) fn is_in_attempt(&self) -> bool {
        self.state.lock().attempt.is_some()
    }

    /// Why the attempt has ended. There is none if the whole job has.
    pub(crate) fn take_verdict(&self) -> Option<Verdict> {
        self.state.lock().verdict.take()
    }

    pub(super) fn note_refusal(&self, failure: Failure) {
        let failure = Some((&failure).into());
        let ending = Ending { outcome: JobState::Finished, failure, was_cut_short: false };
        self.state.lock().last_word = Some(ending);
        self.changed.notify_all();
    }
}
