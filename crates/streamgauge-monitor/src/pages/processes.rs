//! The processes of a job that has several.

use maud::{Markup, html};

use super::Page;
use super::widgets::{card, number, pill, table};
use crate::format::Unit;
use crate::frame::Owner;

/// Says whom the job waits for.
pub(super) fn notice(page: &Page<'_>) -> Markup {
    html! {
        @if let Some(absent) = page.status.awaited() {
            (card("Waiting", html! { p role="status" { "The job waits for " (absent) "." } }))
        }
    }
}

/// For every page of a follower.
pub(super) fn caveat(page: &Page<'_>) -> Markup {
    html! {
        @if page.plan.process > 0 {
            p.muted { "These figures are those of process " (page.plan.process) " alone. Process 0, on "
                (page.status.processes[0].host) ", shows the whole job." }
        }
    }
}

pub(super) fn all(page: &Page<'_>) -> Markup {
    let processes = &page.status.processes;
    let rows = html! {
        @for (id, process) in processes.iter().enumerate() {
            @let own = |name: &str| page.frame.metric(Owner::Process, &format!("Status.Process.{name}")).of(id);
            @let received = |name| {
                let values = (0..page.plan.tasks.len()).flat_map(|task| page.frame.metric(Owner::Task(task), name).values());
                values.filter(|(subtask, _)| page.status.process_of(*subtask) == id).filter_map(|(_, value)| value.number()).reduce(|a, b| a + b)
            };
            tr {
                th scope="row" { (id) }
                td.id { (process.tm_id) }
                td.id { (process.address) }
                td { @if process.is_present { (pill("good", "Connected")) } @else { (pill("bad", "Missing")) } }
                (number(Unit::Ratio.show(own("CPU.Load"))))
                (number(Unit::Bytes.show(own("Memory.RSS"))))
                @for name in ["numBytesInLocal", "numBytesInRemote"] { (number(Unit::Bytes.show(received(name)))) }
            }
        }
    };
    let headings =
        ["Process", "tm_id", "Address", "State", "#CPU", "#Memory", "#In, local", "#In, remote"];
    html! { @if processes.len() > 1 { (card("Processes", table(&headings, rows))) } }
}
