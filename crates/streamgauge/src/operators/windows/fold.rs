//! What becomes of the records of a window.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use streamgauge_metrics::accumulators::Accumulator;

use super::Arrival;
use crate::Data;
use crate::chain::Parked;

pub(crate) trait Fold<T>: Clone + Send + Sync + 'static {
    type Acc: Data + Clone;

    fn empty(&self) -> Self::Acc;
    fn add(&self, acc: &mut Self::Acc, record: T);
    fn merge(&self, acc: &mut Self::Acc, later: Self::Acc);

    /// Whether a merged result can be as large as its parts together.
    fn is_collection(&self, _acc: &Self::Acc) -> bool {
        false
    }
}

/// Some of a window's records, folded.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Part<A> {
    pub(super) acc: A,
    /// The origin of the one that was read first.
    #[serde(skip, default = "Parked::now")]
    pub(super) oldest: Parked,
}

impl<A> Part<A> {
    #[inline]
    pub(super) fn of<T>(fold: &impl Fold<T, Acc = A>, arrival: Arrival<T>) -> Self {
        let mut acc = fold.empty();
        fold.add(&mut acc, arrival.record);
        Self { acc, oldest: arrival.origin }
    }

    #[inline]
    pub(super) fn add<T>(&mut self, fold: &impl Fold<T, Acc = A>, arrival: Arrival<T>) {
        self.oldest.keep_older(arrival.origin);
        fold.add(&mut self.acc, arrival.record);
    }

    #[inline]
    pub(super) fn merge<T>(&mut self, fold: &impl Fold<T, Acc = A>, later: Self) {
        self.oldest.keep_older(later.oldest);
        fold.merge(&mut self.acc, later.acc);
    }

    #[inline]
    pub(super) fn then<T>(mut self, fold: &impl Fold<T, Acc = A>, later: Self) -> Self {
        self.merge(fold, later);
        self
    }
}

/// Makes an empty accumulator, and picks from a record what to add to it.
pub(crate) struct Aggregate<Empty, Pick>(pub(crate) Arc<(Empty, Pick)>);

impl<Empty, Pick> Clone for Aggregate<Empty, Pick> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T, A: Accumulator, Empty, Pick> Fold<T> for Aggregate<Empty, Pick>
where
    Empty: Fn() -> A + Send + Sync + 'static,
    Pick: Fn(T) -> A::In + Send + Sync + 'static,
{
    type Acc = A;

    fn empty(&self) -> A {
        self.0.0()
    }

    #[inline]
    fn add(&self, acc: &mut A, record: T) {
        acc.add(self.0.1(record));
    }

    fn merge(&self, acc: &mut A, later: A) {
        acc.merge(later);
    }

    fn is_collection(&self, acc: &A) -> bool {
        acc.entries().is_some()
    }
}

pub(crate) struct Reduce<F>(pub(crate) Arc<F>);

impl<F> Clone for Reduce<F> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Data + Clone, F: Fn(T, T) -> T + Send + Sync + 'static> Fold<T> for Reduce<F> {
    /// The tuple keeps a record that serialises as null apart from no record.
    type Acc = Option<(T,)>;

    fn empty(&self) -> Self::Acc {
        None
    }

    #[inline]
    fn add(&self, acc: &mut Self::Acc, record: T) {
        *acc = Some((match acc.take() {
            Some((so_far,)) => self.0(so_far, record),
            None => record,
        },));
    }

    fn merge(&self, acc: &mut Self::Acc, later: Self::Acc) {
        later.into_iter().for_each(|(record,)| self.add(acc, record));
    }
}

#[derive(Clone)]
pub(crate) struct Gather;

impl<T: Data + Clone> Fold<T> for Gather {
    type Acc = Vec<T>;

    fn empty(&self) -> Vec<T> {
        Vec::new()
    }

    #[inline]
    fn add(&self, records: &mut Vec<T>, record: T) {
        records.push(record);
    }

    fn merge(&self, records: &mut Vec<T>, later: Vec<T>) {
        records.extend(later);
    }

    fn is_collection(&self, _: &Vec<T>) -> bool {
        true
    }
}
