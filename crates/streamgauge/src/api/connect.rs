//! Two keyed streams that meet in one function.

use std::sync::Arc;

use either::Either;

use crate::operators::{CoProcess, Timing};
use crate::state::BothKeys;
use crate::{
    Collector, Data, DataStream, Key, KeyedContext, KeyedRuntimeContext, KeyedStream, Result, Timer,
};

/// A [`KeyedProcessFunction`](crate::KeyedProcessFunction) with two inputs, which share each key's
/// state and timers. Nothing says which input's records come first.
pub trait KeyedCoProcessFunction<K, First, Second>: 'static {
    /// The records of the main output.
    type Out: 'static;

    /// Handles a record of the stream that [`connect`](KeyedStream::connect) was called on.
    fn process_first(
        &mut self,
        value: First,
        ctx: &mut KeyedContext<'_, K>,
        out: &mut Collector<Self::Out>,
    ) -> Result<()>;

    /// Handles a record of the other stream.
    fn process_second(
        &mut self,
        value: Second,
        ctx: &mut KeyedContext<'_, K>,
        out: &mut Collector<Self::Out>,
    ) -> Result<()>;

    /// Handles a timer of the key in `ctx`.
    fn on_timer(
        &mut self,
        _timer: Timer,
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

/// Two streams with the same type of key.
#[must_use = "connected streams do nothing until they are given a function"]
pub struct ConnectedStreams<K, A, B>(pub(super) KeyedStream<K, Either<A, B>>);

impl<K: Key, A: Data> KeyedStream<K, A> {
    /// Brings the records of both streams that have the same key to the same function. Its
    /// watermark is the lesser of theirs, though a stream without timestamps holds back none.
    pub fn connect<B: Data>(self, other: KeyedStream<K, B>) -> ConnectedStreams<K, A, B> {
        let keying = Arc::new(BothKeys(self.keying, other.keying));
        ConnectedStreams(KeyedStream { stream: self.stream.beside(other.stream), keying })
    }
}

impl<K: Key, A: Data, B: Data> ConnectedStreams<K, A, B> {
    /// Runs the function that `open` builds for each subtask.
    pub fn process<F: KeyedCoProcessFunction<K, A, B>>(
        self,
        open: impl Fn(&mut KeyedRuntimeContext<K>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        self.0.built_in("Co-Keyed-Process", Timing::default(), move |ctx| open(ctx).map(CoProcess))
    }
}
