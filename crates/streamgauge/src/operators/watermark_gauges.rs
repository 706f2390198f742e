//! What a timestamp assigner shows of why its watermark is where it is.

use std::sync::Arc;

use streamgauge_metrics::{MetricGroup, Peak, Value};

use crate::Timestamp;
use crate::chain::Known;
use crate::time::NANOS_PER_MS;

pub(super) struct WatermarkGauges {
    /// How much more delay the watermark would have needed for no record to be late.
    pub(super) lateness: Arc<Peak>,
    holder: Known,
    holder_heard_at: Known,
    leading: Known,
}

impl WatermarkGauges {
    pub(super) fn register(group: &MetricGroup) -> Self {
        let (lateness, holder_heard_at) = (Arc::<Peak>::default(), Known::default());
        group.probe("maxLatenessMs", lateness.clone());
        let heard_at = holder_heard_at.clone();
        let silence =
            move |now: u64| Value::gauge(now.saturating_sub(heard_at.get()? as u64) / NANOS_PER_MS);
        group.probe("holdingSplitSilenceMs", Arc::new(silence));
        Self {
            lateness,
            holder: Known::register(group, "holdingSplit"),
            holder_heard_at,
            leading: Known::register(group, "leadingSplitWatermark"),
        }
    }

    /// Takes the split that holds the watermark back, with the time at which it last delivered.
    pub(super) fn show(&self, holder: Option<(u32, u64)>, leading: Timestamp) {
        self.holder.set(holder.map(|(split, _)| split.into()));
        self.holder_heard_at.set(holder.map(|(_, heard_at)| heard_at as i64));
        self.leading.set_time(leading);
    }
}
