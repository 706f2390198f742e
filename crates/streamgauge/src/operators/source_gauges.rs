//! Flink's gauges of how a source keeps up, each by the source's worst split.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use streamgauge_metrics::{MetricGroup, Value};

use crate::Timestamp;
use crate::chain::{Known, OperatorMetrics, Stopwatch};
use crate::time::NANOS_PER_MS;

/// What a timestamp assigner knows of the splits that reach it.
#[derive(Default)]
pub(crate) struct Lags {
    pub(super) emit_lag: Known,
    /// The split with that lag.
    pub(super) split: Known,
    pub(super) watermark: Known,
}

/// The cells of one subtask of a source. The assigners that follow it add theirs.
#[derive(Default)]
pub(crate) struct SourceGauges {
    /// It runs only while the source could go on but has no input.
    pub(super) waiting: Stopwatch,
    /// What it showed when the longest silent split last delivered.
    pub(super) silent_since: AtomicU64,
    lags: Mutex<Vec<Arc<Lags>>>,
}

impl SourceGauges {
    pub(super) fn add_assigner(&self) -> Arc<Lags> {
        let lags = Arc::<Lags>::default();
        self.lags.lock().push(Arc::clone(&lags));
        lags
    }

    /// The source has ended, so it is behind nothing.
    pub(super) fn end(&self, now: u64) {
        self.lags.lock().clear();
        self.waiting.run(false, now);
        self.silent_since.store(self.waiting.total(now), Relaxed);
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
}
