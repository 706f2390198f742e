//! Storage in a file system.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::Storage;
use crate::durable::{create_folder, sync_folder};
use crate::{Error, Result};

pub(super) struct Folder {
    root: PathBuf,
    lock: Mutex<Option<File>>,
}

impl Folder {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, lock: Mutex::new(None) }
    }

    fn at<T>(
        &self,
        verb: &str,
        path: &str,
        work: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<T> {
        let path = self.root.join(path);
        work(&path).map_err(|error| {
            Error::from(error).context(format!("cannot {verb} {}", path.display()))
        })
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

impl Storage for Folder {
    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.at("write", path, |path| {
            let (folder, partial) =
                (path.parent().unwrap_or(path), path.with_added_extension("partial"));
            create_folder(folder)?;
            let mut file = File::create(&partial)?;
            file.write_all(&bytes)?;
            file.sync_data()?;
            fs::rename(partial, path)?;
            sync_folder(folder)
        })
    }

    fn get(&self, path: &str, range: Option<Range<u64>>) -> Result<Option<Vec<u8>>> {
        self.at("read", path, |path| {
            let Some(mut file) = unless_missing(File::open(path))? else { return Ok(None) };
            let (range, mut bytes) = (range.unwrap_or(0..u64::MAX), Vec::new());
            file.seek(SeekFrom::Start(range.start))?;
            file.take(range.end - range.start).read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.at("list", folder, |folder| {
            let entries = unless_missing(fs::read_dir(folder))?.into_iter().flatten();
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
        })
    }

    fn remove(&self, path: &str) -> Result<()> {
        self.at("remove", path, |path| {
            unless_missing(if path.is_dir() {
                fs::remove_dir_all(path)
            } else {
                fs::remove_file(path)
            })
            .map(drop)
        })
    }

    fn lock(&self) -> Result<bool> {
        self.at("lock", "lock", |path| {
            create_folder(&self.root)?;
            let file = File::options().create(true).append(true).open(path)?;
            match file.try_lock() {
                Ok(()) => *self.lock.lock() = Some(file),
                Err(TryLockError::WouldBlock) => return Ok(false),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            Ok(true)
        })
    }

    /// A child process that is being started holds a copy of the descriptor, so closing is not enough.
    fn unlock(&self) {
        self.lock.lock().take().map(|file| file.unlock());
    }
}
