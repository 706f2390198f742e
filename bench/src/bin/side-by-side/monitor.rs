//! What the web pages cost.

use std::path::Path;

use streamgauge::Result;

use super::{Options, limit_row, lost_speed, run};

const PAGE_LIMIT_MS: f64 = 100.0;
/// In percent of throughput.
const OPEN_PAGES_LIMIT: f64 = 3.0;

pub fn measure_pages(options: &Options, bench: &Path) -> Result<bool> {
    let seconds = (12 * options.rounds).to_string();
    let report = run(bench, &["pages", "--seconds", &seconds, "--checkpoint-ms", "1000"])?;
    let are_quick = [("page_ms", "ms for the slowest"), ("first_page_ms", "ms, when first opened")]
        .map(|(field, figure)| {
            limit_row("pages", figure, report[field].as_f64().unwrap_or(f64::NAN), PAGE_LIMIT_MS)
        });

    let (events, parallelism) =
        ((25 * options.events).to_string(), options.parallelism.to_string());
    let plain = ["metrics", "--events", &events, "--warmup", "0", "--parallelism", &parallelism];
    let loss = lost_speed(options, bench, &plain, &[&plain[..], &["--open-pages", "10"]].concat())?;
    Ok(limit_row("ten open pages", "percent of throughput", loss, OPEN_PAGES_LIMIT)
        && !are_quick.contains(&false))
}
