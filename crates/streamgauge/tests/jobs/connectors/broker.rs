//! Plain clients of a node of Kafka.

use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

pub use crate::support::servers::Broker;

pub const PATIENCE: Duration = Duration::from_secs(60);

impl Broker {
    pub fn client<T: FromClientConfig>(&self, properties: &[(&str, &str)]) -> T {
        let mut config = rdkafka::ClientConfig::new();
        config.set("bootstrap.servers", &self.address);
        properties.iter().fold(&mut config, |config, (key, value)| config.set(*key, *value));
        config.create().unwrap()
    }

    /// Makes a topic, or gives one more partitions.
    pub fn topic(&self, name: &str, partitions: i32) {
        let (admin, options): (AdminClient<DefaultClientContext>, _) =
            (self.client(&[]), AdminOptions::new());
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
            if admin.create_topics([&topic], &options).await.unwrap()[0].is_err() {
                let more = NewPartitions::new(name, partitions as usize);
                admin.create_partitions([&more], &options).await.unwrap().remove(0).unwrap();
            }
        });
    }

    /// Does what retention would.
    pub fn delete_before(&self, topic: &str, partition: i32, offset: i64) {
        let (admin, mut list): (AdminClient<DefaultClientContext>, _) =
            (self.client(&[]), rdkafka::TopicPartitionList::new());
        list.add_partition_offset(topic, partition, rdkafka::Offset::Offset(offset)).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(admin.delete_records(&list, &AdminOptions::new())).unwrap();
    }

    pub fn write(&self, topic: &str, partition: i32, values: impl IntoIterator<Item: ToString>) {
        let producer: BaseProducer = self.client(&[
            ("enable.idempotence", "true"),
            ("queue.buffering.max.messages", "10000000"),
        ]);
        for value in values {
            let value = value.to_string();
            producer
                .send(BaseRecord::<(), _>::to(topic).partition(partition).payload(&value))
                .unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }
}
