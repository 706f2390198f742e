//! Busy, backpressured and idle time, worked out on the reading side from a subtask's stopwatches.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use streamgauge_metrics::{Clock, MetricGroup, Peak, Probe, Trail, Value};

use crate::chain::{TaskTimes, Totals};
use crate::time::NANOS_PER_MS;

/// How far back the shares of a second reach, and how many readings that takes.
pub(super) const SPAN: Duration = Duration::from_secs(5);
pub(super) const STEPS: u32 = 5;

/// A stretch of time, divided among its uses. The parts never add up to more than the whole.
#[derive(Default)]
struct Division {
    whole: u64,
    parts: Totals,
}

impl Division {
    /// Divides `whole` as `elapsed` nanoseconds were divided between two readings.
    fn new(whole: u64, elapsed: u64, from: &Totals, to: &Totals) -> Self {
        let scale = whole as f64 / elapsed.max(1) as f64;
        let part = |from: u64, to: u64, most: u64| {
            ((to.saturating_sub(from) as f64 * scale).round() as u64).min(most)
        };
        let busy = part(from.busy, to.busy, whole);
        let on_worker = part(from.on_worker, to.on_worker, busy);
        let blocked = part(from.blocked, to.blocked, whole - busy);
        let held = part(from.held, to.held, whole - busy - blocked);
        let waited = part(from.waited, to.waited, whole - busy - blocked - held);
        let operators = from.operators.iter().zip(&to.operators);
        let operators = operators.map(|(&from, &to)| part(from, to, busy)).collect();
        Self { whole, parts: Totals { busy, on_worker, blocked, held, waited, operators } }
    }

    fn backpressured(&self) -> u64 {
        self.parts.blocked + self.parts.held
    }

    fn idle(&self, busy: u64) -> u64 {
        self.whole - busy - self.backpressured()
    }
}

struct Readings {
    first: (u64, Totals),
    trail: Trail<Totals>,
    /// Every gauge of one snapshot reads the same divisions, so that they add up.
    at: Option<u64>,
    recent_second: Division,
    lifetime_ms: Division,
}

pub(super) struct TimeShares {
    times: Arc<TaskTimes>,
    readings: Mutex<Readings>,
}

impl TimeShares {
    pub(super) fn register(group: &MetricGroup, times: Arc<TaskTimes>) -> Arc<Self> {
        let now = Clock::default().now();
        let first = times.totals(now);
        let readings = Readings {
            trail: Trail::new(SPAN, STEPS, now, first.clone()),
            first: (now, first),
            at: None,
            recent_second: Division::default(),
            lifetime_ms: Division::default(),
        };
        let shares = Arc::new(Self { times, readings: Mutex::new(readings) });
        let recent = |name: &str, read: fn(&Division) -> u64| {
            shares.gauge(group, name, move |readings| read(&readings.recent_second));
        };
        recent("busyTimeMsPerSecond", |time| time.parts.busy);
        recent("idleTimeMsPerSecond", |time| time.idle(time.parts.busy));
        recent("backPressuredTimeMsPerSecond", Division::backpressured);
        recent("softBackPressuredTimeMsPerSecond", |time| time.parts.blocked);
        recent("hardBackPressuredTimeMsPerSecond", |time| time.parts.held);
        recent("workerWaitTimeMsPerSecond", |time| time.parts.waited);
        recent("externalWaitTimeMsPerSecond", |time| time.parts.busy - time.parts.on_worker);
        let lifetime = |name: &str, read: fn(&Division) -> u64| {
            shares.gauge(group, name, move |readings| read(&readings.lifetime_ms));
        };
        lifetime("accumulateBusyTimeMs", |time| time.parts.busy);
        lifetime("accumulateIdleTimeMs", |time| time.idle(time.parts.busy));
        lifetime("accumulateBackPressuredTimeMs", Division::backpressured);

        let longest = |name: &str, pick: fn((u64, u64)) -> u64| {
            let times = Arc::clone(&shares.times);
            group.probe(name, Arc::new(Longest { times, pick, peak: Peak::default() }));
        };
        longest("maxSoftBackPressureTimeMs", |(blocked, _)| blocked);
        longest("maxHardBackPressureTimeMs", |(_, held)| held);
        group.probe("isBackPressured", Arc::clone(&shares) as _);
        shares
    }

    /// An operator is backpressured when its task is, and idle while others in the chain work.
    pub(super) fn register_operator(self: &Arc<Self>, group: &MetricGroup, position: usize) {
        let busy = move |time: &Division| time.parts.operators[position];
        self.gauge(group, "busyTimeMsPerSecond", move |all| busy(&all.recent_second));
        self.gauge(group, "idleTimeMsPerSecond", move |all| {
            all.recent_second.idle(busy(&all.recent_second))
        });
        self.gauge(group, "backPressuredTimeMsPerSecond", |all| all.recent_second.backpressured());
        self.gauge(group, "accumulateBusyTimeMs", move |all| busy(&all.lifetime_ms));
    }

    fn gauge(
        self: &Arc<Self>,
        group: &MetricGroup,
        name: &str,
        read: impl Fn(&Readings) -> u64 + Send + Sync + 'static,
    ) {
        let shares = Arc::clone(self);
        // In Flink these alone are doubles, and InfluxDB keeps a field to one type.
        let is_double = ["busyTimeMsPerSecond", "accumulateBusyTimeMs"].contains(&name);
        let probe = move |now| {
            let value = read(&shares.readings_at(now));
            if is_double { Value::gauge(value as f64) } else { Value::gauge(value) }
        };
        group.probe(name, Arc::new(probe));
    }

    fn readings_at(&self, now: u64) -> parking_lot::MutexGuard<'_, Readings> {
        let mut readings = self.readings.lock();
        if readings.at.replace(now) != Some(now) {
            let totals = self.times.totals(now);
            let (age, base) = readings.trail.base(now);
            readings.recent_second = Division::new(1000, age, base, &totals);
            let (age, first) = (now.saturating_sub(readings.first.0), &readings.first.1);
            readings.lifetime_ms = Division::new(age / NANOS_PER_MS, age, first, &totals);
        }
        readings
    }
}

/// As a probe it keeps the trail, and is `isBackPressured`.
impl Probe for TimeShares {
    fn sample(&self, now: u64) {
        self.readings.lock().trail.record(now, || self.times.totals(now));
    }

    fn read(&self, now: u64) -> Option<Value> {
        Value::gauge(self.times.stretches(now) != (0, 0))
    }
}

/// The longest stretch of one kind of backpressure that a reading found in the last minute.
struct Longest {
    times: Arc<TaskTimes>,
    pick: fn((u64, u64)) -> u64,
    peak: Peak,
}

impl Probe for Longest {
    fn sample(&self, now: u64) {
        self.read(now);
        self.peak.sample(now);
    }

    fn read(&self, now: u64) -> Option<Value> {
        self.peak.offer((self.pick)(self.times.stretches(now)) / NANOS_PER_MS);
        self.peak.read(now)
    }
}

/// The share of recent time in which a worker ran any of its subtasks.
pub(super) struct Utilization {
    subtasks: Vec<Arc<TaskTimes>>,
    trail: Mutex<Trail<u64>>,
}

impl Utilization {
    pub(super) fn new(subtasks: Vec<Arc<TaskTimes>>) -> Self {
        Self { subtasks, trail: Mutex::new(Trail::new(SPAN, STEPS, Clock::default().now(), 0)) }
    }

    fn total(&self, now: u64) -> u64 {
        self.subtasks.iter().map(|times| times.time_on_worker(now)).sum()
    }
}

impl Probe for Utilization {
    fn sample(&self, now: u64) {
        self.trail.lock().record(now, || self.total(now));
    }

    fn read(&self, now: u64) -> Option<Value> {
        Value::gauge((self.trail.lock().rate(now, self.total(now))? / 1e9).min(1.0))
    }
}
