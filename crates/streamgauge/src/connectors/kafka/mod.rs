//! A source and a sink for Apache Kafka, on librdkafka.
//!
//! Each subtask of the source has two threads. One fetches messages into chunks, which the worker
//! decodes. The other looks for new partitions and for the ends of the known ones, which would hold
//! up fetching if they shared a connection.

mod chunk;
mod client;
mod commit;
mod fetch;
mod partition;
mod reader;
mod sink;
mod source;
mod survey;

pub use chunk::KafkaMessage;
pub use sink::{KafkaRecord, KafkaSink};
pub use source::{KafkaSource, StartFrom};
