//! Any metric, found by a loose name and charted over time.

use maud::{Markup, html};
use streamgauge_metrics::{Reading, Value};

use super::chart::{Chart, sparkline};
use super::view::{Choice, View};
use super::widgets::{number, table};
use super::{Page, operator};
use crate::format::{UNKNOWN, Unit, whole};
use crate::frame::{Metric, Owner, merged};
use crate::history::{Figure, combine};
use crate::search::{Hit, search};

const MOST_ROWS: usize = 150;
const MOST_CHARTS: usize = 12;

fn key(page: &Page<'_>, hit: &Hit) -> String {
    format!("{}:{}:{}", hit.owner.key(page.plan), hit.figure.name(), hit.id)
}

fn by_key(page: &Page<'_>, key: &str) -> Option<Hit> {
    let mut parts = key.splitn(3, ':');
    let (owner, figure) = (Owner::by_key(page.plan, parts.next()?)?, Figure::named(parts.next()?)?);
    Some(Hit { owner, figure, id: parts.next()?.into() })
}

/// An operator's page has what surrounds it too. A report has those once, on the job's page.
fn found(page: &Page<'_>, choice: &Choice) -> Vec<Hit> {
    let Some(index) = choice.operator else {
        let owners =
            page.frame.owners().filter(|owner| !page.is_report || *owner < Owner::Operator(0));
        return search(page.frame, owners, &choice.query);
    };
    let operator = &page.plan.operators[index];
    let is_head = page.plan.task_of(index).operators[0] == index;
    let owners = [Owner::Operator(index), Owner::Task(operator.task), Owner::Job, Owner::Process];
    let count = if page.is_report { 1 + usize::from(is_head) } else { owners.len() };
    search(page.frame, owners.into_iter().take(count), &choice.query)
}

fn owner_name(page: &Page<'_>, owner: Owner) -> String {
    match owner {
        Owner::Job | Owner::Sinks(None) => "Job".into(),
        Owner::Process => "Process".into(),
        Owner::Manager => "Job manager".into(),
        Owner::Operator(operator) | Owner::Sinks(Some(operator)) => page.plan.label(operator),
        Owner::Task(task) => {
            format!("Task of {}", page.plan.label(page.plan.tasks[task].operators[0]))
        }
    }
}

fn name(hit: &Hit) -> String {
    if hit.figure == Figure::Value {
        hit.id.to_string()
    } else {
        format!("{}_{}", hit.id, hit.figure.name())
    }
}

pub(super) fn draw(page: &Page<'_>, choice: &Choice) -> Markup {
    let (view, hits) = (View::Metrics(choice.clone()), found(page, choice));
    let pinned =
        Vec::from_iter(choice.shown.iter().filter_map(|key| by_key(page, key)).take(MOST_CHARTS));
    // The best match is charted unasked.
    let best =
        hits.first().filter(|best| !choice.query.trim().is_empty() && !pinned.contains(best));
    html! {
        @if let Some(index) = choice.operator { (operator::heading(page, index, &view)) }
        form.search role="search" action="metrics" {
            input #search type="search" name="q" value=(choice.query) autocomplete="off" aria-label="Find a metric"
                placeholder=(if page.is_report { "Filter these. Each operator has its own on its page." } else { "Find a metric, such as records-in, checkpointDuration or latency_p50" });
            @for (name, value) in view.parameters(page.plan, page.range).into_iter().filter(|(name, _)| *name != "q") {
                input type="hidden" name=(name) value=(value);
            }
        }
        div.charts { @for hit in best.into_iter().chain(&pinned) { (charts(page, hit)) } }
        section.card {
            @if hits.is_empty() {
                p.nothing { "No metric has such a name. One whose value is unknown is not listed." }
            } @else {
                (table(&["Metric", "Of", "Kind", "#Now", "#Lowest subtask", "#Highest", "Trend"], html! {
                    @for hit in hits.iter().take(MOST_ROWS) { (row(page, choice, hit)) }
                }))
            }
            @if hits.len() > MOST_ROWS { p.muted { "And " (whole((hits.len() - MOST_ROWS) as f64)) " more." } }
        }
    }
}

/// A counter's rate says more than its total, so it has both.
fn charts(page: &Page<'_>, hit: &Hit) -> Markup {
    let (span, unit) = (page.span(), Unit::of(&hit.id));
    let title = format!("{} · {}", name(hit), owner_name(page, hit.owner));
    let chart = |title: String, unit, mut lines: Vec<(usize, Vec<f64>)>| match hit.owner {
        Owner::Operator(_) | Owner::Task(_) => {
            Chart::new(title, unit, span.times()).subtasks(lines).draw()
        }
        _ => Chart::new(title, unit, span.times())
            .line(name(hit), lines.pop().unwrap_or_default().1)
            .draw(),
    };
    html! {
        (chart(title.clone(), unit, span.lines(hit.owner, &hit.id, hit.figure)))
        @if matches!(page.frame.metric(hit.owner, &hit.id).any_value(), Some(Value::Counter(_))) {
            @let unit = if unit == Unit::Bytes { Unit::BytesPerSecond } else { Unit::PerSecond };
            (chart(title + ", per second", unit, span.rates(hit.owner, &hit.id)))
        }
    }
}

/// Its kind, its value over all subtasks, and those of the lowest and the highest.
fn summary(metric: Metric<'_>, hit: &Hit) -> (&'static str, [String; 3]) {
    let unit = Unit::of(&hit.id);
    let texts = |show: &dyn Fn(Option<f64>) -> String, all, each: Vec<f64>| {
        let bound = |pick: fn(f64, f64) -> f64| {
            if each.len() > 1 { show(each.iter().copied().reduce(pick)) } else { String::new() }
        };
        [show(all), bound(f64::min), bound(f64::max)]
    };
    let (numbers, in_unit) = (Vec::from_iter(metric.numbers()), |value| unit.show(value));
    match metric.any_value() {
        Some(Value::Counter(_)) => {
            ("counter, sum", texts(&|value| whole(value), metric.sum(), numbers))
        }
        Some(Value::Meter { .. }) => {
            let unit = if unit == Unit::BytesPerSecond { unit } else { Unit::PerSecond };
            ("meter, sum", texts(&|value| unit.show(value), metric.sum(), numbers))
        }
        Some(Value::Histogram(_)) => {
            let each = Vec::from_iter(
                metric.distributions().filter_map(|one| hit.figure.of(&one.statistics())),
            );
            (
                "histogram",
                texts(
                    &in_unit,
                    merged(metric.distributions()).and_then(|all| hit.figure.of(&all.statistics())),
                    each,
                ),
            )
        }
        Some(Value::Gauge(Reading::Text(text))) => {
            ("text", [text.chars().take(200).collect(), String::new(), String::new()])
        }
        Some(Value::Gauge(_)) if numbers.len() > 1 => (
            "gauge, mean",
            texts(&in_unit, metric.sum().map(|sum| sum / numbers.len() as f64), numbers),
        ),
        Some(Value::Gauge(_)) => ("gauge", texts(&in_unit, metric.sum(), numbers)),
        None => ("", [UNKNOWN.into(), String::new(), String::new()]),
    }
}

fn row(page: &Page<'_>, choice: &Choice, hit: &Hit) -> Markup {
    let (key, mut toggled) = (key(page, hit), choice.clone());
    let is_pinned = choice.shown.contains(&key);
    toggled.shown.retain(|other| *other != key);
    toggled.shown.splice(..0, (!is_pinned).then_some(key));
    toggled.shown.truncate(MOST_CHARTS);

    let (span, metric) = (page.span(), page.frame.metric(hit.owner, &hit.id));
    let (kind, figures) = summary(metric, hit);
    let trend = match metric.any_value() {
        Some(Value::Counter(_)) => combine(span.rates(hit.owner, &hit.id), |a, b| a + b),
        _ => span.combined(hit.owner, &hit.id, hit.figure, f64::max),
    };
    html! {
        tr.pinned[is_pinned] {
            th.id scope="row" {
                @if page.is_report { (name(hit)) } @else {
                    a href=(page.href(&View::Metrics(toggled))) data-in-place
                        title=(if is_pinned { "Remove its chart" } else { "Chart it" }) { (name(hit)) }
                }
            }
            td { (owner_name(page, hit.owner)) }
            td.muted.nowrap { (kind) }
            @for figure in figures { @if kind == "text" { td { (figure) } } @else { (number(figure)) } }
            td { (sparkline(span.times(), &trend)) }
        }
    }
}
