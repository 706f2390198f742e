//! The settings that a job runs with, and what becomes of keys that are not among them.

use std::time::Duration;

use streamgauge_metrics::config::{closest, parse_duration};
use streamgauge_metrics::reporters::Reporters;
use streamgauge_metrics::{Config, ConfigError, DEFAULT_SERIES_LIMIT, Scope, host_name};

use crate::checkpoint::{self, Recovery};
use crate::state::Backend;
use crate::{cluster, connectors};

pub(crate) const PARALLELISM: &str = "parallelism.default";
pub(crate) const MAX_PARALLELISM: &str = "pipeline.max-parallelism";
const CHAINING: &str = "pipeline.operator-chaining.enabled";
const OLD_CHAINING: &str = "pipeline.operator-chaining";
const RESOURCE_ID: &str = "taskmanager.resource-id";
const HOST: &str = "taskmanager.host";
const SERIES_LIMIT: &str = "metrics.series.limit";

pub(crate) const MARKER_INTERVAL: &str = "metrics.latency.interval";
const MARKER_GRANULARITY: &str = "metrics.latency.granularity";
const MARKER_HISTORY: &str = "metrics.latency.history-size";
const RECORD_LATENCY: &str = "metrics.latency.records.enabled";

const KNOWN: [&str; 13] = [
    RECORD_LATENCY,
    MARKER_INTERVAL,
    MARKER_GRANULARITY,
    MARKER_HISTORY,
    PARALLELISM,
    MAX_PARALLELISM,
    CHAINING,
    OLD_CHAINING,
    RESOURCE_ID,
    HOST,
    SERIES_LIMIT,
    "metrics.reporters",
    "jmx.server.port",
];

pub(crate) fn known_keys() -> impl Iterator<Item = &'static str> {
    let of_checkpoints = checkpoint::KEYS.into_iter().flatten().copied();
    KNOWN
        .into_iter()
        .chain(Backend::KEYS)
        .chain(cluster::KEYS)
        .chain(of_checkpoints)
        .chain(connectors::keys())
        .chain(streamgauge_monitor::Settings::keys())
}

/// Flink's settings under `metrics.` that have no effect on the reporters here.
const INERT_METRICS: [&str; 4] =
    ["metrics.fetcher.", "metrics.internal.", "metrics.job.status.", "metrics.system-resource"];

/// The greatest parallelism. Channels grow with its square.
pub(crate) const MOST_SUBTASKS: usize = 512;

pub(crate) struct Settings {
    pub(crate) parallelism: usize,
    pub(crate) key_groups: u16,
    pub(crate) chaining: bool,
    pub(crate) host: String,
    pub(crate) tm_id: String,
    pub(crate) cluster: cluster::Settings,
    pub(crate) series_limit: usize,
    pub(crate) markers: Markers,
    pub(crate) recovery: Recovery,
    pub(crate) backend: Backend,
    pub(crate) record_latency: bool,
    pub(crate) samples_keys: bool,
}

/// The settings of latency markers.
pub(crate) struct Markers {
    /// Zero for no markers.
    pub(crate) interval: Duration,
    pub(crate) granularity: Granularity,
    /// How many latencies a histogram keeps, if not those of the last minute.
    pub(crate) history: Option<usize>,
}

/// What of a marker's origin has a histogram of its own: nothing, its source, or the source's subtask.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Granularity {
    Single,
    Operator,
    Subtask,
}

impl Markers {
    fn read(config: &Config) -> Result<Self, ConfigError> {
        let is_usable = |interval: &Duration| {
            interval.is_zero() || (1..=86_400_000).contains(&interval.as_millis())
        };
        let interval = |text: &str| {
            if text == "-1" { Some(Duration::ZERO) } else { parse_duration(text).filter(is_usable) }
        };
        let granularity = |text: &str| match text.to_ascii_lowercase().as_str() {
            "single" => Some(Granularity::Single),
            "operator" => Some(Granularity::Operator),
            "subtask" => Some(Granularity::Subtask),
            _ => None,
        };
        Ok(Self {
            interval: config
                .read(MARKER_INTERVAL, "0, or from 1 ms to 1 d", interval)?
                .unwrap_or_default(),
            granularity: config
                .read(MARKER_GRANULARITY, "single, operator or subtask", granularity)?
                .unwrap_or(Granularity::Operator),
            history: config.number(MARKER_HISTORY, 1..=100_000)?,
        })
    }
}

impl Settings {
    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let OtherKeys { problems, ignored } = OtherKeys::of(config);
        problems.into_iter().next().map_or(Ok(()), Err)?;
        ignored.inspect(|note| tracing::info!("{note}"));
        Self::read_own_keys(config)
    }

    pub(crate) fn process_scope(&self) -> Scope {
        Scope::task_manager(&self.host, &self.tm_id)
    }

    pub(crate) fn read_own_keys(config: &Config) -> Result<Self, ConfigError> {
        let key_groups = config.number(MAX_PARALLELISM, 1..=32_768)?.unwrap_or(128);
        let cluster = cluster::Settings::read(config)?;
        let cores = cluster.size() * std::thread::available_parallelism().map_or(1, usize::from);
        let parallelism = config.number(PARALLELISM, 1..=MOST_SUBTASKS)?;
        let host = config.get(HOST).map_or_else(host_name, String::from);
        Ok(Self {
            parallelism: parallelism.unwrap_or(cores.min(key_groups.into()).min(MOST_SUBTASKS)),
            key_groups,
            markers: Markers::read(config)?,
            recovery: Recovery::read(config)?,
            backend: Backend::read(config)?,
            record_latency: config.flag(RECORD_LATENCY)?.unwrap_or(true),
            samples_keys: streamgauge_monitor::Settings::diagnoses(config)?,
            chaining: config.flag(CHAINING)?.or(config.flag(OLD_CHAINING)?).unwrap_or(true),
            tm_id: config
                .get(RESOURCE_ID)
                .map_or_else(|| format!("{host}:{}", cluster.process()), String::from),
            host,
            cluster,
            series_limit: config
                .number(SERIES_LIMIT, 1..=100_000_000)?
                .unwrap_or(DEFAULT_SERIES_LIMIT),
        })
    }
}

/// The keys that neither the engine nor the reporters read.
pub(crate) struct OtherKeys {
    pub(crate) problems: Vec<ConfigError>,
    /// A note that lists the harmless ones.
    pub(crate) ignored: Option<String>,
}

impl OtherKeys {
    pub(crate) fn of(config: &Config) -> Self {
        let (mut problems, mut ignored) = (Vec::new(), Vec::new());
        for (key, _) in config.iter().filter(|(key, _)| {
            !(known_keys().any(|known| known == *key)
                || Backend::reads(key)
                || key.starts_with(connectors::KAFKA_PREFIX)
                || Reporters::reads(key)
                || streamgauge_monitor::Settings::reads(key))
        }) {
            match problem_with(key) {
                Some(problem) => problems.push(ConfigError::new(key, problem)),
                None => ignored.push(key),
            }
        }
        let note = || format!("these settings mean nothing to the engine: {}", ignored.join(", "));
        Self { problems, ignored: (!ignored.is_empty()).then(note) }
    }
}

fn problem_with(key: &str) -> Option<String> {
    if let Some(meant) = closest(key, known_keys()) {
        return Some(format!("no such setting; did you mean {meant}?"));
    }
    if closest(key.split_once('.')?.0, ["alerts"]).is_some() {
        return Some("no such setting; there are alerts.rule.NAME.*, alerts.webhook.* and alerts.alertmanager.*".into());
    }
    let is_for_metrics = closest(key.split_once('.')?.0, ["metrics"]).is_some();
    let is_inert = INERT_METRICS.iter().any(|prefix| key.starts_with(prefix));
    (is_for_metrics && !is_inert)
        .then(|| "no such setting; a reporter's keys are metrics.reporter.NAME.OPTION".into())
}
