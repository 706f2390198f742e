//! Times the reports of a job with many counters, and uncompressed scrapes as `flink/Scrape.java` does.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use streamgauge::prelude::*;
use streamgauge::{JobHandle, JobState};

use crate::run::median;

const WARM_SCRAPES: usize = 5;
const TIMED_SCRAPES: usize = 11;
const LONG_LABELS: &str =
    "host;tm_id;job_id;job_name;task_id;task_name;task_attempt_id;task_attempt_num;operator_id";

/// A job that has registered its counters, and goes on until the sender is dropped.
fn start(env: Environment, counters: u64) -> Result<(JobHandle, mpsc::Sender<()>)> {
    let (open, input) = mpsc::channel();
    // The names are those of Flink's job, so that the lines are as long.
    let registering =
        env.from_blocking_iter(input).name("Collection Source").rich_map(move |ctx| {
            (0..counters).for_each(|user| {
                ctx.metric_group().add_label("user", user).counter("events").inc_by(user)
            });
            Ok(Ok)
        });
    registering.name("map").for_each(drop).name("Writer");
    let job = env.execute_detached("Flink Streaming Job")?;
    while job.state() == JobState::Initializing {
        job.wait_timeout(Duration::from_millis(1));
    }
    Ok((job, open))
}

/// The median of a few reports by each reporter.
pub fn measure_reports(env: Environment, counters: u64) -> Result<Value> {
    let (job, _open) = start(env, counters)?;
    let mut millis = BTreeMap::<&str, Vec<f64>>::new();
    for _ in 0..3 {
        job.wait_timeout(Duration::from_secs(3));
        let metrics = job.metrics();
        for reporter in ["prometheus", "pushgateway", "graphite", "statsd", "influxdb", "otlp"] {
            let took = metrics.named("lastReportDurationMs").with("reporter", reporter).sum();
            millis.entry(reporter).or_default().extend(took);
        }
    }
    let medians = millis.into_iter().map(|(reporter, mut millis)| (reporter, median(&mut millis)));
    Ok(json!({"workload": "reports", "ms": Value::from_iter(medians)}))
}

pub fn measure(counters: u64, lean: bool) -> Result<Value> {
    let env = Environment::new();
    for (option, value) in [
        ("type", "prometheus"),
        ("port", "0"),
        ("scope.variables.excludes", if lean { LONG_LABELS } else { "" }),
    ] {
        env.set(&format!("metrics.reporter.prom.{option}"), value);
    }
    let (job, _open) = start(env, counters)?;

    let url = format!("http://{}/metrics", job.reporter_address("prom").ok_or("no reporter")?);
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let request = || agent.get(&url).call().map(|reply| reply.into_body().into_reader());
    let scrape = |_| -> Result<f64> {
        let began = Instant::now();
        std::io::copy(&mut request()?, &mut std::io::sink())?;
        Ok(began.elapsed().as_secs_f64())
    };
    let mut seconds = (0..WARM_SCRAPES + TIMED_SCRAPES).map(scrape).collect::<Result<Vec<_>>>()?;

    let mut page = String::new();
    request()?.read_to_string(&mut page)?;
    let lines = page.lines().filter(|line| line.contains("_user_events{"));
    let values: Vec<u64> = lines.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).collect();
    Ok(json!({
        "workload": "scrape",
        "events": counters,
        "parallelism": 1,
        "seconds": median(&mut seconds[WARM_SCRAPES..]),
        "check": {"series": values.len(), "sum": values.iter().sum::<u64>()},
        "cold_seconds": seconds[0],
        "bytes": page.len(),
    }))
}
