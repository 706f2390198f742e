//! From `metrics.reporter.*` settings to reporters.
//!
//! Flink logs a mistake here and carries on without the reporter. We stop, and name the fix.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use super::influxdb::InfluxDb;
use super::jmx::{self, Jmx};
use super::log::Log;
use super::options::{KIND_OPTIONS, PREFIX, allow, of_reporter};
use super::otlp::Otlp;
use super::prometheus::Pushgateway;
use super::statsd::StatsD;
use super::view::{ScopeFormats, View};
use super::{Feed, Graphite, Preview, Prometheus, Reporter, Roster, RunningReporter};
use crate::config::{Section, closest};
use crate::{Config, ConfigError, MetricGroup, Registry, Scope, Snapshot};

const LIST: &str = "metrics.reporters";
const PACKAGE: &str = "org.apache.flink.metrics.";

type Make = fn(Section<'_>) -> Result<Box<dyn Reporter>, ConfigError>;

/// The short names of each kind, and its class below [`PACKAGE`], which may end in `Factory`.
const KINDS: [(&[&str], &str, Make); 8] = [
    (&["prometheus"], "prometheus.PrometheusReporter", |o| {
        Ok(Box::new(Prometheus::configured(o)?))
    }),
    (&["pushgateway"], "prometheus.PrometheusPushGatewayReporter", |o| {
        Ok(Box::new(Pushgateway::configured(o)?))
    }),
    (&["graphite"], "graphite.GraphiteReporter", |o| Ok(Box::new(Graphite::configured(o)?))),
    (&["influxdb"], "influxdb.InfluxdbReporter", |o| Ok(Box::new(InfluxDb::configured(o)?))),
    (&["statsd"], "statsd.StatsDReporter", |o| Ok(Box::new(StatsD::configured(o)?))),
    (&["otlp", "otel", "opentelemetry"], "otel.OpenTelemetryMetricReporter", |o| {
        Ok(Box::new(Otlp::configured(o)?))
    }),
    (&["log", "slf4j"], "slf4j.Slf4jReporter", |o| Ok(Box::new(Log::configured(o)?))),
    (&["jmx"], "jmx.JMXReporter", |o| Ok(Box::new(Jmx::configured(o)?))),
];

/// The first short name of the reporter's kind, and how to make it. `None` if no kind is set.
fn kind_of(options: Section<'_>) -> Result<Option<(&'static str, Make)>, ConfigError> {
    let set = KIND_OPTIONS.iter().find_map(|option| Some((option, options.text(option)?.trim())));
    let Some((option, kind)) = set else { return Ok(None) };
    let class = kind.strip_prefix(PACKAGE).map(|class| class.trim_end_matches("Factory"));
    let is_meant = |names: &[&str], its_class| {
        class == Some(its_class) || names.iter().any(|name| name.eq_ignore_ascii_case(kind))
    };
    let found = KINDS.iter().find(|(names, class, _)| is_meant(names, *class));
    found.map(|(names, _, make)| Some((names[0], *make))).ok_or_else(|| {
        let names = KINDS.map(|(names, ..)| names[0]);
        let near_class = class.and_then(|class| closest(class, KINDS.map(|(_, class, _)| class)));
        let fix = match near_class
            .map(|class| format!("{PACKAGE}{class}Factory"))
            .or(closest(kind, names).map(String::from))
        {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("there are {}", names.join(", ")),
        };
        options.error(option, format_args!("there is no reporter {kind:?}; {fix}"))
    })
}

struct Planned {
    name: String,
    view: View,
    reporter: Box<dyn Reporter>,
}

/// The reporters of a job, before they start.
pub struct Reporters {
    planned: Vec<Planned>,
    problems: Vec<ConfigError>,
    notes: Vec<String>,
}

impl Reporters {
    /// Whether [`plan`](Self::plan) reads this key, and so reports what is wrong with it.
    pub fn reads(key: &str) -> bool {
        [LIST, jmx::SERVER_PORT].contains(&key)
            || key.starts_with(PREFIX)
            || key.starts_with("metrics.scope.")
    }

    /// Whether `config` has a say on which reporters there are.
    pub fn are_configured(config: &Config) -> bool {
        config.iter().any(|(key, _)| key.starts_with(PREFIX) || key == jmx::SERVER_PORT)
    }

    /// The reporters in `from_code`, and those that `config` asks for: the ones in
    /// `metrics.reporters`, or else all that have settings. It opens no connection.
    ///
    /// A reporter from code takes the options that all reporters have, such as `interval`, from the
    /// settings under its name.
    pub fn plan(config: &Config, from_code: Vec<(String, Box<dyn Reporter>)>) -> Self {
        let mut plan = Self { planned: Vec::new(), problems: Vec::new(), notes: Vec::new() };
        let formats = ScopeFormats::read(config, &mut plan.problems);
        let in_code: Vec<&str> = from_code.iter().map(|(name, _)| name.as_str()).collect();
        let mut has_jmx = false;
        for name in plan.wanted(config, &in_code) {
            let options = of_reporter(config, name);
            let missing = || {
                options.error("type", "missing; set it to the kind of reporter, such as prometheus")
            };
            let kind = kind_of(options).and_then(|kind| kind.ok_or_else(missing));
            has_jmx |= matches!(kind, Ok(("jmx", _)));
            plan.add(options, &formats, kind.and_then(|(_, make)| make(options)));
        }
        if config.get(jmx::SERVER_PORT).is_some() && !has_jmx {
            let options = of_reporter(config, "jmx-server");
            plan.add(options, &formats, Jmx::configured(options).map(|jmx| Box::new(jmx) as _));
        }
        for (name, reporter) in from_code {
            let options = of_reporter(config, &name);
            let twice = plan.planned.iter().any(|other| other.name == name)
                || !matches!(kind_of(options), Ok(None));
            let fix = "it is set up twice; keep one, or give the other another name";
            let checked = if twice {
                Err(ConfigError::new(format_args!("reporter {name}"), fix))
            } else {
                allow(options, &[])
            };
            plan.add(options, &formats, checked.map(|()| reporter));
        }
        plan
    }

    fn wanted<'a>(&mut self, config: &'a Config, in_code: &[&str]) -> BTreeSet<&'a str> {
        let elsewhere = |name: &&str| !in_code.contains(name);
        let names =
            config.iter().filter_map(|(key, _)| key.strip_prefix(PREFIX)?.split('.').next());
        let configured: BTreeSet<&str> = names.filter(elsewhere).collect();
        let Some(listed) = config.list(LIST).filter(|listed| !listed.is_empty()) else {
            return configured;
        };
        let listed: BTreeSet<&str> = listed.into_iter().filter(elsewhere).collect();
        let unlisted: Vec<&str> = configured.difference(&listed).copied().collect();
        for name in listed.difference(&configured) {
            let alike =
                unlisted.iter().find(|other| other.starts_with(name) || name.starts_with(**other));
            let fix = match alike
                .copied()
                .or(closest(name, unlisted.clone()))
                .or(unlisted.first().copied())
            {
                Some(other) => format!("the settings are for {other:?}, so list that name instead"),
                None => format!("add {PREFIX}{name}.type"),
            };
            self.problems.push(ConfigError::new(
                LIST,
                format_args!("{name:?} is listed but has no settings; {fix}"),
            ));
        }
        let off = |name| format!("reporter {name} is off, because {LIST} does not list it");
        self.notes.extend(unlisted.iter().map(off));
        &listed & &configured
    }

    fn add(
        &mut self,
        options: Section<'_>,
        formats: &ScopeFormats,
        reporter: Result<Box<dyn Reporter>, ConfigError>,
    ) {
        match (reporter, View::read(options, formats)) {
            (Ok(reporter), Ok(view)) => {
                self.planned.push(Planned { name: options.name.into(), view, reporter })
            }
            (reporter, view) => self.problems.extend(reporter.err().into_iter().chain(view.err())),
        }
    }

    /// What would stop them from starting.
    pub fn problems(&self) -> &[ConfigError] {
        &self.problems
    }

    /// What is no problem, but may come as a surprise.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// What each reporter whose settings are sound would do with the first metric of `snapshot`
    /// that its filters leave, by name.
    pub fn preview(self, snapshot: &Snapshot) -> Vec<(String, Preview)> {
        let registry = Registry::default();
        let unseen = registry.group(Scope::job_manager(""));
        let preview = |Planned { name, view, reporter }| {
            let feed = Feed::new(name.clone(), view, &registry, &unseen);
            let report = feed.report_of(snapshot.clone()).first_only();
            (name, reporter.preview(&report))
        };
        self.planned.into_iter().map(preview).collect()
    }

    /// Starts them all, or returns the first problem. Their health is registered below `status`.
    pub fn start(self, registry: &Registry, status: &MetricGroup) -> Result<Running, ConfigError> {
        self.problems.into_iter().next().map_or(Ok(()), Err)?;
        self.notes.iter().for_each(|note| tracing::info!("{note}"));
        let mut running = Running { reporters: Vec::new(), roster: Roster(Vec::new()) };
        for Planned { name, view, reporter } in self.planned {
            let feed = Feed::new(name.clone(), view, registry, status);
            let nothing =
                Snapshot { taken_at_ms: 0, metrics: Vec::new(), accumulators: Default::default() };
            let Preview { action, .. } = reporter.preview(&feed.report_of(nothing));
            let started = reporter.start(feed.clone())?;
            // A server says for itself which port it got.
            if started.address().is_none() && !action.is_empty() {
                tracing::info!("reporter {name} {action}");
            }
            let action =
                started.address().map_or(action, |address| format!("listens on {address}"));
            running.roster.0.push((feed, action));
            running.reporters.push((name, started));
        }
        Ok(running)
    }
}

/// The reporters of a job. Dropping them sends the final values, and waits up to 5 s for that.
pub struct Running {
    reporters: Vec<(String, Box<dyn RunningReporter>)>,
    roster: Roster,
}

impl Running {
    /// Where the reporter of this name listens.
    pub fn address(&self, name: &str) -> Option<SocketAddr> {
        self.reporters.iter().find(|(known, _)| known == name)?.1.address()
    }

    /// A handle by which any thread can see how they are doing.
    pub fn roster(&self) -> Roster {
        self.roster.clone()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.reporters.iter_mut().for_each(|(_, reporter)| reporter.begin_stopping());
    }
}
