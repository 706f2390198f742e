//! What diagnosis says.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FindingKind {
    /// One operator limits the job.
    SlowOperator,
    /// One key overloads a subtask.
    HotKey,
    /// One split or input keeps windows from firing.
    StalledWatermark,
    /// A source is behind, and no operator is to blame.
    Backlog,
    /// Checkpoints take too long, or fail.
    SlowCheckpoint,
    /// State grows with no end in sight.
    StateGrowth,
    /// RocksDB cannot keep up with its writes.
    CompactionBacklog,
    /// The job keeps failing.
    RestartLoop,
    /// Records are dropped for being late.
    LateData,
    /// The whole process stood still.
    ProcessPause,
    /// A reporter, or a receiver of alerts, cannot be reached.
    ReporterDown,
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One thing that is wrong with a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is.
    pub kind: FindingKind,
    /// The name of the operator that causes it, if one does. For Flink it may be that of a chain.
    pub operator: Option<String>,
    /// What was seen, in a sentence or two.
    pub evidence: String,
    /// What to do.
    pub advice: String,
    /// When it began, as far as is known, in milliseconds since the epoch.
    pub since: u64,
    /// The facts of the evidence, for programs.
    pub figures: BTreeMap<String, Value>,
    /// The operator's, in the plan.
    #[serde(skip)]
    pub(crate) index: Option<usize>,
}

impl Finding {
    /// One that is unknown is left out.
    pub(super) fn with(mut self, name: &str, figure: impl Into<Value>) -> Self {
        let figure = Some(figure.into()).filter(|figure| !figure.is_null());
        self.figures.extend(figure.map(|figure| (name.into(), figure)));
        self
    }

    pub(super) fn since(self, since: u64) -> Self {
        Self { since, ..self }
    }

    /// Its kind, and where it is.
    pub fn title(&self) -> String {
        self.operator
            .as_ref()
            .map_or(self.kind.to_string(), |operator| format!("{} at {operator}", self.kind))
    }
}

/// All that was found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The most important first. A healthy job has none.
    pub findings: Vec<Finding>,
    /// What could not be looked at.
    pub limits: Vec<String>,
}
