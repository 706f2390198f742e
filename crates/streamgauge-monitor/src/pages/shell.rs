//! What surrounds a view: the document and its header.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::view::{Range, View};
use super::widgets::{empty, state_pill};
use super::{ICON, Page, SCRIPT, STYLE};
use crate::alerts::State;
use crate::format::date;

fn document(title: &str, resources: Markup, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                (resources)
            }
            (body)
        }
    }
}

fn linked_resources() -> Markup {
    html! {
        link rel="icon" href="icon.svg";
        link rel="stylesheet" href="pages.css";
        script src="pages.js" {}
    }
}

fn brand() -> Markup {
    html! { span.brand { (PreEscaped(ICON)) "Streamgauge" } }
}

fn header(page: &Page<'_>, view: &View) -> Markup {
    let badge = |tab: &View| match tab {
        View::Alerts => {
            page.alerts.alerts.iter().filter(|alert| alert.state == State::Firing).count() as u64
        }
        View::Failures => page.status.failure_count,
        View::Configuration => {
            page.status.reporters.iter().filter(|one| one.outage.is_some()).count() as u64
        }
        _ => 0,
    };
    html! {
        header {
            div.title {
                (brand())
                h1 title=(page.plan.name) { (page.plan.name) }
                (state_pill(page.status.state))
                span.spacer {}
                @if page.is_report {
                    span.muted { "Report of " (date(page.frame.at_ms as i64)) " UTC" }
                } @else {
                    span.muted { "Times in UTC" }
                    a.button href="streamgauge/v1/report" download { "Save report" }
                }
                button.theme type="button" aria-label="Switch between light and dark" { "◐" }
            }
            div.tabs {
                nav aria-label="Pages" {
                    @for tab in View::tabs() {
                        a href=(page.href(&tab)) aria-current=[(tab == view.tab()).then_some("page")] {
                            (tab.title())
                            @if badge(&tab) > 0 { span.badge { (badge(&tab)) } }
                        }
                    }
                }
                @if view.has_charts() && !page.is_report {
                    nav.ranges aria-label="Time range" {
                        @for range in Range::each() {
                            a href=(view.url(page.plan, range)) data-in-place
                                aria-current=[(range == page.range).then_some("true")] { (range.title()) }
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn live(page: &Page<'_>, view: &View, content: Markup) -> Markup {
    let subject = view.operator().map_or(view.title().into(), |operator| page.plan.label(operator));
    let body = html! {
        body data-live {
            a.skip href="#content" { "Skip to the content" }
            p.lost role="alert" { "The job does not answer. It may have ended. This is the last that was seen." }
            p.paused role="status" { "Paused while text is selected" }
            (header(page, view))
            main #content { (super::processes::caveat(page)) (content) }
        }
    };
    document(&format!("{subject} · {}", page.plan.name), linked_resources(), body)
}

pub(super) fn report(page: &Page<'_>, views: impl Iterator<Item = (Markup, View)>) -> Markup {
    let policy =
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
    let resources = html! {
        meta http-equiv="Content-Security-Policy" content=(policy);
        link rel="icon" href={ "data:image/svg+xml;base64," (BASE64_STANDARD.encode(ICON)) };
        style { (PreEscaped(STYLE)) }
        script { (PreEscaped(SCRIPT)) }
    };
    let body = html! {
        body.report {
            @for (content, view) in views {
                div.view id=(view.anchor()) { (header(page, &view)) main { (super::processes::caveat(page)) (content) } }
            }
        }
    };
    document(&format!("Report · {}", page.plan.name), resources, body)
}

/// It does not name the job, which is for those who have the token.
pub(super) fn login(next: &str, was_wrong: bool) -> Markup {
    let body = html! {
        body {
            form.login.card method="post" action="login" {
                h1 { (brand()) }
                // Password managers file a secret under a name.
                input hidden autocomplete="username" value="streamgauge";
                label for="token" { "The job's token" }
                input #token type="password" name="token" autocomplete="current-password" autofocus required;
                input type="hidden" name="next" value=(next);
                @if was_wrong { p.bad role="alert" { "That is not the job's token." } }
                button.button type="submit" { "Log in" }
                p.muted { "It is the setting " code { "rest.token" } ", or else in the file that the job's log names." }
            }
        }
    };
    document("Log in · Streamgauge", linked_resources(), body)
}

pub(super) fn refusal(job: &str, why: &str) -> Markup {
    let body =
        html! { body { main { (empty(&format!("{job} did not start."), html! { (why) })) } } };
    document(&format!("Report · {job}"), html! { style { (PreEscaped(STYLE)) } }, body)
}
