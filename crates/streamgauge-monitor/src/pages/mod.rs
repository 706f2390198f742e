//! The web pages, and the report that holds them all.
//!
//! They are made whole on the server, where `maud` escapes every name and value. The script only
//! fetches the same URL again and patches what has changed.

mod accumulators;
mod alerts;
mod chart;
mod checkpoints;
mod configuration;
mod failures;
mod findings;
mod graph;
mod latency;
mod layout;
mod metrics;
mod operator;
mod overview;
mod processes;
mod shell;
mod view;
mod widgets;

use std::time::Duration;

use hyper::StatusCode;
pub(crate) use layout::Layout;
use maud::{Markup, html};
use parking_lot::Mutex;

use self::view::{Range, View};
use crate::Finding;
use crate::alerts::Overview;
use crate::frame::Frame;
use crate::history::{History, RECENT_MS, Span};
use crate::http::{Reply, Request};
use crate::plan::Plan;
use crate::status::Status;
use crate::watch::Watch;

/// The snapshot that history has just taken will do.
const FRESH: Duration = Duration::from_millis(1100);

const STYLE: &str = include_str!("../../assets/pages.css");
const SCRIPT: &str = include_str!("../../assets/pages.js");
const ICON: &str = include_str!("../../assets/icon.svg");

/// However many pages are open, they take one core at most.
static DRAWING: Mutex<()> = Mutex::new(());

/// All that a page is made from.
struct Page<'a> {
    watch: &'a Watch,
    plan: &'a Plan,
    status: &'a Status,
    frame: &'a Frame,
    history: &'a History,
    findings: &'a Option<Vec<Finding>>,
    alerts: &'a Overview,
    range: Range,
    is_report: bool,
}

impl<'a> Page<'a> {
    fn draw(
        watch: &Watch,
        range: Range,
        is_report: bool,
        draw: impl FnOnce(&Page<'_>) -> Markup,
    ) -> String {
        let _alone = DRAWING.lock();
        let (status, frame) = &watch.look(FRESH);
        let findings = &watch.findings.lock().clone();
        let alerts = &watch.alerts.lock().clone();
        let history = &watch.history.read();
        draw(&Page {
            watch,
            plan: &watch.plan,
            status,
            frame,
            history,
            findings,
            alerts,
            range,
            is_report,
        })
        .into_string()
    }

    /// What charts show.
    fn span(&self) -> Span<'a> {
        self.history.last(self.range.millis())
    }

    fn recent(&self) -> Span<'a> {
        self.history.last(RECENT_MS)
    }

    fn href(&self, view: &View) -> String {
        if self.is_report { format!("#{}", view.anchor()) } else { view.url(self.plan, self.range) }
    }

    fn operator_link(&self, operator: usize) -> Markup {
        html! { a href=(self.href(&View::Operator(operator))) { (self.plan.label(operator)) } }
    }

    fn content(&self, view: &View) -> Markup {
        match view {
            View::Overview => overview::draw(self),
            View::Operator(index) => operator::draw(self, *index),
            View::Metrics(choice) => metrics::draw(self, choice),
            View::Alerts => alerts::draw(self),
            View::Latency => latency::draw(self),
            View::Accumulators => accumulators::draw(self),
            View::Checkpoints => checkpoints::draw(self),
            View::Failures => failures::draw(self),
            View::Configuration => configuration::draw(self),
        }
    }
}

/// These say nothing of the job, and the login page needs them.
pub(crate) fn asset(path: &[&str]) -> Option<Reply> {
    match path {
        ["pages.css"] => Some(Reply::new("text/css", STYLE)),
        ["pages.js"] => Some(Reply::new("text/javascript", SCRIPT)),
        ["icon.svg" | "favicon.ico"] => Some(Reply::new("image/svg+xml", ICON)),
        _ => None,
    }
}

pub(crate) fn is_page(path: &[&str]) -> bool {
    path.len() <= 1 && View::PATHS.contains(path.first().unwrap_or(&""))
}

/// The page that `url` leads to, if it is one of ours, or else the first.
pub(crate) fn own_url(url: &str) -> String {
    let url = url.trim_start_matches("./").trim_end_matches('?');
    let path = url.split('?').next().unwrap_or_default();
    format!(
        "./{}",
        if is_page(&[path]) && url.bytes().all(|c| c.is_ascii_graphic()) { url } else { "" }
    )
}

pub(crate) fn serve(watch: &Watch, request: &Request) -> Reply {
    let view = View::of(&watch.plan, request);
    let page = Page::draw(watch, Range::of(request), false, |page| match &view {
        Some(view) => shell::live(page, view, page.content(view)),
        None => shell::live(
            page,
            &View::Overview,
            widgets::empty("This job has no such operator.", html! {}),
        ),
    });
    Reply::html(page).with_status(if view.is_some() {
        StatusCode::OK
    } else {
        StatusCode::NOT_FOUND
    })
}

/// It has the status 200, since a browser would log anything else as an error.
pub(crate) fn login(next: &str, was_wrong: bool) -> Reply {
    Reply::html(shell::login(next, was_wrong).into_string())
}

pub(crate) fn report(watch: &Watch) -> String {
    Page::draw(watch, Range::ALL, true, |page| {
        let of_operator = |index| [View::Operator(index), View::metrics_of(Some(index))];
        let views =
            View::tabs().into_iter().chain((0..page.plan.operators.len()).flat_map(of_operator));
        shell::report(page, views.map(|view| (page.content(&view), view)))
    })
}

/// What stands in for the report of a job that did not start.
pub fn report_of_refusal(job: &str, why: &str) -> String {
    shell::refusal(job, why).into_string()
}
