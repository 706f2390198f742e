//! The head of a chain that reads from a source.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;

use super::source_gauges::{Pending, SourceGauges};

use crate::chain::{Barrier, Batch, Collector, Control, Marker, Operator, Port, Turn};
use crate::checkpoint::Keeper;
use crate::connectors::{Source, SourceOutput, SourceReader, SourceStatus};
use crate::runtime::Job;
use crate::{Result, RuntimeContext, Timestamp};

#[derive(PartialEq)]
enum Phase {
    Readable,
    /// Until the next turn, which the reader has arranged for or which comes after this long.
    Pending(Option<Duration>),
    /// It has emitted all that it holds, and waits for the last barrier.
    Drained,
    /// Its end is still to be passed on.
    Ending,
    Ended,
}

/// What lasts from one call of a reader to the next.
pub(crate) struct Reading {
    pub(crate) gauges: Arc<SourceGauges>,
    pub(crate) pending_records: Pending,
    pub(crate) pending_bytes: Pending,
    pub(crate) split: u32,
    /// How long the source had waited for input in all, when each open split was last heard of.
    heard: HashMap<u32, u64>,
    waited: u64,
}

impl Reading {
    pub(crate) fn hear_of(&mut self, split: u32) {
        self.heard.insert(split, self.waited);
    }

    pub(crate) fn forget(&mut self, split: u32) {
        self.heard.remove(&split);
        self.gauges.split_names.lock().remove(&split);
    }

    fn begin_call(&mut self, now: u64) {
        self.gauges.waiting.run(false, now);
        self.waited = self.gauges.waiting.total(now);
    }

    /// The chain has drained, so if it `is_pending` it is only input that is lacking.
    fn pause(&self, is_pending: bool, now: u64) {
        self.gauges.waiting.run(is_pending, now);
        let has_backlog = self.pending_records.is_any() || self.pending_bytes.is_any();
        self.gauges.note_caught_up(is_pending && !has_backlog, now);
    }

    fn end_call(&self, read: usize, now: u64) {
        if read > 0 {
            self.gauges.emitted_at.store(now, Relaxed);
        }
        if let Some(&longest_ago) = self.heard.values().min() {
            self.gauges.silent_since.store(longest_ago, Relaxed);
        }
    }
}

pub(crate) struct SourceOperator<R> {
    /// One that had ended before the checkpoint may not have been opened.
    reader: Option<R>,
    keeper: Rc<Keeper>,
    /// A barrier that is to be passed on next, and the id of the last.
    barrier: Option<Barrier>,
    last_barrier: u64,
    job: Arc<Job>,
    phase: Phase,
    reading: Reading,
    /// The next latency marker, with the time at which it is due, if there are markers.
    marker: Option<Marker>,
}

impl<R> SourceOperator<R> {
    pub(crate) fn open(mut ctx: RuntimeContext, source: &impl Source<Reader = R>) -> Result<Self> {
        let keeper = Rc::clone(&ctx.keeper);
        // It is opened to claim its state, and to check that its input is the same.
        let is_needed = !keeper.had_ended() || keeper.has_saved_items();
        let reader = is_needed.then(|| source.open(&mut ctx)).transpose()?;
        if !keeper.had_ended() {
            keeper.note_source(&ctx.operator_name);
        }
        let marker =
            Marker { source: ctx.operator as u32, subtask: ctx.subtask as u16, sent_at: 0 };
        let marker = (!ctx.job.settings.markers.interval.is_zero()).then_some(marker);
        let gauges = ctx.job.source_gauges(ctx.operator, ctx.subtask);
        gauges.caught_up_at.store(ctx.job.clocks.monotonic.now(), Relaxed);
        gauges.register(&ctx.built_in());
        let reading = Reading {
            gauges,
            pending_records: Pending::default(),
            pending_bytes: Pending::default(),
            split: 0,
            heard: HashMap::default(),
            waited: 0,
        };
        Ok(Self {
            reader,
            keeper,
            barrier: None,
            last_barrier: 0,
            job: ctx.job,
            phase: Phase::Readable,
            reading,
            marker,
        })
    }

    fn send_marker_if_due<T: 'static>(&mut self, out: &mut Collector<T>) {
        let now = out.turn().now();
        if let Some(next) = self.marker.as_mut().filter(|next| next.sent_at <= now) {
            out.emit_control(Control::Marker(Marker { sent_at: now, ..*next }));
            next.sent_at = now + self.job.settings.markers.interval.as_nanos() as u64;
        }
    }
}

impl<R: SourceReader> Operator for SourceOperator<R> {
    type In = ();
    type Out = R::Out;

    fn process(&mut self, _: Batch<()>, _: &mut Collector<R::Out>) -> Result<()> {
        unreachable!("a source has no input")
    }

    fn resume(&mut self, limit: usize, out: &mut Collector<R::Out>) -> Result<Option<usize>> {
        if !matches!(self.phase, Phase::Ending | Phase::Ended) {
            let is_its_turn = |barrier: &Barrier| !barrier.is_last || self.phase == Phase::Drained;
            self.barrier = self.job.liaison.barrier_after(self.last_barrier).filter(is_its_turn);
        }
        if self.phase != Phase::Readable || self.barrier.is_some() {
            if self.phase != Phase::Ended {
                self.reading.pause(matches!(self.phase, Phase::Pending(_)), out.turn().now());
            }
            return Ok(None);
        }
        self.reading.begin_call(out.turn().now());
        self.send_marker_if_due(out);
        let Some(reader) = self.reader.as_mut().filter(|_| !self.keeper.had_ended()) else {
            self.phase = Phase::Ending;
            return Ok(Some(0));
        };
        let mut output = SourceOutput::new(out, limit, &mut self.reading);
        let status = if self.job.is_stopping() {
            reader.drain(&mut output)
        } else {
            reader.read(&mut output)
        };
        let read = output.finish();
        self.reading.end_call(read, out.turn().now());
        self.keeper.has_read.update(|has_read| has_read || read > 0);

        // Ctrl-C also ends whatever feeds a pipe, so even a true end may be an early one.
        self.phase = match status? {
            SourceStatus::More => Phase::Readable,
            SourceStatus::Pending => Phase::Pending(None),
            SourceStatus::PendingFor(delay) => Phase::Pending(Some(delay)),
            SourceStatus::End if self.job.is_suspending() => Phase::Drained,
            SourceStatus::End => {
                if self.job.is_stopping() {
                    self.job.note_cut_short();
                    out.emit_control(Control::CutShort(Timestamp::MIN));
                }
                Phase::Ending
            }
        };
        Ok(Some(read))
    }

    fn own_control(&mut self, turn: &Turn) -> Option<Control> {
        if self.phase == Phase::Ending {
            self.phase = Phase::Ended;
            self.reading.gauges.end(turn.now());
            turn.end_input();
            return Some(Control::End);
        }
        self.barrier.take().inspect(|barrier| self.last_barrier = barrier.id).map(Control::Barrier)
    }

    fn prepare_snapshot(&mut self) -> Result<()> {
        self.reader.as_mut().map_or(Ok(()), R::save_position)
    }

    fn close(&mut self) -> Result<()> {
        self.reader.as_mut().map_or(Ok(()), R::close)
    }

    fn begin_turn(&mut self, turn: &Turn) {
        self.reading.gauges.times.get_or_init(|| Arc::clone(&turn.times));
        if matches!(self.phase, Phase::Pending(_)) {
            self.phase = Phase::Readable;
            // It may be held up before it gets to look.
            self.reading.gauges.note_caught_up(false, turn.now());
        }
    }

    fn end_turn(&mut self, turn: &Turn) -> Result<()> {
        if let Phase::Pending(Some(delay)) = self.phase {
            turn.wake_after(delay);
        }
        // A source that is held up is woken when it can go on, and sends its marker then.
        if let (Some(next), Phase::Pending(_)) = (self.marker, &self.phase) {
            turn.wake_after(Duration::from_nanos(next.sent_at.saturating_sub(turn.now())));
        }
        Ok(())
    }
}
