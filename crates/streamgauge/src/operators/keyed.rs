//! A function with keyed state and timers.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::ErrorPolicy;
use crate::chain::{Batch, Collector, Control, Operator, Parked, Turn};
use crate::state::{KeyTable, KeyedView, Keying, Slot, StateView, Store};
use crate::{
    Key, KeyedContext, KeyedMapFunction, KeyedProcessFunction, KeyedRuntimeContext, Result,
    RuntimeContext, TimeDomain, Timestamp,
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
    pub(super) table: KeyTable<K>,
    pub(super) store: Store,
    slots: Vec<Slot>,
    closed: bool,
}

impl<K: Key, T, F: KeyedProcessFunction<K, T>> KeyedProcess<K, T, F> {
    pub(crate) fn open(
        ctx: RuntimeContext,
        keying: Arc<dyn Keying<K, T>>,
        timing: Timing,
        open: impl Fn(&mut KeyedRuntimeContext<K>) -> Result<F>,
    ) -> Result<Self> {
        let errors = ErrorPolicy::of(&ctx);
        let table = KeyTable::new(ctx.key_groups());
        let mut ctx = KeyedRuntimeContext::new(ctx);
        Ok(Self {
            function: open(&mut ctx)?,
            errors,
            timing,
            keying,
            table,
            store: ctx.into_store(),
            slots: Vec::new(),
            closed: false,
        })
    }

    /// Time is about to move. Timers that come due by that have been held until now.
    fn release(&mut self, turn: &Turn) {
        if !self.store.has_due_timer() {
            self.store.released_at = turn.now();
        }
    }

    /// It moves only between turns, and only once the timers due so far have fired. So timers
    /// cannot keep records out for ever.
    pub(super) fn move_processing_time(&mut self, turn: &Turn) {
        let store = &self.store;
        if store.next_timer(TimeDomain::Processing).is_none_or(|next| next > store.processing_time)
        {
            self.release(turn);
            self.store.processing_time = self.store.processing_time.max(turn.system_time());
        }
    }

    /// Processing time as state sees it, which never moves back past a timer that has fired.
    pub(super) fn now(&self, out: &Collector<F::Out>) -> Timestamp {
        out.processing_time().max(self.store.processing_time).max(self.store.expired_until)
    }

    fn begin_step(&mut self, out: &Collector<F::Out>, origin: Parked) {
        (self.store.now, self.store.origin) = (self.now(out), origin);
    }

    /// Calls the function for each of `keys`, with the item that goes with it.
    pub(super) fn call_for<Item>(
        &mut self,
        keys: Vec<K>,
        items: Vec<Item>,
        call: impl Fn(&mut F, Item, &mut KeyedContext<'_, K>),
    ) -> Result<()> {
        let Self { function, table, store, slots, .. } = self;
        slots.clear();
        for key in keys {
            slots.push(table.slot_of(Cow::<K>::Owned(key))?);
        }
        store.warm(slots);
        for (item, &slot) in items.into_iter().zip(slots.iter()) {
            call(
                function,
                item,
                &mut KeyedContext { key: table.key(slot), slot, store, timestamp: None },
            );
        }
        store.release_unused(table);
        Ok(())
    }

    fn fire(&mut self, limit: usize, out: &mut Collector<F::Out>) -> Result<usize> {
        // No record sets a timer that a timer sets. Otherwise a recurring one would age for ever.
        self.begin_step(out, Parked::at(out.turn().now()));
        self.store.warm_due(limit, &mut self.slots);
        self.table.warm(&self.slots);
        let mut fired = 0;
        while fired < limit
            && let Some((timer, slot, origin)) = self.store.pop_timer()
        {
            let timestamp = (timer.domain == TimeDomain::Event).then_some(timer.time);
            if self.timing.windows.is_none() {
                out.set_time(timestamp);
                out.inherit(origin.release(self.store.released_at));
            }
            let (key, store) = (self.table.key(slot), &mut self.store);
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
        self.begin_step(out, out.parked());
        let Self { function, errors, table, store, slots, .. } = self;
        slots.clear();
        self.keying.slots(&batch.records, table, slots)?;
        store.warm(slots);
        let mut times = batch.times.into_iter();
        batch.records.into_iter().zip(slots.iter()).try_for_each(|(record, &slot)| {
            let timestamp = times.next();
            out.set_time(timestamp);
            let mut ctx = KeyedContext { key: table.key(slot), slot, store, timestamp };
            function.process_element(record, &mut ctx, out).or_else(|error| errors.handle(error))
        })?;
        store.release_unused(table);
        Ok(())
    }

    fn resume(&mut self, limit: usize, out: &mut Collector<F::Out>) -> Result<Option<usize>> {
        let mut done = (0..limit).take_while(|_| self.store.expire_one()).count();
        if done == 0 && !self.closed && self.store.has_due_timer() {
            done = self.fire(limit, out)?;
        }
        self.store.release_unused(&mut self.table);
        Ok((done > 0).then_some(done))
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
            self.store.watermark = watermark;
        }
        let store = &mut self.store;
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
        if self.store.next_timer(TimeDomain::Processing).is_some() {
            self.move_processing_time(turn);
        }
        if self.store.next_expiry().is_some() {
            self.store.expired_until = turn.system_time();
        }
    }

    fn end_turn(&mut self, turn: &Turn) -> Result<()> {
        // A timer that is already due waits for the chain to drain, not for the clock.
        let timer = self.store.next_timer(TimeDomain::Processing);
        let timer = timer.filter(|&next| next > self.store.processing_time);
        let expiry = self.store.next_expiry().filter(|&next| next > self.store.expired_until);
        let wanted = timer.into_iter().chain(expiry.map(|next| next + EXPIRY_SLACK)).min();
        wanted.filter(|_| !self.closed).inspect(|&time| turn.wake_at(time));
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.closed = true;
        self.function.close()
    }

    fn inspect(&self) -> StateView<'_> {
        StateView { keyed: Some(KeyedView::new(&self.table, &self.store)), broadcast: None }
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
