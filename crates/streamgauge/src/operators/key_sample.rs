//! Finds the most frequent key of a subtask from a small random sample of its records.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::state::Keying;

const SIZE: usize = 400;
/// The mean time between samples that is aimed for, in nanoseconds, so that they cover 5 s.
const SPACING: u64 = 12_500_000;
/// The pace is set anew after this many samples, or the time that they should have taken.
const ROUND: u64 = 16;
const OLDEST: u64 = 10_000_000_000;
/// Fewer say too little.
const FEWEST: usize = 30;
const SHOWN_BYTES: usize = 120;

struct Sampled {
    key: Box<str>,
    hash: u64,
    /// How many records it stands for.
    weight: u64,
    at: u64,
}

/// The latest samples, for any thread to read.
#[derive(Default)]
pub(crate) struct KeySample(Mutex<VecDeque<Sampled>>);

impl KeySample {
    /// The key, and its share of the records.
    pub(crate) fn hottest(&self, now: u64) -> Option<(String, f64)> {
        let samples = self.0.lock();
        let mut recent = Vec::from_iter(samples.iter().filter(|sample| sample.at + OLDEST > now));
        recent.sort_unstable_by_key(|sample| sample.hash);
        let weight = |samples: &[&Sampled]| samples.iter().map(|sample| sample.weight).sum::<u64>();
        let hottest = recent.chunk_by(|a, b| a.hash == b.hash).max_by_key(|same| weight(same))?;
        (recent.len() >= FEWEST)
            .then(|| (hottest[0].key.to_string(), weight(hottest) as f64 / weight(&recent) as f64))
    }
}

/// Takes one record in `stride` on average. Between samples it costs a subtraction for each batch.
pub(super) struct KeySampler {
    /// There is none if diagnosis is off.
    sample: Option<Arc<KeySample>>,
    stride: u64,
    /// How many records to pass over before the next sample.
    skip: u64,
    /// When the present round began, and its records and samples so far.
    round: (u64, u64, u64),
    random: fastrand::Rng,
    text: Vec<u8>,
}

impl KeySampler {
    pub(super) fn new(sample: Option<Arc<KeySample>>, now: u64) -> Self {
        Self {
            sample,
            stride: 1,
            skip: 0,
            round: (now, 0, 0),
            random: fastrand::Rng::new(),
            text: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn sample<K, T>(&mut self, records: &[T], keying: &dyn Keying<K, T>, now: u64) {
        let count = records.len() as u64;
        self.round.1 += count;
        if self.skip >= count && now < self.round.0 + 4 * ROUND * SPACING {
            self.skip -= count;
        } else {
            self.take(count, now, &|index, text| keying.describe(&records[index], text));
        }
    }

    #[inline(never)]
    fn take(&mut self, count: u64, now: u64, describe: &dyn Fn(usize, &mut Vec<u8>)) {
        let Some(sample) = &self.sample else {
            return (self.skip, self.round.0) = (u64::MAX, now);
        };
        let (began, records, taken) = self.round;
        let elapsed = now.saturating_sub(began).max(1);
        if taken >= ROUND || elapsed >= ROUND * SPACING {
            // A burst is not taken for the usual pace at once.
            let fitting = records.saturating_mul(SPACING) / elapsed;
            self.stride = fitting.clamp(1, 8 * self.stride);
            (self.skip, self.round) = (self.random.u64(..self.stride), (now, 0, 0));
        }
        // A worker never waits for a reader.
        let mut samples = sample.0.try_lock();
        let stride = self.stride.max(count.div_ceil(ROUND));
        while self.skip < count {
            if let Some(samples) = &mut samples {
                self.text.clear();
                describe(self.skip as usize, &mut self.text);
                let hash = murmur3::murmur3_x64_128_of_slice(&self.text, 0) as u64;
                let key =
                    String::from_utf8_lossy(&self.text[..self.text.len().min(SHOWN_BYTES)]).into();
                samples.truncate(SIZE - 1);
                samples.push_front(Sampled { key, hash, weight: stride, at: now });
            }
            // An even stride could fall in step with the keys.
            self.skip += self.random.u64(1..2 * stride);
            self.round.2 += 1;
        }
        self.skip -= count;
    }
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;

    use super::*;
    use crate::state::Selector;

    #[test]
    fn the_share_is_found_at_any_pace_and_after_the_pace_changes() {
        let keying = Selector::new(|key: &u64| Cow::<u64>::Owned(*key));
        let sample = Arc::<KeySample>::default();
        let mut sampler = KeySampler {
            random: fastrand::Rng::with_seed(7),
            ..KeySampler::new(Some(sample.clone()), 0)
        };
        let (mut now, mut next) = (0, 0..);
        // The size of a batch, and the microseconds between two.
        for (hot, (size, gap)) in
            (1..).zip([(1000, 2000), (1, 10_000), (40, 1000), (1000, 1_000_000)])
        {
            for _ in 0..12_000_000 / gap {
                now += gap * 1000;
                let keys = Vec::from_iter(
                    next.by_ref().take(size).map(|n| if n % 5 < 3 { hot } else { 100 + n }),
                );
                sampler.sample::<u64, u64>(&keys, &keying, now);
            }
            let (key, share) = sample.hottest(now).unwrap();
            assert!(
                key == hot.to_string() && (share - 0.6).abs() < 0.06,
                "{key} {share} at {size}"
            );
        }
        assert_eq!(sample.hottest(now + OLDEST), None);
    }
}
