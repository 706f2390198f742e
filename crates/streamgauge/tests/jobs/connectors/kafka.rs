use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use streamgauge::connectors::{
    KafkaMessage, KafkaSink, KafkaSource, Source, SourceReader, StartFrom,
};
use streamgauge::prelude::*;

use super::broker::{Broker, PATIENCE};
use super::total;
use crate::support::until;

type Numbers = KafkaSource<fn(&KafkaMessage<'_>) -> Result<Option<i64>>>;

fn numbers(broker: &Broker, topic: &str) -> Numbers {
    KafkaSource::json(&broker.address, [topic])
}

fn read<T: streamgauge::Data + Ord>(
    source: impl Source<Reader: SourceReader<Out = T>>,
) -> Result<Vec<T>> {
    let env = crate::env(3);
    let read = env.add_source(source).collect();
    env.execute("read")?;
    Ok(crate::sorted(read.take()))
}

#[test]
#[ignore = "needs Kafka, which scripts/test installs"]
fn messages_keep_their_parts_and_a_source_starts_and_ends_where_it_is_told() {
    let (broker, env) = (Broker::new(), crate::env(2));
    let _process = broker.start();
    broker.topic("parts", 2);
    let sink = KafkaSink::new(&broker.address, "parts", |&number: &u64, message| {
        message.value.extend(number.to_string().bytes());
        message.headers.push(("城市".into(), b"x".into()));
        (message.is_tombstone, message.timestamp) =
            (number == 9, Some((1000 + number as i64).into()));
        Ok(())
    });
    crate::numbers(&env, 10).add_sink(sink.key(|number| format!("k{}", number % 2)));
    env.execute("write").unwrap();

    let parts = KafkaSource::new(&broker.address, ["parts"], |message| {
        let text =
            |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap_or(b"none").into()).unwrap();
        let parts = [message.value(), message.key(), message.header("城市")].map(text).join(" ");
        Ok(Some(format!("{parts} {}", message.timestamp().unwrap().as_millis())))
    });
    assert_eq!(read(parts.bounded()).unwrap()[8..], ["8 k0 x 1008", "none k1 x 1009"]);

    let all = || numbers(&broker, "parts").bounded();
    assert_eq!(read(all().start_from(StartFrom::Latest)).unwrap(), [0; 0]);
    assert_eq!(read(all().group("g")).unwrap(), Vec::from_iter(0..9));
    // What a transaction has taken back leaves a gap at the end of its partition.
    broker.write("parts", 0, [20]);
    let producer: BaseProducer = broker.client(&[("transactional.id", "t")]);
    producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
    producer.send(BaseRecord::<(), _>::to("parts").partition(0).payload("21")).unwrap();
    producer.flush(PATIENCE).and_then(|()| producer.abort_transaction(PATIENCE)).unwrap();
    assert_eq!(read(all().group("g")).unwrap(), [20]);
    let since = StartFrom::Time(Timestamp::now() - Duration::from_secs(3600));
    assert_eq!(read(all().start_from(since)).unwrap(), [20]);

    let login = |password| {
        Numbers::json(&broker.sasl_address, ["parts"])
            .bounded()
            .property("security.protocol", "sasl_plaintext")
            .property("sasl.mechanism", "PLAIN")
            .property("sasl.username", "ann")
            .property("sasl.password", password)
    };
    assert_eq!(read(login("s3cret")).unwrap().len(), 10);
    broker.topic("words", 1);
    broker.write("words", 0, ["1", "two"]);
    for (source, expected) in [
        (login("hunter2"), "SASL authentication"),
        (numbers(&broker, "prats"), "cannot read the Kafka topic \"prats\""),
        (all().property("fetch.bytes", "hunter2"), "the Kafka property fetch.bytes"),
        (numbers(&broker, "words"), "words-0, offset 1"),
    ] {
        let error = read(source).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
#[ignore = "needs Kafka, which scripts/test installs"]
fn a_copy_loses_nothing_to_a_killed_broker_a_restart_or_a_new_partition() {
    let (broker, folder, env) = (Broker::new(), tempfile::tempdir().unwrap(), crate::env(2));
    let first = broker.start();
    [("in", 2), ("out", 2)]
        .into_iter()
        .for_each(|(name, partitions)| broker.topic(name, partitions));
    broker.write("in", 0, 0..50_000);
    broker.write("in", 1, 50_000..100_000);
    env.enable_checkpointing(Duration::from_millis(200), folder.path());
    let has_failed = AtomicBool::new(false);
    let copy = move |number| {
        (number % 20 == 0).then(|| std::thread::sleep(Duration::from_millis(1)));
        if number == 45_000 && !has_failed.swap(true, SeqCst) { Err("once") } else { Ok(number) }
    };
    env.add_source(numbers(&broker, "in").group("copy").discover_every(Duration::from_secs(1)))
        .try_map(copy)
        .add_sink(KafkaSink::json(&broker.address, "out"));
    let job = env.execute_detached("copy").unwrap();
    until(|| total(&job, "numBytesSend") > 50_000.0);

    drop(first);
    // A job can be cancelled while it waits for the brokers.
    let other = crate::env(1);
    other.add_source(numbers(&broker, "in").group("other")).for_each(drop);
    crate::numbers(&other, 10).add_sink(KafkaSink::json(&broker.address, "out"));
    let other = other.execute_detached("other").unwrap();
    assert!(!other.wait_timeout(Duration::from_secs(2)));
    other.cancel();
    assert!(other.wait_timeout(Duration::from_secs(20)));

    let _second = broker.start();
    broker.topic("in", 3);
    broker.write("in", 2, 100_000..101_000);
    until(|| total(&job, "committedOffset") == 101_000.0);
    let figures = ["pendingRecords", "records-lag", "numRestarts"].map(|name| total(&job, name));
    assert_eq!(figures, [0.0, 0.0, 1.0]);
    // A checkpoint comes before the commit, so all that was read has been written.
    let copied = BTreeSet::from_iter(read(numbers(&broker, "out").bounded()).unwrap());
    assert!(copied.into_iter().eq(0..101_000));
    let (group, mut wanted): (BaseConsumer, _) =
        (broker.client(&[("group.id", "copy")]), rdkafka::TopicPartitionList::new());
    wanted.add_partition("in", 2);
    let committed = group.committed_offsets(wanted, PATIENCE).unwrap();
    assert_eq!(committed.elements()[0].offset().to_raw(), Some(1000));
}

#[test]
#[ignore = "needs Kafka, which scripts/test installs"]
fn the_worst_partitions_lag_is_reported_and_a_partition_far_ahead_waits_in_a_backfill() {
    const HOUR: i64 = 3_600_000;
    let (broker, now, env) = (Broker::new(), Timestamp::now().as_millis(), crate::env(1));
    let _process = broker.start();
    broker.topic("lag", 2);
    broker.write("lag", 0, [now]);
    broker.write("lag", 1, [now - 2 * HOUR]);
    let timed = |env: &Environment, source: Numbers| {
        env.add_source(source).assign_timestamps(|&time| time, Watermarks::bounded(Duration::ZERO))
    };
    timed(&env, numbers(&broker, "lag")).for_each(drop);
    let job = env.execute_detached("lag").unwrap();
    until(|| total(&job, "currentEmitEventTimeLag") >= (2 * HOUR) as f64);
    assert!(total(&job, "currentEmitEventTimeLag") < 2.1 * HOUR as f64);
    let of_the_old = job.metrics().named("split").with("partition", "1").sum();
    assert_eq!(job.metrics().named("mostLaggingSplit").sum(), of_the_old.or(Some(-1.0)));

    // Both cover the same time, so read at the same rate, the sparse one would soon be at its end.
    broker.topic("old", 2);
    broker.write("old", 0, (0..400_000).map(|step| step * 10));
    broker.write("old", 1, (0..40_000).map(|step| step * 100 + 1));
    let env = crate::env(1);
    let source = numbers(&broker, "old").bounded().property("max.partition.fetch.bytes", 20_000);
    let read = timed(&env, source)
        .map(|time| {
            (time % 1000 <= 1).then(|| std::thread::sleep(Duration::from_millis(1)));
            time
        })
        .collect();
    env.execute("backfill").unwrap();
    let read = read.take();
    assert_eq!(BTreeSet::from_iter(&read).len(), read.len());
    let sparse_in_first_half = read[..220_000].iter().filter(|&time| time % 10 == 1).count();
    assert!(read.len() == 440_000 && sparse_in_first_half < 35_000, "{sparse_in_first_half}");
}

#[test]
#[ignore = "needs Kafka, which scripts/test installs"]
fn a_resumed_source_may_be_rescaled_and_passes_over_deleted_messages_only_if_told_to() {
    let (broker, folder) = (Broker::new(), tempfile::tempdir().unwrap());
    let _process = broker.start();
    broker.topic("t", 5);
    // It stops with a checkpoint once it has read so many.
    let run = |parallelism, source: Numbers, count: usize| {
        let env = crate::env(parallelism);
        env.enable_checkpointing(Duration::from_secs(3600), folder.path());
        let read = env.add_source(source).uid("in").collect();
        let job = env.execute_detached("resumed").map_err(|error| error.to_string())?;
        until(|| {
            job.wait_timeout(Duration::ZERO)
                || job.metrics().named("numRecordsOut").of_operator("Source: Kafka").sum()
                    >= Some(count as f64)
        });
        job.stop();
        job.wait().map(|_| crate::sorted(read.take())).map_err(|error| error.to_string())
    };
    for (round, parallelism) in [(0, 2), (1, 7), (2, 1)] {
        let new = Vec::from_iter(round * 5..round * 5 + 5);
        new.iter().for_each(|&number| broker.write("t", number as i32 % 5, [number]));
        // Where to start counts only for the first time.
        let start = if round == 0 { StartFrom::Earliest } else { StartFrom::Latest };
        assert_eq!(run(parallelism, numbers(&broker, "t").start_from(start), 5), Ok(new));
    }
    assert!(
        run(1, numbers(&broker, "t").bounded(), 1).unwrap_err().contains("from an unbounded one")
    );

    assert!(
        run(1, numbers(&broker, "other"), 1).unwrap_err().contains("was reading the topic \"t\"")
    );

    broker.write("t", 0, [20, 21]);
    broker.delete_before("t", 0, 4);
    assert!(run(1, numbers(&broker, "t"), 1).unwrap_err().contains("no longer has the messages"));
    assert_eq!(
        run(1, numbers(&broker, "t").property("auto.offset.reset", "earliest"), 1),
        Ok(vec![21])
    );
}

#[test]
#[ignore = "needs Kafka, which scripts/test installs"]
fn over_tls_only_a_broker_that_is_trusted_is_written_and_read() {
    let (own, other) = (crate::reporters::certificate(), crate::reporters::certificate());
    let [key, chain] =
        [own.signing_key.serialize_pem(), own.cert.pem()].map(|pem| pem.replace('\n', "\\n"));
    let broker = Broker::with(&format!(
        "ssl.keystore.type=PEM\nssl.keystore.key={key}\nssl.keystore.certificate.chain={chain}"
    ));
    let _process = broker.start();
    broker.topic("t", 1);
    let trusting = |pem: String| {
        let env = crate::env(1);
        env.set("kafka.security.protocol", "sasl_ssl").set("kafka.ssl.ca.pem", pem);
        env.set("kafka.sasl.mechanism", "PLAIN")
            .set("kafka.sasl.username", "ann")
            .set("kafka.sasl.password", "s3cret");
        env
    };
    let write = |env: Environment| {
        crate::numbers(&env, 3).add_sink(KafkaSink::json(&broker.sasl_address, "t"));
        env.execute("write").map(drop).map_err(|error| error.to_string())
    };
    let read = |env: Environment| {
        let read = env.add_source(Numbers::json(&broker.sasl_address, ["t"]).bounded()).collect();
        env.execute("read").map(|_| read.take()).map_err(|error| error.to_string())
    };
    assert!(write(trusting(other.cert.pem())).unwrap_err().contains("certificate"));
    assert!(read(trusting(other.cert.pem())).unwrap_err().contains("certificate"));
    write(trusting(own.cert.pem())).unwrap();
    assert_eq!(read(trusting(own.cert.pem())), Ok(vec![0, 1, 2]));
}
