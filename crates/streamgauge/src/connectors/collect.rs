//! A sink into memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Committer, Sink, SinkWriter, Transactions};
use crate::{Result, RuntimeContext};

/// The records that have reached a [`collect`](crate::DataStream::collect). Clones share them.
///
/// With checkpoints, records show once the next has been taken, so a restart repeats none.
pub struct Collected<T>(Arc<Mutex<Records<T>>>);

struct Records<T> {
    by_subtask: BTreeMap<usize, Vec<T>>,
    /// By transaction, each with its subtask.
    staged: BTreeMap<u64, (usize, Vec<T>)>,
}

impl<T> Collected<T> {
    /// Removes the records so far and returns them: those of subtask 0 in their order, then those
    /// of subtask 1, and so on.
    pub fn take(&self) -> Vec<T> {
        let by_subtask = std::mem::take(&mut self.0.lock().by_subtask);
        by_subtask.into_values().flatten().collect()
    }
}

impl<T> Default for Collected<T> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Records { by_subtask: BTreeMap::new(), staged: BTreeMap::new() })))
    }
}

impl<T> Clone for Collected<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send + 'static> Sink<T> for Collected<T> {
    type Writer = CollectWriter<T>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<CollectWriter<T>> {
        let transactions = ctx.two_phase_commit(Staged(self.clone()))?;
        let transactions = ctx.has_checkpoints().then_some(transactions);
        Ok(CollectWriter {
            all: self.clone(),
            subtask: ctx.subtask,
            fresh: Vec::new(),
            transactions,
        })
    }

    fn name(&self) -> &str {
        "Collect"
    }
}

pub struct CollectWriter<T> {
    all: Collected<T>,
    subtask: usize,
    fresh: Vec<T>,
    transactions: Option<Transactions<u64>>,
}

impl<T: 'static> SinkWriter<T> for CollectWriter<T> {
    fn write(&mut self, record: T) -> Result<()> {
        self.fresh.push(record);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.transactions.is_none() {
            self.all.0.lock().by_subtask.entry(self.subtask).or_default().append(&mut self.fresh);
        }
        Ok(())
    }

    fn poll_checkpoint(&mut self) -> Result<bool> {
        if let Some(transactions) = self.transactions.as_ref().filter(|_| !self.fresh.is_empty()) {
            let staged = &mut self.all.0.lock().staged;
            let id = staged.last_key_value().map_or(0, |(last, _)| last + 1);
            staged.insert(id, (self.subtask, std::mem::take(&mut self.fresh)));
            transactions.prepare(&id)?;
        }
        Ok(true)
    }

    fn poll_close(&mut self) -> Result<bool> {
        self.poll_checkpoint()
    }
}

struct Staged<T>(Collected<T>);

impl<T: Send + 'static> Committer for Staged<T> {
    type Transaction = u64;
    const IS_IN_MEMORY: bool = true;

    fn commit(&self, id: u64) -> Result<()> {
        let mut all = self.0.0.lock();
        if let Some((subtask, records)) = all.staged.remove(&id) {
            all.by_subtask.entry(subtask).or_default().extend(records);
        }
        Ok(())
    }

    fn discard_uncommitted(&self) -> Result<()> {
        self.0.0.lock().staged.clear();
        Ok(())
    }
}
