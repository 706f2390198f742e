//! The job's settings, and how its reporters are doing.

use maud::{Markup, html};

use super::Page;
use super::widgets::{card, noted_card, number, outage, pill, table};
use crate::format::{Unit, whole};
use crate::frame::{Owner, escape};

pub(super) fn draw(page: &Page<'_>) -> Markup {
    let plan = page.plan;
    let facts = [
        ("Job id", plan.id.clone()),
        ("Process", page.status.processes[plan.process].tm_id.clone()),
        ("Parallelism", plan.parallelism.to_string()),
        ("Workers", plan.workers.to_string()),
        ("Key groups", plan.key_groups.to_string()),
        ("State backend", plan.state_backend.clone()),
        (
            "Checkpoints",
            plan.checkpoints.as_ref().map_or("off".into(), |schedule| schedule.folder.clone()),
        ),
        ("Restart strategy", plan.restart_strategy.clone()),
        ("Streamgauge", env!("CARGO_PKG_VERSION").into()),
    ];
    html! {
        (card("Reporters", reporters(page)))
        div.charts {
            (card("Job", pairs(facts.iter().map(|(name, value)| (*name, value)))))
            @for (title, settings) in [("Settings", &plan.settings), ("Parameters", &plan.parameters)] {
                @if !settings.is_empty() {
                    (noted_card(title, "secrets are hidden", pairs(settings.iter().map(|(key, value)| (key.as_str(), value)))))
                }
            }
        }
    }
}

fn pairs<'a>(pairs: impl Iterator<Item = (&'a str, &'a String)>) -> Markup {
    html! { table.pairs { tbody { @for (key, value) in pairs { tr { th scope="row" { (key) } td.id { (value) } } } } } }
}

fn reporters(page: &Page<'_>) -> Markup {
    if page.status.reporters.is_empty() {
        return html! { p.muted { "There are none. To have one, set " code { "metrics.reporter.prom.type: prometheus" } "." } };
    }
    let rows = html! {
        @for reporter in &page.status.reporters {
            @let name = String::from_iter(escape(&reporter.name));
            @let figure = |id: &str| page.frame.metric(Owner::Process, &format!("Status.reporter.{name}.{id}")).sum();
            tr {
                th scope="row" { (reporter.name) }
                td { @match (&reporter.outage, figure("lastSuccessTimestamp")) {
                    (Some(_), _) => (pill("bad", "Failing")),
                    (None, Some(_)) => (pill("good", "Working")),
                    (None, None) => (pill("plain", "Waiting")),
                } }
                td {
                    (reporter.action)
                    (outage(reporter))
                }
                @for id in ["numReports", "numFailedReports"] { (number(whole(figure(id)))) }
                (number(Unit::Time.show(figure("lastSuccessTimestamp"))))
                (number(Unit::Millis.show(figure("lastReportDurationMs"))))
            }
        }
    };
    table(&["Name", "State", "What it does", "#Reports", "#Failed", "#Last success", "#Took"], rows)
}
