//! The Kafka source: what to read, and how each subtask is set up for it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use parking_lot::Mutex;

use super::KafkaMessage;
use super::chunk::Chunk;
use super::client::{Listener, Properties, create};
use super::commit::Group;
use super::fetch::fetch;
use super::partition::{Saved, Share};
use super::reader::{Alignment, KafkaReader, Threads};
use super::survey::{Survey, owner};
use crate::connectors::helper::Helper;
use crate::connectors::{JsonLines, Source};
use crate::{Data, Error, Result, RuntimeContext, Timestamp};

const GROUP: &str = "group.id";
const CHUNKS: usize = 3;
const DEFAULTS: [(&str, &str); 4] = [
    // Anything else would pass over messages in silence.
    ("auto.offset.reset", "error"),
    ("queued.max.messages.kbytes", "16384"),
    // The usual second would be spent idle each time that the queue has been full.
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "100"),
];

/// Where a job with no checkpoint begins in the partitions that it finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartFrom {
    /// The group's offsets. Where there are none, or there is no group, the earliest.
    Committed,
    /// The oldest message that Kafka has.
    Earliest,
    /// The next that is written.
    Latest,
    /// The first with this timestamp or a later one.
    Time(Timestamp),
}

/// Reads Kafka topics. Each partition is a split, with a watermark of its own and its offset in checkpoints.
pub struct KafkaSource<D> {
    topics: Vec<String>,
    decode: D,
    properties: Properties,
    start: StartFrom,
    is_bounded: bool,
    discovery: Duration,
    drift: Duration,
    /// By the attempt that made it.
    common: Mutex<Option<(u64, Common)>>,
}

/// What the subtasks share.
#[derive(Clone)]
struct Common {
    floors: Arc<[AtomicI64]>,
    group: Option<Group>,
}

impl<D> KafkaSource<D> {
    /// `brokers` is `host:port`, with commas if there are several. `decode` may pass over a message
    /// with `None`. Its errors are handled as the source's [`on_error`](crate::DataStream::on_error) says.
    pub fn new<T>(brokers: &str, topics: impl IntoIterator<Item: Into<String>>, decode: D) -> Self
    where
        D: FnMut(&KafkaMessage<'_>) -> Result<Option<T>>,
    {
        let (mut properties, mut topics) =
            (Properties::default(), Vec::from_iter(topics.into_iter().map(Into::into)));
        properties.set("bootstrap.servers", brokers);
        topics.sort();
        topics.dedup();
        let (discovery, drift) = (Duration::from_secs(10), Duration::from_secs(60));
        Self {
            topics,
            decode,
            properties,
            start: StartFrom::Committed,
            is_bounded: false,
            discovery,
            drift,
            common: Mutex::default(),
        }
    }

    /// Commits its offsets to this consumer group: after each checkpoint, or every 5 s without those.
    pub fn group(self, group: &str) -> Self {
        self.property(GROUP, group)
    }

    /// Sets one of librdkafka's properties, over the job's setting `kafka.KEY`.
    pub fn property(mut self, key: &str, value: impl ToString) -> Self {
        self.properties.set(key, value);
        self
    }

    /// The default is [`StartFrom::Committed`].
    pub fn start_from(self, start: StartFrom) -> Self {
        Self { start, ..self }
    }

    /// Ends where the partitions ended when the job first started.
    pub fn bounded(self) -> Self {
        Self { is_bounded: true, ..self }
    }

    /// Looks for new partitions this often, and not every 10 s. They are read from their beginning.
    pub fn discover_every(self, discovery: Duration) -> Self {
        Self { discovery, ..self }
    }

    /// Pauses a partition whose watermark is this far ahead of one with a backlog, and not a minute.
    pub fn max_drift(self, drift: Duration) -> Self {
        Self { drift, ..self }
    }

    fn common(&self, ctx: &RuntimeContext, config: &rdkafka::ClientConfig) -> Result<Common> {
        let (mut common, attempt) = (self.common.lock(), ctx.job.journal.restarts());
        if let Some((_, common)) = common.as_ref().filter(|(made_in, _)| *made_in == attempt) {
            return Ok(common.clone());
        }
        let floors = (0..ctx.parallelism()).map(|_| AtomicI64::new(i64::MAX)).collect();
        let group = config.get(GROUP).map(|_| Group::new(config)).transpose()?;
        Ok(common.insert((attempt, Common { floors, group })).1.clone())
    }
}

type Decode<T> = fn(&KafkaMessage<'_>) -> Result<Option<T>>;

impl KafkaSource<Decode<String>> {
    /// Each value as text. Tombstones are passed over.
    pub fn strings(brokers: &str, topics: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::new(brokers, topics, |message| {
            Ok(message.value().map(str::from_utf8).transpose()?.map(String::from))
        })
    }
}

impl<T: Data> KafkaSource<Decode<T>> {
    /// Each value as JSON, which is read as [`JsonLines`] reads it. Tombstones are passed over.
    pub fn json(brokers: &str, topics: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::new(brokers, topics, |message| {
            let text = message.value().map(str::from_utf8).transpose()?;
            text.map(|text| JsonLines::default().parse(text)).transpose()
        })
    }
}

impl<T: Data, D> Source for KafkaSource<D>
where
    D: FnMut(&KafkaMessage<'_>) -> Result<Option<T>> + Clone + Send + Sync + 'static,
{
    type Reader = KafkaReader<D>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<KafkaReader<D>> {
        if self.topics.is_empty() {
            return Err(Error::refusal("a Kafka source needs a topic"));
        }
        let mut config = self.properties.for_client(ctx, &DEFAULTS);
        config.set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        let Common { floors, group } = self.common(ctx, &config)?;
        // librdkafka assigns no partition without a group, though it never joins it here.
        config.set(GROUP, config.get(GROUP).unwrap_or("streamgauge").to_owned());

        let (subtask, state) = (
            (ctx.subtask_index(), ctx.parallelism()),
            ctx.union_operator_state::<Saved>("partitions")?,
        );
        let (mut restored, share) = (std::mem::take(&mut *state.items()), Arc::<Share>::default());
        // A partition that a checkpoint lacks is new, unless a subtask had yet to find its first ones.
        let unlisted = ctx.union_operator_state::<bool>("unlisted")?;
        let has_begun = !restored.is_empty() && unlisted.items().is_empty();
        *unlisted.items() = Vec::from_iter((!has_begun).then_some(true));
        if self.is_bounded && restored.iter().any(|saved| saved.stop.is_none()) {
            return Err(Error::refusal(
                "a bounded Kafka source cannot go on from an unbounded one",
            ));
        }
        let resumed = HashSet::from_iter(restored.iter().map(|saved| saved.topic.clone()));
        if let Some(other) = resumed.iter().min()
            && !self.topics.iter().any(|topic| resumed.contains(topic))
        {
            return Err(Error::refusal(format_args!(
                "the checkpoint was reading the topic {other:?}; read that again, or start over with --fresh"
            )));
        }
        let start = match self.start {
            _ if has_begun => StartFrom::Earliest,
            StartFrom::Committed if group.is_none() => StartFrom::Earliest,
            start => start,
        };
        restored.retain(|saved| {
            self.topics.contains(&saved.topic)
                && owner(&saved.topic, saved.partition, subtask.1) == subtask.0
        });
        share.add(
            restored
                .into_iter()
                .map(|saved| Saved { stop: saved.stop.filter(|_| self.is_bounded), ..saved }),
        );

        let survey = Survey {
            consumer: create(&config, Listener::default())?,
            share: Arc::clone(&share),
            topics: self.topics.clone(),
            resumed,
            subtask,
            start,
            is_bounded: self.is_bounded,
            discovery: self.discovery,
        };
        let (consumer, theirs) = (create(&config, Listener::default())?, Arc::clone(&share));
        let threads = Threads {
            survey: Helper::spawn(ctx, "kafka-survey", |mailbox| survey.run(mailbox))?,
            fetch: Helper::spawn(ctx, "kafka-fetch", move |mailbox| {
                fetch(&consumer, &theirs, mailbox)
            })?,
            is_bounded: self.is_bounded,
        };
        (0..CHUNKS).for_each(|_| threads.fetch.send(Chunk::default()));
        let alignment = Alignment { floors, subtask: subtask.0, drift: self.drift };
        KafkaReader::new(
            ctx,
            self.decode.clone(),
            threads,
            (share, state, unlisted),
            alignment,
            group,
        )
    }

    fn name(&self) -> &str {
        "Kafka"
    }

    fn is_parallel(&self) -> bool {
        true
    }
}
