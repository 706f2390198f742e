//! Logarithmic buckets over all of `i64`.
//!
//! Magnitudes below 128 have a bucket each. Above that, every power of two is cut into 64, so a
//! bucket's middle is within 0.8% of any value in it. A negative value takes the negated index of
//! its magnitude, which keeps indexes in the order of their values.

use serde::{Deserialize, Serialize};

pub(super) const PER_OCTAVE: usize = 64;
/// Rows of [`PER_OCTAVE`] buckets that cover the magnitudes up to 2^63.
pub(super) const OCTAVES: usize = 59;

#[inline]
pub(super) fn index_of_magnitude(magnitude: u64) -> usize {
    let shift = (magnitude | 64).ilog2() - 6;
    shift as usize * PER_OCTAVE + (magnitude >> shift) as usize
}

/// The least and greatest value of a bucket.
fn bounds(index: i16) -> (f64, f64) {
    let magnitude = usize::from(index.unsigned_abs());
    let shift = (magnitude / PER_OCTAVE).saturating_sub(1);
    let low = ((magnitude - shift * PER_OCTAVE) as u64) << shift;
    let (low, high) = (low as f64, (low + ((1 << shift) - 1)) as f64);
    if index < 0 { (-high, -low) } else { (low, high) }
}

/// The occupied buckets and their counts, in order of value, with the exact sum of the values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Buckets {
    pub(super) counts: Vec<(i16, u64)>,
    pub(super) sum: f64,
}

impl Buckets {
    pub(super) fn count(&self) -> u64 {
        self.counts.iter().map(|(_, count)| count).sum()
    }

    /// The middle of each bucket, and its count.
    pub(super) fn middles(&self) -> impl Iterator<Item = (f64, u64)> {
        self.counts.iter().map(|&(index, count)| {
            let (low, high) = bounds(index);
            (low.midpoint(high), count)
        })
    }

    /// How many values are at most `bound`. Exact where `bound` is the last value of a bucket.
    pub(super) fn count_up_to(&self, bound: f64) -> u64 {
        self.middles().take_while(|&(middle, _)| middle <= bound).map(|(_, count)| count).sum()
    }

    pub(super) fn plus(&self, other: &Self) -> Self {
        let mut counts = [&self.counts[..], &other.counts].concat();
        // A stable sort finds the two runs, and merges them in one pass.
        counts.sort_by_key(|&(index, _)| index);
        counts.dedup_by(|later, earlier| {
            let is_same = later.0 == earlier.0;
            earlier.1 += later.1 * u64::from(is_same);
            is_same
        });
        Self { counts, sum: self.sum + other.sum }
    }

    /// What was added since `earlier`, a former reading of the same cells.
    pub(super) fn since(&self, earlier: &Self) -> Self {
        let mut before = earlier.counts.iter().peekable();
        let added = self.counts.iter().filter_map(|&(index, count)| {
            let old = before.next_if(|(other, _)| *other == index).map_or(0, |(_, old)| *old);
            (count > old).then(|| (index, count - old))
        });
        Self { counts: added.collect(), sum: self.sum - earlier.sum }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_lies_in_its_bucket_near_the_middle() {
        let mut rng = fastrand::Rng::with_seed(1);
        let random = std::iter::repeat_with(|| rng.u64(..) >> rng.u32(1..64)).take(20_000);
        for value in random.chain(0..300).chain([1 << 63]) {
            let index = index_of_magnitude(value);
            let (low, high) = bounds(index as i16);
            let value = value as f64;
            assert!(index < OCTAVES * PER_OCTAVE && low <= value && value <= high, "{value}");
            assert!((low.midpoint(high) - value).abs() <= value * 0.008, "{value}");
        }
    }
}
