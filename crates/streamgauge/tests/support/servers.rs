//! Real servers, on loopback.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use serde_json::{Value, json};

use super::{Process, http_get, until};

/// A port that a server can be started on again and again. It is below those that the system hands
/// out, so no other socket takes it in between.
pub fn spare_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 100) as u16 * 100;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, SeqCst));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// Starts a server, and waits until it listens on `port`.
pub fn serve(command: &mut Command, port: u16) -> Process {
    let mut process = Process::start(command);
    until(|| process.assert_running() && TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

fn installed(variable: &str) -> String {
    std::env::var(variable).expect("run scripts/test")
}

/// It answers only once a write is on disk, so killing it loses nothing that was answered.
pub fn redis(folder: &Path, port: u16) -> Process {
    let options = format!(
        "--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always --requirepass s3cret"
    );
    serve(Command::new("redis-server").args(options.split(' ')).current_dir(folder), port)
}

pub struct OpenSearch {
    folder: tempfile::TempDir,
    pub port: u16,
    pub url: String,
}

impl OpenSearch {
    pub fn new() -> Self {
        Self::with("200kb", "-Xmx400m\n-XX:TieredStopAtLevel=1")
    }

    pub fn with(longest_request: &str, java: &str) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), spare_port());
        let (at, home) = (folder.path(), installed("OPENSEARCH_PREFIX") + "/libexec/opensearch");
        std::fs::create_dir_all(format!("{home}/plugins")).unwrap();
        let settings = json!({
            "discovery.type": "single-node", "network.host": "127.0.0.1",
            "http.port": port, "transport.port": spare_port(), "http.max_content_length": longest_request,
            "path.data": at.join("data"), "path.logs": at.join("logs"),
            "cluster.routing.allocation.disk.threshold_enabled": false,
        });
        for (name, text) in [
            ("opensearch.yml", settings.to_string()),
            ("log4j2.properties", String::new()),
            (
                "jvm.options",
                format!(
                    "{java}\n--add-modules=jdk.incubator.vector\n-javaagent:{home}/agent/opensearch-agent.jar\n"
                ),
            ),
        ] {
            std::fs::write(at.join(name), text).unwrap();
        }
        Self { folder, port, url: format!("http://127.0.0.1:{port}") }
    }

    pub fn start(&self) -> Process {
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

    pub fn get(&self, path: &str) -> Option<Value> {
        http_get(&format!("{}/_refresh", self.url));
        serde_json::from_str(&http_get(&format!("{}/{path}", self.url))?).ok()
    }

    pub fn count(&self, index: &str) -> Option<u64> {
        self.get(&format!("{index}/_count"))?["count"].as_u64()
    }
}

/// One node of Apache Kafka.
pub struct Broker {
    folder: tempfile::TempDir,
    port: u16,
    pub address: String,
    /// It takes the user `ann` with the password `s3cret`.
    pub sasl_address: String,
}

impl Broker {
    pub fn new() -> Self {
        Self::with("")
    }

    /// With more settings. Those that hold a key and a certificate turn on TLS.
    pub fn with(more: &str) -> Self {
        let (folder, ports) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| spare_port()));
        let [address, sasl_address, controller] = ports.map(|port| format!("127.0.0.1:{port}"));
        let secure = if more.contains("ssl.keystore") { "SASL_SSL" } else { "SASL_PLAINTEXT" };
        let settings = format!(
            "process.roles=broker,controller
             node.id=1
             log.dirs=data
             controller.quorum.voters=1@{controller}
             controller.listener.names=CONTROLLER
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL:{secure},CONTROLLER:PLAINTEXT
             listeners=PLAINTEXT://{address},SASL://{sasl_address},CONTROLLER://{controller}
             sasl.enabled.mechanisms=PLAIN
             listener.name.sasl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_ann=s3cret;
             auto.create.topics.enable=false
             log.retention.ms=-1
             log.cleaner.dedupe.buffer.size=2000000
             offsets.topic.num.partitions=1
             offsets.topic.replication.factor=1
             transaction.state.log.num.partitions=1
             transaction.state.log.replication.factor=1
             transaction.state.log.min.isr=1
             {more}"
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
}
