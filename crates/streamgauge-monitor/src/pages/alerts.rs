//! Alerts, their rules and their receivers.

use maud::{Markup, html};

use super::Page;
use super::widgets::{card, empty, moment, number, outage, pill, table};
use crate::alerts::{DEFAULTS, Overview, State};
use crate::format::{date, period, whole};

const MOST_ROWS: usize = 200;

pub(super) fn draw(page: &Page<'_>) -> Markup {
    let Overview { rules, alerts, receivers } = page.alerts;
    if rules.is_empty() && alerts.is_empty() {
        let advice = html! {
            "The ready-made ones come on with " code { "alerts.webhook.url" } ", " code { "alerts.alertmanager.url" }
            " or " code { (DEFAULTS) ": true" } "."
        };
        return empty("There are no alert rules.", advice);
    }
    let alert_rows = html! {
        @for alert in alerts.iter().take(MOST_ROWS) {
            tr {
                td { @match alert.state {
                    State::Firing => (pill("bad", "Firing")),
                    State::Pending => (pill("warn", "Pending")),
                    State::Resolved => (pill("good", "Resolved")),
                } }
                th scope="row" { (alert.name()) }
                td { (alert.subject()) }
                td { (alert.summary) }
                (moment(alert.since_ms))
                td.nowrap { (alert.resolved_ms.map(|at| date(at as i64)).unwrap_or_default()) }
            }
        }
    };
    let rule_rows = html! {
        @for (rule, value) in rules {
            tr {
                th scope="row" { (rule.name) }
                td { (rule.words()) }
                (number(period(rule.timing.hold_ms)))
                (number(rule.show(*value)))
                td.muted { (rule.severity) }
            }
        }
    };
    html! {
        (card("Alerts", html! {
            @if alerts.is_empty() { p.muted { "None has fired." } }
            @else { (table(&["State", "Name", "Labels", "Summary", "Since", "Until"], alert_rows)) }
            @if alerts.len() > MOST_ROWS { p.muted { "And " (whole((alerts.len() - MOST_ROWS) as f64)) " more." } }
        }))
        @if !rules.is_empty() { (card("Rules", table(&["Name", "Holds while", "#Fires after", "#Now, at worst", "Severity"], rule_rows))) }
        (card("Receivers", html! {
            p.muted { "The log" }
            @for receiver in receivers { div { (receiver.name) " " (receiver.action) (outage(receiver)) } }
        }))
    }
}
