//! What stays the same while a job runs. Tasks and operators refer to each other by index.

use std::time::Duration;

/// A job's shape and settings.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// 32 hexadecimal digits.
    pub id: String,
    /// As the user gave it.
    pub name: String,
    /// The machine.
    pub host: String,
    /// The id of the process. Only process 0 sees the whole job.
    pub process: usize,
    /// Each comes after those that feed it.
    pub tasks: Vec<Task>,
    /// Each comes after those that feed it.
    pub operators: Vec<Operator>,
    /// Threads that run tasks, in all processes.
    pub workers: usize,
    /// The default for operators.
    pub parallelism: usize,
    /// The greatest parallelism of a keyed operator.
    pub key_groups: usize,
    /// Unless they are off.
    pub checkpoints: Option<Schedule>,
    /// In words.
    pub restart_strategy: String,
    /// `hashmap` or `rocksdb`.
    pub state_backend: String,
    /// The configuration. The monitor hides the secrets in it.
    pub settings: Vec<(String, String)>,
    /// The job's own parameters, likewise.
    pub parameters: Vec<(String, String)>,
}

/// A chain of operators, which Flink's REST API calls a vertex.
#[derive(Clone, Debug, Default)]
pub struct Task {
    /// That of its first operator.
    pub id: String,
    /// Those of its operators, with arrows.
    pub name: String,
    /// How many subtasks it has.
    pub parallelism: usize,
    /// Subtask `i` runs on this worker plus `i`.
    pub first_worker: usize,
    /// The first one first.
    pub operators: Vec<usize>,
    /// The tasks that feed it, and how.
    pub inputs: Vec<(usize, Routing)>,
}

/// How records get from the subtasks of one task to those of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    /// To the subtask of the same index.
    Forward,
    /// To each in turn.
    Rebalance,
    /// By key.
    Hash,
    /// To all.
    Broadcast,
}

/// One step of a job.
#[derive(Clone, Debug)]
pub struct Operator {
    /// 32 hexadecimal digits.
    pub id: String,
    /// It need not be unique.
    pub name: String,
    /// The chain that it is in.
    pub task: usize,
    /// Where it stands.
    pub role: Role,
    /// Whether watermarks begin here.
    pub assigns_time: bool,
    /// The operators that feed it.
    pub inputs: Vec<usize>,
}

/// Where an operator stands in a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Records enter the job here.
    Source,
    /// They pass through.
    Transform,
    /// They leave the job here.
    Sink,
}

/// When checkpoints are taken.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// Where they go.
    pub folder: String,
    /// From the start of one to that of the next.
    pub interval: Duration,
    /// How long one may take.
    pub timeout: Duration,
    /// From the end of one to the start of the next.
    pub min_pause: Duration,
    /// How many are kept.
    pub retained: usize,
    /// How many may fail in a row.
    pub tolerated: u32,
}

impl Routing {
    /// Flink's word.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Forward => "FORWARD",
            Self::Rebalance => "REBALANCE",
            Self::Hash => "HASH",
            Self::Broadcast => "BROADCAST",
        }
    }
}

impl Plan {
    pub(crate) fn with_role(&self, role: Role) -> impl Iterator<Item = usize> + Clone {
        (0..self.operators.len()).filter(move |&index| self.operators[index].role == role)
    }

    pub(crate) fn task_of(&self, operator: usize) -> &Task {
        &self.tasks[self.operators[operator].task]
    }

    /// Its name, with a number if an earlier operator has the same.
    pub(crate) fn label(&self, operator: usize) -> String {
        let name = &self.operators[operator].name;
        match self.operators[..operator].iter().filter(|other| other.name == *name).count() {
            0 => name.clone(),
            earlier => format!("{name} ({})", earlier + 1),
        }
    }
}
