//! InfluxDB's line protocol. It has no escape for a line break, nor for a backslash at the end of
//! a name, and one such line can spoil those after it.

use std::fmt::Write;

use super::types::{Field, StoredTypes};
use crate::reporters::Report;
use crate::reporters::figures::{self, Number};
use crate::reporters::view::{labels, shortened};
use crate::{Reading, Sample, Value};

/// A series' measurement and tags may have 64 KiB together, and a text field as much.
const LONGEST_NAME: usize = 1024;
const LONGEST_TEXT: usize = 32 << 10;
const RESERVED_TAGS: [&str; 4] = ["time", "_field", "_measurement", "duplicate"];

pub(super) struct Point {
    /// As the server names it.
    measurement: String,
    /// The measurement and the tags, escaped.
    pub(super) series: String,
    fields: Vec<(&'static str, Field)>,
}

impl Point {
    /// About how long its line is.
    pub(super) fn size(&self) -> usize {
        let field = |(_, value): &(_, Field)| {
            if let Field::Text(text) = value { 32 + text.len() } else { 32 }
        };
        self.series.len() + self.fields.iter().map(field).sum::<usize>()
    }

    pub(super) fn line(&self, types: &mut StoredTypes, at_ms: u64) -> String {
        let mut line = self.series.clone();
        for (index, (name, value)) in self.fields.iter().enumerate() {
            let (suffix, value) = types.fit(&self.measurement, name, value);
            line.extend([if index == 0 { " " } else { "," }, name, suffix, "="]);
            let _ = match value {
                Field::Int(value) => write!(line, "{value}i"),
                Field::Float(value) => write!(line, "{value}"),
                Field::Text(text) => {
                    write!(line, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
                }
            };
        }
        let _ = writeln!(line, " {at_ms}000000");
        line
    }
}

fn writable(name: &str) -> String {
    let mut name = shortened(name, LONGEST_NAME).replace(char::is_control, "_");
    if name.ends_with('\\') || name.is_empty() {
        name.push('_');
    }
    name
}

fn push_escaped(line: &mut String, name: &str, special: &[char]) {
    for c in name.chars() {
        if special.contains(&c) {
            line.push('\\');
        }
        line.push(c);
    }
}

fn point(sample: &Sample, report: &Report) -> Point {
    let plain =
        |part: &str| part.replace(|c: char| !(c.is_ascii_alphanumeric() || c == ':'), "_") + "_";
    // The server drops backslashes from a measurement in some places and not in others.
    let measurement = writable(
        &(String::from_iter(sample.group.logical_scope().map(plain))
            + &sample.name.replace('\\', "_")),
    );
    let mut series = String::new();
    push_escaped(&mut series, &measurement, &[',', ' ']);
    let mut tags = labels(&sample.group, &RESERVED_TAGS, writable);
    tags.sort_unstable();
    for (key, value) in tags.into_iter().filter(|(_, value)| !value.is_empty()) {
        for (before, name) in [(',', key), ('=', writable(value))] {
            series.push(before);
            push_escaped(&mut series, &name, &[',', ' ', '=']);
        }
    }

    let text = |text: &str| vec![("value", Field::Text(shortened(text, LONGEST_TEXT).into()))];
    let fields = match &sample.value {
        Value::Gauge(Reading::Text(value)) => text(value),
        Value::Gauge(Reading::Bool(value)) => text(&value.to_string()),
        value => {
            let field = |(name, number): (&'static str, Number)| {
                (if name.is_empty() { "value" } else { name }, number.into())
            };
            figures::of_value(value, report).into_iter().map(field).collect()
        }
    };
    Point { measurement, series, fields }
}

pub(super) fn points(report: &Report) -> Vec<Point> {
    let samples = &report.labelled().metrics;
    let mut points: Vec<Point> = samples.iter().map(|sample| point(sample, report)).collect();
    for (position, mark) in report
        .view()
        .holders
        .clashes("series", points.iter().map(|point| &point.series).zip(samples))
    {
        points[position].series.extend([",duplicate=", &mark]);
    }
    points.retain(|point| !point.fields.is_empty());
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_cut_only_past_its_limit_and_stays_distinct() {
        let longest = "x".repeat(1024);
        let [whole, a, b] = ["", "a", "b"].map(|end| writable(&(longest.clone() + end)));
        assert!(whole == longest && a.len() <= 1024 && a != b);
    }
}
