//! Functions with two inputs. A batch comes from one input, so it is all left or all right.

use std::marker::PhantomData;
use std::rc::Rc;

use either::Either;

use super::{ErrorPolicy, KeyedProcess, Process};
use crate::chain::{Batch, Collector, Control, Operator, Turn};
use crate::checkpoint::Snapshot;
use crate::state::StateView;
use crate::{
    BroadcastProcessFunction, Data, Key, KeyedBroadcastProcessFunction, KeyedCoProcessFunction,
    KeyedContext, KeyedProcessFunction, ProcessFunction, Result, RuntimeContext, Timer,
};

const BROADCAST: &str = "broadcast state";

/// A keyed function of two inputs, as one of either.
pub(crate) struct CoProcess<F>(pub(crate) F);

impl<K, A, B, F: KeyedCoProcessFunction<K, A, B>> KeyedProcessFunction<K, Either<A, B>>
    for CoProcess<F>
{
    type Out = F::Out;

    #[inline]
    fn process_element(
        &mut self,
        value: Either<A, B>,
        ctx: &mut KeyedContext<'_, K>,
        out: &mut Collector<F::Out>,
    ) -> Result<()> {
        match value {
            Either::Left(value) => self.0.process_first(value, ctx, out),
            Either::Right(value) => self.0.process_second(value, ctx, out),
        }
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<'_, K>,
        out: &mut Collector<F::Out>,
    ) -> Result<()> {
        self.0.on_timer(timer, ctx, out)
    }

    fn close(&mut self) -> Result<()> {
        self.0.close()
    }
}

/// A function together with its broadcast state, as a function of its other input.
pub(crate) struct WithState<F, S, B> {
    function: F,
    state: S,
    broadcast: PhantomData<fn(B)>,
}

impl<F, S: Data + Default, B> WithState<F, S, B> {
    /// Each subtask has saved a copy. With more subtasks than before, some are used twice.
    pub(crate) fn open(ctx: &RuntimeContext, function: F) -> Result<Self> {
        let mut copies = ctx.keeper.saved_lists::<S>(BROADCAST)?.unwrap_or_default();
        let ours = ctx.subtask.checked_rem(copies.len()).and_then(|index| copies[index].pop());
        Ok(Self { function, state: ours.unwrap_or_default(), broadcast: PhantomData })
    }
}

impl<T, B: 'static, F: BroadcastProcessFunction<T, B, State = S>, S: 'static> ProcessFunction<T>
    for WithState<F, S, B>
{
    type Out = F::Out;

    #[inline]
    fn process_element(&mut self, value: T, out: &mut Collector<F::Out>) -> Result<()> {
        self.function.process_element(value, &self.state, out)
    }

    fn close(&mut self) -> Result<()> {
        self.function.close()
    }
}

impl<K, T, B: 'static, F, S: 'static> KeyedProcessFunction<K, T> for WithState<F, S, B>
where
    F: KeyedBroadcastProcessFunction<K, T, B, State = S>,
{
    type Out = F::Out;

    #[inline]
    fn process_element(
        &mut self,
        value: T,
        ctx: &mut KeyedContext<'_, K>,
        out: &mut Collector<F::Out>,
    ) -> Result<()> {
        self.function.process_element(value, &self.state, ctx, out)
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<'_, K>,
        out: &mut Collector<F::Out>,
    ) -> Result<()> {
        self.function.on_timer(timer, &self.state, ctx, out)
    }

    fn close(&mut self) -> Result<()> {
        self.function.close()
    }
}

/// An operator whose function also takes broadcast records.
pub(crate) trait Listens: Operator {
    type Broadcast: 'static;

    type State: Data;

    fn broadcast_state(&self) -> &Self::State;
    fn hear(&mut self, record: Self::Broadcast, out: &mut Collector<Self::Out>) -> Result<()>;
}

impl<T: 'static, B: 'static, F: BroadcastProcessFunction<T, B, State = S>, S: Data> Listens
    for Process<T, WithState<F, S, B>>
{
    type Broadcast = B;
    type State = S;

    fn broadcast_state(&self) -> &S {
        &self.function.state
    }

    fn hear(&mut self, record: B, out: &mut Collector<F::Out>) -> Result<()> {
        let WithState { function, state, .. } = &mut self.function;
        function.process_broadcast(record, state, out)
    }
}

impl<K: Key, T: 'static, B: 'static, F, S: Data> Listens for KeyedProcess<K, T, WithState<F, S, B>>
where
    F: KeyedBroadcastProcessFunction<K, T, B, State = S>,
{
    type Broadcast = B;
    type State = S;

    fn broadcast_state(&self) -> &S {
        &self.function.state
    }

    fn hear(&mut self, record: B, out: &mut Collector<F::Out>) -> Result<()> {
        let WithState { function, state, .. } = &mut self.function;
        function.process_broadcast(record, state, out)
    }
}

/// Gives an operator a second input, of broadcast records.
pub(crate) struct Broadcast<O>(O, ErrorPolicy);

impl<O: Listens> Broadcast<O> {
    pub(crate) fn open(
        ctx: RuntimeContext,
        open: impl FnOnce(RuntimeContext) -> Result<O>,
    ) -> Result<Self> {
        let errors = ErrorPolicy::of(&ctx);
        ctx.keeper.keep_list::<()>(BROADCAST, Rc::default())?;
        Ok(Self(open(ctx)?, errors))
    }
}

impl<O: Listens> Operator for Broadcast<O> {
    type In = Either<O::In, O::Broadcast>;
    type Out = O::Out;

    fn process(&mut self, batch: Batch<Self::In>, out: &mut Collector<O::Out>) -> Result<()> {
        const UNMIXED: &str = "a batch comes from one input";
        let Self(operator, errors) = self;
        if batch.records[0].is_left() {
            return operator.process(batch.map(|record| record.left().expect(UNMIXED)), out);
        }
        let mut times = batch.times.into_iter();
        batch.records.into_iter().try_for_each(|record| {
            out.set_time(times.next());
            operator.hear(record.right().expect(UNMIXED), out).or_else(|error| errors.handle(error))
        })
    }

    fn resume(&mut self, limit: usize, out: &mut Collector<O::Out>) -> Result<Option<usize>> {
        self.0.resume(limit, out)
    }

    fn control(&mut self, control: Control, out: &mut Collector<O::Out>) -> Option<Control> {
        self.0.control(control, out)
    }

    fn snapshot(&mut self, mut snapshot: Snapshot) {
        snapshot.add_item(BROADCAST, self.0.broadcast_state());
        self.0.snapshot(snapshot);
    }

    fn begin_turn(&mut self, turn: &Turn) {
        self.0.begin_turn(turn);
    }

    fn end_turn(&mut self, turn: &Turn) -> Result<()> {
        self.0.end_turn(turn)
    }

    fn close(&mut self) -> Result<()> {
        self.0.close()
    }

    fn inspect(&self) -> StateView<'_> {
        StateView { broadcast: Some(self.0.broadcast_state()), ..self.0.inspect() }
    }
}
