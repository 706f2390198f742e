//! What process 0, the leader, and each follower say to each other.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use streamgauge_metrics::accumulators::Parcel;
use streamgauge_monitor::status::Process;

use super::telemetry::Telemetry;
use crate::checkpoint::{Answer, Order};
use crate::runtime::Failure;
use crate::{Error, JobState};

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    // From a follower.
    /// It runs no workers, and waits for a start.
    Ready,
    /// All its subtasks are open.
    Opened,
    /// All its subtasks have come to their end.
    Ended {
        was_cut_short: bool,
    },
    Failed(Fault),
    Canceled,
    Answer(Answer),
    Committed,
    Telemetry(Box<Telemetry>),
    /// With the time by its own clock.
    Ping(u64),

    // From the leader.
    Roll(Vec<Process>),
    Start(Start),
    Order(Order),
    /// The attempt is over.
    Halt(Verdict),
    /// The job is over, with the accumulators of all.
    Over(Ending, Parcel),
    /// To be announced back.
    Echo(String),
    /// For telemetry.
    Ask,
    Pong {
        sent_at: u64,
        leader_at: u64,
    },

    // From either.
    Stop {
        suspends: bool,
        failure: Option<Fault>,
    },
    /// For all processes, under a topic.
    Announce(String, ByteBuf),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Start {
    /// Random, so that no other attempt of any leader has it.
    pub(crate) attempt: u64,
    /// The checkpoint or savepoint to start from.
    pub(crate) restored: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub(crate) ending: Ending,
    pub(crate) restarts: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ending {
    /// The state that the job ends in, unless it has failed.
    pub(crate) outcome: JobState,
    pub(crate) failure: Option<Fault>,
    pub(crate) was_cut_short: bool,
}

/// A [`Failure`] on its way to another process.
#[derive(Serialize, Deserialize)]
pub(crate) struct Fault {
    operator: String,
    index: Option<usize>,
    subtask: usize,
    cause: Cause,
}

/// An error's words, and what it means for a restart.
#[derive(Serialize, Deserialize)]
pub(crate) enum Cause {
    Plain(String),
    Refusal(String),
    Loss(String),
}

/// A process is out of reach, which is no fault of the job.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Loss(pub(super) String);

impl From<&Error> for Cause {
    fn from(error: &Error) -> Self {
        match error.downcast_ref::<Loss>() {
            Some(_) => Self::Loss(error.to_string()),
            None if error.is_refusal() => Self::Refusal(error.to_string()),
            None => Self::Plain(error.to_string()),
        }
    }
}

impl Cause {
    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::Plain(words) => words.into(),
            Self::Refusal(words) => Error::refusal(words),
            Self::Loss(words) => Loss(words).into(),
        }
    }
}

impl From<&Failure> for Fault {
    fn from(Failure { operator, index, subtask, cause }: &Failure) -> Self {
        Self { operator: operator.clone(), index: *index, subtask: *subtask, cause: cause.into() }
    }
}

impl From<Fault> for Failure {
    fn from(Fault { operator, index, subtask, cause }: Fault) -> Self {
        Self { operator, index, subtask, cause: cause.into_error() }
    }
}
