//! What has no peer, at a usual size and at ten times that.

use std::path::Path;

use streamgauge::Result;

use super::drains::Drains;
use super::{Options, median, run, verdict};

/// Ten times the size may take this many times as long, since it no longer fits the caches.
const MOST_GROWTH: f64 = 20.0;
/// The growth of anything shorter is noise.
const SHORTEST_MS: f64 = 2.0;

pub fn measure(options: &Options, bench: &Path) -> Result<bool> {
    println!("\n| Growth | Size | ms | At ten times that | Target |\n|---|---|---|---|---|");
    let (drains, parallelism) = (Drains::start()?, options.parallelism.to_string());
    let reporting = ["reports"].into_iter().chain(drains.args.iter().map(String::as_str));
    let workloads = [
        (vec!["restore", "--parallelism", &parallelism], "--keys", 1_000_000, "keys"),
        (reporting.collect(), "--events", 10_000, "counters"),
        (
            vec!["pages", "--seconds", "5", "--checkpoint-ms", "1000"],
            "--parallelism",
            2,
            "subtasks",
        ),
    ];
    let mut all_met = true;
    for (args, flag, size, unit) in workloads {
        let at = |size: u64| {
            let round = |_| run(bench, &[&args[..], &[flag, &size.to_string()]].concat());
            (0..options.rounds.min(3)).map(round).collect::<Result<Vec<_>>>()
        };
        let (usual, large) = (at(size)?, at(10 * size)?);
        for name in usual[0]["ms"].as_object().ok_or("a workload gave no times")?.keys() {
            let [usual, large] = [&usual, &large]
                .map(|reports| median(reports, &format!("ms/{name}")).unwrap_or(f64::NAN));
            let met = large < MOST_GROWTH * usual.max(SHORTEST_MS);
            all_met &= met;
            println!(
                "| {name} | {size} {unit} | {usual:.0} | {large:.0} | under {MOST_GROWTH}x, {} |",
                verdict(met)
            );
        }
    }
    Ok(all_met)
}
