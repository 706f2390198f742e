//! Graphite's plaintext protocol.

use std::borrow::Cow;
use std::sync::Arc;

use super::figures::{self, Number, dot};
use super::transport::{send_tcp, send_udp};
use super::view::shortened;
use super::{Preview, Push, PushError, Report};
use crate::config::Section;
use crate::reporters::options::allow;
use crate::{ConfigError, Sample, Value};

/// Carbon keeps each part as a file's name, of 255 bytes at most. This leaves room for marks.
pub(super) const LONGEST_PART: usize = 200;

type CharacterFilter = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// Sends each metric's identifier and value to Graphite.
///
/// By default every name can be stored and queried: `Source: Custom Source -> My Map` becomes
/// `Source-_Custom_Source_-_My_Map`.
#[derive(Clone)]
pub struct Graphite {
    address: String,
    udp: bool,
    /// Empty, or with a dot at its end.
    prefix: String,
    filter: CharacterFilter,
    /// The unit of time that rates are given in.
    rate_seconds: f64,
}

impl Graphite {
    /// Over TCP, to `host:port`.
    pub fn tcp(address: &str) -> Self {
        let filter = Arc::new(Self::safe_characters);
        Self {
            address: address.into(),
            udp: false,
            prefix: String::new(),
            filter,
            rate_seconds: 1.0,
        }
    }

    /// Over UDP, to `host:port`.
    pub fn udp(address: &str) -> Self {
        Self { udp: true, ..Self::tcp(address) }
    }

    /// Puts a path, which may have dots, before every name.
    pub fn prefix(self, prefix: &str) -> Self {
        let parts = prefix.split('.').filter(|part| !part.is_empty());
        Self { prefix: parts.map(|part| storable(part) + ".").collect(), ..self }
    }

    /// Passes each part of a name through `filter`. Whatever it returns, white space then becomes
    /// `_` and a part of over 200 bytes is cut, since carbon would lose the series.
    pub fn character_filter(self, filter: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self { filter: Arc::new(filter), ..self }
    }

    /// The default filter. It removes `<`, `>` and `"`, turns `, = ; : ? ' * .` into `-`, and turns
    /// spaces, slashes, brackets and `|` into `_`.
    pub fn safe_characters(part: &str) -> String {
        tidied(part).replace('.', "-").replace(['/', '\\', '(', ')', '[', ']', '{', '}', '|'], "_")
    }

    /// Flink's filter, for the paths that existing dashboards have. It removes `"`, and turns spaces
    /// and dots into `-`.
    pub fn flink_characters(part: &str) -> String {
        part.replace('"', "").replace([' ', '.'], "-")
    }

    pub(super) fn configured(options: Section<'_>) -> Result<Self, ConfigError> {
        const UNITS: [(&str, f64); 7] = [
            ("SECONDS", 1.0),
            ("MINUTES", 60.0),
            ("HOURS", 3600.0),
            ("DAYS", 86_400.0),
            ("MILLISECONDS", 1e-3),
            ("MICROSECONDS", 1e-6),
            ("NANOSECONDS", 1e-9),
        ];
        allow(
            options,
            &[&[
                "host",
                "port",
                "protocol",
                "prefix",
                "characters",
                "rateConversion",
                "durationConversion",
            ]],
        )?;
        // It applies to Dropwizard's timers, which Flink has none of either.
        options.choice("durationConversion", &UNITS)?;
        let filters = [
            ("safe", Self::safe_characters as fn(&str) -> String),
            ("flink", Self::flink_characters),
        ];
        let graphite = Self {
            udp: options.choice("protocol", &[("TCP", false), ("UDP", true)])?,
            rate_seconds: options.choice("rateConversion", &UNITS)?,
            ..Self::tcp(&options.address(2003)?)
        };
        Ok(graphite
            .prefix(options.text("prefix").unwrap_or_default())
            .character_filter(options.choice("characters", &filters)?))
    }

    /// Each path and its number.
    fn points<'a>(&'a self, report: &'a Report) -> impl Iterator<Item = (String, Number)> {
        let named = report.identified(&|part| storable(&(self.filter)(part)));
        named.into_iter().flat_map(move |(identifier, Sample { value, .. })| {
            figures::of_value(value, report).into_iter().map(move |figure| {
                let (name, number) = match (value, figure) {
                    (Value::Meter { rate, .. }, ("rate", _)) => {
                        ("m1_rate", Number::Float(rate * self.rate_seconds))
                    }
                    _ => figure,
                };
                (
                    [&*self.prefix, &with_short_folders(&identifier), dot(name), name].concat(),
                    number,
                )
            })
        })
    }
}

/// The filter that Flink's JMX reporter has, and that users patch into its Graphite reporter.
pub(super) fn tidied(part: &str) -> String {
    let tidy = |c| match c {
        '<' | '>' | '"' => None,
        ',' | '=' | ';' | ':' | '?' | '\'' | '*' => Some('-'),
        ' ' => Some('_'),
        other => Some(other),
    };
    part.chars().filter_map(tidy).collect()
}

/// With another delimiter than the dot, a whole identifier is one file's name.
pub(super) fn with_short_folders(identifier: &str) -> Cow<'_, str> {
    const LONGEST_FOLDER: usize = 245;
    if identifier.len() <= LONGEST_FOLDER {
        return identifier.into();
    }
    Vec::from_iter(identifier.split('.').map(|folder| shortened(folder, LONGEST_FOLDER)))
        .join(".")
        .into()
}

/// Carbon splits a line at any white space, and takes two dots for one.
fn storable(part: &str) -> String {
    let part = if part.is_empty() { "_" } else { part };
    shortened(&part.replace(|c: char| c.is_whitespace() || c.is_control(), "_"), LONGEST_PART)
        .into()
}

impl Push for Graphite {
    fn push(&mut self, report: &Report) -> Result<(), PushError> {
        let second = report.taken_at_ms() / 1000;
        let lines: Vec<String> = self
            .points(report)
            .map(|(path, number)| format!("{path} {number} {second}\n"))
            .collect();
        if self.udp { send_udp(&self.address, &lines) } else { send_tcp(&self.address, &lines) }
    }

    fn preview(&self, report: &Report) -> Preview {
        let protocol = if self.udp { "UDP" } else { "TCP" };
        Preview {
            needs: None,
            action: format!(
                "sends to Graphite at {} over {protocol} {}",
                self.address,
                report.pace()
            ),
            sample: self.points(report).next().map(|(path, _)| path),
        }
    }
}
