//! What the threads of one job share: how far it has come, and whether it should go on.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::task::Waker;
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use streamgauge_metrics::{Config, Registry, Scope};

use crate::chain::{TaskTimes, Turn};
use crate::operators::SourceGauges;
use crate::plan::Graph;
use crate::settings::Settings;
use crate::time::Clocks;
use crate::{Error, JobState, Parameters};

/// How long a cancelled job waits for a worker that is stuck in a user's function.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Failure {
    pub(crate) operator: String,
    pub(crate) subtask: usize,
    pub(crate) cause: Error,
}

pub(crate) struct Job {
    pub(crate) name: String,
    pub(crate) id: String,
    pub(crate) registry: Registry,
    pub(crate) config: Config,
    pub(crate) settings: Settings,
    pub(crate) parameters: Parameters,
    pub(crate) clocks: Clocks,
    /// By the source's index among the operators, and its subtask.
    source_gauges: Mutex<HashMap<(usize, usize), Arc<SourceGauges>>>,
    pub(super) stopping: Arc<AtomicBool>,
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
    unopened_subtasks: usize,
    live_workers: usize,
    threads: Vec<Thread>,
    sources: Vec<Waker>,
    failure: Option<Failure>,
}

impl Progress {
    fn enter(&mut self, state: JobState) {
        (self.state, self.since) = (state, Instant::now());
    }

    fn end(&mut self) {
        match self.state {
            _ if self.failure.is_some() && !self.state.has_ended() => self.enter(JobState::Failed),
            JobState::Initializing | JobState::Running => self.enter(JobState::Finished),
            JobState::Cancelling => self.enter(JobState::Canceled),
            _ => {}
        }
    }
}

impl Job {
    pub(crate) fn new(
        name: String,
        graph: &Graph,
        config: Config,
        settings: Settings,
        parameters: Parameters,
        clocks: Clocks,
    ) -> Self {
        let started = Instant::now();
        Self {
            name,
            id: format!("{:032x}", fastrand::Rng::new().u128(..)),
            registry: Registry::new(clocks.monotonic.clone(), settings.series_limit),
            config,
            settings,
            parameters,
            clocks,
            source_gauges: Mutex::default(),
            stopping: Arc::default(),
            cancelled: Arc::default(),
            cut_short: AtomicBool::new(false),
            sinks: graph.sinks(),
            started,
            progress: Mutex::new(Progress {
                state: JobState::Initializing,
                since: started,
                unopened_subtasks: graph.tasks.iter().map(|task| task.parallelism).sum(),
                live_workers: graph.workers,
                threads: Vec::new(),
                sources: Vec::new(),
                failure: None,
            }),
            changed: Condvar::new(),
        }
    }

    /// For the subtask whose time goes to `times`.
    pub(crate) fn new_turn(&self, times: Arc<TaskTimes>) -> Turn {
        let (cancelled, clocks) = (Arc::clone(&self.cancelled), self.clocks.clone());
        Turn::new(times, cancelled, clocks, self.settings.record_latency)
    }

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

    /// Has the sources end. What they have read is still handled.
    pub(crate) fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.progress.lock().sources.iter().for_each(Waker::wake_by_ref);
    }

    /// Stops the job, and has it fail once what has been read is handled.
    pub(crate) fn stop_for(&self, failure: Failure) {
        self.progress.lock().failure.get_or_insert(failure);
        self.stop();
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }

    pub(crate) fn wake_on_stop(&self, source: Waker) {
        self.progress.lock().sources.push(source);
    }

    pub(crate) fn note_cut_short(&self) {
        self.cut_short.store(true, Relaxed);
    }

    /// Whether a source ended because the job was stopped.
    pub(crate) fn was_cut_short(&self) -> bool {
        self.cut_short.load(Relaxed)
    }

    /// Nobody reads a sink's output any more. Other sinks still get all that the sources have read.
    pub(crate) fn lose_output(&self) {
        if self.sinks == 1 { self.cancel() } else { self.stop() }
    }

    pub(crate) fn cancel(&self) {
        self.abort(None);
    }

    /// Only the first reason counts: later failures may be no more than its effects.
    pub(super) fn abort(&self, failure: Option<Failure>) {
        let mut progress = self.progress.lock();
        if matches!(progress.state, JobState::Initializing | JobState::Running) {
            progress.enter(if failure.is_some() {
                JobState::Failing
            } else {
                JobState::Cancelling
            });
            progress.failure = progress.failure.take().or(failure);
            self.cancelled.store(true, SeqCst);
            progress.threads.iter().for_each(Thread::unpark);
            self.changed.notify_all();
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }

    pub(super) fn worker_started(&self) {
        self.progress.lock().threads.push(std::thread::current());
    }

    pub(super) fn subtask_opened(&self) {
        let mut progress = self.progress.lock();
        progress.unopened_subtasks -= 1;
        if progress.unopened_subtasks == 0 && progress.state == JobState::Initializing {
            progress.enter(JobState::Running);
        }
    }

    pub(super) fn worker_ended(&self) {
        let mut progress = self.progress.lock();
        progress.live_workers -= 1;
        if progress.live_workers == 0 {
            progress.end();
            self.changed.notify_all();
        }
    }

    /// Waits for the end, and says whether every worker came to it.
    pub(super) fn wait(&self) -> bool {
        let mut progress = self.progress.lock();
        while !progress.state.has_ended() {
            if !self.is_cancelled() {
                self.changed.wait(&mut progress);
            } else if let deadline = progress.since + GRACE
                && self.changed.wait_until(&mut progress, deadline).timed_out()
            {
                progress.end();
            }
        }
        progress.live_workers == 0
    }

    /// Says whether the job ended, or began to, within `timeout`.
    pub(crate) fn wait_timeout(&self, timeout: Duration) -> bool {
        let going = |progress: &mut Progress| !progress.state.has_ended() && !self.is_cancelled();
        let mut progress = self.progress.lock();
        self.changed.wait_while_for(&mut progress, going, timeout);
        !going(&mut progress)
    }

    pub(crate) fn take_failure(&self) -> Option<Failure> {
        self.progress.lock().failure.take()
    }
}
