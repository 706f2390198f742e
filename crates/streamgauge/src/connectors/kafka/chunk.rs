//! Messages on their way from the thread that fetches them to the worker.

use std::ops::Range;
use std::time::Instant;

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

use super::partition::Partition;
use crate::Timestamp;

type Place = Option<Range<usize>>;

pub(super) struct Entry {
    /// Its partition's, in the subtask's share.
    pub(super) index: usize,
    pub(super) offset: i64,
    time: Option<i64>,
    key: Place,
    value: Place,
    headers: Range<usize>,
}

/// Copies of messages, so that librdkafka's memory is freed on the thread that got it.
#[derive(Default)]
pub(super) struct Chunk {
    pub(super) bytes: Vec<u8>,
    pub(super) entries: Vec<Entry>,
    headers: Vec<(Place, Place)>,
    /// How far each partition has been fetched, with these. Offsets have gaps that no message shows.
    pub(super) reached: Vec<(usize, i64)>,
    pub(super) read_at: Option<Instant>,
}

impl Chunk {
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
        self.headers.clear();
        self.reached.clear();
    }

    fn keep(&mut self, bytes: Option<&[u8]>) -> Place {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes?);
        Some(start..self.bytes.len())
    }

    pub(super) fn push(&mut self, index: usize, message: &BorrowedMessage<'_>) {
        let first = self.headers.len();
        for header in message.headers().into_iter().flat_map(Headers::iter) {
            let pair = (self.keep(Some(header.key.as_bytes())), self.keep(header.value));
            self.headers.push(pair);
        }
        let (key, value, headers) =
            (self.keep(message.key()), self.keep(message.payload()), first..self.headers.len());
        self.entries.push(Entry {
            index,
            offset: message.offset(),
            time: message.timestamp().to_millis(),
            key,
            value,
            headers,
        });
    }
}

/// One message of a Kafka topic. It displays as its place, such as `orders-3, offset 17`.
#[derive(Clone, Copy)]
pub struct KafkaMessage<'a> {
    pub(super) chunk: &'a Chunk,
    pub(super) entry: &'a Entry,
    pub(super) partition: &'a Partition,
}

impl<'a> KafkaMessage<'a> {
    fn at(&self, place: &Place) -> Option<&'a [u8]> {
        place.clone().map(|place| &self.chunk.bytes[place])
    }

    /// There is none in a tombstone.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.at(&self.entry.value)
    }

    /// Its key, if it has one.
    pub fn key(&self) -> Option<&'a [u8]> {
        self.at(&self.entry.key)
    }

    /// The value of its last header of this name.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        let mut headers = self.chunk.headers[self.entry.headers.clone()].iter();
        self.at(&headers.rfind(|(key, _)| self.at(key) == Some(name.as_bytes()))?.1)
    }

    /// The time that its producer or the broker gave it.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.entry.time.map(Timestamp::from)
    }

    /// Its topic.
    pub fn topic(&self) -> &'a str {
        &self.partition.topic
    }

    /// Its partition.
    pub fn partition(&self) -> i32 {
        self.partition.number
    }

    /// Its offset there.
    pub fn offset(&self) -> i64 {
        self.entry.offset
    }

    pub(super) fn size(&self) -> usize {
        [self.key(), self.value()].into_iter().flatten().map(<[u8]>::len).sum()
    }
}

impl std::fmt::Display for KafkaMessage<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}, offset {}", self.topic(), self.partition(), self.offset())
    }
}
