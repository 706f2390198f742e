//! Stated limits that only the library reaches, at their edges and just past them.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use streamgauge::connectors::ElasticsearchSink;

use crate::checkpoints::{Tap, checkpointed, metric};
use crate::support::{http_get, until};
use crate::web::Served;

#[test]
fn only_the_last_failures_and_checkpoints_are_kept() {
    let (tap, folder) = (Tap::until(1, u64::MAX), tempfile::tempdir().unwrap());
    let (env, attempts) = (checkpointed(1, folder.path()), AtomicU32::new(0));
    env.set("execution.checkpointing.interval", "10 ms")
        .set("restart-strategy.type", "fixed-delay")
        .set("restart-strategy.fixed-delay.attempts", 101)
        .set("restart-strategy.fixed-delay.delay", "1 ms");
    let fail = move |_: &u64| {
        assert!(attempts.fetch_add(1, SeqCst) > 100, "planted");
        true
    };
    tap.stream(&env).filter(fail).for_each(drop);
    let served = Served::start(env, "limits");
    let figure = |name| metric(&served.job, name);
    until(|| figure("numRestarts") == 101.0 && figure("numberOfCompletedCheckpoints") > 51.0);
    let job = format!("/jobs/{}", served.get("/jobs")["jobs"][0]["id"].as_str().unwrap());
    let count = |call, list| {
        served.get(&format!("{job}/{call}")).pointer(list).unwrap().as_array().unwrap().len()
    };
    until(|| count("exceptions?maxExceptions=999", "/exceptionHistory/entries") == 100);
    until(|| count("checkpoints", "/history") == 50);
}

#[test]
fn a_documents_id_past_its_length_fails_the_job() {
    for length in [0, 513] {
        let env = crate::env(1);
        let sink = ElasticsearchSink::new("http://127.0.0.1:1", "index");
        crate::numbers(&env, 1).add_sink(sink.id(move |_| "x".repeat(length)));
        let error = env.execute("ids").unwrap_err().to_string();
        assert!(error.contains("from 1 to 512 bytes"), "{error}");
    }
}

#[test]
fn the_prometheus_server_drops_a_long_request_and_outlasts_too_many_connections() {
    let (env, tap) = (crate::env(1), Tap::until(0, u64::MAX));
    env.set("metrics.reporter.p.type", "prometheus").set("metrics.reporter.p.port", 0);
    tap.stream(&env).for_each(drop);
    let job = env.execute_detached("limits").unwrap();
    let address = job.reporter_address("p").unwrap();
    let is_answered = |length| {
        let mut socket = TcpStream::connect(address).unwrap();
        let asked = write!(socket, "GET / HTTP/1.1\r\nLong: {}\r\n\r\n", "x".repeat(length));
        asked.and_then(|()| socket.read_exact(&mut [0; 12])).is_ok()
    };
    assert_eq!([63 << 10, 64 << 10].map(is_answered), [true, false]);
    let _idle = Vec::from_iter((0..33).map(|_| TcpStream::connect(address).unwrap()));
    assert!(http_get(&format!("http://{address}")).is_some());
}
