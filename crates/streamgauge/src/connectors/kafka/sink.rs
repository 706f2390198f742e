//! The Kafka sink.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::Waker;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, ThreadedProducer};
use serde::Serialize;
use streamgauge_metrics::{Counter, SharedCounter};

use super::client::{Listener, Properties, create};
use crate::connectors::sink::send_counters;
use crate::connectors::{Sink, SinkWriter};
use crate::{Result, RuntimeContext, Timestamp};

const DEFAULTS: [(&str, &str); 4] = [
    ("enable.idempotence", "true"),
    // It waits for the brokers for as long as it takes.
    ("message.timeout.ms", "0"),
    ("queue.buffering.max.kbytes", "32768"),
    // Java's, so that a key goes to the partition that Flink would choose.
    ("partitioner", "murmur2_random"),
];

/// A message to fill in. It starts with an empty value, and with no key.
#[derive(Default)]
#[non_exhaustive]
pub struct KafkaRecord {
    /// Messages with the same key go to the same partition.
    pub key: Option<Vec<u8>>,
    /// The message itself.
    pub value: Vec<u8>,
    /// Whether it has no value at all, and so deletes its key from a compacted topic.
    pub is_tombstone: bool,
    /// Names and values.
    pub headers: Vec<(String, Vec<u8>)>,
    /// The default is now.
    pub timestamp: Option<Timestamp>,
}

type Encode<T> = Arc<dyn Fn(&T, &mut KafkaRecord) -> Result<()> + Send + Sync>;

/// Writes a message for each record, at least once. A checkpoint waits until all before it have been
/// acknowledged by all replicas. While the brokers are away, the job is backpressured.
pub struct KafkaSink<T> {
    topic: String,
    encode: Encode<T>,
    properties: Properties,
}

impl<T: 'static> KafkaSink<T> {
    /// `brokers` is `host:port`, with commas if there are several.
    pub fn new(
        brokers: &str,
        topic: &str,
        encode: impl Fn(&T, &mut KafkaRecord) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { topic: topic.into(), encode: Arc::new(encode), properties: Properties::default() }
            .property("bootstrap.servers", brokers)
    }

    /// Each record's JSON is the value.
    pub fn json(brokers: &str, topic: &str) -> Self
    where
        T: Serialize,
    {
        Self::new(brokers, topic, |record, message| {
            Ok(serde_json::to_writer(&mut message.value, record)?)
        })
    }

    /// Gives each message a key.
    pub fn key<K: Into<Vec<u8>>>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        let encode = self.encode;
        let keyed = move |record: &T, message: &mut KafkaRecord| {
            message.key = Some(key(record).into());
            encode(record, message)
        };
        Self { encode: Arc::new(keyed), ..self }
    }

    /// Sets one of librdkafka's properties, over the job's setting `kafka.KEY`.
    pub fn property(mut self, key: &str, value: impl ToString) -> Self {
        self.properties.set(key, value);
        self
    }
}

impl<T: 'static> Sink<T> for KafkaSink<T> {
    type Writer = KafkaWriter<T>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<KafkaWriter<T>> {
        let (bytes, errors) = send_counters(&ctx.built_in());
        let receipts = Receipts {
            listener: Listener::default(),
            answered: 0.into(),
            failure: None.into(),
            errors,
            is_awaited: false.into(),
            waker: ctx.waker(),
        };
        Ok(KafkaWriter {
            producer: create(&self.properties.for_client(ctx, &DEFAULTS), receipts)?,
            topic: self.topic.clone(),
            encode: Arc::clone(&self.encode),
            message: KafkaRecord::default(),
            overflow: VecDeque::new(),
            sent: 0,
            bytes,
        })
    }

    fn name(&self) -> &str {
        "Kafka"
    }
}

/// Hears what became of each message, on the producer's thread.
struct Receipts {
    listener: Listener,
    answered: AtomicU64,
    failure: Mutex<Option<KafkaError>>,
    errors: SharedCounter,
    is_awaited: AtomicBool,
    waker: Waker,
}

impl ClientContext for Receipts {
    fn error(&self, error: KafkaError, reason: &str) {
        self.listener.error(error, reason);
        self.waker.wake_by_ref();
    }
}

impl ProducerContext for Receipts {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.errors.inc();
            self.failure.lock().get_or_insert_with(|| error.clone());
        }
        self.answered.fetch_add(1, SeqCst);
        if result.is_err() || (self.is_awaited.load(SeqCst) && self.is_awaited.swap(false, SeqCst))
        {
            self.waker.wake_by_ref();
        }
    }
}

/// The writer of a [`KafkaSink`].
pub struct KafkaWriter<T> {
    producer: ThreadedProducer<Receipts>,
    topic: String,
    encode: Encode<T>,
    /// Kept for its buffers.
    message: KafkaRecord,
    /// What the producer's queue had no room for.
    overflow: VecDeque<KafkaRecord>,
    sent: u64,
    bytes: Counter,
}

impl<T> KafkaWriter<T> {
    /// Says whether there was room.
    fn offer(&self, message: &KafkaRecord) -> Result<bool> {
        let mut record = BaseRecord::<[u8], [u8]>::to(&self.topic);
        (record.key, record.payload) =
            (message.key.as_deref(), (!message.is_tombstone).then_some(&*message.value));
        record.timestamp = message.timestamp.map(Timestamp::as_millis);
        record.headers = (!message.headers.is_empty()).then(|| {
            message.headers.iter().fold(OwnedHeaders::new(), |all, (key, value)| {
                all.insert(Header { key, value: Some(value) })
            })
        });
        match self.producer.send(record) {
            Ok(()) => Ok(true),
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => Ok(false),
            Err((error, _)) => Err(self.failed(error)),
        }
    }

    fn failed(&self, error: KafkaError) -> crate::Error {
        format!("cannot write to the Kafka topic {:?}: {error}", self.topic).into()
    }

    /// Says whether the overflow is gone and, if `all`, every message has been acknowledged. If not, the
    /// next receipt wakes the subtask.
    fn settle(&mut self, all: bool) -> Result<bool> {
        let receipts = self.producer.context();
        receipts.is_awaited.store(all || !self.overflow.is_empty(), SeqCst);
        while let Some(message) = self.overflow.front()
            && self.offer(message)?
        {
            self.overflow.pop_front();
        }
        // A failure is noted before it is counted, so it is looked for after.
        let is_settled =
            self.overflow.is_empty() && (!all || receipts.answered.load(SeqCst) == self.sent);
        receipts.listener.check_login()?;
        receipts.failure.lock().take().map_or(Ok(is_settled), |error| Err(self.failed(error)))
    }
}

impl<T: 'static> SinkWriter<T> for KafkaWriter<T> {
    fn write(&mut self, record: T) -> Result<()> {
        self.message.value.clear();
        self.message = KafkaRecord {
            value: std::mem::take(&mut self.message.value),
            ..KafkaRecord::default()
        };
        (self.encode)(&record, &mut self.message)?;
        self.bytes.inc_by(
            (self.message.value.len() + self.message.key.as_ref().map_or(0, Vec::len)) as u64,
        );
        if !self.overflow.is_empty() || !self.offer(&self.message)? {
            self.overflow.push_back(std::mem::take(&mut self.message));
        }
        self.sent += 1;
        Ok(())
    }

    fn poll_ready(&mut self) -> Result<bool> {
        self.settle(false)
    }

    fn poll_checkpoint(&mut self) -> Result<bool> {
        self.settle(true)
    }

    fn poll_close(&mut self) -> Result<bool> {
        self.settle(true)
    }
}
