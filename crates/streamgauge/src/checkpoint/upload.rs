//! Stores the files of a database. Those that never change are stored once, for all checkpoints.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;

use super::archive::shared_file;
use super::format::Extent;
use super::writer::{FILE_SIZE, Writer};
use crate::Result;
use crate::state::DatabaseCopy;

/// By the name of their database and their own.
type Stored = HashMap<String, Vec<Extent>>;

#[derive(Default)]
pub(super) struct Uploads {
    /// What the latest checkpoint refers to, and so what is sure to be there.
    published: Stored,
    pending: Stored,
}

impl Uploads {
    pub(super) fn add(
        &mut self,
        copy: &DatabaseCopy,
        writer: &mut Writer,
    ) -> Result<BTreeMap<String, Vec<Extent>>> {
        let mut files = BTreeMap::new();
        for entry in std::fs::read_dir(copy.folder.path())? {
            let (path, name) = entry
                .map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
            let (unique, is_shared) = (format!("{}-{name}", copy.database), name.ends_with(".sst"));
            let mut extents = self.published.get(&unique).cloned().unwrap_or_default();
            let mut file = extents.is_empty().then(|| File::open(path)).transpose()?;
            while let Some(reader) = &mut file {
                let mut bytes = Vec::new();
                if reader.take(FILE_SIZE as u64).read_to_end(&mut bytes)? == 0 {
                    break;
                }
                extents.push(if is_shared {
                    let extent =
                        Extent::of(shared_file(&format!("{unique}.{}", extents.len())), 0, &bytes);
                    writer.put(&extent.file, bytes).map(|()| extent)?
                } else {
                    writer.add(&bytes)?
                });
            }
            if is_shared {
                self.pending.insert(unique, extents.clone());
            }
            files.insert(name, extents);
        }
        Ok(files)
    }

    pub(super) fn end_checkpoint(&mut self, was_published: bool) {
        let pending = std::mem::take(&mut self.pending);
        if was_published {
            self.published = pending;
        }
    }
}
