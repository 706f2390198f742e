//! Damaged input for those of this project's parsers that the public API reaches. Each must answer, with a result or an error.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use serde::{Deserialize, Serialize};
use streamgauge::connectors::{Csv, FileSource, Format, JsonLines};
use streamgauge::metrics::Config;
use streamgauge::prelude::*;
use streamgauge::{ConfigCheck, LaunchOptions};

use crate::support::fuzz::damaged;
use crate::support::until;
use crate::web::Served;

#[test]
fn however_damaged_a_configuration_gets_a_verdict() {
    let samples = [
        include_str!("../../../../samples/flink-conf.yaml"),
        "metrics:\n  scope:\n    operator: <host>.<job_name>.<operator_name>\n  reporter:\n    g: &a {type: graphite, host: a, port: 1, interval: 2 MINUTES}\n    h: *a\n",
        "metrics.reporter.o.type: otlp\nmetrics.reporter.o.exporter.endpoint: https://me:pw@[::1]:4317/v1\nmetrics.reporter.o.filter.excludes: task*:num*,a:gauge;*\n",
        "alerts.webhook.url: http://127.0.0.1/a\nalerts.webhook.headers: A=b;C=d\nalerts.rule.a.metric: x.y\nalerts.rule.a.above: 5%\nalerts.rule.a.statistic: p99.9\nalerts.rule.a.for: 90s\n",
        "execution.checkpointing.interval: 1 min\nstate.checkpoints.dir: file:///a\nstate.backend.rocksdb.memory.fixed-per-slot: 64 mb\nrestart-strategy.exponential-delay.jitter-factor: 0.2\n",
        "cluster.hosts: a:1,[::1]:2\ncluster.process-id: 1\ncluster.timeout: 5s\nrest.bind-port: 8081-8090,9000\nparallelism.default: 4\n",
    ];
    let (file, mut verdicts) = (tempfile::NamedTempFile::new().unwrap(), [0; 3]);
    for text in damaged(&samples, 1500) {
        std::fs::write(&file, &text).unwrap();
        let verdict = std::panic::catch_unwind(|| {
            Config::from_file(file.path())
                .map_or(0, |config| 1 + usize::from(ConfigCheck::of(&config).problems.is_empty()))
        });
        verdicts[verdict.unwrap_or_else(|_| panic!("{}", text.escape_ascii()))] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 20), "{verdicts:?}");
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Row {
    id: i32,
    user: Option<User>,
    note: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct User {
    name: String,
}

fn assert_read_alike<F: Format<Decoder: streamgauge::connectors::Decoder<Out = Row>>>(
    samples: &[Vec<u8>],
    format: fn() -> F,
) {
    let (file, mut rows) = (tempfile::NamedTempFile::new().unwrap(), 0);
    for text in damaged(samples, 60) {
        std::fs::write(&file, &text).unwrap();
        let [whole, split] = [1, 5].map(|parallelism| {
            let env = crate::env(parallelism);
            let read = env
                .add_source(FileSource::new(file.path(), format()))
                .on_error(OnError::Skip)
                .collect();
            let ended = env
                .execute("fuzz")
                .map_err(|error| assert!(!error.to_string().contains("panicked"), "{error}"));
            ended.ok().map(|_| crate::sorted(read.take()))
        });
        assert_eq!(whole, split, "{}", text.escape_ascii());
        rows += whole.map_or(0, |rows| rows.len());
    }
    assert!(rows > 30, "{rows}");
}

#[test]
fn however_damaged_a_file_gives_the_same_rows_whole_and_split() {
    let csv = "id,user.name,note\n1,ann,\"a, \"\"b\"\"\nc\"\n2,bo,\n3,\"cy\",last\n";
    let wide = "\u{feff}Orders\r\n\r\nID; User.Name; Note\r\n1,0; ann; x\r\n2; 北; \"y\"\r\n";
    let utf16 = Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes));
    assert_read_alike(
        &[csv.into(), wide.into(), csv.replace('\n', "\r").into(), utf16],
        Csv::default,
    );
    let json = "{\"id\":1,\"note\":\"a\\n\"}\r\n\n{\"id\":\"2\",\"user.name\":7,\"note\":\"\"}\n{\"id\":3.0,\"user\":{\"name\":\"c\"},\"note\":4}";
    assert_read_alike(&[json.into()], JsonLines::default);
}

#[test]
fn however_damaged_a_url_gets_an_answer_that_is_no_fault_of_the_server() {
    let (env, (_open, input)) = (crate::env(2), std::sync::mpsc::channel::<u64>());
    env.set("metrics.latency.interval", "10 ms");
    env.from_blocking_iter(input)
        .key_by(|&key| key)
        .rich_map(|_| Ok(|key, _: &mut KeyedContext<'_, u64>| Ok(key)))
        .for_each(drop);
    let served = Served::start(env, "fuzz");
    until(|| served.status("/streamgauge/v1/ready") == 200);
    let job = format!("/jobs/{}", served.get("/jobs")["jobs"][0]["id"].as_str().unwrap());
    let id = served.get(&job)["vertices"][1]["id"].as_str().unwrap().to_owned();
    let samples = [
        format!(
            "{job}/vertices/{id}/subtasks/metrics?get=numRecordsIn,busyTimeMsPerSecond&agg=min,skew&subtasks=0-1,1"
        ),
        format!("{job}/vertices/{id}/metrics?get=0.numRecordsIn,1.Map.numRecordsOut,latency.x_p99"),
        format!("{job}/vertices/{id}/subtasks/1/attempts/0/accumulators"),
        format!("{job}/exceptions?maxExceptions=3"),
        format!("{job}/checkpoints/details/1"),
        format!(
            "/streamgauge/v1/history?owner=task-{id}&metric=numRecordsIn&last=15min&figure=p99"
        ),
        "/streamgauge/v1/metrics?q=num*%20records".into(),
        format!("/metrics?id={id}&q=busy&show=task-{id}:busyTimeMsPerSecond&range=1h"),
    ];
    let mut answered = 0;
    for path in damaged(&samples, 400) {
        // Only what can be in a request's first line reaches our code.
        let spelt = |&byte: &u8| match byte {
            b'!'..=b'~' if !b"\"<>`{}\\#".contains(&byte) => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let (path, mut reply) = (String::from_iter(path.iter().map(spelt)), Vec::new());
        let mut socket = TcpStream::connect(served.job.web_address().unwrap()).unwrap();
        write!(socket, "GET /{} HTTP/1.0\r\nHost: localhost\r\n\r\n", path.trim_start_matches('/'))
            .unwrap();
        socket.read_to_end(&mut reply).unwrap();
        assert!(matches!(reply.get(9), Some(b'2' | b'4')), "{path}: {}", reply.escape_ascii());
        answered += usize::from(reply[9] == b'2');
    }
    assert!(answered > 20, "{answered}");
}

#[test]
fn however_damaged_a_requests_head_opens_nothing_without_the_token_and_stops_no_server() {
    let (env, (_open, input)) = (crate::env(1), std::sync::mpsc::channel::<u64>());
    env.set("rest.protect-reads", true).set("metrics.reporter.p.type", "prometheus");
    env.set("metrics.reporter.p.port", 0).from_blocking_iter(input).for_each(drop);
    let Served { job, .. } = Served::start(env, "fuzz");
    let ask = |address, head: &[u8]| {
        let (mut socket, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
        socket.write_all(&[head, b"\r\n\r\n"].concat()).unwrap();
        // The server may have hung up already.
        let _ = socket.shutdown(Shutdown::Write);
        let _ = socket.read_to_end(&mut reply);
        let asks_for_token = String::from_utf8_lossy(&reply).contains("name=\"token\"");
        if asks_for_token { Some(b'4') } else { reply.get(9).copied() }
    };
    let (web, scraped) = (job.web_address().unwrap(), job.reporter_address("p").unwrap());
    let samples = [
        "Host: localhost:1\r\nOrigin: http://localhost:1\r\nAuthorization: Bearer a",
        "Host: [::1]\r\nCookie: a=b; streamgauge-1=0",
    ];
    let (samples, mut refused) = (samples.map(|head| format!("GET /config HTTP/1.0\r\n{head}")), 0);
    for head in damaged(&samples, 200) {
        let answers = [ask(web, &head), ask(scraped, &head)];
        assert!(
            matches!(answers, [Some(b'4') | None, Some(b'2' | b'4')]),
            "{}",
            head.escape_ascii()
        );
        refused += usize::from(answers[0].is_some());
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn however_damaged_a_command_line_is_read_or_refused() {
    let samples =
        ["-p 4 -Da.b=c -D d=e --fresh --summary=out --input -1 --北 x", "--config a -- -"];
    let mut verdicts = [0; 2];
    for line in damaged(&samples, 2000) {
        let parsed = LaunchOptions::parse(String::from_utf8_lossy(&line).split(' '));
        verdicts[usize::from(parsed.is_ok())] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 20), "{verdicts:?}");
}
