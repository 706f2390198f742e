//! The connectors, each on its real server.

use std::path::Path;
use std::process::Command;

use streamgauge::Result;

use super::support::servers::{Broker, OpenSearch, serve, spare_port};
use super::{Options, agree, median, run, verdict};

/// How many times our CPU time Flink's connector should take.
const KAFKA_TARGET: f64 = 3.0;
/// The share of a bare client's speed that a sink should reach.
const SINK_TARGET: f64 = 0.8;

pub fn compare(options: &Options, bench: &Path) -> Result<bool> {
    println!(
        "\n| Connector | Figure | Peer | Streamgauge | Ratio | Target |\n|---|---|---|---|---|---|"
    );
    let bench = &bench.with_file_name("streamgauge-bench-features");
    let mut all_met = {
        let broker = Broker::with("auto.create.topics.enable=true\nnum.partitions=4");
        let _process = broker.start();
        compare_kafka_job(options, bench, &broker.address)?
            & compare_sink(options, bench, ("kafka", &broker.address), options.events / 4)?
    };
    all_met &= {
        let server = OpenSearch::with("100mb", "-Xmx2g");
        let (_process, address) = (server.start(), format!("127.0.0.1:{}", server.port));
        compare_sink(options, bench, ("opensearch", &address), options.events / 50)?
    };
    let port = spare_port();
    let redis = ["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()];
    let _process = serve(Command::new("redis-server").args(redis), port);
    Ok(all_met
        & compare_sink(
            options,
            bench,
            ("redis", &format!("127.0.0.1:{port}")),
            options.events / 5,
        )?)
}

/// Prints a row, and says whether `ratio` has reached its target.
pub fn row(name: &str, figure: &str, [peer, ours]: [f64; 2], ratio: f64, target: f64) -> bool {
    let met = ratio >= target;
    println!(
        "| {name} | {figure} | {peer:.2} | {ours:.2} | {ratio:.2}x | {target}x, {} |",
        verdict(met)
    );
    met
}

fn compare_kafka_job(options: &Options, bench: &Path, server: &str) -> Result<bool> {
    let (count, parallelism) = (options.events / 2, options.parallelism.to_string());
    let sizes = ["--server", server, "--events", &count.to_string(), "--parallelism", &parallelism];
    run(bench, &[&["gen-kafka"], &sizes[..]].concat())?;
    let (flink, ours) = options.in_turn(bench, &[&["kafka"], &sizes[..]].concat())?;
    agree(&flink, &ours)?;
    let micros = [&flink, &ours]
        .map(|side| median(side, "cpu_seconds").unwrap_or(f64::NAN) * 1e6 / count as f64);
    Ok(row(
        "Kafka to window to Kafka",
        "µs of CPU an event, against Flink",
        micros,
        micros[0] / micros[1],
        KAFKA_TARGET,
    ))
}

fn compare_sink(
    options: &Options,
    bench: &Path,
    (store, server): (&str, &str),
    events: u64,
) -> Result<bool> {
    let (events, parallelism) = (events.to_string(), options.parallelism.to_string());
    let by = |workload| {
        run(
            bench,
            &[
                workload,
                "--store",
                store,
                "--server",
                server,
                "--events",
                &events,
                "--parallelism",
                &parallelism,
            ],
        )
    };
    // The server compiles its code in this one.
    by("bare-client")?;
    let rounds = (0..options.rounds).map(|_| Ok((by("bare-client")?, by("sink")?)));
    let (bare, ours): (Vec<_>, Vec<_>) = rounds.collect::<Result<_>>()?;
    let speeds = [&bare, &ours].map(|side| median(side, "events_per_s").unwrap_or(f64::NAN) / 1e6);
    Ok(row(
        &format!("{store} sink"),
        "M events/s, against a bare client",
        speeds,
        speeds[1] / speeds[0],
        SINK_TARGET,
    ))
}
