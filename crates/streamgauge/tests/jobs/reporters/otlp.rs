//! Rotel receives, and passes what it understood on to the test.

use std::collections::BTreeMap;
use std::io::Read;
use std::process::Command;
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsPartialSuccess, ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{metric::Data, number_data_point};
use prost::Message;

use super::{Measured, awkward_counts, awkward_names, certificate, in_order, serve, spare_port};
use crate::support::{Process, until};

const OPERATOR: &str = "flink.taskmanager.job.task.operator.";

type Labels = BTreeMap<String, String>;

/// The latest value of each series that has been posted to it. It refuses a request of over 1 MB.
pub struct Inbox {
    url: String,
    values: Arc<Mutex<BTreeMap<(String, Labels), f64>>>,
}

fn labels(attributes: &[KeyValue]) -> Labels {
    let text = |attribute: &KeyValue| match attribute.value.clone()?.value? {
        any_value::Value::StringValue(text) => Some((attribute.key.clone(), text)),
        _ => None,
    };
    attributes.iter().filter_map(text).collect()
}

fn points(data: Data) -> Vec<(Labels, f64)> {
    let numbers = match data {
        Data::Gauge(gauge) => gauge.data_points,
        Data::Sum(sum) => sum.data_points,
        Data::Summary(summary) => {
            return summary
                .data_points
                .iter()
                .map(|point| (labels(&point.attributes), point.sum))
                .collect();
        }
        _ => Vec::new(),
    };
    let value = |value| match value {
        number_data_point::Value::AsInt(value) => value as f64,
        number_data_point::Value::AsDouble(value) => value,
    };
    numbers.iter().map(|point| (labels(&point.attributes), value(point.value.unwrap()))).collect()
}

impl Inbox {
    pub fn answering(answer: ExportMetricsServiceResponse) -> Self {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let inbox =
            Self { url: format!("http://{}", server.server_addr()), values: Arc::default() };
        let values = Arc::clone(&inbox.values);
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let mut body = Vec::new();
                let zipped = request
                    .headers()
                    .iter()
                    .any(|header| header.field.equiv("content-encoding") && header.value == "gzip");
                let read = match zipped {
                    true => {
                        flate2::read::GzDecoder::new(request.as_reader()).read_to_end(&mut body)
                    }
                    false => request.as_reader().read_to_end(&mut body),
                };
                if !matches!(read, Ok(..=1_000_000)) {
                    let _ = request.respond(tiny_http::Response::empty(413));
                    continue;
                }
                let export = ExportMetricsServiceRequest::decode(&body[..]).unwrap();
                let scopes =
                    export.resource_metrics.into_iter().flat_map(|resource| resource.scope_metrics);
                for metric in scopes.flat_map(|scope| scope.metrics) {
                    let named = |(labels, value)| ((metric.name.clone(), labels), value);
                    values
                        .lock()
                        .unwrap()
                        .extend(points(metric.data.clone().unwrap()).into_iter().map(named));
                }
                let _ = request.respond(tiny_http::Response::from_data(answer.encode_to_vec()));
            }
        });
        inbox
    }

    pub fn clear(&self) {
        self.values.lock().unwrap().clear();
    }

    fn series(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<(Labels, f64)> {
        let values = self.values.lock().unwrap();
        let wanted = values
            .iter()
            .filter(|((name, _), _)| name.strip_prefix(OPERATOR).is_some_and(&is_wanted));
        wanted.map(|((_, labels), &value)| (labels.clone(), value)).collect()
    }

    pub fn values(&self, prefix: &str) -> Vec<f64> {
        in_order(self.series(|name| name.starts_with(prefix)).into_iter().map(|(_, value)| value))
    }
}

pub fn rotel([grpc, http]: [u16; 2], inbox: &Inbox) -> Process {
    let line = format!(
        "start --otlp-grpc-endpoint 127.0.0.1:{grpc} --otlp-http-endpoint 127.0.0.1:{http} --exporter otlp \
         --otlp-exporter-protocol http --otlp-exporter-endpoint {}",
        inbox.url
    );
    serve(Command::new("rotel-agent").args(line.split_whitespace()), grpc)
}

#[test]
#[ignore = "needs Rotel, which scripts/test installs"]
fn every_name_and_kind_is_read_back_over_grpc_and_http_across_an_outage() {
    for (protocol, compression) in
        [("gRPC", "none"), ("gRPC", "gzip"), ("HTTP", "none"), ("HTTP", "gzip")]
    {
        let (inbox, ports) = (Inbox::answering(Default::default()), [spare_port(), spare_port()]);
        let server = rotel(ports, &inbox);
        let job = Measured::start(&[
            ("factory.class", "org.apache.flink.metrics.otel.OpenTelemetryMetricReporterFactory"),
            (
                "exporter.endpoint",
                &format!("http://127.0.0.1:{}", ports[usize::from(protocol == "HTTP")]),
            ),
            ("exporter.protocol", protocol),
            ("exporter.compression", compression),
            ("batch.size", "100"),
        ]);
        for (prefix, values) in [
            ("label.seen", awkward_counts()),
            ("named.", awkward_counts()),
            ("sum", vec![7.0]),
            ("sizes", vec![7.0]),
            ("events.count", vec![1.0]),
            ("tiny", vec![-0.000_012_34]),
            ("odd.", vec![1.5]),
        ] {
            until(|| inbox.values(prefix) == values);
        }
        let seen = inbox.series(|name| name == "label.seen");
        let arrived = |name: &String| seen.iter().any(|(labels, _)| labels["label"] == *name);
        assert!(awkward_names().iter().filter(|name| name.len() < 200).all(arrived));

        drop(server);
        job.notice_outage();
        let _server = rotel(ports, &inbox);
        until(|| inbox.values("sum") == [107.0]);
    }
}

#[test]
#[ignore = "needs Rotel, which scripts/test installs"]
fn a_short_jobs_final_values_go_by_grpc_over_tls() {
    let (inbox, ports) = (Inbox::answering(Default::default()), [spare_port(), spare_port()]);
    let (_server, own, ca_file) =
        (rotel(ports, &inbox), certificate(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&ca_file, own.cert.pem()).unwrap();
    let url = format!("https://127.0.0.1:{}", super::tls_front(own, ports[0]));
    let ca_file = ("ca-file", ca_file.path().to_str().unwrap());
    Measured::start(&[("type", "otlp"), ("exporter.endpoint", &url), ca_file, ("interval", "1 h")])
        .finish();
    until(|| inbox.values("sum") == [7.0]);
}

#[test]
fn a_long_chain_arrives_whole_in_requests_of_under_a_megabyte_with_bounded_labels() {
    let (inbox, env) = (Inbox::answering(Default::default()), crate::env(2));
    for (option, value) in [
        ("type", "otlp"),
        ("exporter.protocol", "HTTP"),
        ("exporter.endpoint", &inbox.url),
        ("interval", "100 ms"),
    ] {
        env.set(&format!("metrics.reporter.r.{option}"), value);
    }
    let (_open, input) = std::sync::mpsc::channel::<u8>();
    (0..200).fold(env.from_blocking_iter(input).rebalance(), |stream, step| {
        stream.map(|n| n).name(&format!("Step number {step}"))
    });
    let job = env.execute_detached("long").unwrap();
    until(|| job.metrics().named("numReports").sum() >= Some(2.0));
    let metrics = job.metrics();
    assert_eq!(metrics.named("numFailedReports").sum(), Some(0.0));
    until(|| {
        ["numRecordsIn", "numRecordsOutPerSecond.rate"]
            .iter()
            .all(|wanted| inbox.series(|name| name == *wanted).len() == 401)
    });
    assert!(
        inbox
            .series(|_| true)
            .iter()
            .flat_map(|(labels, _)| labels.values())
            .all(|value| value.len() <= 256)
    );
}

#[test]
fn values_that_the_receiver_refuses_are_counted() {
    let partial_success = Some(ExportMetricsPartialSuccess {
        rejected_data_points: 3,
        error_message: "too old".into(),
    });
    let inbox = Inbox::answering(ExportMetricsServiceResponse { partial_success });
    let options = [
        ("type", "otlp"),
        ("exporter.protocol", "HTTP"),
        ("exporter.endpoint", &inbox.url),
        ("interval", "1 h"),
    ];
    let metrics = Measured::start(&options).finish().metrics();
    assert_eq!(metrics.named("numDroppedValues").with("reason", "rejected").sum(), Some(3.0));
}
