//! Runs each workload on Flink and on Streamgauge in turn, and prints the medians against the
//! targets. `bench/compare` sets it up.

mod checkpoints;
mod cluster;
mod connectors;
mod drains;
mod growth;
mod monitor;
mod nexmark;
mod operators;
mod speed;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../../../crates/streamgauge/tests/support/mod.rs"]
mod support;
mod watch;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::SystemTime;

use clap::{Parser, ValueEnum};
use serde_json::{Value, json};
use streamgauge::Result;

/// How many times faster than Flink's a scrape with all labels should be.
const SCRAPE_TARGET: f64 = 10.0;
/// The percentage of its throughput that a job may lose to all the reporters together.
const REPORTING_LIMIT: f64 = 3.0;

/// A workload, a field of its report, and the value to stay under.
const LIMITS: [(&str, &str, f64); 4] = [
    ("startup", "first_output_ms", 50.0),
    ("startup", "peak_rss_mb", 20.0),
    ("idle", "core_percent", 1.0),
    ("slow-sink", "growth_mb", 2.0),
];

#[derive(Parser)]
#[command(name = "bench/compare")]
struct Options {
    /// Flink's side: flink/run.sh
    #[arg(long, hide = true)]
    flink: PathBuf,
    /// Renoir's side
    #[arg(long, hide = true)]
    renoir: PathBuf,
    /// Where the input of the sensor workload is written
    #[arg(long, hide = true)]
    input: String,
    #[arg(long, default_value_t = 20_000_000)]
    events: u64,
    #[arg(long, default_value_t = 2)]
    parallelism: usize,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Fail only if the two sides' results differ, and not for a missed target
    #[arg(long)]
    results_only: bool,
    /// How long each run of the latency workload lasts, of which the first five seconds do not count
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(6..))]
    latency_seconds: u32,
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Speed,
    Nexmark,
    Costs,
    Observability,
    Scrape,
    Reporters,
    RecordLatency,
    Sliding,
    Checkpoints,
    Pages,
    Diagnosis,
    Operators,
    Shapes,
    Growth,
    Rocksdb,
    Latency,
    Connectors,
    Watch,
    Cluster,
}

impl Options {
    /// The reports of Flink and of Streamgauge for a workload that is too slow for all the rounds.
    fn in_turn(&self, bench: &Path, args: &[&str]) -> Result<(Vec<Value>, Vec<Value>)> {
        (0..self.rounds.min(3)).map(|_| Ok((run(&self.flink, args)?, run(bench, args)?))).collect()
    }
}

fn run(program: &Path, args: &[&str]) -> Result<Value> {
    let output = Command::new(program).args(args).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("{} {}: {}", program.display(), args.join(" "), output.status).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// `field` may be a path, such as `latency_us/p99`.
fn median(reports: &[Value], field: &str) -> Option<f64> {
    let pointer = format!("/{field}");
    let mut values: Vec<f64> =
        reports.iter().filter_map(|report| report.pointer(&pointer)?.as_f64()).collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

fn agree(flink: &[Value], ours: &[Value]) -> Result<()> {
    // A job whose results depend on timing has an empty list of totals.
    let is_blank = |report: &&Value| {
        let totals = report["check"].as_object();
        totals.is_none_or(|all| !all.is_empty() && all.values().all(|total| total == 0))
    };
    if let Some(blank) = flink.iter().find(is_blank) {
        return Err(format!("there is no result to compare: {blank}").into());
    }
    match flink.iter().zip(ours).find(|(flink, ours)| flink["check"] != ours["check"]) {
        Some((flink, ours)) => Err(format!("the results differ:\n{flink}\n{ours}").into()),
        None => Ok(()),
    }
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

/// Prints a row of a table of speeds, and says whether its target was met.
fn speed_row(name: &str, flink: &[Value], ours: &[Value], target: f64) -> Result<bool> {
    agree(flink, ours)?;
    let [theirs, ours] =
        [flink, ours].map(|side| median(side, "events_per_s").unwrap_or(f64::NAN) / 1e6);
    let (ratio, met) = (ours / theirs, ours / theirs >= target);
    let digits = if ratio < 3.0 { 2 } else { 1 };
    println!(
        "| {name} | {theirs:.1} | {ours:.1} | {ratio:.digits$}x | {target}x, {} |",
        verdict(met)
    );
    Ok(met)
}

fn compare_costs(options: &Options, bench: &Path) -> Result<bool> {
    println!("\n| Workload | Figure | Flink | Streamgauge | Target |\n|---|---|---|---|---|");
    let (parallelism, mut all_met) = (options.parallelism.to_string(), true);
    for (workload, field, limit) in LIMITS {
        let (mut flink, mut ours) = (Vec::new(), Vec::new());
        if workload == "startup" {
            for _ in 0..options.rounds {
                flink.push(run(&options.flink, &[workload])?);
                let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis().to_string();
                ours.push(run(bench, &[workload, "--launched", &now])?);
            }
        } else {
            ours.push(run(bench, &[workload, "--parallelism", &parallelism])?);
        }
        agree(&flink, &ours)?;
        let theirs = median(&flink, field).map(|value| value.to_string()).unwrap_or_default();
        let ours = median(&ours, field).ok_or_else(|| format!("{workload} gave no {field}"))?;
        all_met &= ours < limit;
        let shown = (ours * 100.0).round() / 100.0;
        println!(
            "| {workload} | `{field}` | {theirs} | {shown} | under {limit}, {} |",
            verdict(ours < limit)
        );
    }
    Ok(all_met)
}

fn compare_scrapes(options: &Options, bench: &Path) -> Result<bool> {
    let (flink, ours) = options.in_turn(bench, &["scrape", "--labels", "all"])?;
    agree(&flink, &ours)?;
    let [theirs, ours] =
        [&flink, &ours].map(|side| median(side, "seconds").unwrap_or(f64::NAN) * 1e3);
    let (ratio, met) = (theirs / ours, theirs / ours >= SCRAPE_TARGET);
    println!(
        "| scrape | milliseconds | {theirs:.0} | {ours:.0} ({ratio:.1}x) | {SCRAPE_TARGET}x, {} |",
        verdict(met)
    );
    Ok(met)
}

/// The percentage of throughput that `more` loses against `less`. Single runs differ by far more than
/// any limit, so it takes the median of many pairs.
fn lost_speed(options: &Options, bench: &Path, less: &[&str], more: &[&str]) -> Result<f64> {
    let speed = |args: &[&str]| {
        Result::<_>::Ok(run(bench, args)?["events_per_s"].as_f64().unwrap_or(f64::NAN))
    };
    let loss = |_| Ok(json!({"loss": 100.0 * (1.0 - speed(more)? / speed(less)?)}));
    let losses = (0..3 * options.rounds).map(loss).collect::<Result<Vec<_>>>()?;
    Ok(median(&losses, "loss").unwrap_or(f64::NAN))
}

/// Prints a row of the table of costs, and says whether the figure is under its limit.
fn limit_row(name: &str, figure: &str, value: f64, limit: f64) -> bool {
    println!("| {name} | {figure} |  | {value:.1} | under {limit}, {} |", verdict(value < limit));
    value < limit
}

fn measure_reporting(options: &Options, bench: &Path) -> Result<bool> {
    let (drains, parallelism) = (drains::Drains::start()?, options.parallelism.to_string());
    let plain =
        ["metrics", "--events", "500000000", "--warmup", "0", "--parallelism", &parallelism];
    let reporting = Vec::from_iter(plain.into_iter().chain(drains.args.iter().map(String::as_str)));
    let loss = lost_speed(options, bench, &plain, &reporting)?;
    if !drains.all_were_used() {
        return Err("some reporter sent nothing".into());
    }
    Ok(limit_row("reporters", "percent of throughput", loss, REPORTING_LIMIT))
}

fn main() -> Result<ExitCode> {
    let (options, bench) =
        (Options::parse(), std::env::current_exe()?.with_file_name("streamgauge-bench"));
    let mut all_met = true;
    for part in Part::value_variants()
        .iter()
        .filter(|part| options.only.is_empty() || options.only.contains(part))
    {
        let compare = match part {
            Part::Speed => speed::compare,
            Part::Nexmark => nexmark::compare,
            Part::Observability => monitor::measure_observability,
            Part::Shapes => operators::compare_shapes,
            Part::Growth => growth::measure,
            Part::Costs => compare_costs,
            Part::Scrape => compare_scrapes,
            Part::Reporters => measure_reporting,
            Part::RecordLatency => operators::measure_record_latency,
            Part::Sliding => operators::measure_sliding,
            Part::Operators => operators::compare_operators,
            Part::Checkpoints => checkpoints::measure_costs,
            Part::Pages => monitor::measure_pages,
            Part::Diagnosis => monitor::measure_diagnosis,
            Part::Rocksdb => checkpoints::compare_rocksdb,
            Part::Latency => operators::compare_latency,
            Part::Connectors => connectors::compare,
            Part::Watch => watch::compare,
            Part::Cluster => cluster::compare,
        };
        all_met &= compare(&options, &bench)?;
    }
    Ok(ExitCode::from(u8::from(!(all_met || options.results_only))))
}
