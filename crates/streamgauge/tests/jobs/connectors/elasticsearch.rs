use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use streamgauge::connectors::{ElasticsearchSink, OnFailure};

use super::total;
use crate::reporters::{certificate, tls_front};
use crate::support::servers::OpenSearch;
use crate::support::{eventually, until};

fn sink(url: &str, index: &str) -> ElasticsearchSink<Value> {
    ElasticsearchSink::new(url, index).id(|document: &Value| document["id"].to_string())
}

#[test]
#[ignore = "needs OpenSearch, which scripts/test installs"]
fn documents_survive_an_outage_and_one_that_is_refused_fails_the_job_or_goes_to_its_handler() {
    let (server, env, (numbers, input)) =
        (OpenSearch::new(), crate::env(1), std::sync::mpsc::channel());
    let first = server.start();
    // A full request is longer than this server takes.
    env.from_blocking_iter(input)
        .map(|number: u64| json!({"id": number % 15_000, "number": number, "text": "北京\n"}))
        .add_sink(sink(&server.url, "numbers"));
    let job = env.execute_detached("numbers").unwrap();
    (0..10_000).for_each(|number| numbers.send(number).unwrap());
    until(|| server.count("numbers") > Some(0));
    drop(first);
    (10_000..20_000).for_each(|number| numbers.send(number).unwrap());
    until(|| total(&job, "numRetries") >= 2.0);
    let (second, written) = (server.start(), total(&job, "numBytesSend"));
    until(|| total(&job, "numBytesSend") > written || server.count("numbers") > Some(10_000));
    second.signal("TERM");
    (15_000..20_000).for_each(|number| numbers.send(number).unwrap());
    second.ended();
    let _third = server.start();
    drop(numbers);
    job.wait().unwrap();
    assert_eq!(eventually(|| server.count("numbers")), 15_000);
    assert_eq!(
        server.get("numbers/_doc/7").unwrap()["_source"],
        json!({"id": 7, "number": 15_007, "text": "北京\n"})
    );

    let write = |sink| {
        let env = crate::env(1);
        let documents =
            [json!({"id": 1, "size": 1}), json!({"id": 2, "size": "big"}), json!({"id": 3})];
        env.from_blocking_iter(documents).add_sink(sink);
        env.execute("sizes")
    };
    let error = write(sink(&server.url, "strict")).unwrap_err().to_string();
    assert!(error.contains("400 mapper_parsing_exception"), "{error}");
    let refused = Arc::<Mutex<Vec<String>>>::default();
    let theirs = refused.clone();
    write(sink(&server.url, "lenient").on_failure(move |failed| {
        theirs.lock().unwrap().push(failed.document.into());
        Ok(OnFailure::Drop)
    }))
    .unwrap();
    assert_eq!(*refused.lock().unwrap(), [r#"{"id":2,"size":"big"}"#]);
    assert_eq!(server.count("lenient"), Some(2));

    for is_trusted in [false, true] {
        let (own, ca_file, env) =
            (certificate(), tempfile::NamedTempFile::new().unwrap(), crate::env(1));
        std::fs::write(
            &ca_file,
            if is_trusted { own.cert.pem() } else { certificate().cert.pem() },
        )
        .unwrap();
        let url = format!("https://127.0.0.1:{}", tls_front(own, server.port));
        env.set("elasticsearch.ca-file", ca_file.path().display());
        env.from_blocking_iter([json!({"id": 1})]).add_sink(sink(&url, "secure"));
        let refusal =
            env.execute("secure").err().map(|error| error.to_string().contains("certificate"));
        let expected = if is_trusted { (None, Some(1)) } else { (Some(true), None) };
        assert_eq!((refusal, server.count("secure")), expected);
    }
}

/// The server is made up, since a real one cannot be made to turn away one document of several.
#[test]
fn what_is_turned_away_for_overload_is_sent_again_with_later_versions_of_itself() {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let (url, env) = (format!("http://{}", server.server_addr()), crate::env(1));
    let documents = [json!({"id": 1, "v": 1}), json!({"id": 2, "v": 1}), json!({"id": 1, "v": 2})];
    env.from_blocking_iter(documents).add_sink(sink(&url, "i").login("ann", "pw").bulk(
        3,
        1 << 20,
        Duration::from_secs(3600),
    ));
    let job = env.execute_detached("overload").unwrap();
    let answer = |status: u16, items: &[u16]| {
        let mut request = server.recv().unwrap();
        assert!(request.headers().iter().any(|header| header.value == "Basic YW5uOnB3"));
        let body = std::io::read_to_string(request.as_reader()).unwrap();
        let items = Vec::from_iter(items.iter().map(|status| json!({"index": {"status": status, "error": {"type": "node_closed_exception"}}})));
        let reply = tiny_http::Response::from_string(json!({"items": items}).to_string());
        request.respond(reply.with_status_code(status)).unwrap();
        Vec::from_iter(body.lines().skip(1).step_by(2).map(String::from))
    };
    assert_eq!(answer(429, &[]).len(), 3);
    assert_eq!(answer(200, &[500, 500, 500]).len(), 3);
    assert_eq!(answer(200, &[429, 201, 201]).len(), 3);
    assert_eq!(answer(200, &[200, 200]), [r#"{"id":1,"v":1}"#, r#"{"id":1,"v":2}"#]);
    job.wait().unwrap();
}
