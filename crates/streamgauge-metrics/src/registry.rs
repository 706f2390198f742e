//! The list of all series, and the snapshots taken from it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use crate::accumulators::AccumulatorBoard;
use crate::callback::{self, Callback};
use crate::clock::epoch_ms;
use crate::{
    Clock, GroupPath, Level, MetricGroup, Part, Probe, Sample, Scope, SharedCounter, Snapshot,
    Value,
};

/// How many series users may register before new ones fold into overflow series.
pub const DEFAULT_SERIES_LIMIT: usize = 250_000;

pub(crate) enum Origin {
    Probe(Arc<dyn Probe>),
    Callback(Arc<Callback>),
}

pub(crate) struct Series {
    pub(crate) group: Arc<GroupPath>,
    pub(crate) name: Arc<str>,
    pub(crate) origin: Origin,
    pub(crate) closed: AtomicBool,
}

/// The open series. Readers share one list for as long as none comes or goes.
#[derive(Default)]
struct Listed {
    series: Vec<Arc<Series>>,
    /// Those of the series that have one, in the same order.
    callbacks: Arc<[Arc<Callback>]>,
}

/// Owns a set of metrics and accumulators. Clones share it; two registries share nothing.
#[derive(Clone)]
pub struct Registry(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) clock: Clock,
    pub(crate) limit: usize,
    pub(crate) user_series: AtomicUsize,
    pub(crate) user_groups: AtomicUsize,
    pub(crate) name_clashes: SharedCounter,
    pub(crate) overflows: SharedCounter,
    /// New series wait here, so that registering never waits for a reader.
    arrivals: Mutex<Vec<Arc<Series>>>,
    /// Whether a series has been closed since the list was last made.
    pub(crate) departures: AtomicBool,
    listed: Mutex<Arc<Listed>>,
    calling_back: Mutex<()>,
    accumulators: AccumulatorBoard,
    accumulator_gauges: Mutex<Option<Arc<GroupPath>>>,
}

impl Default for Registry {
    fn default() -> Self {
        Self::new(Clock::default(), DEFAULT_SERIES_LIMIT)
    }
}

impl Registry {
    /// A registry that tells time by `clock` and holds about `series_limit` of users' series.
    pub fn new(clock: Clock, series_limit: usize) -> Self {
        Self(Arc::new(Shared {
            clock,
            limit: series_limit,
            user_series: AtomicUsize::new(0),
            user_groups: AtomicUsize::new(0),
            name_clashes: SharedCounter::default(),
            overflows: SharedCounter::default(),
            arrivals: Mutex::default(),
            departures: AtomicBool::new(false),
            listed: Mutex::default(),
            calling_back: Mutex::default(),
            accumulators: AccumulatorBoard::default(),
            accumulator_gauges: Mutex::default(),
        }))
    }

    /// A new root group for the calling thread. Its series outlive the handle, until it is closed.
    pub fn group(&self, scope: Scope) -> MetricGroup {
        MetricGroup::root(self.clone(), scope)
    }

    /// The accumulators that snapshots include.
    pub fn accumulators(&self) -> &AccumulatorBoard {
        &self.0.accumulators
    }

    /// Also shows each numeric accumulator as a gauge in the group `accumulators` of `scope`.
    pub fn export_accumulators(&self, scope: Scope) {
        let parts = vec![Part { name: "accumulators".into(), value: None }];
        let group = GroupPath { scope: Arc::new(scope), parts };
        *self.0.accumulator_gauges.lock() = Some(Arc::new(group));
    }

    /// Registers the registry's own counters in `group`.
    pub fn export_health(&self, group: &MetricGroup) {
        group.probe("numNameClashes", self.0.name_clashes.probe());
        group.probe("numOverflows", self.0.overflows.probe());
    }

    pub(crate) fn add(&self, series: Arc<Series>) {
        let mut arrivals = self.0.arrivals.lock();
        if arrivals.len() == arrivals.capacity() {
            // Series may come and go faster than anyone reads them.
            arrivals.retain(|series| !series.closed.load(Relaxed));
            let open = arrivals.len();
            arrivals.reserve(open);
        }
        arrivals.push(series);
    }

    fn listed(&self) -> Arc<Listed> {
        let mut listed = self.0.listed.lock();
        let arrivals = std::mem::take(&mut *self.0.arrivals.lock());
        if self.0.departures.swap(false, Acquire) || !arrivals.is_empty() {
            let all = listed.series.iter().cloned().chain(arrivals);
            let series: Vec<_> = all.filter(|series| !series.closed.load(Relaxed)).collect();
            let callbacks = series.iter().filter_map(|series| match &series.origin {
                Origin::Callback(callback) => Some(Arc::clone(callback)),
                Origin::Probe(_) => None,
            });
            *listed = Arc::new(Listed { callbacks: callbacks.collect(), series });
        }
        Arc::clone(&listed)
    }

    /// Removes the series of all tasks and operators, whose threads must have ended. Users' series
    /// are taken to be among them, so they count towards the limit no more.
    pub fn retire_tasks(&self) {
        let of_task = |series: &&Arc<Series>| {
            matches!(series.group.scope.level(), Level::Task | Level::Operator)
        };
        self.listed()
            .series
            .iter()
            .filter(of_task)
            .for_each(|series| series.closed.store(true, Relaxed));
        self.0.departures.store(true, Release);
        self.0.user_series.store(0, Relaxed);
        self.0.user_groups.store(0, Relaxed);
    }

    /// Lets meters and histograms note where they stand. A [`Sampler`](crate::Sampler) calls this
    /// every second; with a manual clock, call it as you advance.
    pub fn sample(&self) {
        let (listed, now) = (self.listed(), self.0.clock.now());
        for series in &listed.series {
            if let Origin::Probe(probe) = &series.origin {
                probe.sample(now);
            }
        }
    }

    /// Reads every metric and accumulator.
    pub fn snapshot(&self) -> Snapshot {
        let Listed { series, callbacks } = &*self.listed();
        let mut called = {
            let _alone = self.0.calling_back.lock();
            callback::read_all(Arc::clone(callbacks)).into_iter()
        };
        let now = self.0.clock.now();
        let mut metrics = Vec::with_capacity(series.len());
        metrics.extend(series.iter().filter_map(|series| {
            let value = match &series.origin {
                Origin::Probe(probe) => probe.read(now),
                Origin::Callback(_) => called.next().flatten(),
            }?;
            Some(Sample { group: Arc::clone(&series.group), name: Arc::clone(&series.name), value })
        }));

        let accumulators = self.0.accumulators.merged().values();
        if let Some(group) = &*self.0.accumulator_gauges.lock() {
            metrics.extend(accumulators.iter().filter_map(|(name, value)| {
                let value = Value::gauge(value.reading())?;
                Some(Sample { group: Arc::clone(group), name: name.as_str().into(), value })
            }));
        }
        Snapshot { taken_at_ms: epoch_ms(), metrics, accumulators }
    }
}
