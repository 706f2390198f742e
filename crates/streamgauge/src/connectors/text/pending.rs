//! The bytes that a text source has yet to decode, as far as it knows of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use streamgauge_metrics::{Probe, Value};

/// The helper thread writes it too, so it stays right while the worker is held up.
#[derive(Default)]
pub(super) struct PendingBytes {
    unread: AtomicU64,
    undecoded: AtomicU64,
}

impl PendingBytes {
    pub(super) fn set_unread(&self, bytes: u64) {
        self.unread.store(bytes, Relaxed);
    }

    pub(super) fn read(&self, bytes: u64) {
        self.set_unread(self.unread.load(Relaxed).saturating_sub(bytes));
        self.undecoded.fetch_add(bytes, Relaxed);
    }

    pub(super) fn decoded(&self, bytes: u64) {
        self.undecoded.fetch_sub(bytes, Relaxed);
    }

    pub(super) fn probe(self: &Arc<Self>) -> Arc<dyn Probe> {
        let all = Arc::clone(self);
        Arc::new(move |_| Value::gauge(all.unread.load(Relaxed) + all.undecoded.load(Relaxed)))
    }
}
