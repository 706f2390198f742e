//! What every operator reports.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use streamgauge_metrics::{Counter, MetricGroup, Value};

use super::Marker;
use crate::Timestamp;

/// Shows a counter, and its meter under Flink's name for it.
pub(crate) fn show_with_rate(group: &MetricGroup, name: &str, counter: &Counter) {
    group.counter_of(name, counter);
    group.meter_of(&format!("{name}PerSecond"), counter);
}

pub(crate) fn counter_with_rate(group: &MetricGroup, name: &str) -> Counter {
    let counter = group.counter(name);
    show_with_rate(group, name, &counter);
    counter
}

/// A whole number that starts out unknown, for any thread to read. Clones share it.
#[derive(Clone)]
pub(crate) struct Known(Arc<AtomicI64>);

impl Default for Known {
    fn default() -> Self {
        Self(Arc::new(AtomicI64::new(i64::MIN)))
    }
}

impl Known {
    pub(crate) fn register(group: &MetricGroup, name: &str) -> Self {
        let gauge = Self::default();
        let cell = gauge.clone();
        group.probe(name, Arc::new(move |_| Value::gauge(cell.get())));
        gauge
    }

    pub(crate) fn set(&self, value: Option<i64>) {
        self.0.store(value.unwrap_or(i64::MIN), Relaxed);
    }

    /// [`Timestamp::MIN`] is unknown.
    pub(crate) fn set_time(&self, time: Timestamp) {
        self.set(Some(time.as_millis()));
    }

    pub(crate) fn get(&self) -> Option<i64> {
        Some(self.0.load(Relaxed)).filter(|&value| value != i64::MIN)
    }
}

/// Sees each marker that reaches an operator, with the time at which it does.
pub(crate) type MarkerObserver = Rc<dyn Fn(Marker, u64)>;

#[derive(Clone)]
pub(crate) struct OperatorMetrics {
    pub(crate) group: MetricGroup,
    pub(crate) records_in: Counter,
    pub(crate) records_out: Counter,
    pub(super) input_watermark: Known,
    pub(super) output_watermark: Known,
    pub(super) markers: Option<MarkerObserver>,
}

impl OperatorMetrics {
    pub(crate) fn register(group: MetricGroup, markers: Option<MarkerObserver>) -> Self {
        Self {
            markers,
            records_in: counter_with_rate(&group, "numRecordsIn"),
            records_out: counter_with_rate(&group, "numRecordsOut"),
            input_watermark: Known::register(&group, "currentInputWatermark"),
            output_watermark: Known::register(&group, "currentOutputWatermark"),
            group,
        }
    }
}
