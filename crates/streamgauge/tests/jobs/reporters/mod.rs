//! Each reporter writes to its real server, and the values are read back from there.

mod against_flink;
mod dashboards;
pub mod graphite;
mod influxdb;
mod isolation;
mod jmx;
mod otlp;
mod prometheus;
mod pushgateway;
mod soak;
mod statsd;

use std::sync::mpsc::{Sender, channel};

use streamgauge::JobHandle;
use streamgauge::prelude::*;

pub use crate::support::servers::{serve, spare_port};
use crate::support::until;

/// Each is a label's value and a counter's name. The counter is raised by its position, from 1.
fn awkward_names() -> Vec<String> {
    let short = [
        "北京",
        "上海",
        "two words",
        "two_words",
        "say \"hi\" it's",
        "line\nbreak",
        "a/b;c=d,(e)[f]{g}|h:*?",
        "back\\slash\\",
        "a.b",
        "",
    ];
    let long = ["a", "b"].map(|end| "x".repeat(299) + end);
    short.into_iter().map(String::from).chain(long).chain(["长".repeat(300)]).collect()
}

/// What the counters of all the awkward names come to after one record.
fn awkward_counts() -> Vec<f64> {
    (1..=awkward_names().len()).map(|position| position as f64).collect()
}

fn in_order(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values
}

/// `Source: Custom Source -> My Map -> Sink: es`, with one metric of each kind and many awkward ones.
struct Measured {
    job: JobHandle,
    input: Sender<i64>,
}

impl Measured {
    /// Starts it with the reporter `r`, which has these options, and sends it the number 7.
    fn start(options: &[(&str, &str)]) -> Self {
        let env = crate::env(1);
        env.set("taskmanager.host", "host.example").set("metrics.reporter.r.interval", "300 ms");
        options.iter().fold(&env, |env, (option, value)| {
            env.set(&format!("metrics.reporter.r.{option}"), value)
        });
        Self::start_in(env)
    }

    fn start_in(env: Environment) -> Self {
        let (input, numbers) = channel();
        let measured = env.from_blocking_iter(numbers).name("Custom Source").rich_map(|ctx| {
            let group = ctx.metric_group();
            let both_ways = |name: &String| {
                [
                    group.add_label("label", name).counter("seen"),
                    group.add_group("named").counter(name),
                ]
            };
            let awkward = Vec::from_iter(awkward_names().iter().map(both_ways));
            let odd = [("nan", f64::NAN), ("infinite", f64::INFINITY), ("fine", 1.5)];
            odd.into_iter().for_each(|(name, value)| group.add_group("odd").gauge(name).set(value));
            group.gauge("tiny").set(-0.000_012_34);
            group.gauge_fn("text", || "say \"hi\"\nand end with \\");
            let (sum, sizes, rate) =
                (group.counter("sum"), group.histogram("sizes"), group.meter("events"));
            Ok(move |n: i64| {
                (1..).zip(&awkward).for_each(|(position, both)| {
                    both.iter().for_each(|counter| counter.inc_by(position))
                });
                sum.inc_by(n as u64);
                sizes.update(n);
                rate.mark_event();
                Ok(n)
            })
        });
        measured.name("My Map").for_each(drop).name("es");
        let job = env.execute_detached("MyFlinkJobs").unwrap();
        input.send(7).unwrap();
        Self { job, input }
    }

    fn health(&self, name: &str) -> f64 {
        self.job.metrics().named(name).with("reporter", "r").sum().unwrap_or(0.0)
    }

    /// With its server gone: waits until that shows, and sends the number 100.
    fn notice_outage(&self) {
        let failures = self.health("numFailedReports");
        until(|| self.health("numFailedReports") >= failures + 2.0);
        self.input.send(100).unwrap();
    }

    fn finish(self) -> streamgauge::JobResult {
        drop(self.input);
        self.job.wait().unwrap()
    }
}

fn encoded(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

/// A certificate for 127.0.0.1 that vouches for itself, with its key.
pub fn certificate() -> rcgen::CertifiedKey<rcgen::KeyPair> {
    rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap()
}

/// Stands in front of a server that has no TLS of its own, as an ingress would, for one connection.
pub fn tls_front(own: rcgen::CertifiedKey<rcgen::KeyPair>, backend: u16) -> u16 {
    let key = own.signing_key.serialize_der().try_into().unwrap();
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = config.with_single_cert(vec![own.cert.der().clone()], key).unwrap();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (port, acceptor) = (
        listener.local_addr().unwrap().port(),
        tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(config)),
    );
    let relay = async move {
        let mut client = acceptor.accept(listener.accept().await?.0).await?;
        let mut server = tokio::net::TcpStream::connect(("127.0.0.1", backend)).await?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    };
    std::thread::spawn(move || runtime.block_on(relay));
    port
}
