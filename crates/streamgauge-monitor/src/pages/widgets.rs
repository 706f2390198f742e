//! The small parts that pages share.

use maud::{Markup, html};
use streamgauge_metrics::reporters::ReporterHealth;

use crate::format::{Unit, date};
use crate::status::JobState;

pub(super) fn card(title: &str, content: Markup) -> Markup {
    html! { section.card { h2 { (title) } (content) } }
}

/// A card with a remark beside its title.
pub(super) fn noted_card(title: &str, note: &str, content: Markup) -> Markup {
    html! { section.card { h2 { (title) small { (note) } } (content) } }
}

pub(super) fn tile(name: &str, value: &str, remark: &str) -> Markup {
    html! { div.tile data-tile=(name) { dt { (name) } dd.value { (value) } dd.remark { (remark) } } }
}

/// What stands in for a page with nothing to show.
pub(super) fn empty(fact: &str, advice: Markup) -> Markup {
    html! { section.card.empty { h2 { (fact) } p { (advice) } } }
}

/// A heading that begins with `#` is of a column of numbers.
pub(super) fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll {
            table {
                thead { tr { @for heading in headings {
                    th.number[heading.starts_with('#')] scope="col" { (heading.trim_start_matches('#')) }
                } } }
                tbody { (rows) }
            }
        }
    }
}

pub(super) fn number(text: String) -> Markup {
    html! { td.number { (text) } }
}

pub(super) fn moment(millis: u64) -> Markup {
    html! { td.nowrap { (date(millis as i64)) } }
}

pub(super) fn pill(class: &str, text: &str) -> Markup {
    html! { span.pill.(class) { (text) } }
}

pub(super) fn outage(sender: &ReporterHealth) -> Markup {
    html! { @if let Some(outage) = &sender.outage { div.bad { "Since " (date(outage.since_ms as i64)) ": " (outage.error) } } }
}

pub(super) fn state_pill(state: JobState) -> Markup {
    let class = match state {
        JobState::Running => "good",
        JobState::Failing | JobState::Failed => "bad",
        JobState::Initializing | JobState::Restarting | JobState::Cancelling => "warn",
        _ => "plain",
    };
    pill(class, &format!("{state:?}"))
}

/// Shares from 0 to 1, side by side, each with its class.
pub(super) fn bar(parts: &[(&str, f64)]) -> Markup {
    let parts =
        parts.iter().filter(|(_, share)| *share > 0.0).scan(0.0, |from, &(class, share)| {
            *from += share;
            Some((
                class,
                format!("{:.1}%", (*from - share) * 100.0),
                format!("{:.1}%", share * 100.0),
            ))
        });
    html! {
        svg.bar aria-hidden="true" {
            @for (class, x, width) in parts { rect class=(class) x=(x) width=(width) height="100%" {} }
        }
    }
}

/// Three cells: busy and backpressured milliseconds a second, and a bar of both.
pub(super) fn time_shares(busy: Option<f64>, held: Option<f64>) -> Markup {
    let share = |per_second: Option<f64>| per_second.unwrap_or(0.0) / 1000.0;
    html! {
        (number(Unit::PerMille.show(busy)))
        (number(Unit::PerMille.show(held)))
        td { (bar(&[("busy", share(busy)), ("held", share(held))])) }
    }
}
