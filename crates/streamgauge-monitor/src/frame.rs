//! A snapshot whose series can be looked up by who owns them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use streamgauge_metrics::{Distribution, GroupPath, Level, Sample, Scope, Snapshot, Value};

use crate::plan::{Plan, Role};
use crate::status::{JobState, Status};

/// The part of a job that a metric belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Owner {
    Job,
    /// Each process counts as a subtask of this.
    Process,
    /// Process 0, in its role as Flink's job manager.
    Manager,
    /// All sinks together, or all subtasks of one. Only history has these, for record latency.
    Sinks(Option<usize>),
    Operator(usize),
    Task(usize),
}

impl Owner {
    /// What stands for it in URLs.
    pub(crate) fn key(self, plan: &Plan) -> String {
        match self {
            Self::Job => "job".into(),
            Self::Process => "process".into(),
            Self::Manager => "jobmanager".into(),
            Self::Sinks(None) => "sinks".into(),
            Self::Sinks(Some(sink)) => format!("sink-{}", plan.operators[sink].id),
            Self::Operator(operator) => format!("operator-{}", plan.operators[operator].id),
            Self::Task(task) => format!("task-{}", plan.tasks[task].id),
        }
    }

    pub(crate) fn by_key(plan: &Plan, key: &str) -> Option<Self> {
        let operators = (0..plan.operators.len())
            .flat_map(|index| [Self::Operator(index), Self::Sinks(Some(index))]);
        let all = [Self::Job, Self::Process, Self::Manager, Self::Sinks(None)]
            .into_iter()
            .chain(operators);
        all.chain((0..plan.tasks.len()).map(Self::Task)).find(|owner| owner.key(plan) == key)
    }
}

/// The subtasks that have a metric, in order, each with its place in the snapshot. What belongs to
/// no subtask counts as the first's.
type Places = Vec<(usize, usize)>;

/// Series rarely come or go, so one catalog serves many snapshots.
#[derive(Default)]
struct Catalog {
    series: Vec<(Arc<GroupPath>, Arc<str>)>,
    tm_ids: Vec<String>,
    /// By owner and id. An id is the groups and the name, as Flink's REST API joins them.
    metrics: BTreeMap<Owner, BTreeMap<Arc<str>, Places>>,
}

pub(crate) struct Frame {
    pub(crate) at_ms: u64,
    /// The job's, just before the snapshot.
    pub(crate) state: JobState,
    pub(crate) restarts: u64,
    pub(crate) snapshot: Snapshot,
    catalog: Arc<Catalog>,
}

/// One metric of one owner, in all its subtasks.
#[derive(Clone, Copy)]
pub(crate) struct Metric<'a> {
    places: &'a [(usize, usize)],
    samples: &'a [Sample],
}

/// Flink's rule for a part of a metric's id.
pub(crate) fn escape(part: &str) -> impl Iterator<Item = char> {
    part.chars().map(|c| if matches!(c, ' ' | ',' | '.' | ':') { '_' } else { c })
}

/// Flink keeps a histogram of markers with the task, under an id full of hashes that differs for each
/// subtask. The catalog also lists it with its operator, under this name.
pub(crate) const MARKERS: &str = "markerLatencyMs";

pub(crate) fn is_flinks_marker(owner: Owner, id: &str) -> bool {
    matches!(owner, Owner::Task(_)) && id.starts_with("latency.")
}

impl Catalog {
    fn new(plan: &Plan, tm_ids: Vec<String>, samples: &[Sample]) -> Self {
        let operators: HashMap<&str, usize> = plan
            .operators
            .iter()
            .enumerate()
            .map(|(index, operator)| (&*operator.id, index))
            .collect();
        let owner_of = |scope: &Scope| {
            let subtask = scope.variable("subtask_index").and_then(|index| index.parse().ok());
            let by = |variable| operators.get(scope.variable(variable)?).copied();
            let owner = match scope.level() {
                Level::JobManager => Owner::Manager,
                Level::Job => Owner::Job,
                Level::TaskManager if tm_ids.len() > 1 => {
                    let tm_id = scope.variable("tm_id")?;
                    return Some((Owner::Process, tm_ids.iter().position(|known| known == tm_id)?));
                }
                Level::TaskManager => Owner::Process,
                Level::Task => Owner::Task(plan.operators[by("task_id")?].task),
                Level::Operator => Owner::Operator(by("operator_id")?),
            };
            Some((owner, subtask.unwrap_or(0)))
        };

        let (mut catalog, mut id) = (Self::default(), String::new());
        for (place, Sample { group, name, .. }) in samples.iter().enumerate() {
            catalog.series.push((Arc::clone(group), Arc::clone(name)));
            let Some((owner, subtask)) = owner_of(&group.scope) else { continue };
            id.clear();
            for part in group
                .parts
                .iter()
                .flat_map(|part| [Some(&part.name), part.value.as_ref()])
                .flatten()
            {
                id.extend(escape(part).chain(['.']));
            }
            id.extend(escape(name));
            catalog.add(owner, &mut id, subtask, place);

            let label =
                |name: &str| group.labels().find_map(|(key, value)| (key == name).then_some(value));
            let operator = |name| operators.get(label(name)?).copied();
            if is_flinks_marker(owner, &id)
                && let Some(at) = operator("operator_id")
            {
                let source =
                    operator("source_id").filter(|_| plan.with_role(Role::Source).count() > 1);
                let origin = source
                    .map(|source| plan.label(source))
                    .into_iter()
                    .chain(label("source_subtask_index").map(String::from));
                id.clear();
                origin
                    .for_each(|part| id.extend("from.".chars().chain(escape(&part)).chain(['.'])));
                id.push_str(MARKERS);
                catalog.add(Owner::Operator(at), &mut id, subtask, place);
            }
        }
        Self { tm_ids, ..catalog }
    }

    /// Of names that escaping has made alike, the later ones get a number.
    fn add(&mut self, owner: Owner, id: &mut String, subtask: usize, place: usize) {
        let (metrics, length) = (self.metrics.entry(owner).or_default(), id.len());
        for number in 2.. {
            let Some(places) = metrics.get_mut(id.as_str()) else {
                return drop(metrics.insert(id.as_str().into(), vec![(subtask, place)]));
            };
            if let Err(at) = places.binary_search_by_key(&subtask, |&(subtask, _)| subtask) {
                return places.insert(at, (subtask, place));
            }
            id.replace_range(length.., &format!("_{number}"));
        }
    }

    fn fits(&self, samples: &[Sample]) -> bool {
        self.series.len() == samples.len()
            && self.series.iter().zip(samples).all(|((group, name), sample)| {
                Arc::ptr_eq(group, &sample.group)
                    && (Arc::ptr_eq(name, &sample.name) || *name == sample.name)
            })
    }
}

impl Frame {
    pub(crate) fn new(
        plan: &Plan,
        at_ms: u64,
        status: &Status,
        snapshot: Snapshot,
        previous: Option<&Self>,
    ) -> Self {
        let tm_ids = Vec::from_iter(status.processes.iter().map(|process| process.tm_id.clone()));
        let fits =
            |catalog: &&Arc<Catalog>| catalog.tm_ids == tm_ids && catalog.fits(&snapshot.metrics);
        let known = previous.map(|frame| &frame.catalog).filter(fits);
        let catalog = known
            .cloned()
            .unwrap_or_else(|| Arc::new(Catalog::new(plan, tm_ids, &snapshot.metrics)));
        Self { at_ms, state: status.state, restarts: status.restarts, snapshot, catalog }
    }

    pub(crate) fn owners(&self) -> impl Iterator<Item = Owner> {
        self.catalog.metrics.keys().copied()
    }

    /// In the order of their ids.
    pub(crate) fn metrics(&self, owner: Owner) -> impl Iterator<Item = (&Arc<str>, Metric<'_>)> {
        let metrics = self.catalog.metrics.get(&owner).into_iter().flatten();
        metrics.map(|(id, places)| (id, Metric { places, samples: &self.snapshot.metrics }))
    }

    /// The same, with each metric under one id only.
    pub(crate) fn distinct(&self, owner: Owner) -> impl Iterator<Item = (&Arc<str>, Metric<'_>)> {
        self.metrics(owner).filter(move |(id, _)| !is_flinks_marker(owner, id))
    }

    /// One that does not exist has no subtasks.
    pub(crate) fn metric(&self, owner: Owner, id: &str) -> Metric<'_> {
        let places = self.catalog.metrics.get(&owner).and_then(|metrics| metrics.get(id));
        Metric { places: places.map_or(&[], Vec::as_slice), samples: &self.snapshot.metrics }
    }
}

impl<'a> Metric<'a> {
    pub(crate) fn samples(self) -> impl Iterator<Item = (usize, &'a Sample)> {
        self.places.iter().map(move |&(subtask, place)| (subtask, &self.samples[place]))
    }

    pub(crate) fn values(self) -> impl Iterator<Item = (usize, &'a Value)> {
        self.samples().map(|(subtask, sample)| (subtask, &sample.value))
    }

    /// That of any subtask, to tell its kind by.
    pub(crate) fn any_value(self) -> Option<&'a Value> {
        self.values().next().map(|(_, value)| value)
    }

    pub(crate) fn value(self, subtask: usize) -> Option<&'a Value> {
        let at = self.places.binary_search_by_key(&subtask, |&(subtask, _)| subtask).ok()?;
        Some(&self.samples[self.places[at].1].value)
    }

    pub(crate) fn of(self, subtask: usize) -> Option<f64> {
        self.value(subtask)?.number()
    }

    pub(crate) fn numbers(self) -> impl Iterator<Item = f64> {
        self.values().filter_map(|(_, value)| value.number())
    }

    pub(crate) fn sum(self) -> Option<f64> {
        self.numbers().reduce(|a, b| a + b)
    }

    pub(crate) fn min(self) -> Option<f64> {
        self.numbers().reduce(f64::min)
    }

    pub(crate) fn max(self) -> Option<f64> {
        self.numbers().reduce(f64::max)
    }

    pub(crate) fn distributions(self) -> impl Iterator<Item = &'a Distribution> {
        self.values().filter_map(|(_, value)| match value {
            Value::Histogram(distribution) => Some(&**distribution),
            _ => None,
        })
    }
}

/// The histograms as one, unless there are none or they cannot be merged.
pub(crate) fn merged<'a>(
    parts: impl IntoIterator<Item = &'a Distribution>,
) -> Option<Distribution> {
    let mut parts = parts.into_iter();
    let first = parts.next()?.clone();
    parts.try_fold(first, Distribution::merge)
}

/// Flink's measure of how unevenly subtasks share something: the mean absolute deviation, as a
/// percentage of the mean and at most 100.
pub(crate) fn skew(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let deviation =
        values.iter().map(|value| (value - mean).abs()).sum::<f64>() / values.len() as f64;
    if mean == 0.0 { 0.0 } else { (100.0 * deviation / mean.abs()).min(100.0) }
}
