//! The operators behind the API's methods.

mod async_map;
mod event_time;
mod flat_map;
mod join;
mod key_sample;
mod keyed;
mod keyed_gauges;
mod process;
mod sink;
mod source;
mod source_gauges;
mod stateless;
mod timestamps;
mod two_inputs;
mod watermark_gauges;
pub(crate) mod windows;

pub(crate) use async_map::AsyncMap;
pub(crate) use event_time::LONGEST_SPAN;
pub(crate) use flat_map::FlatMap;
pub(crate) use join::Join;
pub(crate) use key_sample::KeySample;
pub(crate) use keyed::{KeyedMap, KeyedProcess, Timing};
pub(crate) use process::{Emitting, Process};
pub(crate) use sink::SinkOperator;
pub(crate) use source::{Reading, SourceOperator};
pub(crate) use source_gauges::SourceGauges;
pub(crate) use stateless::{Filter, Map, RichMap};
use streamgauge_metrics::Counter;
pub(crate) use timestamps::AssignTimestamps;
pub(crate) use two_inputs::{Broadcast, CoProcess, WithState};

use crate::{Error, OnError, Result, RuntimeContext};

/// What becomes of an error that a function returns for one record.
pub(crate) struct ErrorPolicy {
    /// The operator's name and its count of skipped records, if it skips them.
    skipping: Option<(String, Counter)>,
}

impl ErrorPolicy {
    pub(crate) fn of(ctx: &RuntimeContext) -> Self {
        let skipping = (ctx.on_error == OnError::Skip)
            .then(|| (ctx.operator_name().into(), ctx.built_in().counter("numRecordsSkipped")));
        Self { skipping }
    }

    #[cold]
    pub(crate) fn handle(&self, error: Error) -> Result<()> {
        let Some((operator, skipped)) = &self.skipping else { return Err(error) };
        skipped.inc();
        let count = skipped.count();
        if count <= 4 || count.is_power_of_two() {
            tracing::warn!("{operator} skipped a record ({count} so far): {error}");
        }
        Ok(())
    }
}
