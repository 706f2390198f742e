//! Commits offsets to the consumer group, for others to see. A restart goes by the checkpoint.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::{ClientConfig, Offset};

use super::client::{Consumer, Listener, create, hear_errors};
use super::partition::{Saved, list};
use crate::Result;
use crate::connectors::Committer;

/// How long a checkpoint waits for its commit. That is enough for a job that ends to leave its last
/// offsets, and too little for a broker that is away to hold up checkpoints.
const PATIENCE: Duration = Duration::from_secs(2);

type Offsets = BTreeMap<(String, i32), i64>;

#[derive(Default)]
pub(super) struct Ledger {
    waiting: Offsets,
    is_committing: bool,
    pub(super) committed: Offsets,
    pub(super) successes: u64,
    pub(super) failures: u64,
}

/// Serves all the subtasks of a source. A thread runs only while there is something to commit.
#[derive(Clone)]
pub(super) struct Group {
    consumer: Arc<Consumer>,
    pub(super) ledger: Arc<(Mutex<Ledger>, Condvar)>,
}

impl Group {
    pub(super) fn new(config: &ClientConfig) -> Result<Self> {
        Ok(Self {
            consumer: Arc::new(create(config, Listener::default())?),
            ledger: Arc::default(),
        })
    }

    /// Says whether that began a commit.
    pub(super) fn offer(&self, positions: Vec<Saved>) -> Result<bool> {
        let mut ledger = self.ledger.0.lock();
        for Saved { topic, partition, next, .. } in positions {
            if ledger.committed.get(&(topic.clone(), partition)) != Some(&next) {
                ledger.waiting.insert((topic, partition), next);
            }
        }
        let begins = !ledger.waiting.is_empty() && !ledger.is_committing;
        if begins {
            let group = self.clone();
            std::thread::Builder::new().name("kafka-commit".into()).spawn(move || group.work())?;
            ledger.is_committing = true;
        }
        Ok(begins)
    }

    fn work(&self) {
        let mut ledger = self.ledger.0.lock();
        while !ledger.waiting.is_empty() {
            let offsets = std::mem::take(&mut ledger.waiting);
            let commit = || -> Result<()> {
                hear_errors(&self.consumer);
                let list = list(offsets.iter().map(|((topic, number), &next)| {
                    (topic.as_str(), *number, Offset::Offset(next))
                }))?;
                Ok(self.consumer.commit(&list, CommitMode::Sync)?)
            };
            match parking_lot::MutexGuard::unlocked(&mut ledger, commit) {
                Ok(()) => {
                    ledger.successes += 1;
                    ledger.committed.extend(offsets);
                }
                Err(error) => {
                    ledger.failures += 1;
                    if ledger.failures.is_power_of_two() {
                        tracing::warn!(
                            "offsets were not committed to the Kafka group, which loses nothing: {error}"
                        );
                    }
                }
            }
        }
        ledger.is_committing = false;
        self.ledger.1.notify_all();
    }
}

impl Committer for Group {
    type Transaction = Vec<Saved>;
    const IS_IN_MEMORY: bool = true;

    fn commit(&self, positions: Vec<Saved>) -> Result<()> {
        if self.offer(positions)? {
            self.ledger.1.wait_while_for(
                &mut self.ledger.0.lock(),
                |ledger| ledger.is_committing,
                PATIENCE,
            );
        }
        Ok(())
    }

    fn discard_uncommitted(&self) -> Result<()> {
        Ok(())
    }
}
