//! Accumulators after merging, to read by key or as JSON.

use std::any::{Any, type_name};
use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Accumulator, AccumulatorKey};
use crate::Reading;

/// Why an accumulator could not be registered or read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes its fields")]
pub enum AccumulatorError {
    #[error("no operator has registered an accumulator {name:?}; there are {known:?}")]
    Unknown { name: String, known: Vec<String> },
    #[error(
        "the accumulator {name:?} is a {} in operator {:?} but a {} in operator {:?}; \
         give one of them another name",
        short(first.1), first.0, short(second.1), second.0
    )]
    TwoTypes { name: String, first: (String, &'static str), second: (String, &'static str) },
    #[error("the accumulator {name:?} is a {}, not a {}", short(actual), short(asked))]
    WrongType { name: String, actual: &'static str, asked: &'static str },
    #[error("the accumulator {name:?} overflowed: its result does not fit a {}", short(type_name))]
    Overflow { name: String, type_name: &'static str },
    #[error("the accumulator {name:?} is too large to read before its operators have ended")]
    Large { name: String, entries: Option<usize> },
    #[error("the accumulator {name:?} panicked while it was merged")]
    Panicked { name: String },
}

/// A type's name without module paths.
fn short(type_name: &str) -> String {
    let pieces = type_name.split_inclusive(['<', '>', ',', ' ', '(', '[', '&']);
    pieces.map(|piece| piece.rsplit("::").next().unwrap_or(piece)).collect()
}

#[derive(Clone)]
pub(super) enum Outcome {
    Whole { accumulator: Arc<dyn Any + Send + Sync>, to_json: ToJson },
    Large { entries: Option<usize> },
    Overflow,
    Panicked,
}

type ToJson = fn(&dyn Any) -> Option<serde_json::Result<serde_json::Value>>;

impl Outcome {
    pub(super) fn of<A: Accumulator<Out: Serialize>>(accumulator: A) -> Self {
        if accumulator.overflowed() {
            return Self::Overflow;
        }
        let to_json: ToJson = |any| Some(serde_json::to_value(any.downcast_ref::<A>()?.value()));
        Self::Whole { accumulator: Arc::new(accumulator), to_json }
    }
}

#[derive(Clone)]
pub(super) struct Merged {
    pub(super) type_name: &'static str,
    pub(super) outcome: Outcome,
}

impl Merged {
    fn whole(&self, name: &str) -> Result<(&dyn Any, ToJson), AccumulatorError> {
        let name = name.to_owned();
        match &self.outcome {
            Outcome::Whole { accumulator, to_json } => Ok((&**accumulator, *to_json)),
            Outcome::Large { entries } => Err(AccumulatorError::Large { name, entries: *entries }),
            Outcome::Overflow => {
                Err(AccumulatorError::Overflow { name, type_name: self.type_name })
            }
            Outcome::Panicked => Err(AccumulatorError::Panicked { name }),
        }
    }

    fn value(&self, name: &str) -> AccumulatorValue {
        let json = self.whole(name).map(|(accumulator, to_json)| {
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| to_json(accumulator)))
        });
        match json {
            Ok(Ok(Some(Ok(json)))) => AccumulatorValue::Json(json),
            Ok(Ok(Some(Err(error)))) => AccumulatorValue::Error(format!("not JSON: {error}")),
            Ok(_) => AccumulatorValue::Error(format!("the accumulator {name:?} panicked")),
            Err(AccumulatorError::Large { entries, .. }) => AccumulatorValue::Large { entries },
            Err(error) => AccumulatorValue::Error(error.to_string()),
        }
    }
}

/// An accumulator's result without its type, as snapshots and summaries hold it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccumulatorValue {
    /// The result.
    Json(serde_json::Value),
    /// A result that is too large to show while the job runs.
    Large {
        /// The entries of all its parts together, if it is a collection.
        entries: Option<usize>,
    },
    /// Why there is no result, such as an overflow.
    Error(String),
}

impl AccumulatorValue {
    pub(crate) fn reading(&self) -> Reading {
        let Self::Json(json) = self else { return Reading::Unknown };
        json.as_i64().map_or_else(|| json.as_f64().into(), Reading::Int)
    }
}

/// A job's accumulators, each merged over all operators and subtasks.
#[derive(Clone, Default)]
pub struct Accumulators(BTreeMap<String, Merged>);

impl Accumulators {
    pub(super) fn new(merged: BTreeMap<String, Merged>) -> Self {
        Self(merged)
    }

    /// The result of one accumulator.
    pub fn get<A: Accumulator>(
        &self,
        key: impl Borrow<AccumulatorKey<A>>,
    ) -> Result<A::Out, AccumulatorError> {
        let name = key.borrow().name();
        let merged = self.0.get(name).ok_or_else(|| AccumulatorError::Unknown {
            name: name.into(),
            known: self.0.keys().cloned().collect(),
        })?;
        let accumulator = merged.whole(name)?.0.downcast_ref::<A>();
        accumulator.map(A::value).ok_or_else(|| AccumulatorError::WrongType {
            name: name.into(),
            actual: merged.type_name,
            asked: type_name::<A>(),
        })
    }

    /// Every result by name.
    pub fn values(&self) -> BTreeMap<String, AccumulatorValue> {
        self.0.iter().map(|(name, merged)| (name.clone(), merged.value(name))).collect()
    }

    /// The type of an accumulator without its module, such as `Minimum<i64>`.
    pub fn type_name(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|merged| short(merged.type_name))
    }

    /// What is wrong with each accumulator that has no result.
    pub fn errors(&self) -> impl Iterator<Item = AccumulatorError> {
        self.0.iter().filter_map(|(name, merged)| merged.whole(name).err())
    }
}

impl std::fmt::Debug for Accumulators {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.values().fmt(f)
    }
}
