//! The accumulators, merged over all operators and subtasks.

use maud::{Markup, html};
use streamgauge_metrics::accumulators::AccumulatorValue;

use super::Page;
use super::chart::Chart;
use super::widgets::{card, empty, table};
use crate::format::Unit;
use crate::frame::{Owner, escape};
use crate::history::Figure;
use crate::rest::{accumulator_text, accumulator_type};

const MOST_CHARS: usize = 2000;
const MOST_CHARTS: usize = 12;

pub(super) fn draw(page: &Page<'_>) -> Markup {
    let accumulators = page.watch.job.accumulators(&|_, _| true);
    let values = accumulators.values();
    if values.is_empty() {
        return empty(
            "This job has no accumulators.",
            html! { "A function gets one from " code { "ctx.add_accumulator" } "." },
        );
    }
    let rows = html! {
        @for (name, value) in &values {
            @let text = accumulator_text(value);
            @let shown = text.floor_char_boundary(MOST_CHARS);
            tr {
                th scope="row" { (name) }
                td.muted { (accumulator_type(&accumulators, name)) }
                td.id.bad[matches!(value, AccumulatorValue::Error(_))] { (text[..shown]) @if shown < text.len() { "…" } }
            }
        }
    };
    let span = page.span();
    let line = |name: &String| {
        let id = String::from_iter("accumulators.".chars().chain(escape(name)));
        Some((name.clone(), span.lines(Owner::Job, &id, Figure::Value).pop()?.1))
    };
    html! {
        (card("Accumulators", table(&["Name", "Type", "Value"], rows)))
        div.charts {
            @for (name, line) in values.keys().filter_map(line).take(MOST_CHARTS) {
                (Chart::new(&name, Unit::Number, span.times()).line(&name, line).draw())
            }
        }
    }
}
