//! A real Prometheus scrapes a job, and is queried.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::mpsc;

use serde_json::Value;
use streamgauge::prelude::*;

use super::{Measured, awkward_counts, encoded, in_order};
use crate::env;
use crate::support::{Process, eventually, http_get, until};

pub const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/prometheus-rules.yaml");
const AWKWARD: &str = "a \"quote\", a \\, a\nbreak and 北京";

pub struct Server {
    _process: Process,
    _folder: tempfile::TempDir,
    address: String,
}

impl Server {
    pub fn scraping<const N: usize>(targets: [(&str, SocketAddr); N]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let jobs = targets.map(|(job, at)| {
            format!("{{job_name: {job}, static_configs: [{{targets: ['{at}']}}]}}")
        });
        let config = format!(
            "{{global: {{scrape_interval: 1s, evaluation_interval: 1s}}, rule_files: ['{RULES}'], scrape_configs: [{}]}}",
            jobs.join(",")
        );
        std::fs::write(folder.path().join("config.yml"), config).unwrap();
        let args = [
            "--config.file=config.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
        ];
        let process = Process::start(Command::new("prometheus").args(args).current_dir(&folder));
        let address = eventually(|| {
            let log = process.stderr();
            let line = log.lines().find(|line| line.contains("\"Listening on\""))?;
            Some(line.split_once("address=")?.1.split(' ').next()?.into())
        });
        Self { _process: process, _folder: folder, address }
    }

    pub fn ask(&self, path: &str, query: &str) -> Value {
        let reply = http_get(&format!("http://{}/api/v1/{path}={}", self.address, encoded(query)));
        reply.map_or(Value::Null, |reply| {
            serde_json::from_str::<Value>(&reply).unwrap()["data"].take()
        })
    }

    /// The value of each series of the result, by its label `by`.
    fn query(&self, query: &str, by: &str) -> BTreeMap<String, f64> {
        let data =
            self.ask("query?query", &query.replace("OP_", "flink_taskmanager_job_task_operator_"));
        let series = data["result"].as_array().into_iter().flatten();
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse().unwrap();
        series
            .map(|series| (series["metric"][by].as_str().unwrap_or("").into(), value(series)))
            .collect()
    }

    pub fn number(&self, query: &str) -> Option<f64> {
        self.query(query, "").remove("")
    }
}

#[test]
#[ignore = "needs Prometheus, which scripts/test installs"]
fn prometheus_reads_back_built_in_and_awkward_metrics() {
    let env = env(2);
    for (key, value) in [
        ("flink.factory.class", "org.apache.flink.metrics.prometheus.PrometheusReporterFactory"),
        ("flink.port", "0"),
        ("raw.type", "prometheus"),
        ("raw.port", "0"),
        ("raw.filterLabelValueCharacters", "false"),
        ("raw.histograms", "buckets"),
    ] {
        env.set(&format!("metrics.reporter.{key}"), value);
    }
    let (sender, records) = mpsc::channel();
    let measured = env.from_blocking_iter(records).rebalance().rich_map(|ctx| {
        let group = ctx.metric_group();
        let counters = [
            group.add_label("note", AWKWARD).counter("noted"),
            group.add_label("a.b", 1).add_label("a-b", 2).counter("twice"),
            group.counter("体温-total"),
        ];
        group.gauge("broken").set(f64::NAN);
        let (sizes, total) = (
            group.histogram("sizes"),
            ctx.add_accumulator(AccumulatorKey::<LongCounter>::new("total"))?,
        );
        Ok(move |n: i64| {
            counters.iter().for_each(Counter::inc);
            sizes.update(n);
            total.add(n);
            Ok(n)
        })
    });
    measured.name("体温 Map").filter(|n| n % 2 == 0).for_each(drop);
    let job = env.execute_detached("My Job").unwrap();
    (1..=1000).for_each(|n| sender.send(n).unwrap());

    let targets = ["flink", "raw"].map(|name| (name, job.reporter_address(name).unwrap()));
    let server = Server::scraping(targets);
    until(|| {
        server.number("sum(flink_jobmanager_job_accumulators_total)") == Some(2.0 * 500_500.0)
    });

    let records_out = server.query(
        "sum by (operator_name) (OP_numRecordsOut{job='flink',job_name='My_Job'})",
        "operator_name",
    );
    let expected = [
        ("Filter", 500.0),
        ("Sink:_Unnamed", 500.0),
        ("Source:_Collection_Source", 1000.0),
        ("体温_Map", 1000.0),
    ];
    assert_eq!(records_out, expected.map(|(name, count)| (name.into(), count)).into());
    let notes = [(AWKWARD.into(), 1000.0), ("a__quote___a____a_break_and_北京".into(), 1000.0)];
    assert_eq!(server.query("sum by (note) (OP_note_noted)", "note"), notes.into());
    assert_eq!(server.number("sum({__name__=~'OP_.*twice',job='flink'})"), Some(1000.0));
    assert_eq!(server.number("sum({__name__=~'OP__+total',job='flink'})"), Some(1000.0));
    assert_eq!(server.number("sum(OP_sizes_sum{job='flink'})"), Some(500_500.0));
    assert_eq!(server.number("sum(OP_sizes_bucket{le='511'})"), Some(511.0));
    assert!((495.0..=505.0).contains(&server.number("max(OP_sizes{quantile='0.5'})").unwrap()));
    assert!(server.number("min(flink_taskmanager_Status_JVM_Memory_Heap_Used)") > Some(1e6));
    let name = "flink_taskmanager_job_task_numRecordsIn";
    assert_eq!(server.ask("metadata?metric", name)[name][0]["type"], "counter");

    for (name, address) in targets {
        let page = eventually(|| {
            let stored = server.number(&format!("count({{job='{name}',__name__=~'flink_.*'}})"))?;
            let is_all_stored = |page: &String| {
                page.lines().filter(|line| !line.starts_with('#')).count() as f64 == stored
            };
            http_get(&format!("http://{address}/metrics")).filter(is_all_stored)
        });
        let mut promtool = Process::start(Command::new("promtool").args(["check", "metrics"]));
        promtool.send(page);
        // 3 is for matters of style, such as Flink's camel case.
        assert!(matches!(promtool.finish().code, Some(0 | 3)));
    }
}

#[test]
#[ignore = "needs Prometheus, which scripts/test installs"]
fn every_name_is_read_back_by_a_server_and_by_the_one_that_replaces_it() {
    let job = Measured::start(&[("type", "prometheus"), ("port", "0")]);
    for (sum, more) in [(7.0, Some(100)), (107.0, None)] {
        let server = Server::scraping([("flink", job.job.reporter_address("r").unwrap())]);
        until(|| server.number("OP_sum") == Some(sum));
        let records = if more.is_some() { 1.0 } else { 2.0 };
        for (query, by) in [("OP_label_seen", "label"), ("{__name__=~'OP_named_.*'}", "__name__")] {
            let counts = server.query(query, by).into_values().map(|count| count / records);
            assert_eq!(in_order(counts), awkward_counts());
        }
        drop(server);
        more.into_iter().for_each(|n| job.input.send(n).unwrap());
    }
}

#[test]
#[ignore = "needs Prometheus, which scripts/test installs"]
fn only_allowed_names_are_exported_and_counters_can_be_typed_as_gauges() {
    let job = Measured::start(&[
        ("type", "prometheus"),
        ("port", "0"),
        ("allowList", "operator_sum,tiny"),
        ("counters", "gauge"),
    ]);
    let server = Server::scraping([("flink", job.job.reporter_address("r").unwrap())]);
    until(|| server.number("OP_sum") == Some(7.0));
    let [sum, tiny] =
        ["sum", "tiny"].map(|name| format!("flink_taskmanager_job_task_operator_{name}"));
    assert_eq!(server.ask("metadata?metric", &sum)[&sum][0]["type"], "gauge");
    let stored = server.query("{__name__=~'flink_.*'}", "__name__");
    assert_eq!(stored, [(sum, 7.0), (tiny, -0.000_012_34)].into());
}
