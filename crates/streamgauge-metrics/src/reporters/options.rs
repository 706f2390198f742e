//! What the settings of all reporters have in common.

use super::view;
use crate::config::Section;
use crate::{Config, ConfigError};

pub(super) const PREFIX: &str = "metrics.reporter.";
/// The options that say which kind of reporter it is. The first that is set counts.
pub(super) const KIND_OPTIONS: [&str; 3] = ["factory.class", "class", "type"];

pub(super) fn of_reporter<'a>(config: &'a Config, name: &'a str) -> Section<'a> {
    Section { config, prefix: PREFIX, name }
}

/// Fails on any option but `own` and those that every reporter takes.
pub(super) fn allow(options: Section<'_>, own: &[&[&str]]) -> Result<(), ConfigError> {
    let known = Vec::from_iter(own.iter().copied().flatten().chain(&view::OPTIONS).copied());
    options.allow("this reporter", &known, |option| {
        option.starts_with("scope.variables.additional.") || KIND_OPTIONS.contains(&option)
    })
}
