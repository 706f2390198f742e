use std::process::Command;

use serde_json::json;

use super::broker::Broker;
use crate::examples::path_of;
use crate::reporters::graphite::Site;
use crate::support::servers::OpenSearch;
use crate::support::{Process, until};

#[test]
#[ignore = "needs Kafka, OpenSearch and Graphite, which scripts/test installs"]
fn the_example_is_killed_and_resumed_and_its_documents_and_metrics_arrive() {
    let (broker, store, site) = (Broker::new(), OpenSearch::new(), Site::new());
    let _servers = (broker.start(), store.start(), site.carbon());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("blocked.txt"), "\u{feff}u3\r\n\r\nu4").unwrap();
    let visit =
        |number: u32| json!({"user": format!("u{}", number % 10), "url": format!("/{number}")});
    broker.topic("visits", 2);
    broker.write("visits", 0, (0..40_000).map(visit));

    let args = format!(
        "--brokers {} --elasticsearch {} --blacklist blocked.txt -p 1 -D rest.port=0 \
         -D execution.checkpointing.interval=200ms -D execution.checkpointing.dir=checkpoints \
         -D metrics.reporter.g.type=graphite -D metrics.reporter.g.host=127.0.0.1 \
         -D metrics.reporter.g.port={} -D metrics.reporter.g.interval=1s",
        broker.address, store.url, site.port
    );
    let start = || {
        Process::start(
            Command::new(path_of("blacklist")).args(args.split(' ')).current_dir(&folder),
        )
    };
    let mut first = start();
    until(|| first.assert_running() && store.count("visits") > Some(8000));
    drop(first);
    broker.write("visits", 1, (40_000..41_000).map(visit));
    let mut second = start();
    until(|| second.assert_running() && store.count("visits") == Some(32_800));
    assert_eq!(store.get("visits/_doc/1-5").unwrap()["_source"]["url"], "/40005");

    let values = |path: &str| {
        Vec::from_iter(site.query(&format!("*.taskmanager.*.MyFlinkJobs.{path}")).into_values())
    };
    until(|| {
        values("Source-_Kafka.0.KafkaSourceReader.topic.visits.partition.1.committedOffset")
            .contains(&1000.0)
    });
    until(|| values("My_Map.0.blocked.count").iter().any(|&blocked| blocked >= 200.0));
    until(|| values("Sink-_es.0.numRecordsIn.count").iter().any(|&written| written >= 800.0));
}
