//! RocksDB: its settings, and its files on local disk.

#[cfg_attr(not(feature = "rocksdb"), path = "absent.rs")]
mod rocks;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use streamgauge_metrics::{Config, ConfigError};
use tempfile::TempDir;

pub(super) use self::rocks::Database;
use crate::checkpoint::{Extent, Place, spelling};
use crate::{Error, Result};

const TYPE: [&str; 2] = ["state.backend.type", "state.backend"];
const LOCAL_FOLDER: &str = "state.backend.rocksdb.localdir";
const MEMORY: &str = "state.backend.rocksdb.memory.fixed-per-slot";
const METRICS: &str = "state.backend.rocksdb.metrics.";
const NOT_BUILT: &str = "this build has no RocksDB; build it with the cargo feature rocksdb";

/// Where keyed state is kept.
pub(crate) struct Backend {
    pub(super) rocksdb: Option<RocksSettings>,
    local_folder: PathBuf,
}

pub(super) struct RocksSettings {
    /// In bytes, for all the keyed operators of one worker.
    pub(super) memory_per_slot: usize,
}

/// In Flink's spellings, such as `512 mb` or `2g`.
fn parse_bytes(text: &str) -> Option<usize> {
    let text = text.to_ascii_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let units = [
        ["b", "bytes", ""],
        ["k", "kb", "kibibytes"],
        ["m", "mb", "mebibytes"],
        ["g", "gb", "gibibytes"],
        ["t", "tb", "tebibytes"],
    ];
    number
        .parse::<usize>()
        .ok()?
        .checked_mul(1 << (10 * units.iter().position(|names| names.contains(&unit.trim()))?))
}

impl Backend {
    pub(crate) const KEYS: [&str; 4] = [TYPE[0], TYPE[1], LOCAL_FOLDER, MEMORY];

    pub(crate) fn name(&self) -> &'static str {
        if self.rocksdb.is_some() { "rocksdb" } else { "hashmap" }
    }

    pub(crate) fn reads(key: &str) -> bool {
        key.strip_prefix(METRICS).is_some_and(rocks::has_metric)
    }

    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let key = spelling(config, TYPE);
        let on_disk = config.read(key, "hashmap or rocksdb", |name| {
            match name.to_ascii_lowercase().as_str() {
                "hashmap" | "filesystem" | "jobmanager" => Some(false),
                "rocksdb" | "forst" => Some(true),
                _ => None,
            }
        });
        let on_disk = on_disk?.unwrap_or(false);
        if on_disk && !cfg!(feature = "rocksdb") {
            return Err(ConfigError::new(key, NOT_BUILT));
        }
        config
            .iter()
            .filter(|(key, _)| Self::reads(key))
            .try_for_each(|(key, _)| config.flag(key).map(drop))?;
        let memory = config.read(MEMORY, "a size of 1 mb or more", |text| {
            parse_bytes(text).filter(|&bytes| bytes >= 1 << 20)
        })?;
        let local_folder =
            config.list(LOCAL_FOLDER).and_then(|folders| folders.first().map(PathBuf::from));
        Ok(Self {
            rocksdb: on_disk
                .then_some(RocksSettings { memory_per_slot: memory.unwrap_or(512 << 20) }),
            local_folder: local_folder.unwrap_or_else(std::env::temp_dir),
        })
    }
}

/// A folder that is removed with this or, if the process is killed, by the next to make one.
pub(crate) struct Scratch {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    const PREFIX: &str = "streamgauge-rocksdb-";

    fn new(backend: &Backend) -> Result<Self> {
        let within = &backend.local_folder;
        Self::within(within).map_err(|error| {
            Error::from(error).context(format!("cannot make a folder in {}", within.display()))
        })
    }

    fn within(parent: &Path) -> std::io::Result<Self> {
        fs::create_dir_all(parent)?;
        for other in fs::read_dir(parent)?.flatten() {
            let is_ours = other.file_name().to_string_lossy().starts_with(Self::PREFIX);
            if is_ours
                && File::open(other.path().join("in-use")).is_ok_and(|lock| lock.try_lock().is_ok())
            {
                let _ = fs::remove_dir_all(other.path());
            }
        }
        let folder = TempDir::with_prefix_in(Self::PREFIX, parent)?;
        // It is locked before it has the name by which others know it.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(folder.path().join("in-use"))?, folder })
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.folder.path().join("db")
    }
}

/// The files of a database as it was at one moment.
pub(crate) struct DatabaseCopy {
    pub(crate) folder: Scratch,
    /// Two copies with the same name have the same content in any `.sst` file that both have.
    pub(crate) database: String,
}

impl DatabaseCopy {
    pub(super) fn fetch(
        backend: &Backend,
        place: &Place,
        files: &BTreeMap<String, Vec<Extent>>,
    ) -> Result<Self> {
        let folder = Scratch::new(backend)?;
        fs::create_dir(folder.path())?;
        for (name, extents) in files {
            let mut file =
                File::create(folder.path().join(Path::new(name).file_name().unwrap_or_default()))?;
            extents
                .iter()
                .try_for_each(|extent| Result::<()>::Ok(file.write_all(&place.read(extent)?)?))?;
        }
        Ok(Self { folder, database: String::new() })
    }

    /// Gives the entries of these key groups to `take`, many at a time.
    pub(crate) fn scan(
        &self,
        groups: RangeInclusive<u16>,
        take: &mut dyn FnMut(u16, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut current, mut entries) = (*groups.start(), Vec::new());
        rocks::scan(&self.folder.path(), groups, &mut |group, key, value| {
            if !entries.is_empty() && (group != current || entries.len() >= 1 << 20) {
                take(current, &entries)?;
                entries.clear();
            }
            current = group;
            entries.extend_from_slice(key);
            entries.extend_from_slice(value);
            Ok(())
        })?;
        if entries.is_empty() { Ok(()) } else { take(current, &entries) }
    }
}

/// Takes an entry's key group, its key, and the rest of it.
type EachEntry<'a> = &'a mut dyn FnMut(u16, &[u8], &[u8]) -> Result<()>;
