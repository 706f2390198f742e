//! Runs one operator within a chain, and counts and times it, so that no operator has to.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::pace::Pace;
use super::{Batch, Collector, Control, Element, Flow, Link, OperatorMetrics, Port, Run, Turn};
use crate::Result;
use crate::checkpoint::{Keeper, Snapshot};
use crate::state::StateView;

/// What an operator does with batches and control. Every call should be short: work that can grow
/// without bound is kept, and done in slices by [`resume`](Self::resume).
pub(crate) trait Operator: 'static {
    type In: 'static;
    type Out: 'static;

    fn process(&mut self, batch: Batch<Self::In>, out: &mut Collector<Self::Out>) -> Result<()>;

    /// Does up to `limit` records' worth of kept work, and says how much that was, or `None` if
    /// there is none. No input is offered while there is some.
    fn resume(&mut self, _limit: usize, _out: &mut Collector<Self::Out>) -> Result<Option<usize>> {
        Ok(None)
    }

    /// Sees a control, and returns what to pass on once the work that it causes is done.
    fn control(&mut self, control: Control, _out: &mut Collector<Self::Out>) -> Option<Control> {
        Some(control)
    }

    /// A control that starts here, as a source's barriers and its end do. It is asked for when there
    /// is no kept work.
    fn own_control(&mut self, _turn: &Turn) -> Option<Control> {
        None
    }

    /// Brings the operator's [operator state](crate::OperatorState) up to date for a checkpoint.
    fn prepare_snapshot(&mut self) -> Result<()> {
        Ok(())
    }

    /// Adds any keyed state, in this turn or in later ones, and sends it.
    fn snapshot(&mut self, snapshot: Snapshot) {
        snapshot.send();
    }

    /// Whether it can go on. If not, it has arranged for the subtask to be woken.
    fn poll_ready(&mut self, _turn: &Turn) -> Result<bool> {
        Ok(true)
    }

    fn begin_turn(&mut self, _turn: &Turn) {}

    fn end_turn(&mut self, _turn: &Turn) -> Result<()> {
        Ok(())
    }

    /// Called after the last record and timer, before the end is passed on.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }

    fn inspect(&self) -> StateView<'_> {
        StateView::default()
    }
}

pub(crate) struct Stage<O: Operator> {
    operator: O,
    position: usize,
    queue: VecDeque<Element<O::In>>,
    /// A control that waits behind the operator's kept work.
    held: Option<Control>,
    /// Whether the last barrier has passed.
    is_suspended: bool,
    keeper: Rc<Keeper>,
    out: Collector<O::Out>,
    pace: Pace,
    turn: Rc<Turn>,
    turn_number: u64,
}

impl<O: Operator> Stage<O> {
    pub(crate) fn new(
        operator: O,
        position: usize,
        out: Collector<O::Out>,
        keeper: Rc<Keeper>,
    ) -> Self {
        let turn = Rc::clone(out.turn());
        let (queue, pace) = (VecDeque::new(), Pace::new());
        Self {
            operator,
            position,
            queue,
            held: None,
            is_suspended: false,
            keeper,
            out,
            pace,
            turn,
            turn_number: 0,
        }
    }

    fn pass_on(&mut self, control: Control) -> Result<()> {
        match control {
            Control::Barrier(barrier) => {
                self.operator.prepare_snapshot()?;
                self.operator.snapshot(self.keeper.snapshot(Some(barrier)));
                self.is_suspended = barrier.is_last;
            }
            Control::End => {
                // One that was closed before the checkpoint has nothing more to say.
                if !self.keeper.had_ended() {
                    self.operator.close()?;
                }
                self.operator.prepare_snapshot()?;
                self.keeper.snapshot(None).send();
            }
            _ => {}
        }
        self.out.emit_control(control);
        Ok(())
    }

    /// Takes one step, and says how many records it handled, or `None` if there was nothing to do.
    fn step(&mut self, limit: usize) -> Result<Option<usize>> {
        if self.is_suspended {
            return Ok(None);
        }
        if let Some(records) = self.operator.resume(limit, &mut self.out)? {
            return Ok(Some(records));
        }
        if let Some(control) = self.held.take().or_else(|| self.operator.own_control(&self.turn)) {
            return self.pass_on(control).map(|()| Some(0));
        }
        match Element::take(&mut self.queue, limit) {
            Some(Element::Batch(batch)) => {
                let records = batch.len();
                self.out.metrics().records_in.inc_by(records as u64);
                self.out.set_origin(batch.origin);
                self.operator.process(batch, &mut self.out)?;
                Ok(Some(records))
            }
            Some(Element::Control(control)) => {
                match (control, self.out.metrics()) {
                    (Control::Watermark(watermark), metrics) => {
                        metrics.input_watermark.set_time(watermark)
                    }
                    (Control::Marker(marker), OperatorMetrics { markers: Some(observe), .. }) => {
                        observe(marker, self.turn.now())
                    }
                    _ => {}
                }
                self.held = self.operator.control(control, &mut self.out);
                Ok(Some(0))
            }
            None => Ok(None),
        }
    }
}

impl<O: Operator> Link<O::In> for Stage<O> {
    fn push(&mut self, element: Element<O::In>) {
        self.queue.push_back(element);
    }

    fn inspect(&self) -> StateView<'_> {
        self.operator.inspect()
    }
}

impl<O: Operator> Run for Stage<O> {
    fn run(&mut self) -> Result<Flow> {
        if std::mem::replace(&mut self.turn_number, self.turn.number()) != self.turn.number() {
            self.turn.enter(self.position);
            self.operator.begin_turn(&self.turn);
        }
        loop {
            let flow = self.out.run()?;
            if flow != Flow::Drained && !self.turn.is_forced() {
                return Ok(flow);
            }
            self.turn.enter(self.position);
            while !self.operator.poll_ready(&self.turn)? {
                if !self.turn.is_forced() {
                    return Ok(Flow::Waiting(self.position));
                }
                self.turn.check_cancelled()?;
                std::thread::park_timeout(Duration::from_millis(100));
            }
            if self.turn.is_over() {
                return Ok(Flow::Yielded);
            }
            let began = self.turn.service_time();
            let limit = self.pace.limit(began);
            self.out.begin_step();
            let step = self.step(limit);
            if let Ok(None) = step {
                return Ok(flow);
            }
            // A failure downstream comes first: it is why this step's output was lost.
            self.out.end_step()?;
            self.pace.began(began, step?.unwrap_or_default());
        }
    }

    fn end_turn(&mut self) -> Result<()> {
        self.turn.enter(self.position);
        self.operator.end_turn(&self.turn)?;
        self.out.end_turn()
    }
}
