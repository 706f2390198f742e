//! Sources and sinks, and the traits for writing your own.
//!
//! Tasks share their worker, so a connector should not wait on it. Those here do their I/O on a
//! thread of their own, and [wake](crate::RuntimeContext::waker) the subtask when it can go on.

mod bulk;
mod collect;
mod elasticsearch;
mod file_sink;
mod formats;
mod helper;
mod iter;
#[cfg(feature = "kafka")]
mod kafka;
mod line_writer;
mod print;
mod redis;
mod sink;
mod source;
mod text;
mod two_phase;

pub use self::redis::{RedisCommands, RedisSink};
pub use collect::Collected;
pub use elasticsearch::{ElasticsearchSink, FailedDocument, OnFailure};
pub use file_sink::FileSink;
pub use formats::{Csv, CsvRows, JsonLines, Lines};
pub(crate) use iter::{BlockingIter, ParallelIter, SerialIter};
#[cfg(feature = "kafka")]
pub use kafka::{KafkaMessage, KafkaRecord, KafkaSink, KafkaSource, StartFrom};
pub use print::Print;
pub(crate) use sink::ForEach;
pub use sink::{Sink, SinkWriter};
pub use source::{Source, SourceOutput, SourceReader, SourceStatus};
pub use text::{
    Decoder, FileSource, FollowSource, Format, Head, LONGEST_RECORD, Position, Record,
    SocketSource, Start, StdinSource,
};
pub use two_phase::{Committer, Transactions};

/// The settings below this are librdkafka's properties.
pub(crate) const KAFKA_PREFIX: &str = "kafka.";

/// The connectors' other settings.
pub(crate) fn keys() -> impl Iterator<Item = &'static str> {
    elasticsearch::KEYS.into_iter().chain(redis::KEYS)
}
