//! The four kinds of metric. Each is a cheap handle for the writer and a [`Probe`] for readers.

mod buckets;
mod counter;
mod distribution;
mod gauge;
mod histogram;
mod meter;
mod peak;

use std::marker::PhantomData;
use std::time::Duration;

pub use counter::{Counter, SharedCounter};
pub use distribution::{Distribution, QUANTILES, Statistics};
pub use gauge::Gauge;
pub use histogram::{FractionalHistogram, Histogram};
pub use meter::Meter;
pub use peak::Peak;

use crate::Value;

/// How far back rates, quantiles and peaks reach.
const RECENT: Duration = Duration::from_secs(60);

/// Makes a handle neither `Send` nor `Sync`, which leaves its cell with a single writer.
type OneThread = PhantomData<*const ()>;

/// The reading side of a metric.
///
/// It is called directly on the reader's thread, so it must neither block nor panic. For code
/// that might, use [`MetricGroup::gauge_fn`](crate::MetricGroup::gauge_fn).
pub trait Probe: Send + Sync + 'static {
    /// Called about once a second, for probes that keep a history.
    fn sample(&self, _now: u64) {}

    /// The value at `now`, or `None` while it is unknown. All probes of one snapshot get the same
    /// `now`, from the registry's [`Clock`](crate::Clock).
    fn read(&self, now: u64) -> Option<Value>;
}

impl<F: Fn(u64) -> Option<Value> + Send + Sync + 'static> Probe for F {
    fn read(&self, now: u64) -> Option<Value> {
        self(now)
    }
}
