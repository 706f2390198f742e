//! The job's metrics of checkpoints and restarts. Flink has them all as gauges.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use streamgauge_metrics::{MetricGroup, Reading, Value};

use crate::Timestamp;

#[derive(Default)]
pub(crate) struct Figures {
    pub(super) triggered: u64,
    pub(super) completed: u64,
    pub(super) failed: u64,
    pub(crate) restarts: u64,
    pub(super) restored_at: Option<Timestamp>,
    pub(super) last: Option<Completed>,
    /// The bytes of each subtask of each operator in the last checkpoint.
    pub(super) state_sizes: BTreeMap<(usize, usize), u64>,
}

pub(super) struct Completed {
    pub(super) id: u64,
    pub(super) path: String,
    pub(super) at: Timestamp,
    /// Bytes that were written for it, and bytes that it needs in all.
    pub(super) written: u64,
    pub(super) full_size: u64,
    /// Until all had reported, to publish it, and to commit the sinks.
    pub(super) phases: [Duration; 3],
}

#[derive(Clone, Default)]
pub(crate) struct Stats(pub(crate) Arc<Mutex<Figures>>);

fn millis(duration: Duration) -> Reading {
    (duration.as_millis() as u64).into()
}

impl Stats {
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
        let count =
            |name, read: fn(&Figures) -> u64| self.gauge(job, name, move |all| read(all).into());
        count("numRestarts", |all| all.restarts);
        count("fullRestarts", |all| all.restarts);
        count("totalNumberOfCheckpoints", |all| all.triggered);
        count("numberOfCompletedCheckpoints", |all| all.completed);
        count("numberOfFailedCheckpoints", |all| all.failed);
        count("numberOfInProgressCheckpoints", |all| all.triggered - all.completed - all.failed);
        self.gauge(job, "lastCheckpointRestoreTimestamp", |all| {
            all.restored_at.map(Timestamp::as_millis).into()
        });

        let last = |name, read: fn(&Completed) -> Reading| {
            self.gauge(job, name, move |all| all.last.as_ref().map(read).into())
        };
        last("lastCompletedCheckpointId", |last| last.id.into());
        last("lastCheckpointExternalPath", |last| last.path.as_str().into());
        last("lastCheckpointCompletedTimestamp", |last| last.at.as_millis().into());
        last("lastCheckpointSize", |last| last.written.into());
        last("lastCheckpointFullSize", |last| last.full_size.into());
        last("lastCheckpointDuration", |last| millis(last.phases[0] + last.phases[1]));
        last("lastCheckpointSnapshotDuration", |last| millis(last.phases[0]));
        last("lastCheckpointPublishDuration", |last| millis(last.phases[1]));
        last("lastCheckpointCommitDuration", |last| millis(last.phases[2]));
    }

    pub(crate) fn register_operator(&self, group: &MetricGroup, subtask: (usize, usize)) {
        self.gauge(group, "stateSize", move |all| all.state_sizes.get(&subtask).copied().into());
    }
}
