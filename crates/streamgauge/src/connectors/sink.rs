//! The traits of a sink, and the counters of one that sends to a server.

use std::sync::Arc;

use streamgauge_metrics::{Counter, MetricGroup, SharedCounter, Value};

use crate::chain::counter_with_rate;
use crate::{Result, RuntimeContext};

/// Where a stream goes. A closure that builds a [`SinkWriter`] is a sink.
pub trait Sink<T>: Send + Sync + 'static {
    /// What each subtask writes with.
    type Writer: SinkWriter<T>;

    /// Builds the writer of one subtask, on that subtask's thread.
    fn open(&self, ctx: &mut RuntimeContext) -> Result<Self::Writer>;

    /// The operator's name, after `Sink: `, unless it is given another.
    fn name(&self) -> &str {
        "Unnamed"
    }
}

impl<T, W: SinkWriter<T>, F> Sink<T> for F
where
    F: Fn(&mut RuntimeContext) -> Result<W> + Send + Sync + 'static,
{
    type Writer = W;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<W> {
        self(ctx)
    }
}

/// One subtask's share of a sink. A closure `FnMut(T) -> Result<()>` is one.
///
/// A writer that cannot keep up says so in [`poll_ready`](Self::poll_ready). It then counts as
/// busy, and the tasks before it as backpressured. One that blocks instead holds up the other tasks
/// of its worker, unless it has a [slot sharing group](crate::DataSink::slot_sharing_group) to itself.
pub trait SinkWriter<T>: 'static {
    /// Takes one record.
    fn write(&mut self, record: T) -> Result<()>;

    /// Whether it can take another batch, of up to a few thousand records. After `false` it must
    /// use its [waker](RuntimeContext::waker).
    fn poll_ready(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// Nothing more is at hand for now, so what it has buffered should be sent on its way.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called after a flush at each checkpoint, until it says that all it has taken is durable, or is
    /// in its [operator state](RuntimeContext::operator_state). After `false` it must use its waker.
    /// Records since the last checkpoint come again after a restart, so a sink that is to write none
    /// twice needs a [`Committer`](super::Committer).
    fn poll_checkpoint(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// Called after the last flush, until it says that everything is written. After `false` it
    /// must use its waker. A job that fails or is cancelled only drops the writer.
    fn poll_close(&mut self) -> Result<bool> {
        Ok(true)
    }
}

impl<T, F: FnMut(T) -> Result<()> + 'static> SinkWriter<T> for F {
    #[inline]
    fn write(&mut self, record: T) -> Result<()> {
        self(record)
    }
}

/// One closure, shared by the subtasks.
pub(crate) struct ForEach<F>(Arc<F>);

impl<F> ForEach<F> {
    pub(crate) fn new(f: F) -> Self {
        Self(Arc::new(f))
    }
}

impl<T, F: Fn(T) + Send + Sync + 'static> Sink<T> for ForEach<F> {
    type Writer = Self;

    fn open(&self, _: &mut RuntimeContext) -> Result<Self> {
        Ok(Self(Arc::clone(&self.0)))
    }
}

impl<T, F: Fn(T) + 'static> SinkWriter<T> for ForEach<F> {
    #[inline]
    fn write(&mut self, record: T) -> Result<()> {
        self.0(record);
        Ok(())
    }
}

/// Of the bytes that are sent and of the records that are refused, each under both of Flink's names.
pub(super) fn send_counters(group: &MetricGroup) -> (Counter, SharedCounter) {
    let bytes = counter_with_rate(group, "numBytesOut");
    group.counter_of("numBytesSend", &bytes);
    let refused = group.shared_counter("numRecordsOutErrors");
    let theirs = refused.clone();
    group.probe("numRecordsSendErrors", Arc::new(move |_| Some(Value::Counter(theirs.count()))));
    (bytes, refused)
}
