//! Pairs of records that have the same key and are close in event time.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use either::Either;

use crate::operators::{Join, LONGEST_SPAN};
use crate::{Collector, Data, DataStream, Key, KeyedStream, OutputTag, Result, RuntimeContext};

/// Emits any number of records for each pair of a join.
pub trait JoinFunction<Left, Right>: 'static {
    /// The records of the main output. They have the later of the pair's two event times.
    type Out: 'static;

    /// Handles one pair.
    fn join(&mut self, left: &Left, right: &Right, out: &mut Collector<Self::Out>) -> Result<()>;

    /// As [`MapFunction::close`](crate::MapFunction::close).
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

struct Pairing<F>(Arc<F>);

impl<A, B, U: 'static, F: Fn(&A, &B) -> U + 'static> JoinFunction<A, B> for Pairing<F> {
    type Out = U;

    #[inline]
    fn join(&mut self, left: &A, right: &B, out: &mut Collector<U>) -> Result<()> {
        out.collect(self.0(left, right));
        Ok(())
    }
}

/// Two keyed streams, joined in event time.
///
/// A record is kept until the watermark has passed all its possible partners. One that is behind
/// the watermark itself is late: it is dropped and counted in `numLateRecordsDropped`, unless it has
/// a side output to go to.
#[must_use = "a join does nothing until it is given a function"]
pub struct IntervalJoin<K, A, B> {
    streams: KeyedStream<K, Either<A, B>>,
    bounds: (i64, i64),
    late_tags: (Option<OutputTag<A>>, Option<OutputTag<B>>),
}

impl<K: Key, A: Data> KeyedStream<K, A> {
    /// Pairs each record with every record of `right` that has its key and is later than it by a
    /// number of milliseconds within `later_by`. So `-2000..=1000` reaches from two seconds before
    /// to one second after.
    pub fn interval_join<B: Data>(
        self,
        right: KeyedStream<K, B>,
        later_by: impl RangeBounds<i64>,
    ) -> IntervalJoin<K, A, B> {
        let included = |bound: Bound<&i64>, inwards: i64| match bound {
            Bound::Included(&millis) => Some(millis.clamp(-LONGEST_SPAN, LONGEST_SPAN)),
            Bound::Excluded(&millis) => Some(millis.clamp(-LONGEST_SPAN, LONGEST_SPAN) + inwards),
            Bound::Unbounded => None,
        };
        let bounds = included(later_by.start_bound(), 1).zip(included(later_by.end_bound(), -1));
        let bounds = bounds.filter(|(lower, upper)| lower <= upper).unwrap_or_else(|| {
            let mistake = "an interval join needs a range with two ends that is not empty, such as -2000..=1000";
            self.stream.env.note_mistake(mistake.into());
            (0, 0)
        });
        IntervalJoin { streams: self.connect(right).0, bounds, late_tags: (None, None) }
    }
}

impl<K: Key, A: Data, B: Data> IntervalJoin<K, A, B> {
    /// Sends the left stream's late records to the side output `tag` of the joined stream.
    pub fn side_output_left_late_data(mut self, tag: OutputTag<A>) -> Self {
        self.late_tags.0 = Some(tag);
        self
    }

    /// The same, for the right stream.
    pub fn side_output_right_late_data(mut self, tag: OutputTag<B>) -> Self {
        self.late_tags.1 = Some(tag);
        self
    }

    /// Turns each pair into a record, which has the later of their two event times.
    pub fn map<U: 'static>(self, f: impl Fn(&A, &B) -> U + Send + Sync + 'static) -> DataStream<U> {
        let f = Arc::new(f);
        self.process(move |_| Ok(Pairing(Arc::clone(&f))))
    }

    /// Gives each pair to the function that `open` builds for each subtask.
    pub fn process<F: JoinFunction<A, B>>(
        self,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        let Self { streams, bounds, late_tags } = self;
        streams.built_in("Interval Join", Join::<A, B, F>::TIMING, move |ctx| {
            let function = open(ctx)?;
            Join::open(ctx, bounds, late_tags, function)
        })
    }
}
