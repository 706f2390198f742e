//! What has ended the job's attempts.

use maud::{Markup, html};

use super::Page;
use super::widgets::{empty, moment, noted_card, number, table};

pub(super) fn draw(page: &Page<'_>) -> Markup {
    let (status, strategy) = (page.status, &page.plan.restart_strategy);
    if status.failures.is_empty() {
        return empty(
            "Nothing has failed.",
            html! { "The restart strategy is " code { (strategy) } "." },
        );
    }
    let rows = html! {
        @for failure in status.failures.iter().rev() {
            tr {
                (moment(failure.at_ms))
                td { @if let Some(operator) = failure.operator { (page.operator_link(operator)) } @else { (failure.place) } }
                (number(failure.subtask.to_string()))
                (number(failure.attempt.to_string()))
                td { pre { (failure.message) } }
            }
        }
    };
    let note = format!(
        "the last {} of {}; the restart strategy is {strategy}",
        status.failures.len(),
        status.failure_count
    );
    noted_card("Failures", &note, table(&["When", "Where", "#Subtask", "#Attempt", "Error"], rows))
}
