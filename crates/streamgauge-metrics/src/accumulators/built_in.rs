//! Flink's accumulators.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Accumulator;

macro_rules! integer_counter {
    ($(#[$doc:meta])* $name:ident, $int:ty, $wide:ty) => {
        $(#[$doc])*
        ///
        /// The sum is kept wider than its result, so whether it overflows does not depend on the
        /// order of the values or on how they were split.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub struct $name($wide);

        impl Accumulator for $name {
            type In = $int;
            type Out = $int;

            #[inline]
            fn add(&mut self, value: $int) {
                self.0 += <$wide>::from(value);
            }

            fn merge(&mut self, other: Self) {
                self.0 += other.0;
            }

            fn value(&self) -> $int {
                self.0.clamp(<$int>::MIN.into(), <$int>::MAX.into()) as $int
            }

            fn overflowed(&self) -> bool {
                <$int>::try_from(self.0).is_err()
            }
        }
    };
}
integer_counter!(
    /// A sum of `i32`.
    IntCounter,
    i32,
    i128
);
integer_counter!(
    /// A sum of `i64`.
    LongCounter,
    i64,
    i128
);

/// A sum of `f64` that carries its rounding error along, so that long runs do not drift.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DoubleCounter {
    sum: f64,
    lost: f64,
    overflowed: bool,
}

impl Accumulator for DoubleCounter {
    type In = f64;
    type Out = f64;

    #[inline]
    fn add(&mut self, value: f64) {
        let sum = self.sum + value;
        if sum.is_finite() {
            let from_value = sum - self.sum;
            self.lost += (self.sum - (sum - from_value)) + (value - from_value);
        } else {
            self.overflowed |= self.sum.is_finite() && value.is_finite();
        }
        self.sum = sum;
    }

    fn merge(&mut self, other: Self) {
        self.add(other.sum);
        self.lost += other.lost;
        self.overflowed |= other.overflowed;
    }

    fn value(&self) -> f64 {
        self.sum + self.lost
    }

    fn overflowed(&self) -> bool {
        self.overflowed
    }
}

/// The mean of the values, or `None` if there were none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Average {
    sum: DoubleCounter,
    count: u64,
}

impl Accumulator for Average {
    type In = f64;
    type Out = Option<f64>;

    #[inline]
    fn add(&mut self, value: f64) {
        self.sum.add(value);
        self.count += 1;
    }

    fn merge(&mut self, other: Self) {
        self.sum.merge(other.sum);
        self.count += other.count;
    }

    fn value(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum.value() / self.count as f64)
    }

    fn overflowed(&self) -> bool {
        self.sum.overflowed
    }
}

/// What [`Minimum`] and [`Maximum`] can hold: any ordered type that serde can save.
pub trait Extremal:
    PartialOrd + Clone + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<T: PartialOrd + Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Extremal for T {}

macro_rules! extreme {
    ($(#[$doc:meta])* $name:ident, $beats:tt) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name<T>(Option<T>);

        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self(None)
            }
        }

        impl<T: Extremal> Accumulator for $name<T> {
            type In = T;
            type Out = Option<T>;

            #[inline]
            fn add(&mut self, value: T) {
                let comparable = value.partial_cmp(&value).is_some();
                if self.0.as_ref().map_or(comparable, |best| value $beats *best) {
                    self.0 = Some(value);
                }
            }

            fn merge(&mut self, other: Self) {
                other.0.into_iter().for_each(|value| self.add(value));
            }

            fn value(&self) -> Option<T> {
                self.0.clone()
            }
        }
    };
}
extreme!(
    /// The least value, or `None` if there was none. NaN is passed over.
    Minimum, <
);
extreme!(
    /// The greatest value, or `None` if there was none. NaN is passed over.
    Maximum, >
);

/// The least `i32`.
pub type IntMinimum = Minimum<i32>;
/// The least `i64`.
pub type LongMinimum = Minimum<i64>;
/// The least `f64`.
pub type DoubleMinimum = Minimum<f64>;
/// The greatest `i32`.
pub type IntMaximum = Maximum<i32>;
/// The greatest `i64`.
pub type LongMaximum = Maximum<i64>;
/// The greatest `f64`.
pub type DoubleMaximum = Maximum<f64>;

/// How often each whole number came. For quantiles of many different values, use the
/// [metric of the same name](crate::Histogram).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram(BTreeMap<i64, u64>);

impl Accumulator for Histogram {
    type In = i64;
    type Out = BTreeMap<i64, u64>;

    fn add(&mut self, value: i64) {
        *self.0.entry(value).or_default() += 1;
    }

    fn merge(&mut self, other: Self) {
        for (value, count) in other.0 {
            *self.0.entry(value).or_default() += count;
        }
    }

    fn value(&self) -> BTreeMap<i64, u64> {
        self.0.clone()
    }

    fn entries(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

/// Every value, with the subtasks' lists joined in order of operator and subtask.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListAccumulator<T>(Vec<T>);

impl<T> Default for ListAccumulator<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Accumulator for ListAccumulator<T>
where
    T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    type In = T;
    type Out = Vec<T>;

    fn add(&mut self, value: T) {
        self.0.push(value);
    }

    fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    fn value(&self) -> Vec<T> {
        self.0.clone()
    }

    fn entries(&self) -> Option<usize> {
        Some(self.0.len())
    }
}
