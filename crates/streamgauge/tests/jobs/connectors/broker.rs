//! One node of Apache Kafka, and plain clients of it.

use std::process::Command;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::installed;
use crate::reporters::{serve, spare_port};
use crate::support::Process;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Broker {
    folder: tempfile::TempDir,
    port: u16,
    pub address: String,
    /// It takes the user `ann` with the password `s3cret`.
    pub sasl_address: String,
}

impl Broker {
    pub fn new() -> Self {
        let (folder, ports) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| spare_port()));
        let [address, sasl_address, controller] = ports.map(|port| format!("127.0.0.1:{port}"));
        let settings = format!(
            "process.roles=broker,controller
             node.id=1
             log.dirs=data
             controller.quorum.voters=1@{controller}
             controller.listener.names=CONTROLLER
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
             listeners=PLAINTEXT://{address},SASL_PLAINTEXT://{sasl_address},CONTROLLER://{controller}
             sasl.enabled.mechanisms=PLAIN
             listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_ann=s3cret;
             auto.create.topics.enable=false
             log.retention.ms=-1
             log.cleaner.dedupe.buffer.size=2000000
             offsets.topic.num.partitions=1
             offsets.topic.replication.factor=1
             transaction.state.log.num.partitions=1
             transaction.state.log.replication.factor=1
             transaction.state.log.min.isr=1"
        );
        std::fs::write(folder.path().join("server.properties"), settings).unwrap();
        let broker = Self { folder, port: ports[0], address, sasl_address };
        let format =
            "kafka.tools.StorageTool format -t AAAAAAAAAAAAAAAAAAAAAg -c server.properties";
        let ended = Process::start(&mut broker.java(format)).ended();
        assert_eq!(ended.code, Some(0), "{ended:?}");
        broker
    }

    fn java(&self, args: &str) -> Command {
        let mut java = Command::new("java");
        java.args([
            "-Xmx300m",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            &(installed("KAFKA_JARS") + "/*"),
        ]);
        java.args(args.split(' ')).current_dir(&self.folder);
        java
    }

    pub fn start(&self) -> Process {
        serve(&mut self.java("kafka.Kafka server.properties"), self.port)
    }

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
