//! What Linux's scheduler says of a worker's thread. It tells a function that computes from one that
//! sleeps, and both from one that is kept from a core.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use streamgauge_metrics::{MetricGroup, Probe, Trail, Value};

use super::time::{SPAN, STEPS};

/// In the order of the nanoseconds in `schedstat`.
const SHARES: [&str; 2] = ["cpuUtilization", "cpuWait"];

/// Each attempt at a job has a new thread for it.
#[derive(Default)]
pub(crate) struct WorkerThread(Arc<Mutex<Option<Thread>>>);

struct Thread {
    statistics: PathBuf,
    trails: [Trail<u64>; 2],
}

impl WorkerThread {
    /// The calling thread is the worker from now on.
    pub(in crate::runtime) fn enter(&self) {
        let now = streamgauge_metrics::Clock::default().now();
        *self.0.lock() =
            std::fs::canonicalize("/proc/thread-self/schedstat").ok().map(|statistics| Thread {
                statistics,
                trails: SHARES.map(|_| Trail::new(SPAN, STEPS, now, 0)),
            });
    }

    pub(super) fn register(&self, group: &MetricGroup) {
        for (field, name) in SHARES.into_iter().enumerate() {
            group.probe(name, Arc::new(Share { thread: Arc::clone(&self.0), field }));
        }
    }
}

struct Share {
    thread: Arc<Mutex<Option<Thread>>>,
    field: usize,
}

impl Thread {
    fn total(&self, field: usize) -> Option<u64> {
        std::fs::read_to_string(&self.statistics).ok()?.split(' ').nth(field)?.parse().ok()
    }
}

impl Probe for Share {
    fn sample(&self, now: u64) {
        if let Some(thread) = &mut *self.thread.lock()
            && let Some(total) = thread.total(self.field)
        {
            thread.trails[self.field].record(now, || total);
        }
    }

    fn read(&self, now: u64) -> Option<Value> {
        let thread = self.thread.lock();
        let total = thread.as_ref()?.total(self.field)?;
        Value::gauge((thread.as_ref()?.trails[self.field].rate(now, total)? / 1e9).min(1.0))
    }
}
