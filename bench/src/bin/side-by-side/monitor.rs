//! What the web pages and diagnosis cost.

use std::path::Path;

use streamgauge::Result;

use super::{Options, limit_row, lost_speed, median, run};

const PAGE_LIMIT_MS: f64 = 100.0;
/// In percent of throughput.
const OPEN_PAGES_LIMIT: f64 = 3.0;
/// In percent of CPU time.
const DIAGNOSIS_LIMIT: f64 = 1.0;
const OBSERVABILITY_LIMIT: f64 = 3.0;

pub fn measure_pages(options: &Options, bench: &Path) -> Result<bool> {
    let seconds = (12 * options.rounds).to_string();
    let large = ["pages", "--seconds", &seconds, "--checkpoint-ms", "1000", "--parallelism", "16"];
    let reports = [run(bench, &large)?];
    let are_quick =
        [("ms/pages", "ms for the slowest"), ("first_page_ms", "ms, when first opened")].map(
            |(field, figure)| {
                limit_row(
                    "pages",
                    figure,
                    median(&reports, field).unwrap_or(f64::NAN),
                    PAGE_LIMIT_MS,
                )
            },
        );

    let (events, parallelism) =
        ((25 * options.events).to_string(), options.parallelism.to_string());
    let plain = ["metrics", "--events", &events, "--warmup", "0", "--parallelism", &parallelism];
    let loss = lost_speed(options, bench, &plain, &[&plain[..], &["--open-pages", "10"]].concat())?;
    Ok(limit_row("ten open pages", "percent of throughput", loss, OPEN_PAGES_LIMIT)
        && !are_quick.contains(&false))
}

/// On a keyed job, since only those sample their keys. It runs long enough for the rules to have work.
pub fn measure_diagnosis(options: &Options, bench: &Path) -> Result<bool> {
    let events = (25 * options.events).to_string();
    let with = |setting| ["alert", "--events", &events, "--set", setting];
    let cost = options.added_cost(
        bench,
        &with("diagnosis.enabled=false"),
        &with("diagnosis.enabled=true"),
        2 * options.rounds,
    )?;
    Ok(limit_row("diagnosis", "percent of CPU time", cost, DIAGNOSIS_LIMIT))
}

/// What can be turned off. Counting and timing each batch cannot, since they also size the steps.
pub fn measure_observability(options: &Options, bench: &Path) -> Result<bool> {
    let off =
        ["metrics.latency.records.enabled=false", "diagnosis.enabled=false", "rest.enabled=false"];
    let mut all_met = true;
    for (workload, times) in [("alert", 5), ("metrics", 20)] {
        let events = (times * options.events).to_string();
        let usual = [workload, "--events", &events];
        let bare = Vec::from_iter(
            usual.into_iter().chain(off.into_iter().flat_map(|setting| ["--set", setting])),
        );
        let cost = options.added_cost(bench, &bare, &usual, 2 * options.rounds)?;
        all_met &= limit_row(
            "default observability",
            &format!("percent of `{workload}`'s CPU time"),
            cost,
            OBSERVABILITY_LIMIT,
        );
    }
    Ok(all_met)
}
