//! Flink's gauges of how a source keeps up, each by the source's worst split.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use streamgauge_metrics::{MetricGroup, Value};

use crate::Timestamp;
use crate::chain::{Known, OperatorMetrics, Stopwatch, TaskTimes};
use crate::time::NANOS_PER_MS;

/// What a timestamp assigner knows of the splits that reach it.
#[derive(Default)]
pub(crate) struct Lags {
    pub(super) emit_lag: Known,
    /// The split with that lag.
    pub(super) split: Known,
    pub(super) watermark: Known,
    pub(super) split_watermarks: Mutex<Vec<(u32, Timestamp)>>,
}

/// The cells of one subtask of a source. The assigners that follow it add theirs.
#[derive(Default)]
pub(crate) struct SourceGauges {
    /// It runs only while the source could go on but has no input.
    pub(super) waiting: Stopwatch,
    /// What it showed when the longest silent split last delivered.
    pub(super) silent_since: AtomicU64,
    /// When it was last found with nothing to read.
    pub(super) caught_up_at: AtomicU64,
    /// When it last emitted a record.
    pub(super) emitted_at: AtomicU64,
    /// Whether it has none now.
    pub(super) is_caught_up: AtomicBool,
    /// Its task's, which know for how long it has been waiting for its worker.
    pub(super) times: OnceLock<Arc<TaskTimes>>,
    pub(crate) split_names: Mutex<HashMap<u32, String>>,
    lags: Mutex<Vec<Arc<Lags>>>,
}

impl SourceGauges {
    pub(super) fn add_assigner(&self) -> Arc<Lags> {
        let lags = Arc::<Lags>::default();
        self.lags.lock().push(Arc::clone(&lags));
        lags
    }

    /// By the first of its assigners.
    pub(crate) fn split_watermarks(&self) -> Vec<(u32, Timestamp)> {
        // A chain is opened from its end.
        self.lags.lock().last().map(|lags| lags.split_watermarks.lock().clone()).unwrap_or_default()
    }

    /// The source has ended, so it is behind nothing.
    pub(super) fn end(&self, now: u64) {
        self.lags.lock().clear();
        self.waiting.run(false, now);
        self.is_caught_up.store(true, Relaxed);
        self.silent_since.store(self.waiting.total(now), Relaxed);
    }

    pub(super) fn note_caught_up(&self, is_caught_up: bool, now: u64) {
        if is_caught_up || self.is_caught_up.load(Relaxed) {
            self.caught_up_at.store(now, Relaxed);
            self.is_caught_up.store(is_caught_up, Relaxed);
        }
    }

    /// No unread record came before the source was last caught up, or before the last that it read.
    fn backlog_age(&self, now: u64) -> i64 {
        let since =
            |cell: &AtomicU64| (now.saturating_sub(cell.load(Relaxed)) / NANOS_PER_MS) as i64;
        let by_event_time = self
            .worst()
            .map_or(i64::MAX, |(lag, _)| lag.max(0).saturating_add(since(&self.emitted_at)));
        let unserved =
            self.times.get().map_or(0, |times| times.time_unserved(now) / NANOS_PER_MS) as i64;
        if self.is_caught_up.load(Relaxed) {
            unserved
        } else {
            since(&self.caught_up_at).min(by_event_time)
        }
    }

    /// The greatest lag, and its split.
    fn worst(&self) -> Option<(i64, i64)> {
        let lags = self.lags.lock();
        lags.iter().filter_map(|lags| lags.emit_lag.get().zip(lags.split.get())).max()
    }

    pub(super) fn register(self: &Arc<Self>, group: &MetricGroup) {
        let gauge = |name: &str, read: fn(&Self, u64) -> Option<i64>| {
            let gauges = Arc::clone(self);
            group.probe(name, Arc::new(move |now| Value::gauge(read(&gauges, now))));
        };
        gauge("sourceIdleTime", |all, now| {
            let silent = all.waiting.total(now).saturating_sub(all.silent_since.load(Relaxed));
            Some((silent / NANOS_PER_MS) as i64)
        });
        gauge("backlogAgeMs", |all, now| Some(all.backlog_age(now)));
        gauge("currentEmitEventTimeLag", |all, _| Some(all.worst()?.0));
        gauge("mostLaggingSplit", |all, _| Some(all.worst()?.1));
        gauge("watermarkLag", |all, _| {
            let least = all.lags.lock().iter().filter_map(|lags| lags.watermark.get()).min()?;
            Some(Timestamp::now().millis_since(least.into()))
        });
    }
}

/// A gauge that is registered when it is first set, since most readers have no use for it.
#[derive(Default)]
pub(crate) struct Pending(Option<Known>);

impl Pending {
    pub(crate) fn set(&mut self, name: &str, metrics: &OperatorMetrics, value: u64) {
        let gauge = self.0.get_or_insert_with(|| Known::register(&metrics.group, name));
        gauge.set(value.try_into().ok());
    }

    pub(super) fn is_any(&self) -> bool {
        self.0.as_ref().and_then(Known::get) > Some(0)
    }
}
