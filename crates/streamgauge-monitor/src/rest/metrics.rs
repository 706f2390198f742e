//! Metrics by Flink's ids, such as `0.Sink__es.numRecordsIn`.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use streamgauge_metrics::{Distribution, Reading, Value};

use super::{Answer, Moment};
use crate::frame::{MARKERS, Metric, Owner, escape, skew};
use crate::http::{Refusal, Request};

/// What follows a histogram's name. The last is not listed, since it is the median by another name.
const SUFFIXES: [&str; 12] =
    ["min", "max", "mean", "median", "stddev", "p75", "p90", "p95", "p98", "p99", "p999", "p50"];
const AGGREGATES: [&str; 5] = ["min", "max", "avg", "sum", "skew"];
/// Flink cuts operators' names to this many characters.
const NAME_CHARS: usize = 80;

/// Owners, each with what comes before the ids of its metrics.
struct Scope<'a> {
    at: &'a Moment<'a>,
    owners: Vec<(String, Owner)>,
}

/// What an id stands for: a metric, and for a histogram one of its [`SUFFIXES`].
#[derive(Clone, Copy)]
struct Found<'a>(Metric<'a>, &'static str);

impl<'a> Scope<'a> {
    /// A task's has its operators too. Of those with one name, the later get a number.
    fn of(at: &'a Moment<'a>, owner: Owner) -> Self {
        let mut owners = vec![(String::new(), owner)];
        let operators =
            if let Owner::Task(task) = owner { &at.plan.tasks[task].operators[..] } else { &[] };
        for &operator in operators {
            let name =
                String::from_iter(escape(&at.plan.operators[operator].name).take(NAME_CHARS));
            let mut prefixes = [format!("{name}.")]
                .into_iter()
                .chain((2..).map(|number| format!("{name}_{number}.")));
            let prefix = prefixes.find(|prefix| owners.iter().all(|(taken, _)| taken != prefix));
            owners.push((prefix.unwrap_or_default(), Owner::Operator(operator)));
        }
        Self { at, owners }
    }

    fn ids(&self) -> impl Iterator<Item = (String, Metric<'a>)> {
        self.owners.iter().flat_map(|(prefix, owner)| {
            self.at.frame.metrics(*owner).flat_map(move |(id, metric)| {
                let ids = match metric.any_value() {
                    Some(Value::Histogram(_)) => SUFFIXES[..11]
                        .iter()
                        .map(|suffix| format!("{prefix}{id}_{suffix}"))
                        .collect(),
                    _ => vec![format!("{prefix}{id}")],
                };
                ids.into_iter().map(move |id| (id, metric))
            })
        })
    }

    fn find(&self, id: &str) -> Option<Found<'a>> {
        self.find_exactly(id).or_else(|| self.last_markers(id.strip_prefix("latency_")?))
    }

    /// What a bare `latency_p50` means: the markers where they leave the task.
    fn last_markers(&self, suffix: &str) -> Option<Found<'a>> {
        let mut metrics =
            self.owners.iter().rev().flat_map(|(_, owner)| self.at.frame.metrics(*owner));
        let (_, metric) = metrics.find(|(id, _)| id.ends_with(MARKERS))?;
        Some(Found(metric, SUFFIXES.into_iter().find(|known| *known == suffix)?))
    }

    fn find_exactly(&self, id: &str) -> Option<Found<'a>> {
        self.owners.iter().find_map(|(prefix, owner)| {
            let metric = |id: &str, wants_histogram: bool| {
                let metric = self.at.frame.metric(*owner, id.strip_prefix(prefix)?);
                (matches!(metric.any_value()?, Value::Histogram(_)) == wants_histogram)
                    .then_some(metric)
            };
            metric(id, false).map(|metric| Found(metric, "")).or_else(|| {
                let (id, suffix) = id.rsplit_once('_')?;
                Some(Found(metric(id, true)?, SUFFIXES.into_iter().find(|known| *known == suffix)?))
            })
        })
    }
}

fn figure(distribution: &Distribution, suffix: &str) -> Option<f64> {
    match suffix {
        "min" => distribution.statistics().min,
        "max" => distribution.statistics().max,
        "mean" => distribution.statistics().mean,
        "stddev" => distribution.statistics().stddev,
        "median" => distribution.quantile(0.5),
        _ => distribution.quantile(suffix.replace('p', "0.").parse().ok()?),
    }
}

/// As Java would parse it.
fn double(value: f64) -> String {
    if value.is_infinite() {
        format!("{value}inity").replace("inf", "Inf")
    } else {
        format!("{value:?}")
    }
}

impl Found<'_> {
    fn number(self, subtask: usize) -> Option<f64> {
        match self.0.value(subtask)? {
            Value::Histogram(distribution) => figure(distribution, self.1),
            Value::Gauge(Reading::Bool(_)) => None,
            other => other.number(),
        }
    }

    fn text(self, subtask: usize) -> Option<String> {
        Some(match self.0.value(subtask)? {
            Value::Counter(count) => count.to_string(),
            Value::Gauge(Reading::Int(value)) => value.to_string(),
            Value::Gauge(Reading::Bool(value)) => value.to_string(),
            Value::Gauge(Reading::Text(text)) => text.clone(),
            // Flink's are whole numbers.
            Value::Histogram(_) if matches!(self.1, "min" | "max") => {
                self.number(subtask)?.to_string()
            }
            _ => double(self.number(subtask)?),
        })
    }
}

/// The values that `get` asks for, leaving out those that are unknown, or else a list of all ids.
fn values_or_ids(
    request: &Request,
    text: impl Fn(&str) -> Option<String>,
    ids: impl FnOnce() -> Vec<String>,
) -> Json {
    match request.list("get") {
        Some(wanted) => {
            wanted.iter().filter_map(|id| Some(json!({"id": id, "value": text(id)?}))).collect()
        }
        None => ids().iter().map(|id| json!({"id": id})).collect(),
    }
}

/// A marker's id, asked for with no subtask, is looked for in these tasks. The slowest subtask counts.
fn marker_text(at: &Moment<'_>, tasks: std::ops::Range<usize>, id: &str) -> Option<String> {
    let found = tasks
        .rev()
        .filter(|_| id.starts_with("latency"))
        .find_map(|task| Scope::of(at, Owner::Task(task)).find(id))?;
    let subtasks =
        found.0.values().filter_map(|(subtask, _)| Some((subtask, found.number(subtask)?)));
    found.text(subtasks.max_by(|a, b| a.1.total_cmp(&b.1))?.0)
}

pub(super) fn of_owner(at: &Moment<'_>, request: &Request, owner: Owner) -> Json {
    let scope = Scope::of(at, owner);
    let text = |id: &str| {
        scope
            .find(id)
            .map_or_else(|| marker_text(at, 0..at.plan.tasks.len(), id), |found| found.text(0))
    };
    values_or_ids(request, text, || scope.ids().map(|(id, _)| id).collect())
}

/// Of one subtask, or one process.
pub(super) fn of_part(at: &Moment<'_>, request: &Request, owner: Owner, subtask: usize) -> Json {
    let scope = Scope::of(at, owner);
    let ids = || {
        scope
            .ids()
            .filter(|(_, metric)| metric.value(subtask).is_some())
            .map(|(id, _)| id)
            .collect()
    };
    values_or_ids(request, |id| scope.find(id)?.text(subtask), ids)
}

pub(super) fn of_vertex(at: &Moment<'_>, request: &Request, task: usize) -> Json {
    let scope = Scope::of(at, Owner::Task(task));
    let text = |id: &str| match id
        .split_once('.')
        .and_then(|(subtask, rest)| Some((subtask.parse().ok()?, rest)))
    {
        Some((subtask, rest)) => scope.find(rest)?.text(subtask),
        None => marker_text(at, task..task + 1, id),
    };
    let ids = scope.ids().flat_map(|(id, metric)| {
        metric.values().map(move |(subtask, _)| format!("{subtask}.{id}"))
    });
    values_or_ids(request, text, || ids.collect())
}

pub(super) fn watermarks(at: &Moment<'_>, task: usize) -> Json {
    let found = Found(at.frame.metric(Owner::Task(task), "currentInputWatermark"), "");
    let entry = |(subtask, _)| json!({"id": format!("{subtask}.currentInputWatermark"), "value": found.text(subtask)});
    found.0.values().map(entry).collect()
}

/// Figures over the subtasks. Unlike in Flink, an unknown id costs only its own entry.
pub(super) fn across(at: &Moment<'_>, request: &Request, owner: Owner) -> Answer {
    let scope = Scope::of(at, owner);
    let aggregates = request.list("agg").unwrap_or_else(|| AGGREGATES.map(String::from).into());
    let aggregates = Vec::from_iter(aggregates.iter().map(|name| name.to_lowercase()));
    if let Some(wrong) = aggregates.iter().find(|name| !AGGREGATES.contains(&name.as_str())) {
        return Err(Refusal::bad(format_args!(
            "agg takes {}, not {wrong:?}",
            AGGREGATES.join(", ")
        )));
    }
    let range = |text: &String| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let range = first.parse().ok().zip(last.parse().ok()).map(|(first, last)| first..=last);
        range.ok_or_else(|| {
            Refusal::bad(format_args!(
                "subtasks takes indexes and ranges such as 0-3, not {text:?}"
            ))
        })
    };
    let ranges = request
        .list("subtasks")
        .map(|all| all.iter().map(range).collect::<Result<Vec<_>, _>>())
        .transpose()?;
    let is_wanted = |subtask: &usize| {
        ranges.as_ref().is_none_or(|all| all.iter().any(|range| range.contains(subtask)))
    };

    let entry = |id: &String| {
        let found = scope.find(id)?;
        let subtasks = found.0.values().map(|(subtask, _)| subtask).filter(is_wanted);
        let values = Vec::from_iter(subtasks.filter_map(|subtask| found.number(subtask)));
        let (min, max) =
            (values.iter().copied().reduce(f64::min)?, values.iter().copied().reduce(f64::max)?);
        let sum: f64 = values.iter().sum();
        let all = BTreeMap::from_iter(AGGREGATES.into_iter().zip([
            min,
            max,
            sum / values.len() as f64,
            sum,
            skew(&values),
        ]));
        let number =
            |value: f64| if value.is_finite() { json!(value) } else { json!(double(value)) };
        let fields = aggregates.iter().map(|name| (name.as_str(), number(all[name.as_str()])));
        Some(Json::from_iter(fields.chain([("id", json!(id))])))
    };
    Ok(match request.list("get") {
        Some(wanted) => wanted.iter().filter_map(entry).collect(),
        None => scope.ids().map(|(id, _)| json!({"id": id})).collect(),
    })
}
