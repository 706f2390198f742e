//! Prometheus's text format, version 0.0.4.

use std::fmt::{self, Display, Write};
use std::io;

use super::Style;
use super::labels::Labeller;
use super::names::{Family, Kind, Memory, families};
use crate::reporters::{Dropped, Report};
use crate::{Distribution, QUANTILES, Reading, Snapshot, Value};

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Text is handed on once there is this much of it.
const PIECE_BYTES: usize = 256 << 10;

/// Takes the pieces of a page, none of which is empty.
type Pieces<'a> = &'a mut dyn FnMut(&str) -> io::Result<()>;

pub(super) fn write_report(
    report: &Report,
    style: &Style,
    memory: &Memory,
    out: Pieces<'_>,
) -> io::Result<()> {
    let snapshot = report.labelled();
    let texts = snapshot
        .metrics
        .iter()
        .filter(|sample| matches!(sample.value, Value::Gauge(Reading::Text(_))));
    report.count_dropped(Dropped::NotNumeric, texts.count() as u64);
    write(&snapshot, style, memory, out)
}

pub(super) fn page_of(report: &Report, style: &Style, memory: &Memory) -> String {
    joined(|out| write_report(report, style, memory, out))
}

pub(super) fn page(snapshot: &Snapshot, style: &Style, memory: &Memory) -> String {
    joined(|out| write(snapshot, style, memory, out))
}

/// The name and labels of the first series on the page.
pub(super) fn first_series(report: &Report, style: &Style) -> Option<String> {
    let page = page(&report.labelled(), style, &Memory::default());
    Some(page.lines().find(|line| !line.starts_with('#'))?.rsplit_once(' ')?.0.into())
}

fn joined(write: impl FnOnce(Pieces<'_>) -> io::Result<()>) -> String {
    let mut page = String::new();
    write(&mut |piece| page.write_str(piece).map_err(io::Error::other))
        .expect("writing to a string cannot fail");
    page
}

fn write(snapshot: &Snapshot, style: &Style, memory: &Memory, out: Pieces<'_>) -> io::Result<()> {
    let (mut labeller, mut piece) = (Labeller::new(style, memory), String::new());
    for family in families(snapshot, style, memory) {
        write_heading(&mut piece, &family).map_err(io::Error::other)?;
        let bounds = bucket_bounds(&family);
        for (sample, labels) in family.samples.iter().zip(labeller.label(&family)) {
            let labels = [labeller.scope_text(&labels), &labels.own];
            let mut series = Series { page: &mut piece, name: &family.name, labels };
            series.value(&sample.value, &bounds).map_err(io::Error::other)?;
            if piece.len() >= PIECE_BYTES {
                out(&piece)?;
                piece.clear();
            }
        }
    }
    if piece.is_empty() { Ok(()) } else { out(&piece) }
}

fn write_heading(page: &mut String, family: &Family<'_>) -> fmt::Result {
    let first = family.samples[0];
    let scope = first.group.logical_scope().collect::<Vec<_>>().join("_");
    let help =
        format!("{} (scope: {scope})", first.name).replace('\\', "\\\\").replace('\n', "\\n");
    writeln!(page, "# HELP {0} {help}\n# TYPE {0} {1}", family.name, family.kind.name())
}

/// Each power of two up to the family's greatest value, or one less where the values are whole.
/// These end a bucket, so their counts are exact, and every series of the family has the same ones,
/// so they can be summed.
fn bucket_bounds(family: &Family<'_>) -> Vec<f64> {
    if family.kind != Kind::Histogram {
        return Vec::new();
    }
    let histograms = family.samples.iter().filter_map(|sample| match &sample.value {
        Value::Histogram(values) => Some(values),
        _ => None,
    });
    let ranges = histograms.clone().filter_map(|values| values.bucket_range());
    let Some((min, max)) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else {
        return Vec::new();
    };
    let is_fractional = histograms.clone().any(|values| values.is_fractional());
    let (mut power, less) = if is_fractional { (1.0 / 64.0, 0.0) } else { (1.0, 1.0) };
    let mut bounds = Vec::from_iter((min < 0.0).then_some(-1.0));
    bounds.push(power - less);
    while power <= max {
        power *= 2.0;
        bounds.push(power - less);
    }
    bounds
}

struct Series<'a> {
    page: &'a mut String,
    name: &'a str,
    labels: [&'a str; 2],
}

impl Series<'_> {
    /// A histogram is written as buckets if there are `bounds`.
    fn value(&mut self, value: &Value, bounds: &[f64]) -> fmt::Result {
        match value {
            Value::Counter(count) => self.line("", "", count),
            Value::Gauge(Reading::Int(value)) => self.line("", "", value),
            Value::Histogram(values) if bounds.is_empty() => self.summary(values),
            Value::Histogram(values) => self.buckets(values, bounds),
            other => self.line("", "", Float(other.number().unwrap_or(f64::NAN))),
        }
    }

    fn line(&mut self, suffix: &str, label: &str, value: impl Display) -> fmt::Result {
        self.page.extend([self.name, suffix, "{", self.labels[0], self.labels[1], label]);
        if self.page.ends_with(',') {
            self.page.pop();
        }
        writeln!(self.page, "}} {value}")
    }

    fn summary(&mut self, values: &Distribution) -> fmt::Result {
        let statistics = values.statistics();
        for (q, value) in QUANTILES.iter().zip(statistics.quantiles) {
            if let Some(value) = value {
                self.line("", &format!("quantile=\"{q}\""), Float(value))?;
            }
        }
        self.totals(values)
    }

    fn buckets(&mut self, values: &Distribution, bounds: &[f64]) -> fmt::Result {
        for &bound in bounds {
            let count = values.count_up_to(bound).unwrap_or_default();
            self.line("_bucket", &format!("le=\"{bound}\""), count)?;
        }
        self.line("_bucket", "le=\"+Inf\"", values.count())?;
        self.totals(values)
    }

    fn totals(&mut self, values: &Distribution) -> fmt::Result {
        if let Some(sum) = values.sum() {
            self.line("_sum", "", Float(sum))?;
        }
        self.line("_count", "", values.count())
    }
}

struct Float(f64);

impl Display for Float {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            f64::INFINITY => f.write_str("+Inf"),
            f64::NEG_INFINITY => f.write_str("-Inf"),
            value => write!(f, "{value:?}"),
        }
    }
}
