//! Writes the data of one checkpoint, and publishes it.

use super::archive::Place;
use super::format::{Extent, METADATA, Metadata};
use crate::Result;

/// Data is written in files of about this many bytes.
pub(super) const FILE_SIZE: usize = 16 << 20;

/// A savepoint is written to the job's checkpoints too, so that a restart never goes back behind
/// what the savepoint has committed. Both places get the same files.
pub(super) struct Writer {
    pub(super) places: Vec<Place>,
    /// What the names of its files of data begin with.
    stem: String,
    buffer: Vec<u8>,
    files: u32,
    /// Bytes in all, and those that are not `_metadata`.
    pub(super) written: u64,
    pub(super) data: u64,
}

impl Writer {
    pub(super) fn new(places: Vec<Place>, stem: String) -> Self {
        Self { places, stem, buffer: Vec::new(), files: 0, written: 0, data: 0 }
    }

    pub(super) fn add(&mut self, bytes: &[u8]) -> Result<Extent> {
        let extent = Extent::of(self.file(self.files), self.buffer.len(), bytes);
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= FILE_SIZE {
            self.flush()?;
        }
        Ok(extent)
    }

    fn file(&self, number: u32) -> String {
        format!("{}-{number}", self.stem)
    }

    /// The file of data that was written last, if any was.
    pub(super) fn last_file(&self) -> Option<String> {
        self.files.checked_sub(1).map(|number| self.file(number))
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        if !self.buffer.is_empty() {
            let bytes = std::mem::take(&mut self.buffer);
            self.put(&self.file(self.files), bytes)?;
            self.files += 1;
        }
        Ok(())
    }

    pub(super) fn put(&mut self, file: &str, bytes: Vec<u8>) -> Result<()> {
        self.written += bytes.len() as u64;
        let copies = std::iter::repeat_n(bytes, self.places.len());
        self.places
            .iter()
            .zip(copies)
            .try_for_each(|(place, bytes)| place.storage.put(&place.path_of(file), bytes))
    }

    pub(super) fn publish(&mut self, metadata: &Metadata) -> Result<()> {
        self.flush()?;
        self.data = self.written;
        self.put(METADATA, metadata.to_bytes()?)
    }

    /// Frees the space that it took, as far as that can be done.
    pub(super) fn discard(self) {
        for place in self.places {
            place.remove().unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }
}

impl Extent {
    pub(super) fn of(file: String, offset: usize, bytes: &[u8]) -> Self {
        Self {
            file,
            offset: offset as u64,
            length: bytes.len() as u64,
            crc32: crc32fast::hash(bytes),
        }
    }
}
