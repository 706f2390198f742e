//! What the threads of one job share: how far it has come, and whether it should go on.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use streamgauge_metrics::reporters::Roster;
use streamgauge_metrics::{Config, Registry, Scope};
use streamgauge_monitor::Alerts;

use super::journal::Journal;
use crate::chain::{TaskTimes, Turn};
use crate::checkpoint::{Event, Liaison, Stats};
use crate::cluster::{Cluster, Ending};
use crate::operators::{KeySample, SourceGauges};
use crate::plan::Graph;
use crate::settings::Settings;
use crate::time::Clocks;
use crate::{Error, JobState, Parameters};

pub(crate) struct Failure {
    pub(crate) operator: String,
    /// Its index in the graph, if the fault was an operator's.
    pub(crate) index: Option<usize>,
    pub(crate) subtask: usize,
    pub(crate) cause: Error,
}

impl Failure {
    fn of_engine(part: &str, cause: Error) -> Self {
        Self { operator: part.into(), index: None, subtask: 0, cause }
    }

    pub(crate) fn of_checkpoints(cause: Error) -> Self {
        Self::of_engine("Checkpoints", cause)
    }

    pub(crate) fn of_cluster(cause: Error) -> Self {
        Self::of_engine("Cluster", cause)
    }

    pub(super) fn of_workers(cause: Error) -> Self {
        Self::of_engine("worker", cause)
    }
}

pub(crate) struct Job {
    pub(crate) name: String,
    /// The same in all its processes.
    pub(crate) id: String,
    /// Random, for the names of files that no other process or run may have.
    pub(crate) run_id: String,
    pub(crate) registry: Registry,
    pub(crate) config: Config,
    pub(crate) settings: Settings,
    pub(crate) parameters: Parameters,
    pub(crate) clocks: Clocks,
    pub(crate) liaison: Liaison,
    pub(crate) cluster: Cluster,
    pub(crate) reporters: OnceLock<Roster>,
    pub(crate) stats: Stats,
    pub(crate) journal: Journal,
    pub(crate) alerts: Alerts,
    /// By keyed operator and subtask.
    pub(crate) key_samples: Mutex<HashMap<(usize, usize), Arc<KeySample>>>,
    /// By keyed operator.
    pub(crate) state_names: Mutex<HashMap<usize, Vec<String>>>,
    pub(crate) keyed_operators: usize,
    /// By the source's index among the operators, and its subtask.
    pub(super) source_gauges: Mutex<HashMap<(usize, usize), Arc<SourceGauges>>>,
    pub(super) stopping: Arc<AtomicBool>,
    /// Whether stopping ends in a checkpoint, and not in the end of the input.
    suspends: AtomicBool,
    /// Whether the workers of the present attempt should drop everything.
    cancelled: Arc<AtomicBool>,
    cut_short: AtomicBool,
    sinks: usize,
    started: Instant,
    progress: Mutex<Progress>,
    changed: Condvar,
}

struct Progress {
    state: JobState,
    since: Instant,
    /// The state that it ends in, unless it has failed.
    outcome: JobState,
    /// Its subtasks here, and in the leader each follower. A follower counts itself, since it may
    /// have no subtask.
    unopened: usize,
    live_workers: usize,
    threads: Vec<Thread>,
    subtasks: Vec<Waker>,
    failure: Option<Failure>,
}

impl Progress {
    fn new(graph: &Graph, process: usize) -> Self {
        let subtasks: usize = graph.tasks.iter().map(|task| graph.subtasks_in(task, process)).sum();
        Self {
            state: JobState::Initializing,
            since: Instant::now(),
            outcome: JobState::Finished,
            unopened: subtasks + if process == 0 { graph.processes - 1 } else { 1 },
            live_workers: 0,
            threads: Vec::new(),
            subtasks: Vec::new(),
            failure: None,
        }
    }
}

impl Job {
    pub(crate) fn new(
        name: String,
        graph: &Graph,
        (config, settings, parameters): (Config, Settings, Parameters),
        clocks: Clocks,
        liaison: Liaison,
    ) -> Self {
        let run_id = fastrand::Rng::new().u128(..);
        Self {
            id: format!("{:032x}", settings.cluster.job_id(&name).unwrap_or(run_id)),
            run_id: format!("{run_id:032x}"),
            name,
            cluster: Cluster::new(&settings),
            reporters: OnceLock::new(),
            progress: Mutex::new(Progress::new(graph, settings.cluster.process())),
            registry: Registry::new(clocks.monotonic.clone(), settings.series_limit),
            suspends: AtomicBool::new(settings.recovery.checkpoints.is_some()),
            config,
            settings,
            parameters,
            clocks,
            liaison,
            stats: Stats::default(),
            journal: Journal::new(graph),
            keyed_operators: graph.keyed_operators(),
            alerts: Alerts::default(),
            key_samples: Mutex::default(),
            state_names: Mutex::default(),
            source_gauges: Mutex::default(),
            stopping: Arc::default(),
            cancelled: Arc::default(),
            cut_short: AtomicBool::new(false),
            sinks: graph.sinks(),
            started: Instant::now(),
            changed: Condvar::new(),
        }
    }

    fn enter(&self, progress: &mut Progress, state: JobState) {
        (progress.state, progress.since) = (state, Instant::now());
        progress.failure.iter().for_each(|failure| self.journal.note_failure(failure));
        self.journal.enter(state);
    }

    /// For the subtask whose time goes to `times`.
    pub(crate) fn new_turn(&self, times: Arc<TaskTimes>) -> Turn {
        let (cancelled, clocks) = (Arc::clone(&self.cancelled), self.clocks.clone());
        Turn::new(times, cancelled, clocks, self.settings.record_latency)
    }

    /// It is the same in every attempt, so that a restart makes no new series.
    pub(crate) fn task_scope(&self, id: &str, name: &str, subtask: usize) -> Scope {
        self.settings.process_scope().job(&self.id, &self.name).task(id, name, subtask, 0)
    }

    pub(crate) fn source_gauges(&self, source: usize, subtask: usize) -> Arc<SourceGauges> {
        Arc::clone(self.source_gauges.lock().entry((source, subtask)).or_default())
    }

    /// The state, and how long the job has been in it.
    pub(crate) fn state(&self) -> (JobState, Duration) {
        let progress = self.progress.lock();
        (progress.state, progress.since.elapsed())
    }

    /// The time from its start to its end, or until now.
    pub(crate) fn runtime(&self) -> Duration {
        let progress = self.progress.lock();
        (if progress.state.has_ended() { progress.since } else { Instant::now() }) - self.started
    }

    /// Has the sources read no more. What they have read is still handled.
    pub(crate) fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.wake_subtasks();
        self.liaison.send(Event::Changed);
    }

    /// Stops the job for a last checkpoint or else as if its input had ended, unless it is being
    /// stopped already.
    pub(crate) fn stop_once(&self, suspends: bool) -> bool {
        let is_in_time = !self.is_stopping();
        if is_in_time {
            self.stop_as(suspends);
        }
        is_in_time
    }

    pub(super) fn stop_as(&self, suspends: bool) {
        self.suspends.store(suspends, SeqCst);
        self.stop();
    }

    /// The last checkpoint has been taken.
    pub(crate) fn suspended(&self) {
        self.note_cut_short();
        self.halt(JobState::Suspended, None);
    }

    /// For a source that has lost its input. Unless the job may restart over a gap, it fails once
    /// what has been read is handled.
    pub(crate) fn stop_for(&self, failure: Failure) {
        if self.settings.recovery.allows_gaps {
            return self.fail(failure);
        }
        self.progress.lock().failure.get_or_insert(failure);
        self.stop();
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }

    pub(crate) fn is_suspending(&self) -> bool {
        self.is_stopping() && self.suspends.load(SeqCst)
    }

    /// Whether it has been told to stop or to cancel.
    pub(crate) fn is_ending(&self) -> bool {
        self.is_stopping() || self.progress.lock().outcome == JobState::Canceled
    }

    pub(super) fn add_subtask(&self, waker: Waker) {
        self.progress.lock().subtasks.push(waker);
    }

    pub(crate) fn wake_subtasks(&self) {
        self.progress.lock().subtasks.iter().for_each(Waker::wake_by_ref);
    }

    pub(crate) fn note_cut_short(&self) {
        self.cut_short.store(true, Relaxed);
    }

    /// Whether the job was stopped before its sources had ended.
    pub(crate) fn was_cut_short(&self) -> bool {
        self.cut_short.load(Relaxed)
    }

    /// Nobody reads a sink's output any more. Other sinks still get all that the sources have read,
    /// unless a checkpoint would then count the lost lines as written.
    pub(crate) fn lose_output(&self) {
        if self.sinks == 1 || self.suspends.load(SeqCst) { self.cancel() } else { self.stop() }
    }

    pub(crate) fn cancel(&self) {
        self.halt(JobState::Canceled, None);
    }

    pub(crate) fn fail(&self, failure: Failure) {
        self.halt(JobState::Finished, Some(failure));
    }

    /// Only the first reason counts: later failures may be no more than its effects.
    fn halt(&self, outcome: JobState, failure: Option<Failure>) {
        let mut progress = self.progress.lock();
        if progress.outcome == JobState::Finished && !progress.state.has_ended() {
            progress.outcome = outcome;
        }
        if !progress.state.has_ended() && !self.cancelled.swap(true, SeqCst) {
            progress.failure = progress.failure.take().or(failure);
            match outcome {
                JobState::Canceled => self.enter(&mut progress, JobState::Cancelling),
                JobState::Finished => self.enter(&mut progress, JobState::Failing),
                _ => {}
            }
            progress.threads.iter().for_each(Thread::unpark);
        }
        self.liaison.send(Event::Changed);
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }

    pub(super) fn expect_workers(&self, workers: usize) {
        self.progress.lock().live_workers = workers;
    }

    pub(super) fn worker_started(&self) {
        self.progress.lock().threads.push(std::thread::current());
    }

    pub(super) fn note_opened(&self) {
        let mut progress = self.progress.lock();
        progress.unopened -= 1;
        if progress.unopened == 0 && progress.state == JobState::Initializing {
            self.enter(&mut progress, JobState::Running);
            self.liaison.send(Event::Changed);
        }
    }

    pub(super) fn worker_ended(&self) {
        self.progress.lock().live_workers -= 1;
        self.liaison.send(Event::Changed);
    }

    pub(super) fn live_workers(&self) -> usize {
        self.progress.lock().live_workers
    }

    /// How long to wait before a restart, if the job has failed and `judge` allows one. If it gives
    /// a reason not to, that becomes a part of the failure.
    pub(super) fn restart_verdict(
        &self,
        judge: impl FnOnce(&Failure) -> Result<Duration, Option<String>>,
    ) -> Option<Duration> {
        let mut failure = self.take_failure()?;
        let verdict = if self.is_ending() { Err(None) } else { judge(&failure) };
        if let Err(Some(reason)) = &verdict {
            failure.cause = failure.cause.context(reason.clone());
        }
        self.progress.lock().failure = Some(failure);
        verdict.ok()
    }

    /// A follower does not know the delay.
    pub(super) fn await_restart(&self, delay: Option<Duration>) {
        let mut progress = self.progress.lock();
        self.enter(&mut progress, JobState::Restarting);
        let when = delay.map(|delay| format!(" in {delay:.1?}")).unwrap_or_default();
        match &progress.failure {
            Some(Failure { operator, index: Some(_), subtask, cause }) => tracing::warn!(
                "operator {operator:?} failed in subtask {subtask}: {cause}; restarting{when}"
            ),
            Some(Failure { cause, .. }) => tracing::warn!("{cause}; restarting{when}"),
            None => {}
        }
    }

    /// How it would end now.
    pub(crate) fn ending(&self) -> Ending {
        let progress = self.progress.lock();
        let failure = progress.failure.as_ref().map(Into::into);
        Ending { outcome: progress.outcome, failure, was_cut_short: self.was_cut_short() }
    }

    /// For a follower, whose own failure may be no more than an effect of the leader's.
    pub(super) fn adopt(&self, Ending { outcome, failure, was_cut_short }: Ending) {
        self.cut_short.store(was_cut_short, Relaxed);
        let has_finished = outcome == JobState::Finished && failure.is_none();
        self.progress.lock().failure = failure.map(Into::into);
        if !has_finished {
            self.halt(outcome, None);
        }
    }

    /// Forgets the attempt that failed, unless the job has been told to end meanwhile.
    pub(super) fn restart(&self, graph: &Graph) -> bool {
        let mut progress = self.progress.lock();
        if progress.outcome == JobState::Canceled {
            progress.failure = None;
        }
        if self.is_stopping() || progress.outcome == JobState::Canceled {
            return false;
        }
        *progress = Progress::new(graph, self.settings.cluster.process());
        self.journal.begin_attempt(graph, self.journal.restarts() + 1);
        self.cancelled.store(false, SeqCst);
        drop(progress);
        self.source_gauges.lock().clear();
        self.registry.retire_tasks();
        true
    }

    pub(super) fn end(&self) {
        let mut progress = self.progress.lock();
        let state = if progress.failure.is_some() { JobState::Failed } else { progress.outcome };
        self.enter(&mut progress, state);
        self.changed.notify_all();
    }

    pub(super) fn wait(&self) {
        self.changed.wait_while(&mut self.progress.lock(), |progress| !progress.state.has_ended());
    }

    /// Says whether the job ended within `timeout`.
    pub(crate) fn wait_timeout(&self, timeout: Duration) -> bool {
        let mut progress = self.progress.lock();
        self.changed.wait_while_for(&mut progress, |progress| !progress.state.has_ended(), timeout);
        progress.state.has_ended()
    }

    pub(crate) fn take_failure(&self) -> Option<Failure> {
        self.progress.lock().failure.take()
    }
}
