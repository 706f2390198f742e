//! An operator's outputs.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use super::pace::FULL_BATCH;
use super::unread::{Keep, Unread};
use super::{Batch, Control, Element, Flow, Link, OperatorMetrics, Origin, Parked, Run, Turn};
use crate::{Error, OutputTag, Result, Timestamp};

/// A call that has collected this many records has them taken downstream before it goes on.
const MOST_COLLECTED: usize = 4 * FULL_BATCH;
/// The same, for fewer records that took this many nanoseconds to make, as large ones do.
const LONGEST_COLLECTING: u64 = 20_000_000;
/// The clock is first read at this many records, and again at each doubling.
const FIRST_CHECK: usize = 16;
/// In each turn, batches are cut this often for no more than one record each.
const EXACT_CUTS: usize = 16;

/// Copies a batch for a second consumer. Only a cloned stream has one.
pub(crate) type Fork<T> = fn(&Batch<T>) -> Batch<T>;

/// Takes the records that a function emits.
///
/// A function may emit any number from one call. They are taken downstream as they come, and those
/// that another task has no room for wait in a temporary file. That takes serde, so where a chain
/// is cut with no shuffle and no [`forward`](crate::DataStream::forward), they wait in memory.
pub struct Collector<T> {
    batch: Batch<T>,
    /// The event time that collected records inherit.
    time: Option<Timestamp>,
    next_check: usize,
    /// The size of the last batch, as a guess at the next.
    expected: usize,
    /// When the present step began. From then until they leave, records are being processed.
    step_began: u64,
    /// Whether the clock was read as the last thing in this step, so that it need not be again.
    is_charged: bool,
    /// The turn in which batches were last cut for their records' ages, and how often.
    cuts: (u64, usize),
    links: Vec<Box<dyn Link<T>>>,
    fork: Option<Fork<T>>,
    sides: Vec<(&'static str, Box<dyn Port>)>,
    /// Where records go whose side output no stream reads, unless they are dropped.
    pub(crate) unread: Option<Unread>,
    /// The turn in which the links last drained, with nothing pushed since.
    drained_in: Option<u64>,
    /// What went wrong downstream during a call, to be raised when it returns.
    failure: Option<Error>,
    metrics: OperatorMetrics,
    turn: Rc<Turn>,
}

/// A [`Collector`] of any type.
pub(crate) trait Port: Run + Any {
    fn add_side(&mut self, tag: &'static str, side: Box<dyn Port>);
    fn emit_control(&mut self, control: Control);
    fn finish_step(&mut self) -> Result<()>;
}

impl<T: 'static> Collector<T> {
    pub(crate) fn new(
        links: Vec<Box<dyn Link<T>>>,
        fork: Option<Fork<T>>,
        metrics: OperatorMetrics,
        turn: Rc<Turn>,
    ) -> Self {
        Self {
            batch: Batch::empty(Origin::default()),
            time: None,
            next_check: 0,
            expected: 0,
            step_began: 0,
            is_charged: false,
            cuts: (0, 0),
            links,
            fork,
            sides: Vec::new(),
            unread: None,
            drained_in: None,
            failure: None,
            metrics,
            turn,
        }
    }

    /// Emits a record. It has the event time of the record or timer that is being handled.
    #[inline]
    pub fn collect(&mut self, record: T) {
        // With no drop to prepare for, the record stays in registers. Copying it from the stack
        // would stall for longer than all the rest takes.
        let record = ManuallyDrop::new(record);
        if self.batch.records.len() >= self.next_check {
            self.make_room();
        }
        self.batch.records.extend(std::iter::once(record).map(ManuallyDrop::into_inner));
        if let Some(time) = self.time {
            self.batch.times.push(time);
        }
    }

    /// Emits a record to the side output `tag`. If no stream reads it, the record is counted in
    /// `numSideOutputRecordsDropped`.
    #[inline]
    pub fn side<S: 'static>(&mut self, tag: OutputTag<S>, record: S) {
        let record = ManuallyDrop::new(record);
        self.side_for(tag).collect(ManuallyDrop::into_inner(record));
    }

    /// It is kept out of line and never sees the record, which can then stay in registers.
    #[inline(never)]
    fn side_for<S: 'static>(&mut self, tag: OutputTag<S>) -> &mut Collector<S> {
        let fits = |side: &dyn Any| side.is::<Collector<S>>();
        let known = self.sides.iter().position(|(name, side)| *name == tag.name() && fits(&**side));
        let index = known.unwrap_or_else(|| self.add_unread_side(tag));
        let side: &mut dyn Any = &mut *self.sides[index].1;
        let side = side.downcast_mut::<Collector<S>>().expect("it was found by its type");
        side.step_began = self.step_began;
        side.inherit(self.batch.origin);
        side.set_time(self.time);
        side
    }

    #[cold]
    fn add_unread_side<S: 'static>(&mut self, tag: OutputTag<S>) -> usize {
        if self.sides.iter().any(|(name, _)| *name == tag.name()) {
            let clash = format!("the side output {:?} is also used with another type", tag.name());
            self.failure.get_or_insert(clash.into());
        }
        let (mut links, mut metrics) = (Vec::<Box<dyn Link<S>>>::new(), self.metrics.clone());
        match &self.unread {
            Some(unread) => links.push(Box::new(Keep(tag.name(), Rc::clone(unread)))),
            None => metrics.records_out = metrics.group.counter("numSideOutputRecordsDropped"),
        }
        self.add_side(
            tag.name(),
            Box::new(Collector::new(links, None, metrics, Rc::clone(&self.turn))),
        );
        self.sides.len() - 1
    }

    /// The event time of the record or timer that is being handled, if it has one.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.time
    }

    /// The system's time, read once for each batch. That is far cheaper than [`Timestamp::now`],
    /// and seldom more than a few milliseconds behind it.
    #[inline]
    pub fn processing_time(&self) -> Timestamp {
        self.turn.system_time()
    }

    #[cold]
    fn make_room(&mut self) {
        let collected = self.batch.len();
        if collected == 0 {
            self.batch.records.reserve(self.expected);
            self.batch.times.reserve(if self.time.is_some() { self.expected } else { 0 });
            self.next_check = FIRST_CHECK;
        } else if collected < MOST_COLLECTED && self.turn.since_tick() < LONGEST_COLLECTING {
            self.next_check = collected * 2;
        } else if self.failure.is_some() {
            self.batch = Batch::empty(self.batch.origin);
        } else {
            self.flush();
            let turn = Rc::clone(&self.turn);
            self.failure = turn.force(|| self.run_links()).err();
            self.make_room();
        }
    }

    #[inline]
    pub(crate) fn set_time(&mut self, time: Option<Timestamp>) {
        if time.is_some() != self.time.is_some() {
            self.flush();
        }
        self.time = time;
    }

    /// Emits records that have no event time, without a check for each, and counts them.
    #[inline]
    pub(crate) fn extend_untimed(&mut self, records: impl Iterator<Item = T>) -> usize {
        self.set_time(None);
        let before = self.batch.len();
        self.batch.records.reserve(self.expected.saturating_sub(before));
        self.batch.records.extend(records);
        self.batch.len() - before
    }

    pub(crate) fn set_origin(&mut self, origin: Origin) {
        if origin != self.batch.origin {
            self.flush();
            self.batch.origin = origin;
        }
    }

    /// Sets the origin for records whose origins may all differ, as those of timers do.
    ///
    /// A batch has one origin, so each change cuts it. The more often that has happened in a turn,
    /// the more records must come between two cuts, and the first of them stands for the rest. So
    /// few records are timed exactly, and many by a sample that costs next to nothing.
    #[inline]
    pub(crate) fn inherit(&mut self, origin: Origin) {
        let current = self.batch.origin;
        if self.batch.records.is_empty() || origin.split != current.split {
            return self.set_origin(origin);
        }
        let cuts = if self.cuts.0 == self.turn.number() { self.cuts.1 } else { 0 };
        if self.batch.len() > cuts * cuts / EXACT_CUTS.pow(2)
            && !origin.resembles(current, self.step_began, 0)
            && self.turn.tracks_latency
        {
            self.cuts = (self.turn.number(), cuts + 1);
            self.set_origin(origin);
        }
    }

    /// The origin of the batch at hand, to be kept with what it leaves in state.
    pub(crate) fn parked(&self) -> Parked {
        self.batch.origin.park(self.step_began)
    }

    pub(super) fn begin_step(&mut self) {
        (self.step_began, self.is_charged) = (self.turn.now(), false);
    }

    /// Passes on what is left of a step's output, and brings the clock up to date.
    pub(super) fn end_step(&mut self) -> Result<()> {
        self.finish_step()?;
        if !self.is_charged {
            self.turn.tick();
        }
        Ok(())
    }

    /// Counts the step so far as processing, and returns the time, if latency is tracked. Little may
    /// be left to do in the step.
    pub(crate) fn charge(&mut self, origin: &mut Origin) -> Option<u64> {
        let now = self.turn.tracks_latency.then(|| self.turn.tick())?;
        origin.processing += now - self.step_began;
        self.is_charged = true;
        Some(now)
    }

    pub(crate) fn turn(&self) -> &Rc<Turn> {
        &self.turn
    }

    pub(crate) fn metrics(&self) -> &OperatorMetrics {
        &self.metrics
    }

    /// Passes on a whole batch, as the last of a step's work.
    pub(crate) fn emit(&mut self, mut batch: Batch<T>) {
        if batch.records.is_empty() {
            return;
        }
        self.charge(&mut batch.origin);
        self.metrics.records_out.inc_by(batch.len() as u64);
        self.drained_in = None;
        if let Some((last, others)) = self.links.split_last_mut() {
            for link in others {
                let fork = self.fork.expect("the plan forks only streams that were cloned");
                link.push(Element::Batch(fork(&batch)));
            }
            last.push(Element::Batch(batch));
        }
    }

    /// In the middle of a step.
    fn flush(&mut self) {
        self.emit_collected();
        self.is_charged = false;
    }

    fn emit_collected(&mut self) {
        if !self.batch.records.is_empty() {
            self.expected = self.batch.len();
            self.next_check = 0;
            let fresh = Batch::empty(self.batch.origin);
            let collected = std::mem::replace(&mut self.batch, fresh);
            self.emit(collected);
        }
    }

    fn run_links(&mut self) -> Result<Flow> {
        let mut flow = Flow::Drained;
        if self.drained_in != Some(self.turn.number()) {
            for link in &mut self.links {
                flow = flow.max(link.run()?);
            }
            self.drained_in = (flow == Flow::Drained).then(|| self.turn.number());
        }
        Ok(flow)
    }
}

impl<T: 'static> Port for Collector<T> {
    fn add_side(&mut self, tag: &'static str, side: Box<dyn Port>) {
        self.sides.push((tag, side));
    }

    fn emit_control(&mut self, control: Control) {
        self.flush();
        if let Control::Watermark(watermark) = control {
            self.metrics.output_watermark.set_time(watermark);
        }
        self.drained_in = None;
        self.links.iter_mut().for_each(|link| link.push(Element::Control(control)));
        self.sides.iter_mut().for_each(|(_, side)| side.emit_control(control));
    }

    fn finish_step(&mut self) -> Result<()> {
        self.emit_collected();
        self.failure.take().map_or(Ok(()), Err)?;
        self.sides.iter_mut().try_for_each(|(_, side)| side.finish_step())
    }
}

impl<T: 'static> Run for Collector<T> {
    fn run(&mut self) -> Result<Flow> {
        let flow = self.run_links()?;
        self.sides.iter_mut().try_fold(flow, |flow, (_, side)| Ok(flow.max(side.run()?)))
    }

    fn end_turn(&mut self) -> Result<()> {
        self.links.iter_mut().try_for_each(|link| link.end_turn())?;
        self.sides.iter_mut().try_for_each(|(_, side)| side.end_turn())
    }
}

impl<T: 'static> Extend<T> for Collector<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, records: I) {
        records.into_iter().for_each(|record| self.collect(record));
    }
}
