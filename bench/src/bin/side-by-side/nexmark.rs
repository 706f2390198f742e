//! Nexmark's queries against Flink's DataStream API.

use std::path::Path;

use streamgauge::Result;

use super::{Options, median, run, speed_row, verdict};

const QUERIES: [&str; 8] = ["0", "1", "2", "3", "5", "7", "8", "11"];
const EACH_TARGET: f64 = 2.0;
const MEAN_TARGET: f64 = 5.0;

pub fn compare(options: &Options, bench: &Path) -> Result<bool> {
    println!(
        "\n| Nexmark | Flink, M events/s | Streamgauge | Ratio | Target |\n|---|---|---|---|---|"
    );
    let (events, parallelism) = ((options.events / 4).to_string(), options.parallelism.to_string());
    let input = format!("{}.nexmark", options.input);
    let sizes = ["--events", &events, "--parallelism", &parallelism, "--input", &input];
    run(bench, &[&["gen-nexmark"], &sizes[..]].concat())?;
    let (mut all_met, mut product) = (true, 1.0);
    for query in QUERIES {
        let (flink, ours) =
            options.in_turn(bench, &[&["nexmark", "--query", query], &sizes[..]].concat())?;
        all_met &= speed_row(&format!("q{query}"), &flink, &ours, EACH_TARGET)?;
        let [flink, ours] =
            [flink, ours].map(|side| median(&side, "events_per_s").unwrap_or(f64::NAN));
        product *= ours / flink;
    }
    std::fs::remove_file(&input)?;
    let mean = product.powf(1.0 / QUERIES.len() as f64);
    println!(
        "| geometric mean | | | {mean:.1}x | {MEAN_TARGET}x, {} |",
        verdict(mean >= MEAN_TARGET)
    );
    Ok(all_met && mean >= MEAN_TARGET)
}
