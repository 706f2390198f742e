//! A reporter's excluded and additional variables.
//!
//! Flink keeps one of the series that excluding makes alike, and loses the others. Here totals and
//! histograms are merged. No sum of gauges is right in general, so they keep what tells them apart.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::formats::built_in_variables;
use super::scopes_of;
use crate::config::Section;
use crate::{ConfigError, GroupPath, Part, Sample, Scope, Snapshot, Value};

/// The variables to bring back for gauges, the most telling first.
const TELLING: [&str; 5] =
    ["subtask_index", "operator_name", "task_name", "operator_id", "task_id"];

pub(crate) struct Variables {
    excluded: Vec<String>,
    additional: Vec<(String, String)>,
}

/// What a scope becomes for the series that can be merged, and for those that cannot.
struct Reduced {
    merged: Arc<Scope>,
    apart: Arc<Scope>,
}

impl Variables {
    pub(super) fn read(options: Section<'_>) -> Result<Self, ConfigError> {
        const EXCLUDES: &str = "scope.variables.excludes";
        const ADDITIONAL: &str = "scope.variables.additional";
        let items =
            |option| options.config.list(&options.key(option)).unwrap_or_default().into_iter();
        // Any other name may be the key of a user's group, so only another spelling is surely wrong.
        let excluded = items(EXCLUDES).map(|name| name.trim_matches(['<', '>'])).map(|name| {
            let letters = |name: &str| name.replace(['_', '-', '.'], "").to_lowercase();
            match built_in_variables()
                .into_iter()
                .find(|known| *known != name && letters(known) == letters(name))
            {
                Some(meant) => Err(options.error(
                    EXCLUDES,
                    format_args!("there is no variable {name}; did you mean {meant}?"),
                )),
                None => Ok(name.into()),
            }
        });
        let prefix = options.key(ADDITIONAL) + ".";
        let as_map = options
            .config
            .iter()
            .filter_map(|(key, value)| Some(Ok((key.strip_prefix(&prefix)?.into(), value.into()))));
        let additional = items(ADDITIONAL).map(|pair| {
            let unquoted = |text: &str| text.trim().trim_matches(['"', '\'']).to_owned();
            let split = pair.split_once(':').map(|(key, value)| (unquoted(key), unquoted(value)));
            let wrong =
                || options.error(ADDITIONAL, format_args!("expected key:value, not {pair:?}"));
            split.filter(|(key, _)| !key.is_empty()).ok_or_else(wrong)
        });
        Ok(Self {
            excluded: excluded.collect::<Result<_, _>>()?,
            additional: additional.chain(as_map).collect::<Result<_, _>>()?,
        })
    }

    pub(crate) fn apply<'a>(&self, snapshot: &'a Snapshot) -> Cow<'a, Snapshot> {
        if self.excluded.is_empty() && self.additional.is_empty() {
            return Cow::Borrowed(snapshot);
        }
        let scopes = self.reduce_scopes(&snapshot.metrics);
        let reduce = |sample: &Sample| {
            let Reduced { merged, apart } = &scopes[&Arc::as_ptr(&sample.group.scope)];
            let scope = Arc::clone(if can_merge(&sample.value) { merged } else { apart });
            let without_value = |part: &Part| Part {
                value: part.value.clone().filter(|_| !self.excludes(&part.name)),
                ..part.clone()
            };
            Arc::new(GroupPath {
                scope,
                parts: sample.group.parts.iter().map(without_value).collect(),
            })
        };

        let groups: Vec<_> = snapshot.metrics.iter().map(reduce).collect();
        let (mut metrics, mut positions) = (Vec::<Sample>::new(), HashMap::default());
        for (sample, group) in snapshot.metrics.iter().zip(&groups) {
            let key = (
                Arc::as_ptr(&group.scope),
                &group.parts,
                &sample.name,
                std::mem::discriminant(&sample.value),
            );
            let mut reduced = Sample { group: Arc::clone(group), ..sample.clone() };
            match positions.entry(key) {
                Entry::Vacant(vacant) => drop(vacant.insert((metrics.len(), sample))),
                Entry::Occupied(occupied) => {
                    let (position, first) = *occupied.get();
                    if let Some(sum) = merged(&metrics[position].value, &sample.value) {
                        metrics[position].value = sum;
                        continue;
                    }
                    // Only the excluded keys of users' groups are left to tell these apart.
                    let with_keys = |of: &Sample| {
                        Arc::new(GroupPath {
                            scope: Arc::clone(&group.scope),
                            parts: of.group.parts.clone(),
                        })
                    };
                    (metrics[position].group, reduced.group) =
                        (with_keys(first), with_keys(sample));
                }
            }
            metrics.push(reduced);
        }
        Cow::Owned(Snapshot {
            metrics,
            taken_at_ms: snapshot.taken_at_ms,
            accumulators: snapshot.accumulators.clone(),
        })
    }

    fn excludes(&self, name: &str) -> bool {
        self.excluded.iter().any(|excluded| excluded == name)
    }

    fn reduce(&self, scope: &Scope, brought_back: &[&str]) -> Scope {
        let replaced = |name: &str| self.additional.iter().any(|(key, _)| key == name);
        let kept = scope.variables().filter(|(name, _)| {
            !replaced(name) && (!self.excludes(name) || brought_back.contains(name))
        });
        scope.with_variables(
            kept.chain(self.additional.iter().map(|(key, value)| (&**key, &**value))),
        )
    }

    /// Scopes that come out equal share one allocation.
    fn reduce_scopes(&self, samples: &[Sample]) -> HashMap<*const Scope, Reduced> {
        let scopes = scopes_of(samples);
        let mut alike = HashMap::<Scope, Vec<(*const Scope, &Scope)>>::default();
        for (address, scope) in scopes {
            alike.entry(self.reduce(scope, &[])).or_default().push((address, scope));
        }
        let (mut reduced, mut shared) =
            (HashMap::default(), HashMap::<Scope, Arc<Scope>>::default());
        let mut share = |scope: Scope| {
            Arc::clone(shared.entry(scope).or_insert_with_key(|scope| scope.clone().into()))
        };
        for (merged, members) in alike {
            let told_apart = |names: &[&str]| {
                let values = |scope: &'_ Scope| {
                    names.iter().map(|name| scope.variable(name).map(String::from)).collect()
                };
                members.iter().map(|(_, scope)| values(scope)).collect::<HashSet<Vec<_>>>().len()
            };
            let mut brought_back = Vec::new();
            for name in TELLING {
                let before = told_apart(&brought_back);
                brought_back.push(name);
                if told_apart(&brought_back) == before {
                    brought_back.pop();
                }
            }
            let merged = share(merged);
            for (address, scope) in members {
                reduced.insert(
                    address,
                    Reduced {
                        merged: Arc::clone(&merged),
                        apart: share(self.reduce(scope, &brought_back)),
                    },
                );
            }
        }
        reduced
    }
}

fn can_merge(value: &Value) -> bool {
    match value {
        Value::Counter(_) | Value::Meter { .. } => true,
        Value::Gauge(_) => false,
        Value::Histogram(values) => values.can_merge(),
    }
}

fn merged(one: &Value, other: &Value) -> Option<Value> {
    match (one, other) {
        (Value::Counter(one), Value::Counter(other)) => {
            Some(Value::Counter(one.saturating_add(*other)))
        }
        (Value::Meter { count, rate }, Value::Meter { count: more, rate: faster }) => {
            Some(Value::Meter { count: count.saturating_add(*more), rate: rate + faster })
        }
        (Value::Histogram(one), Value::Histogram(other)) => {
            Some(Value::Histogram(one.clone().merge(other)?.into()))
        }
        _ => None,
    }
}
