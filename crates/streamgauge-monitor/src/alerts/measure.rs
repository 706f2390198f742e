//! Works out a rule's value for each of its groups, from one snapshot after another.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use streamgauge_metrics::{GroupPath, Sample, Trail, Value};

use super::board::MOST_ACTIVE;
use super::rule::Condition;
use super::{Labels, Rule, Statistic};
use crate::frame::{Frame, merged};
use crate::history::Figure;
use crate::plan::{Plan, Role};

const NANOS_PER_MS: u64 = 1_000_000;

/// What a rule remembers of its metric and of its divisor.
#[derive(Default)]
pub(super) struct Measure([Totals; 2]);

#[derive(Default)]
struct Totals {
    /// Each series' last value, by the address of its group, which is kept so that it stays unique.
    series: HashMap<usize, (Arc<GroupPath>, f64)>,
    /// How much each group has risen in all, and when it last had a series.
    groups: BTreeMap<Labels, (f64, Trail<f64>, u64)>,
}

impl Measure {
    pub(super) fn read(
        &mut self,
        rule: &Rule,
        plan: &Plan,
        frame: &Frame,
    ) -> BTreeMap<Labels, f64> {
        let [of_metric, of_divisor] = &mut self.0;
        let mut values = of_metric.read(rule, series(rule, &rule.metric, plan, frame), frame.at_ms);
        if let Some(divisor) = &rule.divided_by {
            let divisors = of_divisor.read(rule, series(rule, divisor, plan, frame), frame.at_ms);
            values
                .iter_mut()
                .for_each(|(group, value)| *value /= divisors.get(group).unwrap_or(&f64::NAN));
        }
        values.retain(|_, value| !value.is_nan());
        values
    }
}

/// Besides its variables and its groups' keys, a series has the `scope` that it is of, and an
/// operator's the `role` of that.
fn label<'a>(plan: &Plan, sample: &'a Sample, name: &str) -> Option<&'a str> {
    let GroupPath { scope, .. } = &*sample.group;
    let role = || {
        let id = scope.variable("operator_id")?;
        plan.operators.iter().find(|operator| operator.id == id).map(|operator| {
            match operator.role {
                Role::Source => "source",
                Role::Transform => "transform",
                Role::Sink => "sink",
            }
        })
    };
    let own = || sample.group.labels().find_map(|(key, value)| (key == name).then_some(value));
    scope.variable(name).or_else(own).or_else(|| match name {
        "scope" => scope.level().logical_scope().last().copied(),
        "role" => role(),
        _ => None,
    })
}

/// The series of `metric` that the rule selects, by group. Where a name is used at several levels
/// or depths, as `numRecordsIn` is, only the innermost scope counts and there the fewest groups.
fn series<'a>(
    rule: &Rule,
    metric: &str,
    plan: &Plan,
    frame: &'a Frame,
) -> BTreeMap<Labels, Vec<&'a Sample>> {
    let is_named = |sample: &Sample| {
        let Some(mut groups) = metric.strip_suffix(&*sample.name) else { return false };
        for part in sample.group.parts.iter().rev() {
            groups = groups
                .strip_suffix('.')
                .and_then(|rest| rest.strip_suffix(&*part.name))
                .unwrap_or(groups);
        }
        groups.is_empty()
    };
    let is_selected = |sample: &Sample| {
        rule.select.iter().all(|(name, value)| label(plan, sample, name) == Some(value))
    };
    let found = Vec::from_iter(
        frame.snapshot.metrics.iter().filter(|sample| is_named(sample) && is_selected(sample)),
    );
    let rank =
        |sample: &Sample| (std::cmp::Reverse(sample.group.scope.level()), sample.group.parts.len());
    let best = found.iter().map(|sample| rank(sample)).min();

    let mut groups = BTreeMap::<Labels, Vec<&Sample>>::new();
    for sample in found.into_iter().filter(|sample| Some(rank(sample)) == best) {
        let labels = rule
            .group_by
            .iter()
            .filter_map(|name| Some((name.clone(), label(plan, sample, name)?.into())));
        groups.entry(labels.collect()).or_default().push(sample);
    }
    groups
}

impl Totals {
    fn read(
        &mut self,
        rule: &Rule,
        groups: BTreeMap<Labels, Vec<&Sample>>,
        now_ms: u64,
    ) -> BTreeMap<Labels, f64> {
        if !matches!(rule.statistic, Statistic::Rate | Statistic::Increase) {
            return groups
                .into_iter()
                .filter_map(|(group, series)| Some((group, present(rule, &series)?)))
                .collect();
        }
        let (before, now) = (std::mem::take(&mut self.series), now_ms * NANOS_PER_MS);
        for (group, series) in groups {
            if self.groups.len() >= MOST_ACTIVE && !self.groups.contains_key(&group) {
                continue;
            }
            // A counter began at zero. A gauge may have been restored to any value, and may be set back.
            let rise = |sample: &&Sample| {
                let (address, is_gauge) =
                    (Arc::as_ptr(&sample.group).addr(), matches!(sample.value, Value::Gauge(_)));
                let total = if let Value::Meter { count, .. } = sample.value {
                    Some(count as f64)
                } else {
                    sample.value.number()
                }?;
                self.series.insert(address, (Arc::clone(&sample.group), total));
                Some(
                    (total
                        - before
                            .get(&address)
                            .map_or(if is_gauge { total } else { 0.0 }, |(_, last)| *last))
                    .max(0.0),
                )
            };
            let risen: f64 = series.iter().filter_map(rise).sum();
            let (total, trail, seen) = self
                .groups
                .entry(group)
                .or_insert_with(|| (0.0, Trail::new(rule.window, 60, now, 0.0), now));
            (*total, *seen) = (*total + risen, now);
            trail.record(now, || *total);
        }
        // A restart takes a task's series away for a moment.
        self.groups.retain(|_, (.., seen)| u128::from(now - *seen) < rule.window.as_nanos());
        let value = |(group, (total, trail, _)): (&Labels, &(f64, Trail<f64>, u64))| {
            let (age, base) = trail.base(now);
            let seconds = age as f64 / 1e9;
            let divisor = match (rule.statistic, rule.condition) {
                (Statistic::Rate, _) => seconds,
                // Or every start would look like too little.
                (_, Condition::Below(_)) => (seconds / rule.window.as_secs_f64()).min(1.0),
                _ => 1.0,
            };
            (divisor > 0.0).then(|| (group.clone(), (total - base) / divisor))
        };
        self.groups.iter().filter_map(value).collect()
    }
}

fn present(rule: &Rule, series: &[&Sample]) -> Option<f64> {
    let histograms = series.iter().filter_map(|sample| match &sample.value {
        Value::Histogram(distribution) => Some(&**distribution),
        _ => None,
    });
    let numbers = || series.iter().filter_map(|sample| sample.value.number());
    let sum = || numbers().reduce(|a, b| a + b);
    match (&series.first()?.value, rule.statistic) {
        (Value::Histogram(_), statistic) => {
            let figure = Figure::named(statistic.name())
                .filter(|&figure| figure != Figure::Value)
                .unwrap_or(Figure::P99);
            let each =
                || rule.worst(histograms.clone().filter_map(|one| figure.of(&one.statistics())));
            merged(histograms.clone()).map_or_else(each, |all| figure.of(&all.statistics()))
        }
        (Value::Gauge(_), Statistic::Value) if rule.divided_by.is_none() => rule.worst(numbers()),
        (_, Statistic::Value | Statistic::Sum) => sum(),
        (_, Statistic::Min) => numbers().reduce(f64::min),
        (_, Statistic::Max) => numbers().reduce(f64::max),
        (_, Statistic::Mean) => Some(sum()? / numbers().count() as f64),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use streamgauge_metrics::{Config, Registry, Scope};

    use super::*;
    use crate::status::Status;

    /// Reads a rule at the second that it is given.
    fn reader(registry: &Registry, options: &str) -> impl FnMut(u64) -> Vec<f64> + use<> {
        let mut config = Config::default();
        options.split(' ').chain((!options.contains("below")).then_some("above=0")).for_each(
            |option| {
                config.define(&format!("alerts.rule.r.{option}")).unwrap();
            },
        );
        let (rule, registry, mut measure) =
            (Rule::all(&config, false).unwrap().remove(0), registry.clone(), Measure::default());
        move |second| {
            let frame = Frame::new(
                &Plan::default(),
                second * 1000,
                &Status::default(),
                registry.snapshot(),
                None,
            );
            measure.read(&rule, &Plan::default(), &frame).into_values().collect()
        }
    }

    fn task(subtask: usize) -> Scope {
        Scope::task_manager("host", "tm").job("1", "job").task("2", "task", subtask, 0)
    }

    #[test]
    fn a_name_at_two_levels_is_counted_once_and_series_are_grouped_and_selected() {
        let registry = Registry::default();
        for (subtask, region, count) in [(0, "north", 1), (1, "north", 2), (1, "south", 4)] {
            registry.group(task(subtask)).counter("seen").inc_by(100);
            let group = registry
                .group(task(subtask).operator("3", "Map"))
                .add_group("orders")
                .add_label("region", region);
            group.counter("seen").inc_by(count);
            group.gauge("depth").set(count as f64);
            group.histogram("size").update(count as i64);
        }
        let read = |options| reader(&registry, options)(1);
        assert_eq!(read("metric=seen"), [7.0]);
        assert_eq!(read("metric=orders.seen group-by=region"), [3.0, 4.0]);
        assert_eq!(read("metric=orders.region.seen select.subtask_index=1"), [6.0]);
        assert_eq!(read("metric=seen select.scope=task"), [300.0]);
        assert_eq!(
            [
                read("metric=depth"),
                read("metric=depth statistic=sum"),
                read("metric=size statistic=p50")
            ],
            [[4.0], [7.0], [2.0]]
        );
        assert!(read("metric=other.seen").is_empty() && read("metric=een").is_empty());
    }

    #[test]
    fn an_increase_is_not_too_low_just_because_its_window_is_not_yet_full() {
        let registry = Registry::default();
        let counter = registry.group(task(0)).counter("seen");
        let mut read = reader(&registry, "metric=seen statistic=increase below=5000");
        assert!(read(1).is_empty());
        counter.inc_by(3000);
        assert_eq!(read(16), [12_000.0]);
    }

    #[test]
    fn a_ratio_of_rates_covers_its_window_and_survives_a_restart() {
        let registry = Registry::default();
        let mut read = reader(&registry, "metric=bad divided-by=all statistic=rate window=10s");
        let open = || ["bad", "all"].map(|name| registry.group(task(0)).counter(name));
        let mut counters = open();
        let mut step = |second: u64, counters: &[streamgauge_metrics::Counter; 2], bad: u64| {
            counters[0].inc_by(bad);
            counters[1].inc_by(100);
            read(second)
        };
        assert_eq!((1..=20).map(|second| step(second, &counters, 2)).last().unwrap(), [0.02]);
        registry.retire_tasks();
        counters = open();
        assert_eq!((21..=25).map(|second| step(second, &counters, 10)).last().unwrap(), [0.06]);
    }
}
