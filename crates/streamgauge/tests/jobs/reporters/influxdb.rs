use std::process::Command;

use serde_json::{Value, json};
use ureq::tls::{Certificate, TlsConfig};

use super::{
    Measured, awkward_counts, awkward_names, certificate, encoded, in_order, serve, spare_port,
};
use crate::support::{Process, until};

const OPERATOR: &str = "taskmanager_job_task_operator";
const PASSWORD: &str = "p&ss word";

/// A server that wants TLS and a login.
pub struct Site {
    folder: tempfile::TempDir,
    port: u16,
    client: ureq::Agent,
}

impl Site {
    pub fn new() -> (Self, Process) {
        let (folder, port, own) = (tempfile::tempdir().unwrap(), spare_port(), certificate());
        let at = folder.path().display();
        let config = format!(
            "reporting-enabled = false\nbind-address = '127.0.0.1:{}'\n[meta]\ndir = '{at}/meta'\n\
             [data]\ndir = '{at}/data'\nwal-dir = '{at}/wal'\n[monitor]\nstore-enabled = false\n\
             [http]\nbind-address = '127.0.0.1:{port}'\nauth-enabled = true\nhttps-enabled = true\n\
             https-certificate = '{at}/cert.pem'\nhttps-private-key = '{at}/key.pem'\n",
            spare_port()
        );
        for (name, text) in [
            ("config.toml", config),
            ("cert.pem", own.cert.pem()),
            ("key.pem", own.signing_key.serialize_pem()),
        ] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let roots = [Certificate::from_der(own.cert.der()).to_owned()];
        let tls = TlsConfig::builder()
            .root_certs(roots.into())
            .unversioned_rustls_crypto_provider(provider);
        let client = ureq::Agent::config_builder()
            .proxy(None)
            .tls_config(tls.build())
            .max_idle_connections(0)
            .build()
            .into();

        let site = Self { folder, port, client };
        let server = site.start();
        site.query(&format!("create user me with password '{PASSWORD}' with all privileges"));
        site.query("create database \"my db\"");
        (site, server)
    }

    pub fn start(&self) -> Process {
        serve(
            Command::new("influxd").args(["-config", "config.toml"]).current_dir(&self.folder),
            self.port,
        )
    }

    fn post(&self, path: &str, body: &str) -> String {
        let url =
            format!("https://127.0.0.1:{}/{path}&db=my+db&u=me&p={}", self.port, encoded(PASSWORD));
        self.client.post(url).send(body).unwrap().body_mut().read_to_string().unwrap()
    }

    fn query(&self, query: &str) -> Vec<Value> {
        let reply: Value =
            serde_json::from_str(&self.post(&format!("query?q={}", encoded(query)), "")).unwrap();
        reply["results"][0]["series"].as_array().cloned().unwrap_or_default()
    }

    /// The latest value of a field in each series of the measurements that end in `pattern`.
    pub fn latest(&self, field: &str, pattern: &str) -> Vec<Value> {
        let series = self
            .query(&format!("select last(\"{field}\") from /^{OPERATOR}_{pattern}$/ group by *"));
        series.iter().map(|series| series["values"][0][1].clone()).collect()
    }

    pub fn options(&self) -> Vec<(&'static str, String)> {
        let (port, ca_file) = (self.port.to_string(), self.folder.path().join("cert.pem"));
        let options = [
            ("scheme", "https"),
            ("host", "127.0.0.1"),
            ("port", &port),
            ("db", "my db"),
            ("username", "me"),
            ("password", PASSWORD),
            ("ca-file", ca_file.to_str().unwrap()),
        ];
        options.map(|(option, value)| (option, value.into())).into()
    }

    fn job(&self, more: &[(&str, &str)]) -> Measured {
        let (class, options) = (
            ("factory.class", "org.apache.flink.metrics.influxdb.InfluxdbReporterFactory"),
            self.options(),
        );
        let usual = options.iter().map(|(option, value)| (*option, &**value));
        Measured::start(&Vec::from_iter(usual.chain([class]).chain(more.iter().copied())))
    }
}

#[test]
#[ignore = "needs InfluxDB, which scripts/test installs"]
fn every_name_and_kind_is_read_back_across_an_outage() {
    let (site, server) = Site::new();
    let job = site.job(&[]);
    until(|| site.latest("count", "sum") == [json!(7)] && job.health("numReports") >= 2.0);
    assert_eq!(job.health("numFailedReports"), 0.0);
    assert_eq!(site.latest("p99", "sizes"), [json!(7)]);
    assert_eq!(site.latest("value", "tiny"), [json!(-0.000_012_34)]);
    assert_eq!(site.latest("value", "text"), [json!("say \"hi\"\nand end with \\")]);
    for pattern in ["label_seen", "named_.*"] {
        until(|| {
            in_order(site.latest("count", pattern).iter().filter_map(Value::as_f64))
                == awkward_counts()
        });
    }
    let tags = site.query(&format!(
        "show tag values from {OPERATOR}_label_seen with key in (label, task_name)"
    ));
    let tags = Vec::from_iter(
        tags[0]["values"].as_array().unwrap().iter().map(|pair| pair[1].as_str().unwrap()),
    );
    let is_writable =
        |name: &&String| !(name.is_empty() || name.contains('\n') || name.ends_with('\\'));
    assert!(
        awkward_names().iter().filter(is_writable).all(|name| tags.contains(&name.as_str())),
        "{tags:?}"
    );
    assert!(tags.contains(&"Source: Custom Source -> My Map -> Sink: es"));
    let measurements = site.query("show measurements with measurement =~ /^[^tj]/");
    assert!(measurements.is_empty(), "{measurements:?}");

    drop(server);
    job.notice_outage();
    let _server = site.start();
    until(|| site.latest("count", "sum") == [json!(107)]);
}

#[test]
#[ignore = "needs InfluxDB, which scripts/test installs"]
fn only_finite_values_are_sent_and_fields_keep_the_types_they_have() {
    let (site, _server) = Site::new();
    site.post(
        "write?rp=",
        &format!("{OPERATOR}_sum,old=1 count=0.5\n{OPERATOR}_tiny,old=1 value=1i"),
    );
    let job = site.job(&[("interval", "1 h"), ("filter.includes", "*.odd;*:sum,tiny")]);
    let metrics = job.finish().metrics();
    let health = |name| metrics.named(name).sum();
    assert_eq!(
        [health("numReports"), health("numFailedReports"), health("numDroppedValues")],
        [1.0, 0.0, 2.0].map(Some)
    );
    assert_eq!(metrics.named("numDroppedValues").with("reason", "notFinite").sum(), Some(2.0));
    assert_eq!(site.latest("value", "odd_.*"), [json!(1.5)]);
    assert_eq!(in_order(site.latest("count", "sum").iter().filter_map(Value::as_f64)), [0.5, 7.0]);
    assert_eq!(site.latest("value_float", "tiny"), [json!(-0.000_012_34)]);
}

#[test]
#[ignore = "needs InfluxDB, which scripts/test installs"]
fn a_wrong_password_database_or_certificate_is_a_failed_report() {
    let (site, _server) = Site::new();
    let stranger = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&stranger, certificate().cert.pem()).unwrap();
    for wrong in
        [("password", "guess"), ("db", "other"), ("ca-file", stranger.path().to_str().unwrap())]
    {
        let metrics = site.job(&[wrong]).finish().metrics();
        assert!(metrics.named("numFailedReports").sum() >= Some(1.0));
        assert_eq!(metrics.named("lastSuccessTimestamp").sum(), None);
    }
}
