//! Operators that turn one batch into one batch.

use std::marker::PhantomData;
use std::sync::Arc;

use super::ErrorPolicy;
use crate::chain::{Batch, Collector, Operator};
use crate::{MapFunction, Result};

pub(crate) struct Map<T, F>(pub(crate) Arc<F>, pub(crate) PhantomData<fn(T)>);

impl<T: 'static, U: 'static, F: Fn(T) -> U + 'static> Operator for Map<T, F> {
    type In = T;
    type Out = U;

    fn process(&mut self, batch: Batch<T>, out: &mut Collector<U>) -> Result<()> {
        out.emit(batch.map(&*self.0));
        Ok(())
    }
}

pub(crate) struct Filter<T, F>(pub(crate) Arc<F>, pub(crate) PhantomData<fn(T)>);

impl<T: 'static, F: Fn(&T) -> bool + 'static> Operator for Filter<T, F> {
    type In = T;
    type Out = T;

    /// Swaps every record into place whether or not it stays. `Vec::retain` branches instead, and
    /// a filter is the one branch that a processor cannot predict.
    fn process(&mut self, mut batch: Batch<T>, out: &mut Collector<T>) -> Result<()> {
        let Batch { records, times, .. } = &mut batch;
        let mut kept = 0;
        for index in 0..records.len() {
            let keep = self.0(&records[index]);
            records.swap(kept, index);
            if !times.is_empty() {
                times[kept] = times[index];
            }
            kept += usize::from(keep);
        }
        records.truncate(kept);
        times.truncate(kept);
        out.emit(batch);
        Ok(())
    }
}

pub(crate) struct RichMap<T, F> {
    function: F,
    errors: ErrorPolicy,
    input: PhantomData<fn(T)>,
}

impl<T, F> RichMap<T, F> {
    pub(crate) fn new(function: F, errors: ErrorPolicy) -> Self {
        Self { function, errors, input: PhantomData }
    }
}

impl<T: 'static, F: MapFunction<T>> Operator for RichMap<T, F> {
    type In = T;
    type Out = F::Out;

    fn process(&mut self, batch: Batch<T>, out: &mut Collector<F::Out>) -> Result<()> {
        let Batch { records: inputs, mut times, origin } = batch;
        let (mut kept, mut failure) = (0, Ok(()));
        // In this form the results are written over the inputs wherever they fit.
        let results = inputs.into_iter().map_while(|input| match self.function.map(input) {
            Ok(record) => {
                kept += 1;
                Some(Some(record))
            }
            Err(error) => {
                if !times.is_empty() {
                    times.remove(kept);
                }
                failure = self.errors.handle(error);
                failure.is_ok().then_some(None)
            }
        });
        #[expect(clippy::filter_map_identity, reason = "`flatten` does not reuse the buffer")]
        let records = results.filter_map(|result| result).collect();
        failure?;
        out.emit(Batch { records, times, origin });
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.function.close()
    }
}
