//! One RocksDB database for each subtask of a keyed operator.
//!
//! It has no write-ahead log, and is never opened again: only checkpoints outlast a job.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use rocksdb::checkpoint::Checkpoint;
use rocksdb::statistics::{StatsLevel, Ticker};
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, Options, WriteBatch, WriteBufferManager,
};

use super::{DatabaseCopy, EachEntry, METRICS, Scratch};
use crate::runtime::Job;
use crate::{Error, Result, RuntimeContext};

/// Each is a gauge `rocksdb.<name>` in the group of the column family, if its key is set.
const PROPERTIES: [&str; 33] = [
    "num-immutable-mem-table",
    "mem-table-flush-pending",
    "compaction-pending",
    "background-errors",
    "cur-size-active-mem-table",
    "cur-size-all-mem-tables",
    "size-all-mem-tables",
    "num-entries-active-mem-table",
    "num-entries-imm-mem-tables",
    "num-deletes-active-mem-table",
    "num-deletes-imm-mem-tables",
    "estimate-num-keys",
    "estimate-table-readers-mem",
    "num-snapshots",
    "num-live-versions",
    "estimate-live-data-size",
    "total-sst-files-size",
    "live-sst-files-size",
    "estimate-pending-compaction-bytes",
    "num-running-compactions",
    "num-running-flushes",
    "actual-delayed-write-rate",
    "is-write-stopped",
    "block-cache-capacity",
    "block-cache-usage",
    "block-cache-pinned-usage",
    "num-files-at-level0",
    "num-files-at-level1",
    "num-files-at-level2",
    "num-files-at-level3",
    "num-files-at-level4",
    "num-files-at-level5",
    "num-files-at-level6",
];
/// One key turns on all the levels.
const LEVELS: &str = "num-files-at-level";
const FAMILY_AS_VARIABLE: &str = "column-family-as-variable";

/// The key of each, and its name in the operator's own group.
const TICKERS: [(&str, &str, Ticker); 11] = [
    ("block-cache-hit", "block_cache_hit", Ticker::BlockCacheHit),
    ("block-cache-miss", "block_cache_miss", Ticker::BlockCacheMiss),
    ("bloom-filter-useful", "bloom_filter_useful", Ticker::BloomFilterUseful),
    ("bloom-filter-full-positive", "bloom_filter_full_positive", Ticker::BloomFilterFullPositive),
    (
        "bloom-filter-full-true-positive",
        "bloom_filter_full_true_positive",
        Ticker::BloomFilterFullTruePositive,
    ),
    ("bytes-read", "bytes_read", Ticker::BytesRead),
    ("iter-bytes-read", "iter_bytes_read", Ticker::IterBytesRead),
    ("bytes-written", "bytes_written", Ticker::BytesWritten),
    ("compaction-read-bytes", "compact_read_bytes", Ticker::CompactReadBytes),
    ("compaction-write-bytes", "compact_write_bytes", Ticker::CompactWriteBytes),
    ("stall-micros", "stall_micros", Ticker::StallMicros),
];

/// Writes go to the database together once they are this many bytes.
const BATCH: usize = 256 << 10;

pub(super) fn has_metric(name: &str) -> bool {
    PROPERTIES.contains(&name)
        || [LEVELS, FAMILY_AS_VARIABLE].contains(&name)
        || TICKERS.iter().any(|ticker| ticker.0 == name)
}

/// The folder goes after the database has closed.
struct Open {
    db: DB,
    options: Options,
    _folder: Scratch,
}

pub(crate) struct Database {
    open: Arc<Open>,
    name: String,
    batch: WriteBatch,
    job: Arc<Job>,
}

fn failed(error: rocksdb::Error) -> Error {
    Error::from(error).context("RocksDB")
}

impl Database {
    /// Blocks, indexes, filters and write buffers all count towards `memory`.
    pub(crate) fn open(ctx: &RuntimeContext, memory: usize) -> Result<Self> {
        let (cache, mut options, mut tables) =
            (Cache::new_lru_cache(memory), Options::default(), BlockBasedOptions::default());
        tables.set_block_cache(&cache);
        tables.set_cache_index_and_filter_blocks(true);
        tables.set_pin_l0_filter_and_index_blocks_in_cache(true);
        // A key that is new is looked for too. In partitions, a large filter need not be read whole.
        tables.set_bloom_filter(10.0, false);
        tables.set_index_type(rocksdb::BlockBasedIndexType::TwoLevelIndexSearch);
        tables.set_partition_filters(true);
        options.set_block_based_table_factory(&tables);
        options.set_write_buffer_manager(&WriteBufferManager::new_write_buffer_manager_with_cache(
            memory / 2,
            false,
            cache,
        ));
        options.set_write_buffer_size(memory / 4);
        options.set_compression_type(DBCompressionType::Lz4);
        options.set_avoid_unnecessary_blocking_io(true);
        options.set_max_open_files(256);
        options.create_if_missing(true);
        let is_on = |name: &str| ctx.config().flag(&[METRICS, name].concat()) == Ok(Some(true));
        if TICKERS.iter().any(|ticker| is_on(ticker.0)) {
            options.enable_statistics();
            options.set_statistics_level(StatsLevel::ExceptHistogramOrTimers);
        }
        let folder = Scratch::new(&ctx.job.settings.backend)?;
        let open = Arc::new(Open {
            db: DB::open(&options, folder.path()).map_err(failed)?,
            options,
            _folder: folder,
        });
        register(&open, ctx, is_on);
        let name = format!("{:016x}", fastrand::Rng::new().u64(..));
        Ok(Self { open, name, batch: WriteBatch::default(), job: Arc::clone(&ctx.job) })
    }

    /// Gives `take` the key's value, and says whether there is one. Unflushed writes do not show.
    pub(crate) fn get(&self, key: &[u8], take: impl FnOnce(&[u8]) -> Result<()>) -> Result<bool> {
        let value = self.open.db.get_pinned(key).map_err(failed)?;
        value.map_or(Ok(false), |value| take(&value).map(|()| true))
    }

    /// Without a value, it deletes the key.
    pub(crate) fn write(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        match value {
            Some(value) => self.batch.put(key, value),
            None => self.batch.delete(key),
        }
        if self.batch.size_in_bytes() < BATCH { Ok(()) } else { self.flush() }
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.open.db.write_without_wal(std::mem::take(&mut self.batch)).map_err(failed)
    }

    /// It writes out what is in memory, and links to the files that are there.
    pub(crate) fn copy(&self) -> Result<DatabaseCopy> {
        let folder = Scratch::new(&self.job.settings.backend)?;
        Checkpoint::new(&self.open.db)
            .and_then(|copy| copy.create_checkpoint(folder.path()))
            .map_err(failed)?;
        Ok(DatabaseCopy { folder, database: self.name.clone() })
    }
}

fn register(open: &Arc<Open>, ctx: &RuntimeContext, is_on: impl Fn(&str) -> bool) {
    let operator = ctx.built_in();
    let family = match is_on(FAMILY_AS_VARIABLE) {
        true => operator.add_label("column_family", rocksdb::DEFAULT_COLUMN_FAMILY_NAME),
        false => operator.add_group(rocksdb::DEFAULT_COLUMN_FAMILY_NAME),
    };
    for name in PROPERTIES
        .into_iter()
        .filter(|name| is_on(name) || (name.starts_with(LEVELS) && is_on(LEVELS)))
    {
        let (open, property) = (Arc::downgrade(open), format!("rocksdb.{name}"));
        family.gauge_fn(&property.clone(), move || {
            open.upgrade()?.db.property_value(&property).ok()??.parse::<u64>().ok()
        });
    }
    // Diagnosis needs these, whatever the settings.
    let always = [
        ("compactionPendingBytes", &["estimate-pending-compaction-bytes"][..], u64::MAX),
        ("isWriteStalled", &["is-write-stopped", "actual-delayed-write-rate"], 1),
    ];
    for (name, properties, most) in always {
        let open = Arc::downgrade(open);
        operator.gauge_fn(name, move || {
            let read = |property| {
                open.upgrade()?.db.property_int_value(&format!("rocksdb.{property}")).ok()?
            };
            properties.iter().map(read).sum::<Option<u64>>().map(|sum| sum.min(most))
        });
    }
    for (_, name, ticker) in TICKERS.into_iter().filter(|ticker| is_on(ticker.0)) {
        let open = Arc::downgrade(open);
        operator.gauge_fn(&format!("rocksdb.{name}"), move || {
            Some(open.upgrade()?.options.get_ticker_count(ticker))
        });
    }
}

pub(super) fn scan(folder: &Path, groups: RangeInclusive<u16>, each: EachEntry<'_>) -> Result<()> {
    let mut options = Options::default();
    options.set_max_open_files(256);
    let db = DB::open_for_read_only(&options, folder, false).map_err(failed)?;
    let mut entries = db.raw_iterator();
    entries.seek(groups.start().to_be_bytes());
    while let Some((key, value)) = entries.item()
        && let Some((&group, key)) = key.split_first_chunk()
        && groups.contains(&u16::from_be_bytes(group))
    {
        each(u16::from_be_bytes(group), key, value)?;
        entries.next();
    }
    entries.status().map_err(failed)
}
