//! Checkpoints and savepoints.

use maud::{Markup, html};

use super::Page;
use super::chart::Chart;
use super::widgets::{bar, card, empty, moment, noted_card, number, pill, table, tile};
use crate::format::{UNKNOWN, Unit, date, whole};
use crate::frame::Owner;
use crate::history::Figure;
use crate::status::{Checkpoint, Outcome};

pub(super) fn draw(page: &Page<'_>) -> Markup {
    let all = &page.status.checkpoints;
    if page.plan.checkpoints.is_none() && all.triggered == 0 && all.restored.is_none() {
        let advice = html! {
            "Set " code { "execution.checkpointing.interval" } " and " code { "execution.checkpointing.dir" }
            ", and the job will survive a crash."
        };
        return empty("Checkpoints are off.", advice);
    }
    let (span, last) = (page.span(), all.last_completed());
    let line = |(name, id): (&str, &str)| {
        (
            name.into(),
            span.combined(Owner::Job, &format!("lastCheckpoint{id}"), Figure::Value, f64::max),
        )
    };
    let phases = [
        ("Snapshot", "SnapshotDuration"),
        ("Publish", "PublishDuration"),
        ("Commit", "CommitDuration"),
    ];
    let schedule = page.plan.checkpoints.as_ref();
    let interval = schedule
        .map_or("Off".into(), |schedule| Unit::Millis.show(schedule.interval.as_millis() as f64));
    let restored = all.restored.as_ref();
    html! {
        dl.tiles {
            (tile("Completed", &whole(all.completed as f64), &format!("of {} begun", whole(all.triggered as f64))))
            (tile("Failed", &whole(all.failed as f64), ""))
            (tile("Last duration", &Unit::Millis.show(last.map(|(one, _)| one.duration_ms(0) as f64)), ""))
            (tile("Last size", &Unit::Bytes.show(last.map(|(_, completed)| completed.full_size as f64)), ""))
            (tile("Interval", &interval, &format!("state in {}", page.plan.state_backend)))
            (tile("Restored from", &restored.map_or(UNKNOWN.into(), |one| one.id.to_string()), &restored.map(|one| date(one.at_ms as i64)).unwrap_or_default()))
        }
        div.charts {
            (Chart::new("Duration, by phase", Unit::Millis, span.times()).lines(phases.map(line)).draw())
            (Chart::new("Size", Unit::Bytes, span.times()).lines([("In all", "FullSize"), ("Written", "Size")].map(line)).draw())
        }
        @if let Some((checkpoint, completed)) = last {
            (noted_card(&format!("Checkpoint {}, by operator", checkpoint.id), &completed.path, by_operator(page, checkpoint)))
        }
        (card("History", history(page)))
    }
}

fn by_operator(page: &Page<'_>, checkpoint: &Checkpoint) -> Markup {
    let whole_ms = checkpoint.duration_ms(0).max(1) as f64;
    let rows = html! {
        @for (operator, parts) in checkpoint.parts.iter().enumerate() {
            @let slowest = parts.iter().flatten().map(|part| part.after_ms).max().unwrap_or(0) as f64;
            tr {
                th scope="row" { (page.operator_link(operator)) }
                (number(Unit::Bytes.show(parts.iter().flatten().map(|part| part.bytes).sum::<u64>() as f64)))
                (number(Unit::Millis.show(slowest)))
                td { (bar(&[("c0", slowest / whole_ms)])) }
            }
        }
    };
    table(&["Operator", "#Size", "#Saved after", ""], rows)
}

fn history(page: &Page<'_>) -> Markup {
    let rows = html! {
        @for checkpoint in page.status.checkpoints.recent.iter().rev() {
            @let parts = checkpoint.parts.iter().flatten();
            tr {
                th scope="row" { (checkpoint.id) }
                td.nowrap {
                    @match checkpoint.outcome {
                        Outcome::InProgress => (pill("warn", "In progress")),
                        Outcome::Completed(_) => (pill("good", "Completed")),
                        Outcome::Failed { .. } => (pill("bad", "Failed")),
                    }
                    @if checkpoint.is_savepoint { " " (pill("plain", "Savepoint")) }
                }
                (moment(checkpoint.triggered_ms))
                (number(Unit::Millis.show(checkpoint.duration_ms(page.frame.snapshot.taken_at_ms) as f64)))
                (number(Unit::Bytes.show(checkpoint.completed().map(|completed| completed.full_size as f64))))
                @match &checkpoint.outcome {
                    Outcome::InProgress => td { (parts.clone().flatten().count()) " of " (parts.count()) " subtasks have reported" },
                    Outcome::Completed(completed) => td.id.muted { (completed.path) },
                    Outcome::Failed { reason, .. } => td.bad { (reason) },
                }
            }
        }
    };
    table(&["Id", "State", "Begun", "#Duration", "#Size", "Path or cause"], rows)
}
