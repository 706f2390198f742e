//! Storage in a file system.
//!
//! A network file system takes the lock from an owner that is cut off, and does not tell it. So all
//! that an owner writes or removes passes through a desk, which is a folder that the next owner takes
//! away.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::Storage;
use crate::durable::{create_folder, sync_folder};
use crate::{Error, Result};

const LOCK: &str = "lock";
const DESK: &str = "writing-";

pub(super) struct Folder {
    root: PathBuf,
    /// With the desk.
    lock: Mutex<Option<(File, PathBuf)>>,
}

impl Folder {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, lock: Mutex::new(None) }
    }

    /// `None` unless it is locked. If the whole folder has been removed, it is made and locked again.
    fn on_desk(&self, name: &str) -> Result<Option<PathBuf>> {
        let desk = || self.lock.lock().as_ref().map(|(_, desk)| desk.clone());
        if desk().is_some_and(|desk| matches!(desk.try_exists(), Ok(false)))
            && (self.root.join(LOCK).exists() || !self.lock()?)
        {
            return Err(Error::refusal("another job has taken over the checkpoints"));
        }
        Ok(desk().map(|desk| desk.join(name)))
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

fn remove(path: &Path) -> io::Result<()> {
    unless_missing(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) })
        .map(drop)
}

impl Storage for Folder {
    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let on_desk = self.on_desk("file.partial")?;
        self.at("write", path, |path| {
            let folder = path.parent().unwrap_or(path);
            let partial = on_desk.unwrap_or_else(|| path.with_added_extension("partial"));
            create_folder(folder)?;
            let mut file = File::create(&partial)?;
            // The disk may be full, and need the room.
            file.write_all(&bytes).inspect_err(|_| drop(fs::remove_file(&partial)))?;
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
        let on_desk = self.on_desk("removed")?;
        self.at("remove", path, |path| {
            let Some(on_desk) = on_desk else { return remove(path) };
            remove(&on_desk)?;
            unless_missing(fs::rename(path, &on_desk))?;
            remove(&on_desk)
        })
    }

    fn lock(&self) -> Result<bool> {
        self.at("lock", LOCK, |path| {
            create_folder(&self.root)?;
            let file = File::options().create(true).append(true).open(path)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(false),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            for entry in fs::read_dir(&self.root)? {
                let entry = entry?;
                if entry.file_name().to_string_lossy().starts_with(DESK) {
                    remove(&entry.path())?;
                }
            }
            let desk = self.root.join(format!("{DESK}{:016x}", fastrand::Rng::new().u64(..)));
            fs::create_dir(&desk)?;
            *self.lock.lock() = Some((file, desk));
            Ok(true)
        })
    }

    /// A child process that is being started holds a copy of the descriptor, so closing is not enough.
    fn unlock(&self) {
        if let Some((file, desk)) = self.lock.lock().take() {
            let _ = (remove(&desk), file.unlock());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_that_has_lost_its_lock_can_neither_write_nor_remove() {
        let root = tempfile::tempdir().unwrap();
        let [old, new] = [(); 2].map(|()| Folder::new(root.path().into()));
        assert!(old.lock().unwrap() && !new.lock().unwrap());
        old.lock.lock().as_ref().unwrap().0.unlock().unwrap();
        assert!(new.lock().unwrap());
        new.put("chk-1/_metadata", b"new".into()).unwrap();
        assert!(old.put("chk-1/_metadata", b"old".into()).unwrap_err().is_refusal());
        assert!(old.remove("chk-1").unwrap_err().is_refusal());
        assert_eq!(new.get("chk-1/_metadata", None).unwrap().unwrap(), b"new");

        fs::remove_dir_all(&root).unwrap();
        new.put("chk-2/_metadata", b"again".into()).unwrap();
        assert!(old.remove("chk-2").unwrap_err().is_refusal());
    }
}
