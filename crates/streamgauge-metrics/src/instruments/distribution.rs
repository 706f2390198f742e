//! The reading side of histograms: statistics, and merging across subtasks.

use serde::{Deserialize, Serialize};

use super::buckets::Buckets;

/// The quantiles that Flink's reporters export.
pub const QUANTILES: [f64; 6] = [0.5, 0.75, 0.95, 0.98, 0.99, 0.999];

/// A histogram in figures. `count` and `sum` cover all time and the rest covers recent values.
/// A figure that is unknown, as when there are no recent values, is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    /// How many values were ever recorded.
    pub count: u64,
    /// Their sum.
    pub sum: Option<f64>,
    /// The smallest of the recent values.
    pub min: Option<f64>,
    /// The largest of them.
    pub max: Option<f64>,
    /// The mean of the recent values.
    pub mean: Option<f64>,
    /// Their sample standard deviation.
    pub stddev: Option<f64>,
    /// Their value at each of [`QUANTILES`].
    pub quantiles: [Option<f64>; QUANTILES.len()],
}

/// What a histogram held when a snapshot was taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Distribution(Shape);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    /// Its figures are in multiples of `unit`.
    Bucketed {
        all: Buckets,
        recent: Buckets,
        range: (i64, i64),
        unit: f64,
    },
    Exact {
        count: u64,
        sum: f64,
        sorted: Vec<i64>,
    },
    Given(Statistics),
}

impl From<Statistics> for Distribution {
    fn from(statistics: Statistics) -> Self {
        Self(Shape::Given(statistics))
    }
}

impl Distribution {
    pub(super) fn bucketed(all: Buckets, recent: Buckets, range: (i64, i64), unit: f64) -> Self {
        Self(Shape::Bucketed { all, recent, range, unit })
    }

    pub(super) fn exact(count: u64, sum: f64, mut values: Vec<i64>) -> Self {
        values.sort_unstable();
        Self(Shape::Exact { count, sum, sorted: values })
    }

    /// How many values were ever recorded.
    pub fn count(&self) -> u64 {
        match &self.0 {
            Shape::Bucketed { all, .. } => all.count(),
            Shape::Exact { count, .. } | Shape::Given(Statistics { count, .. }) => *count,
        }
    }

    /// The sum of all values ever recorded.
    pub fn sum(&self) -> Option<f64> {
        match &self.0 {
            Shape::Bucketed { all, unit, .. } => Some(all.sum * unit),
            Shape::Exact { sum, .. } => Some(*sum),
            Shape::Given(given) => given.sum,
        }
    }

    /// Whether its values need not be whole numbers.
    pub(crate) fn is_fractional(&self) -> bool {
        matches!(self.0, Shape::Bucketed { unit, .. } if unit < 1.0)
    }

    /// The least and greatest value ever recorded by a bucketed histogram; zeros if it is empty.
    pub(crate) fn bucket_range(&self) -> Option<(f64, f64)> {
        let Shape::Bucketed { range: (min, max), unit, .. } = self.0 else { return None };
        Some(if min <= max { (min as f64 * unit, max as f64 * unit) } else { (0.0, 0.0) })
    }

    /// How many of a bucketed histogram's values were ever at most `bound`.
    pub(crate) fn count_up_to(&self, bound: f64) -> Option<u64> {
        let Shape::Bucketed { all, unit, .. } = &self.0 else { return None };
        Some(all.count_up_to(bound / unit))
    }

    /// The recent value at quantile `q`, from 0 to 1.
    pub fn quantile(&self, q: f64) -> Option<f64> {
        match &self.0 {
            Shape::Bucketed { .. } => nearest_rank(&self.recent_values(), q),
            Shape::Exact { sorted, .. } => interpolated(sorted, q),
            Shape::Given(given) => given.quantiles[QUANTILES.iter().position(|&at| at == q)?],
        }
    }

    /// The figures that reporters export.
    pub fn statistics(&self) -> Statistics {
        let values = self.recent_values();
        let (recent_sum, quantiles) = match &self.0 {
            Shape::Given(given) => return given.clone(),
            Shape::Bucketed { recent, unit, .. } => {
                (recent.sum * unit, QUANTILES.map(|q| nearest_rank(&values, q)))
            }
            Shape::Exact { sorted, .. } => {
                let recent_sum = sorted.iter().map(|&value| value as f64).sum();
                (recent_sum, QUANTILES.map(|q| interpolated(sorted, q)))
            }
        };
        let size = values.iter().map(|&(_, count)| count as f64).sum::<f64>();
        let mean = (size > 0.0).then(|| recent_sum / size);
        let centre = values.iter().map(|&(value, n)| value * n as f64).sum::<f64>() / size;
        let squares = values.iter().map(|&(value, n)| (value - centre).powi(2) * n as f64);
        Statistics {
            count: self.count(),
            sum: self.sum(),
            min: values.first().map(|&(value, _)| value),
            max: values.last().map(|&(value, _)| value),
            mean,
            stddev: mean.map(|_| (squares.sum::<f64>() / (size - 1.0).max(1.0)).sqrt()),
            quantiles,
        }
    }

    /// The recent values in order, each with how often it came.
    fn recent_values(&self) -> Vec<(f64, u64)> {
        match &self.0 {
            Shape::Bucketed { recent, range: (min, max), unit, .. } => {
                let within = |middle: f64| middle.min(*max as f64).max(*min as f64) * unit;
                recent.middles().map(|(middle, count)| (within(middle), count)).collect()
            }
            Shape::Exact { sorted, .. } => sorted.iter().map(|&value| (value as f64, 1)).collect(),
            Shape::Given(_) => Vec::new(),
        }
    }

    pub(crate) fn can_merge(&self) -> bool {
        !matches!(self.0, Shape::Given(_))
    }

    /// The distribution of both sets of values. Histograms of different forms, and those that
    /// gave only their [`Statistics`], cannot be merged.
    pub fn merge(self, other: &Self) -> Option<Self> {
        match (self.0, &other.0) {
            (
                Shape::Bucketed { all, recent, range: (min, max), unit },
                Shape::Bucketed { all: more, recent: more_recent, range: (low, high), unit: other },
            ) if unit == *other => {
                let range = (min.min(*low), max.max(*high));
                Some(Self::bucketed(all.plus(more), recent.plus(more_recent), range, unit))
            }
            (
                Shape::Exact { count, sum, mut sorted },
                Shape::Exact { count: more, sum: more_sum, sorted: more_values },
            ) => {
                sorted.extend(more_values);
                Some(Self::exact(count + more, sum + more_sum, sorted))
            }
            _ => None,
        }
    }
}

fn nearest_rank(values: &[(f64, u64)], q: f64) -> Option<f64> {
    let size: u64 = values.iter().map(|(_, count)| count).sum();
    let rank = ((q * size as f64).ceil() as u64).min(size);
    let mut seen = 0;
    values.iter().find_map(|&(value, count)| {
        seen += count;
        (seen >= rank).then_some(value)
    })
}

/// Flink's rule: position `q * (n + 1)`, counted from 1, between neighbours and within the ends.
fn interpolated(sorted: &[i64], q: f64) -> Option<f64> {
    let last = sorted.len().checked_sub(1)?;
    let position = (q * (sorted.len() + 1) as f64).clamp(1.0, sorted.len() as f64);
    let below = (position as usize).saturating_sub(1);
    let (low, high) = (sorted[below] as f64, sorted[(below + 1).min(last)] as f64);
    Some(low + position.fract() * (high - low))
}
