//! A stream of records, and the operators that need no key.

use std::any::{TypeId, type_name};
use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;

use either::Either;

use crate::chain::Operator;
use crate::connectors::{Collected, ForEach, Print, Sink};
use crate::operators::{
    AssignTimestamps, Emitting, ErrorPolicy, Filter, FlatMap, Map, Process, RichMap, SinkOperator,
};
use crate::plan::{Chaining, Feed, Input, Node, Outlet, Role, Routing, feed};
use crate::runtime::{Wire, local_wire, serde_wire};
use crate::{
    Collector, Data, Environment, Error, MapFunction, OnError, OutputTag, ProcessFunction, Result,
    RuntimeContext, Timestamp, WatermarkGenerator, Watermarks,
};

/// The output of an operator.
///
/// Methods consume the stream. To read it twice, clone it, which copies its records. An operator
/// has the parallelism of the one before it, until [`key_by`](Self::key_by) or
/// [`rebalance`](Self::rebalance) spreads the records over the job's.
pub struct DataStream<T> {
    pub(super) env: Environment,
    /// There are several if it is a union.
    inputs: Vec<Input>,
    record: PhantomData<fn(T) -> T>,
}

/// The end of a stream.
pub struct DataSink {
    env: Environment,
    node: usize,
}

impl<T: 'static> DataStream<T> {
    pub(super) fn new(env: Environment, node: usize, outlet: usize, wire: Arc<dyn Wire>) -> Self {
        let feed = feed(std::convert::identity::<T>);
        let inputs = vec![Input { node, outlet, routing: Routing::Natural, wire, feed }];
        Self { env, inputs, record: PhantomData }
    }

    /// Turns each record into another.
    pub fn map<U: 'static>(self, f: impl Fn(T) -> U + Send + Sync + 'static) -> DataStream<U> {
        let f = Arc::new(f);
        self.transform("Map", move |_| Ok(Map(Arc::clone(&f), PhantomData)))
    }

    /// Turns each record into another, or fails; see [`on_error`](Self::on_error).
    pub fn try_map<U: 'static, E: Into<Error>>(
        self,
        f: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> DataStream<U> {
        let f = Arc::new(f);
        self.rich_map(move |_| {
            let f = Arc::clone(&f);
            Ok(move |record| f(record).map_err(Into::into))
        })
    }

    /// Keeps the records for which `keep` is true.
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        let keep = Arc::new(keep);
        self.pass_through("Filter", move |_| Ok(Filter(Arc::clone(&keep), PhantomData)))
    }

    /// Turns each record into any number. They are taken from the iterator only as fast as the job
    /// can handle them.
    pub fn flat_map<I: IntoIterator + 'static>(
        self,
        f: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> DataStream<I::Item> {
        let f = Arc::new(f);
        self.rich_flat_map(move |_| {
            let f = Arc::clone(&f);
            Ok(move |record| Ok(f(record)))
        })
    }

    /// A [`flat_map`](Self::flat_map) for results that are made while the record is borrowed, such
    /// as the words of a line.
    pub fn flat_map_into<U: 'static>(
        self,
        f: impl Fn(T, &mut Collector<U>) + Send + Sync + 'static,
    ) -> DataStream<U> {
        let f = Arc::new(f);
        self.process(move |_| Ok(Emitting(Arc::clone(&f), PhantomData))).name("Flat Map")
    }

    /// Maps with the function that `open` builds for each subtask.
    pub fn rich_map<F: MapFunction<T>>(
        self,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        self.transform("Map", move |mut ctx| {
            Ok(RichMap::new(open(&mut ctx)?, ErrorPolicy::of(&ctx)))
        })
    }

    /// Flat-maps with the function that `open` builds for each subtask.
    pub fn rich_flat_map<F: MapFunction<T, Out: IntoIterator>>(
        self,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<<F::Out as IntoIterator>::Item> {
        self.transform("Flat Map", move |mut ctx| {
            Ok(FlatMap::new(open(&mut ctx)?, ErrorPolicy::of(&ctx)))
        })
    }

    /// Runs the function that `open` builds for each subtask.
    pub fn process<F: ProcessFunction<T>>(
        self,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        self.transform("Process", move |mut ctx| {
            Ok(Process::new(open(&mut ctx)?, ErrorPolicy::of(&ctx)))
        })
    }

    /// Gives each record an event time, as a [`Timestamp`] or in milliseconds, and makes watermarks
    /// from them in place of any that came before.
    pub fn assign_timestamps<Time: Into<Timestamp>, G: WatermarkGenerator>(
        self,
        time_of: impl Fn(&T) -> Time + Send + Sync + 'static,
        watermarks: Watermarks<G>,
    ) -> Self {
        let time_of = Arc::new(time_of);
        let timed = self.pass_through("Timestamps/Watermarks", move |ctx| {
            Ok(AssignTimestamps::new(&ctx, Arc::clone(&time_of), watermarks.clone()))
        });
        timed.env.edit(timed.node(), |node| node.assigns_time = true);
        timed
    }

    /// The records that this stream's operator sends to `tag`.
    pub fn side_output<S: 'static>(&self, tag: OutputTag<S>) -> DataStream<S> {
        let node = self.node();
        let (outlet, clash) = self.env.edit(node, |node| {
            let known = node.outlets.iter().position(|outlet| outlet.tag == Some(tag.name()));
            let outlet = known.unwrap_or_else(|| {
                node.outlets.push(Outlet::new::<S>(Some(tag.name())));
                node.outlets.len() - 1
            });
            let Outlet { type_id, type_name, .. } = node.outlets[outlet];
            (outlet, (type_id != TypeId::of::<S>()).then_some(type_name))
        });
        if let Some(first) = clash {
            let (name, second) = (tag.name(), type_name::<S>());
            self.env.note_mistake(format!("the side output {name:?} is both {first} and {second}"));
        }
        DataStream::new(self.env.clone(), node, outlet, local_wire::<S>())
    }

    /// Writes the records to a sink.
    pub fn add_sink<S: Sink<T>>(self, sink: S) -> DataSink {
        let name = sink.name().to_owned();
        let node = Node::new(Role::Sink, &name, self.inputs, move |mut ctx| {
            let writer = sink.open(&mut ctx)?;
            Ok(SinkOperator::new(&ctx, writer))
        });
        DataSink { node: self.env.add(node), env: self.env }
    }

    /// Calls `f` with each record, on the worker's thread.
    pub fn for_each(self, f: impl Fn(T) + Send + Sync + 'static) -> DataSink {
        self.add_sink(ForEach::new(f))
    }

    /// Prints each record to standard output, after Flink's prefix: `label> `, or `label:2> ` from
    /// the second of several subtasks. The label may be empty.
    pub fn print(self, label: &str) -> DataSink
    where
        T: Display,
    {
        self.add_sink(Print::labelled(label))
    }

    /// Keeps the records in memory, to be taken during the job or after it.
    pub fn collect(self) -> Collected<T>
    where
        T: Send,
    {
        let collected = Collected::default();
        self.add_sink(collected.clone());
        collected
    }

    /// Says what becomes of errors that this stream's operator returns for single records.
    pub fn on_error(self, on_error: OnError) -> Self {
        self.env.edit(self.node(), |node| node.on_error = on_error);
        self
    }

    fn node(&self) -> usize {
        if self.inputs.len() > 1 {
            let mistake = "a union is no operator, so it has no settings and no side outputs; \
                           use those of an operator before or after it";
            self.env.note_mistake(mistake.into());
        }
        self.inputs[0].node
    }

    pub(crate) fn is_main_output_of(&self, operator: usize) -> bool {
        matches!(self.inputs[..], [Input { node, outlet: 0, .. }] if node == operator)
    }

    /// The records of both, as the input of an operator that tells them apart.
    pub(super) fn beside<U: 'static>(self, other: DataStream<U>) -> DataStream<Either<T, U>> {
        let (first, second) = (feed(Either::<T, U>::Left), feed(Either::<T, U>::Right));
        let env = self.env.clone();
        let fed = |inputs: Vec<Input>, feed: Arc<Feed>| {
            inputs.into_iter().map(move |input| Input { feed: Arc::clone(&feed), ..input })
        };
        let inputs = fed(self.inputs, first).chain(fed(other.inputs_in(&env), second)).collect();
        DataStream { env, inputs, record: PhantomData }
    }

    fn inputs_in(self, env: &Environment) -> Vec<Input> {
        assert!(self.env.is(env), "streams of two environments cannot be combined");
        self.inputs
    }

    pub(super) fn routed(mut self, routing: Routing, wire: Arc<dyn Wire>) -> Self {
        for input in &mut self.inputs {
            (input.routing, input.wire) = (routing, Arc::clone(&wire));
        }
        self
    }

    pub(super) fn transform<O: Operator<In = T>>(
        self,
        name: &str,
        open: impl Fn(RuntimeContext) -> Result<O> + Send + Sync + 'static,
    ) -> DataStream<O::Out> {
        let node = self.env.add(Node::new(Role::Transform, name, self.inputs, open));
        DataStream::new(self.env, node, 0, local_wire::<O::Out>())
    }

    /// Adds an operator that keeps the records' type, and so what is known of its serde traits.
    fn pass_through<O: Operator<In = T, Out = T>>(
        self,
        name: &str,
        open: impl Fn(RuntimeContext) -> Result<O> + Send + Sync + 'static,
    ) -> Self {
        let wire = Arc::clone(&self.inputs[0].wire);
        self.transform(name, open).routed(Routing::Natural, wire)
    }
}

impl<T: Data> DataStream<T> {
    /// The records of both streams, in no set order between the two. The watermark is the lesser of
    /// theirs, and the next operator has the parallelism of the wider one.
    pub fn union(mut self, other: Self) -> Self {
        self.inputs.extend(other.inputs_in(&self.env));
        for input in self.inputs.iter_mut().filter(|input| input.routing == Routing::Natural) {
            input.wire = serde_wire::<T>();
        }
        self
    }

    /// Deals the records out in turn to the subtasks of the next operator.
    pub fn rebalance(self) -> Self {
        self.routed(Routing::Rebalance, serde_wire::<T>())
    }

    /// Sends the records of each subtask to the next operator's subtask of the same index. Unlike
    /// plain chaining, it can do so into another slot sharing group.
    pub fn forward(self) -> Self {
        self.routed(Routing::Forward, serde_wire::<T>())
    }
}

impl<T: Clone + 'static> Clone for DataStream<T> {
    fn clone(&self) -> Self {
        for input in &self.inputs {
            self.env.edit(input.node, |node| {
                let outlet = &mut node.outlets[input.outlet];
                *outlet = Outlet::forking::<T>(outlet.tag);
            });
        }
        Self { env: self.env.clone(), inputs: self.inputs.clone(), record: PhantomData }
    }
}

impl DataSink {
    fn node(&self) -> usize {
        self.node
    }
}

/// The settings of the operator that a stream comes from, or of a sink.
macro_rules! operator_settings {
    () => {
        /// Names the operator in metrics and errors.
        pub fn name(self, name: &str) -> Self {
            self.env.edit(self.node(), |node| node.name = name.into());
            self
        }

        /// Fixes the operator's id, which otherwise follows from its place in the job.
        pub fn uid(self, uid: &str) -> Self {
            self.env.edit(self.node(), |node| node.uid = Some(uid.into()));
            self
        }

        /// Gives the operator this many subtasks.
        pub fn set_parallelism(self, parallelism: usize) -> Self {
            self.env.edit(self.node(), |node| node.parallelism = Some(parallelism));
            self
        }

        /// Runs the operator, and those after it up to the next shuffle, on the workers of this
        /// group. A function that blocks then holds up no task of another group.
        pub fn slot_sharing_group(self, group: &str) -> Self {
            self.env.edit(self.node(), |node| node.slot_sharing_group = Some(group.into()));
            self
        }

        /// Makes the operator the head of a task.
        pub fn start_new_chain(self) -> Self {
            self.env.edit(self.node(), |node| node.chaining = Chaining::OnlyLater);
            self
        }

        /// Makes the operator a task of its own.
        pub fn disable_chaining(self) -> Self {
            self.env.edit(self.node(), |node| node.chaining = Chaining::Neither);
            self
        }
    };
}

impl<T: 'static> DataStream<T> {
    operator_settings!();
}

impl DataSink {
    operator_settings!();
}
