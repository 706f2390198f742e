//! What the clients of the source and of the sink have in common.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

use crate::connectors::KAFKA_PREFIX;
use crate::{Error, Result, RuntimeContext};

pub(super) type Consumer = BaseConsumer<Listener>;

/// librdkafka's properties.
#[derive(Clone, Default)]
pub(super) struct Properties(Vec<(String, String)>);

impl Properties {
    pub(super) fn set(&mut self, key: &str, value: impl ToString) {
        self.0.push((key.into(), value.to_string()));
    }

    /// `defaults`, then the job's settings below `kafka.`, and then these.
    pub(super) fn for_client(
        &self,
        ctx: &RuntimeContext,
        defaults: &[(&str, &str)],
    ) -> ClientConfig {
        let settings = ctx
            .config()
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix(KAFKA_PREFIX)?, value)));
        let own = self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let mut config = ClientConfig::new();
        config.set("client.id", "streamgauge").set_log_level(RDKafkaLogLevel::Error);
        defaults
            .iter()
            .copied()
            .chain(settings)
            .chain(own)
            .fold(&mut config, |config, (key, value)| config.set(key, value));
        config
    }
}

pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &ClientConfig,
    context: C,
) -> Result<T> {
    config.create_with_context(context).map_err(|error| match error {
        // Its own message would show the value, which may be a password.
        KafkaError::ClientConfig(_, why, key, _) => {
            Error::refusal(format_args!("the Kafka property {key}: {why}"))
        }
        other => Error::refusal(other),
    })
}

/// A consumer's listener hears of errors only while it is polled. A poll with no time at all would stop
/// at each line of librdkafka's log.
pub(super) fn hear_errors(consumer: &Consumer) {
    while consumer.poll(Duration::from_millis(5)).is_some() {}
}

/// Logs a client's errors, ever less often. The client itself goes on trying.
#[derive(Default)]
pub(super) struct Listener {
    errors: AtomicU64,
    refusal: Mutex<Option<String>>,
}

impl Listener {
    /// Fails if a broker has turned down the login, or its certificate is not trusted.
    pub(super) fn check_login(&self) -> Result<()> {
        self.refusal.lock().take().map_or(Ok(()), |why| Err(format!("Kafka: {why}").into()))
    }
}

impl ClientContext for Listener {
    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            // A connection that is lost during the login has that code too, with a local cause.
            Some(RDKafkaErrorCode::Authentication) if !reason.contains("Local:") => {
                *self.refusal.lock() = Some(reason.into());
            }
            Some(RDKafkaErrorCode::SSL) if reason.contains("certificate") => {
                *self.refusal.lock() = Some(reason.into())
            }
            Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::PartitionEOF) => {}
            _ if (self.errors.fetch_add(1, Relaxed) + 1).is_power_of_two() => {
                tracing::warn!("Kafka: {reason}")
            }
            _ => {}
        }
    }
}

impl ConsumerContext for Listener {}
