//! A value as plain numbers, for backends that have nothing else.

use std::fmt;

use super::{Dropped, Report};
use crate::{Distribution, Reading, Value};

/// The names of [`QUANTILES`](crate::QUANTILES).
const QUANTILE_NAMES: [&str; 6] = ["p50", "p75", "p95", "p98", "p99", "p999"];

/// Whether `name` is one that some reporter appends to an identifier.
pub(super) fn is_suffix(name: &str) -> bool {
    QUANTILE_NAMES.contains(&name)
        || ["count", "min", "max", "mean", "stddev", "rate", "m1_rate"].contains(&name)
}

/// It displays with all its digits and no exponent, which every backend reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    /// A gauge's number. One that has none, or no finite one, is counted as dropped.
    pub(super) fn of(reading: &Reading, report: &Report) -> Option<Self> {
        match reading {
            Reading::Int(value) => Some(Self::Int(*value)),
            Reading::Bool(value) => Some(Self::Int((*value).into())),
            Reading::Float(value) => Self::finite(*value, report),
            Reading::Text(_) | Reading::Unknown => {
                report.count_dropped(Dropped::NotNumeric, 1);
                None
            }
        }
    }

    pub(super) fn finite(value: f64, report: &Report) -> Option<Self> {
        if !value.is_finite() {
            report.count_dropped(Dropped::NotFinite, 1);
        }
        value.is_finite().then_some(Self::Float(value))
    }

    pub(super) fn count(count: u64) -> Self {
        Self::Int(i64::try_from(count).unwrap_or(i64::MAX))
    }

    pub(super) fn is_negative(self) -> bool {
        match self {
            Self::Int(value) => value < 0,
            Self::Float(value) => value.is_sign_negative(),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
        }
    }
}

/// The figures of a histogram that are known, under Flink's names.
pub(super) fn of_histogram(values: &Distribution, report: &Report) -> Vec<(&'static str, Number)> {
    let figures = values.statistics();
    let extremes = [("min", figures.min), ("max", figures.max)].into_iter();
    let extreme = |value: f64| match values.is_fractional() {
        true => Number::Float(value),
        false => Number::Int(value.round() as i64),
    };
    let extremes = extremes.filter_map(|(name, value)| Some((name, extreme(value?))));
    let others = [("mean", figures.mean), ("stddev", figures.stddev)].into_iter();
    let others = others.chain(QUANTILE_NAMES.into_iter().zip(figures.quantiles));
    let others = others.filter_map(|(name, value)| Some((name, Number::finite(value?, report)?)));
    [("count", Number::count(figures.count))].into_iter().chain(extremes).chain(others).collect()
}

/// Each number of a value, with its name. That of a gauge has none.
pub(super) fn of_value(value: &Value, report: &Report) -> Vec<(&'static str, Number)> {
    match value {
        Value::Counter(count) => vec![("count", Number::count(*count))],
        Value::Gauge(reading) => {
            Vec::from_iter(Number::of(reading, report).map(|number| ("", number)))
        }
        Value::Meter { count, rate } => {
            vec![("count", Number::count(*count)), ("rate", Number::Float(*rate))]
        }
        Value::Histogram(values) => of_histogram(values, report),
    }
}

/// What goes between an identifier and the name of one of its numbers.
pub(super) fn dot(name: &str) -> &'static str {
    if name.is_empty() { "" } else { "." }
}
