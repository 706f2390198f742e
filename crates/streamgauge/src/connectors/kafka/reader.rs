//! The worker's side of the Kafka source: it decodes, keeps the offsets, and holds partitions together.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use streamgauge_metrics::{Counter, MetricGroup, Value};

use super::KafkaMessage;
use super::chunk::Chunk;
use super::commit::{Group, Ledger};
use super::partition::{Partition, Saved, Share};
use crate::chain::counter_with_rate;
use crate::connectors::helper::Helper;
use crate::connectors::{SourceOutput, SourceReader, SourceStatus, Transactions};
use crate::operators::ErrorPolicy;
use crate::{Data, OperatorState, Result, RuntimeContext, Timestamp};

const TICK: Duration = Duration::from_millis(50);
const COMMIT_EVERY: Duration = Duration::from_secs(5);

type Read = Box<dyn Fn(&Partition) -> Option<i64> + Send + Sync>;

pub(super) struct Threads {
    pub(super) survey: Helper<(), ()>,
    pub(super) fetch: Helper<Chunk, Chunk>,
    /// Whether they stop at the ends that they find first.
    pub(super) is_bounded: bool,
}

/// Only a partition with a backlog holds others back, since waiting for any other could be for ever.
pub(super) struct Alignment {
    /// The least watermark among those of each subtask.
    pub(super) floors: Arc<[AtomicI64]>,
    pub(super) subtask: usize,
    pub(super) drift: Duration,
}

/// The reader of a [`KafkaSource`](super::KafkaSource).
pub struct KafkaReader<D> {
    decode: D,
    threads: Threads,
    share: Arc<Share>,
    /// Those of the share whose splits have been opened, each with whether it is still open. The split
    /// of the one at index `i` is `i + 1`.
    partitions: Vec<(Arc<Partition>, bool)>,
    has_begun: bool,
    /// The chunk at hand, and how many of its messages are done.
    chunk: Option<(Chunk, usize)>,
    state: OperatorState<Saved>,
    /// It has an item until the subtask has chosen where to start.
    unlisted: OperatorState<bool>,
    alignment: Alignment,
    next_tick: Instant,
    group: Option<(Group, Transactions<Vec<Saved>>)>,
    /// Unless checkpoints commit.
    next_commit: Option<Instant>,
    errors: ErrorPolicy,
    metrics: MetricGroup,
    bytes: Counter,
    malformed: Counter,
}

impl<D> KafkaReader<D> {
    pub(super) fn new(
        ctx: &RuntimeContext,
        decode: D,
        threads: Threads,
        (share, state, unlisted): (Arc<Share>, OperatorState<Saved>, OperatorState<bool>),
        alignment: Alignment,
        group: Option<Group>,
    ) -> Result<Self> {
        let (operator, theirs) = (ctx.built_in(), Arc::clone(&share));
        let pending = move |_| {
            Value::gauge(
                theirs
                    .is_listed
                    .load(Relaxed)
                    .then(|| theirs.from(0).iter().map(|one| one.lag()).sum::<i64>()),
            )
        };
        operator.probe("pendingRecords", Arc::new(pending));
        let metrics = operator.add_group("KafkaSourceReader");
        type Count = fn(&Ledger) -> u64;
        let counts: [(&str, Count); 2] =
            [("commitsSucceeded", |all| all.successes), ("commitsFailed", |all| all.failures)];
        // One subtask shows the commits of all in its process.
        for (group, (name, count)) in group
            .iter()
            .filter(|_| ctx.subtask == ctx.job.settings.cluster.process())
            .cycle()
            .zip(counts)
        {
            let ledger = Arc::clone(&group.ledger);
            metrics.probe(name, Arc::new(move |_| Some(Value::Counter(count(&ledger.0.lock())))));
        }
        Ok(Self {
            decode,
            threads,
            share,
            partitions: Vec::new(),
            has_begun: false,
            chunk: None,
            state,
            unlisted,
            alignment,
            next_tick: Instant::now(),
            group: group
                .map(|group| {
                    ctx.two_phase_commit(group.clone()).map(|transactions| (group, transactions))
                })
                .transpose()?,
            next_commit: (!ctx.has_checkpoints()).then(|| Instant::now() + COMMIT_EVERY),
            errors: ErrorPolicy::of(ctx),
            metrics,
            bytes: counter_with_rate(&operator, "numBytesIn"),
            malformed: operator.counter("numRecordsInErrors"),
        })
    }

    fn positions(&self) -> Vec<Saved> {
        self.share.from(0).iter().map(|partition| partition.saved()).collect()
    }

    fn open_new<T: 'static>(&mut self, out: &mut SourceOutput<'_, T>) {
        for partition in self.share.from(self.partitions.len()) {
            let split = self.partitions.len() as u32 + 1;
            out.open_split(split);
            out.name_split(split, format!("{}-{}", partition.topic, partition.number));
            let metrics = self
                .metrics
                .add_label("topic", &partition.topic)
                .add_label("partition", partition.number);
            let gauge = |name, read: Read| {
                let partition = Arc::clone(&partition);
                metrics.probe(name, Arc::new(move |_| Value::gauge(read(&partition))));
            };
            // To Flink it is that of the last message that was read.
            gauge("currentOffset", Box::new(|one| Some(one.next.load(Relaxed) - 1)));
            gauge("split", Box::new(move |_| Some(split.into())));
            gauge("records-lag", Box::new(|one| Some(one.lag())));
            if let Some(ledger) = self.group.as_ref().map(|(group, _)| Arc::clone(&group.ledger)) {
                gauge(
                    "committedOffset",
                    Box::new(move |one| {
                        ledger.0.lock().committed.get(&(one.topic.clone(), one.number)).copied()
                    }),
                );
            }
            self.partitions.push((partition, true));
        }
        // Until it is told otherwise, the watermark waits for split 0, also in a subtask with no partition.
        if !std::mem::replace(&mut self.has_begun, true) {
            out.close_split(0);
        }
    }

    fn tick<T: 'static>(&mut self, out: &mut SourceOutput<'_, T>) -> Result<()> {
        self.open_new(out);
        let is_in_touch =
            self.share.answered_at.lock().is_some_and(|at| at.elapsed() < super::survey::OVERDUE);
        for (split, (partition, is_open)) in
            (1..).zip(&mut self.partitions).filter(|(_, (_, is_open))| *is_open)
        {
            if partition.is_done() {
                *is_open = false;
                out.close_split(split);
            } else if partition.lag() > 0 || !is_in_touch {
                // It is not idle just because it is paused, or out of reach.
                out.open_split(split);
            }
        }

        let Alignment { floors, subtask, drift } = &self.alignment;
        let watermarks = out.split_watermarks();
        let marked = watermarks.iter().filter_map(|&(split, watermark)| {
            Some((&self.partitions.get((split as usize).checked_sub(1)?)?.0, watermark))
        });
        let floor = marked
            .clone()
            .filter(|(partition, _)| partition.lag() > 0)
            .map(|(_, watermark)| watermark.as_millis())
            .min();
        floors[*subtask].store(floor.unwrap_or(i64::MAX), Relaxed);
        let limit = Timestamp::from(
            floors.iter().map(|floor| floor.load(Relaxed)).min().unwrap_or(i64::MAX),
        ) + *drift;
        marked.for_each(|(partition, watermark)| {
            partition.is_ahead.store(watermark > limit, Relaxed)
        });

        if let Some((group, _)) = self
            .group
            .as_ref()
            .filter(|_| self.next_commit.is_some_and(|due| due <= Instant::now()))
        {
            group.offer(self.positions())?;
            self.next_commit = Some(Instant::now() + COMMIT_EVERY);
        }
        Ok(())
    }
}

impl<T: Data, D: FnMut(&KafkaMessage<'_>) -> Result<Option<T>> + 'static> SourceReader
    for KafkaReader<D>
{
    type Out = T;

    fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<SourceStatus> {
        while let Poll::Ready(Some(())) = self.threads.survey.poll()? {}
        if !self.share.is_listed.load(Acquire) {
            // Not to have reached the brokers yet is not silence.
            out.open_split(0);
            return Ok(SourceStatus::PendingFor(TICK));
        }
        if Instant::now() >= self.next_tick {
            self.next_tick = Instant::now() + TICK;
            self.tick(out)?;
        }
        if self.chunk.is_none() {
            let Poll::Ready(Some(chunk)) = self.threads.fetch.poll()? else {
                let has_ended = self.threads.is_bounded
                    && self.partitions.iter().all(|(partition, _)| partition.is_done());
                return Ok(if has_ended {
                    SourceStatus::End
                } else {
                    SourceStatus::PendingFor(TICK)
                });
            };
            self.open_new(out);
            self.chunk = Some((chunk, 0));
        }
        let Some((chunk, done)) = &mut self.chunk else { return Ok(SourceStatus::More) };
        chunk.read_at.inspect(|&at| out.set_read_time(at));
        let (entries, mut current) =
            (&chunk.entries[*done..chunk.entries.len().min(*done + out.room())], None);
        for entry in entries {
            if current.replace(entry.index) != Some(entry.index) {
                out.switch_to_split(entry.index as u32 + 1);
            }
            let partition = &*self.partitions[entry.index].0;
            let message = KafkaMessage { chunk, entry, partition };
            self.bytes.inc_by(message.size() as u64);
            match (self.decode)(&message) {
                Ok(Some(value)) => out.emit(value),
                Ok(None) => out.pass_over(),
                Err(error) => {
                    out.pass_over();
                    self.malformed.inc();
                    self.errors.handle(error.context(message.to_string()))?;
                }
            }
            partition.next.store(entry.offset + 1, Relaxed);
        }
        *done += entries.len();
        if let Some((chunk, _)) = self.chunk.take_if(|(chunk, done)| *done == chunk.entries.len()) {
            chunk.reached.iter().for_each(|&(index, offset)| {
                _ = self.partitions[index].0.next.fetch_max(offset, Relaxed)
            });
            self.threads.fetch.send(chunk);
        }
        Ok(SourceStatus::More)
    }

    fn save_position(&mut self) -> Result<()> {
        if self.share.is_listed.load(Acquire) {
            self.unlisted.items().clear();
        }
        *self.state.items() = self.positions();
        self.group
            .as_ref()
            .map_or(Ok(()), |(_, transactions)| transactions.prepare(&self.state.items()))
    }
}

impl<D> Drop for KafkaReader<D> {
    fn drop(&mut self) {
        self.alignment.floors[self.alignment.subtask].store(i64::MAX, Relaxed);
    }
}
