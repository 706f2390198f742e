//! Keyed state and timers.
//!
//! Every key belongs to one key group, and a subtask owns a range of groups. Within a group a key
//! has a slot, found once per record, and each state is a column indexed by slot. Groups grow one
//! at a time, so no table is ever large enough to pause a worker for long.

mod cache;
mod context;
mod database;
mod entry;
mod handles;
mod key_group;
mod keyed;
mod keying;
mod list;
mod operator;
mod slot_set;
mod store;
mod table;
mod timeline;
mod timers;
mod token;
mod ttl;
mod view;

pub use context::{KeyedContext, TimeDomain, Timer};
pub(crate) use database::{Backend, DatabaseCopy};
pub use handles::{ListState, MapState, ValueState};
pub(crate) use key_group::subtask_of_group;
pub(crate) use keyed::KeyedState;
pub(crate) use keying::{BothKeys, Keying, Selector};
pub use operator::OperatorState;
pub(crate) use store::Store;
pub(crate) use table::{Column, KeyTable, Slot};
pub(crate) use timeline::Timeline;
pub use ttl::Ttl;
pub(crate) use view::{KeyedView, StateView};
