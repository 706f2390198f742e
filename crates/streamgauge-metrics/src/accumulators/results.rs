//! Accumulators after merging, to read by key or as JSON.

use std::any::{Any, type_name};
use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::board::{Published, merge};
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
    WrongType { name: String, actual: String, asked: &'static str },
    #[error("the accumulator {name:?} overflowed: its result does not fit a {}", short(type_name))]
    Overflow { name: String, type_name: String },
    #[error("the accumulator {name:?} is too large to read before its operators have ended")]
    Large { name: String, entries: Option<usize> },
    #[error("the accumulator {name:?} panicked while it was merged")]
    Panicked { name: String },
    #[error("the accumulator {name:?} cannot be merged with that of another process: {why}")]
    Unsent { name: String, why: String },
}

/// A type's name without module paths.
fn short(type_name: &str) -> String {
    let pieces = type_name.split_inclusive(['<', '>', ',', ' ', '(', '[', '&']);
    pieces.map(|piece| piece.rsplit("::").next().unwrap_or(piece)).collect()
}

#[derive(Clone)]
pub(super) enum Outcome {
    Whole {
        accumulator: Arc<dyn Any + Send + Sync>,
        to_json: ToJson,
    },
    Large {
        entries: Option<usize>,
    },
    Overflow,
    Panicked,
    Unsent(String),
    /// Only other processes have registered it, so only its key can tell the type of the parts.
    Foreign(Vec<Published>, AccumulatorValue),
}

type ToJson = fn(&dyn Any) -> Option<serde_json::Result<serde_json::Value>>;

impl Outcome {
    pub(super) fn of<A: Accumulator<Out: Serialize>>(accumulator: A) -> Self {
        let to_json: ToJson = |any| Some(serde_json::to_value(any.downcast_ref::<A>()?.value()));
        Self::Whole { accumulator: Arc::new(accumulator), to_json }
    }
}

#[derive(Clone)]
pub(super) struct Merged {
    pub(super) type_name: String,
    pub(super) outcome: Outcome,
}

impl Merged {
    fn error(&self, name: &str, outcome: &Outcome) -> Option<AccumulatorError> {
        let name = name.to_owned();
        Some(match outcome {
            Outcome::Whole { .. } | Outcome::Foreign(..) => return None,
            Outcome::Large { entries } => AccumulatorError::Large { name, entries: *entries },
            Outcome::Overflow => {
                AccumulatorError::Overflow { name, type_name: self.type_name.clone() }
            }
            Outcome::Panicked => AccumulatorError::Panicked { name },
            Outcome::Unsent(why) => AccumulatorError::Unsent { name, why: why.clone() },
        })
    }

    fn get<A: Accumulator>(&self, name: &str) -> Result<A::Out, AccumulatorError> {
        let (actual, asked) = (self.type_name.clone(), type_name::<A>());
        let found = match &self.outcome {
            Outcome::Whole { accumulator, .. } => {
                accumulator.downcast_ref().map(A::value).ok_or(None)
            }
            Outcome::Foreign(parts, _) if actual == asked => {
                merge::<A>(parts).map(|all| all.value()).map_err(|why| self.error(name, &why))
            }
            outcome => Err(self.error(name, outcome)),
        };
        found.map_err(|error| {
            error.unwrap_or(AccumulatorError::WrongType { name: name.into(), actual, asked })
        })
    }

    pub(super) fn value(&self, name: &str) -> AccumulatorValue {
        let json = match &self.outcome {
            Outcome::Whole { accumulator, to_json } => {
                Ok(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    to_json(&**accumulator)
                })))
            }
            Outcome::Foreign(_, value) => return value.clone(),
            Outcome::Large { entries } => return AccumulatorValue::Large { entries: *entries },
            outcome => Err(self.error(name, outcome).map(|error| error.to_string())),
        };
        match json {
            Ok(Ok(Some(Ok(json)))) => AccumulatorValue::Json(json),
            Ok(Ok(Some(Err(error)))) => AccumulatorValue::Error(format!("not JSON: {error}")),
            Ok(_) => AccumulatorValue::Error(format!("the accumulator {name:?} panicked")),
            Err(error) => AccumulatorValue::Error(error.unwrap_or_default()),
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
        merged.get::<A>(name)
    }

    /// Every result by name.
    pub fn values(&self) -> BTreeMap<String, AccumulatorValue> {
        self.0.iter().map(|(name, merged)| (name.clone(), merged.value(name))).collect()
    }

    /// The type of an accumulator without its module, such as `Minimum<i64>`.
    pub fn type_name(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|merged| short(&merged.type_name))
    }

    /// What is wrong with each accumulator that has no result.
    pub fn errors(&self) -> impl Iterator<Item = AccumulatorError> {
        self.0.iter().filter_map(|(name, merged)| merged.error(name, &merged.outcome))
    }
}

impl std::fmt::Debug for Accumulators {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.values().fmt(f)
    }
}
