//! A stream that every subtask gets whole, and the state that it builds there.

use std::sync::Arc;

use crate::operators::{Broadcast, ErrorPolicy, KeyedProcess, Process, Timing, WithState};
use crate::plan::Routing;
use crate::runtime::broadcast_wire;
use crate::{
    Collector, Data, DataStream, Key, KeyedContext, KeyedRuntimeContext, KeyedStream, Result,
    RuntimeContext, Timer,
};

/// Handles a stream in the light of a state that broadcast records build, such as a set of rules.
///
/// Every subtask gets every broadcast record, and only those can change the state, so it is the same
/// everywhere. Nothing says whether a rule or a record comes first.
pub trait BroadcastProcessFunction<In, Broadcast>: 'static {
    /// The broadcast state, which starts as its default.
    type State: Data + Default;
    /// The records of the main output.
    type Out: 'static;

    /// Handles a record of the main stream.
    fn process_element(
        &mut self,
        value: In,
        state: &Self::State,
        out: &mut Collector<Self::Out>,
    ) -> Result<()>;

    /// Handles a broadcast record.
    fn process_broadcast(
        &mut self,
        value: Broadcast,
        state: &mut Self::State,
        out: &mut Collector<Self::Out>,
    ) -> Result<()>;

    /// As [`MapFunction::close`](crate::MapFunction::close), once both inputs have ended.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A [`BroadcastProcessFunction`] whose main stream has keyed state and timers.
pub trait KeyedBroadcastProcessFunction<K, In, Broadcast>: 'static {
    /// The broadcast state, which starts as its default.
    type State: Data + Default;
    /// The records of the main output.
    type Out: 'static;

    /// Handles a record of the main stream.
    fn process_element(
        &mut self,
        value: In,
        state: &Self::State,
        ctx: &mut KeyedContext<'_, K>,
        out: &mut Collector<Self::Out>,
    ) -> Result<()>;

    /// Handles a broadcast record, which has no key.
    fn process_broadcast(
        &mut self,
        value: Broadcast,
        state: &mut Self::State,
        out: &mut Collector<Self::Out>,
    ) -> Result<()>;

    /// Handles a timer of the key in `ctx`.
    fn on_timer(
        &mut self,
        _timer: Timer,
        _state: &Self::State,
        _ctx: &mut KeyedContext<'_, K>,
        _out: &mut Collector<Self::Out>,
    ) -> Result<()> {
        Ok(())
    }

    /// As [`MapFunction::close`](crate::MapFunction::close), once both inputs have ended.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A stream, keyed or not, together with one that is broadcast.
#[must_use = "connected streams do nothing until they are given a function"]
pub struct BroadcastConnected<Main, B> {
    main: Main,
    broadcast: DataStream<B>,
}

impl<Main, B: Data + Clone> BroadcastConnected<Main, B> {
    fn new(main: Main, broadcast: DataStream<B>) -> Self {
        Self { main, broadcast: broadcast.routed(Routing::Broadcast, broadcast_wire::<B>()) }
    }
}

impl<T: 'static> DataStream<T> {
    /// Sends every record of `broadcast` to every subtask of the next operator. If it has no
    /// timestamps, it holds back no watermark.
    pub fn connect_broadcast<B: Data + Clone>(
        self,
        broadcast: DataStream<B>,
    ) -> BroadcastConnected<Self, B> {
        BroadcastConnected::new(self, broadcast)
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// As [`DataStream::connect_broadcast`], for a function with keyed state.
    pub fn connect_broadcast<B: Data + Clone>(
        self,
        broadcast: DataStream<B>,
    ) -> BroadcastConnected<Self, B> {
        BroadcastConnected::new(self, broadcast)
    }
}

impl<T: 'static, B: Data> BroadcastConnected<DataStream<T>, B> {
    /// Runs the function that `open` builds for each subtask.
    pub fn process<F: BroadcastProcessFunction<T, B>>(
        self,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        self.main.beside(self.broadcast).transform("Co-Process-Broadcast", move |ctx| {
            Broadcast::open(ctx, |mut ctx| {
                let function = open(&mut ctx)?;
                Ok(Process::new(
                    WithState::<F, F::State, B>::open(&ctx, function)?,
                    ErrorPolicy::of(&ctx),
                ))
            })
        })
    }
}

impl<K: Key, T: Data, B: Data> BroadcastConnected<KeyedStream<K, T>, B> {
    /// Runs the function that `open` builds for each subtask.
    pub fn process<F: KeyedBroadcastProcessFunction<K, T, B>>(
        self,
        open: impl Fn(&mut KeyedRuntimeContext<K>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        let KeyedStream { stream, keying } = self.main;
        stream.beside(self.broadcast).transform("Co-Process-Broadcast-Keyed", move |ctx| {
            Broadcast::open(ctx, |ctx| {
                KeyedProcess::open(ctx, Arc::clone(&keying), Timing::default(), |ctx| {
                    let function = open(ctx)?;
                    WithState::<F, F::State, B>::open(ctx, function)
                })
            })
        })
    }
}
