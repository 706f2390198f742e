//! StatsD, over UDP. As in Flink, every value is sent as a gauge, so a lost datagram loses no count.

use super::figures::{self, Number, dot};
use super::graphite::{LONGEST_PART, with_short_folders};
use super::transport::send_udp;
use super::view::shortened;
use super::{Preview, Push, PushError, Report};
use crate::config::Section;
use crate::reporters::options::allow;
use crate::{ConfigError, Value};

pub(super) struct StatsD {
    address: String,
}

impl StatsD {
    pub(super) fn configured(options: Section<'_>) -> Result<Self, ConfigError> {
        allow(options, &[&["host", "port"]])?;
        Ok(Self { address: options.address(8125)? })
    }
}

/// Flink replaces only the colon. The others here have a meaning in the protocol or in its tags,
/// and the reference server deletes what is not ASCII, which would make many names one.
fn filter(part: &str) -> String {
    let mut filtered = String::with_capacity(part.len());
    for c in part.chars() {
        match c {
            ':' => filtered.push('-'),
            '|' | '@' | '#' | ';' => filtered.push('_'),
            ' '..='~' => filtered.push(c),
            _ if c.is_whitespace() || c.is_control() => filtered.push('_'),
            _ => filtered.push_str(&format!("u{:04x}", u32::from(c))),
        }
    }
    shortened(if part.is_empty() { "_" } else { &filtered }, LONGEST_PART).into()
}

/// What the reference server makes of a name.
fn as_stored(name: &str) -> String {
    let name = name
        .split(' ')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
        .replace('/', "-");
    name.replace(|c: char| !(c.is_ascii_alphanumeric() || "_-.=".contains(c)), "")
}

fn points(report: &Report) -> impl Iterator<Item = (String, Number)> {
    let mut named = report.identified(&filter);
    for (position, mark) in report
        .view()
        .holders
        .clashes("stored", named.iter().map(|(name, sample)| (as_stored(name), *sample)))
    {
        named[position].0.extend(["-", &mark]);
    }
    named.into_iter().flat_map(move |(identifier, sample)| {
        let is_counter = matches!(sample.value, Value::Counter(_));
        figures::of_value(&sample.value, report).into_iter().map(move |(name, number)| {
            let name = if is_counter { "" } else { name };
            ([&with_short_folders(&identifier), dot(name), name].concat(), number)
        })
    })
}

impl Push for StatsD {
    fn push(&mut self, report: &Report) -> Result<(), PushError> {
        let lines = points(report).map(|(name, number)| match number.is_negative() {
            // A sign means a change to the gauge, so it is set to zero first.
            true => format!("{name}:0|g\n{name}:{number}|g\n"),
            false => format!("{name}:{number}|g\n"),
        });
        send_udp(&self.address, &Vec::from_iter(lines))
    }

    fn preview(&self, report: &Report) -> Preview {
        let action = format!("sends to StatsD at {} {}", self.address, report.pace());
        Preview { needs: None, action, sample: points(report).next().map(|(name, _)| name) }
    }
}
