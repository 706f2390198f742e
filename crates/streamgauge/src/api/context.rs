//! What a function is built from.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::task::Waker;

use serde::Serialize;
use streamgauge_metrics::accumulators::{Acc, Accumulator, AccumulatorKey, LocalAccumulators};
use streamgauge_metrics::{Config, MetricGroup};

use crate::checkpoint::Keeper;
use crate::plan::{Graph, Placed};
use crate::runtime::Job;
use crate::state::Store;
use crate::{
    Alerts, Data, Key, ListState, MapState, OnError, OperatorState, Parameters, Result, Ttl,
    ValueState,
};

/// One subtask of one operator, while its function is being built.
///
/// Keyed state needs a key, so only a [`KeyedRuntimeContext`] has it:
///
/// ```compile_fail,E0599
/// fn open(ctx: &mut streamgauge::RuntimeContext) {
///     ctx.value_state::<u64>("n");
/// }
/// ```
pub struct RuntimeContext {
    pub(crate) job: Arc<Job>,
    pub(crate) on_error: OnError,
    /// The operator's index among those of the job.
    pub(crate) operator: usize,
    /// The source whose subtask of the same index all its records come from, if there is one.
    pub(crate) source: Option<usize>,
    pub(crate) operator_name: String,
    pub(crate) task_name: String,
    pub(crate) subtask: usize,
    pub(crate) parallelism: usize,
    pub(crate) group: MetricGroup,
    pub(crate) accumulators: LocalAccumulators,
    pub(crate) waker: Waker,
    pub(crate) keeper: Rc<Keeper>,
    uid: Option<String>,
}

impl RuntimeContext {
    pub(crate) fn new(
        job: &Arc<Job>,
        graph: &Graph,
        (operator, subtask): (usize, usize),
        group: MetricGroup,
        waker: Waker,
    ) -> Self {
        let Placed { node, name, task, source, .. } = &graph.operators[operator];
        Self {
            job: Arc::clone(job),
            on_error: node.on_error,
            operator,
            source: *source,
            operator_name: name.clone(),
            task_name: graph.tasks[*task].name.clone(),
            subtask,
            parallelism: graph.tasks[*task].parallelism,
            group,
            keeper: Keeper::new(job, (operator, subtask), graph.tasks[*task].parallelism),
            uid: node.uid.clone(),
            accumulators: job.registry.accumulators().local(name, operator, subtask),
            waker,
        }
    }

    /// The name that the job was executed under.
    pub fn job_name(&self) -> &str {
        &self.job.name
    }

    /// The operator's name.
    pub fn operator_name(&self) -> &str {
        &self.operator_name
    }

    /// The name of the operator's chain, such as `Source: Custom Source -> Map`.
    pub fn task_name(&self) -> &str {
        &self.task_name
    }

    /// Which of the operator's subtasks this is, from 0.
    pub fn subtask_index(&self) -> usize {
        self.subtask
    }

    /// How many subtasks the operator has.
    pub fn parallelism(&self) -> usize {
        self.parallelism
    }

    /// How many of them are in this process.
    pub fn subtasks_here(&self) -> usize {
        let cluster = &self.job.settings.cluster;
        cluster.share(cluster.process(), self.parallelism).len()
    }

    /// The job's parameters.
    pub fn parameters(&self) -> &Parameters {
        &self.job.parameters
    }

    /// The job's configuration.
    pub fn config(&self) -> &Config {
        &self.job.config
    }

    /// Where this subtask of the operator registers its metrics.
    pub fn metric_group(&self) -> &MetricGroup {
        &self.group
    }

    /// This subtask's part of an accumulator. It fails if the name is in use for another type.
    pub fn add_accumulator<A: Accumulator<Out: Serialize> + Default>(
        &self,
        key: impl Borrow<AccumulatorKey<A>>,
    ) -> Result<Acc<A>> {
        self.add_accumulator_from(key, A::default())
    }

    /// The same, for an accumulator that starts as `empty` and not as its default.
    pub fn add_accumulator_from<A: Accumulator<Out: Serialize>>(
        &self,
        key: impl Borrow<AccumulatorKey<A>>,
        empty: A,
    ) -> Result<Acc<A>> {
        let (key, name) = (key.borrow(), key.borrow().name());
        let part = self.accumulators.add(key, self.keeper.saved_accumulator(name, empty)?)?;
        self.keeper.keep_accumulator(name, part.clone());
        Ok(part)
    }

    /// A list of this subtask's that checkpoints save. It holds what was saved, if anything was.
    pub fn operator_state<T: Data>(&self, name: &str) -> Result<OperatorState<T>> {
        self.keep(name, self.keeper.saved_share(name)?)
    }

    /// The same, except that on a restore every subtask gets the items of them all, and keeps those
    /// that it wants.
    pub fn union_operator_state<T: Data>(&self, name: &str) -> Result<OperatorState<T>> {
        let saved = self.keeper.saved_lists(name)?;
        self.keep(name, saved.map(|lists| lists.into_iter().flatten().collect()))
    }

    pub(crate) fn keep<T: Data>(
        &self,
        name: &str,
        saved: Option<Vec<T>>,
    ) -> Result<OperatorState<T>> {
        let (is_restored, items) =
            (saved.is_some(), Rc::new(RefCell::new(saved.unwrap_or_default())));
        self.keeper.keep_list(name, Rc::clone(&items))?;
        Ok(OperatorState { items, is_restored })
    }

    /// Whether the job takes checkpoints.
    pub fn has_checkpoints(&self) -> bool {
        self.job.settings.recovery.checkpoints.is_some()
    }

    /// Whether the operator starts from a checkpoint or a savepoint.
    pub fn is_restored(&self) -> bool {
        self.keeper.is_restored()
    }

    /// Letters and digits that are the same for this operator in every run with the same folder of
    /// checkpoints, and for no other operator or job.
    pub fn writer_id(&self) -> String {
        let folder = self
            .job
            .settings
            .recovery
            .checkpoints
            .as_ref()
            .map(|schedule| schedule.folder.to_string());
        let operator = self.uid.clone().ok_or(self.operator);
        let owner =
            serde_json::json!([folder.as_ref().unwrap_or(&self.job.id), operator]).to_string();
        format!("{:016x}", murmur3::murmur3_x64_128_of_slice(owner.as_bytes(), 0) as u64)
    }

    /// Gives the subtask another turn, from any thread. A source or sink that has said that it must
    /// wait uses this when it can go on.
    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Where a function publishes alerts of its own. They go where those of rules do.
    pub fn alerts(&self) -> Alerts {
        self.job.alerts.clone()
    }

    /// Tells a function, later on, whether the job has been asked to stop or to cancel.
    pub fn stop_signal(&self) -> StopSignal {
        StopSignal(Arc::downgrade(&self.job))
    }

    pub(crate) fn built_in(&self) -> MetricGroup {
        self.group.built_in()
    }

    pub(crate) fn key_groups(&self) -> u16 {
        self.job.settings.key_groups
    }
}

/// Whether a job is ending before its input has. Any thread may ask.
#[derive(Clone)]
pub struct StopSignal(Weak<Job>);

impl StopSignal {
    /// Whether the job has been stopped or cancelled, or has failed.
    pub fn is_set(&self) -> bool {
        self.0.upgrade().is_none_or(|job| job.is_stopping() || job.is_cancelled())
    }
}

/// A [`RuntimeContext`] on a keyed stream. Asking twice for a name and type gives the same state.
///
/// There is no current key yet, so state cannot be read here:
///
/// ```compile_fail,E0308
/// # use streamgauge::prelude::*;
/// fn open(ctx: &mut KeyedRuntimeContext<String>) -> Result<()> {
///     ctx.value_state::<u64>("n")?.get(ctx);
///     Ok(())
/// }
/// ```
pub struct KeyedRuntimeContext<K> {
    plain: RuntimeContext,
    pub(crate) store: Store,
    key: PhantomData<fn(K)>,
}

impl<K> KeyedRuntimeContext<K> {
    pub(crate) fn new(plain: RuntimeContext) -> Self {
        Self {
            store: Store::new(plain.key_groups(), plain.job.clocks.clone()),
            plain,
            key: PhantomData,
        }
    }

    pub(crate) fn into_parts(self) -> (RuntimeContext, Store) {
        (self.plain, self.store)
    }

    /// One value for each key.
    pub fn value_state<T: Data>(&mut self, name: &str) -> Result<ValueState<T>> {
        ValueState::open(&mut self.store, name, None)
    }

    /// A list for each key.
    pub fn list_state<T: Data>(&mut self, name: &str) -> Result<ListState<T>> {
        ListState::open(&mut self.store, name, None)
    }

    /// A map for each key.
    pub fn map_state<M: Key, V: Data>(&mut self, name: &str) -> Result<MapState<M, V>> {
        MapState::open(&mut self.store, name, None)
    }

    /// One value for each key, which expires.
    pub fn value_state_with_ttl<T: Data>(
        &mut self,
        name: &str,
        ttl: impl Into<Ttl>,
    ) -> Result<ValueState<T>> {
        ValueState::open(&mut self.store, name, Some(ttl.into()))
    }

    /// A list for each key, whose items expire one by one.
    pub fn list_state_with_ttl<T: Data>(
        &mut self,
        name: &str,
        ttl: impl Into<Ttl>,
    ) -> Result<ListState<T>> {
        ListState::open(&mut self.store, name, Some(ttl.into()))
    }

    /// A map for each key, whose entries expire one by one.
    pub fn map_state_with_ttl<M: Key, V: Data>(
        &mut self,
        name: &str,
        ttl: impl Into<Ttl>,
    ) -> Result<MapState<M, V>> {
        MapState::open(&mut self.store, name, Some(ttl.into()))
    }
}

impl<K> Deref for KeyedRuntimeContext<K> {
    type Target = RuntimeContext;

    fn deref(&self) -> &RuntimeContext {
        &self.plain
    }
}

impl<K> DerefMut for KeyedRuntimeContext<K> {
    fn deref_mut(&mut self) -> &mut RuntimeContext {
        &mut self.plain
    }
}
