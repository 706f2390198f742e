//! Events from a Kafka topic, each a JSON object.

use streamgauge::connectors::{KafkaMessage, KafkaSource, StartFrom};
use streamgauge::prelude::*;

use super::findings::Place;
use super::origin::Topic;
use super::{EventFormat, Reading};
use crate::event::Parsed;

pub fn read(env: &Environment, topic: Topic, format: &EventFormat) -> Result<DataStream<Parsed>> {
    let mut reading = Reading::new(format);
    let start = match topic.from.as_deref() {
        None => StartFrom::Committed,
        Some("earliest") => StartFrom::Earliest,
        Some("latest") => StartFrom::Latest,
        Some(time) => {
            StartFrom::Time(format.findings.fields.times.any_form(time).map_err(|flaw| {
                format!("--from is earliest, latest or a time, and {time:?} {flaw}")
            })?)
        }
    };
    if start == StartFrom::Committed
        && env.config().get("kafka.group.id").is_some()
        && !env.has_checkpoints()
    {
        tracing::warn!(
            "without checkpoints, the first windows count only what the group has yet to read"
        );
    }
    let decode = move |message: &KafkaMessage<'_>| {
        let Some(value) = message.value() else { return Ok(None) };
        let text = str::from_utf8(value).map_err(|_| "it is not UTF-8 text".into());
        let event = text.and_then(|text| reading.json(text));
        let place = || Place {
            order: (format!("{}", message.partition()), message.offset() as u64),
            name: Box::new(message.to_string()),
        };
        reading.parsed(event, value, place)
    };
    let source = KafkaSource::new(&topic.brokers, [topic.name], decode).start_from(start);
    Ok(env.add_source(if topic.is_bounded { source.bounded() } else { source }))
}
