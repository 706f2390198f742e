//! The leaf of a chain that writes to a sink.

use std::marker::PhantomData;

use streamgauge_metrics::FractionalHistogram;

use crate::chain::{Batch, Collector, Control, Operator, Turn};
use crate::connectors::SinkWriter;
use crate::time::NANOS_PER_MS;
use crate::{Result, RuntimeContext};

/// The age of records when they have been written, its three parts, and the first two together.
const LATENCIES: [&str; 5] = [
    "recordLatencyMs",
    "recordLatencyQueuedMs",
    "recordLatencyProcessingMs",
    "recordLatencyHeldMs",
    "recordLatencyWithoutHeldMs",
];

#[derive(PartialEq)]
enum Phase {
    Flushed,
    Written,
    /// At a barrier or at the end, with the last flush still to come or not.
    Saving {
        is_last: bool,
        is_flushed: bool,
    },
    Closed,
}

pub(crate) struct SinkOperator<T, W> {
    writer: W,
    phase: Phase,
    latencies: Option<[FractionalHistogram; 5]>,
    input: PhantomData<fn(T)>,
}

impl<T, W> SinkOperator<T, W> {
    pub(crate) fn new(ctx: &RuntimeContext, writer: W) -> Self {
        let group = ctx.built_in();
        group.counter_of("numRecordsSend", &group.counter("numRecordsOut"));
        let latencies = (ctx.job.settings.record_latency)
            .then(|| LATENCIES.map(|name| group.fractional_histogram(name)));
        Self { writer, phase: Phase::Flushed, latencies, input: PhantomData }
    }
}

impl<T: 'static, W: SinkWriter<T>> Operator for SinkOperator<T, W> {
    type In = T;
    type Out = ();

    fn process(&mut self, batch: Batch<T>, out: &mut Collector<()>) -> Result<()> {
        let (records, mut origin) = (batch.len() as u64, batch.origin);
        self.phase = Phase::Written;
        batch.records.into_iter().try_for_each(|record| self.writer.write(record))?;
        out.metrics().records_out.inc_by(records);
        if let Some((histograms, now)) = self.latencies.as_ref().zip(out.charge(&mut origin)) {
            let (age, queued) = (origin.age(now), origin.queued(now));
            let parts = [age, queued, origin.processing, origin.held, queued + origin.processing];
            for (histogram, nanos) in histograms.iter().zip(parts) {
                histogram.update(nanos as f64 / NANOS_PER_MS as f64, records);
            }
        }
        Ok(())
    }

    fn poll_ready(&mut self, _: &Turn) -> Result<bool> {
        if let Phase::Saving { is_last, is_flushed } = self.phase {
            if !is_flushed {
                self.writer.flush()?;
            }
            let is_done =
                if is_last { self.writer.poll_close()? } else { self.writer.poll_checkpoint()? };
            self.phase = match (is_done, is_last) {
                (false, _) => Phase::Saving { is_last, is_flushed: true },
                (true, false) => Phase::Flushed,
                (true, true) => Phase::Closed,
            };
            return Ok(is_done);
        }
        Ok(self.phase == Phase::Closed || self.writer.poll_ready()?)
    }

    fn control(&mut self, control: Control, _: &mut Collector<()>) -> Option<Control> {
        if matches!(control, Control::Barrier(_) | Control::End) {
            self.phase = Phase::Saving { is_last: control == Control::End, is_flushed: false };
        }
        Some(control)
    }

    fn end_turn(&mut self, _: &Turn) -> Result<()> {
        if self.phase == Phase::Written {
            self.phase = Phase::Flushed;
            self.writer.flush()?;
        }
        Ok(())
    }
}
