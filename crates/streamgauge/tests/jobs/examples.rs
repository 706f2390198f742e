//! The examples, as processes. `cargo test` builds them.

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Process, until};

const TOTALS: &str = "normal 4\nexception 2\nall 6\n";

fn sample() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples/sensor.txt")
}

pub fn path_of(example: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let mut places = test.ancestors().map(|folder| folder.join("examples").join(example));
    places
        .find(|path| path.is_file())
        .expect("cargo test builds the examples, unless --test is given")
}

fn example(name: &str, args: &[&str]) -> Process {
    Process::start(Command::new(path_of(name)).args(args))
}

pub fn sensor(args: &[&str]) -> Process {
    example("sensor", args)
}

#[test]
fn alerting_reports_error_rates_counts_and_late_events() {
    let input = sample().with_file_name("alerting.jsonl");
    let ended = example("alerting", &["--input", input.to_str().unwrap(), "-p", "1"]).ended();
    assert_eq!(
        crate::sorted(ended.stdout.lines().collect()),
        [
            "ERROR_RATE_HIGH> ann 25%",
            "ERROR_RATE_HIGH> bob 50%",
            "late> 2027-01-04T09:01:58Z bob",
            "per minute> 2027-01-04T09:01:00Z click: 3",
            "per minute> 2027-01-04T09:01:00Z error: 1",
            "per minute> 2027-01-04T09:01:00Z view: 2",
            "per minute> 2027-01-04T09:02:00Z click: 2",
            "per minute> 2027-01-04T09:02:00Z error: 1",
        ]
    );
}

#[test]
fn reads_a_file_and_writes_a_summary() {
    let summary = tempfile::NamedTempFile::new().unwrap();
    let (input, path) = (sample(), summary.path().to_str().unwrap());
    let ended = sensor(&["--input", input.to_str().unwrap(), "-p", "2", "--summary", path]).ended();
    assert!(ended.stdout.contains("result:1> gate-south reads 36.5: too high"), "{ended:?}");
    assert!(ended.stdout.ends_with(TOTALS) && ended.stdout.lines().count() == 9, "{ended:?}");

    let summary: Value = serde_json::from_reader(summary).unwrap();
    let counts = json!({"all_temperature": 6, "exception_temperature": 2, "normal_temperature": 4});
    assert_eq!((&summary["job"], &summary["state"]), (&json!("accumulator"), &json!("FINISHED")));
    assert_eq!(summary["accumulators"], counts);
    assert!(summary["runtime_ms"].is_u64());
}

#[test]
fn reads_a_socket_until_it_closes_or_until_ctrl_c() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    let serve = || {
        let (mut client, _) = server.accept().unwrap();
        client.write_all(&std::fs::read(sample()).unwrap()).unwrap();
        client
    };
    let process = sensor(&["--hostname", "127.0.0.1", "--port", &port]);
    drop(serve());
    assert!(process.finish().stdout.ends_with(TOTALS));

    let params = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &params,
        format!("\u{feff}# server\r\nhostname = 127.0.0.1\r\nport: {port} \r\n"),
    )
    .unwrap();
    let process = sensor(&["--params", params.path().to_str().unwrap()]);
    let _open = serve();
    until(|| process.stdout().lines().count() == 6);
    process.signal("INT");
    let ended = process.ended();
    assert!(ended.code == Some(0) && ended.stdout.ends_with(TOTALS), "{ended:?}");
}

#[test]
fn a_bad_line_fails_the_job_and_the_summary_keeps_the_counts() {
    let summary = tempfile::NamedTempFile::new().unwrap();
    let mut process =
        sensor(&["--input", "/dev/stdin", "--summary", summary.path().to_str().unwrap()]);
    process.send("1,a,2,35\n1,a,2,warm\n");
    let ended = process.ended();
    assert_eq!(ended.code, Some(1));
    assert!(
        ended.stderr.contains("operator \"Map\" failed in subtask 0: no temperature in"),
        "{ended:?}"
    );
    let summary: Value = serde_json::from_reader(summary).unwrap();
    assert_eq!(
        (&summary["state"], &summary["accumulators"]["all_temperature"]),
        (&json!("FAILED"), &json!(1))
    );
}
