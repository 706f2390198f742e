//! Alert rules in code. A rule is a set of settings, so it is read and checked as any other.

use std::fmt::Display;
use std::time::Duration;

use streamgauge_metrics::Config;

use super::rule::PREFIX;

/// What a rule makes of a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Statistic {
    /// The sum of counters or of meters' rates, or the worst of gauges.
    Value,
    /// How much the total rose per second within the window.
    Rate,
    /// How much it rose within the window.
    Increase,
    /// Of all the series' values.
    Sum,
    /// The least of the series, or of a histogram's last minute.
    Min,
    /// The greatest, likewise.
    Max,
    /// The mean, likewise.
    Mean,
    /// A histogram's median.
    P50,
    /// Its 95th percentile.
    P95,
    /// Its 99th.
    P99,
}

impl Statistic {
    pub(super) const NAMES: [(&str, Self); 10] = [
        ("value", Self::Value),
        ("rate", Self::Rate),
        ("increase", Self::Increase),
        ("sum", Self::Sum),
        ("min", Self::Min),
        ("max", Self::Max),
        ("mean", Self::Mean),
        ("p50", Self::P50),
        ("p95", Self::P95),
        ("p99", Self::P99),
    ];

    pub(super) fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

/// A rule over a metric. With the name of a ready-made one, it changes what it sets of that.
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is added to an environment"]
pub struct AlertRule {
    name: String,
    options: Config,
}

impl AlertRule {
    /// Its name has no dot.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), options: Config::default() }
    }

    fn set(mut self, option: &str, value: impl Display) -> Self {
        self.options.set(format!("{PREFIX}{}.{option}", self.name), value);
        self
    }

    fn set_time(self, option: &str, time: Duration) -> Self {
        self.set(option, format_args!("{} ms", time.as_millis()))
    }

    /// The metric's name, with or without its groups.
    pub fn metric(self, metric: &str) -> Self {
        self.set("metric", metric)
    }

    /// Makes it a ratio of two metrics.
    pub fn divided_by(self, metric: &str) -> Self {
        self.set("divided-by", metric)
    }

    /// Takes only the series whose label has this value.
    pub fn select(self, label: &str, value: &str) -> Self {
        self.set(&format!("select.{label}"), value)
    }

    /// Gives an alert for each value of these labels.
    pub fn group_by(self, labels: &[&str]) -> Self {
        self.set("group-by", labels.join(","))
    }

    /// What is compared with the threshold.
    pub fn statistic(self, statistic: Statistic) -> Self {
        self.set("statistic", statistic.name())
    }

    /// That of a rate or an increase.
    pub fn window(self, window: Duration) -> Self {
        self.set_time("window", window)
    }

    /// It holds while the value is greater.
    pub fn above(self, threshold: f64) -> Self {
        self.set("above", threshold)
    }

    /// It holds while the value is less.
    pub fn below(self, threshold: f64) -> Self {
        self.set("below", threshold)
    }

    /// It holds while there is no such series.
    pub fn absent(self) -> Self {
        self.set("absent", true)
    }

    /// How long it must hold before it fires.
    pub fn lasting(self, time: Duration) -> Self {
        self.set_time("for", time)
    }

    /// How long it must not hold before it is resolved.
    pub fn resolve_after(self, time: Duration) -> Self {
        self.set_time("resolve-after", time)
    }

    /// Such as `critical`.
    pub fn severity(self, severity: &str) -> Self {
        self.set("severity", severity)
    }

    /// A sentence for whoever gets the alert.
    pub fn summary(self, summary: &str) -> Self {
        self.set("summary", summary)
    }
}

impl From<AlertRule> for Config {
    fn from(rule: AlertRule) -> Self {
        rule.options
    }
}
