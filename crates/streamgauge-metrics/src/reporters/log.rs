//! Metrics in the log, laid out as Flink's Slf4j reporter has them.

use std::fmt::Write;

use super::figures;
use super::{Preview, Push, PushError, Report};
use crate::config::Section;
use crate::reporters::options::allow;
use crate::{ConfigError, Reading, Value};

const SECTIONS: [&str; 4] = ["Counters", "Gauges", "Meters", "Histograms"];

pub(super) struct Log;

impl Log {
    pub(super) fn configured(options: Section<'_>) -> Result<Self, ConfigError> {
        allow(options, &[]).map(|()| Self)
    }
}

/// Keeps users' text on its line, and away from the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A value's section, and its text.
fn entry(value: &Value, report: &Report) -> (usize, String) {
    match value {
        Value::Counter(count) => (0, count.to_string()),
        Value::Gauge(Reading::Int(value)) => (1, value.to_string()),
        Value::Gauge(Reading::Float(value)) => (1, value.to_string()),
        Value::Gauge(Reading::Bool(value)) => (1, value.to_string()),
        Value::Gauge(Reading::Text(text)) => (1, printable(text)),
        Value::Gauge(Reading::Unknown) => (1, "null".into()),
        Value::Meter { rate, .. } => (2, rate.to_string()),
        Value::Histogram(values) => {
            let figures = figures::of_histogram(values, report).into_iter();
            (3, Vec::from_iter(figures.map(|(name, number)| format!("{name}={number}"))).join(", "))
        }
    }
}

impl Push for Log {
    fn push(&mut self, report: &Report) -> Result<(), PushError> {
        let named = report.identified(&printable).into_iter();
        let mut entries =
            Vec::from_iter(named.map(|(name, sample)| (entry(&sample.value, report), name)));
        entries.sort_unstable_by(|a, b| a.1.cmp(&b.1));
        let mut text = format!("\n{:=^79}\n", " Starting metrics report ");
        for (index, title) in SECTIONS.iter().enumerate() {
            writeln!(text, "\n{:-<79}", format!("-- {title} "))?;
            let mut within = entries.iter().filter(|((section, _), _)| *section == index);
            within.try_for_each(|((_, value), name)| writeln!(text, "{name}: {value}"))?;
        }
        tracing::info!("{text}\n{:=^79}", " Finished metrics report ");
        Ok(())
    }

    fn preview(&self, report: &Report) -> Preview {
        let sample = report.identified(&printable).into_iter().next().map(|(name, _)| name);
        Preview { needs: None, action: format!("writes to the log {}", report.pace()), sample }
    }
}
