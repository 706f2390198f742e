//! The metrics that the runtime itself reports. `docs/metrics.md` defines each.

mod job;
mod markers;
mod task;
mod thread;
mod time;

pub(super) use job::register_job;
pub(super) use task::{QueueLevel, Received, Sent, TaskMetrics};
pub(super) use thread::WorkerThread;
