//! OpenTelemetry's protocol, over gRPC or HTTP, with the names of Flink's reporter.

mod metrics;

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::metrics::v1::{Metric, ResourceMetrics, ScopeMetrics};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use ureq::http::Method;

use super::transport::{Grpc, batches};
use super::{Dropped, Preview, Push, PushError, Report};
use crate::ConfigError;
use crate::clock::epoch_ms;
use crate::config::Section;
use crate::net::{Endpoint, Http};
use crate::reporters::options::allow;

const EXPORT: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
/// Half of the least that receivers and their proxies commonly take.
const BATCH_BYTES: usize = 512 << 10;

enum Transport {
    Grpc(Grpc),
    /// With what its URL lacks of a path.
    Http(Http, &'static str),
}

pub(super) struct Otlp {
    transport: Transport,
    gzip: bool,
    most_points: usize,
    resource: Resource,
    began_ms: u64,
}

impl Otlp {
    pub(super) fn configured(options: Section<'_>) -> Result<Self, ConfigError> {
        const ENDPOINT: &str = "exporter.endpoint";
        let own = [
            ENDPOINT,
            "exporter.protocol",
            "exporter.timeout",
            "exporter.compression",
            "service.name",
            "service.version",
            "batch.size",
            "export-completion-timeout-millis",
        ];
        allow(options, &[&own, &Endpoint::OPTIONS])?;
        let url =
            options.required(ENDPOINT, "the receiver's URL, such as http://localhost:4317")?;
        let endpoint = Endpoint::configured(options, ENDPOINT, url)?;
        let timeout = options.duration("exporter.timeout", Duration::from_secs(10))?;
        let is_http = options.choice(
            "exporter.protocol",
            &[("gRPC", false), ("HTTP", true), ("http/protobuf", true)],
        )?;
        let transport = match (is_http, endpoint.has_path()) {
            (true, has_path) => Transport::Http(
                Http::new(endpoint, timeout, timeout),
                if has_path { "" } else { "/v1/metrics" },
            ),
            (false, false) => Transport::Grpc(Grpc { endpoint, timeout }),
            (false, true) => {
                let fix = format!(
                    "gRPC takes no path; remove it, or set {} to HTTP",
                    options.key("exporter.protocol")
                );
                return Err(options.error(ENDPOINT, fix));
            }
        };
        let batch_size = options.config.number(&options.key("batch.size"), i32::MIN..=i32::MAX)?;
        let service = [
            ("service.name", options.text("service.name").or(Some("streamgauge"))),
            ("service.version", options.text("service.version")),
        ];
        let attributes =
            service.into_iter().filter_map(|(key, value)| Some(metrics::attribute(key, value?)));
        Ok(Self {
            transport,
            gzip: options.choice("exporter.compression", &[("none", false), ("gzip", true)])?,
            most_points: batch_size
                .filter(|&size| size > 0)
                .map_or(usize::MAX, |size| size as usize),
            resource: Resource { attributes: attributes.collect(), ..Resource::default() },
            began_ms: epoch_ms(),
        })
    }

    fn encode(&self, points: &[Metric]) -> Vec<u8> {
        let (name, version) = ("streamgauge".into(), env!("CARGO_PKG_VERSION").into());
        let scope = Some(InstrumentationScope { name, version, ..Default::default() });
        let scope_metrics =
            vec![ScopeMetrics { scope, metrics: metrics::gathered(points), ..Default::default() }];
        let resource = Some(self.resource.clone());
        let resource_metrics =
            vec![ResourceMetrics { resource, scope_metrics, ..Default::default() }];
        let bytes = ExportMetricsServiceRequest { resource_metrics }.encode_to_vec();
        if !self.gzip {
            return bytes;
        }
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&bytes).and_then(|()| gzip.finish()).expect("writing to memory cannot fail")
    }
}

impl Push for Otlp {
    fn push(&mut self, report: &Report) -> Result<(), PushError> {
        let points = metrics::points(report, self.began_ms);
        let batches = batches(&points, BATCH_BYTES, Message::encoded_len)
            .flat_map(|batch| batch.chunks(self.most_points));
        let mut requests = batches.map(|batch| self.encode(batch));
        let mut refusal = None;
        let mut answered = |answer: &[u8]| {
            let partial = ExportMetricsServiceResponse::decode(answer)
                .ok()
                .and_then(|answer| answer.partial_success);
            if let Some(partial) = partial.filter(|partial| partial.rejected_data_points > 0) {
                report
                    .count_dropped(Dropped::Rejected, partial.rejected_data_points.unsigned_abs());
                refusal = Some(format!(
                    "the server refused some values: {:.400?}",
                    partial.error_message
                ));
            }
        };
        match &self.transport {
            Transport::Grpc(grpc) => grpc.call_each(EXPORT, self.gzip, requests, answered)?,
            Transport::Http(http, path) => requests.try_for_each(|request| {
                let headers =
                    [("content-type", "application/x-protobuf"), ("content-encoding", "gzip")];
                let reply = http.send(
                    Method::POST,
                    path,
                    &headers[..1 + usize::from(self.gzip)],
                    &request,
                )?;
                reply.into_success().map(|answer| answered(&answer))
            })?,
        }
        refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    fn preview(&self, report: &Report) -> Preview {
        let place = match &self.transport {
            Transport::Grpc(grpc) => format!("{} over gRPC", grpc.endpoint.url),
            Transport::Http(http, path) => format!("{}{path} over HTTP", http.endpoint.url),
        };
        let sample = metrics::points(report, 0).into_iter().next().map(|metric| metric.name);
        Preview { needs: None, action: format!("sends OTLP to {place} {}", report.pace()), sample }
    }
}
