//! Stated limits, at their edges and just past them, with little memory and time.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use crate::support::{Ended, Process, http_get};
use crate::{Scene, event};

/// The allocator reserves address space by the gigabyte unless it is told not to.
fn capped(scene: &Scene, line: &str) -> Process {
    let (command, mut capped) = (scene.command(line), Command::new("prlimit"));
    capped
        .args(["--data=500000000", "--cpu=30"])
        .arg(command.get_program())
        .args(command.get_args());
    Process::start(capped.current_dir(&scene.0).env("MIMALLOC_ARENA_RESERVE", "32MiB"))
}

fn watch(scene: &Scene, input: impl AsRef<[u8]>, options: &str) -> Ended {
    std::fs::write(scene.path("input"), input).unwrap();
    capped(scene, &format!("watch input -p 2 {options}")).finish()
}

#[track_caller]
fn assert_refused(ended: &Ended, says: &str) {
    assert!(matches!(ended.code, Some(1 | 2)) && ended.stderr.contains(says), "{says}: {ended:?}");
}

#[test]
fn a_setting_past_its_limit_is_refused() {
    let (scene, line) = (Scene::new(), event("a", 1, "error"));
    let hosts = Vec::from_iter((1..=65).map(|port| format!("127.0.0.1:{port}"))).join(",");
    for (options, says) in [
        ("-D pipeline.max-parallelism=1", "only 1 key groups"),
        ("-D pipeline.max-parallelism=32769", "32768"),
        ("-D metrics.latency.history-size=100001", "100000"),
        ("-D metrics.series.limit=100000001", "100000000"),
        ("-D execution.checkpointing.interval=9ms", "10 ms or more"),
        ("-D cluster.timeout=99ms", "100 ms"),
        (&format!("-D cluster.hosts={hosts}"), "at most 64"),
    ] {
        assert_refused(&watch(&scene, &line, options), says);
    }
    assert_refused(&capped(&scene, "watch input -p 513").finish(), "512");
    assert_eq!(watch(&scene, &line, "-D pipeline.max-parallelism=32768").code, Some(0));
}

#[test]
fn a_configuration_past_its_size_or_depth_is_refused() {
    let (scene, line) = (Scene::new(), event("a", 1, "error"));
    let with = |config: String| {
        std::fs::write(scene.path("config"), config).unwrap();
        watch(&scene, &line, "--config config")
    };
    let nested = |depth| {
        String::from_iter((0..depth).map(|level| format!("{}k:\n", " ".repeat(level))))
            + &" ".repeat(depth)
            + "k: 1"
    };
    assert_eq!([with("#".repeat(1 << 20)).code, with(nested(31)).code], [Some(0); 2]);
    assert_refused(&with("#".repeat((1 << 20) + 1)), "1 MiB");
    assert_refused(&with(nested(33)), "deep");
    let doubled = (1..30).map(|n| format!("k{n}: &k{n}\n a: *k{0}\n b: *k{0}\n", n - 1));
    assert_refused(&with(format!("k0: &k0\n a: 1\n{}", String::from_iter(doubled))), "config");
}

#[test]
fn a_line_is_read_up_to_its_limit_and_one_without_end_takes_no_memory() {
    let (scene, line) = (Scene::new(), event("a", 1, "error"));
    for (length, malformed) in [(8 << 20, 0), ((8 << 20) + 1, 1)] {
        let padded = format!("{}{line}", " ".repeat(length + 1 - line.len()));
        assert_eq!(watch(&scene, format!("{line}{padded}{line}"), "").code, Some(0));
        assert_eq!(scene.counts()[..3], [3 - malformed, 3 - malformed, malformed]);
    }
    let mut piped = capped(&scene, "watch - -p 2");
    piped.send(&line);
    (0..600).for_each(|_| piped.send(vec![b'x'; 1 << 20]));
    piped.send(format!("\n{line}"));
    assert_eq!((piped.finish().code, &scene.counts()[..3]), (Some(0), &[2, 2, 1][..]));

    let deep = format!("{{\"deep\":{}{},{}", "[".repeat(1 << 20), "]".repeat(1 << 20), &line[1..]);
    assert_eq!((watch(&scene, deep, "").code, scene.counts()[0]), (Some(0), 1));
}

#[test]
fn a_header_is_found_in_the_first_fifty_lines() {
    let (scene, rows) = (Scene::new(), "user_id,event_time,type\na,1798859045,error\n");
    assert_eq!(watch(&scene, "title\n".repeat(49) + rows, "").code, Some(0));
    assert_refused(&watch(&scene, "title\n".repeat(50) + rows, ""), "CSV with a header");
}

#[test]
fn the_web_server_turns_away_a_long_request_and_outlasts_too_many_connections() {
    let scene = Scene::new();
    let job = capped(&scene, "demo -p 2 -D rest.port=0");
    let url = job.web_url();
    let connect = || TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    for (length, status) in [(60 << 10, "200"), (65 << 10, "431")] {
        let (mut socket, mut reply) = (connect(), [0; 12]);
        let _ = write!(
            socket,
            "GET /overview HTTP/1.1\r\nHost: localhost\r\nLong: {}\r\n\r\n",
            "x".repeat(length)
        );
        socket.read_exact(&mut reply).unwrap();
        assert!(reply.ends_with(status.as_bytes()), "{}", reply.escape_ascii());
    }
    let _idle = Vec::from_iter((0..65).map(|_| connect()));
    assert!(http_get(&url).is_some());
}
