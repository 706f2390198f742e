//! One record to many. The iterator is kept between steps, so it may be of any length.

use std::vec::IntoIter;

use super::ErrorPolicy;
use crate::chain::{Batch, Collector, Operator};
use crate::{MapFunction, Result, Timestamp};

pub(crate) struct FlatMap<T, F: MapFunction<T, Out: IntoIterator>> {
    function: F,
    errors: ErrorPolicy,
    inputs: IntoIter<T>,
    times: IntoIter<Timestamp>,
    outputs: Option<<F::Out as IntoIterator>::IntoIter>,
}

impl<T: 'static, F: MapFunction<T, Out: IntoIterator>> FlatMap<T, F> {
    pub(crate) fn new(function: F, errors: ErrorPolicy) -> Self {
        let (inputs, times) = (IntoIter::default(), IntoIter::default());
        Self { function, errors, inputs, times, outputs: None }
    }

    /// Emits `outputs` until `made` is at the limit, and keeps it if it gets there.
    #[inline(always)]
    fn emit(
        &mut self,
        mut outputs: <F::Out as IntoIterator>::IntoIter,
        made: &mut usize,
        limit: usize,
        out: &mut Collector<<F::Out as IntoIterator>::Item>,
    ) {
        while *made < limit {
            let Some(record) = outputs.next() else { return };
            out.collect(record);
            *made += 1;
        }
        self.outputs = Some(outputs);
    }
}

impl<T: 'static, F: MapFunction<T, Out: IntoIterator>> Operator for FlatMap<T, F> {
    type In = T;
    type Out = <F::Out as IntoIterator>::Item;

    fn process(&mut self, batch: Batch<T>, out: &mut Collector<Self::Out>) -> Result<()> {
        let limit = batch.len();
        (self.inputs, self.times) = (batch.records.into_iter(), batch.times.into_iter());
        self.resume(limit, out).map(drop)
    }

    fn resume(&mut self, limit: usize, out: &mut Collector<Self::Out>) -> Result<Option<usize>> {
        if self.outputs.is_none() && self.inputs.len() == 0 {
            return Ok(None);
        }
        let (mut taken, mut made) = (0, 0);
        if let Some(outputs) = self.outputs.take() {
            self.emit(outputs, &mut made, limit, out);
        }
        while taken < limit
            && made < limit
            && let Some(input) = self.inputs.next()
        {
            taken += 1;
            out.set_time(self.times.next());
            match self.function.map(input) {
                Ok(outputs) => self.emit(outputs.into_iter(), &mut made, limit, out),
                Err(error) => self.errors.handle(error)?,
            }
        }
        Ok(Some(made.max(taken)))
    }

    fn close(&mut self) -> Result<()> {
        self.function.close()
    }
}
