//! A job's folder of checkpoints, which it has to itself while it runs.

use std::collections::HashSet;
use std::sync::Arc;

use super::Storage;
use super::format::{Extent, METADATA, Metadata};
use super::storage::Location;
use crate::{Error, Result};

/// The folder, beside the checkpoints, of the files that several of them may refer to.
const SHARED: &str = "shared";

/// Begins the name of a file that shows followers that they see the leader's folder. Each attempt
/// has another, since a network file system may remember that a name was missing.
const SIGN: &str = "attempt-";

/// How a checkpoint refers to a file in that folder.
pub(super) fn shared_file(name: &str) -> String {
    format!("../{SHARED}/{name}")
}

/// One checkpoint or savepoint: a folder within some storage.
#[derive(Clone)]
pub(crate) struct Place {
    pub(super) storage: Arc<dyn Storage>,
    pub(super) name: String,
    pub(super) location: Location,
}

impl Place {
    pub(super) fn at(location: &Location) -> Result<Self> {
        let (above, name) =
            location.split().ok_or_else(|| format!("{location} is no checkpoint"))?;
        Ok(Self { storage: above.open()?, name, location: location.clone() })
    }

    pub(super) fn path_of(&self, file: &str) -> String {
        file.strip_prefix("../").map_or_else(|| format!("{}/{file}", self.name), String::from)
    }

    /// `None` if it was never published.
    pub(super) fn metadata(&self) -> Result<Option<Metadata>> {
        let bytes = self.storage.get(&self.path_of(METADATA), None)?;
        let unreadable = |error| {
            Error::refusal(format!("cannot read {}: {error}", self.location.join(METADATA)))
        };
        bytes.map(|bytes| Metadata::from_bytes(&bytes).map_err(unreadable)).transpose()
    }

    pub(crate) fn read(&self, extent: &Extent) -> Result<Vec<u8>> {
        let Extent { file, offset, length, crc32 } = extent;
        let flaw = match self.storage.get(&self.path_of(file), Some(*offset..offset + length))? {
            Some(bytes) if bytes.len() as u64 == *length && crc32fast::hash(&bytes) == *crc32 => {
                return Ok(bytes);
            }
            Some(_) => "damaged",
            None => "missing",
        };
        Err(Error::refusal(format!("{} is {flaw}", self.location.join(file))))
    }

    /// It stops being a checkpoint before any of its data goes.
    pub(super) fn remove(&self) -> Result<()> {
        self.storage.remove(&self.path_of(METADATA))?;
        self.storage.remove(&self.name)
    }
}

pub(crate) struct Archive {
    storage: Arc<dyn Storage>,
    location: Location,
}

impl Archive {
    pub(super) fn open(location: &Location) -> Result<Self> {
        let storage = location.open()?;
        if !storage.lock()? {
            return Err(format!("another job is running with its checkpoints in {location}").into());
        }
        Ok(Self { storage, location: location.clone() })
    }

    /// For a follower, which only adds to the checkpoints that the leader begins.
    pub(super) fn visit(location: &Location, attempt: u64) -> Result<Self> {
        let storage = location.open()?;
        if storage.get(&format!("{SIGN}{attempt:016x}"), None)?.is_none() {
            return Err(Error::refusal(format_args!(
                "{location} is not the folder that process 0 has there; all processes must share it"
            )));
        }
        Ok(Self { storage, location: location.clone() })
    }

    pub(super) fn leave_sign(&self, attempt: u64) -> Result<()> {
        let names = self.storage.list("")?;
        names
            .iter()
            .filter(|name| name.starts_with(SIGN))
            .try_for_each(|old| self.storage.remove(old))?;
        self.storage.put(&format!("{SIGN}{attempt:016x}"), b"\n".into())
    }

    pub(super) fn place(&self, id: u64) -> Place {
        let name = format!("chk-{id}");
        Place { storage: Arc::clone(&self.storage), location: self.location.join(&name), name }
    }

    /// Of the checkpoints that were ever begun and are still there, the newest first.
    pub(super) fn ids(&self) -> Result<Vec<u64>> {
        let names = self.storage.list("")?;
        let mut ids =
            Vec::from_iter(names.iter().filter_map(|name| name.strip_prefix("chk-")?.parse().ok()));
        ids.sort_unstable_by(|a, b| u64::cmp(b, a));
        Ok(ids)
    }

    /// A damaged one is an error: an older one would repeat output that has been committed.
    pub(super) fn latest(&self) -> Result<Option<(Place, Metadata)>> {
        let published =
            |id| self.place(id).metadata().map(|found| Some((self.place(id), found?))).transpose();
        self.ids()?.into_iter().find_map(published).transpose()
    }

    /// Removes all but the newest `retained` checkpoints, and what only the others needed. The
    /// oldest goes first, so that none becomes the latest if this is cut short.
    pub(super) fn prune(&self, retained: usize) -> Result<()> {
        let shared = self.storage.list(SHARED)?;
        let (mut kept, mut needed, mut obsolete) = (0, HashSet::new(), Vec::new());
        for place in self.ids()?.into_iter().map(|id| self.place(id)) {
            match (kept < retained).then(|| place.metadata()).transpose()?.flatten() {
                Some(metadata) => {
                    needed.extend(metadata.extents().map(|extent| extent.file.clone()));
                    kept += 1;
                }
                None => obsolete.push(place),
            }
        }
        obsolete.iter().rev().try_for_each(Place::remove)?;
        let mut unneeded = shared.iter().filter(|name| !needed.contains(&shared_file(name)));
        unneeded.try_for_each(|name| self.storage.remove(&format!("{SHARED}/{name}")))
    }
}

/// A restored checkpoint shares the storage, and lasts as long as anybody holds the job's handle.
impl Drop for Archive {
    fn drop(&mut self) {
        self.storage.unlock();
    }
}
