//! One operator, outside any worker, on a manual clock.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use streamgauge_metrics::accumulators::LocalAccumulators;

use crate::chain::{
    AnyLink, Batch, Collector, Control, Element, Flow, Link, OperatorMetrics, Origin, Run,
    TaskTimes, Turn, Unread,
};
use crate::checkpoint::Liaison;
use crate::plan::{Feed, Graph};
use crate::runtime::{Job, Launch};
use crate::settings::Settings;
use crate::time::Clocks;
use crate::{Result, RuntimeContext, Timestamp};

/// How many placeholders come before the operator in its plan.
pub(super) const INPUTS: usize = 2;

const POLL_EVERY: Duration = Duration::from_millis(1);

/// What the operator has emitted, with event times.
pub(super) struct Output<T> {
    pub(super) records: Vec<(T, Option<Timestamp>)>,
    pub(super) watermark: Timestamp,
}

impl<T> Run for Rc<RefCell<Output<T>>> {}

impl<T> Link<T> for Rc<RefCell<Output<T>>> {
    fn push(&mut self, element: Element<T>) {
        let mut output = self.borrow_mut();
        match element {
            Element::Batch(Batch { records, times, .. }) => {
                let times = times.into_iter().map(Some).chain(std::iter::repeat(None));
                output.records.extend(records.into_iter().zip(times));
            }
            Element::Control(control) => {
                output.watermark = control.watermark().unwrap_or(output.watermark);
            }
        }
    }
}

pub(super) struct Rig<Out> {
    pub(super) job: Arc<Job>,
    pub(super) stage: AnyLink,
    pub(super) output: Rc<RefCell<Output<Out>>>,
    pub(super) side_outputs: Unread,
    pub(super) watermark: Timestamp,
    /// By the index of the placeholder that stands for each input.
    feeds: Vec<Option<Arc<Feed>>>,
    is_waiting: bool,
    accumulators: LocalAccumulators,
    turn: Rc<Turn>,
    wake_at: Option<u64>,
}

impl<Out: 'static> Rig<Out> {
    /// The placeholders in its plan are never opened.
    pub(super) fn new(launch: Launch) -> Result<Self> {
        let Launch { plan, config, parameters, .. } = launch;
        let settings = Settings::read(&config)?;
        let graph = Graph::new(plan, &settings)?;
        let index = INPUTS;
        let [operator] = &graph.operators[index..] else {
            let count = graph.operators.len() - index;
            return Err(format!("a harness drives one operator, not {count}").into());
        };
        let job = Arc::new(Job::new(
            "harness".into(),
            &graph,
            (config, settings, parameters),
            Clocks::manual(),
            Liaison::new().0,
        ));
        let turn = Rc::new(job.new_turn(Arc::new(TaskTimes::new(1, Vec::new()))));
        let task = job.task_scope(&operator.id, &operator.name, 0);
        let group = job.registry.group(task.operator(&operator.id, &operator.name));
        let metrics = OperatorMetrics::register(group.built_in(), None);

        let output =
            Rc::new(RefCell::new(Output { records: Vec::new(), watermark: Timestamp::MIN }));
        let links: Vec<Box<dyn Link<Out>>> = vec![Box::new(Rc::clone(&output))];
        let mut out = Collector::new(links, None, metrics, Rc::clone(&turn));
        let side_outputs = Rc::clone(out.unread.insert(Unread::default()));
        let ctx = RuntimeContext::new(&job, &graph, (index, 0), group, Waker::noop().clone());
        let accumulators = ctx.accumulators.clone();
        let stage = (operator.node.open)(ctx, 0, Box::new(out))?;
        let inputs = &operator.node.inputs;
        if (0..INPUTS).any(|source| inputs.iter().filter(|input| input.node == source).count() > 1)
        {
            return Err(
                "the operator reads one input twice; give it two, with Harness::of_two".into()
            );
        }
        let input_from = |source| operator.node.inputs.iter().find(|input| input.node == source);
        let feeds = (0..index).map(|source| Some(Arc::clone(&input_from(source)?.feed))).collect();
        Ok(Self {
            job,
            stage,
            output,
            side_outputs,
            watermark: Timestamp::MIN,
            feeds,
            accumulators,
            turn,
            is_waiting: false,
            wake_at: None,
        })
    }

    pub(super) fn push<T: 'static>(
        &mut self,
        input: usize,
        record: T,
        time: Option<Timestamp>,
    ) -> Result<()> {
        let feed = self.feeds[input].clone().ok_or("the operator does not read this input")?;
        let origin = Origin { read_at: self.now(), ..Origin::default() };
        let batch = Batch { records: vec![record], times: Vec::from_iter(time), origin };
        self.give(|stage| feed(Box::new(batch) as Box<dyn Any>, stage))
    }

    pub(super) fn control(&mut self, control: Control) -> Result<()> {
        self.give(|stage| stage.push_control(control))?;
        if control == Control::End {
            self.turn.end_input();
        }
        while self.is_waiting && self.turn.input_ended() {
            std::thread::sleep(POLL_EVERY);
            self.advance(POLL_EVERY)?;
        }
        Ok(())
    }

    fn give(&mut self, input: impl FnOnce(&mut AnyLink)) -> Result<()> {
        if self.turn.input_ended() {
            return Err("the harness's input has ended".into());
        }
        input(&mut self.stage);
        self.advance(Duration::ZERO)
    }

    /// Moves the clock, and stops on the way wherever the operator has asked to be woken.
    pub(super) fn advance(&mut self, by: Duration) -> Result<()> {
        let until = u64::try_from(by.as_nanos()).ok().and_then(|by| self.now().checked_add(by));
        let until =
            until.filter(|&until| until < 1 << 62).ok_or("a harness's clock runs for 146 years")?;
        loop {
            let next = self.wake_at.map_or(until, |at| at.clamp(self.now(), until));
            self.job.clocks.monotonic.advance(Duration::from_nanos(next - self.now()));
            self.job.registry.sample();
            self.take_turn()?;
            if next == until && self.wake_at.is_none_or(|at| at > until) {
                return Ok(());
            }
        }
    }

    fn now(&self) -> u64 {
        self.job.clocks.monotonic.now()
    }

    fn take_turn(&mut self) -> Result<()> {
        self.turn.begin();
        let flow = self.stage.run().and_then(|flow| self.stage.end_turn().map(|()| flow));
        self.wake_at = self.turn.end(flow.as_ref().ok().copied());
        self.is_waiting = flow? != Flow::Drained;
        Ok(())
    }

    pub(super) fn publish_accumulators(&self) {
        self.accumulators.publish_final();
    }
}
