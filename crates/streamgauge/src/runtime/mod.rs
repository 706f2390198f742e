//! Runs a [`Graph`](crate::plan::Graph) on timely. No other module touches timely.
//!
//! Timely gives us workers, their scheduler and the channels between them. Each task is one timely
//! operator, which takes a [`Turn`](crate::chain::Turn) whenever it is activated. Watermarks and the
//! end travel in band, so timely's own progress tracking has nothing to do.

mod assemble;
mod exchange;
mod execution;
mod follower;
mod job;
mod journal;
mod leader;
mod mesh;
mod metrics;
mod observed;
mod signals;
mod supervisor;
mod task;
mod worker;

pub(crate) use exchange::{Wire, broadcast_wire, keyed_wire, local_wire, serde_wire};
pub(crate) use execution::{Execution, Launch};
pub(crate) use job::{Failure, Job};
pub(crate) use journal::now_ms;
pub(crate) use observed::KeysAndSplits;
