use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;
use streamgauge::metrics::reporters::Graphite;

use super::{Measured, awkward_counts, encoded, in_order, serve, spare_port};
use crate::support::{Process, eventually, http_get, until};

const JOB: &str = "host_example.taskmanager.host_example-0.MyFlinkJobs";

/// Carbon's folder and ports, and the web application that reads it.
pub struct Site {
    _web: Process,
    folder: tempfile::TempDir,
    pub port: u16,
    web_port: u16,
}

impl Site {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (at, [port, query_port, web_port]) =
            (folder.path().display(), [(); 3].map(|()| spare_port()));
        let write =
            |name: &str, text: String| std::fs::write(folder.path().join(name), text).unwrap();
        write("storage-schemas.conf", "[all]\npattern = .*\nretentions = 1s:5m\n".into());
        let folders =
            ["STORAGE", "CONF", "LOG", "PID"].map(|name| format!("{name}_DIR = {at}\n")).concat();
        let listeners = [
            ("LINE_RECEIVER", port),
            ("UDP_RECEIVER", port),
            ("CACHE_QUERY", query_port),
            ("PICKLE_RECEIVER", 0),
        ];
        let listeners = listeners
            .map(|(name, port)| format!("{name}_INTERFACE = 127.0.0.1\n{name}_PORT = {port}\n"))
            .concat();
        write(
            "carbon.conf",
            format!(
                "[cache]\n{folders}{listeners}LOCAL_DATA_DIR = {at}/whisper\nUSER =\nENABLE_TAGS = False\nENABLE_UDP_LISTENER = True\n\
             CARBON_METRIC_INTERVAL = 0\nMAX_CREATES_PER_MINUTE = inf\nMAX_UPDATES_PER_SECOND = inf\n"
            ),
        );
        write(
            "site_settings.py",
            format!(
                "SECRET_KEY = 'test'\nTIME_ZONE = 'UTC'\nALLOWED_HOSTS = ['127.0.0.1']\nCONF_DIR = STORAGE_DIR = LOG_DIR = '{at}'\n\
             WHISPER_DIR = '{at}/whisper'\nINDEX_FILE = '{at}/index'\nCARBONLINK_HOSTS = []\n\
             DATABASES = {{'default': {{'ENGINE': 'django.db.backends.sqlite3', 'NAME': '{at}/web.db'}}}}\n"
            ),
        );
        std::fs::create_dir(folder.path().join("whisper")).unwrap();
        let mut web = Command::new("graphite-manage");
        web.args(["runserver", "--noreload", &format!("127.0.0.1:{web_port}")]);
        web.env("PYTHONPATH", folder.path()).env("GRAPHITE_SETTINGS_MODULE", "site_settings");
        Self { _web: serve(&mut web, web_port), folder, port, web_port }
    }

    pub fn carbon(&self) -> Process {
        let _ = std::fs::remove_file(self.folder.path().join("carbon-cache-a.pid"));
        let config = format!("--config={}/carbon.conf", self.folder.path().display());
        serve(Command::new("carbon-cache").args([&config, "--nodaemon", "start"]), self.port)
    }

    /// The latest value of each series that `target` finds.
    pub fn query(&self, target: &str) -> BTreeMap<String, f64> {
        let url = format!(
            "http://127.0.0.1:{}/render?format=json&from=-2min&noCache=1&target={}",
            self.web_port,
            encoded(target)
        );
        let found: Vec<Value> =
            http_get(&url).map_or(Vec::new(), |reply| serde_json::from_str(&reply).unwrap());
        let latest = |series: &Value| {
            series["datapoints"].as_array()?.iter().rev().find_map(|point| point[0].as_f64())
        };
        found
            .iter()
            .filter_map(|series| Some((series["target"].as_str()?.into(), latest(series)?)))
            .collect()
    }

    fn await_value(&self, path: &str, value: f64) {
        until(|| self.query(path).get(path) == Some(&value));
    }
}

#[test]
#[ignore = "needs Graphite, which scripts/test installs"]
fn every_name_is_stored_and_can_be_queried_over_tcp_and_udp_across_an_outage() {
    let site = Site::new();
    let mut carbon = site.carbon();
    for protocol in ["TCP", "UDP"] {
        let (port, prefix) = (site.port.to_string(), format!("flink.{protocol}"));
        let class = ("class", "org.apache.flink.metrics.graphite.GraphiteReporter");
        let job = Measured::start(&[
            class,
            ("host", "127.0.0.1"),
            ("port", &port),
            ("protocol", protocol),
            ("prefix", &prefix),
            ("interval", "1 s"),
        ]);
        let map = format!("{prefix}.{JOB}.My_Map.0");
        site.await_value(
            &format!("{prefix}.{JOB}.Source-_Custom_Source_-_My_Map_-_Sink-_es.0.isBackPressured"),
            0.0,
        );
        for (name, value) in
            [("sum.count", 7.0), ("sizes.p99", 7.0), ("events.count", 1.0), ("tiny", -0.000_012_34)]
        {
            site.await_value(&format!("{map}.{name}"), value);
        }
        for pattern in ["label.*.seen.count", "named.*.count"] {
            let found = || site.query(&format!("{map}.{pattern}"));
            until(|| in_order(found().into_values()) == awkward_counts());
            // Graphite's query language cannot spell other scripts, though its wildcards find them.
            found()
                .iter()
                .filter(|(path, _)| path.is_ascii())
                .for_each(|(path, &value)| site.await_value(path, value));
        }
        assert_eq!(site.query(&format!("{map}.odd.*")), [(format!("{map}.odd.fine"), 1.5)].into());

        drop(carbon);
        job.notice_outage();
        carbon = site.carbon();
        site.await_value(&format!("{map}.sum.count"), 107.0);
    }
}

#[test]
#[ignore = "needs Graphite, which scripts/test installs"]
fn a_short_jobs_unnamed_maps_each_have_a_series_that_survives_a_restart() {
    let site = Site::new();
    let _carbon = site.carbon();
    for scale in [1, 10] {
        let env = crate::env(1);
        let graphite =
            Graphite::tcp(&format!("127.0.0.1:{}", site.port)).character_filter(str::to_lowercase);
        env.set("metrics.reporter.flat.type", "graphite")
            .set("metrics.reporter.flat.scope.delimiter", "_");
        env.set("metrics.reporter.flat.host", "127.0.0.1")
            .set("metrics.reporter.flat.port", site.port);
        env.set("metrics.scope.jm-job", "flat.<job_name>.<job_name>");
        env.set("metrics.scope.operator", "<operator_name>.<subtask_index>")
            .add_reporter("mine", graphite);
        [3, 5].into_iter().fold(crate::numbers(&env, scale), |stream, amount| {
            stream.rich_map(move |ctx| {
                let counter = ctx.metric_group().counter("N");
                Ok(move |n| {
                    counter.inc_by(amount);
                    Ok(n)
                })
            })
        });
        env.execute(&"long".repeat(40)).unwrap();
        until(|| site.query("flat_long*").len() > 5);
        let expected =
            [("map_570f7071.0.n.count", 3 * scale), ("map_b728d985.0.n.count", 5 * scale)];
        until(|| {
            site.query("*.0.n.count")
                == expected.map(|(path, count)| (path.into(), count as f64)).into()
        });
    }
}

#[test]
#[ignore = "needs Graphite, which scripts/test installs"]
fn a_rate_is_stored_in_the_unit_asked_for() {
    let site = Site::new();
    let _carbon = site.carbon();
    let _job = Measured::start(&[
        ("type", "graphite"),
        ("host", "127.0.0.1"),
        ("port", &site.port.to_string()),
        ("interval", "1 s"),
        ("rateConversion", "DAYS"),
    ]);
    let path = format!("{JOB}.My_Map.0.events.m1_rate");
    let rate = eventually(|| site.query(&path).remove(&path).filter(|&rate| rate > 0.0));
    // The one event came within the last minute.
    assert!(rate >= 86_400.0 / 60.0, "{rate}");
}
