//! One job runs on Flink 1.20 and here, and the series that their reporters send are compared.
//! Each difference must be listed in `docs/flink.md`, and each one that is listed must occur.

use std::collections::{BTreeMap, BTreeSet};

use std::net::{TcpListener, UdpSocket};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use regex_lite::Regex;
use streamgauge::connectors::{Source, SourceOutput, SourceReader, SourceStatus};
use streamgauge::prelude::*;

use super::jmx::Client;
use crate::support::{Process, until};

const MANUAL: &str = include_str!("../../../../../docs/flink.md");

/// The series that each reporter has sent: names, labels and fields, without values.
#[derive(Clone, Default)]
struct Heard(Arc<Mutex<BTreeMap<&'static str, BTreeSet<String>>>>);

impl Heard {
    fn note(&self, reporter: &'static str, text: &str, series_of: impl Fn(&str) -> Vec<String>) {
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        self.0.lock().unwrap().entry(reporter).or_default().extend(lines.flat_map(series_of));
    }

    /// Listens for four reporters, and returns the settings for those and for JMX.
    fn listen(&self) -> Vec<(String, String)> {
        let (tcp, udp) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let http = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let ports = [
            tcp.local_addr().unwrap(),
            udp.local_addr().unwrap(),
            http.server_addr().to_ip().unwrap(),
        ]
        .map(|at| at.port());
        let [graphite, statsd, both] = [(); 3].map(|()| self.clone());
        std::thread::spawn(move || {
            for text in
                tcp.incoming().filter_map(|stream| std::io::read_to_string(stream.ok()?).ok())
            {
                graphite.note("graphite", &text, |line| {
                    Vec::from_iter(line.split_once(' ').map(|(path, _)| path.into()))
                });
            }
        });
        std::thread::spawn(move || {
            let mut datagram = [0; 65_536];
            while let Ok(length) = udp.recv(&mut datagram) {
                let text = String::from_utf8_lossy(&datagram[..length]);
                statsd.note("statsd", &text, |line| {
                    Vec::from_iter(line.split_once(':').map(|(name, _)| name.into()))
                });
            }
        });
        std::thread::spawn(move || {
            for mut request in http.incoming_requests() {
                let mut body = String::new();
                match request.as_reader().read_to_string(&mut body) {
                    Ok(_) if request.url().starts_with("/write") => {
                        both.note("influxdb", &body, influxdb_series)
                    }
                    Ok(_) => both.note("prometheus", &body, prometheus_series),
                    Err(_) => {}
                }
                let _ = request.respond(tiny_http::Response::empty(200));
            }
        });

        let at = |port: u16| vec![("host", "127.0.0.1".into()), ("port", port.to_string())];
        let reporters = [
            (
                "graphite.GraphiteReporter",
                [at(ports[0]), vec![("characters", "flink".into())]].concat(),
            ),
            ("statsd.StatsDReporter", at(ports[1])),
            ("influxdb.InfluxdbReporter", [at(ports[2]), vec![("db", "metrics".into())]].concat()),
            // Flink's other Prometheus reporter names alike, but would listen on every interface.
            (
                "prometheus.PrometheusPushGatewayReporter",
                vec![("hostUrl", format!("http://127.0.0.1:{}", ports[2]))],
            ),
            ("jmx.JMXReporter", Vec::new()),
        ];
        let settings = reporters.into_iter().flat_map(|(class, options)| {
            let usual = [
                ("factory.class", format!("org.apache.flink.metrics.{class}Factory")),
                ("interval", "1 s".into()),
            ];
            let name = class.split('.').next().unwrap();
            options
                .into_iter()
                .chain(usual)
                .map(move |(option, value)| (format!("metrics.reporter.{name}.{option}"), value))
        });
        settings.chain([("metrics.latency.interval".into(), "20 ms".into())]).collect()
    }

    /// Waits until no reporter has had anything new to say for some reports.
    fn settle(&self) {
        let sizes = || Vec::from_iter(self.0.lock().unwrap().values().map(BTreeSet::len));
        until(|| {
            let before = sizes();
            std::thread::sleep(Duration::from_secs(4));
            before.len() == 4 && before == sizes() && before.iter().all(|&size| size > 300)
        });
    }

    fn note_beans(&self, lines: &str) {
        self.note("jmx", lines, |line| {
            Vec::from_iter(line.rsplit_once('\t').map(|(attribute, _)| attribute.into()))
        });
    }

    /// With what differs from run to run made alike.
    fn series(&self) -> BTreeSet<String> {
        let heard = self.0.lock().unwrap();
        let all = heard.iter().flat_map(|(reporter, series)| {
            series.iter().map(move |series| format!("{reporter} {series}"))
        });
        // The manual lists these labels among the differences of markers' histograms.
        let names = Regex::new("\"?(operator|source)_name=[^,]*, ?").unwrap();
        let all = all.map(|series| {
            if series.contains("latency") { names.replace_all(&series, "").into() } else { series }
        });
        let process =
            Regex::new("[0-9a-f]{8}([-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|127.0.0.1[-_:]0").unwrap();
        let run = Regex::new("((job|attempt)_id=\"?)[0-9a-f]{32}").unwrap();
        let host = Regex::new("127.0.0.1|localhost").unwrap();
        all.map(|series| {
            host.replace_all(
                &run.replace_all(&process.replace_all(&series, "TM"), "${1}RUN"),
                "HOST",
            )
            .into()
        })
        .collect()
    }
}

fn prometheus_series(line: &str) -> Vec<String> {
    let (name, labels) = line.rsplit_once('}').unwrap().0.split_once('{').unwrap();
    vec![format!("{name}{:?}", BTreeSet::from_iter(labels.split_terminator(','))).replace('\\', "")]
}

fn influxdb_series(line: &str) -> Vec<String> {
    let line = line.replace("\\ ", "\u{a0}");
    let [series, fields, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return Vec::new() };
    // The last character of a value tells an integer and a text from a float.
    let typed = |(name, value): (&str, &str)| {
        format!("{series} {name} {:?}", value.chars().last().filter(|last| !last.is_ascii_digit()))
    };
    fields.split(',').filter_map(|field| field.split_once('=')).map(typed).collect()
}

struct Ticks(i64);

impl Source for Ticks {
    type Reader = Self;

    fn open(&self, _: &mut RuntimeContext) -> Result<Self> {
        Ok(Self(0))
    }

    fn is_parallel(&self) -> bool {
        true
    }
}

impl SourceReader for Ticks {
    type Out = i64;

    fn read(&mut self, out: &mut SourceOutput<'_, i64>) -> Result<SourceStatus> {
        self.0 += 1;
        out.emit(self.0);
        Ok(SourceStatus::PendingFor(Duration::from_millis(5)))
    }
}

fn on_streamgauge() -> BTreeSet<String> {
    let (heard, env) = (Heard::default(), crate::env(2));
    env.set("taskmanager.host", "127.0.0.1").set("metrics.reporter.jmx.port", 0);
    heard.listen().iter().fold(&env, |env, (key, value)| env.set(key, value));
    let measured = env
        .add_source(Ticks(0))
        .assign_timestamps(|&n| n, Watermarks::monotonous())
        .rich_map(|ctx| {
            let group = ctx.metric_group();
            group.add_group("plain").add_label("region", "eu west.1").counter("seen");
            group.gauge("level").set(1.5);
            group.meter("events");
            let sizes = group.histogram_of_last("sizes", 100);
            Ok(move |n| {
                sizes.update(n);
                Ok(n)
            })
        });
    let windows = measured
        .name("My Map")
        .key_by(|n| n % 10)
        .window(Tumbling::event_time(Duration::from_millis(10)));
    windows.aggregate(LongCounter::default, |n| n).for_each(drop).name("es");
    let job = env.execute_detached("MyFlinkJobs").unwrap();
    heard.settle();
    let mut client = Client::start();
    client.ask(&format!("connect {}", job.reporter_address("jmx").unwrap()));
    heard.note_beans(&client.ask("read org.apache.flink.*:*").join("\n"));
    heard.series()
}

fn on_flink() -> BTreeSet<String> {
    let home = std::env::var("FLINK_1_HOME").expect("scripts/test --full sets it");
    let plugins = ["graphite", "statsd", "influx", "prometheus", "jmx"]
        .map(|name| format!(":{home}/plugins/metrics-{name}/*"));
    let (jars, classes) =
        (format!("{home}/lib/*{}", plugins.concat()), tempfile::tempdir().unwrap());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/jobs/reporters/FlinkNames.java");
    crate::support::compile_java(source, &jars, classes.path());

    let (heard, folder) = (Heard::default(), classes.path().display());
    let mut java = Command::new("java");
    java.args(
        ["lang", "util"].map(|package| format!("--add-opens=java.base/java.{package}=ALL-UNNAMED")),
    );
    java.args([
        &format!("-Djava.io.tmpdir={folder}"),
        "-cp",
        &format!("{jars}:{folder}"),
        "FlinkNames",
    ]);
    let flink = Process::start(
        java.args(heard.listen().iter().map(|(key, value)| format!("{key}={value}"))),
    );
    heard.settle();
    heard.note_beans(&flink.finish().stdout);
    heard.series()
}

/// The names in the first column of the manual's table under `heading`, as patterns of series.
fn listed(heading: &str) -> Vec<(&str, Regex)> {
    let section = MANUAL.split_once(heading).unwrap().1.split("\n#").next().unwrap();
    let names = section.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let pattern = |name: &str| {
        let name = regex_lite::escape(name).replace("\\.", "[._]").replace("\\*", ".*");
        Regex::new(&format!("[._\\s]{name}($|[^a-zA-Z0-9])")).unwrap()
    };
    names
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .map(|name| (name, pattern(name)))
        .collect()
}

#[test]
#[ignore = "needs Flink 1.20, which scripts/test --full installs"]
fn names_and_labels_differ_only_as_the_manual_says() {
    let (flink, ours) = (on_flink(), on_streamgauge());
    let mut faults = Vec::new();
    for (heading, only) in
        [("### Only in Flink", &flink - &ours), ("### Only here", &ours - &flink)]
    {
        let patterns = listed(heading);
        let unlisted = only
            .iter()
            .filter(|series| !patterns.iter().any(|(_, pattern)| pattern.is_match(series)));
        faults.extend(unlisted.map(|series| format!("{heading} lacks {series}")));
        let unfounded = patterns
            .iter()
            .filter(|(_, pattern)| !only.iter().any(|series| pattern.is_match(series)));
        faults.extend(unfounded.map(|(name, _)| format!("{heading} has {name} for no reason")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    for reporter in ["graphite", "statsd", "influxdb", "prometheus", "jmx"] {
        let shared =
            Vec::from_iter(flink.intersection(&ours).filter(|series| series.starts_with(reporter)));
        println!("{reporter}: {} series are the same", shared.len());
        for name in [
            "seen",
            "level",
            "events",
            "sizes",
            "numRecordsIn",
            "numBytesOut",
            "currentInputWatermark",
            "busyTimeMsPerSecond",
            "uptime",
            "operator_subtask_index",
            "Load",
        ] {
            assert!(
                shared.iter().any(|series| series.contains(name)),
                "{reporter} has no {name} in common"
            );
        }
    }
}
