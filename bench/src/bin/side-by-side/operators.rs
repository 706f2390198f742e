//! Each operator against Flink's, and latency at a steady rate.

use std::path::Path;

use streamgauge::Result;

use super::{Options, agree, limit_row, median, run, speed_row, verdict};

const OPERATORS: [&str; 17] = [
    "sliding",
    "session",
    "reduce",
    "whole-window",
    "lateness",
    "processing-tumbling",
    "processing-sliding",
    "processing-session",
    "timers",
    "ttl",
    "side-output",
    "union",
    "connect",
    "broadcast",
    "join",
    "async-ordered",
    "async-unordered",
];
/// These are so quick that a short run would time little but its start.
const UNKEYED: [&str; 2] = ["side-output", "union"];
const OPERATOR_TARGET: f64 = 2.0;

/// Our p99 should be this many times below Flink's default, and at most so many times its best.
const BELOW_DEFAULT: f64 = 30.0;
const OF_UNBUFFERED: f64 = 2.0;

pub fn compare_operators(options: &Options, bench: &Path) -> Result<bool> {
    println!(
        "\n| Operator | Flink, M events/s | Streamgauge | Ratio | Target |\n|---|---|---|---|---|"
    );
    let (parallelism, mut all_met) = (options.parallelism.to_string(), true);
    for operator in OPERATORS {
        let events =
            if UNKEYED.contains(&operator) { options.events * 2 } else { options.events / 4 }
                .to_string();
        let args = [
            "operator",
            "--operator",
            operator,
            "--events",
            &events,
            "--parallelism",
            &parallelism,
        ];
        let (flink, ours) = options.in_turn(bench, &args)?;
        all_met &= speed_row(operator, &flink, &ours, OPERATOR_TARGET)?;
    }
    Ok(all_met)
}

/// A count for each key, on inputs and plans of other shapes than the main workloads have.
pub fn compare_shapes(options: &Options, bench: &Path) -> Result<bool> {
    println!(
        "\n| Shape | Flink, M events/s | Streamgauge | Ratio | Target |\n|---|---|---|---|---|"
    );
    let (parallelism, mut all_met) = (options.parallelism.to_string(), true);
    let shapes = ["text-keys", "many-keys", "skew", "wide-records", "long-chain"];
    let shapes = shapes
        .map(|shape| (shape, vec!["operator", "--operator", shape, "--parallelism", &parallelism]));
    for (name, args) in shapes
        .into_iter()
        .chain([("alert at parallelism 16", vec!["alert", "--parallelism", "16"])])
    {
        let events = (options.events / if name == "many-keys" { 1 } else { 4 }).to_string();
        let (flink, ours) =
            options.in_turn(bench, &[&args[..], &["--events", &events]].concat())?;
        all_met &= speed_row(name, &flink, &ours, OPERATOR_TARGET)?;
    }
    Ok(all_met)
}

pub fn compare_latency(options: &Options, bench: &Path) -> Result<bool> {
    let (parallelism, seconds) =
        (options.parallelism.to_string(), options.latency_seconds.to_string());
    let (flink, ours) = options
        .in_turn(bench, &["latency", "--parallelism", &parallelism, "--seconds", &seconds])?;
    agree(&flink, &ours)?;
    println!(
        "\n| Latency | p50, µs | p99 | p99.9 | CPU seconds | Target |\n|---|---|---|---|---|---|"
    );
    let row = |name: &str, reports, latencies: &str, cpu: &str| {
        let figures = ["p50", "p99", "p999"].map(|quantile| format!("{latencies}/{quantile}"));
        let [p50, p99, p999] = figures.map(|figure| median(reports, &figure).unwrap_or(f64::NAN));
        let cpu = median(reports, cpu).unwrap_or(f64::NAN);
        print!("| {name} | {p50} | {p99} | {p999} | {cpu:.1} |");
        (p99, cpu)
    };
    let [default, unbuffered] =
        [("Flink", 100), ("Flink, no buffer timeout", 0)].map(|(name, timeout)| {
            let within = format!("latency_us/buffer_timeout_{timeout}ms");
            (row(name, &flink, &within, &format!("{within}/cpu_seconds")), println!(" |")).0
        });
    let (p99, cpu) = row("Streamgauge", &ours, "latency_us", "cpu_seconds");
    let met =
        [p99 * BELOW_DEFAULT <= default.0, p99 <= OF_UNBUFFERED * unbuffered.0, cpu < unbuffered.1];
    let [below, within, cheaper] = met.map(verdict);
    println!(
        " p99 {BELOW_DEFAULT}x below the first, {below}; within {OF_UNBUFFERED}x of the second, {within}; on less CPU, {cheaper} |"
    );
    Ok(!met.contains(&false))
}

/// What a sliding aggregate costs at a large ratio of size to slide, against a small one.
pub fn measure_sliding(options: &Options, bench: &Path) -> Result<bool> {
    const LIMIT: f64 = 25.0;
    let at =
        |ratio| ["operator", "--operator", "sliding", "--events", "100000000", "--ratio", ratio];
    let more = options.added_cost(bench, &at("3"), &at("300"), options.rounds)?;
    Ok(limit_row("sliding", "percent more CPU at ratio 300 than at 3", more, LIMIT))
}

/// On the job that does least for each event, where the share is greatest.
pub fn measure_record_latency(options: &Options, bench: &Path) -> Result<bool> {
    const LIMIT: f64 = 1.0;
    let with = |setting| ["metrics", "--events", "200000000", "--set", setting];
    let (off, on) = (
        with("metrics.latency.records.enabled=false"),
        with("metrics.latency.records.enabled=true"),
    );
    let cost = options.added_cost(bench, &off, &on, 5 * options.rounds)?;
    Ok(limit_row("record latency", "percent of CPU time", cost, LIMIT))
}

impl Options {
    /// The median percentage of CPU time that `more` takes beyond `less`, over interleaved pairs.
    pub fn added_cost(
        &self,
        bench: &Path,
        less: &[&str],
        more: &[&str],
        pairs: u32,
    ) -> Result<f64> {
        let parallelism = self.parallelism.to_string();
        let cpu = |args: &[&str]| {
            let report =
                run(bench, &[args, &["--warmup", "0", "--parallelism", &parallelism]].concat())?;
            Result::<_>::Ok(report["cpu_seconds"].as_f64().unwrap_or(f64::NAN))
        };
        let added = |_| Ok(serde_json::json!({"added": 100.0 * (cpu(more)? / cpu(less)? - 1.0)}));
        Ok(median(&(0..pairs).map(added).collect::<Result<Vec<_>>>()?, "added").unwrap_or(f64::NAN))
    }
}
