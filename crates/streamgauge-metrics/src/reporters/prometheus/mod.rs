//! Prometheus: the endpoint that it scrapes, and its Pushgateway.

mod labels;
mod names;
mod pushgateway;
mod server;
mod text;

pub(super) use pushgateway::Pushgateway;

use self::names::Memory;
use super::{Feed, Preview, Report, Reporter, RunningReporter};
use crate::config::Section;
use crate::net::Listen;
use crate::reporters::options::{PREFIX, allow};
use crate::{ConfigError, Snapshot};

const DEFAULT_PORT: u16 = 9249;

/// Serves metrics in Prometheus's text format, under Flink's names.
///
/// The default listens on 127.0.0.1:9249, or the next free port.
#[derive(Clone, Debug)]
pub struct Prometheus {
    /// The address as it was given, if it could not be read.
    listen: Result<Listen, String>,
    style: Style,
}

/// How the text is written.
#[derive(Clone, Debug)]
struct Style {
    filter_label_values: bool,
    buckets: bool,
    counters_as_gauges: bool,
    /// If there are any, a family's name must have one of these in it.
    allowed: Vec<String>,
    /// The labels that the server adds, and that a user's must make way for.
    reserved_labels: Vec<String>,
}

impl Default for Style {
    fn default() -> Self {
        Self {
            filter_label_values: true,
            buckets: false,
            counters_as_gauges: false,
            allowed: Vec::new(),
            reserved_labels: Vec::new(),
        }
    }
}

impl Style {
    const OPTIONS: [&str; 4] =
        ["filterLabelValueCharacters", "histograms", "counters", "allowList"];

    fn configured(options: Section<'_>) -> Result<Self, ConfigError> {
        let allowed = options.config.list(&options.key("allowList")).unwrap_or_default();
        Ok(Self {
            filter_label_values: options.flag("filterLabelValueCharacters")?.unwrap_or(true),
            buckets: options.choice("histograms", &[("summary", false), ("buckets", true)])?,
            counters_as_gauges: options
                .choice("counters", &[("counter", false), ("gauge", true)])?,
            allowed: allowed.into_iter().map(String::from).collect(),
            reserved_labels: Vec::new(),
        })
    }
}

impl Default for Prometheus {
    fn default() -> Self {
        Self { listen: Ok(Listen::near(DEFAULT_PORT)), style: Style::default() }
    }
}

impl Prometheus {
    /// Listens on `host:port`, or on the first free port of `host:first-last`. Port 0 lets the
    /// system choose.
    pub fn on(address: &str) -> Self {
        Self { listen: Listen::parse(address).ok_or_else(|| address.into()), ..Self::default() }
    }

    /// Whether label values keep only letters, digits, `_` and `:`, as they do by default.
    pub fn filter_label_values(mut self, filter: bool) -> Self {
        self.style.filter_label_values = filter;
        self
    }

    /// Whether bucketed histograms are exported as buckets, which can be summed over subtasks,
    /// rather than as Flink's quantiles.
    pub fn histogram_buckets(mut self, buckets: bool) -> Self {
        self.style.buckets = buckets;
        self
    }

    /// The page that a scrape would get for `snapshot`.
    pub fn render(&self, snapshot: &Snapshot) -> String {
        text::page(snapshot, &self.style, &Memory::default())
    }

    pub(super) fn configured(options: Section<'_>) -> Result<Self, ConfigError> {
        allow(options, &[&["port", "bind-address"], &Style::OPTIONS])?;
        Ok(Self {
            listen: Ok(Listen::near(DEFAULT_PORT).configured(options)?),
            style: Style::configured(options)?,
        })
    }
}

impl Reporter for Prometheus {
    fn start(self: Box<Self>, feed: Feed) -> Result<Box<dyn RunningReporter>, ConfigError> {
        let place = format!("reporter {}", feed.name());
        let listen = self.listen.map_err(|address| {
            ConfigError::new(&place, format_args!("expected host:port, not {address:?}"))
        })?;
        let server =
            server::start(listen.bind(&format!("{PREFIX}{}", feed.name()))?, feed, self.style)
                .map_err(|error| ConfigError::new(&place, error))?;
        tracing::info!("metrics for Prometheus are at http://{}/metrics", server.address());
        Ok(Box::new(server))
    }

    fn preview(&self, report: &Report) -> Preview {
        let place = self.listen.as_ref().map_or_else(Clone::clone, ToString::to_string);
        Preview {
            needs: self.listen.as_ref().ok().and_then(Listen::fixed),
            action: format!("serves Prometheus on {place}"),
            sample: text::first_series(report, &self.style),
        }
    }
}
