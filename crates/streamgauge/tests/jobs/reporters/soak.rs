//! A long run with everything on, in which the job fails and servers come and go. `scripts/soak` runs it
//! alone, since it measures its own process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use streamgauge::JobHandle;
use streamgauge::connectors::RedisSink;
use streamgauge::prelude::*;

use super::{graphite, influxdb, jmx, otlp, prometheus, pushgateway, spare_port, statsd};
use crate::checkpoints::{Tap, metric};
use crate::support::{Process, http_get, servers, until};
use crate::web::Served;

const RATE: u64 = 2000;
const KEYS: u64 = 500;
/// One server is away for the first half of each.
const ROUND: Duration = Duration::from_secs(10);
const COUNT: AccumulatorKey<LongCounter> = AccumulatorKey::new("count");
const PAGES: [&str; 10] = [
    "/",
    "/metrics",
    "/latency",
    "/checkpoints",
    "/failures",
    "/alerts",
    "/accumulators",
    "/configuration",
    "/jobs/overview",
    "/streamgauge/v1/operators",
];

/// Resident MB, threads and descriptors.
fn usage(job: &JobHandle) -> [f64; 3] {
    let metrics = job.metrics();
    let own = |name| metrics.named(name).numbers().fold(f64::NAN, f64::max);
    let threads = std::fs::read_dir("/proc/self/task").unwrap().count();
    [own("RSS") / 1e6, threads as f64, own("Open")]
}

fn medians(samples: &[[f64; 3]]) -> [f64; 3] {
    [0, 1, 2].map(|column| {
        super::in_order(samples.iter().map(|sample| sample[column]))[samples.len() / 2]
    })
}

#[test]
#[ignore = "takes half an hour, and needs every server; run scripts/soak"]
fn soak() {
    let minutes = std::env::var("SOAK_MINUTES").map_or(30, |minutes| minutes.parse().unwrap());
    let (total, folder) = (minutes * 60 * RATE, tempfile::tempdir().unwrap());
    tracing_subscriber::fmt().with_writer(std::io::sink).init();
    let (graphite, (influx, first), statsd) =
        (graphite::Site::new(), influxdb::Site::new(), statsd::Site::new());
    let ([gateway, redis, grpc, http], inbox) =
        ([(); 4].map(|()| spare_port()), otlp::Inbox::answering(Default::default()));
    drop(first);
    let starters: [&dyn Fn() -> Process; 6] = [
        &|| graphite.carbon(),
        &|| influx.start(),
        &|| statsd.start(),
        &|| pushgateway::gateway(gateway),
        &|| otlp::rotel([grpc, http], &inbox),
        &|| servers::redis(folder.path(), redis),
    ];
    let mut running = starters.map(|start| Some(start()));

    let env = crate::env(2);
    let at = |port: u16| vec![("host", "127.0.0.1".into()), ("port", port.to_string())];
    let reporters = [
        ("graphite", at(graphite.port)),
        ("influxdb", influx.options()),
        ("statsd", at(statsd.port)),
        ("pushgateway", vec![("hostUrl", format!("http://127.0.0.1:{gateway}"))]),
        ("otlp", vec![("exporter.endpoint", format!("http://127.0.0.1:{grpc}"))]),
        ("prometheus", vec![("port", "0".into())]),
        ("jmx", vec![("port", "0".into())]),
        ("log", Vec::new()),
    ];
    for (kind, options) in &reporters {
        for (option, value) in
            [("type", kind.to_string()), ("interval", "2 s".into())].iter().chain(options)
        {
            env.set(&format!("metrics.reporter.{kind}.{option}"), value);
        }
    }
    env.enable_checkpointing(Duration::from_millis(500), folder.path().join("checkpoints"))
        .set_latency_tracking_interval(Duration::from_millis(100))
        .set("restart-strategy.type", "fixed-delay")
        .set("restart-strategy.fixed-delay.attempts", u32::MAX)
        .set("alerts.defaults", true)
        .set("redis.password", "s3cret");
    let (tap, fails) = (Tap::until(0, total), Arc::new(AtomicBool::new(false)));
    let planted = Arc::clone(&fails);
    let counted = tap.stream(&env).rebalance().rich_map(move |ctx| {
        let (count, fails) = (ctx.add_accumulator(COUNT)?, Arc::clone(&planted));
        let latest = ctx.metric_group().gauge("latest");
        Ok(move |number: u64| {
            count.add(1);
            latest.set(number as f64);
            if fails.swap(false, SeqCst) { Err("planted".into()) } else { Ok(number as i64) }
        })
    });
    // Keys come and go: each is in use for one window.
    let sums = counted
        .assign_timestamps(|&number| number, Watermarks::monotonous())
        .key_by(|&number| (number / 10_000, number as u64 % KEYS))
        .window(Tumbling::event_time(Duration::from_secs(10)))
        .aggregate(LongCounter::default, |number| number);
    let collected = sums.clone().map(|window| window.value).collect();
    sums.add_sink(RedisSink::new(
        &format!("redis://127.0.0.1:{redis}"),
        |window: &Windowed<(i64, u64), i64>, commands| {
            commands.add(["HSET", "sums", &format!("{:?}", window.key), &window.value.to_string()]);
            Ok(())
        },
    ));
    let Served { job, url } = Served::start(env, "soak");
    let scraper =
        prometheus::Server::scraping([("soak", job.reporter_address("prometheus").unwrap())]);

    let (began, mut sum, mut samples) = (Instant::now(), 0, Vec::new());
    let mut pass = |time: Duration, servers: &[Option<Process>]| {
        let end = Instant::now() + time;
        while Instant::now() < end {
            tap.open_to((began.elapsed().as_millis() as u64 * RATE / 1000).min(total - 1));
            PAGES
                .iter()
                .for_each(|page| assert!(http_get(&format!("{url}{page}")).is_some(), "{page}"));
            sum += collected.take().iter().sum::<i64>();
            // What the servers print and receive is kept in this process, and must not count as growth.
            servers.iter().flatten().for_each(Process::forget_output);
            inbox.clear();
            std::thread::sleep(Duration::from_millis(500));
        }
    };
    for round in (0..).take_while(|_| began.elapsed().as_secs() < minutes * 60) {
        let away = round % running.len();
        running[away] = None;
        fails.store(round % 5 == 0, SeqCst);
        pass(ROUND / 2, &running);
        running[away] = Some(starters[away]());
        if away == 0 {
            let mut client = jmx::Client::start();
            assert!(
                client.ask(&format!("connect {}", job.reporter_address("jmx").unwrap())).is_empty()
            );
            assert!(!client.ask("read org.apache.flink.jobmanager.job.numRestarts:*").is_empty());
        }
        pass(ROUND / 2, &running);
        samples.push(usage(&job));
        if away == 0 {
            println!("{} s: {:.1?}", began.elapsed().as_secs(), samples[round]);
        }
    }

    // Every server has come back, and must now learn of the last record but one.
    tap.open_to(total - 1);
    let last = (total - 2) as f64;
    until(|| {
        graphite.query("*.taskmanager.*.soak.*.*.latest").values().any(|&value| value == last)
    });
    until(|| influx.latest("value", "latest").iter().any(|value| value.as_f64() == Some(last)));
    until(|| running[2].as_ref().unwrap().stdout().contains(&format!("latest\":{last}")));
    until(|| pushgateway::values(gateway, "latest").contains(&last));
    until(|| inbox.values("latest").contains(&last));
    until(|| scraper.number("max(OP_latest)") == Some(last));
    let [restarts, checkpoints] =
        ["numRestarts", "numberOfCompletedCheckpoints"].map(|name| metric(&job, name));
    tap.open_to(total);
    assert_eq!(job.wait().unwrap().accumulator(COUNT), Ok(total as i64));
    let expected = (total * (total - 1) / 2) as i64;
    assert_eq!(sum + collected.take().iter().sum::<i64>(), expected);
    let mut client = redis::Client::open(format!("redis://:s3cret@127.0.0.1:{redis}")).unwrap();
    assert_eq!(
        redis::cmd("HVALS").arg("sums").query::<Vec<i64>>(&mut client).unwrap().iter().sum::<i64>(),
        expected
    );

    // History and the allocator fill in the first third.
    let [_, middle, last] = [0, 1, 2]
        .map(|third| medians(&samples[third * samples.len() / 3..(third + 1) * samples.len() / 3]));
    println!(
        "{total} records, {restarts} restarts, {checkpoints} checkpoints, {} outages",
        samples.len()
    );
    println!(
        "MB, threads and descriptors: {middle:.1?} in the second third, and {last:.1?} in the last"
    );
    assert!(restarts >= (samples.len() / 6) as f64);
    assert!(last[0] <= middle[0] + 3.0 && last[1] <= middle[1] + 2.0 && last[2] <= middle[2] + 2.0);
}
