//! One operator, with its subtasks side by side.

use maud::{Markup, html};

use super::chart::Chart;
use super::view::View;
use super::widgets::{bar, card, number, table, tile, time_shares};
use super::{Page, findings};
use crate::format::{Unit, whole};
use crate::frame::{Owner, skew};
use crate::history::Figure;
use crate::plan::Role;
use crate::rest::subtask_state;

/// Of the records that its subtasks have taken lately, from 0 to 1.
pub(super) fn skew_of(page: &Page<'_>, operator: usize) -> Option<f64> {
    let rates = page.recent().mean_rates(Owner::Operator(operator), "numRecordsIn");
    let rates = Vec::from_iter(rates.into_iter().map(|(_, rate)| rate));
    (rates.len() > 1).then(|| skew(&rates) / 100.0)
}

/// Its name, its neighbours and its two tabs.
pub(super) fn heading(page: &Page<'_>, index: usize, view: &View) -> Markup {
    let operators = &page.plan.operators;
    let readers = Vec::from_iter(
        (0..operators.len()).filter(|&other| operators[other].inputs.contains(&index)),
    );
    html! {
        div.heading {
            h2 { (page.plan.label(index)) }
            nav.ranges aria-label="Views of the operator" {
                @for tab in [View::Operator(index), View::metrics_of(Some(index))] {
                    a href=(page.href(&tab)) aria-current=[(tab.title() == view.title()).then_some("page")] { (tab.title()) }
                }
            }
            span.spacer {}
            @for (word, neighbours) in [("From", &operators[index].inputs), ("To", &readers)] {
                @if !neighbours.is_empty() {
                    span.neighbours { span.muted { (word) } @for &other in neighbours { (page.operator_link(other)) } }
                }
            }
        }
    }
}

pub(super) fn draw(page: &Page<'_>, index: usize) -> Markup {
    let (owner, span) = (Owner::Operator(index), page.span());
    let metric = |id| page.frame.metric(owner, id);
    let has_input = page.plan.operators[index].role != Role::Source
        && metric("currentInputWatermark").min().is_some();
    let watermark = if has_input { "currentInputWatermark" } else { "currentOutputWatermark" };
    let least = metric(watermark).min();
    let lag = least.map(|least| page.frame.at_ms as f64 - least);

    let chart =
        |title: &str, unit, lines| Chart::new(title, unit, span.times()).subtasks(lines).draw();
    let levels = |id| span.lines(owner, id, Figure::Value);
    let mut lags = levels(watermark);
    for (_, line) in &mut lags {
        line.iter_mut().zip(span.times()).for_each(|(value, &time)| *value = time as f64 - *value);
    }
    html! {
        (heading(page, index, &View::Operator(index)))
        dl.tiles {
            @for (name, id) in [("Records in", "numRecordsIn"), ("Records out", "numRecordsOut")] {
                (tile(name, &Unit::PerSecond.show(page.recent().mean_rate(owner, id)), &format!("{} in all", whole(metric(id).sum()))))
            }
            @for (name, id) in [("Busy", "busyTimeMsPerSecond"), ("Backpressured", "backPressuredTimeMsPerSecond")] {
                (tile(name, &Unit::PerMille.show(metric(id).max()), &format!("lowest subtask {}", Unit::PerMille.show(metric(id).min()))))
            }
            (tile("Skew", &Unit::Ratio.show(skew_of(page, index)), "of records in"))
            (tile("Watermark lag", &Unit::Millis.show(lag), &least.map_or("no watermark".into(), |least| Unit::Time.show(least))))
        }
        div.findings { (findings::list(page, findings::of_operator(page, index))) }
        (card("Subtasks", subtasks(page, index)))
        div.charts {
            (chart("Records in", Unit::PerSecond, span.rates(owner, "numRecordsIn")))
            (chart("Records out", Unit::PerSecond, span.rates(owner, "numRecordsOut")))
            (chart("Busy", Unit::PerMille, levels("busyTimeMsPerSecond")))
            (chart("Backpressured", Unit::PerMille, levels("backPressuredTimeMsPerSecond")))
            @if !lags.is_empty() { (chart("Watermark lag", Unit::Millis, lags)) }
            @if metric("numKeys").any_value().is_some() { (chart("Keys", Unit::Number, levels("numKeys"))) }
        }
    }
}

fn subtasks(page: &Page<'_>, index: usize) -> Markup {
    let owner = Owner::Operator(index);
    let rates = page.recent().mean_rates(owner, "numRecordsIn");
    let highest = rates.iter().map(|&(_, rate)| rate).fold(0.0, f64::max);
    let headings = [
        "Subtask",
        "State",
        "#In",
        "#Out",
        "#In, now",
        "",
        "#Busy",
        "#Backpressured",
        "Both",
        "#Input watermark",
        "#Output watermark",
    ];
    let rows = html! {
        @for (subtask, life) in page.status.subtasks[page.plan.operators[index].task].iter().enumerate() {
            @let of = |id| page.frame.metric(owner, id).of(subtask);
            @let rate = rates.iter().find(|(known, _)| *known == subtask).map(|&(_, rate)| rate);
            tr {
                th scope="row" { (subtask) }
                td.muted { (subtask_state(page.status, life).to_lowercase()) }
                @for id in ["numRecordsIn", "numRecordsOut"] { (number(whole(of(id)))) }
                (number(Unit::PerSecond.show(rate)))
                td { (bar(&[("c0", rate.unwrap_or(0.0) / highest)])) }
                (time_shares(of("busyTimeMsPerSecond"), of("backPressuredTimeMsPerSecond")))
                @for id in ["currentInputWatermark", "currentOutputWatermark"] { (number(Unit::Time.show(of(id)))) }
            }
        }
    };
    table(&headings, rows)
}
