//! The `window` job from one Kafka topic to another, as `flink/KafkaJob.java` has it.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde::Serialize;
use streamgauge::connectors::{KafkaSink, KafkaSource};
use streamgauge::prelude::*;

use crate::event::Event;
use crate::run::Run;
use crate::workloads;

const PARTITIONS: u64 = 4;

/// Writes each value to its partition, with the settings of the sink and nothing around the client.
pub fn produce(
    brokers: &str,
    topic: &str,
    messages: impl Iterator<Item = (Option<i32>, impl AsRef<[u8]>)>,
) -> Result<()> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("enable.idempotence", "true");
    let producer: BaseProducer = config.create()?;
    for (partition, value) in messages {
        let mut record = BaseRecord::<(), _>::to(topic).payload(value.as_ref());
        record.partition = partition;
        while let Err((error, back)) = producer.send(record) {
            if error.rdkafka_error_code() != Some(rdkafka::types::RDKafkaErrorCode::QueueFull) {
                return Err(error.into());
            }
            producer.poll(Duration::from_millis(1));
            record = back;
        }
    }
    Ok(producer.flush(Duration::from_secs(600))?)
}

pub fn write_events(brokers: &str, count: u64) -> Result<()> {
    let json = |i| serde_json::to_vec(&Event::<String>::number(i)).unwrap_or_default();
    produce(brokers, "events", (0..count).map(|i| (Some((i % PARTITIONS) as i32), json(i))))
}

#[derive(Serialize)]
struct Totals {
    user_id: u64,
    count: i64,
    sum: i64,
}

pub fn window(env: &Environment, run: &Run, brokers: &str) {
    let started = run.clone();
    let events =
        env.add_source(KafkaSource::json(brokers, ["events"]).bounded()).rich_map(move |_| {
            started.begin();
            Ok(|event: Event<compact_str::CompactString>| Ok(event))
        });
    let totals = workloads::windowed(events);
    workloads::tally_windows(totals.clone(), run);
    totals
        .map(|window| Totals {
            user_id: window.key,
            count: window.value.count,
            sum: window.value.sum,
        })
        .add_sink(KafkaSink::json(brokers, "totals"));
}
