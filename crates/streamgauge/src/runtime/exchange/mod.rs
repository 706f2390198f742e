//! Carries elements from the subtasks of one task to those of the next.
//!
//! A [`Writer`] at the end of a chain routes records into one channel per receiver, and a [`Gate`]
//! at the head of the next merges its senders' channels. Timely's channels are unbounded, so a
//! second channel runs the other way with [`credit`].

mod alignment;
mod backlog;
mod channel;
mod credit;
mod gate;
mod input_time;
mod packet;
mod writer;

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use timely::communication::{Exchangeable, Pull, Push};
use timely::worker::Worker;

use self::backlog::Codec;
pub(super) use self::gate::{Gate, Inlet};
use self::packet::{Message, Packet};
use self::writer::{Route, Writer};
use super::task::Subtask;
use super::worker::Deployment;
use crate::Data;
use crate::chain::{AnyLink, TaskTimes};
use crate::cluster::Offset;
use crate::plan::Feed;
use crate::state::Keying;

/// A way to exchange records whose type the plan has forgotten.
pub(crate) trait Wire: Send + Sync {
    /// Whether the records can be serialised, as they must be to leave their worker.
    fn crosses_workers(&self) -> bool;

    /// Makes the channels, and those of their two ends that are on this worker.
    fn connect(&self, edge: &Edge<'_>) -> (Option<AnyLink>, Option<Inlet>);
}

/// Two tasks, as one worker sees them.
pub(crate) struct Edge<'a> {
    pub(super) worker: &'a Worker,
    pub(super) deployment: &'a Deployment,
    pub(super) from: Side<'a>,
    pub(super) to: Side<'a>,
    pub(super) target_id: &'a str,
    pub(super) one_to_one: bool,
    /// Whether splits are still apart on the other side.
    pub(super) keeps_splits: bool,
    pub(super) has_watermarks: bool,
    pub(super) feed: &'a Arc<Feed>,
}

pub(super) struct Side<'a> {
    pub(super) address: Rc<[usize]>,
    pub(super) first_worker: usize,
    /// Of each subtask.
    pub(super) times: &'a [Arc<TaskTimes>],
    pub(super) here: Option<&'a Subtask>,
}

/// One end of a channel for `M`: a way to each subtask of the other task that this one talks to,
/// and what those send to us.
type Ends<M> = (Vec<Box<dyn Push<Message<M>>>>, Box<dyn Pull<Message<M>>>);

impl Edge<'_> {
    /// The subtasks of `other` that the subtask of `own` on this worker talks to.
    fn peers(&self, own: &Side<'_>, other: &Side<'_>) -> std::ops::Range<usize> {
        match own.here {
            None => 0..0,
            Some(subtask) if self.one_to_one => subtask.index..subtask.index + 1,
            Some(_) => 0..other.times.len(),
        }
    }

    /// What times are converted with on their way to or from a subtask, if that is in another process.
    fn offset_to(&self, subtask: usize) -> Option<Arc<Offset>> {
        let Deployment { job, graph, .. } = self.deployment;
        (subtask % graph.processes != job.settings.cluster.process())
            .then(|| Arc::clone(&job.cluster.offset))
    }

    /// How many channels each receiver has.
    fn senders(&self) -> usize {
        if self.one_to_one { 1 } else { self.from.times.len() }
    }

    /// The index of a subtask among the channels of its peers.
    fn channel_of(&self, subtask: &Subtask) -> usize {
        if self.one_to_one { 0 } else { subtask.index }
    }

    /// A channel that stays on each worker.
    fn pipeline<M: 'static>(&self, to: &Side<'_>) -> Ends<M> {
        let (push, pull) = self.worker.pipeline(self.worker.new_identifier(), to.address.clone());
        (vec![Box::new(push)], Box::new(pull))
    }

    /// A channel between workers.
    fn allocate<M>(&self, from: &Side<'_>, to: &Side<'_>) -> Ends<M>
    where
        Message<M>: Exchangeable,
    {
        let (pushes, pull) = self.worker.allocate(self.worker.new_identifier(), to.address.clone());
        let mut pushes = Vec::from_iter(pushes.into_iter().map(Some));
        let push_to =
            |subtask| pushes[self.deployment.graph.timely_index(to.first_worker + subtask)].take();
        (self.peers(from, to).filter_map(push_to).collect(), pull)
    }

    fn ends<T: 'static>(
        &self,
        (packets_out, packets_in): Ends<Packet<T>>,
        route: Route<T>,
        codec: Option<Codec<T>>,
    ) -> (Option<AnyLink>, Option<Inlet>) {
        let (credit_out, credit_in) = self.allocate(&self.to, &self.from);
        let writer = self.from.here.map(|subtask| {
            AnyLink::new(Writer::new(self, subtask, route, codec, packets_out, credit_in))
        });
        (writer, self.to.here.map(|subtask| Inlet::new(self, subtask, packets_in, credit_out)))
    }
}

/// For records of any type, between two tasks on the same worker.
pub(crate) fn local_wire<T: 'static>() -> Arc<dyn Wire> {
    struct Local<T>(PhantomData<fn(T)>);

    impl<T: 'static> Wire for Local<T> {
        fn crosses_workers(&self) -> bool {
            false
        }

        fn connect(&self, edge: &Edge<'_>) -> (Option<AnyLink>, Option<Inlet>) {
            edge.ends::<T>(edge.pipeline(&edge.to), Route::InTurn, None)
        }
    }

    Arc::new(Local::<T>(PhantomData))
}

/// For records that go to the same subtask of the next task, or to each of its subtasks in turn.
pub(crate) fn serde_wire<T: Data>() -> Arc<dyn Wire> {
    Arc::new(Shuffle::<T>(Route::InTurn))
}

/// For records that go to the subtask that owns their key.
pub(crate) fn keyed_wire<K: 'static, T: Data>(keying: Arc<dyn Keying<K, T>>) -> Arc<dyn Wire> {
    let groups = move |records: &[T], count, groups: &mut _| keying.groups(records, count, groups);
    Arc::new(Shuffle(Route::ByKey(Arc::new(groups))))
}

/// For records that go to every subtask of the next task.
pub(crate) fn broadcast_wire<T: Data + Clone>() -> Arc<dyn Wire> {
    Arc::new(Shuffle::<T>(Route::ToAll(Clone::clone)))
}

struct Shuffle<T>(Route<T>);

impl<T: Data> Wire for Shuffle<T> {
    fn crosses_workers(&self) -> bool {
        true
    }

    fn connect(&self, edge: &Edge<'_>) -> (Option<AnyLink>, Option<Inlet>) {
        edge.ends(edge.allocate(&edge.from, &edge.to), self.0.clone(), Some(Codec::new()))
    }
}
