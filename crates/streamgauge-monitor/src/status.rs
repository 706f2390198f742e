//! What has happened to a job so far. Times are milliseconds since the Unix epoch.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use streamgauge_metrics::reporters::ReporterHealth;

/// How far a job has come, in Flink's terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum JobState {
    /// Some functions are still being built.
    #[default]
    Initializing,
    /// All of them are at work.
    Running,
    /// An operator has failed, and the others are being dropped.
    Failing,
    /// It waits to start again from its last checkpoint.
    Restarting,
    /// The job was cancelled, and its operators are being dropped.
    Cancelling,
    /// Every record that was read has been handled.
    Finished,
    /// It was stopped with a checkpoint or a savepoint, from which it can go on.
    Suspended,
    /// An operator failed, and the job was not restarted.
    Failed,
    /// The job was cancelled, or nobody read its output any more.
    Canceled,
}

impl JobState {
    /// Whether the state is final.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Suspended | Self::Failed | Self::Canceled)
    }
}

/// A job at one moment, apart from its metrics.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// The present one.
    pub state: JobState,
    /// When it was launched.
    pub started_ms: u64,
    /// When it last entered each state that it has been in. The present one is last.
    pub entered: Vec<(JobState, u64)>,
    /// How often it has started again.
    pub restarts: u64,
    /// Of the present attempt, by task and index.
    pub subtasks: Vec<Vec<Life>>,
    /// The latest ones, oldest first.
    pub failures: Vec<Arc<Failure>>,
    /// How many there have been in all.
    pub failure_count: u64,
    /// Savepoints are among them.
    pub checkpoints: Checkpoints,
    /// Each of them.
    pub reporters: Vec<ReporterHealth>,
    /// By id. Subtask or worker `i` is in the one whose id is `i` modulo their number.
    pub processes: Vec<Process>,
}

/// One of a job's processes, which Flink would call a task manager.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    /// Where the others reach it, if there are any.
    pub address: String,
    /// Its name in metrics.
    pub tm_id: String,
    /// Its machine.
    pub host: String,
    /// Those that it may use, if that is known.
    pub cores: Option<usize>,
    /// Whether process 0 is in touch with it.
    pub is_present: bool,
}

/// The course of one attempt of a subtask.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Life {
    /// When the attempt began.
    pub began_ms: u64,
    /// When its functions had been built.
    pub opened_ms: Option<u64>,
    /// When it had handled all its input.
    pub finished_ms: Option<u64>,
    /// Whether the attempt ended by its fault.
    pub failed: bool,
}

/// An error or a panic that ended an attempt.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    /// When.
    pub at_ms: u64,
    /// The operator's name, or else that of the part of the engine.
    pub place: String,
    /// The operator, if it was one.
    pub operator: Option<usize>,
    /// Its subtask.
    pub subtask: usize,
    /// How many restarts came before it.
    pub attempt: u64,
    /// With its causes.
    pub message: String,
}

/// A job's checkpoints.
#[derive(Clone, Debug, Default)]
pub struct Checkpoints {
    /// How many were begun.
    pub triggered: u64,
    /// How many were published.
    pub completed: u64,
    /// How many were given up.
    pub failed: u64,
    /// How often the job has started from one.
    pub restores: u64,
    /// The last time.
    pub restored: Option<Restore>,
    /// The latest ones, oldest first, and always the last of each outcome.
    pub recent: Vec<Arc<Checkpoint>>,
}

/// A start from saved state.
#[derive(Clone, Debug)]
pub struct Restore {
    /// Of the checkpoint.
    pub id: u64,
    /// When.
    pub at_ms: u64,
    /// Whether the settings named it.
    pub is_savepoint: bool,
    /// Where it is.
    pub path: String,
}

/// One checkpoint or savepoint.
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    /// Each is greater than the one before.
    pub id: u64,
    /// Whether a user asked for it.
    pub is_savepoint: bool,
    /// When it was begun.
    pub triggered_ms: u64,
    /// How it stands.
    pub outcome: Outcome,
    /// By operator and subtask.
    pub parts: Vec<Vec<Option<Part>>>,
}

/// What one subtask of one operator gave to a checkpoint.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// Milliseconds from the trigger until its state had been taken.
    pub after_ms: u64,
    /// Its size.
    pub bytes: u64,
}

/// How a checkpoint stands.
#[derive(Clone, Debug, Default)]
pub enum Outcome {
    /// It is being taken.
    #[default]
    InProgress,
    /// It has been published.
    Completed(Completed),
    /// It was given up.
    Failed {
        /// When.
        at_ms: u64,
        /// Why.
        reason: String,
    },
}

/// A checkpoint that has been published.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Completed {
    /// Where it is.
    pub path: String,
    /// Bytes that were written for it.
    pub written: u64,
    /// Bytes that it needs in all.
    pub full_size: u64,
    /// Until all subtasks had reported.
    pub snapshot_ms: u64,
    /// To make it durable.
    pub publish_ms: u64,
    /// To commit the sinks' transactions, after that.
    pub commit_ms: u64,
}

impl Status {
    /// The id of the process that has the subtask or worker of this index.
    pub(crate) fn process_of(&self, index: usize) -> usize {
        index % self.processes.len().max(1)
    }

    /// The processes that are missing, in words.
    pub(crate) fn awaited(&self) -> Option<String> {
        let absent = self.processes.iter().enumerate().filter(|(_, process)| !process.is_present);
        let absent = Vec::from_iter(
            absent.map(|(id, process)| format!("process {id} at {}", process.address)),
        );
        (!absent.is_empty() && !self.state.has_ended()).then(|| absent.join(", "))
    }

    /// Of all machines, if that is known.
    pub(crate) fn cores(&self) -> Option<usize> {
        let by_host = self.processes.iter().map(|process| (&process.host, process.cores));
        std::collections::BTreeMap::from_iter(by_host)
            .into_values()
            .sum::<Option<usize>>()
            .filter(|&all| all > 0)
    }

    /// When it entered its present state.
    pub(crate) fn since_ms(&self) -> u64 {
        self.entered.last().map_or(self.started_ms, |&(_, at)| at)
    }

    pub(crate) fn ended_ms(&self) -> Option<u64> {
        self.state.has_ended().then(|| self.since_ms())
    }
}

impl Checkpoints {
    /// The last checkpoint or savepoint that was published.
    pub fn last_completed(&self) -> Option<(&Checkpoint, &Completed)> {
        self.recent
            .iter()
            .rev()
            .find_map(|checkpoint| Some((&**checkpoint, checkpoint.completed()?)))
    }
}

impl Checkpoint {
    /// Its figures, if it has been published.
    pub fn completed(&self) -> Option<&Completed> {
        match &self.outcome {
            Outcome::Completed(completed) => Some(completed),
            _ => None,
        }
    }

    /// From its trigger until it was durable or given up, or else until `now_ms`.
    pub(crate) fn duration_ms(&self, now_ms: u64) -> u64 {
        match &self.outcome {
            Outcome::InProgress => now_ms.saturating_sub(self.triggered_ms),
            Outcome::Completed(completed) => completed.snapshot_ms + completed.publish_ms,
            Outcome::Failed { at_ms, .. } => at_ms.saturating_sub(self.triggered_ms),
        }
    }

    /// What one subtask of a chain gave, once all its `operators` have.
    pub(crate) fn part_of(&self, operators: &[usize], subtask: usize) -> Option<Part> {
        operators.iter().try_fold(Part { after_ms: 0, bytes: 0 }, |all, &operator| {
            let part = self.parts[operator][subtask]?;
            Some(Part { after_ms: all.after_ms.max(part.after_ms), bytes: all.bytes + part.bytes })
        })
    }
}
