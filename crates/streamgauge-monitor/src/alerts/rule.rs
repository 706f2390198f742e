//! A rule, from the settings below `alerts.rule.NAME`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use streamgauge_metrics::config::{Section, closest};
use streamgauge_metrics::{Config, ConfigError};

use super::board::Timing;
use super::{Labels, Statistic, ready_made};
use crate::format::{Unit, period};
use crate::frame::Frame;

pub(super) const PREFIX: &str = "alerts.rule.";
const CONDITIONS: [&str; 3] = ["above", "below", "absent"];
const OPTIONS: [&str; 13] = [
    "metric",
    "divided-by",
    "group-by",
    "statistic",
    "window",
    "above",
    "below",
    "absent",
    "for",
    "resolve-after",
    "severity",
    "summary",
    "enabled",
];
const FIXED_LABELS: [(&str, &[&str]); 2] = [
    ("select.role", &["source", "transform", "sink"]),
    ("select.scope", &["operator", "task", "job", "taskmanager", "jobmanager"]),
];
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Condition {
    Above(f64),
    Below(f64),
    Absent,
}

pub(crate) struct Rule {
    pub(crate) name: String,
    pub(super) metric: String,
    pub(super) divided_by: Option<String>,
    pub(super) select: Labels,
    pub(super) group_by: Vec<String>,
    pub(super) statistic: Statistic,
    pub(super) window: Duration,
    pub(super) condition: Condition,
    pub(crate) timing: Timing,
    pub(crate) severity: String,
    summary: Option<String>,
    is_ready_made: bool,
}

fn threshold(text: &str) -> Option<f64> {
    let (number, parts) =
        text.strip_suffix('%').map_or((text, 1.0), |percent| (percent.trim_end(), 100.0));
    number.parse().ok().filter(|number: &f64| number.is_finite()).map(|number| number / parts)
}

impl Rule {
    /// Those that are on. A ready-made one is if `has_defaults`, or if any of its options is set.
    pub(super) fn all(given: &Config, has_defaults: bool) -> Result<Vec<Self>, ConfigError> {
        let named = given.iter().filter_map(|(key, _)| key.strip_prefix(PREFIX)?.split('.').next());
        let (mut names, mut config) = (BTreeSet::from_iter(named), given.clone());
        for (name, options) in ready_made::RULES {
            let section = Section { config: given, prefix: PREFIX, name };
            let has_condition = CONDITIONS.iter().any(|option| section.text(option).is_some());
            let is_open = |(option, _): &&(&str, &str)| {
                given.get(&section.key(option)).is_none()
                    && !(has_condition && CONDITIONS.contains(option))
            };
            options.iter().filter(is_open).for_each(|(option, value)| {
                config.set(section.key(option), value);
            });
            names.extend(
                (has_defaults && options.iter().any(|(option, _)| CONDITIONS.contains(option)))
                    .then_some(name),
            );
        }
        let rules = names
            .into_iter()
            .map(|name| Self::read(Section { config: &config, prefix: PREFIX, name }));
        rules.filter_map(Result::transpose).collect()
    }

    fn read(options: Section<'_>) -> Result<Option<Self>, ConfigError> {
        options.allow("an alert rule", &OPTIONS, |option| option.starts_with("select."))?;
        if options.flag("enabled")? == Some(false) {
            return Ok(None);
        }
        let (config, ready_made) = (options.config, ready_made::RULES.map(|(name, _)| name));
        if let Some(meant) =
            closest(options.name, ready_made).filter(|_| options.text("metric").is_none())
        {
            return Err(options.error(
                "metric",
                format_args!("missing; did you mean the ready-made rule {meant}?"),
            ));
        }
        let metric = options.required("metric", "a metric's name")?.trim().into();
        let number =
            |option| config.read(&options.key(option), "a number, or a percentage of 1", threshold);
        let condition = match (number("above")?, number("below")?, options.flag("absent")?) {
            (Some(above), None, None | Some(false)) => Condition::Above(above),
            (None, Some(below), None | Some(false)) => Condition::Below(below),
            (None, None, Some(true)) => Condition::Absent,
            _ => {
                let usual = if options.name == "throughput" { "below" } else { "above" };
                return Err(
                    options.error(usual, "a rule needs exactly one of above, below and absent")
                );
            }
        };
        let time =
            |option| config.duration(&options.key(option)).map(|time| time.unwrap_or(MINUTE));
        let window = options.duration("window", MINUTE)?;
        if window < Duration::from_secs(1) {
            return Err(options.error("window", "expected 1 s or more"));
        }
        let is_ready_made = ready_made.contains(&options.name);
        if condition == Condition::Absent && !is_ready_made && options.text("group-by").is_some() {
            return Err(options.error("group-by", "what is absent has no labels; use select"));
        }
        for (option, values) in FIXED_LABELS {
            if options
                .text(option)
                .is_some_and(|value| !value.is_empty() && !values.contains(&value))
            {
                return Err(options.error(option, format_args!("expected {}", values.join(" or "))));
            }
        }
        let selecting = options.key("select.");
        let select = config
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix(&selecting)?.into(), value.into())));
        Ok(Some(Self {
            name: options.name.into(),
            metric,
            divided_by: options.text("divided-by").map(|metric| metric.trim().into()),
            select: select.filter(|(_, value): &(String, String)| !value.is_empty()).collect(),
            group_by: config
                .list(&options.key("group-by"))
                .unwrap_or_default()
                .into_iter()
                .map(String::from)
                .collect(),
            statistic: options.choice("statistic", &Statistic::NAMES)?,
            window,
            condition,
            timing: Timing::new(time("for")?, time("resolve-after")?),
            severity: options.text("severity").unwrap_or("warning").into(),
            summary: options.text("summary").map(String::from),
            is_ready_made,
        }))
    }

    pub(crate) fn show(&self, value: impl Into<Option<f64>>) -> String {
        let unit = match (self.statistic, Unit::of(&self.metric)) {
            _ if self.divided_by.is_some() => Unit::Ratio,
            (Statistic::Rate, Unit::Bytes) => Unit::BytesPerSecond,
            (Statistic::Rate, _) => Unit::PerSecond,
            (_, unit) => unit,
        };
        match value.into() {
            Some(f64::INFINITY) => "infinite".into(),
            value => unit.show(value),
        }
    }

    /// Such as `the rate of a / b in 1 min`.
    fn quantity(&self) -> String {
        let metric = self
            .divided_by
            .as_ref()
            .map_or(self.metric.clone(), |other| format!("{} / {other}", self.metric));
        let selected = String::from_iter(
            self.select.iter().map(|(label, value)| format!(" [{label}={value}]")),
        );
        let window = period(self.window.as_millis() as u64);
        match self.statistic {
            Statistic::Value => format!("{metric}{selected}"),
            Statistic::Rate | Statistic::Increase => {
                format!("the {} of {metric}{selected} in {window}", self.statistic.name())
            }
            other => format!("the {} of {metric}{selected}", other.name()),
        }
    }

    fn limit(&self) -> String {
        match self.condition {
            Condition::Above(limit) => format!("above {}", self.show(limit)),
            Condition::Below(limit) => format!("below {}", self.show(limit)),
            Condition::Absent => "absent".into(),
        }
    }

    /// When it holds, in words.
    pub(crate) fn words(&self) -> String {
        format!("{} is {}", self.quantity(), self.limit())
    }

    pub(super) fn worst(&self, values: impl Iterator<Item = f64>) -> Option<f64> {
        values.reduce(if matches!(self.condition, Condition::Below(_)) {
            f64::min
        } else {
            f64::max
        })
    }

    /// The groups for which it holds, each with a sentence that says so.
    pub(super) fn breaches(&self, values: BTreeMap<Labels, f64>) -> Vec<(Labels, String)> {
        let told = |fact: String| {
            self.summary.as_ref().map_or(fact.clone(), |summary| format!("{summary} ({fact})"))
        };
        if self.condition == Condition::Absent {
            return Vec::from_iter(values.is_empty().then(|| (Labels::new(), told(self.words()))));
        }
        let holds = |(_, value): &(Labels, f64)| {
            matches!(self.condition, Condition::Above(limit) if *value > limit)
                || matches!(self.condition, Condition::Below(limit) if *value < limit)
        };
        let breach = |(group, value)| {
            (group, told(format!("{} is {}, {}", self.quantity(), self.show(value), self.limit())))
        };
        values.into_iter().filter(holds).map(breach).collect()
    }

    /// Takes its first values, or none if it has found none for long. A ready-made rule may well have
    /// nothing to measure in a job.
    pub(super) fn warn_of_mistakes(&self, frame: &Frame, values: &BTreeMap<Labels, f64>) {
        let is_missing = |label: &&String| values.keys().all(|group| !group.contains_key(*label));
        let names = frame.snapshot.metrics.iter().map(|sample| &*sample.name);
        if self.is_ready_made || self.condition == Condition::Absent {
            return;
        }
        if values.is_empty() {
            let near = closest(&self.metric, names).filter(|&near| near != self.metric);
            let fix = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
            tracing::warn!(
                "the alert rule {} cannot fire, since {} has no value{fix}",
                self.name,
                self.quantity()
            );
        } else if let Some(label) = self.group_by.iter().find(is_missing) {
            tracing::warn!(
                "the alert rule {} groups by {label}, which is no label of {}",
                self.name,
                self.metric
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(settings: &str, has_defaults: bool) -> Result<Vec<String>, String> {
        let mut config = Config::default();
        settings.split_whitespace().for_each(|setting| {
            config.define(&format!("{PREFIX}{setting}")).unwrap();
        });
        let rules = Rule::all(&config, has_defaults).map_err(|error| error.to_string())?;
        Ok(rules.iter().map(|rule| format!("{}: {}", rule.name, rule.words())).collect())
    }

    #[test]
    fn a_ready_made_rule_is_switched_on_and_changed_by_its_options() {
        assert_eq!(rules("", false), Ok(vec![]));
        assert_eq!(
            rules("restarts.enabled=false", true).unwrap().len(),
            ready_made::RULES.len() - 2
        );
        assert_eq!(
            rules("throughput.below=1500 error-rate.for=0 latency.below=2", false).unwrap(),
            [
                "error-rate: the rate of numRecordsSkipped / numRecordsIn in 1 min is above 5%",
                "latency: the p99 of recordLatencyWithoutHeldMs is below 2 ms",
                "throughput: the rate of numRecordsIn [role=source] in 1 min is below 1.5k/s",
            ]
        );
    }

    #[test]
    fn a_rule_that_could_not_fire_is_refused_with_the_fix() {
        for (settings, expected) in [
            (
                "latancy.above=1",
                "latancy.metric: missing; did you mean the ready-made rule latency?",
            ),
            ("a.metric=m", "a.above: a rule needs exactly one of above, below and absent"),
            ("a.metric=m a.abov=1", "did you mean alerts.rule.a.above?"),
            ("throughput.for=1s", "throughput.below: a rule needs"),
            ("a.metric=m a.above=1 a.select.role=sources", "expected source or transform or sink"),
            ("a.metric=m a.absent=true a.group-by=region", "what is absent has no labels"),
            ("a.metric=m a.above=NaN", "expected a number"),
            ("a.metric=m a.above=1 a.statistic=p42", "expected value or rate"),
        ] {
            let error = rules(settings, false).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
