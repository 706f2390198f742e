//! What an operator makes of latency markers: Flink's histogram `latency`, in its task's scope.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use streamgauge_metrics::{Histogram, Scope};

use crate::chain::{Marker, MarkerObserver};
use crate::runtime::worker::Deployment;
use crate::settings::Granularity;
use crate::time::NANOS_PER_MS;

/// For the operator at this index of the graph, in the subtask whose scope is `task`.
pub(super) fn observer(
    deployment: &Arc<Deployment>,
    task: Scope,
    operator: usize,
    subtask: usize,
) -> MarkerObserver {
    let (deployment, histograms) = (Arc::clone(deployment), RefCell::new(HashMap::new()));
    Rc::new(move |marker: Marker, now: u64| {
        let granularity = deployment.job.settings.markers.granularity;
        let source = (granularity >= Granularity::Operator).then_some(marker.source as usize);
        let source_subtask = (granularity == Granularity::Subtask).then_some(marker.subtask);
        let mut histograms = histograms.borrow_mut();
        let register =
            || histogram(&deployment, &task, (source, source_subtask), operator, subtask);
        let histogram = histograms.entry((source, source_subtask)).or_insert_with(register);
        histogram.update((now.saturating_sub(marker.sent_at) / NANOS_PER_MS) as i64);
    })
}

/// Flink's groups have only ids. The names go in the scope, where they add labels and change no name.
fn histogram(
    deployment: &Deployment,
    task: &Scope,
    (source, source_subtask): (Option<usize>, Option<u16>),
    operator: usize,
    subtask: usize,
) -> Histogram {
    let Deployment { job, graph, .. } = deployment;
    let (source, operator) =
        (source.map(|source| &graph.operators[source]), &graph.operators[operator]);
    let scope = task.naming("operator_name", &operator.name);
    let scope =
        source.iter().fold(scope, |scope, source| scope.naming("source_name", &source.name));
    let keys = [
        ("source_id", source.map(|source| source.id.clone())),
        ("source_subtask_index", source_subtask.map(|index| index.to_string())),
        ("operator_id", Some(operator.id.clone())),
        ("operator_subtask_index", Some(subtask.to_string())),
    ];
    let keys = keys.into_iter().filter_map(|(key, value)| Some((key, value?)));
    let group = keys
        .fold(job.registry.group(scope).built_in().add_group("latency"), |group, (key, value)| {
            group.add_label(key, value)
        });
    match job.settings.markers.history {
        Some(size) => group.histogram_of_last("latency", size),
        None => group.histogram("latency"),
    }
}
