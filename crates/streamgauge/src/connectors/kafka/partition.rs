//! One partition, as the threads of its subtask share it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use crate::Result;

/// What a checkpoint holds of a partition.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) topic: String,
    pub(super) partition: i32,
    /// The offset to go on from.
    pub(super) next: i64,
    /// The offset at which a bounded source stops.
    pub(super) stop: Option<i64>,
}

pub(super) struct Partition {
    pub(super) topic: String,
    pub(super) number: i32,
    pub(super) stop: Option<i64>,
    /// All before this offset has been emitted. The worker writes it.
    pub(super) next: AtomicI64,
    /// The offset after the last that can be read, as it was last seen.
    pub(super) end: AtomicI64,
    /// Whether the worker wants no more of it for now.
    pub(super) is_ahead: AtomicBool,
}

impl Partition {
    pub(super) fn new(Saved { topic, partition, next, stop }: Saved) -> Self {
        Self {
            topic,
            number: partition,
            stop,
            next: next.into(),
            end: stop.unwrap_or(next).into(),
            is_ahead: false.into(),
        }
    }

    pub(super) fn saved(&self) -> Saved {
        Saved {
            topic: self.topic.clone(),
            partition: self.number,
            next: self.next.load(Relaxed),
            stop: self.stop,
        }
    }

    pub(super) fn lag(&self) -> i64 {
        (self.stop.unwrap_or(self.end.load(Relaxed)) - self.next.load(Relaxed)).max(0)
    }

    pub(super) fn is_done(&self) -> bool {
        self.stop.is_some() && self.lag() == 0
    }
}

/// A subtask's partitions. They are only ever added to, so an index stays.
#[derive(Default)]
pub(super) struct Share {
    partitions: Mutex<Vec<Arc<Partition>>>,
    /// Whether those that there were at the start have all been found.
    pub(super) is_listed: AtomicBool,
    /// When the brokers last answered, unless they have failed to since.
    pub(super) answered_at: Mutex<Option<Instant>>,
}

impl Share {
    pub(super) fn add(&self, partitions: impl IntoIterator<Item = Saved>) {
        self.partitions.lock().extend(partitions.into_iter().map(Partition::new).map(Arc::new));
    }

    /// Those from this index on.
    pub(super) fn from(&self, index: usize) -> Vec<Arc<Partition>> {
        self.partitions.lock()[index..].into()
    }
}

pub(super) fn list<'a>(
    partitions: impl IntoIterator<Item = (&'a str, i32, Offset)>,
) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    partitions
        .into_iter()
        .try_for_each(|(topic, number, offset)| list.add_partition_offset(topic, number, offset))?;
    Ok(list)
}
