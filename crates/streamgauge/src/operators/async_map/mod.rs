//! A map whose calls are futures, many of which are under way at once. The worker polls them.

mod calls;
mod line;

use std::rc::Rc;
use std::time::Duration;
use std::vec::IntoIter;

use streamgauge_metrics::Counter;

use self::calls::Calls;
use self::line::{Call, Entry, Heritage, Line};
use super::ErrorPolicy;
use crate::chain::{Batch, Collector, Control, Known, Operator, Origin, Port, Turn};
use crate::reactor::{Reactor, Within};
use crate::{AsyncOptions, Result, RuntimeContext, Timestamp};

/// A delay of up to this many nanoseconds is the usual wait for a turn.
const NOTICEABLE: u64 = 10_000_000;

pub(crate) struct AsyncMap<T, U, F, Fut> {
    function: Within<F>,
    capacity: usize,
    timeout: Duration,
    errors: ErrorPolicy,
    /// What is left of the batch at hand.
    inputs: IntoIter<T>,
    times: IntoIter<Timestamp>,
    origin: Origin,
    calls: Within<Calls<Fut>>,
    line: Within<Line<U>>,
    /// Whether a barrier or the end waits for all calls, so that none is part of a checkpoint.
    draining: bool,
    in_flight: Known,
    timeouts: Counter,
    reactor: Rc<Reactor>,
}

impl<T, U: 'static, F: FnMut(T) -> Fut, Fut: Future<Output = Result<U>>> AsyncMap<T, U, F, Fut> {
    pub(crate) fn open(
        mut ctx: RuntimeContext,
        AsyncOptions { capacity, timeout, ordered }: AsyncOptions,
        open: impl Fn(&mut RuntimeContext) -> Result<F>,
    ) -> Result<Self> {
        let reactor = Rc::new(Reactor::start(format!("async-{}", ctx.subtask))?);
        let function = {
            let _within = reactor.enter();
            Within::new(&reactor, open(&mut ctx)?)
        };
        Ok(Self {
            function,
            capacity,
            timeout,
            errors: ErrorPolicy::of(&ctx),
            inputs: IntoIter::default(),
            times: IntoIter::default(),
            origin: Origin::default(),
            calls: Within::new(&reactor, Calls::new(ctx.waker(), ctx.job.clocks.monotonic.clone())),

            line: Within::new(&reactor, Line::new(ordered)),
            draining: false,
            in_flight: Known::register(&ctx.built_in(), "numAsyncCallsInFlight"),
            timeouts: ctx.built_in().counter("numAsyncTimeouts"),
            reactor,
        })
    }

    /// When the oldest call times out, by the monotonic clock.
    fn deadline(&self) -> Option<u64> {
        self.line.oldest().map(|(_, call)| call.deadline)
    }

    fn can_start(&self) -> bool {
        self.inputs.len() > 0 && self.line.records() < self.capacity
    }

    fn start(&mut self, record: T, out: &mut Collector<U>) -> Result<()> {
        let heritage = Heritage { time: self.times.next(), origin: self.origin };
        let keeps_its_turn = self.line.must_keep_its_turn(heritage.time);
        match self.calls.start((*self.function)(record)) {
            Ok(Err(error)) => self.errors.handle(error)?,
            Ok(Ok(result)) if keeps_its_turn => drop(self.line.push(Entry::Done(result, heritage))),
            Ok(Ok(result)) => emit((result, heritage), out),
            Err(place) => {
                let began = out.turn().now();
                let deadline =
                    began.saturating_add(self.timeout.as_nanos().try_into().unwrap_or(u64::MAX));
                let call = Call { place, began, deadline, heritage, keeps_its_turn };
                let number = self.line.push(Entry::Running(call));
                *self.calls.number_at(place) = number;
            }
        }
        Ok(())
    }

    fn finish(&mut self, number: u64, result: Result<U>, out: &mut Collector<U>) -> Result<()> {
        let result = result.map(Some).or_else(|error| self.errors.handle(error).map(|()| None))?;
        self.line
            .finish(number, result, out.turn().now())
            .into_iter()
            .for_each(|done| emit(done, out));
        while let Some(entry) = self.line.advance() {
            match entry {
                Entry::Done(result, heritage) => emit((result, heritage), out),
                Entry::Control(control) => out.emit_control(control),
                Entry::Running(_) => unreachable!("a running call stays in line"),
            }
        }
        Ok(())
    }

    /// Does one thing, and says whether there was any. Backpressure times out no call: one that the
    /// job was too busy to poll gets that time back.
    fn work(&mut self, out: &mut Collector<U>) -> Result<bool> {
        if let Some((place, woken_at)) = self.calls.next_woken() {
            let number = *self.calls.number_at(place);
            let neglected = out.turn().now().saturating_sub(woken_at);
            match self.calls.poll(place) {
                Some(result) => self.finish(number, result, out)?,
                None if neglected > NOTICEABLE => self.line.extend_deadline(number, neglected),
                None => {}
            }
        } else if let Some((number, Call { place, .. })) = self.line.oldest()
            && self.deadline() <= Some(out.turn().now())
        {
            let result = self.calls.poll(place).unwrap_or_else(|| {
                self.calls.cancel(place);
                self.timeouts.inc();
                Err(format!("an async call took over {:?}", self.timeout).into())
            });
            self.finish(number, result, out)?;
        } else if let Some(record) = self.can_start().then(|| self.inputs.next()).flatten() {
            self.start(record, out)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn keeps_input_out(&self) -> bool {
        self.inputs.len() > 0 || (self.draining && !self.line.is_empty())
    }
}

#[inline]
fn emit<U: 'static>((result, Heritage { time, origin }): (U, Heritage), out: &mut Collector<U>) {
    out.set_time(time);
    out.inherit(origin);
    out.collect(result);
}

impl<T: 'static, U: 'static, F, Fut> Operator for AsyncMap<T, U, F, Fut>
where
    F: FnMut(T) -> Fut + 'static,
    Fut: Future<Output = Result<U>> + 'static,
{
    type In = T;
    type Out = U;

    fn process(&mut self, batch: Batch<T>, out: &mut Collector<U>) -> Result<()> {
        let limit = batch.len();
        (self.inputs, self.times) = (batch.records.into_iter(), batch.times.into_iter());
        self.origin = batch.origin;
        self.resume(limit, out).map(drop)
    }

    fn resume(&mut self, limit: usize, out: &mut Collector<U>) -> Result<Option<usize>> {
        let reactor = Rc::clone(&self.reactor);
        let (_within, mut done) = (reactor.enter(), 0);
        self.calls.gather_woken();
        while done < limit && self.work(out)? {
            done += 1;
        }
        Ok((done > 0 || self.keeps_input_out()).then_some(done))
    }

    fn control(&mut self, control: Control, _: &mut Collector<U>) -> Option<Control> {
        self.draining = matches!(control, Control::End | Control::Barrier(_));
        if self.draining || self.line.is_empty() {
            return Some(control);
        }
        self.line.push(Entry::Control(control));
        None
    }

    fn poll_ready(&mut self, turn: &Turn) -> Result<bool> {
        let is_overdue = || self.deadline().is_some_and(|deadline| deadline <= turn.tick());
        Ok(!self.keeps_input_out() || self.can_start() || self.calls.is_woken() || is_overdue())
    }

    fn end_turn(&mut self, turn: &Turn) -> Result<()> {
        self.in_flight.set(Some(self.line.records() as i64));
        if let Some(deadline) = self.deadline() {
            // One that has passed waits for the chain to drain, which is worth a look now and then.
            let left = deadline.checked_sub(turn.now()).filter(|&left| left > 0);
            turn.wake_after(Duration::from_nanos(left.unwrap_or(NOTICEABLE)));
        }
        Ok(())
    }
}
