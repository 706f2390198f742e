use std::io::Write;
use std::net::TcpListener;

use serde_json::json;

use crate::support::{Process, eventually, http_get, until};
use crate::{Scene, event, rows};

pub fn metrics_page(process: &Process) -> Option<String> {
    let log = process.stderr();
    http_get(log.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:"))?)
}

/// Waits until the job has read so many events.
fn has_read(process: &Process, events: u64) {
    let is_count = |line: &str| {
        line.starts_with("flink_jobmanager_job_accumulators_events{")
            && line.ends_with(&format!(" {events}"))
    };
    eventually(|| metrics_page(process).filter(|page| page.lines().any(is_count)));
}

#[test]
fn what_comes_after_the_delay_is_counted_and_kept() {
    let scene = Scene::new();
    std::fs::write(scene.path("rejects"), "earlier\n").unwrap();
    let mut process = scene.start("watch - --max-delay 30s --rejects rejects");
    let late = event("a", 12, "error");
    process.send(
        [
            event("a", 10, "error"),
            event("a", 70, "view"),
            event("a", 11, "view"),
            event("a", 90, "view"),
            late.clone(),
        ]
        .concat(),
    );
    until(|| !process.stdout().is_empty());
    let alerts = rows(&process.finish().stdout);
    assert_eq!((alerts.len(), &alerts[0]["total"]), (1, &json!(2)));
    assert_eq!(scene.counts(), [5, 2, 0, 1, 1]);
    assert_eq!(scene.read("rejects"), format!("earlier\n{late}"));
}

#[test]
fn the_last_window_closes_while_a_socket_is_quiet() {
    let (scene, server) = (Scene::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let process = scene.start(&format!(
        "watch tcp://{} --window 1s --max-delay 100ms",
        server.local_addr().unwrap()
    ));
    let (mut client, _) = server.accept().unwrap();
    client.write_all(b"user_id,event_time,type\na,100,error\n").unwrap();
    until(|| !process.stdout().is_empty());
    drop(client);
    assert_eq!(rows(&process.ended().stdout)[0].get("partial"), None);
}

#[test]
fn one_far_future_date_makes_nothing_late() {
    let scene = Scene::new();
    let mut process = scene.start("watch -");
    let seconds = [4_102_444_800, 10, 11, 4_102_444_800, 12, 13];
    process.send(seconds.map(|second| event("a", second, "error")).concat());
    process.finish();
    assert_eq!(scene.counts(), [6, 6, 0, 0, 2]);
}

#[test]
fn ctrl_c_gives_the_open_window_as_partial() {
    for signal in ["INT", "TERM"] {
        let scene = Scene::new();
        let mut process = scene.start("watch - --window 1h");
        process.send(event("a", 1, "error"));
        has_read(&process, 1);
        process.signal(signal);
        let ended = process.ended();
        assert_eq!((ended.code, &rows(&ended.stdout)[0]["partial"]), (Some(0), &json!(true)));
        assert_eq!(scene.counts(), [1, 1, 0, 0, 1]);
    }
}

#[test]
fn a_second_ctrl_c_quits_a_job_that_cannot_drain() {
    let scene = Scene::new();
    let (_unread, stdout) = std::io::pipe().unwrap();
    let mut process = Process::start_with(
        scene.command("watch - --window 1h").stdin(std::process::Stdio::piped()).stdout(stdout),
    );
    process.send(String::from_iter((0..10_000).map(|key| event(&key.to_string(), 1, "error"))));
    has_read(&process, 10_000);
    process.signal("INT");
    until(|| process.stderr().contains("again to quit"));
    // Two signals within 50 ms count as one.
    std::thread::sleep(std::time::Duration::from_millis(100));
    process.signal("INT");
    assert_eq!(process.ended().code, Some(130));
}

#[test]
fn a_stream_without_the_key_is_given_up_on_while_it_is_open() {
    let scene = Scene::new();
    let mut process = scene.start("watch - --key who");
    process.send(event("a", 1, "error").repeat(1000));
    let ended = process.ended();
    assert!(
        ended.code == Some(1) && ended.stderr.contains("no line has the field \"who\""),
        "{ended:?}"
    );
}

#[test]
fn an_error_field_that_never_comes_is_warned_of_while_the_stream_is_open() {
    let scene = Scene::new();
    let mut process = scene.start("watch - --error levl=ERROR");
    process.send(event("a", 1, "error").repeat(100));
    until(|| process.stderr().contains("so far, no line has the field \"levl\""));
}

#[test]
fn a_stray_quote_does_not_hold_up_the_rows_after_it() {
    let scene = Scene::new();
    let mut process = scene.start("watch -");
    process.send("user_id,event_time,type\na,1,\"oops\na,2,error\na,3,error\n");
    has_read(&process, 2);
    process.finish();
    assert_eq!(scene.counts(), [2, 2, 1, 0, 1]);
}

#[test]
fn a_connection_that_is_reset_gives_its_windows_and_then_fails() {
    let (scene, server) = (Scene::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let process = scene.start(&format!("watch tcp://{} --window 1h", server.local_addr().unwrap()));
    let (mut client, _) = server.accept().unwrap();
    client.write_all(event("a", 1, "error").as_bytes()).unwrap();
    has_read(&process, 1);
    rustix::net::sockopt::set_socket_linger(&client, Some(std::time::Duration::ZERO)).unwrap();
    drop(client);
    let ended = process.ended();
    assert_eq!((ended.code, &rows(&ended.stdout)[0]["partial"]), (Some(1), &json!(true)));
    assert!(
        ended.stderr.contains("failed after 1 events") && ended.stderr.contains("reset"),
        "{ended:?}"
    );
}

#[test]
fn a_followed_file_that_is_silent_does_not_hold_up_another() {
    let scene = Scene::new();
    std::fs::write(scene.path("quiet.log"), "").unwrap();
    std::fs::write(scene.path("app.log"), event("a", 0, "error")).unwrap();
    let mut process = scene.start("watch --follow quiet.log app.log --window 1s --max-delay 0");
    until(|| process.assert_running() && rows(&process.stdout()).len() == 1);
    std::fs::write(scene.path("quiet.log"), event("b", 100, "error")).unwrap();
    until(|| process.assert_running() && rows(&process.stdout()).len() == 2);
}
