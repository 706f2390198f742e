//! Flink's metric filters: `scope[:name[:type]]`, each part a list of patterns with commas between.

use foldhash::HashMap;
use regex_lite::Regex;

use crate::config::Section;
use crate::{ConfigError, Sample, Value};

const TYPES: [&str; 4] = ["counter", "gauge", "meter", "histogram"];

pub(crate) struct Filter {
    includes: Vec<Rule>,
    excludes: Vec<Rule>,
}

struct Rule {
    scope: Regex,
    name: Regex,
    types: Vec<&'static str>,
}

impl Filter {
    pub(super) fn read(options: Section<'_>) -> Result<Self, ConfigError> {
        let rules = |option| {
            let text = options.text(option).unwrap_or_default().trim();
            let rules = text
                .split(';')
                .map(|rule| rule.trim().trim_matches(['"', '\'']))
                .filter(|rule| !rule.is_empty());
            let wrong =
                |rule, problem| options.error(option, format_args!("in {rule:?}, {problem}"));
            rules
                .map(|rule| Rule::parse(rule).map_err(|problem| wrong(rule, problem)))
                .collect::<Result<_, _>>()
        };
        Ok(Self { includes: rules("filter.includes")?, excludes: rules("filter.excludes")? })
    }

    pub(crate) fn apply(&self, samples: &mut Vec<Sample>) {
        if self.includes.is_empty() && self.excludes.is_empty() {
            return;
        }
        // Many series differ only in their labels, and those get the same verdict.
        let (mut verdicts, mut key) = (HashMap::<String, bool>::default(), String::new());
        samples.retain(|Sample { group, name, value }| {
            let kind = match value {
                Value::Counter(_) => TYPES[0],
                Value::Gauge(_) => TYPES[1],
                Value::Meter { .. } => TYPES[2],
                Value::Histogram(_) => TYPES[3],
            };
            key.clear();
            key.extend(group.logical_scope().flat_map(|part| [part, "."]));
            let scope_length = key.len() - 1;
            key.extend(["\0", name, "\0", kind]);
            verdicts.get(&key).copied().unwrap_or_else(|| {
                let matches = |rule: &Rule| {
                    rule.types.contains(&kind)
                        && rule.name.is_match(name)
                        && rule.scope.is_match(&key[..scope_length])
                };
                let included = self.includes.is_empty() || self.includes.iter().any(matches);
                let verdict = included && !self.excludes.iter().any(matches);
                verdicts.insert(key.clone(), verdict);
                verdict
            })
        });
    }
}

impl Rule {
    fn parse(text: &str) -> Result<Self, String> {
        let parts: Vec<&str> = text.split(':').collect();
        if parts.len() > 3 {
            return Err("expected scope:name:type, with ; between filters".into());
        }
        let items = |part: usize| parts.get(part).unwrap_or(&"*").split(',').map(str::trim);
        // As in Flink, whatever is not a star is read as a regular expression.
        let pattern = |part| {
            let choices: Vec<String> = items(part).map(|item| item.replace('*', ".*")).collect();
            Regex::new(&format!("^(?s:{})$", choices.join("|"))).map_err(|error| error.to_string())
        };
        let is = |item: &str, kind: &str| item == "*" || item.eq_ignore_ascii_case(kind);
        if let Some(unknown) = items(2).find(|item| !TYPES.iter().any(|kind| is(item, kind))) {
            return Err(format!("{unknown:?} is not one of {}", TYPES.join(", ")));
        }
        let types = TYPES.into_iter().filter(|kind| items(2).any(|item| is(item, kind))).collect();
        Ok(Self { scope: pattern(0)?, name: pattern(1)?, types })
    }
}
