//! Sources and sinks, and the traits for writing your own.
//!
//! Tasks share their worker, so a connector should not wait on it. Those here do their I/O on a
//! thread of their own, and [wake](crate::RuntimeContext::waker) the subtask when it can go on.

mod collect;
mod file_sink;
mod formats;
mod helper;
mod iter;
mod line_writer;
mod print;
mod sink;
mod source;
mod text;
mod two_phase;

pub use collect::Collected;
pub use file_sink::FileSink;
pub use formats::{Csv, CsvRows, JsonLines, Lines};
pub(crate) use iter::{BlockingIter, ParallelIter, SerialIter};
pub use print::Print;
pub(crate) use sink::ForEach;
pub use sink::{Sink, SinkWriter};
pub use source::{Source, SourceOutput, SourceReader, SourceStatus};
pub use text::{
    Decoder, FileSource, Format, Head, LONGEST_RECORD, Position, Record, SocketSource, Start,
    StdinSource,
};
pub use two_phase::{Committer, Transactions};
