//! Metrics as the beans of Flink's JMX reporter.

use std::net::SocketAddr;

use streamgauge_jmx::{self as jmx, Attribute, Bean, Login, ObjectName, Server};

use super::graphite::tidied;
use super::view::labels;
use super::{Feed, Preview, Report, Reporter, RunningReporter};
use crate::config::Section;
use crate::net::Listen;
use crate::reporters::options::{PREFIX, allow};
use crate::{ConfigError, Reading, Sample, Value};

/// Flink's newer key for the port, which comes before the reporter's own.
pub(super) const SERVER_PORT: &str = "jmx.server.port";
const DEFAULT_PORT: u16 = 9020;

/// JConsole makes a level of its tree from each key, in order. These come first, and ids last.
const LEADING_KEYS: [&str; 4] = ["job_name", "task_name", "operator_name", "subtask_index"];
const TRAILING_KEYS: [&str; 7] =
    ["host", "tm_id", "job_id", "task_id", "operator_id", "task_attempt_num", "task_attempt_id"];
const QUANTILE_NAMES: [&str; 6] = [
    "Median",
    "75thPercentile",
    "95thPercentile",
    "98thPercentile",
    "99thPercentile",
    "999thPercentile",
];

pub(super) struct Jmx {
    listen: Listen,
    options: jmx::Options,
}

impl Jmx {
    pub(super) fn configured(options: Section<'_>) -> Result<Self, ConfigError> {
        allow(
            options,
            &[&[
                "port",
                "bind-address",
                "username",
                "password",
                "advertised-host",
                "advertised-port",
            ]],
        )?;
        let listen = Listen::near(DEFAULT_PORT)
            .configured(options)?
            .with_ports_from(options.config, SERVER_PORT)?;
        let login = options
            .login()?
            .map(|(user, password)| Login { user: user.into(), password: password.into() });
        if login.is_none() && !listen.is_loopback() {
            let fix = format!(
                "other machines could read the metrics; set {} and password",
                options.key("username")
            );
            return Err(options.error("bind-address", fix));
        }
        let is_host = |text: &str| (text.len() < 256 && !text.is_empty()).then(|| text.to_owned());
        let advertised_host = options.config.read(
            &options.key("advertised-host"),
            "a name or an address",
            is_host,
        )?;
        let advertised_port =
            options.config.number(&options.key("advertised-port"), 1..=u16::MAX)?;
        Ok(Self { listen, options: jmx::Options { login, advertised_host, advertised_port } })
    }
}

fn object_name(report: &Report, sample: &Sample, mark: Option<&str>) -> ObjectName {
    let scope = report.view().logical_scope(&sample.group, &tidied);
    let mut keys = labels(&sample.group, &["duplicate"], tidied);
    keys.extend(mark.map(|mark| ("duplicate".into(), mark)));
    keys.sort_by_key(|(key, _)| {
        let place = |among: &[&str]| among.iter().position(|known| known == key);
        (place(&TRAILING_KEYS), place(&LEADING_KEYS).unwrap_or(usize::MAX))
    });
    let domain = format!("org.apache.flink.{scope}.{}", sample.name);
    ObjectName::new(&domain, keys.into_iter().map(|(key, value)| (key, tidied(value))))
}

fn bean(name: ObjectName, value: &Value) -> Bean {
    let long = |name, value: Option<i64>| Attribute {
        name,
        java_type: "long",
        value: value.map_or(jmx::Value::Null, jmx::Value::Long),
    };
    let double = |name, value: Option<f64>| Attribute {
        name,
        java_type: "double",
        value: jmx::Value::Double(value.unwrap_or(f64::NAN)),
    };
    let count = |count: u64| long("Count", Some(count.try_into().unwrap_or(i64::MAX)));
    let (class_name, attributes) = match value {
        Value::Counter(total) => {
            ("org.apache.flink.metrics.jmx.JMXReporter$JmxCounter", vec![count(*total)])
        }
        Value::Meter { count: total, rate } => (
            "org.apache.flink.metrics.jmx.JMXReporter$JmxMeter",
            vec![count(*total), double("Rate", Some(*rate))],
        ),
        Value::Gauge(reading) => {
            let value = match reading {
                Reading::Unknown => jmx::Value::Null,
                Reading::Int(value) => jmx::Value::Long(*value),
                Reading::Float(value) => jmx::Value::Double(*value),
                Reading::Bool(value) => jmx::Value::Boolean(*value),
                Reading::Text(text) => jmx::Value::String(text.clone()),
            };
            (
                "org.apache.flink.metrics.jmx.JMXReporter$JmxGauge",
                vec![Attribute { name: "Value", java_type: "java.lang.Object", value }],
            )
        }
        Value::Histogram(values) => {
            let figures = values.statistics();
            let extreme = |name, value: Option<f64>| match values.is_fractional() {
                true => double(name, value),
                false => long(name, value.map(|value| value.round() as i64)),
            };
            let mut attributes = vec![
                count(figures.count),
                extreme("Min", figures.min),
                extreme("Max", figures.max),
                double("Mean", figures.mean),
                double("StdDev", figures.stddev),
            ];
            attributes.extend(
                QUANTILE_NAMES
                    .into_iter()
                    .zip(figures.quantiles)
                    .map(|(name, value)| double(name, value)),
            );
            ("org.apache.flink.metrics.jmx.JMXReporter$JmxHistogram", attributes)
        }
    };
    Bean { name, class_name, attributes }
}

fn beans(report: &Report) -> Vec<Bean> {
    let samples = &report.labelled().metrics;
    let mut names: Vec<_> =
        samples.iter().map(|sample| object_name(report, sample, None)).collect();
    for (position, mark) in
        report.view().holders.clashes("bean", names.iter().map(ObjectName::canonical).zip(samples))
    {
        names[position] = object_name(report, &samples[position], Some(&mark));
    }
    names.into_iter().zip(samples).map(|(name, sample)| bean(name, &sample.value)).collect()
}

impl Reporter for Jmx {
    fn start(self: Box<Self>, feed: Feed) -> Result<Box<dyn RunningReporter>, ConfigError> {
        let (listener, place) = (
            self.listen.bind(&format!("{PREFIX}{}", feed.name()))?,
            format!("reporter {}", feed.name()),
        );
        let read = move || {
            let mut all = Vec::new();
            feed.report(|report| {
                all = beans(report);
                Ok(())
            });
            all
        };
        let server = Server::start(listener, self.options, read)
            .map_err(|error| ConfigError::new(place, error))?;
        tracing::info!("metrics for JConsole are at {}", server.address());
        Ok(Box::new(server))
    }

    fn preview(&self, report: &Report) -> Preview {
        let login = if self.options.login.is_some() { ", with a login" } else { "" };
        let sample = beans(report).first().map(|bean| bean.name.to_string());
        Preview {
            needs: self.listen.fixed(),
            action: format!("serves JMX on {}{login}", self.listen),
            sample,
        }
    }
}

impl RunningReporter for Server {
    fn address(&self) -> Option<SocketAddr> {
        Some(self.address())
    }
}
