//! Values that every subtask adds to, and that are merged by name into one result for the job.

mod board;
mod built_in;
mod parcel;
mod results;

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use board::{AccumulatorBoard, LocalAccumulators};
pub use built_in::{
    Average, DoubleCounter, DoubleMaximum, DoubleMinimum, Extremal, Histogram, IntCounter,
    IntMaximum, IntMinimum, ListAccumulator, LongCounter, LongMaximum, LongMinimum, Maximum,
    Minimum,
};
pub use parcel::Parcel;
pub use results::{AccumulatorError, AccumulatorValue, Accumulators};

/// Folds values into a result, in parts that can be merged. It serves jobs and windows alike.
///
/// However the input is split, merging the parts must give the result of the unsplit input.
///
/// ```
/// use std::collections::BTreeSet;
/// use serde::{Deserialize, Serialize};
/// use streamgauge_metrics::accumulators::Accumulator;
///
/// #[derive(Clone, Default, Serialize, Deserialize)]
/// struct Distinct(BTreeSet<String>);
///
/// impl Accumulator for Distinct {
///     type In = String;
///     type Out = usize;
///
///     fn add(&mut self, value: String) { self.0.insert(value); }
///     fn merge(&mut self, other: Self) { self.0.extend(other.0); }
///     fn value(&self) -> usize { self.0.len() }
/// }
/// ```
pub trait Accumulator: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What is added.
    type In;
    /// The result.
    type Out;

    /// Adds one value.
    fn add(&mut self, value: Self::In);

    /// Takes in all that another part has seen.
    fn merge(&mut self, other: Self);

    /// The result so far.
    fn value(&self) -> Self::Out;

    /// Whether the true result no longer fits `Out`. Reading it is then an error.
    fn overflowed(&self) -> bool {
        false
    }

    /// How many entries it holds, if it is a collection. While a job runs, a part of over 64 KiB
    /// shows only this. Sliding windows keep no merged copies of a collection.
    fn entries(&self) -> Option<usize> {
        None
    }
}

/// The name of an accumulator together with its type, so that reading it needs no cast.
#[derive(Debug)]
pub struct AccumulatorKey<A> {
    name: Cow<'static, str>,
    accumulator: PhantomData<fn() -> A>,
}

impl<A> AccumulatorKey<A> {
    /// A key for a `const`.
    pub const fn new(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), accumulator: PhantomData }
    }

    /// A key whose name is known only at run time.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Cow::Owned(name.into()), accumulator: PhantomData }
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl<A> Clone for AccumulatorKey<A> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), accumulator: PhantomData }
    }
}

/// One subtask's part of an accumulator.
#[derive(Clone, Debug)]
pub struct Acc<A>(Rc<Part<A>>);

#[derive(Debug)]
struct Part<A> {
    accumulator: RefCell<A>,
    changed: Cell<bool>,
}

impl<A: Accumulator> Acc<A> {
    /// Adds one value.
    #[inline]
    pub fn add(&self, value: A::In) {
        self.0.accumulator.borrow_mut().add(value);
        self.0.changed.set(true);
    }

    /// A copy of this part as it is now.
    pub fn to_accumulator(&self) -> A {
        self.0.accumulator.borrow().clone()
    }
}
