//! What windows and joins have in common: one timer for each key, and records that come too late.

use serde::{Deserialize, Serialize};
use streamgauge_metrics::Counter;

use crate::{
    Collector, Data, Error, KeyedContext, KeyedRuntimeContext, OutputTag, Result, RuntimeContext,
    TimeDomain, Timestamp, ValueState,
};

/// Event times and durations are kept within these many milliseconds, so that sums of a few cannot
/// overflow. Even nanoseconds that were taken for milliseconds fit.
const FARTHEST_TIME: u64 = 1 << 62;
pub(crate) const LONGEST_SPAN: i64 = 1 << 58;

#[inline]
pub(super) fn is_usable(time: Timestamp) -> bool {
    time.as_millis().unsigned_abs() < FARTHEST_TIME
}

#[inline]
pub(super) fn event_time<K>(ctx: &KeyedContext<'_, K>) -> Result<i64> {
    #[cold]
    fn unusable(time: Option<Timestamp>) -> Error {
        match time {
            None => {
                "a record has no event time; call assign_timestamps before this operator".into()
            }
            Some(time) => format!("the event time {time} is too far from 1970").into(),
        }
    }

    let time = ctx.timestamp().filter(|&time| is_usable(time));
    time.map(Timestamp::as_millis).ok_or_else(|| unusable(ctx.timestamp()))
}

pub(super) struct LateRecords<T> {
    tag: Option<OutputTag<T>>,
    dropped: Counter,
}

impl<T: 'static> LateRecords<T> {
    pub(super) fn new(ctx: &RuntimeContext, tag: Option<OutputTag<T>>) -> Self {
        Self { tag, dropped: ctx.built_in().counter("numLateRecordsDropped") }
    }

    /// Returns when the record is due, which is never.
    #[cold]
    pub(super) fn divert<U: 'static>(&self, record: T, out: &mut Collector<U>) -> Option<i64> {
        match self.tag {
            Some(tag) => out.side(tag, record),
            None => self.dropped.inc(),
        }
        None
    }
}

const NEVER: i64 = i64::MAX;

/// A key's state, and the time of its one timer. It is dropped when it has no timer.
#[derive(Serialize, Deserialize)]
pub(super) struct Scheduled<S> {
    pub(super) state: S,
    due: i64,
}

impl<S: Default> Default for Scheduled<S> {
    fn default() -> Self {
        Self { state: S::default(), due: NEVER }
    }
}

impl<S: Data> Scheduled<S> {
    /// `glance` reads what handling a record will.
    pub(super) fn open<K>(
        ctx: &mut KeyedRuntimeContext<K>,
        name: &str,
        glance: impl Fn(&S) -> usize + 'static,
    ) -> Result<ValueState<Self>> {
        let glance = move |all: &Self| glance(&all.state) ^ all.due as usize;
        Ok(ctx.value_state(name)?.warm_with(&mut ctx.store, glance))
    }

    /// Moves the timer, if `due` is earlier.
    #[inline]
    pub(super) fn advance(&mut self, due: Option<i64>) -> TimerMove {
        let from = self.due;
        self.due = due.map_or(from, |due| due.min(from));
        TimerMove { from, to: self.due }
    }

    /// Sets the next timer, now that the last one has fired.
    #[inline]
    pub(super) fn fired(&mut self, due: Option<i64>) -> TimerMove {
        self.due = NEVER;
        self.advance(due)
    }
}

/// It is applied once the state is no longer borrowed from the context.
#[must_use]
pub(super) struct TimerMove {
    from: i64,
    to: i64,
}

impl TimerMove {
    #[inline(always)]
    pub(super) fn apply<S: Data, K>(
        self,
        state: ValueState<Scheduled<S>>,
        domain: TimeDomain,
        ctx: &mut KeyedContext<'_, K>,
    ) {
        if self.to == NEVER {
            state.clear(ctx);
        } else if self.to != self.from {
            if self.from != NEVER {
                ctx.store.remove_timer(domain, self.from.into(), ctx.slot);
            }
            ctx.store.add_timer(domain, self.to.into(), ctx.slot);
        }
    }
}
