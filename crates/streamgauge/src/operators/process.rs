//! A function that emits through a collector.

use std::marker::PhantomData;
use std::sync::Arc;

use super::ErrorPolicy;
use crate::chain::{Batch, Collector, Operator};
use crate::{ProcessFunction, Result};

pub(crate) struct Process<T, F> {
    pub(super) function: F,
    errors: ErrorPolicy,
    input: PhantomData<fn(T)>,
}

impl<T, F> Process<T, F> {
    pub(crate) fn new(function: F, errors: ErrorPolicy) -> Self {
        Self { function, errors, input: PhantomData }
    }
}

impl<T: 'static, F: ProcessFunction<T>> Operator for Process<T, F> {
    type In = T;
    type Out = F::Out;

    fn process(&mut self, batch: Batch<T>, out: &mut Collector<F::Out>) -> Result<()> {
        let mut times = batch.times.into_iter();
        batch.records.into_iter().try_for_each(|record| {
            out.set_time(times.next());
            self.function.process_element(record, out).or_else(|error| self.errors.handle(error))
        })
    }

    fn close(&mut self) -> Result<()> {
        self.function.close()
    }
}

/// A plain closure that takes a collector, as a process function.
pub(crate) struct Emitting<U, F>(pub(crate) Arc<F>, pub(crate) PhantomData<fn(U)>);

impl<T, U: 'static, F: Fn(T, &mut Collector<U>) + 'static> ProcessFunction<T> for Emitting<U, F> {
    type Out = U;

    #[inline]
    fn process_element(&mut self, value: T, out: &mut Collector<U>) -> Result<()> {
        self.0(value, out);
        Ok(())
    }
}
