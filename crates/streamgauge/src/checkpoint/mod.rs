//! Checkpoints and savepoints, and starting from them.
//!
//! The [`Coordinator`] has the sources send a barrier. Each operator's [`Keeper`] reports its state
//! as the barrier passes, or once and for all when it ends. When all have reported, the checkpoint is
//! published in the job's folder, and only then are the sinks' transactions committed. In each other
//! process, a [`Deputy`] stores that process's state and commits its transactions.
//! `docs/checkpoint-format.md` describes what is stored.

mod archive;
mod coordinator;
mod deputy;
mod format;
mod gatherer;
mod history;
mod keeper;
mod liaison;
mod metrics;
mod pending;
mod restart;
mod restore;
mod settings;
mod storage;
mod upload;
mod writer;

pub(crate) use archive::Place;
pub(crate) use coordinator::Coordinator;
pub(crate) use deputy::{Answer, Deputy, Order};
pub(crate) use format::{Extent, SavedKeyed, StateName};
pub(crate) use history::History;
pub(crate) use keeper::{Keeper, Snapshot};
pub(crate) use liaison::{Event, Liaison, SavepointRequest};
pub(crate) use metrics::Stats;
pub(crate) use restart::Restarts;
pub(crate) use restore::{Restored, plan_hash};
pub(crate) use settings::{DIR, FRESH, INTERVAL, KEYS, Recovery, spelling};
pub(crate) use storage::Storage;
