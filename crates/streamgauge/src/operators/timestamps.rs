//! Gives records their event time, and follows them with watermarks.
//!
//! A watermark follows each batch. A batch is also cut before any record that the watermark has
//! passed by then, so whether a record is late never depends on where a batch happens to end.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::source_gauges::Lags;
use super::watermark_gauges::WatermarkGauges;
use crate::chain::{Batch, Collector, Control, Operator, Port, Turn, WatermarkMerge};
use crate::{Result, RuntimeContext, Timestamp, WatermarkGenerator, Watermarks};

/// How often silence is measured.
const TICK: Duration = Duration::from_millis(100);

struct Split<G> {
    id: u32,
    generator: G,
    /// How long it has been silent, or `None` if it has delivered since the last tick.
    quiet: Option<Duration>,
    /// How many milliseconds old its last record was when it came, unless the split is idle.
    lag: Option<i64>,
    /// When it last delivered, or else was opened, by the monotonic clock.
    heard_at: u64,
}

pub(crate) struct AssignTimestamps<T, F, G> {
    time_of: Arc<F>,
    strategy: Watermarks<G>,
    /// In the order of the merge's inputs.
    splits: Vec<Split<G>>,
    /// Whether the splits are only our guess that there is one, which stands until told otherwise.
    assumed: bool,
    merge: WatermarkMerge,
    /// Those of the source, if the records come straight from one.
    lags: Option<Arc<Lags>>,
    gauges: WatermarkGauges,
    last_tick: u64,
    ended: bool,
    input: PhantomData<fn(T)>,
}

impl<T: 'static, F, G: WatermarkGenerator> AssignTimestamps<T, F, G> {
    pub(crate) fn new(ctx: &RuntimeContext, time_of: Arc<F>, strategy: Watermarks<G>) -> Self {
        let gauges = ctx.source.map(|source| ctx.job.source_gauges(source, ctx.subtask));
        let mut operator = Self {
            time_of,
            strategy,
            splits: Vec::new(),
            assumed: false,
            merge: WatermarkMerge::new(0),
            lags: gauges.map(|gauges| gauges.add_assigner()),
            gauges: WatermarkGauges::register(&ctx.built_in()),
            last_tick: ctx.job.clocks.monotonic.now(),
            ended: false,
            input: PhantomData,
        };
        operator.split(0, operator.last_tick);
        operator.assumed = true;
        operator
    }

    /// The index of a split, which is added if it is new.
    fn split(&mut self, id: u32, now: u64) -> usize {
        if std::mem::take(&mut self.assumed) {
            self.remove(0);
        }
        self.splits.iter().position(|split| split.id == id).unwrap_or_else(|| {
            self.splits.push(Split {
                id,
                generator: (self.strategy.generator)(),
                quiet: None,
                lag: None,
                heard_at: now,
            });
            self.merge.add();
            self.splits.len() - 1
        })
    }

    fn remove(&mut self, index: usize) {
        self.splits.swap_remove(index);
        self.merge.swap_remove(index);
    }

    fn announce(&mut self, out: &mut Collector<T>) {
        self.merge.announce(|control| out.emit_control(control));
    }

    fn show_gauges(&self) {
        let holder = self.merge.holder().filter(|_| !self.ended).map(|index| &self.splits[index]);
        self.gauges.show(holder.map(|split| (split.id, split.heard_at)), self.merge.greatest());
        let Some(lags) = &self.lags else { return };
        let worst = self.splits.iter().filter_map(|split| Some((split.lag?, split.id))).max();
        lags.emit_lag.set(worst.map(|(lag, _)| lag));
        lags.split.set(worst.map(|(_, split)| split.into()));
        lags.watermark.set_time(self.merge.announced());
        let mut watermarks = lags.split_watermarks.lock();
        watermarks.clear();
        watermarks.extend(self.splits.iter().map(|split| (split.id, split.generator.watermark())));
    }

    fn tick(&mut self, elapsed: Duration) {
        for (index, split) in self.splits.iter_mut().enumerate() {
            let quiet = split.quiet.map_or(Duration::ZERO, |quiet| quiet + elapsed);
            split.quiet = Some(quiet);
            if !quiet.is_zero() {
                split.generator.on_quiet(quiet);
                self.merge.advance(index, split.generator.watermark());
            }
            if self.strategy.idleness.is_some_and(|timeout| quiet >= timeout && !quiet.is_zero()) {
                split.lag = None;
                self.merge.set_active(index, false);
            }
        }
    }
}

impl<T, F, G, Time> Operator for AssignTimestamps<T, F, G>
where
    T: 'static,
    F: Fn(&T) -> Time + 'static,
    G: WatermarkGenerator,
    Time: Into<Timestamp>,
{
    type In = T;
    type Out = T;

    fn process(&mut self, mut batch: Batch<T>, out: &mut Collector<T>) -> Result<()> {
        batch.times.clear();
        batch.times.extend(batch.records.iter().map(|record| (self.time_of)(record).into()));
        let index = self.split(batch.origin.split, out.turn().now());
        self.merge.set_active(index, true);
        let others = (0..self.splits.len()).filter(|&other| other != index);
        let others = self.merge.least_of(others).unwrap_or(Timestamp::MAX);
        let split = &mut self.splits[index];
        (split.quiet, split.heard_at) = (None, out.turn().now());
        split.lag = batch.times.last().map(|&last| out.processing_time().millis_since(last));

        let (mut cuts, mut lateness) = (Vec::new(), 0);
        let mut announced = self.merge.announced();
        for (position, &time) in batch.times.iter().enumerate() {
            let watermark = split.generator.watermark().min(others);
            if time <= watermark {
                lateness = lateness.max(watermark.millis_since(time).saturating_add(1));
                if watermark > announced {
                    cuts.push((position, watermark));
                    announced = watermark;
                }
            }
            split.generator.on_event(time);
        }
        let last = split.generator.watermark();
        self.gauges.lateness.offer(lateness as u64);

        if !cuts.is_empty() {
            let (mut records, mut from) = (batch.records.into_iter(), 0);
            for (to, watermark) in cuts {
                let (records, times) = (records.by_ref().take(to - from), &batch.times[from..to]);
                out.emit(Batch {
                    records: records.collect(),
                    times: times.into(),
                    origin: batch.origin,
                });
                self.merge.advance(index, watermark);
                self.announce(out);
                from = to;
            }
            batch.records = records.collect();
            batch.times.drain(..from);
        }
        out.emit(batch);
        self.merge.advance(index, last);
        self.announce(out);
        Ok(())
    }

    /// This is not called while the chain is held up, and a late tick counts for little. So neither
    /// backpressure nor a pause of the process is mistaken for silence.
    fn resume(&mut self, _limit: usize, out: &mut Collector<T>) -> Result<Option<usize>> {
        let elapsed = Duration::from_nanos(out.turn().now() - self.last_tick);
        if elapsed < TICK || self.ended || !self.strategy.minds_silence {
            return Ok(None);
        }
        self.last_tick = out.turn().now();
        self.tick(elapsed.min(2 * TICK));
        self.announce(out);
        Ok(Some(0))
    }

    fn control(&mut self, control: Control, out: &mut Collector<T>) -> Option<Control> {
        match control {
            Control::Watermark(_) => {}
            Control::Idle => {
                (0..self.splits.len()).for_each(|index| self.merge.set_active(index, false));
                self.announce(out);
            }
            Control::SplitOpened(id) => {
                let index = self.split(id, out.turn().now());
                self.splits[index].quiet = None;
                self.merge.set_active(index, true);
            }
            Control::SplitClosed(id) => {
                let index = self.split(id, out.turn().now());
                self.remove(index);
                self.announce(out);
            }
            Control::Marker(_) | Control::Barrier(_) => return Some(control),
            Control::CutShort(_) => return Some(Control::CutShort(self.merge.announced())),
            Control::End => {
                self.ended = true;
                return Some(control);
            }
        }
        None
    }

    fn end_turn(&mut self, turn: &Turn) -> Result<()> {
        self.show_gauges();
        if self.strategy.minds_silence && !self.ended {
            let elapsed = Duration::from_nanos(turn.now() - self.last_tick);
            turn.wake_after(TICK.checked_sub(elapsed).unwrap_or(TICK));
        }
        Ok(())
    }
}
