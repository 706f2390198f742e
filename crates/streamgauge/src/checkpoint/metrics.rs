//! The record of a job's checkpoints, and the metrics made from it. Flink has them all as gauges.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use streamgauge_metrics::{MetricGroup, Reading, Value};
use streamgauge_monitor::status::{Checkpoint, Checkpoints, Completed, Outcome, Part, Restore};

use super::pending::From;
use crate::chain::Barrier;
use crate::plan::Graph;
use crate::runtime::now_ms;

const MOST_RECENT: usize = 50;

#[derive(Default)]
struct Figures {
    all: Checkpoints,
    /// The bytes of each subtask of each operator in the last checkpoint.
    state_sizes: BTreeMap<From, u64>,
}

/// Only the newest checkpoint is ever in progress.
#[derive(Clone, Default)]
pub(crate) struct Stats(Arc<Mutex<Figures>>);

impl Stats {
    pub(crate) fn checkpoints(&self) -> Checkpoints {
        self.0.lock().all.clone()
    }

    pub(super) fn note_restore(&self, id: u64, path: String, is_savepoint: bool) {
        let all = &mut self.0.lock().all;
        all.restores += 1;
        all.restored = Some(Restore { id, at_ms: now_ms(), is_savepoint, path });
    }

    pub(super) fn note_trigger(&self, Barrier { id, is_savepoint, .. }: Barrier, graph: &Graph) {
        let parts = graph
            .operators
            .iter()
            .map(|operator| vec![None; graph.tasks[operator.task].parallelism])
            .collect();
        let all = &mut self.0.lock().all;
        let kind = |one: &Checkpoint| (one.is_savepoint, one.completed().is_some());
        let is_superseded = |&at: &usize| {
            all.recent[at + 1..].iter().any(|later| kind(later) == kind(&all.recent[at]))
        };
        if all.recent.len() >= MOST_RECENT
            && let Some(oldest) = (0..all.recent.len()).find(is_superseded)
        {
            all.recent.remove(oldest);
        }
        all.triggered += 1;
        all.recent.push(Arc::new(Checkpoint {
            id,
            is_savepoint,
            triggered_ms: now_ms(),
            outcome: Outcome::InProgress,
            parts,
        }));
    }

    pub(super) fn note_part(&self, (operator, subtask): From, part: Part) {
        if let Some(pending) = self.0.lock().all.recent.last_mut() {
            Arc::make_mut(pending).parts[operator][subtask] = Some(part);
        }
    }

    pub(super) fn note_outcome(&self, outcome: Outcome) {
        let Figures { all, state_sizes } = &mut *self.0.lock();
        let Some(pending) = all.recent.last_mut().map(Arc::make_mut) else { return };
        pending.outcome = outcome;
        if pending.completed().is_none() {
            return all.failed += 1;
        }
        all.completed += 1;
        let sizes = pending.parts.iter().enumerate().flat_map(|(operator, parts)| {
            parts.iter().enumerate().filter_map(move |(subtask, part)| {
                Some(((operator, subtask), part.as_ref()?.bytes))
            })
        });
        *state_sizes = sizes.filter(|(_, size)| *size > 0).collect();
    }

    fn gauge(
        &self,
        group: &MetricGroup,
        name: &str,
        read: impl Fn(&Figures) -> Reading + Send + Sync + 'static,
    ) {
        let figures = Arc::clone(&self.0);
        group.probe(name, Arc::new(move |_| Value::gauge(read(&figures.lock()))));
    }

    pub(crate) fn register(&self, job: &MetricGroup) {
        let count = |name, read: fn(&Checkpoints) -> u64| {
            self.gauge(job, name, move |figures| read(&figures.all).into())
        };
        count("totalNumberOfCheckpoints", |all| all.triggered);
        count("numberOfCompletedCheckpoints", |all| all.completed);
        count("numberOfFailedCheckpoints", |all| all.failed);
        count("numberOfInProgressCheckpoints", |all| all.triggered - all.completed - all.failed);
        self.gauge(job, "lastCheckpointRestoreTimestamp", |figures| {
            figures.all.restored.as_ref().map(|restore| restore.at_ms).into()
        });

        let last = |name, read: fn(&Checkpoint, &Completed) -> Reading| {
            self.gauge(job, name, move |figures| {
                figures.all.last_completed().map(|(one, last)| read(one, last)).into()
            })
        };
        last("lastCompletedCheckpointId", |one, _| one.id.into());
        last("lastCheckpointExternalPath", |_, last| last.path.as_str().into());
        last("lastCheckpointCompletedTimestamp", |one, last| {
            (one.triggered_ms + last.snapshot_ms + last.publish_ms).into()
        });
        last("lastCheckpointSize", |_, last| last.written.into());
        last("lastCheckpointFullSize", |_, last| last.full_size.into());
        last("lastCheckpointDuration", |_, last| (last.snapshot_ms + last.publish_ms).into());
        last("lastCheckpointSnapshotDuration", |_, last| last.snapshot_ms.into());
        last("lastCheckpointPublishDuration", |_, last| last.publish_ms.into());
        last("lastCheckpointCommitDuration", |_, last| last.commit_ms.into());
    }

    pub(crate) fn register_operator(&self, group: &MetricGroup, subtask: From) {
        self.gauge(group, "stateSize", move |all| all.state_sizes.get(&subtask).copied().into());
    }
}
