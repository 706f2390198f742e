//! The writing side of histograms: log buckets, or the last N values.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::buckets::{Buckets, OCTAVES, PER_OCTAVE, index_of_magnitude};
use super::{Distribution, OneThread, Probe, RECENT};
use crate::{Trail, Value};

/// Records the distribution of signed values.
#[derive(Clone, Debug)]
pub struct Histogram {
    cells: Cells,
    thread: OneThread,
}

#[derive(Clone, Debug)]
enum Cells {
    Bucketed(Arc<Bucketed>),
    LastN(Arc<LastN>),
}

impl Histogram {
    pub(crate) fn bucketed(now: u64) -> (Self, Arc<dyn Probe>) {
        let cells = Bucketed::new(now, 1.0);
        (Self { cells: Cells::Bucketed(Arc::clone(&cells)), thread: PhantomData }, cells)
    }

    pub(crate) fn last(n: usize) -> (Self, Arc<dyn Probe>) {
        let cells = Arc::new(LastN {
            sum: Sum::default(),
            count: AtomicU64::new(0),
            next: AtomicU64::new(0),
            ring: (0..n.max(1)).map(|_| AtomicI64::new(0)).collect(),
        });
        (Self { cells: Cells::LastN(Arc::clone(&cells)), thread: PhantomData }, cells)
    }

    /// Records a value.
    #[inline]
    pub fn update(&self, value: i64) {
        match &self.cells {
            Cells::Bucketed(cells) => cells.update(value, 1),
            Cells::LastN(cells) => cells.update(value),
        }
    }
}

/// Records the distribution of values that need not be whole, down to a millionth.
#[derive(Clone, Debug)]
pub struct FractionalHistogram {
    cells: Arc<Bucketed>,
    thread: OneThread,
}

impl FractionalHistogram {
    /// A power of two, so that the buckets end at the same round numbers as whole ones do.
    const UNIT: f64 = 1.0 / (1 << 20) as f64;

    pub(crate) fn with_probe(now: u64) -> (Self, Arc<dyn Probe>) {
        let cells = Bucketed::new(now, Self::UNIT);
        (Self { cells: Arc::clone(&cells), thread: PhantomData }, cells)
    }

    /// Records that `value` came this many `times`. NaN is passed over.
    #[inline]
    pub fn update(&self, value: f64, times: u64) {
        if times > 0 && !value.is_nan() {
            self.cells.update((value / Self::UNIT) as i64, times);
        }
    }
}

/// A floating-point total, which cannot overflow and is exact up to 2^53.
#[derive(Debug, Default)]
struct Sum(AtomicU64);

impl Sum {
    #[inline]
    fn add(&self, value: f64) {
        self.0.store((self.get() + value).to_bits(), Relaxed);
    }

    #[inline]
    fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }
}

/// The buckets of one power of two, allocated when the first value lands there.
type Row = OnceLock<Box<[AtomicU64; PER_OCTAVE]>>;

/// All-time counts. The last minute is their difference from an earlier reading, so the writer
/// never looks at a clock.
#[derive(Debug)]
#[repr(align(64))]
struct Bucketed {
    sum: Sum,
    min: AtomicI64,
    max: AtomicI64,
    /// Rows for values from zero up, then rows for negative values.
    rows: [[Row; OCTAVES]; 2],
    trail: Mutex<Trail<Buckets>>,
    /// What a recorded 1 stands for.
    unit: f64,
}

impl Bucketed {
    fn new(now: u64, unit: f64) -> Arc<Self> {
        Arc::new(Self {
            sum: Sum::default(),
            min: AtomicI64::new(i64::MAX),
            max: AtomicI64::new(i64::MIN),
            rows: std::array::from_fn(|_| std::array::from_fn(|_| OnceLock::new())),
            trail: Mutex::new(Trail::new(RECENT, 20, now, Buckets::default())),
            unit,
        })
    }

    #[inline]
    fn update(&self, value: i64, times: u64) {
        if value < self.min.load(Relaxed) {
            self.min.store(value, Relaxed);
        }
        if value > self.max.load(Relaxed) {
            self.max.store(value, Relaxed);
        }
        self.sum.add(value as f64 * times as f64);
        let index = index_of_magnitude(value.unsigned_abs());
        let row = self.rows[usize::from(value < 0)][index / PER_OCTAVE]
            .get_or_init(|| Box::new([const { AtomicU64::new(0) }; PER_OCTAVE]));
        let bucket = &row[index % PER_OCTAVE];
        bucket.store(bucket.load(Relaxed) + times, Release);
    }

    fn buckets(&self) -> Buckets {
        let mut counts = Vec::new();
        for (rows, sign) in self.rows.iter().zip([1, -1]) {
            for (octave, row) in rows.iter().enumerate() {
                let cells = row.get().into_iter().flat_map(|row| row.iter().enumerate());
                let indexed = cells.map(|(column, cell)| {
                    (sign * (octave * PER_OCTAVE + column) as i16, cell.load(Acquire))
                });
                counts.extend(indexed.filter(|&(_, count)| count > 0));
            }
        }
        counts.sort_unstable();
        Buckets { counts, sum: self.sum.get() }
    }
}

impl Probe for Bucketed {
    fn sample(&self, now: u64) {
        self.trail.lock().record(now, || self.buckets());
    }

    fn read(&self, now: u64) -> Option<Value> {
        let trail = self.trail.lock();
        let all = self.buckets();
        let recent = all.since(trail.base(now).1);
        let range = (self.min.load(Relaxed), self.max.load(Relaxed));
        Some(Value::Histogram(Box::new(Distribution::bucketed(all, recent, range, self.unit))))
    }
}

#[derive(Debug)]
#[repr(align(64))]
struct LastN {
    sum: Sum,
    count: AtomicU64,
    next: AtomicU64,
    ring: Box<[AtomicI64]>,
}

impl LastN {
    #[inline]
    fn update(&self, value: i64) {
        let slot = self.next.load(Relaxed) as usize;
        self.ring[slot].store(value, Relaxed);
        self.next.store(if slot + 1 == self.ring.len() { 0 } else { slot as u64 + 1 }, Relaxed);
        self.sum.add(value as f64);
        self.count.store(self.count.load(Relaxed) + 1, Release);
    }
}

impl Probe for LastN {
    fn read(&self, _now: u64) -> Option<Value> {
        let count = self.count.load(Acquire);
        let values = self.ring.iter().take(count as usize).map(|cell| cell.load(Relaxed)).collect();
        Some(Value::Histogram(Box::new(Distribution::exact(count, self.sum.get(), values))))
    }
}
