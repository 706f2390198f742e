//! Alerts: rules over metrics, and those that functions publish.
//!
//! Once a second the [`Alerter`] measures each rule, and tells the [`Board`] what is wrong. The board
//! decides what fires and what is resolved, and each change goes to the log and to the receivers.

mod board;
mod builder;
mod measure;
mod published;
mod ready_made;
mod receiver;
mod rule;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use board::{Entry, State};
pub use builder::{AlertRule, Statistic};
use parking_lot::Mutex;
pub use published::{Alert, Alerts};
pub(crate) use rule::Rule;
use streamgauge_metrics::reporters::ReporterHealth;
use streamgauge_metrics::{Config, ConfigError, Counter, Gauge, MetricGroup};

use self::board::{Board, Origin};
use self::measure::Measure;
use self::receiver::{Outbox, Receiver};
use crate::frame::Frame;
use crate::plan::Plan;
use crate::status::{JobState, Status};

type Labels = BTreeMap<String, String>;

pub(crate) const DEFAULTS: &str = "alerts.defaults";
pub(crate) const PREFIXES: [&str; 3] = [rule::PREFIX, "alerts.webhook.", "alerts.alertmanager."];
/// How long the last notifications may hold up the end of a job.
const GRACE: Duration = Duration::from_secs(5);
const MOST_LOGGED_AT_ONCE: usize = 20;
/// A rule that has found no metric by then is probably misspelt.
const PATIENCE_MS: u64 = 60_000;

#[derive(Default)]
pub(crate) struct Settings {
    rules: Vec<Rule>,
    receivers: Vec<Receiver>,
    /// Whether the ready-made alerts are on.
    pub(crate) has_defaults: bool,
}

impl Settings {
    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let receivers = Receiver::all(config)?;
        let has_defaults = config.flag(DEFAULTS)?.unwrap_or(!receivers.is_empty());
        Ok(Self { rules: Rule::all(config, has_defaults)?, receivers, has_defaults })
    }

    pub(crate) fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }
}

/// What readers see.
#[derive(Clone, Default)]
pub(crate) struct Overview {
    /// Each with the value of its worst group, if it has one.
    pub(crate) rules: Vec<(Arc<Rule>, Option<f64>)>,
    /// Those that are firing, then pending, then lately resolved.
    pub(crate) alerts: Vec<Arc<Entry>>,
    pub(crate) receivers: Vec<ReporterHealth>,
}

pub(crate) struct Alerter {
    /// Each with whether it has ever found its metric, or has been warned of.
    rules: Vec<(Arc<Rule>, Measure, bool)>,
    board: Board,
    published: Alerts,
    outboxes: Vec<Outbox>,
    has_defaults: bool,
    began_ms: Option<u64>,
    firing: Gauge,
    dropped: Counter,
}

impl Alerter {
    /// `url` is that of the job's pages.
    pub(crate) fn start(
        settings: Settings,
        published: Alerts,
        job: &MetricGroup,
        url: Option<String>,
    ) -> Self {
        let group = job.add_group("alerts");
        Self {
            rules: settings
                .rules
                .into_iter()
                .map(|rule| (Arc::new(rule), Measure::default(), false))
                .collect(),
            board: Board::default(),
            published,
            outboxes: settings
                .receivers
                .into_iter()
                .map(|receiver| receiver.start(url.clone()))
                .collect(),
            has_defaults: settings.has_defaults,
            began_ms: None,
            firing: group.gauge("numFiring"),
            dropped: group.counter("numDropped"),
        }
    }

    pub(crate) fn tick(
        &mut self,
        plan: &Plan,
        status: &Status,
        frame: &Frame,
        shown: &Mutex<Overview>,
    ) {
        let now = frame.at_ms;
        let age = now - *self.began_ms.get_or_insert(now);
        let labelled = |name: &str, severity: &str, mut labels: Labels| {
            labels.extend(
                [("alertname", name), ("severity", severity), ("job_name", &plan.name)]
                    .map(|(key, value)| (key.into(), value.into())),
            );
            labels
        };
        let mut rules = Vec::new();
        for (rule, measure, is_known) in &mut self.rules {
            let values = measure.read(rule, plan, frame);
            if !*is_known && (!values.is_empty() || age > PATIENCE_MS) {
                *is_known = true;
                rule.warn_of_mistakes(frame, &values);
            }
            rules.push((Arc::clone(rule), rule.worst(values.values().copied())));
            for (group, summary) in rule.breaches(values) {
                self.board.note(
                    labelled(&rule.name, &rule.severity, group),
                    summary,
                    rule.timing,
                    Origin::Job,
                    now,
                );
            }
        }

        let of_function = |alert: Alert| (Origin::Function { is_logged: !alert.is_quiet }, alert);
        let mut published = Vec::from_iter(self.published.take().into_iter().map(of_function));
        if let Some(failure) =
            status.failures.last().filter(|_| self.has_defaults && status.state == JobState::Failed)
        {
            published.push((
                Origin::Job,
                Alert::new("job-failed")
                    .severity("critical")
                    .summary(format!("{} failed: {}", failure.place, failure.message)),
            ));
        }
        for (origin, Alert { name, severity, labels, summary, lasting, .. }) in published {
            let timing = board::Timing::new(Duration::ZERO, lasting);
            self.board.note(labelled(&name, &severity, labels), summary, timing, origin, now);
        }

        // A rule has nothing more to say of a job that has ended well.
        let is_done = status.state.has_ended() && status.state != JobState::Failed;
        let changes = self.board.settle(now, |entry| is_done && !entry.is_published());
        log(&changes);
        let alerts = self.board.entries();
        let firing =
            Vec::from_iter(alerts.iter().filter(|entry| entry.state == State::Firing).cloned());
        self.firing.set(firing.len() as f64);
        let dropped =
            self.outboxes.iter_mut().map(|outbox| outbox.post(&changes, &firing)).sum::<u64>()
                + self.published.take_dropped()
                + std::mem::take(&mut self.board.dropped);
        if is_done {
            self.outboxes.iter().for_each(|outbox| outbox.withdraw(&firing, now));
        }
        if dropped > 0 && self.dropped.count() == 0 {
            tracing::warn!(
                "there are too many alerts, so some are dropped; alerts.numDropped counts them"
            );
        }
        self.dropped.inc_by(dropped);
        *shown.lock() = Overview {
            rules,
            alerts,
            receivers: self.outboxes.iter().map(Outbox::health).collect(),
        };
    }
}

impl Drop for Alerter {
    fn drop(&mut self) {
        let deadline = Instant::now() + GRACE;
        self.outboxes.iter().for_each(Outbox::close);
        self.outboxes.iter().for_each(|outbox| outbox.wait(deadline));
    }
}

fn log(changes: &[Arc<Entry>]) {
    let mut logged =
        changes.iter().filter(|entry| entry.origin != Origin::Function { is_logged: false });
    for entry in logged.by_ref().take(MOST_LOGGED_AT_ONCE) {
        let subject = format!("alert {} {}", entry.name(), entry.subject())
            .trim_end()
            .replace(char::is_control, " ");
        match entry.state {
            State::Resolved => tracing::info!("{subject} is resolved"),
            _ => tracing::warn!(
                "{subject} is firing: {}",
                entry.summary.replace(char::is_control, " ")
            ),
        }
    }
    if let more @ 1.. = logged.count() {
        tracing::warn!("{more} more alerts have fired or been resolved");
    }
}
