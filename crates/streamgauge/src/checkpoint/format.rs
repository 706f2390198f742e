//! The file `_metadata`, which makes a folder a checkpoint. Its structs are the stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Result, Timestamp, codec};

pub(super) const METADATA: &str = "_metadata";
const MAGIC: &[u8; 8] = b"SGAUGECK";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Metadata {
    pub(super) id: u64,
    pub(super) job: String,
    /// A hash of the operators' names, uids and inputs.
    pub(super) plan: String,
    pub(super) key_groups: u16,
    /// Whether the sources read nothing after it.
    pub(super) is_last: bool,
    /// The savepoint that this line of checkpoints began from.
    pub(super) origin: Option<String>,
    /// In the order of the plan.
    pub(super) operators: Vec<SavedOperator>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedOperator {
    pub(super) name: String,
    pub(super) uid: Option<String>,
    pub(super) is_source: bool,
    pub(super) subtasks: Vec<SavedSubtask>,
    /// Those of a sink that had not been committed when the checkpoint was published.
    pub(super) transactions: Vec<ByteBuf>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SavedSubtask {
    pub(super) has_ended: bool,
    pub(super) lists: BTreeMap<String, Vec<ByteBuf>>,
    pub(super) accumulators: BTreeMap<String, ByteBuf>,
    pub(super) keyed: Option<SavedKeyed>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SavedKeyed {
    pub(crate) watermark: Timestamp,
    /// What the tags in its entries stand for.
    pub(crate) states: Vec<StateName>,
    /// The entries of each key group, in any number of pieces.
    pub(crate) chunks: Vec<(u16, Extent)>,
    /// Or else the files of a RocksDB database that holds them, each in pieces.
    pub(crate) files: BTreeMap<String, Vec<Extent>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateName {
    pub(crate) name: String,
    /// Such as `list with a time-to-live`.
    pub(crate) kind: String,
}

/// Some bytes of a file, whose path is relative to the checkpoint's folder.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(super) file: String,
    pub(super) offset: u64,
    pub(super) length: u64,
    pub(super) crc32: u32,
}

impl SavedKeyed {
    pub(super) fn extents(&self) -> impl Iterator<Item = &Extent> {
        self.chunks.iter().map(|(_, extent)| extent).chain(self.files.values().flatten())
    }
}

impl SavedSubtask {
    pub(super) fn size(&self) -> u64 {
        let inline = self.lists.values().flatten().chain(self.accumulators.values());
        let extents = self.keyed.iter().flat_map(SavedKeyed::extents);
        inline.map(|bytes| bytes.len() as u64).chain(extents.map(|extent| extent.length)).sum()
    }
}

impl SavedOperator {
    pub(super) fn has_ended(&self) -> bool {
        self.subtasks.iter().all(|subtask| subtask.has_ended)
    }

    pub(super) fn has_state(&self) -> bool {
        !self.transactions.is_empty()
            || (self.is_source && self.has_ended())
            || self.subtasks.iter().any(|subtask| subtask.size() > 0)
    }
}

impl Metadata {
    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        codec::encode(self, &mut bytes)?;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let checked = bytes
            .split_last_chunk()
            .filter(|(all, crc)| crc32fast::hash(all).to_le_bytes() == **crc);
        match checked.and_then(|(all, _)| all.strip_prefix(MAGIC)?.split_first_chunk()) {
            Some((&version, body)) if u32::from_le_bytes(version) == VERSION => codec::decode(body),
            Some((&version, _)) => {
                let version = u32::from_le_bytes(version);
                Err(format!("it has format version {version}, and this release reads {VERSION}")
                    .into())
            }
            None if bytes.starts_with(b"\x49\x60\x67\x2d") => {
                Err("it is Flink's, which cannot be read".into())
            }
            None => Err("it is damaged".into()),
        }
    }

    pub(super) fn extents(&self) -> impl Iterator<Item = &Extent> {
        let subtasks = self.operators.iter().flat_map(|operator| &operator.subtasks);
        subtasks.flat_map(|subtask| &subtask.keyed).flat_map(SavedKeyed::extents)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.operators.iter().all(SavedOperator::has_ended)
    }
}
