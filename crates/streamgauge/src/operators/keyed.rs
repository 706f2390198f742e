//! A function with keyed state and timers.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::ErrorPolicy;
use super::keyed_gauges::KeyedGauges;
use crate::chain::{Batch, Collector, Control, Known, Operator, Parked, Turn};
use crate::checkpoint::Snapshot;
use crate::state::{KeyedState, KeyedView, Keying, Slot, StateView};
use crate::time::NANOS_PER_MS;
use crate::{
    Key, KeyedContext, KeyedMapFunction, KeyedProcessFunction, KeyedRuntimeContext, Result,
    RuntimeContext, TimeDomain, Timer, Timestamp,
};

/// State that has expired is never seen, so a subtask with nothing else to do takes its time.
const EXPIRY_SLACK: Duration = Duration::from_secs(1);

/// Where a built-in function needs time to pass differently from how it does for a user's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timing {
    /// By how many milliseconds watermarks are held back, for the function and after it.
    pub(crate) watermark_lag: i64,
    /// The time that its windows go by, if it makes any. It then gives what its timers emit a time
    /// and an origin itself, and they all fire when the input ends.
    pub(crate) windows: Option<TimeDomain>,
}

pub(crate) struct KeyedProcess<K, T, F> {
    pub(super) function: F,
    errors: ErrorPolicy,
    timing: Timing,
    pub(super) keying: Arc<dyn Keying<K, T>>,
    pub(super) state: KeyedState<K>,
    slots: Vec<Slot>,
    has_ended: bool,
    closed: bool,
    pub(super) gauges: KeyedGauges,
    /// When the snapshot at hand was begun, and how many milliseconds the last one took.
    saving_since: Option<u64>,
    saving_time: Known,
}

impl<K: Key, T, F: KeyedProcessFunction<K, T>> KeyedProcess<K, T, F> {
    pub(crate) fn open(
        ctx: RuntimeContext,
        keying: Arc<dyn Keying<K, T>>,
        timing: Timing,
        open: impl Fn(&mut KeyedRuntimeContext<K>) -> Result<F>,
    ) -> Result<Self> {
        let mut ctx = KeyedRuntimeContext::new(ctx);
        let function = open(&mut ctx)?;
        let (ctx, mut store) = ctx.into_parts();
        store.origin = Parked::at(ctx.job.clocks.monotonic.now());
        Ok(Self {
            function,
            errors: ErrorPolicy::of(&ctx),
            timing,
            keying,
            gauges: KeyedGauges::register(&ctx, &store),
            state: KeyedState::open(&ctx, store)?,
            slots: Vec::new(),
            has_ended: false,
            closed: false,
            saving_since: None,
            saving_time: Known::register(&ctx.built_in(), "checkpointSnapshotTimeMs"),
        })
    }

    fn expire(&mut self, limit: usize) -> Result<usize> {
        let mut expired = 0;
        while expired < limit
            && let Some(slot) = self.state.store.expiring_slot()
        {
            self.state.touch(&[slot])?;
            self.state.store.expire_one();
            expired += 1;
        }
        Ok(expired)
    }

    #[inline]
    fn pop_timer(&mut self) -> Result<Option<(Timer, Slot, Parked)>> {
        if self.state.needs_touching() {
            self.state.store.due_slot().map_or(Ok(()), |slot| self.state.touch(&[slot]))?;
        }
        Ok(self.state.store.pop_timer())
    }

    /// Time is about to move. Timers that come due by that have been held until now.
    fn release(&mut self, turn: &Turn) {
        if !self.state.store.has_due_timer() {
            self.state.store.released_at = turn.now();
        }
    }

    /// It moves only between turns, and only once the timers due so far have fired. So timers
    /// cannot keep records out for ever.
    pub(super) fn move_processing_time(&mut self, turn: &Turn) {
        let store = &self.state.store;
        if store.next_timer(TimeDomain::Processing).is_none_or(|next| next > store.processing_time)
        {
            self.release(turn);
            self.state.store.processing_time =
                self.state.store.processing_time.max(turn.system_time());
        }
    }

    /// Processing time as state sees it, which never moves back past a timer that has fired.
    pub(super) fn now(&self, out: &Collector<F::Out>) -> Timestamp {
        out.processing_time()
            .max(self.state.store.processing_time)
            .max(self.state.store.expired_until)
    }

    fn begin_step(&mut self, out: &Collector<F::Out>, origin: Parked) {
        (self.state.store.now, self.state.store.origin) = (self.now(out), origin);
    }

    /// Calls the function for each of `keys`, with the item that goes with it.
    pub(super) fn call_for<Item>(
        &mut self,
        keys: Vec<K>,
        items: Vec<Item>,
        call: impl Fn(&mut F, Item, &mut KeyedContext<'_, K>),
    ) -> Result<()> {
        let Self { function, state, slots, .. } = self;
        slots.clear();
        for key in keys {
            slots.push(state.table.slot_of(Cow::<K>::Owned(key))?);
        }
        state.touch(slots)?;
        let KeyedState { table, store, .. } = state;
        store.warm(slots, table.len());
        for (item, &slot) in items.into_iter().zip(slots.iter()) {
            call(
                function,
                item,
                &mut KeyedContext { key: table.key(slot), slot, store, timestamp: None },
            );
        }
        state.tidy();
        Ok(())
    }

    pub(super) fn call_each(&mut self, batch: Batch<T>, out: &mut Collector<F::Out>) -> Result<()> {
        self.begin_step(out, out.parked());
        let Self { function, errors, state, slots, .. } = self;
        slots.clear();
        self.keying.slots(&batch.records, &mut state.table, slots)?;
        state.touch(slots)?;
        let KeyedState { table, store, .. } = state;
        store.warm(slots, table.len());
        let mut times = batch.times.into_iter();
        batch.records.into_iter().zip(slots.iter()).try_for_each(|(record, &slot)| {
            let timestamp = times.next();
            out.set_time(timestamp);
            let mut ctx = KeyedContext { key: table.key(slot), slot, store, timestamp };
            function.process_element(record, &mut ctx, out).or_else(|error| errors.handle(error))
        })?;
        state.tidy();
        Ok(())
    }

    /// With the windows that are kept outside its state, and the end of the `next` in event time.
    pub(super) fn end_turn_with(
        &mut self,
        turn: &Turn,
        more_timers: usize,
        next: Option<Timestamp>,
    ) -> Result<()> {
        if let Some(began) = self.saving_since {
            self.state.sweep()?;
            let took = (turn.tick() - began) / NANOS_PER_MS;
            if self.state.is_saving() {
                turn.wake_after(Duration::ZERO);
            } else {
                self.saving_since = None;
                self.saving_time.set(Some(took as i64));
            }
        }
        let store = &self.state.store;
        self.gauges.show(
            self.state.key_count(),
            store.timer_count() + more_timers,
            store.next_timer(TimeDomain::Event).into_iter().chain(next).min(),
        );
        // A timer that is already due waits for the chain to drain, not for the clock.
        let timer = self.state.store.next_timer(TimeDomain::Processing);
        let timer = timer.filter(|&next| next > self.state.store.processing_time);
        let expiry =
            self.state.store.next_expiry().filter(|&next| next > self.state.store.expired_until);
        let wanted = timer.into_iter().chain(expiry.map(|next| next + EXPIRY_SLACK)).min();
        wanted.filter(|_| !self.closed).inspect(|&time| turn.wake_at(time));
        Ok(())
    }

    fn fire(&mut self, limit: usize, out: &mut Collector<F::Out>) -> Result<usize> {
        // No record sets a timer that a timer sets. Otherwise a recurring one would age for ever.
        self.begin_step(out, Parked::at(out.turn().now()));
        self.state.store.warm_due(limit, &mut self.slots);
        self.state.table.warm(&self.slots);
        let mut fired = 0;
        while fired < limit
            && let Some((timer, slot, origin)) = self.pop_timer()?
        {
            let timestamp = (timer.domain == TimeDomain::Event).then_some(timer.time);
            if self.timing.windows.is_none() {
                out.set_time(timestamp);
                out.inherit(origin.release(self.state.store.released_at));
            }
            let (key, store) = (self.state.table.key(slot), &mut self.state.store);
            let mut ctx = KeyedContext { key, slot, store, timestamp };
            self.function
                .on_timer(timer, &mut ctx, out)
                .or_else(|error| self.errors.handle(error))?;
            fired += 1;
        }
        out.turn().fired_timers.inc_by(fired as u64);
        Ok(fired)
    }
}

impl<K: Key, T: 'static, F: KeyedProcessFunction<K, T>> Operator for KeyedProcess<K, T, F> {
    type In = T;
    type Out = F::Out;

    fn process(&mut self, batch: Batch<T>, out: &mut Collector<F::Out>) -> Result<()> {
        self.gauges.keys.sample(&batch.records, &*self.keying, out.turn().now());
        self.call_each(batch, out)
    }

    fn resume(&mut self, limit: usize, out: &mut Collector<F::Out>) -> Result<Option<usize>> {
        let mut done = self.state.evict(limit)?;
        if done == 0 {
            done = self.expire(limit)?;
        }
        if done == 0 && !self.closed && self.state.store.has_due_timer() {
            done = self.fire(limit, out)?;
        }
        self.state.tidy();
        // A subtask must report a checkpoint before it reports its end.
        if done == 0 && self.has_ended && self.state.is_saving() {
            return self.state.sweep().map(|()| Some(0));
        }
        Ok((done > 0).then_some(done))
    }

    fn snapshot(&mut self, snapshot: Snapshot) {
        self.state.begin_saving(snapshot);
        self.saving_since = Some(self.state.store.monotonic_time());
    }

    fn control(&mut self, control: Control, out: &mut Collector<F::Out>) -> Option<Control> {
        let lag = Duration::from_millis(self.timing.watermark_lag as u64);
        let control = match control {
            Control::Watermark(time) if time < Timestamp::MAX => Control::Watermark(time - lag),
            Control::CutShort(time) => Control::CutShort(time - lag),
            other => other,
        };
        if let Some(watermark) = control.watermark() {
            self.release(out.turn());
            // One that was restored may be further on.
            self.state.store.watermark = self.state.store.watermark.max(watermark);
        }
        self.has_ended |= control == Control::End;
        let store = &mut self.state.store;
        match (control, self.timing.windows) {
            (Control::CutShort(until), Some(TimeDomain::Event)) => {
                store.complete_until = store.complete_until.min(until);
            }
            (Control::End, Some(TimeDomain::Processing)) => {
                store.complete_until = out.processing_time() - Duration::from_millis(1);
                store.processing_time = Timestamp::MAX;
            }
            _ => {}
        }
        Some(control)
    }

    fn begin_turn(&mut self, turn: &Turn) {
        if self.state.store.next_timer(TimeDomain::Processing).is_some() {
            self.move_processing_time(turn);
        }
        if self.state.store.next_expiry().is_some() {
            self.state.store.expired_until = turn.system_time();
        }
    }

    fn end_turn(&mut self, turn: &Turn) -> Result<()> {
        self.end_turn_with(turn, 0, None)
    }

    fn close(&mut self) -> Result<()> {
        self.closed = true;
        self.function.close()
    }

    fn inspect(&self) -> StateView<'_> {
        StateView {
            keyed: Some(KeyedView::new(&self.state.table, &self.state.store)),
            broadcast: None,
        }
    }
}

/// A keyed map, as a process function that emits one record for each.
pub(crate) struct KeyedMap<F>(pub(crate) F);

impl<K, T, F: KeyedMapFunction<K, T>> KeyedProcessFunction<K, T> for KeyedMap<F> {
    type Out = F::Out;

    #[inline]
    fn process_element(
        &mut self,
        value: T,
        ctx: &mut KeyedContext<'_, K>,
        out: &mut Collector<F::Out>,
    ) -> Result<()> {
        out.collect(self.0.map(value, ctx)?);
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.0.close()
    }
}
