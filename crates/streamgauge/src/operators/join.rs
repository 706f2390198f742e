//! Pairs the records of two streams whose event times are close, as a keyed function.

use std::ops::RangeInclusive;

use either::Either;
use serde::{Deserialize, Serialize};

use super::event_time::{LateRecords, Scheduled, event_time};
use super::{ErrorPolicy, Timing};
use crate::state::Timeline;
use crate::{
    Collector, Data, JoinFunction, KeyedContext, KeyedProcessFunction, KeyedRuntimeContext,
    OutputTag, Result, TimeDomain, Timer, ValueState,
};

/// Records by their time, and then by their order of arrival.
type Buffer<T> = Timeline<T, (i64, u64)>;

#[derive(Serialize, Deserialize)]
struct Buffers<A, B> {
    left: Buffer<A>,
    right: Buffer<B>,
    arrivals: u64,
}

impl<A, B> Default for Buffers<A, B> {
    fn default() -> Self {
        Self { left: Buffer::default(), right: Buffer::default(), arrivals: 0 }
    }
}

/// What is the same for both inputs.
struct Side<T> {
    /// How much later than one of its records a partner may be.
    reach: RangeInclusive<i64>,
    late: LateRecords<T>,
}

impl<T: 'static> Side<T> {
    /// Pairs a record with those of the other side, and keeps it for those to come. Returns when
    /// it can be dropped.
    fn add<Other, U: 'static>(
        &self,
        (record, place): (T, (i64, u64)),
        watermark: i64,
        (own, others): (&mut Buffer<T>, &Buffer<Other>),
        out: &mut Collector<U>,
        mut pair: impl FnMut(&T, &Other, &mut Collector<U>) -> Result<()>,
    ) -> Result<Option<i64>> {
        let (time, _) = place;
        if time <= watermark {
            return Ok(self.late.divert(record, out));
        }
        let (earliest, latest) = (time + self.reach.start(), time + self.reach.end());
        for ((other_time, _), other) in others.within((earliest, 0)..=(latest, u64::MAX)) {
            out.set_time(Some(time.max(other_time).into()));
            pair(&record, other, out)?;
        }
        Ok((latest > watermark).then(|| {
            own.insert(place, record);
            latest
        }))
    }

    /// Drops the records whose partners would now be late, and returns when the next is due.
    fn sweep(&self, own: &mut Buffer<T>, watermark: i64) -> Option<i64> {
        let until = watermark.saturating_sub(*self.reach.end());
        while own.pop_until((until, u64::MAX)).is_some() {}
        own.first().map(|((time, _), _)| time + self.reach.end())
    }
}

pub(crate) struct Join<A, B, F> {
    left: Side<A>,
    right: Side<B>,
    state: ValueState<Scheduled<Buffers<A, B>>>,
    function: F,
    errors: ErrorPolicy,
}

impl<A: Data, B: Data, F> Join<A, B, F> {
    /// As in Flink, a record at the very time of the watermark is still joined.
    pub(crate) const TIMING: Timing = Timing { watermark_lag: 1, windows: None };

    pub(crate) fn open<K>(
        ctx: &mut KeyedRuntimeContext<K>,
        (lower, upper): (i64, i64),
        (late_left, late_right): (Option<OutputTag<A>>, Option<OutputTag<B>>),
        function: F,
    ) -> Result<Self> {
        Ok(Self {
            left: Side { reach: lower..=upper, late: LateRecords::new(ctx, late_left) },
            right: Side { reach: -upper..=-lower, late: LateRecords::new(ctx, late_right) },
            state: Scheduled::open(ctx, "buffers", |all: &Buffers<A, B>| {
                all.left.glance() ^ all.right.glance()
            })?,
            function,
            errors: ErrorPolicy::of(ctx),
        })
    }
}

impl<K, A: Data, B: Data, F: JoinFunction<A, B>> KeyedProcessFunction<K, Either<A, B>>
    for Join<A, B, F>
{
    type Out = F::Out;

    #[inline]
    fn process_element(
        &mut self,
        record: Either<A, B>,
        ctx: &mut KeyedContext<'_, K>,
        out: &mut Collector<F::Out>,
    ) -> Result<()> {
        let (time, watermark) = (event_time(ctx)?, ctx.watermark().as_millis());
        let scheduled = self.state.or_default(ctx);
        let Buffers { left, right, arrivals } = &mut scheduled.state;
        *arrivals += 1;
        let mut pair = |a: &A, b: &B, out: &mut Collector<F::Out>| {
            self.function.join(a, b, out).or_else(|error| self.errors.handle(error))
        };
        let due = match record {
            Either::Left(a) => {
                self.left.add((a, (time, *arrivals)), watermark, (left, right), out, pair)?
            }
            Either::Right(b) => {
                let pair = |b: &B, a: &A, out: &mut Collector<F::Out>| pair(a, b, out);
                self.right.add((b, (time, *arrivals)), watermark, (right, left), out, pair)?
            }
        };
        scheduled.advance(due).apply(self.state, TimeDomain::Event, ctx);
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        ctx: &mut KeyedContext<'_, K>,
        _: &mut Collector<F::Out>,
    ) -> Result<()> {
        let watermark = ctx.watermark().as_millis();
        let scheduled = self.state.or_default(ctx);
        let Buffers { left, right, .. } = &mut scheduled.state;
        let due =
            self.left.sweep(left, watermark).into_iter().chain(self.right.sweep(right, watermark));
        scheduled.fired(due.min()).apply(self.state, TimeDomain::Event, ctx);
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.function.close()
    }
}
