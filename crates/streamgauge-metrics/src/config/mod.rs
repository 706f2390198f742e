//! Settings under Flink's keys, from files, flags and code.

mod duration;
mod file;
mod section;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

pub use duration::parse_duration;
pub use file::read_text;
pub use section::Section;

/// A setting that cannot be used, with its key or its place in a file, and the likely fix.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    place: String,
    problem: String,
}

impl ConfigError {
    /// An error at `place`, which is a key, a flag or a position in a file.
    pub fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}

/// Dotted keys and their values, as text. A later value replaces an earlier one.
#[derive(Clone, Default, PartialEq)]
pub struct Config(BTreeMap<String, String>);

impl Config {
    /// Reads a flat `flink-conf.yaml` or a nested `config.yaml`, whatever its name.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        file::parse(&read_text(path)?).map(Self).map_err(|(line, problem)| {
            ConfigError::new(format_args!("{}, line {line}", path.display()), problem)
        })
    }

    /// Sets one key.
    pub fn set(&mut self, key: impl Into<String>, value: impl Display) -> &mut Self {
        self.0.insert(key.into(), value.to_string());
        self
    }

    /// Sets one key from `key=value`, as `-D` gives it.
    pub fn define(&mut self, definition: &str) -> Result<&mut Self, ConfigError> {
        match definition.split_once('=') {
            Some((key, value)) if !key.trim().is_empty() => Ok(self.set(key.trim(), value.trim())),
            _ => Err(ConfigError::new(format_args!("-D {definition}"), "expected key=value")),
        }
    }

    /// The text of a setting.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Every key and value, sorted by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// A setting as `read` understands it. If it does not, the error says what was `expected`.
    pub fn read<T>(
        &self,
        key: &str,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, ConfigError> {
        let Some(text) = self.get(key) else { return Ok(None) };
        let wrong = || ConfigError::new(key, format_args!("expected {expected}, not {text:?}"));
        read(text.trim()).map(Some).ok_or_else(wrong)
    }

    /// A whole number within `range`.
    pub fn number<T: FromStr + PartialOrd + Display>(
        &self,
        key: &str,
        range: std::ops::RangeInclusive<T>,
    ) -> Result<Option<T>, ConfigError> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.read(key, &expected, |text| text.parse().ok().filter(|n| range.contains(n)))
    }

    /// `true` or `false`, in any case.
    pub fn flag(&self, key: &str) -> Result<Option<bool>, ConfigError> {
        self.read(key, "true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    /// A duration in any of Flink's spellings; see [`parse_duration`].
    pub fn duration(&self, key: &str) -> Result<Option<Duration>, ConfigError> {
        self.read(key, "a duration such as 500 ms or 10 s", parse_duration)
    }

    /// The items of a YAML list, or of text with commas or semicolons between them.
    pub fn list(&self, key: &str) -> Option<Vec<&str>> {
        let items = self.get(key)?.trim_matches(['[', ']']).split([',', ';']);
        let items = items.map(|item| item.trim().trim_matches(['"', '\'']));
        Some(items.filter(|item| !item.is_empty()).collect())
    }
}

/// Shows the keys alone, since values may be secret.
impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// The one of `known` that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let distance = |known: &'a str| (strsim::osa_distance(&typed, &known.to_lowercase()), known);
    let (edits, nearest) = known.into_iter().map(distance).min()?;
    (edits <= (typed.len() / 4).min(2)).then_some(nearest)
}
