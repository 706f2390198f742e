//! A keyed stream in windows, and what can be made of them.

use std::convert::identity;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use streamgauge_metrics::accumulators::Accumulator;

use super::windows::{Shape, span};
use crate::chain::Operator;
use crate::operators::windows::{
    Aggregate, Combiner, Fold, Gather, KeyedWindows, Layout, Reduce, Sessions, Slices, Windowing,
};
use crate::operators::{Emitting, KeyedProcess};
use crate::{
    Collector, Data, DataStream, Key, KeyedStream, OutputTag, ProcessFunction, Result,
    RuntimeContext, TimeDomain, Timestamp, Windows,
};

/// The result of one key in one window. Its event time is the window's last millisecond.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Windowed<K, V> {
    /// The window's first millisecond.
    pub start: Timestamp,
    /// The millisecond after its last.
    pub end: Timestamp,
    /// The key.
    pub key: K,
    /// The result.
    pub value: V,
    /// Whether the window was cut short: the job was stopped before the watermark had passed it,
    /// or, in processing time, the input ended before it did.
    pub partial: bool,
    /// Whether a record caused it that came after the window's end, within the allowed lateness.
    /// It covers the whole window, and replaces any earlier result.
    pub late: bool,
}

impl<K, V> Windowed<K, V> {
    /// The same window with another result.
    #[inline]
    pub fn map<U>(self, f: impl FnOnce(V) -> U) -> Windowed<K, U> {
        let Self { start, end, key, value, partial, late } = self;
        Windowed { start, end, key, value: f(value), partial, late }
    }
}

/// A keyed stream in windows. A window without records gives no result.
///
/// A record is late if the watermark has passed the end of all its windows by the allowed lateness.
/// It is then dropped and counted in `numLateRecordsDropped`, unless it has a side output to go to.
#[must_use = "windows do nothing until they are given a function"]
pub struct WindowedStream<K, T> {
    stream: KeyedStream<K, T>,
    windows: Windows,
    lateness: Duration,
    late_tag: Option<OutputTag<T>>,
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Groups each key's records into [`Tumbling`](crate::Tumbling), [`Sliding`](crate::Sliding) or
    /// [`Session`](crate::Session) windows.
    pub fn window(self, windows: impl Into<Windows>) -> WindowedStream<K, T> {
        WindowedStream {
            stream: self,
            windows: windows.into(),
            lateness: Duration::ZERO,
            late_tag: None,
        }
    }
}

impl<K: Key, T: Data> WindowedStream<K, T> {
    /// Keeps each window for this long after its end. A record that comes for it in that time gives
    /// a new result at once, marked as [`late`](Windowed::late). In processing time none can.
    pub fn allowed_lateness(self, lateness: Duration) -> Self {
        Self { lateness, ..self }
    }

    /// Sends late records to the side output `tag` of the stream of results.
    pub fn side_output_late_data(self, tag: OutputTag<T>) -> Self {
        Self { late_tag: Some(tag), ..self }
    }

    /// Adds what `pick` takes from each record to an accumulator for its key and window, which
    /// starts as `empty()`.
    pub fn aggregate<A: Accumulator>(
        self,
        empty: impl Fn() -> A + Send + Sync + 'static,
        pick: impl Fn(T) -> A::In + Send + Sync + 'static,
    ) -> DataStream<Windowed<K, A::Out>> {
        self.fold(Aggregate(Arc::new((empty, pick))), |_| Ok(Value))
    }

    /// Combines the records of a window two at a time. `combine` must be associative, since sliding
    /// and session windows are put together from parts.
    pub fn reduce(
        self,
        combine: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> DataStream<Windowed<K, T>>
    where
        T: Clone,
    {
        let unwrap = Arc::new(|window: Windowed<K, Option<(T,)>>, out: &mut Collector<_>| {
            out.collect(window.map(|reduced| reduced.expect("a window has a record").0));
        });
        self.fold(Reduce(Arc::new(combine)), move |_| {
            Ok(Emitting(Arc::clone(&unwrap), PhantomData))
        })
    }

    /// Keeps all the records of a window, and calls `f` with them.
    pub fn apply<U: 'static>(
        self,
        f: impl Fn(Windowed<K, Vec<T>>, &mut Collector<U>) + Send + Sync + 'static,
    ) -> DataStream<U>
    where
        T: Clone,
    {
        let f = Arc::new(f);
        self.process(move |_| Ok(Emitting(Arc::clone(&f), PhantomData)))
    }

    /// The same, with the function that `open` builds for each subtask.
    pub fn process<F: ProcessFunction<Windowed<K, Vec<T>>>>(
        self,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out>
    where
        T: Clone,
    {
        self.fold(Gather, open)
    }

    fn fold<D: Fold<T>, F: ProcessFunction<Windowed<K, D::Acc>>>(
        self,
        fold: D,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        let is_late_possible = self.windows.domain() == TimeDomain::Event;
        let lateness = span("allowed lateness", self.lateness, 0);
        let checked = self.windows.shape().and_then(|shape| Ok((shape, lateness?)));
        let (shape, lateness) = checked.unwrap_or_else(|mistake| {
            self.stream.stream.env.note_mistake(mistake);
            (Shape::Gap(1), 0)
        });
        let lateness = if is_late_possible { lateness } else { 0 };
        match shape {
            Shape::Grid(grid) => {
                self.lay_out(move || Slices::new(fold.clone(), grid, lateness), open, Combiner::new)
            }
            Shape::Gap(gap) => {
                self.lay_out(move || Sessions { fold: fold.clone(), gap, lateness }, open, identity)
            }
        }
    }

    fn lay_out<
        L: Layout<T>,
        F: ProcessFunction<Windowed<K, L::Acc>>,
        O: Operator<In = T, Out = F::Out>,
    >(
        self,
        layout: impl Fn() -> L + Send + Sync + 'static,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
        wrap: fn(KeyedWindows<K, T, L, F>) -> O,
    ) -> DataStream<F::Out> {
        let Self { stream: KeyedStream { stream, keying }, windows, late_tag, .. } = self;
        let (domain, timing) = (windows.domain(), Windowing::<T, L, F>::timing(windows.domain()));
        stream.transform(&windows.name(), move |ctx| {
            let keyed = KeyedProcess::open(ctx, Arc::clone(&keying), timing, |ctx| {
                let function = open(ctx)?;
                Windowing::open(ctx, layout(), domain, late_tag, function)
            });
            keyed.map(wrap)
        })
    }
}

/// Gives the value of each window's accumulator.
struct Value;

impl<K: 'static, A: Accumulator> ProcessFunction<Windowed<K, A>> for Value {
    type Out = Windowed<K, A::Out>;

    #[inline]
    fn process_element(
        &mut self,
        window: Windowed<K, A>,
        out: &mut Collector<Self::Out>,
    ) -> Result<()> {
        if window.value.overflowed() {
            return Err(format!("the result of the window from {} overflowed", window.start).into());
        }
        out.collect(window.map(|accumulator| accumulator.value()));
        Ok(())
    }
}
