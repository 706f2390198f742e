//! Tests of one function, with no threads and no waiting.
//!
//! ```
//! use std::time::Duration;
//! use streamgauge::prelude::*;
//! use streamgauge::testing::Harness;
//!
//! # fn main() -> Result<()> {
//! let minute = Duration::from_secs(60);
//! let mut harness = Harness::of(|words: DataStream<String>| {
//!     let by_word = words.key_by_ref(|word| word.as_str());
//!     by_word.window(Tumbling::processing_time(minute)).aggregate(LongCounter::default, |_| 1)
//! })?;
//! harness.push("to".into())?;
//! harness.push("to".into())?;
//! assert!(harness.take_output().is_empty());
//!
//! harness.advance_processing_time(minute)?;
//! assert_eq!(harness.take_output()[0].value, 2);
//! assert_eq!(harness.key_count(), 0);
//! # Ok(())
//! # }
//! ```

mod rig;

use std::borrow::Borrow;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::time::Duration;

use streamgauge_metrics::Snapshot;
use streamgauge_metrics::accumulators::{Accumulator, AccumulatorKey};

use self::rig::{INPUTS, Rig};
use crate::chain::Control;
use crate::state::KeyedView;
use crate::{
    Data, DataStream, Environment, Key, KeyedProcessFunction, KeyedRuntimeContext, OutputTag,
    Result, Timestamp,
};

/// Drives the operator that a job would run, as its only subtask.
///
/// Each call returns when all that it causes has been done, with the function's error if it gave
/// one. Processing time starts at [`Timestamp::EPOCH`], and moves only when it is advanced.
pub struct Harness<In, Out, Second = ()> {
    rig: Rig<Out>,
    inputs: PhantomData<fn(In, Second)>,
}

impl<In: 'static, Out: 'static> Harness<In, Out> {
    /// For the one operator that `add` puts on a stream, with or without a key or windows.
    pub fn of(add: impl FnOnce(DataStream<In>) -> DataStream<Out>) -> Result<Self> {
        Harness::within(Environment::new(), |input, _| add(input))
    }

    /// For a keyed function.
    pub fn keyed<K: Key, F: KeyedProcessFunction<K, In, Out = Out>>(
        key: impl Fn(&In) -> K + Send + Sync + 'static,
        open: impl Fn(&mut KeyedRuntimeContext<K>) -> Result<F> + Send + Sync + 'static,
    ) -> Result<Self>
    where
        In: Data,
    {
        Self::of(|input| input.key_by(key).process(open))
    }
}

impl<In: 'static, Out: 'static, Second: 'static> Harness<In, Out, Second> {
    /// For an operator with two inputs.
    pub fn of_two(
        add: impl FnOnce(DataStream<In>, DataStream<Second>) -> DataStream<Out>,
    ) -> Result<Self> {
        Self::within(Environment::new(), add)
    }

    /// The same, for a function that reads the parameters or settings of `env`, which has no streams
    /// yet. It need not use the second input.
    pub fn within(
        env: Environment,
        add: impl FnOnce(DataStream<In>, DataStream<Second>) -> DataStream<Out>,
    ) -> Result<Self> {
        env.set_parallelism(1);
        let output = add(env.placeholder(), env.placeholder());
        if !output.is_main_output_of(INPUTS) {
            return Err(
                "a harness drives one operator; add it to the streams, and return its output"
                    .into(),
            );
        }
        Ok(Self { rig: Rig::new(env.take_launch()?)?, inputs: PhantomData })
    }

    /// Gives it a record without an event time.
    pub fn push(&mut self, record: In) -> Result<()> {
        self.rig.push(0, record, None)
    }

    /// Gives it a record with an event time.
    pub fn push_at(&mut self, record: In, time: impl Into<Timestamp>) -> Result<()> {
        self.rig.push(0, record, Some(time.into()))
    }

    /// As [`push`](Self::push), on the second input.
    pub fn push_second(&mut self, record: Second) -> Result<()> {
        self.rig.push(1, record, None)
    }

    /// As [`push_at`](Self::push_at), on the second input.
    pub fn push_second_at(&mut self, record: Second, time: impl Into<Timestamp>) -> Result<()> {
        self.rig.push(1, record, Some(time.into()))
    }

    /// Sets the watermark of all inputs. One that is no later than the last is ignored.
    pub fn advance_watermark(&mut self, to: impl Into<Timestamp>) -> Result<()> {
        let to = to.into();
        if to <= self.rig.watermark {
            return Ok(());
        }
        self.rig.watermark = to;
        self.rig.control(Control::Watermark(to))
    }

    /// Lets time pass. Each timer on the way fires with the clock at its own time. An async map
    /// looks at its futures in every call, so [`Duration::ZERO`] collects those that are done.
    /// Tokio's own timers go by real time.
    pub fn advance_processing_time(&mut self, by: Duration) -> Result<()> {
        self.rig.advance(by)
    }

    /// The processing time.
    pub fn processing_time(&self) -> Timestamp {
        self.rig.job.clocks.processing_time()
    }

    /// Ends the input: event-time timers and windows fire, and the function is closed. Async calls are
    /// waited for, while processing time passes as real time does.
    pub fn finish(&mut self) -> Result<()> {
        self.rig.control(Control::End)
    }

    /// Removes the records that it has emitted so far, and returns them.
    pub fn take_output(&mut self) -> Vec<Out> {
        self.take_timed_output().into_iter().map(|(record, _)| record).collect()
    }

    /// The same, with their event times.
    pub fn take_timed_output(&mut self) -> Vec<(Out, Option<Timestamp>)> {
        std::mem::take(&mut self.rig.output.borrow_mut().records)
    }

    /// Removes the records that it has sent to `tag` so far, and returns them.
    pub fn take_side_output<S: 'static>(&mut self, tag: OutputTag<S>) -> Vec<S> {
        let mut all = self.rig.side_outputs.borrow_mut();
        let taken = all.extract_if(.., |(name, record)| *name == tag.name() && record.is::<S>());
        taken.filter_map(|(_, record)| Some(*record.downcast().ok()?)).collect()
    }

    /// The last watermark that it has passed on.
    pub fn output_watermark(&self) -> Timestamp {
        (*self.rig.output).borrow().watermark
    }

    /// How many keys have a state or a timer.
    pub fn key_count(&self) -> usize {
        self.rig.stage.inspect().keyed.map_or(0, |state| state.keys)
    }

    /// What the value state `name` holds for a key. It fails if there is no such state of this type.
    pub fn value_state<T: Data>(&self, name: &str, key: &impl Key) -> Result<Option<&T>> {
        self.keyed_state()?.value(key, name)
    }

    /// The same, for a list state.
    pub fn list_state<T: Data>(&self, name: &str, key: &impl Key) -> Result<&[T]> {
        self.keyed_state()?.list(key, name)
    }

    /// The same, for a map state.
    pub fn map_state<M: Key, V: Data>(&self, name: &str, key: &impl Key) -> Result<HashMap<M, &V>> {
        let entries = self.keyed_state()?.map::<_, M, V>(key, name)?.into_iter().flatten();
        Ok(entries.map(|(entry, value)| (entry.clone(), value)).collect())
    }

    /// The broadcast state. It fails if there is none of this type.
    pub fn broadcast_state<S: Data>(&self) -> Result<&S> {
        let state = self.rig.stage.inspect().broadcast.and_then(|state| state.downcast_ref());
        Ok(state.ok_or_else(|| {
            format!("there is no broadcast state of type {}", std::any::type_name::<S>())
        })?)
    }

    /// The value of an accumulator.
    pub fn accumulator<A: Accumulator>(
        &self,
        key: impl Borrow<AccumulatorKey<A>>,
    ) -> Result<A::Out> {
        self.rig.publish_accumulators();
        Ok(self.rig.job.registry.accumulators().merged().get(key)?)
    }

    /// The function's metrics and the operator's. Rates go by the manual clock.
    pub fn metrics(&self) -> Snapshot {
        self.rig.publish_accumulators();
        self.rig.job.registry.snapshot()
    }

    /// The alerts that have been published since the last call.
    pub fn take_alerts(&mut self) -> Vec<crate::Alert> {
        self.rig.job.alerts.take()
    }

    fn keyed_state(&self) -> Result<KeyedView<'_>> {
        Ok(self.rig.stage.inspect().keyed.ok_or("the operator has no key")?)
    }
}
