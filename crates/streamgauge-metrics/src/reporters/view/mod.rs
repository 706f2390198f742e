//! What a reporter sees of the metrics and what it calls them: the options that all reporters have.

mod distinct;
mod filter;
mod formats;
mod holders;
mod identifiers;
mod variables;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

pub(super) use distinct::{Marks, free_key, hash, rank, shortened};
pub(super) use formats::ScopeFormats;
pub(super) use holders::{Claim, Holders, fingerprint};

use self::filter::Filter;
use self::identifiers::Identifiers;
use self::variables::Variables;
use crate::config::Section;
use crate::{ConfigError, GroupPath, Sample, Scope};

pub(super) const OPTIONS: [&str; 6] = [
    "interval",
    "filter.includes",
    "filter.excludes",
    "scope.delimiter",
    "scope.variables.excludes",
    "scope.variables.additional",
];

pub(super) struct View {
    pub(super) interval: Duration,
    pub(super) filter: Filter,
    pub(super) variables: Variables,
    pub(super) identifiers: Identifiers,
    pub(super) holders: Holders,
}

impl View {
    pub(super) fn read(options: Section<'_>, formats: &ScopeFormats) -> Result<Self, ConfigError> {
        let delimiter = formats::delimiter(options.config, &options.key("scope.delimiter"))?;
        Ok(Self {
            interval: options.duration("interval", Duration::from_secs(10))?,
            filter: Filter::read(options)?,
            variables: Variables::read(options)?,
            holders: Holders::default(),
            identifiers: Identifiers {
                delimiter: delimiter.unwrap_or(formats.delimiter),
                formats: formats.clone(),
            },
        })
    }

    /// The logical scope, with each part through `filter` and the reporter's delimiter between them.
    pub(super) fn logical_scope(
        &self,
        group: &GroupPath,
        filter: &dyn Fn(&str) -> String,
    ) -> String {
        let parts: Vec<_> =
            group.logical_scope().map(|part| self.identifiers.part(part, filter)).collect();
        parts.join(self.identifiers.delimiter.encode_utf8(&mut [0; 4]))
    }
}

/// A group's variables and labels. `filter` makes each key, and one that is `reserved` or has come
/// before gets a number.
pub(super) fn labels<'a>(
    group: &'a GroupPath,
    reserved: &[&str],
    filter: impl Fn(&str) -> String,
) -> Vec<(String, &'a str)> {
    let mut labels: Vec<(String, &str)> = Vec::new();
    for (key, value) in group.scope.variables().chain(group.labels()) {
        let taken =
            |key: &str| reserved.contains(&key) || labels.iter().any(|(known, _)| known == key);
        labels.push((free_key(filter(key), taken), value));
    }
    labels
}

/// Each scope of `samples` once, by its address: many samples share few scopes.
fn scopes_of(samples: &[Sample]) -> HashMap<*const Scope, &Scope> {
    samples.iter().map(|sample| (Arc::as_ptr(&sample.group.scope), &*sample.group.scope)).collect()
}
