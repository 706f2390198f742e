//! What checkpoints cost, and keyed state in RocksDB against Flink's.

use std::path::Path;

use streamgauge::Result;

use super::{Options, limit_row, lost_speed, median, run, speed_row};

const EACH_SECOND: [&str; 2] = ["--checkpoint-ms", "1000"];
/// In percent of throughput.
const COST_LIMIT: f64 = 5.0;
const PAUSE_LIMIT_MS: f64 = 50.0;
const ROCKSDB_TARGET: f64 = 2.0;

pub fn measure_costs(options: &Options, bench: &Path) -> Result<bool> {
    let (events, parallelism) = ((6 * options.events).to_string(), options.parallelism.to_string());
    let plain = ["alert", "--events", &events, "--warmup", "0", "--parallelism", &parallelism];
    let loss = lost_speed(options, bench, &plain, &[&plain[..], &EACH_SECOND].concat())?;
    let is_cheap = limit_row("checkpoints", "percent of throughput", loss, COST_LIMIT);

    let large = [&["pauses", "--parallelism", &parallelism], &EACH_SECOND[..]].concat();
    let reports =
        (0..options.rounds.min(3)).map(|_| run(bench, &large)).collect::<Result<Vec<_>>>()?;
    let phases =
        [("longest_pause_ms", "ms"), ("longest_pause_while_filling_ms", "ms, as keys are added")];
    let are_short = phases.map(|(field, figure)| {
        limit_row("pauses", figure, median(&reports, field).unwrap_or(f64::NAN), PAUSE_LIMIT_MS)
    });
    Ok(is_cheap && !are_short.contains(&false))
}

/// With the default memory all the keys are cached, so it also runs with too little for that.
pub fn compare_rocksdb(options: &Options, bench: &Path) -> Result<bool> {
    let bench = &bench.with_file_name("streamgauge-bench-features");
    let (events, parallelism) = ((options.events / 4).to_string(), options.parallelism.to_string());
    let sizes = ["--events", &events, "--parallelism", &parallelism];
    let args =
        [&["alert", "--set", "state.backend.type=rocksdb"], &sizes[..], &EACH_SECOND].concat();
    let (flink, ours) = options.in_turn(bench, &args)?;
    let cached = speed_row("alert, RocksDB", &flink, &ours, ROCKSDB_TARGET)?;

    let args = [&args[..], &["--set", "state.backend.rocksdb.memory.fixed-per-slot=8mb"]].concat();
    let ours = flink.iter().map(|_| run(bench, &args)).collect::<Result<Vec<_>>>()?;
    Ok(speed_row("alert, RocksDB, ours in 8 MB", &flink, &ours, ROCKSDB_TARGET)? && cached)
}
