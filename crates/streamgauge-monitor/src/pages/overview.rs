//! The first page: how the job is doing, at a glance.

use std::ops::Add;

use maud::{Markup, html};

use super::chart::Chart;
use super::widgets::{card, noted_card, number, table, tile, time_shares};
use super::{Page, findings, graph, latency, operator, processes};
use crate::format::{UNKNOWN, Unit, period, time, whole};
use crate::frame::Owner;
use crate::history::{Figure, RECORD_LATENCIES, combine};
use crate::plan::Role;
use crate::status::JobState;

/// What enters the job, and what leaves it.
const ENDS: [(&str, Role, &str, &str); 2] = [
    ("Records in", Role::Source, "numRecordsIn", "read"),
    ("Records out", Role::Sink, "numRecordsOut", "written"),
];

pub(super) fn draw(page: &Page<'_>) -> Markup {
    html! {
        (tiles(page))
        (processes::notice(page))
        (findings::all(page))
        @if let Some(failure) = page.status.failures.last().filter(|_| page.status.state == JobState::Failed) {
            (card(&format!("{} failed", failure.place), html! { pre.bad { (failure.message) } }))
        }
        (noted_card("Job graph", "each operator's records out, and its busiest subtask, over 5 s", graph::draw(page)))
        div.charts { @for chart in charts(page) { (chart.draw()) } }
        (card("Operators", operators(page)))
        (processes::all(page))
    }
}

fn tiles(page: &Page<'_>) -> Markup {
    let (status, now) = (page.status, page.frame.snapshot.taken_at_ms);
    let ago = |at: u64| match now.saturating_sub(at) {
        0..1000 => "just now".into(),
        millis => period(millis / 1000 * 1000) + " ago",
    };
    let latency = latency::of_all_sinks(page, RECORD_LATENCIES[0]);
    let quantile = |q| Unit::Millis.show(latency.as_ref().and_then(|latency| latency.quantile(q)));
    let mean = |id| latency::of_all_sinks(page, id).and_then(|part| part.statistics().mean);
    let is_held = mean(RECORD_LATENCIES[3]) > mean(RECORD_LATENCIES[0]).map(|all| all / 2.0);
    let (checkpoint, size) = match status.checkpoints.last_completed() {
        Some((one, completed)) => (
            ago(one.triggered_ms + one.duration_ms(now)),
            Unit::Bytes.show(completed.full_size as f64),
        ),
        None if page.plan.checkpoints.is_some() => ("None yet".into(), String::new()),
        None => ("Off".into(), String::new()),
    };
    let (title, uptime) = match status.state {
        JobState::Running => ("Uptime", period(now.saturating_sub(status.since_ms()))),
        state if state.has_ended() => {
            ("Ran for", period(status.since_ms().saturating_sub(status.started_ms)))
        }
        _ => ("Uptime", UNKNOWN.into()),
    };
    html! {
        dl.tiles {
            (tile(title, &uptime, &time(status.started_ms as i64, "launched %b %-d, %H:%M")))
            @for (name, role, id, verb) in ENDS {
                @let owners = page.plan.with_role(role).map(Owner::Operator);
                @let rate = owners.clone().filter_map(|owner| page.recent().mean_rate(owner, id)).reduce(f64::add);
                @let total = owners.filter_map(|owner| page.frame.metric(owner, id).sum()).reduce(f64::add);
                (tile(name, &Unit::PerSecond.show(rate), &format!("{} {verb}", whole(total))))
            }
            (tile("Latency, p99", &quantile(0.99), &if is_held { "mostly held in state".into() } else { format!("median {}", quantile(0.5)) }))
            (tile("Restarts", &whole(status.restarts as f64), &status.failures.last().map_or("no failures".into(), |last| format!("failed {}", ago(last.at_ms)))))
            (tile("Last checkpoint", &checkpoint, &size))
        }
    }
}

fn charts<'a>(page: &Page<'a>) -> [Chart<'a>; 6] {
    let (span, plan) = (page.span(), page.plan);
    let chart = |title: &str, unit| Chart::new(title, unit, span.times());
    let throughput = ENDS.map(|(name, role, id, _)| {
        (
            name.into(),
            combine(
                plan.with_role(role).flat_map(|end| span.rates(Owner::Operator(end), id)),
                f64::add,
            ),
        )
    });
    let worst = |owner, id| span.combined(owner, id, Figure::Value, f64::max);
    let busy = (0..plan.operators.len())
        .map(|index| (plan.label(index), worst(Owner::Operator(index), "busyTimeMsPerSecond")));
    let held = plan.tasks.iter().enumerate().map(|(index, task)| {
        (plan.label(task.operators[0]), worst(Owner::Task(index), "backPressuredTimeMsPerSecond"))
    });
    let by_process = |name: &'static str, id| {
        let label = move |process| {
            if page.status.processes.len() > 1 { format!("Process {process}") } else { name.into() }
        };
        span.lines(Owner::Process, id, Figure::Value)
            .into_iter()
            .map(move |(process, line)| (label(process), line))
    };
    [
        chart("Throughput", Unit::PerSecond).lines(throughput),
        latency::quantile_chart(page, "Record latency", None),
        chart("Busy", Unit::PerMille).lines(busy),
        chart("Backpressured", Unit::PerMille).lines(held),
        chart("CPU", Unit::Ratio).lines(by_process("Of all cores", "Status.Process.CPU.Load")),
        chart("Memory", Unit::Bytes).lines(by_process("Resident", "Status.Process.Memory.RSS")),
    ]
}

fn operators(page: &Page<'_>) -> Markup {
    let headings = [
        "Operator",
        "#Subtasks",
        "#In",
        "#Out",
        "#In, now",
        "#Out, now",
        "#Skew",
        "#Busy",
        "#Backpressured",
        "Both",
    ];
    let rows = html! {
        @for index in 0..page.plan.operators.len() {
            @let (owner, counters) = (Owner::Operator(index), ["numRecordsIn", "numRecordsOut"]);
            @let metric = |id| page.frame.metric(owner, id);
            tr {
                th scope="row" { (page.operator_link(index)) }
                (number(page.plan.task_of(index).parallelism.to_string()))
                @for id in counters { (number(whole(metric(id).sum()))) }
                @for id in counters { (number(Unit::PerSecond.show(page.recent().mean_rate(owner, id)))) }
                (number(Unit::Ratio.show(operator::skew_of(page, index))))
                (time_shares(metric("busyTimeMsPerSecond").max(), metric("backPressuredTimeMsPerSecond").max()))
            }
        }
    };
    table(&headings, rows)
}
