use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use streamgauge::connectors::{ElasticsearchSink, OnFailure};

use super::{installed, total};
use crate::reporters::{serve, spare_port};
use crate::support::{Process, eventually, http_get, until};

pub(super) struct OpenSearch {
    folder: tempfile::TempDir,
    port: u16,
    pub(super) url: String,
}

impl OpenSearch {
    pub(super) fn new() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), spare_port());
        let (at, home) = (folder.path(), installed("OPENSEARCH_PREFIX") + "/libexec/opensearch");
        std::fs::create_dir_all(format!("{home}/plugins")).unwrap();
        let settings = json!({
            "discovery.type": "single-node", "network.host": "127.0.0.1",
            "http.port": port, "transport.port": spare_port(), "http.max_content_length": "200kb",
            "path.data": at.join("data"), "path.logs": at.join("logs"),
            "cluster.routing.allocation.disk.threshold_enabled": false,
        });
        for (name, text) in [
            ("opensearch.yml", settings.to_string()),
            ("log4j2.properties", String::new()),
            (
                "jvm.options",
                format!(
                    "-Xmx400m\n--add-modules=jdk.incubator.vector\n-XX:TieredStopAtLevel=1\n-javaagent:{home}/agent/opensearch-agent.jar\n"
                ),
            ),
        ] {
            std::fs::write(at.join(name), text).unwrap();
        }
        Self { folder, port, url: format!("http://127.0.0.1:{port}") }
    }

    pub(super) fn start(&self) -> Process {
        let (prefix, at) = (installed("OPENSEARCH_PREFIX"), self.folder.path());
        let mut command = Command::new("env");
        // It refuses to run as root, and another user may not be able to read the build folder.
        if std::fs::metadata("/proc/self").unwrap().uid() == 0 {
            command.args(["unshare", "--map-user=1000", "--map-group=1000"]);
        }
        command.arg(format!("{prefix}/libexec/opensearch/bin/opensearch")).current_dir(at);
        command.env("OPENSEARCH_JAVA_HOME", format!("{prefix}/lib/jvm"));
        serve(command.env("OPENSEARCH_PATH_CONF", at).env("OPENSEARCH_TMPDIR", at), self.port)
    }

    pub(super) fn get(&self, path: &str) -> Option<Value> {
        http_get(&format!("{}/_refresh", self.url));
        serde_json::from_str(&http_get(&format!("{}/{path}", self.url))?).ok()
    }

    pub(super) fn count(&self, index: &str) -> Option<u64> {
        self.get(&format!("{index}/_count"))?["count"].as_u64()
    }
}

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
    let _second = server.start();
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
        let items = Vec::from_iter(items.iter().map(|status| json!({"index": {"status": status}})));
        let reply = tiny_http::Response::from_string(json!({"items": items}).to_string());
        request.respond(reply.with_status_code(status)).unwrap();
        Vec::from_iter(body.lines().skip(1).step_by(2).map(String::from))
    };
    assert_eq!(answer(429, &[]).len(), 3);
    assert_eq!(answer(200, &[429, 201, 201]).len(), 3);
    assert_eq!(answer(200, &[200, 200]), [r#"{"id":1,"v":1}"#, r#"{"id":1,"v":2}"#]);
    job.wait().unwrap();
}
