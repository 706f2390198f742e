//! The tree in which one thread registers its metrics.
//!
//! The tree belongs to that thread, so looking up a group or a metric takes no lock. Only a new
//! series is handed to the registry.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use foldhash::HashMap;

use crate::callback::Callback;
use crate::registry::{Origin, Series};
use crate::{
    Counter, FractionalHistogram, Gauge, GroupPath, Histogram, Meter, Part, Probe, Reading,
    Registry, Scope, SharedCounter, Statistics, Value,
};

/// Stands for every label value, group name or metric name that came after the series limit.
pub const OVERFLOW: &str = "__overflow__";

/// Room past the limit for the series of overflow groups, so that they keep their names.
const RESERVE: usize = 1_000;
/// Groups take memory even when empty, so they are limited too, at this many per series.
const GROUPS_PER_SERIES: usize = 4;

/// A place to register metrics, as in Flink.
///
/// Registering cannot fail. Asking again for a name and kind gives the same instrument. Another
/// kind under a name that is taken is exported as `name_2`. Past the registry's series limit, new
/// label values and names fold into [`OVERFLOW`], so totals stay right and memory stays bounded.
#[derive(Clone)]
pub struct MetricGroup {
    node: Rc<Node>,
    built_in: bool,
}

struct Node {
    registry: Registry,
    path: Arc<GroupPath>,
    parent: Weak<Node>,
    /// Whether it counts towards the limit.
    counted: bool,
    in_overflow: bool,
    closed: Cell<bool>,
    children: RefCell<HashMap<Part, Rc<Node>>>,
    metrics: RefCell<HashMap<Arc<str>, Entry>>,
}

struct Entry {
    kind: Kind,
    built_in: bool,
    handle: Box<dyn Any>,
    series: Arc<Series>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Counter,
    SharedCounter,
    Gauge,
    Meter,
    Histogram,
    FractionalHistogram,
    LastN,
    GaugeFn,
    HistogramFn,
    Probe,
}

impl Kind {
    /// These have no handle to give out again, so a newer one replaces the older.
    fn replaces(self) -> bool {
        matches!(self, Self::GaugeFn | Self::HistogramFn | Self::Probe)
    }
}

impl MetricGroup {
    pub(crate) fn root(registry: Registry, scope: Scope) -> Self {
        let path = GroupPath { scope: Arc::new(scope), parts: Vec::new() };
        Self { node: Node::new(registry, path, Weak::new(), false), built_in: false }
    }

    /// The same group, for the metrics of an engine rather than of its users. They are exempt from
    /// the series limit, and a user who picks the same name gets a series of their own.
    pub fn built_in(&self) -> Self {
        Self { node: Rc::clone(&self.node), built_in: true }
    }

    /// The subgroup `name`.
    pub fn add_group(&self, name: &str) -> Self {
        self.child(Part { name: name.into(), value: None })
    }

    /// The subgroup in which the variable `key` has this value: Flink's `addGroup(key, value)`.
    /// Prometheus shows it as a label.
    pub fn add_label(&self, key: &str, value: impl std::fmt::Display) -> Self {
        self.child(Part { name: key.into(), value: Some(value.to_string().into()) })
    }

    /// A total that only rises.
    pub fn counter(&self, name: &str) -> Counter {
        self.instrument(name, Kind::Counter, |_| Counter::default().with_probe())
    }

    /// Shows an existing counter under another name too.
    pub fn counter_of(&self, name: &str, counter: &Counter) {
        self.instrument(name, Kind::Counter, |_| counter.clone().with_probe());
    }

    /// A total that other threads can raise too.
    pub fn shared_counter(&self, name: &str) -> SharedCounter {
        self.instrument(name, Kind::SharedCounter, |_| SharedCounter::with_probe())
    }

    /// A number to set.
    pub fn gauge(&self, name: &str) -> Gauge {
        self.instrument(name, Kind::Gauge, |_| Gauge::with_probe())
    }

    /// A value that is asked for at each snapshot, on another thread. If `read` panics, or takes
    /// over 250 ms, only this value is missing from the snapshot.
    pub fn gauge_fn<R: Into<Reading>>(
        &self,
        name: &str,
        read: impl Fn() -> R + Send + Sync + 'static,
    ) {
        self.callback(name, Kind::GaugeFn, move || Value::gauge(read()));
    }

    /// A count of events and their rate.
    pub fn meter(&self, name: &str) -> Meter {
        self.meter_of(name, &Counter::default())
    }

    /// The rate of an existing counter.
    pub fn meter_of(&self, name: &str, counter: &Counter) -> Meter {
        self.instrument(name, Kind::Meter, |now| Meter::with_probe(counter.clone(), now))
    }

    /// A histogram whose quantiles cover the last minute, to within 1%.
    pub fn histogram(&self, name: &str) -> Histogram {
        self.instrument(name, Kind::Histogram, Histogram::bucketed)
    }

    /// The same, for values that need not be whole.
    pub fn fractional_histogram(&self, name: &str) -> FractionalHistogram {
        self.instrument(name, Kind::FractionalHistogram, FractionalHistogram::with_probe)
    }

    /// A histogram of exactly the last `n` values, which gives the same figures as Flink's
    /// `DescriptiveStatisticsHistogram(n)`.
    pub fn histogram_of_last(&self, name: &str, n: usize) -> Histogram {
        self.instrument(name, Kind::LastN, |_| Histogram::last(n))
    }

    /// A histogram of your own, which is asked for its figures as [`gauge_fn`](Self::gauge_fn) is.
    pub fn histogram_fn(&self, name: &str, read: impl Fn() -> Statistics + Send + Sync + 'static) {
        let read = move || Some(Value::Histogram(Box::new(read().into())));
        self.callback(name, Kind::HistogramFn, read);
    }

    /// A metric of any kind that readers call directly.
    pub fn probe(&self, name: &str, probe: Arc<dyn Probe>) {
        self.instrument(name, Kind::Probe, |_| ((), probe));
    }

    /// Removes the group, its subgroups and their metrics from all later snapshots, and frees their
    /// share of the series limit. Their handles still work, unseen.
    pub fn close(&self) {
        if let (Some(parent), Some(part)) =
            (self.node.parent.upgrade(), self.node.path.parts.last())
            && !self.node.closed.get()
        {
            parent.children.borrow_mut().remove(part);
        }
        self.node.close();
    }

    fn child(&self, mut part: Part) -> Self {
        let node = &self.node;
        let shared = &node.registry.0;
        let mut children = node.children.borrow_mut();
        if !self.built_in && !children.contains_key(&part) {
            let series = shared.user_series.load(Relaxed);
            let groups = shared.user_groups.load(Relaxed) / GROUPS_PER_SERIES;
            let used = series.max(groups);
            let in_reserve = used < shared.limit.saturating_add(RESERVE);
            if used >= shared.limit && !(in_reserve && node.in_overflow && part.value.is_none()) {
                node.note_overflow();
                part.value = part.value.map(|_| OVERFLOW.into());
                if part.value.is_none() || !(in_reserve || children.contains_key(&part)) {
                    part = Part { name: OVERFLOW.into(), value: None };
                }
            }
        }
        let child = children.entry(part).or_insert_with_key(|part| {
            let counted = !self.built_in && !node.closed.get();
            shared.user_groups.fetch_add(usize::from(counted), Relaxed);
            let path = node.path.child(part.clone());
            let child = Node::new(node.registry.clone(), path, Rc::downgrade(node), counted);
            child.closed.set(node.closed.get());
            child
        });
        let child = Self { node: Rc::clone(child), built_in: self.built_in };
        if node.closed.get() {
            children.clear();
        }
        child
    }

    fn callback(
        &self,
        name: &str,
        kind: Kind,
        read: impl Fn() -> Option<Value> + Send + Sync + 'static,
    ) {
        self.register(name, kind, |name| {
            ((), Origin::Callback(Arc::new(Callback::new(Arc::clone(name), read))))
        });
    }

    fn instrument<H: Clone + 'static>(
        &self,
        name: &str,
        kind: Kind,
        make: impl FnOnce(u64) -> (H, Arc<dyn Probe>),
    ) -> H {
        self.register(name, kind, |_| {
            let (handle, probe) = make(self.node.registry.0.clock.now());
            (handle, Origin::Probe(probe))
        })
    }

    fn register<H: Clone + 'static>(
        &self,
        name: &str,
        kind: Kind,
        make: impl FnOnce(&Arc<str>) -> (H, Origin),
    ) -> H {
        let node = &self.node;
        let shared = &node.registry.0;
        if node.closed.get() {
            return make(&name.into()).0;
        }
        let mut metrics = node.metrics.borrow_mut();
        let limit = shared.limit.saturating_add(if node.in_overflow { RESERVE } else { 0 });
        let full = !self.built_in && shared.user_series.load(Relaxed) >= limit;
        let wanted = if full && !metrics.contains_key(name) {
            node.note_overflow();
            OVERFLOW
        } else {
            name
        };

        let mut name = std::borrow::Cow::Borrowed(wanted);
        for attempt in 2.. {
            let Some(entry) = metrics.get(&*name) else { break };
            if (entry.kind, entry.built_in) != (kind, self.built_in) {
                name = format!("{wanted}_{attempt}").into();
            } else if let (false, Some(handle)) = (kind.replaces(), entry.handle.downcast_ref()) {
                return H::clone(handle);
            } else {
                break;
            }
        }
        if name != wanted && !metrics.contains_key(&*name) {
            shared.name_clashes.inc();
            if shared.name_clashes.count() <= 10 {
                tracing::warn!("the metric name {wanted:?} is taken; this {kind:?} is {name:?}");
            }
        }

        let name: Arc<str> = name.into();
        let (handle, origin) = make(&name);
        let group = Arc::clone(&node.path);
        let series =
            Arc::new(Series { group, name: Arc::clone(&name), origin, closed: false.into() });
        node.registry.add(Arc::clone(&series));
        shared.user_series.fetch_add(usize::from(!self.built_in), Relaxed);
        let entry =
            Entry { kind, built_in: self.built_in, handle: Box::new(handle.clone()), series };
        if let Some(replaced) = metrics.insert(name, entry) {
            node.retire(&replaced);
        }
        handle
    }
}

impl Node {
    fn new(registry: Registry, path: GroupPath, parent: Weak<Node>, counted: bool) -> Rc<Self> {
        let folded = |part: &Part| part.value.as_deref().unwrap_or(&part.name) == OVERFLOW;
        Rc::new(Self {
            registry,
            in_overflow: path.parts.iter().any(folded),
            path: Arc::new(path),
            parent,
            counted,
            closed: Cell::new(false),
            children: RefCell::default(),
            metrics: RefCell::default(),
        })
    }

    fn note_overflow(&self) {
        let shared = &self.registry.0;
        if shared.overflows.count() == 0 {
            let limit = shared.limit;
            tracing::warn!(
                "reached the limit of {limit} metric series; newer ones are merged as {OVERFLOW}. \
                 Close groups that are done with, or raise metrics.series.limit"
            );
        }
        shared.overflows.inc();
    }

    fn retire(&self, entry: &Entry) {
        entry.series.closed.store(true, Relaxed);
        self.registry.0.departures.store(true, Release);
        self.registry.0.user_series.fetch_sub(usize::from(!entry.built_in), Relaxed);
    }

    fn close(&self) {
        if self.closed.replace(true) {
            return;
        }
        self.registry.0.user_groups.fetch_sub(usize::from(self.counted), Relaxed);
        self.metrics.take().values().for_each(|entry| self.retire(entry));
        self.children.take().values().for_each(|child| child.close());
    }
}
