//! Windows, as a keyed function: each key has one state and one timer.
//!
//! A [`Layout`] keeps a key's windows and says when it next needs attention. A [`Fold`] says what
//! becomes of their records. Neither knows whether it goes by event time or by processing time.

mod combiner;
mod fold;
mod grid;
mod sessions;
mod slices;
mod stacks;

pub(crate) use self::combiner::Combiner;
use self::fold::Part;
pub(crate) use self::fold::{Aggregate, Fold, Gather, Reduce};
pub(crate) use self::grid::Grid;
use self::grid::Slice;
pub(crate) use self::sessions::Sessions;
pub(crate) use self::slices::Slices;
use super::event_time::{LateRecords, Scheduled, event_time};
use super::{ErrorPolicy, KeyedProcess, Timing};
use crate::chain::Parked;
use crate::state::Store;
use crate::{
    Collector, Data, Key, KeyedContext, KeyedProcessFunction, KeyedRuntimeContext, OutputTag,
    ProcessFunction, Result, TimeDomain, Timer, Timestamp, ValueState, Windowed,
};

/// The contents of the window from `first` to `last`, both included.
pub(crate) struct Fired<A> {
    first: i64,
    last: i64,
    contents: Part<A>,
}

impl<A> Fired<A> {
    #[inline]
    fn of<K>(self, key: K) -> Windowed<K, A> {
        let (start, end) = (self.first.into(), (self.last + 1).into());
        Windowed { start, end, key, value: self.contents.acc, partial: false, late: false }
    }
}

/// What became of a record.
pub(crate) enum Added<T> {
    /// The key needs attention once time has come this far.
    Due(i64),
    /// All its windows are gone.
    Late(T),
    /// It falls between two windows.
    Between,
}

pub(crate) trait Layout<T>: 'static {
    type Acc;
    type State: Data + Default;
    /// By how many milliseconds it holds back watermarks.
    const WATERMARK_LAG: i64;

    /// That of its state. Windows that cannot take over each other's have different ones.
    fn name(&self) -> String;

    /// Reads what adding a record will, to bring it into the cache.
    fn glance(state: &Self::State) -> usize;

    /// Time has come up to `progress`, and all that was due until then has been fired. Windows that
    /// the record changes after their end go to `late`.
    fn add(
        &mut self,
        state: &mut Self::State,
        arrival: Arrival<T>,
        progress: i64,
        late: impl FnMut(Fired<Self::Acc>),
    ) -> Added<T>;

    /// Gives the window that ends at `now`, if any, and when the key is due next if anything is left.
    fn fire(
        &mut self,
        state: &mut Self::State,
        now: i64,
    ) -> (Option<Fired<Self::Acc>>, Option<i64>);
}

pub(crate) struct Arrival<T> {
    record: T,
    time: i64,
    origin: Parked,
}

pub(crate) type KeyedWindows<K, T, L, F> = KeyedProcess<K, T, Windowing<T, L, F>>;

pub(crate) struct Windowing<T, L: Layout<T>, F> {
    layout: L,
    domain: TimeDomain,
    state: ValueState<Scheduled<L::State>>,
    late: LateRecords<T>,
    function: F,
    errors: ErrorPolicy,
}

impl<T: 'static, L: Layout<T>, F> Windowing<T, L, F> {
    pub(crate) fn timing(domain: TimeDomain) -> Timing {
        let watermark_lag = if domain == TimeDomain::Event { L::WATERMARK_LAG } else { 0 };
        Timing { watermark_lag, windows: Some(domain) }
    }

    pub(crate) fn open<K>(
        ctx: &mut KeyedRuntimeContext<K>,
        layout: L,
        domain: TimeDomain,
        late_tag: Option<OutputTag<T>>,
        function: F,
    ) -> Result<Self> {
        Ok(Self {
            state: Scheduled::open(
                ctx,
                &format!("{} in {domain:?} time", layout.name()).to_lowercase(),
                L::glance,
            )?,
            layout,
            domain,
            late: LateRecords::new(ctx, late_tag),
            function,
            errors: ErrorPolicy::of(ctx),
        })
    }

    /// A millisecond of processing time is complete only once the clock shows the next.
    fn timer_delay(&self) -> i64 {
        i64::from(self.domain == TimeDomain::Processing)
    }

    /// The last millisecond that is complete.
    #[inline]
    fn progress(&self, store: &Store) -> i64 {
        match self.domain {
            TimeDomain::Event => store.watermark.as_millis(),
            TimeDomain::Processing => store.processing_time.millis_since(1.into()),
        }
    }

    #[inline]
    fn emit_on_time<K>(
        &mut self,
        key: K,
        window: Fired<L::Acc>,
        store: &Store,
        out: &mut Collector<F::Out>,
    ) -> Result<()>
    where
        F: ProcessFunction<Windowed<K, L::Acc>>,
    {
        out.inherit(window.contents.oldest.release(store.released_at));
        let partial = Timestamp::from(window.last) > store.complete_until;
        self.emit(Windowed { partial, ..window.of(key) }, out)
    }

    #[inline]
    fn emit<K>(&mut self, window: Windowed<K, L::Acc>, out: &mut Collector<F::Out>) -> Result<()>
    where
        F: ProcessFunction<Windowed<K, L::Acc>>,
    {
        out.set_time(Some((window.end.as_millis() - 1).into()));
        self.function.process_element(window, out).or_else(|error| self.errors.handle(error))
    }
}

impl<T: 'static, D: Fold<T>, F> Windowing<T, Slices<D>, F> {
    fn add_part<K>(&mut self, slice: Slice, part: Part<D::Acc>, ctx: &mut KeyedContext<'_, K>) {
        let scheduled = self.state.or_default(ctx);
        self.layout.add_part(&mut scheduled.state, slice.first, part);
        let due = slice.first_window + self.timer_delay();
        scheduled.advance(Some(due)).apply(self.state, self.domain, ctx);
    }
}

impl<K: Key, T: 'static, L: Layout<T>, F> KeyedProcessFunction<K, T> for Windowing<T, L, F>
where
    F: ProcessFunction<Windowed<K, L::Acc>>,
{
    type Out = F::Out;

    #[inline]
    fn process_element(
        &mut self,
        record: T,
        ctx: &mut KeyedContext<'_, K>,
        out: &mut Collector<F::Out>,
    ) -> Result<()> {
        let time = match self.domain {
            TimeDomain::Event => event_time(ctx)?,
            TimeDomain::Processing => ctx.store.now.as_millis(),
        };
        let progress = self.progress(ctx.store);
        let (arrival, mut updates) =
            (Arrival { record, time, origin: ctx.store.origin }, Vec::new());
        let scheduled = self.state.or_default(ctx);
        let due = match self
            .layout
            .add(&mut scheduled.state, arrival, progress, |window| updates.push(window))
        {
            Added::Due(due) => Some(due + self.timer_delay()),
            Added::Late(record) => self.late.divert(record, out),
            Added::Between => None,
        };
        scheduled.advance(due).apply(self.state, self.domain, ctx);
        let late = |window: Fired<_>| Windowed { late: true, ..window.of(ctx.key().clone()) };
        updates.into_iter().map(late).try_for_each(|window| self.emit(window, out))
    }

    #[inline]
    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<'_, K>,
        out: &mut Collector<F::Out>,
    ) -> Result<()> {
        let (scheduled, delay) = (self.state.or_default(ctx), self.timer_delay());
        let (window, due) = self.layout.fire(&mut scheduled.state, timer.time.as_millis() - delay);
        scheduled.fired(due.map(|due| due + delay)).apply(self.state, self.domain, ctx);
        window.map_or(Ok(()), |window| self.emit_on_time(ctx.key().clone(), window, ctx.store, out))
    }

    fn close(&mut self) -> Result<()> {
        self.function.close()
    }
}
