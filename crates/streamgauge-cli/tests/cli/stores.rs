//! `watch` with Kafka, OpenSearch and Redis. It is killed on the way, and started again.

use std::collections::BTreeMap;

use crate::support::servers::{OpenSearch, redis, spare_port};
use crate::support::{eventually, until};
use crate::{Scene, event};

const SAVING: &str = "-Dexecution.checkpointing.interval=100ms -Dexecution.checkpointing.dir=saved";
const ROWS: u64 = 30_000;

impl Scene {
    /// Each row is a key in a window of its own, with two events of which one is an error.
    fn follow_through_a_kill(&self, output: &str, count: impl Fn() -> u64) {
        let rows = (0..ROWS).flat_map(|row| {
            ["error", "view"].map(|kind| event(&format!("k{}", row % 7), row, kind))
        });
        std::fs::write(self.path("app.log"), String::from_iter(rows)).unwrap();
        let line = format!("watch -f app.log --window 1s --max-delay 0 --output {output} {SAVING}");
        let first = self.start(&line);
        until(|| count() > 0);
        drop(first);
        let mut second = self.start(&line);
        until(|| second.assert_running() && count() >= ROWS);
        second.signal("TERM");
        assert_eq!(second.ended().code, Some(0));
        assert_eq!((count(), self.counts()), (ROWS, [2 * ROWS, ROWS, 0, 0, ROWS]));
    }
}

#[test]
#[ignore = "needs Redis, which scripts/test installs"]
fn redis_gets_a_hash_for_each_key_and_window_which_a_replay_overwrites() {
    let (scene, port) = (Scene::new(), spare_port());
    let (_server, url) =
        (redis(scene.0.path(), port), format!("redis://:s3cret@127.0.0.1:{port}/2"));
    let connect = || eventually(|| redis::Client::open(&*url).unwrap().get_connection().ok());
    let count = || redis::cmd("DBSIZE").query(&mut connect()).unwrap();
    scene.follow_through_a_kill(&format!("{url}/seen"), count);

    let replay =
        scene.watch(event("k1", 1, "view"), &format!("--all --window 1s --output {url}/seen"));
    assert!(replay.code == Some(0) && !replay.stderr.contains("s3cret"), "{replay:?}");
    let hash: BTreeMap<String, String> =
        redis::cmd("HGETALL").arg("seen:k1:1970-01-01T00:00:01Z").query(&mut connect()).unwrap();
    let fields = ["alert", "key", "total", "errors", "partial"].map(|name| hash[name].as_str());
    assert_eq!((fields, count()), (["", "k1", "1", "0", "false"], ROWS));
}

#[test]
#[ignore = "needs OpenSearch, which scripts/test installs"]
fn opensearch_gets_a_document_for_each_key_and_window_however_long_the_key() {
    let (scene, server) = (Scene::new(), OpenSearch::new());
    let (_process, url) = (server.start(), format!("elasticsearch://127.0.0.1:{}", server.port));
    scene.follow_through_a_kill(&format!("{url}/seen"), || server.count("seen").unwrap_or(0));
    assert_eq!(server.get("seen/_doc/k1:1970-01-01T00:00:01Z").unwrap()["_source"]["total"], 2);

    let long = ["a", "b"].map(|last| event(&("北".repeat(300) + last), 1, "error")).concat();
    for _ in 0..2 {
        assert_eq!(scene.watch(&long, &format!("--output {url}/long")).code, Some(0));
        assert_eq!(server.count("long"), Some(2));
    }
}

#[cfg(feature = "kafka")]
#[test]
#[ignore = "needs Kafka, which scripts/test installs"]
fn kafka_gets_every_row_and_a_topic_is_watched_as_a_file_or_live() {
    use streamgauge::connectors::{KafkaSink, KafkaSource};

    let broker =
        crate::support::servers::Broker::with("auto.create.topics.enable=true\nnum.partitions=3");
    let (scene, _process, url) =
        (Scene::new(), broker.start(), format!("kafka://{}", broker.address));
    let write = |topic: &str, lines: Vec<String>| {
        let env = streamgauge::Environment::new();
        let sink = KafkaSink::new(&broker.address, topic, |line: &String, message| {
            message.value.extend(line.bytes());
            Ok(())
        });
        // They all go to one partition, and the others stay silent.
        env.from_blocking_iter(lines).add_sink(sink.key(|_| "one"));
        env.execute("write").unwrap();
    };
    write("seen", vec!["first".into()]);
    scene.follow_through_a_kill(&format!("{url}/seen"), || {
        let env = streamgauge::Environment::new();
        let read =
            env.add_source(KafkaSource::strings(&broker.address, ["seen"]).bounded()).collect();
        env.execute("read").unwrap();
        std::collections::BTreeSet::from_iter(read.take()).len() as u64 - 1
    });

    write("in", vec![event("a", 0, "error"), "{\n\"oops\"}".into(), event("a", 0, "view")]);
    let whole =
        scene.start(&format!("watch {url}/in --bounded --window 1s --rejects rejects")).finish();
    assert!(whole.stderr.contains(", offset 1 is malformed"), "{whole:?}");
    assert_eq!((scene.counts(), &*scene.read("rejects")), ([2, 1, 1, 0, 1], "{ \"oops\"}\n"));
    let mut live = scene.start(&format!("watch {url}/in --window 1s --max-delay 0"));
    until(|| live.assert_running() && live.stdout() == whole.stdout);
    drop(live);
    scene.start(&format!("watch {url}/in --bounded --from latest")).finish();
    assert_eq!(scene.counts(), [0; 5]);
}

#[test]
fn a_url_that_cannot_be_used_is_named_without_its_password() {
    let scene = Scene::new();
    let kafka = if cfg!(feature = "kafka") { "kafka.sasl.password" } else { "--features kafka" };
    for (output, message) in [
        ("kafka://ann:s3cret@127.0.0.1:1/t", kafka),
        ("redis://:s3cret@127.0.0.1:1/0", "needs a prefix"),
        ("redis://:s3cret@127.0.0.1:1", "redis://HOST:PORT/PREFIX"),
        ("elasticsearch://ann:s3cret@127.0.0.1:1/i", "username and password"),
        ("http://ann:s3cret@127.0.0.1:1/i", "cannot write to http://"),
    ] {
        let ended = scene.watch(event("a", 1, "error"), &format!("--output {output}"));
        assert!(ended.stderr.contains(message) && !ended.stderr.contains("s3cret"), "{ended:?}");
    }
}
