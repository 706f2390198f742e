//! A checkpoint that is being gathered.

use std::collections::HashMap;
use std::time::Instant;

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
    chunks: HashMap<From, Vec<(u16, Extent)>>,
    reported: HashMap<From, SavedSubtask>,
}

impl Pending {
    pub(super) fn new(
        barrier: Barrier,
        writer: Writer,
        savepoint: Option<SavepointRequest>,
    ) -> Self {
        let (chunks, reported) = Default::default();
        Self {
            barrier,
            began: Instant::now(),
            writer,
            savepoint,
            has_read: false,
            chunks,
            reported,
        }
    }

    pub(super) fn add_chunk(&mut self, from: From, group: u16, bytes: &[u8]) -> Result<()> {
        let extent = self.writer.add(bytes)?;
        self.chunks.entry(from).or_default().push((group, extent));
        Ok(())
    }

    pub(super) fn has_heard(&self, from: From) -> bool {
        self.reported.contains_key(&from)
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

    /// An operator and subtask that has yet to report.
    pub(super) fn awaited(&self, graph: &Graph) -> Option<From> {
        let mut operators = graph.operators.iter().enumerate();
        operators.find_map(|(index, operator)| {
            (0..graph.tasks[operator.task].parallelism)
                .map(|subtask| (index, subtask))
                .find(|&from| !self.has_heard(from))
        })
    }

    pub(super) fn is_complete(&self, graph: &Graph) -> bool {
        self.reported.len()
            == graph.tasks.iter().map(|task| task.parallelism * task.operators.len()).sum::<usize>()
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
