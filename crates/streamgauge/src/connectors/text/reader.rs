//! The worker's side of a text source: it decodes the chunks that are delivered.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use streamgauge_metrics::Counter;

use super::chunks::Chunk;
use super::feed::{Delivery, Feed};
use super::pending::PendingBytes;
use super::record::Input;
use super::{Decoder, Record};
use crate::chain::counter_with_rate;
use crate::connectors::helper::Helper;
use crate::connectors::{SourceOutput, SourceReader, SourceStatus};
use crate::operators::ErrorPolicy;
use crate::runtime::{Failure, Job};
use crate::{Error, Result, RuntimeContext};

/// How many chunks go round between the two threads.
const CHUNKS: usize = 4;

/// How far a subtask has come in an input that can be read again.
pub(super) trait Bookmark {
    /// Begins the split with this index, and says up to which offset it is done already. An index past
    /// the last is the end.
    fn begin(&mut self, index: usize) -> u64;

    /// The next record begins at `offset`.
    fn advance(&mut self, offset: u64, is_verbatim: bool);

    fn save(&self) -> Result<()>;
}

pub struct TextReader<D> {
    helper: Helper<Chunk, Delivery<D>>,
    /// There are none if what has been read is gone from the input.
    positions: Option<Box<dyn Bookmark>>,
    split: Option<CurrentSplit<D>>,
    /// The chunk at hand, and how many of its records are done.
    chunk: Option<(Chunk, usize)>,
    read_at: Instant,
    pending: Arc<PendingBytes>,
    /// The job, the operator's name and index, and the subtask.
    place: (Arc<Job>, String, usize, usize),
    errors: ErrorPolicy,
    bytes: Counter,
    malformed: Counter,
}

struct CurrentSplit<D> {
    id: u32,
    is_last: bool,
    is_verbatim: bool,
    /// Records that begin before this offset were emitted before the checkpoint.
    done_until: u64,
    decoder: D,
    input: Arc<Input>,
    lines: u64,
}

impl<D: Decoder> TextReader<D> {
    pub(super) fn new(
        ctx: &RuntimeContext,
        positions: Option<Box<dyn Bookmark>>,
        work: impl FnOnce(&mut Feed<'_, D>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let pending = Arc::<PendingBytes>::default();
        ctx.built_in().probe("pendingBytes", pending.probe());
        let shared = Arc::clone(&pending);
        let helper = Helper::spawn(ctx, "read", |mailbox| {
            work(&mut Feed { mailbox, spare: None, pending: shared })
        })?;
        (0..CHUNKS).for_each(|_| helper.send(Chunk::default()));
        Ok(Self {
            helper,
            positions,
            split: None,
            chunk: None,
            read_at: Instant::now(),
            pending,
            place: (Arc::clone(&ctx.job), ctx.operator_name.clone(), ctx.operator, ctx.subtask),
            errors: ErrorPolicy::of(ctx),
            bytes: counter_with_rate(&ctx.built_in(), "numBytesIn"),
            malformed: ctx.built_in().counter("numRecordsInErrors"),
        })
    }

    /// What came before a connection broke cannot be read again, so it is still handled.
    fn end_if_cut_off<T>(&self, cause: Error) -> Result<Poll<Option<T>>> {
        let kind = cause.downcast_ref().map(io::Error::kind);
        if !matches!(kind, Some(ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted)) {
            return Err(cause);
        }
        let (job, operator, index, subtask) = &self.place;
        job.stop_for(Failure {
            operator: operator.clone(),
            index: Some(*index),
            subtask: *subtask,
            cause,
        });
        Ok(Poll::Ready(None))
    }

    fn take_chunk(&mut self, chunk: Chunk) {
        let Some(split) = &mut self.split else { return };
        let done = chunk.starts().take_while(|&start| start < split.done_until).count();
        let skipped = chunk
            .starts()
            .nth(done)
            .map_or(chunk.bytes().len(), |next| (next - chunk.offset) as usize);
        split.lines +=
            memchr::memchr_iter(split.input.terminator, &chunk.bytes()[..skipped]).count() as u64;
        self.pending.decoded(skipped as u64);
        if done == chunk.ends.len() {
            self.helper.send(chunk)
        } else {
            self.chunk = Some((chunk, done))
        }
    }

    fn decode(&mut self, out: &mut SourceOutput<'_, D::Out>) -> Result<()> {
        let (Some((chunk, done)), Some(split)) = (&mut self.chunk, &mut self.split) else {
            return Ok(());
        };
        if !split.is_last {
            // The next file holds the watermark back, and is not idle just because it waits its turn.
            out.open_split(split.id + 1);
        }
        // A file is read ahead, but its records are there to be had at any time.
        if self.positions.is_none() {
            out.set_read_time(self.read_at);
        }
        let (bytes, input) = (chunk.bytes(), &split.input);
        let first = done.checked_sub(1).map_or(0, |last| chunk.ends[last] as usize + 1);
        let (mut start, mut lines_before) = (first, split.lines);
        let ends = &chunk.ends[*done..chunk.ends.len().min(*done + out.room())];
        for &end in ends {
            let line = &bytes[start..end as usize];
            let range = start..end as usize - usize::from(line.ends_with(b"\r"));
            let record = Record { chunk, range, input, lines_before };
            match split.decoder.decode(&record) {
                Ok(Some(value)) => out.emit(value),
                Ok(None) => out.pass_over(),
                Err(error) => {
                    out.pass_over();
                    self.malformed.inc();
                    self.errors.handle(error.context(record.position()))?;
                }
            }
            if chunk.quoted {
                lines_before += memchr::memchr_iter(input.terminator, line).count() as u64;
            }
            (start, lines_before) = (end as usize + 1, lines_before + 1);
        }
        (*done, split.lines) = (*done + ends.len(), lines_before);
        let decoded = (if *done == chunk.ends.len() { bytes.len() } else { start } - first) as u64;
        self.bytes.inc_by(decoded);
        self.pending.decoded(decoded);
        if let Some(positions) = &mut self.positions {
            positions.advance(chunk.offset + first as u64 + decoded, split.is_verbatim);
        }
        if let Some((chunk, _)) = self.chunk.take_if(|(chunk, done)| *done == chunk.ends.len()) {
            self.helper.send(chunk);
        }
        Ok(())
    }
}

impl<D: Decoder> SourceReader for TextReader<D> {
    type Out = D::Out;

    fn read(&mut self, out: &mut SourceOutput<'_, D::Out>) -> Result<SourceStatus> {
        if self.chunk.is_none() {
            match self.helper.poll().or_else(|error| self.end_if_cut_off(error))? {
                Poll::Pending => return Ok(SourceStatus::Pending),
                Poll::Ready(None) => {
                    self.positions.as_mut().map(|positions| positions.begin(usize::MAX));
                    return Ok(SourceStatus::End);
                }
                Poll::Ready(Some(Delivery::Chunk(chunk, read_at))) => {
                    self.read_at = read_at;
                    self.take_chunk(chunk);
                    // Finding its place in a long file is not silence.
                    if let (None, Some(split)) = (&self.chunk, &self.split) {
                        out.open_split(split.id);
                    }
                }
                Poll::Ready(Some(Delivery::Split {
                    decoder,
                    input,
                    index,
                    is_last,
                    is_verbatim,
                })) => {
                    let done_until =
                        self.positions.as_mut().map_or(0, |positions| positions.begin(index));
                    let id = self.split.as_ref().map_or(0, |ended| ended.id + 1);
                    out.open_split(id);
                    out.name_split(id, &input.name);
                    out.switch_to_split(id);
                    let split = CurrentSplit {
                        id,
                        is_last,
                        is_verbatim,
                        done_until,
                        decoder,
                        input,
                        lines: 0,
                    };
                    if let Some(ended) = self.split.replace(split) {
                        out.close_split(ended.id);
                    }
                }
            }
        }
        self.decode(out)?;
        Ok(SourceStatus::More)
    }

    fn save_position(&mut self) -> Result<()> {
        self.positions.as_ref().map_or(Ok(()), |positions| positions.save())
    }

    fn drain(&mut self, out: &mut SourceOutput<'_, D::Out>) -> Result<SourceStatus> {
        self.helper.hang_up();
        let more = self.positions.is_none() && self.read(out)? == SourceStatus::More;
        Ok(if more { SourceStatus::More } else { SourceStatus::End })
    }
}
