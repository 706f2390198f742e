//! Record latency with its parts, and latency markers.

use std::collections::BTreeMap;

use maud::{Markup, html};
use streamgauge_metrics::Distribution;

use super::Page;
use super::chart::Chart;
use super::widgets::{bar, empty, noted_card, number, table};
use crate::format::{Unit, whole};
use crate::frame::{MARKERS, Metric, Owner, merged};
use crate::history::{Figure, RECORD_LATENCIES, combine};
use crate::plan::Role;

const PARTS: [&str; 3] = ["Queued", "Processing", "Held"];
const FIGURES: [Figure; 4] = [Figure::P50, Figure::P95, Figure::P99, Figure::Max];

pub(super) fn of_all_sinks(page: &Page<'_>, id: &str) -> Option<Distribution> {
    merged(
        page.plan
            .with_role(Role::Sink)
            .flat_map(|sink| page.frame.metric(Owner::Operator(sink), id).distributions()),
    )
}

pub(super) fn quantile_chart<'a>(page: &Page<'a>, title: &str, sink: Option<usize>) -> Chart<'a> {
    let line = |figure: Figure| {
        (
            figure.name().into(),
            page.span().combined(Owner::Sinks(sink), RECORD_LATENCIES[0], figure, f64::max),
        )
    };
    Chart::new(title, Unit::Millis, page.span().times())
        .lines(FIGURES[..3].iter().copied().map(line))
}

fn quantiles(distribution: Option<&Distribution>) -> Markup {
    let statistics = distribution.map(Distribution::statistics).unwrap_or_default();
    html! {
        (number(whole(statistics.count as f64)))
        @for figure in FIGURES { (number(Unit::Millis.show(figure.of(&statistics)))) }
    }
}

pub(super) fn draw(page: &Page<'_>) -> Markup {
    html! { (records(page)) (markers(page)) }
}

fn records(page: &Page<'_>) -> Markup {
    let (span, sinks) = (page.span(), page.plan.with_role(Role::Sink));
    let headings = [
        "Sink",
        "#Records in all",
        "#p50",
        "#p95",
        "#p99",
        "#Max",
        "#Queued",
        "#Processing",
        "#Held",
        "",
    ];
    let rows = html! {
        @for sink in sinks.clone() {
            @let [all, parts @ ..] = RECORD_LATENCIES.map(|id| merged(page.frame.metric(Owner::Operator(sink), id).distributions()));
            @let means = parts.map(|part| part.and_then(|part| part.statistics().mean));
            @let share = |part: usize| means[part].unwrap_or(0.0) / means.iter().flatten().sum::<f64>();
            tr {
                th scope="row" { (page.operator_link(sink)) }
                (quantiles(all.as_ref()))
                @for mean in means { (number(Unit::Millis.show(mean))) }
                td { (bar(&[("c0", share(0)), ("c1", share(1)), ("c2", share(2))])) }
            }
        }
    };
    let parts = |sink| {
        let means = RECORD_LATENCIES[1..]
            .iter()
            .map(move |id| span.combined(Owner::Sinks(Some(sink)), id, Figure::Mean, f64::max));
        PARTS.map(String::from).into_iter().zip(means)
    };
    html! {
        (noted_card("Record latency", "from the source's read to the sink's write, in the last minute; the parts are means", table(&headings, rows)))
        div.charts {
            @for sink in sinks.take(8) {
                @let name = page.plan.label(sink);
                (quantile_chart(page, &name, Some(sink)).draw())
                (Chart::new(format!("{name}, by part"), Unit::Millis, span.times()).lines(parts(sink)).draw())
            }
        }
    }
}

fn markers(page: &Page<'_>) -> Markup {
    let owners = (0..page.plan.operators.len())
        .map(|operator| (operator, page.frame.metrics(Owner::Operator(operator))));
    let histograms = owners
        .flat_map(|(operator, metrics)| metrics.map(move |(id, metric)| (operator, id, metric)));
    // By operator and source.
    let mut paths = BTreeMap::<(usize, Option<usize>), Vec<(&str, Metric<'_>)>>::new();
    for (operator, id, metric) in histograms.filter(|(_, id, _)| id.ends_with(MARKERS)) {
        let labels = metric.samples().take(1).flat_map(|(_, sample)| sample.group.labels());
        let source = labels
            .filter(|(key, _)| *key == "source_id")
            .find_map(|(_, id)| page.plan.operators.iter().position(|source| source.id == id));
        paths.entry((operator, source)).or_default().push((id, metric));
    }
    if paths.is_empty() {
        let advice = html! { "Set " code { "metrics.latency.interval" } " to see how long each operator's queue is." };
        return empty("No latency markers have arrived.", advice);
    }
    let rows = html! {
        @for (&(operator, source), histograms) in &paths {
            tr {
                th scope="row" { (page.operator_link(operator)) }
                td { @if let Some(source) = source { (page.operator_link(source)) } @else { "Any" } }
                (quantiles(merged(histograms.iter().flat_map(|(_, one)| one.distributions())).as_ref()))
            }
        }
    };
    let span = page.span();
    let chart = |figure: Figure| {
        let lines = paths.iter().map(|(&(operator, source), histograms)| {
            let each = histograms
                .iter()
                .flat_map(|(id, _)| span.lines(Owner::Operator(operator), id, figure));
            let from = source.filter(|_| page.plan.with_role(Role::Source).count() > 1);
            let from = from.map(|source| format!(", from {}", page.plan.label(source)));
            (page.plan.label(operator) + &from.unwrap_or_default(), combine(each, f64::max))
        });
        Chart::new(
            format!("Markers, {} of the slowest subtask", figure.name()),
            Unit::Millis,
            span.times(),
        )
        .lines(lines)
        .draw()
    };
    html! {
        (noted_card("Markers", "time in queues only, since they pass windows and state at once",
            table(&["Operator", "From", "#Markers in all", "#p50", "#p95", "#p99", "#Max"], rows)))
        div.charts { (chart(Figure::P50)) (chart(Figure::P99)) }
    }
}
