//! The bytes that a text source has yet to decode, as far as it knows of them.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use streamgauge_metrics::{Probe, Value};

/// The helper thread writes it too, so it stays right while the worker is held up.
#[derive(Default)]
pub(super) struct PendingBytes {
    unread: AtomicU64,
    undecoded: AtomicU64,
    /// Drawn from a file since the last chunk.
    drawn: AtomicU64,
}

/// A file whose bytes are counted as they are before they are unpacked.
pub(super) struct Drawn<R>(pub(super) R, pub(super) Arc<PendingBytes>);

impl<R: Read> Read for Drawn<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| _ = self.1.drawn.fetch_add(read as u64, Relaxed))
    }
}

impl PendingBytes {
    pub(super) fn set_unread(&self, bytes: u64) {
        self.unread.store(bytes, Relaxed);
    }

    pub(super) fn read(&self, bytes: u64, is_verbatim: bool) {
        let drawn = self.drawn.swap(0, Relaxed);
        let gone = if is_verbatim { bytes } else { drawn };
        self.set_unread(self.unread.load(Relaxed).saturating_sub(gone));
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
