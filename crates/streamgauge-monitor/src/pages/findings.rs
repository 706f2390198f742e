//! What diagnosis has found, at the top of the overview and of an operator's page.

use maud::{Markup, html};

use super::Page;
use super::widgets::pill;
use crate::diagnosis::Finding;
use crate::format::date;

pub(super) fn of_operator<'a>(
    page: &Page<'a>,
    operator: usize,
) -> impl Iterator<Item = &'a Finding> + use<'a> {
    page.findings.iter().flatten().filter(move |finding| finding.index == Some(operator))
}

pub(super) fn list<'a>(page: &Page<'_>, findings: impl Iterator<Item = &'a Finding>) -> Markup {
    html! {
        @for finding in findings {
            section.card.finding {
                h2 {
                    (pill("bad", &finding.kind.to_string()))
                    @if let Some(operator) = finding.index { (page.operator_link(operator)) }
                    small { "since " (date(finding.since as i64)) }
                }
                p { (finding.evidence) }
                p.advice { (finding.advice) }
            }
        }
    }
}

/// The overview's, which also says when there is nothing.
pub(super) fn all(page: &Page<'_>) -> Markup {
    let has_ended = page.status.state.has_ended();
    html! {
        div.findings {
            @match page.findings {
                Some(findings) if !findings.is_empty() => {
                    @if has_ended { p.muted { "Just before it ended:" } }
                    (list(page, findings.iter()))
                },
                _ if has_ended || !page.watch.diagnoses => {},
                Some(_) => p.verdict { (pill("good", "Healthy")) " Diagnosis finds nothing wrong." },
                None => p.verdict { (pill("plain", "Watching")) " Diagnosis needs the job to run for some seconds." },
            }
        }
    }
}
