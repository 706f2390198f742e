//! The files that a log has been rotated into, and how each is known again under another name.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};

/// A file is known by so many of its first bytes.
pub(super) const KNOWN_BY: usize = 4096;
/// So many earlier generations are known not to be new.
pub(super) const REMEMBERED: usize = 16;
const PACKED: &str = ".gz";

/// Of the beginning of a file, unpacked.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    length: usize,
    checksum: u32,
}

impl Fingerprint {
    pub(super) fn of(beginning: &[u8]) -> Self {
        Self { length: beginning.len(), checksum: crc32fast::hash(beginning) }
    }

    pub(super) fn length(self) -> usize {
        self.length
    }
}

/// The log itself, or a file that was the log. It is held open, since it may be renamed at any time.
pub(super) struct Generation {
    pub(super) path: PathBuf,
    pub(super) file: File,
    pub(super) inode: u64,
    pub(super) modified: SystemTime,
    pub(super) is_empty: bool,
}

impl Generation {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe would wait for its writer.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("only a file can be followed"));
        }
        let file = File::open(path)?;
        let found = file.metadata()?;
        let (inode, modified, is_empty) = (found.ino(), found.modified()?, found.len() == 0);
        Ok(Self { path: path.into(), file, inode, modified, is_empty })
    }

    /// Those that are beside `log`, the oldest first: all that were written from `since` on, and the
    /// last few before. A folder may have more than a process can hold open.
    pub(super) fn rotated(log: &Path, since: SystemTime) -> io::Result<Vec<Self>> {
        let folder = log.parent().filter(|folder| folder != &"").unwrap_or(Path::new("."));
        let (name, mut all) = (log.file_name().unwrap_or_default().to_string_lossy(), Vec::new());
        for entry in fs::read_dir(folder)? {
            let other = entry?.file_name().to_string_lossy().into_owned();
            // While both are there, the packed one is still being written.
            let is_half_packed =
                other.strip_suffix(PACKED).is_some_and(|plain| folder.join(plain).exists());
            if is_rotation_of(&name, &other)
                && !is_half_packed
                && let path = log.with_file_name(other)
                && let Some(found) = fs::metadata(&path).ok().filter(fs::Metadata::is_file)
            {
                all.push((found.modified()?, path));
            }
        }
        all.sort();
        let first =
            all.partition_point(|(modified, _)| *modified < since).saturating_sub(REMEMBERED);
        let opened = all[first..].iter().filter_map(|(modified, path)| match Self::open(path) {
            Err(error) if *modified < since || error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(
                opened.map_err(|error| io::Error::other(format!("{}: {error}", path.display()))),
            ),
        });
        opened.collect()
    }

    pub(super) fn is_packed(&self) -> bool {
        self.path.as_os_str().as_encoded_bytes().ends_with(PACKED.as_bytes())
    }

    /// From its start. A reader that was made before is of no more use.
    pub(super) fn text(&self) -> io::Result<Box<dyn Read>> {
        let mut file = self.file.try_clone()?;
        io::Seek::rewind(&mut file)?;
        Ok(if self.is_packed() { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
    }

    pub(super) fn fingerprint(&self, most: usize) -> io::Result<Fingerprint> {
        let mut beginning = Vec::new();
        self.text()?.take(most as u64).read_to_end(&mut beginning)?;
        Ok(Fingerprint::of(&beginning))
    }

    pub(super) fn begins_with(&self, wanted: Fingerprint) -> bool {
        self.fingerprint(wanted.length).is_ok_and(|found| found == wanted)
    }
}

/// Whether `other` is `log` with a number or a date after its name or its stem, and perhaps packed.
pub(super) fn is_rotation_of(log: &str, other: &str) -> bool {
    let other = other.strip_suffix(PACKED).unwrap_or(other);
    let (stem, extension) = log.split_at(log.rfind('.').unwrap_or(log.len()));
    let is_mark = |mark: &str, shortest: usize| {
        mark.starts_with(['.', '-', '_'])
            && mark.chars().filter(char::is_ascii_digit).count() >= shortest
            && mark.chars().all(|one| one.is_ascii_digit() || "._-T:".contains(one))
    };
    let within = other.strip_prefix(stem).and_then(|rest| rest.strip_suffix(extension));
    // `app-2.log` is more often the log of a second `app`.
    other.strip_prefix(log).is_some_and(|mark| is_mark(mark, 1))
        || within.is_some_and(|mark| is_mark(mark, if mark.starts_with('.') { 1 } else { 8 }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotations_are_told_from_other_logs() {
        let rotations = "app.log.1 app.log.12.gz app.log-20270102 app.log.2027-01-02 app.1.log
            app-2027-01-02T03-04-05.000.log.gz";
        assert!(rotations.split_whitespace().all(|name| is_rotation_of("app.log", name)));
        let others =
            "app.log app.log.gz app.log.lock app-2.log app-errors.log app2.log other.log.1";
        assert!(!others.split(' ').any(|name| is_rotation_of("app.log", name)));
    }
}
