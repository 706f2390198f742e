//! One subtask as timely schedules it: a turn for each activation.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Wake, Waker};
use std::thread::Thread;
use std::time::Duration;

use streamgauge_metrics::Clock;
use streamgauge_metrics::accumulators::LocalAccumulators;
use streamgauge_monitor::status::Life;
use timely::scheduling::{Activator, SyncActivator};

use super::assemble::Assembly;
use super::metrics::TaskMetrics;
use super::worker::Deployment;
use super::{Failure, now_ms};
use crate::chain::{Flow, Run, TaskTimes, Turn};
use crate::{Error, Result};

/// Readers see a change to an accumulator within this many nanoseconds.
const PUBLISH_EVERY: u64 = 200_000_000;

/// What a subtask's operators and exchanges are built around.
pub(super) struct Subtask {
    pub(super) deployment: Arc<Deployment>,
    pub(super) task: usize,
    pub(super) index: usize,
    pub(super) turn: Rc<Turn>,
    pub(super) metrics: TaskMetrics,
    bell: Arc<Bell>,
}

impl Subtask {
    pub(super) fn new(
        deployment: &Arc<Deployment>,
        task: usize,
        index: usize,
        activator: SyncActivator,
    ) -> Self {
        let times = Arc::clone(&deployment.times[task][index]);
        let turn = Rc::new(deployment.job.new_turn(Arc::clone(&times)));
        let bell = Bell { rung: false.into(), activator, thread: std::thread::current(), times };
        let metrics = TaskMetrics::register(deployment, task, index, &turn);
        let bell = Arc::new(bell);
        deployment.job.add_subtask(Arc::clone(&bell).into());
        Self { deployment: Arc::clone(deployment), task, index, turn, metrics, bell }
    }

    fn note(&self, note: impl FnOnce(&mut Life)) {
        self.deployment.job.journal.note_subtask(self.task, self.index, note);
    }

    pub(super) fn waker(&self) -> Waker {
        Arc::clone(&self.bell).into()
    }
}

/// Asks for a turn from any thread.
struct Bell {
    rung: AtomicBool,
    activator: SyncActivator,
    thread: Thread,
    times: Arc<TaskTimes>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.rung.swap(true, SeqCst) {
            // The turn may be waiting in the middle of a call that cannot pause.
            self.thread.unpark();
        } else {
            self.times.mark_ready(Clock::default().now());
            // This fails only when the worker has ended.
            let _ = self.activator.activate();
        }
    }
}

pub(super) struct Task {
    subtask: Subtask,
    /// Taken in the first turn, so that opening is timed, and fails, like any other work.
    assembly: Option<Assembly>,
    head: Option<Box<dyn Run>>,
    accumulators: Vec<LocalAccumulators>,
    next_publication: u64,
    activator: Activator,
    /// When timely will activate it next. Timely cannot withdraw a delayed activation, so asking
    /// in every turn would pile them up.
    alarm: Option<u64>,
}

impl Task {
    pub(super) fn new(subtask: Subtask, assembly: Assembly, activator: Activator) -> Self {
        Self {
            subtask,
            assembly: Some(assembly),
            head: None,
            accumulators: Vec::new(),
            next_publication: 0,
            activator,
            alarm: None,
        }
    }

    /// Returns whether the subtask lives on.
    pub(super) fn take_turn(&mut self) -> bool {
        if self.subtask.deployment.job.is_cancelled() {
            return true;
        }
        let turn = Rc::clone(&self.subtask.turn);
        self.subtask.bell.rung.store(false, SeqCst);
        turn.begin();
        self.alarm = self.alarm.filter(|&at| at > turn.now());
        let flow = self.guarded(Self::work);
        let flow = flow.filter(|&flow| flow != Flow::Drained || !turn.input_ended());
        if flow.is_none() {
            self.finish();
            if !self.subtask.deployment.job.is_cancelled() {
                self.subtask.note(|life| life.finished_ms = Some(now_ms()));
            }
        }
        let wake_at = turn.end(flow);
        if flow == Some(Flow::Yielded) {
            self.activator.activate();
        } else if let Some(at) = wake_at.filter(|&at| self.alarm.is_none_or(|alarm| at < alarm)) {
            self.alarm = Some(at);
            self.activator.activate_after(Duration::from_nanos(at.saturating_sub(turn.now())));
        }
        flow.is_some()
    }

    fn work(&mut self) -> Result<Flow> {
        let Self { subtask, head, accumulators, .. } = self;
        if let Some(assembly) = self.assembly.take() {
            let began = subtask.turn.now();
            *head = Some(assembly.open(subtask, accumulators)?);
            subtask.metrics.opened_in(Duration::from_nanos(subtask.turn.now() - began));
            subtask.note(|life| life.opened_ms = Some(now_ms()));
            subtask.deployment.job.note_opened();
        }
        let head = head.as_mut().expect("a subtask that has ended gets no more turns");
        let flow = head.run()?;
        head.end_turn()?;

        if accumulators.iter().any(LocalAccumulators::changed) {
            let now = subtask.turn.now();
            if now >= self.next_publication {
                self.next_publication = now + PUBLISH_EVERY;
                accumulators.iter().for_each(LocalAccumulators::publish);
            } else {
                subtask.turn.wake_after(Duration::from_nanos(self.next_publication - now));
            }
        }
        Ok(flow)
    }

    /// Drops the operators, and shows all that they added to their accumulators.
    fn finish(&mut self) {
        self.guarded(|task| {
            task.head = None;
            Ok(())
        });
        self.guarded(|task| {
            task.accumulators.drain(..).for_each(|local| local.publish_final());
            Ok(())
        });
    }

    /// Turns an error or a panic into the job's failure, in the name of the running operator.
    fn guarded<R>(&mut self, work: impl FnOnce(&mut Self) -> Result<R>) -> Option<R> {
        let cause = match Error::catch(|| work(self)) {
            Ok(result) => return Some(result),
            Err(error) => error,
        };
        let Subtask { deployment, task, index, turn, .. } = &self.subtask;
        let graph = &deployment.graph;
        let operator = graph.tasks[*task].operators[turn.operator()];
        if !deployment.job.is_cancelled() {
            self.subtask.note(|life| life.failed = true);
        }
        let name = graph.operators[operator].name.clone();
        deployment.job.fail(Failure {
            operator: name,
            index: Some(operator),
            subtask: *index,
            cause,
        });
        None
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if self.head.is_some() {
            self.subtask.turn.begin();
            self.finish();
            self.subtask.turn.end(None);
        }
    }
}
