//! The traits of a source.

use std::time::{Duration, Instant};

use crate::chain::{Collector, Control, Origin, Port};
use crate::operators::Reading;
use crate::{Data, Result, RuntimeContext, Timestamp};

/// Where a stream comes from. A closure that builds a [`SourceReader`] is a source with one subtask.
///
/// ```
/// use std::time::Duration;
/// use streamgauge::connectors::{SourceOutput, SourceReader, SourceStatus};
/// use streamgauge::prelude::*;
///
/// struct Countdown(u32);
///
/// impl SourceReader for Countdown {
///     type Out = u32;
///
///     fn read(&mut self, out: &mut SourceOutput<'_, u32>) -> Result<SourceStatus> {
///         out.emit(self.0);
///         self.0 -= 1;
///         Ok(match self.0 {
///             0 => SourceStatus::End,
///             _ => SourceStatus::PendingFor(Duration::from_millis(1)),
///         })
///     }
/// }
///
/// # fn main() -> Result<()> {
/// let env = Environment::new();
/// let numbers = env.add_source(|_: &mut RuntimeContext| Ok(Countdown(3))).collect();
/// env.execute("countdown")?;
/// assert_eq!(numbers.take(), [3, 2, 1]);
/// # Ok(())
/// # }
/// ```
pub trait Source: Send + Sync + 'static {
    /// What each subtask reads with.
    type Reader: SourceReader;

    /// Builds the reader of one subtask, on that subtask's thread.
    fn open(&self, ctx: &mut RuntimeContext) -> Result<Self::Reader>;

    /// The operator's name, after `Source: `, unless the stream is given another.
    fn name(&self) -> &str {
        "Custom Source"
    }

    /// Whether several subtasks can share the work, each going by its index.
    fn is_parallel(&self) -> bool {
        false
    }
}

impl<R: SourceReader, F> Source for F
where
    F: Fn(&mut RuntimeContext) -> Result<R> + Send + Sync + 'static,
{
    type Reader = R;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<R> {
        self(ctx)
    }
}

/// One subtask's share of a source. It is not asked for more while the job is backpressured.
pub trait SourceReader: 'static {
    /// The records.
    type Out: Data;

    /// Emits what is ready, up to about [`out.room()`](SourceOutput::room), without waiting.
    fn read(&mut self, out: &mut SourceOutput<'_, Self::Out>) -> Result<SourceStatus>;

    /// Called in place of `read` once the job has been asked to stop. A reader that holds records
    /// which cannot be read again emits them here.
    fn drain(&mut self, _out: &mut SourceOutput<'_, Self::Out>) -> Result<SourceStatus> {
        Ok(SourceStatus::End)
    }

    /// Called at each checkpoint, to bring its [operator state](RuntimeContext::operator_state) up
    /// to date with what it has emitted. A reader that opens no such state cannot go back to a
    /// checkpoint, so its job is not restarted over the gap.
    fn save_position(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called after the end. A job that fails or is cancelled only drops the reader.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

/// When a reader should be asked again. It may be asked sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceStatus {
    /// As soon as the job can take more.
    More,
    /// When it has used its [waker](RuntimeContext::waker).
    Pending,
    /// Then, or after this long. Less than 40 µs is rounded up to that.
    PendingFor(Duration),
    /// Never: it has emitted its last record.
    End,
}

/// Takes the records of one call to a reader.
///
/// A split is a part of the input with a watermark of its own, such as a file or a partition. A
/// reader that never mentions splits has the one split 0.
pub struct SourceOutput<'a, T> {
    out: &'a mut Collector<T>,
    limit: usize,
    emitted: usize,
    passed_over: usize,
    /// How many had been emitted when the current split became so.
    before_split: usize,
    read_at: u64,
    reading: &'a mut Reading,
}

impl<'a, T: 'static> SourceOutput<'a, T> {
    pub(crate) fn new(out: &'a mut Collector<T>, limit: usize, reading: &'a mut Reading) -> Self {
        let read_at = out.turn().now();
        let mut output =
            Self { out, limit, emitted: 0, passed_over: 0, before_split: 0, read_at, reading };
        output.set_origin();
        output
    }

    /// Counts what was emitted, and returns how many records were worked on.
    pub(crate) fn finish(mut self) -> usize {
        self.leave_split();
        self.out.metrics().records_in.inc_by(self.emitted as u64);
        self.emitted + self.passed_over
    }

    fn set_origin(&mut self) {
        let (split, read_at) = (self.reading.split, self.read_at);
        self.out.set_origin(Origin { split, read_at, ..Origin::default() });
    }

    fn leave_split(&mut self) {
        if std::mem::replace(&mut self.before_split, self.emitted) < self.emitted {
            self.reading.hear_of(self.reading.split);
        }
    }

    /// Notes the work on a record that was not emitted, so that steps are sized by all the work.
    pub(super) fn pass_over(&mut self) {
        self.passed_over += 1;
    }

    /// How many more records the job would like from this call. It starts at 1 or more.
    #[inline]
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.emitted)
    }

    /// Emits a record of the current split.
    #[inline]
    pub fn emit(&mut self, record: T) {
        self.emitted += 1;
        self.out.collect(record);
    }

    /// Emits as many of `records` as there is room for, and says whether they ran out first.
    #[inline]
    pub fn fill_from(&mut self, records: &mut impl Iterator<Item = T>) -> bool {
        let room = self.room();
        let taken = self.out.extend_untimed(records.take(room));
        self.emitted += taken;
        taken < room
    }

    /// Says that a split is there, so that the watermark waits for it, and that it is not idle.
    /// Open all that are known before emitting from any.
    pub fn open_split(&mut self, split: u32) {
        self.reading.hear_of(split);
        self.out.emit_control(Control::SplitOpened(split));
    }

    /// Gives an open split a name, such as `orders-3`, by which diagnosis speaks of it.
    pub fn name_split(&mut self, split: u32, name: impl Into<String>) {
        self.reading.gauges.split_names.lock().insert(split, name.into());
    }

    /// Makes `split` the current one, in this call and later ones.
    pub fn switch_to_split(&mut self, split: u32) {
        self.leave_split();
        self.reading.split = split;
        self.set_origin();
    }

    /// Says that a split has no more records.
    pub fn close_split(&mut self, split: u32) {
        self.leave_split();
        self.reading.forget(split);
        self.out.emit_control(Control::SplitClosed(split));
    }

    /// The watermark of each open split, as of the last turn. A reader can pause those that are far
    /// ahead. There are none unless `assign_timestamps` follows the source with no shuffle between.
    pub fn split_watermarks(&self) -> Vec<(u32, Timestamp)> {
        self.reading.gauges.split_watermarks()
    }

    /// Says when the next records of this call were read, if another thread did that earlier. The
    /// time since then counts towards their latency, as queued.
    pub fn set_read_time(&mut self, read: Instant) {
        let waited = read.elapsed().as_nanos() as u64;
        self.read_at = self.out.turn().now().saturating_sub(waited);
        self.set_origin();
    }

    /// Sets the gauge `pendingRecords`: how many wait to be emitted, in all of this reader's splits.
    pub fn set_pending_records(&mut self, records: u64) {
        self.reading.pending_records.set("pendingRecords", self.out.metrics(), records);
    }

    /// Sets the gauge `pendingBytes`, for a reader that cannot tell how many records wait.
    pub fn set_pending_bytes(&mut self, bytes: u64) {
        self.reading.pending_bytes.set("pendingBytes", self.out.metrics(), bytes);
    }
}
