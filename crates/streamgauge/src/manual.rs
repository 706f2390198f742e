//! Holds the manual to the code: its programs compile, and it names every setting and metric, and no other.

#![doc = include_str!("../../../README.md")]
#![doc = include_str!("../../../docs/jobs.md")]
#![doc = include_str!("../../../docs/windows.md")]
#![doc = include_str!("../../../docs/checkpoints.md")]
#![cfg_attr(feature = "kafka", doc = include_str!("../../../docs/connectors.md"))]
#![doc = include_str!("../../../docs/alerts.md")]
#![doc = include_str!("../../../docs/metrics.md")]
#![doc = include_str!("../../../docs/reporters.md")]

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use streamgauge_metrics::Config;

use crate::ConfigCheck;
use crate::connectors::{FileSink, FileSource};
use crate::prelude::*;
use crate::settings::{OtherKeys, known_keys};

/// All the files below a folder of the repository that end so, as one text.
fn text_of(folder: &str, extension: &str) -> String {
    fn read(path: &Path, extension: &str) -> String {
        match std::fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| read(&entry.unwrap().path(), extension)).collect(),
            Err(_) if path.extension().is_some_and(|end| end == extension) => {
                std::fs::read_to_string(path).unwrap()
            }
            Err(_) => String::new(),
        }
    }
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder), extension)
}

/// What stands between backticks, up to any value. Tables and text have it, and blocks of code do not.
fn names_in(text: &str) -> Vec<&str> {
    let spans = text.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2));
    spans.filter_map(|span| span.trim_start_matches("-D ").split([':', '=', ' ']).next()).collect()
}

/// Each from after the `start` of its heading.
fn tables<'a>(manual: &'a str, start: &str) -> Vec<&'a str> {
    manual
        .split(&format!("\n| {start}"))
        .skip(1)
        .filter_map(|rest| rest.split("\n\n").next())
        .collect()
}

fn first_cells(table: &str) -> Vec<&str> {
    table
        .lines()
        .filter_map(|row| row.trim_start_matches('|').split('|').next())
        .flat_map(names_in)
        .collect()
}

/// `.b` after `x.y.a` stands for `x.y.b`, `x.b` or `x.y.a.b`.
fn spellings<'a>(names: &[&'a str]) -> Vec<Vec<String>> {
    let mut last = "";
    let spell = |&name: &&'a str| match name.starts_with('.') {
        true => {
            let cuts = last.match_indices('.').map(|(at, _)| at).chain([last.len()]);
            cuts.map(|at| [&last[..at], name].concat()).collect()
        }
        false => {
            last = if name.contains('.') { name } else { last };
            vec![name.into()]
        }
    };
    names.iter().map(spell).collect()
}

#[test]
fn it_has_every_setting_and_no_other() {
    let manual = text_of("docs", "md");
    let names = names_in(&manual);
    let mut named = BTreeSet::from_iter(spellings(&names).concat());
    for table in tables(&manual, "Key, after ") {
        let names = first_cells(table);
        named.extend(spellings(&names[1..]).concat().iter().map(|name| [names[0], name].concat()));
    }
    let missing = Vec::from_iter(known_keys().filter(|&key| !named.contains(key)));
    assert_eq!(missing, [""; 0]);

    let sections = BTreeSet::from_iter(known_keys().filter_map(|key| key.split('.').next()));
    let is_setting = |name: &&str| {
        name.split_once('.').is_some_and(|(section, _)| sections.contains(section))
            && name
                .chars()
                .all(|one| one.is_ascii_lowercase() || one.is_ascii_digit() || ".-".contains(one))
            && !name.ends_with('.')
// That is a scope of metrics.
&& !name.starts_with("taskmanager.job.")
    };
    let is_read = |name: &str| {
        let others = OtherKeys::of(Config::default().set(name, 1));
        others.problems.is_empty() && others.ignored.is_none()
    };
    let unknown =
        Vec::from_iter(names.into_iter().filter(is_setting).filter(|name| !is_read(name)));
    assert_eq!(unknown, [""; 0]);
}

#[test]
fn it_has_every_option_of_reporters_rules_and_receivers() {
    let manual = text_of("docs", "md");
    let named = BTreeSet::from_iter(spellings(&names_in(&manual)).concat());
    let kinds =
        ["prometheus", "pushgateway", "graphite", "influxdb", "statsd", "otlp", "jmx", "log"];
    let reporters = kinds.map(|kind| ("metrics.reporter.r", "type", kind));
    let others = [
        ("alerts.rule.r", "metric", "m"),
        ("alerts.webhook", "url", "http://localhost"),
        ("alerts.alertmanager", "url", "http://localhost"),
    ];
    let mut missing = BTreeSet::new();
    for (section, option, value) in reporters.into_iter().chain(others) {
        let mut config = Config::default();
        config.set(format!("{section}.{option}"), value).set(format!("{section}.zzzzzzzz"), 1);
        // The answer to an option that is like no other lists them all.
        let problem = ConfigCheck::of(&config).problems[0].to_string();
        let is_named = |option: &&str| {
            named.iter().any(|name| name == option || name.ends_with(&format!(".{option}")))
        };
        let options = problem.rsplit_once("it takes ").expect(&problem).1.split(", ");
        missing.extend(
            options.filter(|option| !is_named(option)).map(|option| format!("{value}: {option}")),
        );
    }
    assert_eq!(missing, BTreeSet::new());
}

/// The names of the metrics of a job with every kind of operator, while it runs and at its end.
fn metrics_of_a_job() -> BTreeSet<String> {
    let (folder, env) = (tempfile::tempdir().unwrap(), Environment::new());
    std::fs::write(folder.path().join("in"), "1\n2\n").unwrap();
    env.set_parallelism(2)
        .set("metrics.reporter.log.type", "log")
        .set("metrics.reporter.log.interval", "100 ms");
    env.enable_checkpointing(Duration::from_millis(20), folder.path().join("saved"));
    env.set_latency_tracking_interval(Duration::from_millis(10));
    let (open, numbers) = std::sync::mpsc::channel();
    let by_number = |numbers: DataStream<i64>| {
        numbers
            .assign_timestamps(|&number| number, Watermarks::monotonous())
            .key_by(|&number| number)
    };
    let read =
        env.add_source(FileSource::json_lines(folder.path().join("in"))).on_error(OnError::Skip);
    let pairs = by_number(read)
        .interval_join(by_number(env.from_blocking_iter(numbers)), 0..=9)
        .map(|a, b| a + b);
    let answered =
        pairs.async_map(AsyncOptions::ordered(Duration::from_secs(9)), |number| async move {
            Ok(number)
        });
    let windows =
        answered.key_by(|&number| number).window(Tumbling::event_time(Duration::from_millis(1)));
    windows
        .reduce(|a, b| a + b)
        .map(|window| window.value)
        .add_sink(FileSink::lines(folder.path().join("out")));
    let job = env.execute_detached("manual").unwrap();
    (1..100).for_each(|number| open.send(number).unwrap());
    while job.metrics().named("numberOfCompletedCheckpoints").sum() < Some(3.0) {
        assert!(!job.wait_timeout(Duration::from_millis(10)));
    }
    let running = job.metrics();
    drop(open);
    let all = running.metrics.into_iter().chain(job.wait().unwrap().metrics().metrics);
    all.map(|sample| sample.name.to_string()).collect()
}

#[test]
fn it_has_every_metric_and_no_other() {
    let (manual, reported) = (text_of("docs", "md"), metrics_of_a_job());
    let last_part = |name: &str| name.rsplit('.').next().unwrap_or(name).to_owned();
    let named = BTreeSet::from_iter(names_in(&manual).into_iter().map(last_part));
    let is_named = |name: &&String| {
        let is_meter = name
            .strip_suffix("PerSecond")
            .is_some_and(|counter| manual.contains(&format!("{counter}`†")));
        is_meter || named.contains(&name.replace("Input2", "Input1"))
    };
    assert_eq!(Vec::from_iter(reported.iter().filter(|name| !is_named(name))), [""; 0]);

    // Those that need a fault or a server are looked for in the source.
    // The rest of the monitor only reads metrics.
    let source = [
        "/src",
        "-cli/src",
        "-metrics/src",
        "-monitor/src/alerts/mod.rs",
        "-monitor/src/diagnosis/tracker.rs",
    ];
    let source = source.map(|place| text_of(&format!("crates/streamgauge{place}"), "rs")).concat();
    // That page also lists those that only Flink has.
    let own = manual.replace(&text_of("docs/flink.md", "md"), "");
    let headings = ["Metric |", "Metric of the job |", "Gauge |", "Histogram |"];
    let listed =
        headings.into_iter().flat_map(|heading| tables(&own, heading)).flat_map(first_cells);
    let mut unknown = Vec::from_iter(listed.map(last_part));
    assert!(unknown.len() > 100);
    unknown.retain(|name| {
        !(name.contains(['*', '<'])
            || reported.contains(name)
            || source.contains(&format!("\"{name}\"")))
    });
    assert_eq!(unknown, [""; 0]);
}
