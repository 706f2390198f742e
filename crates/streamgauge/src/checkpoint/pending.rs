//! A checkpoint that is being gathered.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::SavepointRequest;
use super::format::{Extent, Metadata, SavedOperator, SavedSubtask};
use super::keeper::Report;
use super::upload::Uploads;
use super::writer::Writer;
use crate::Result;
use crate::chain::Barrier;
use crate::plan::{Graph, Role};

/// An operator's index, and one of its subtasks.
pub(super) type From = (usize, usize);

pub(super) struct Pending {
    pub(super) barrier: Barrier,
    pub(super) began: Instant,
    pub(super) writer: Writer,
    pub(super) savepoint: Option<SavepointRequest>,
    pub(super) has_read: bool,
    /// The subtasks whose state has been taken. That of a follower's may have yet to be stored.
    pub(super) taken: HashSet<From>,
    /// Those of the followers, with their operators.
    pub(super) transactions: Vec<(usize, ByteBuf)>,
    chunks: HashMap<From, Vec<(u16, Extent)>>,
    reported: HashMap<From, SavedSubtask>,
}

/// What a follower has stored for a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct Share {
    subtasks: HashMap<From, SavedSubtask>,
    transactions: Vec<(usize, ByteBuf)>,
    has_read: bool,
    written: u64,
    last_file: Option<String>,
}

impl Pending {
    pub(super) fn new(
        barrier: Barrier,
        writer: Writer,
        savepoint: Option<SavepointRequest>,
    ) -> Self {
        let (taken, transactions, chunks, reported) = Default::default();
        Self {
            barrier,
            began: Instant::now(),
            writer,
            savepoint,
            has_read: false,
            taken,
            transactions,
            chunks,
            reported,
        }
    }

    pub(super) fn add_chunk(&mut self, from: From, group: u16, bytes: &[u8]) -> Result<()> {
        let extent = self.writer.add(bytes)?;
        self.chunks.entry(from).or_default().push((group, extent));
        Ok(())
    }

    /// Whether so many subtasks of operators have reported.
    pub(super) fn has_heard(&self, subtasks: usize) -> bool {
        self.reported.len() == subtasks
    }

    pub(super) fn into_share(mut self, transactions: Vec<(usize, ByteBuf)>) -> Result<Share> {
        self.writer.flush()?;
        let (written, last_file) = (self.writer.written, self.writer.last_file());
        Ok(Share {
            subtasks: self.reported,
            transactions,
            has_read: self.has_read,
            written,
            last_file,
        })
    }

    /// The folder of checkpoints is known to be shared. That of a savepoint may not be.
    pub(super) fn add_share(&mut self, share: Share) -> Result<()> {
        if let Some(file) = share.last_file.filter(|_| self.barrier.is_savepoint)
            && let place = &self.writer.places[0]
            && place.storage.get(&place.path_of(&file), Some(0..1))?.is_none()
        {
            return Err(format!("{} is not shared by all processes", place.location).into());
        }
        self.reported.extend(share.subtasks);
        self.transactions.extend(share.transactions);
        self.has_read |= share.has_read;
        self.writer.written += share.written;
        Ok(())
    }

    /// Returns the bytes of its state.
    pub(super) fn add(&mut self, report: &Report, uploads: &mut Uploads) -> Result<u64> {
        let mut state = report.state.as_ref().map_err(ToString::to_string)?.clone();
        for (name, encode) in &report.accumulators {
            let bytes = encode()
                .map_err(|error| error.context(format!("cannot save the accumulator {name:?}")))?;
            state.accumulators.insert(name.clone(), bytes);
        }
        if let Some(keyed) = &mut state.keyed {
            keyed.chunks = self.chunks.remove(&report.from).unwrap_or_default();
            match &report.database {
                Some(copy) if self.barrier.is_savepoint => {
                    copy.scan(0..=u16::MAX, &mut |group, bytes| {
                        keyed.chunks.push((group, self.writer.add(bytes)?));
                        Ok(())
                    })?
                }
                Some(copy) => keyed.files = uploads.add(copy, &mut self.writer)?,
                None => {}
            }
        }
        self.has_read |= report.has_read;
        let bytes = state.size();
        self.reported.insert(report.from, state);
        Ok(bytes)
    }

    /// An operator and subtask that has yet to report, or else whose state has yet to be stored.
    pub(super) fn awaited(&self, graph: &Graph) -> Option<From> {
        let subtasks = graph.operators.iter().enumerate().flat_map(|(index, operator)| {
            (0..graph.tasks[operator.task].parallelism).map(move |subtask| (index, subtask))
        });
        let awaited = subtasks.filter(|from| !self.reported.contains_key(from));
        awaited.min_by_key(|from| self.taken.contains(from))
    }

    pub(super) fn is_complete(&self, graph: &Graph) -> bool {
        self.has_heard(
            (0..graph.processes).map(|process| graph.operator_subtasks_in(process)).sum(),
        )
    }

    /// Gives `metadata` its operators, without their transactions.
    pub(super) fn fill(&mut self, metadata: &mut Metadata, graph: &Graph) {
        for (index, operator) in graph.operators.iter().enumerate() {
            let subtasks = 0..graph.tasks[operator.task].parallelism;
            metadata.operators.push(SavedOperator {
                name: operator.name.clone(),
                uid: operator.node.uid.clone(),
                is_source: matches!(operator.node.role, Role::Source { .. }),
                subtasks: subtasks
                    .filter_map(|subtask| self.reported.remove(&(index, subtask)))
                    .collect(),
                transactions: Vec::new(),
            });
        }
    }
}
