use std::process::Command;

use serde_json::Value;

use super::{Measured, awkward_counts, in_order, serve, spare_port};
use crate::support::{Process, http_get, until};

pub fn gateway(port: u16) -> Process {
    let address = format!("--web.listen-address=127.0.0.1:{port}");
    serve(Command::new("prometheus-pushgateway").args([&address, "--persistence.file="]), port)
}

/// Each group, with its labels and its families.
fn groups(port: u16) -> Vec<Value> {
    let reply = http_get(&format!("http://127.0.0.1:{port}/api/v1/metrics")).unwrap();
    serde_json::from_str::<Value>(&reply).unwrap()["data"].as_array().cloned().unwrap_or_default()
}

pub fn values(port: u16, prefix: &str) -> Vec<f64> {
    let (groups, prefix) = (groups(port), format!("flink_taskmanager_job_task_operator_{prefix}"));
    let families = groups
        .iter()
        .flat_map(|group| group.as_object().unwrap())
        .filter(|(name, _)| name.starts_with(&prefix));
    let series = families.flat_map(|(_, family)| family["metrics"].as_array().unwrap());
    in_order(series.map(|series| series["value"].as_str().unwrap().parse().unwrap()))
}

#[test]
#[ignore = "needs a Pushgateway, which scripts/test installs"]
fn every_name_is_read_back_across_an_outage_and_final_values_can_stay() {
    let port = spare_port();
    let server = gateway(port);
    let job = Measured::start(&[
        (
            "factory.class",
            "org.apache.flink.metrics.prometheus.PrometheusPushGatewayReporterFactory",
        ),
        ("hostUrl", &format!("http://127.0.0.1:{port}/")),
        ("jobName", "my/job 北京"),
        ("groupingKey", "label=mine;zone=a b"),
        ("deleteOnShutdown", "false"),
    ]);
    for prefix in ["label_seen", "named_"] {
        until(|| values(port, prefix) == awkward_counts());
    }
    assert_eq!(job.health("numFailedReports"), 0.0);
    let labels = serde_json::json!({"job": "my/job 北京", "label": "mine", "zone": "a b", "instance": streamgauge::metrics::host_name()});
    assert_eq!(groups(port)[0]["labels"], labels);

    drop(server);
    job.notice_outage();
    let _server = gateway(port);
    until(|| values(port, "sum") == [107.0]);
    job.input.send(1000).unwrap();
    job.finish();
    assert_eq!(values(port, "sum"), [1107.0]);
}

#[test]
#[ignore = "needs a Pushgateway, which scripts/test installs"]
fn twins_have_a_group_each_which_a_crash_does_not_multiply_and_a_clean_stop_deletes() {
    let port = spare_port();
    let _server = gateway(port);
    let start = || {
        let options = [
            "type=pushgateway",
            &format!("hostUrl=http://127.0.0.1:{port}"),
            "jobName=twins",
            "interval=100ms",
        ];
        let options = options.map(|option| format!("-Dmetrics.reporter.r.{option}"));
        crate::examples::sensor(
            &[&["--input", "/dev/stdin"], &options.each_ref().map(String::as_str)[..]].concat(),
        )
    };
    let read = || {
        in_order(
            values(port, "numRecordsIn")
                .into_iter()
                .filter(|&count| count >= 1.0 && count.fract() == 0.0),
        )
    };
    let (mut first, mut second) = (start(), start());
    first.send("1,a,2,35\n");
    second.send("1,a,2,35\n".repeat(2));
    until(|| read().contains(&1.0) && read().contains(&2.0));

    drop(second);
    let mut restarted = start();
    restarted.send("1,a,2,35\n".repeat(3));
    until(|| read().contains(&3.0) && !read().contains(&2.0));
    assert_eq!(groups(port).len(), 2);

    first.finish();
    restarted.finish();
    until(|| groups(port).is_empty());
}
