//! The job's graph: a box for each chain, coloured by its busiest or most backpressured subtask.

use maud::{Markup, html};

use super::layout::{Arrow, Layout, MOST_ROWS, Point, WIDTH};
use super::view::View;
use super::{Page, findings};
use crate::format::Unit;
use crate::frame::Owner;

const MOST_TASKS: usize = 300;
/// A graph that is wider scrolls, since shrinking it would make its text too small.
const WIDEST_FITTED: f64 = 1700.0;

pub(super) fn draw(page: &Page<'_>) -> Markup {
    if page.plan.tasks.len() > MOST_TASKS {
        return html! { p.nothing { "A graph of over " (MOST_TASKS) " tasks is not drawn." } };
    }
    let Layout { size: (width, height), boxes, arrows } =
        page.watch.layout.get_or_init(|| Layout::of(page.plan));
    html! {
        div.scroll.graph {
            svg.fitted[*width <= WIDEST_FITTED] width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } {
                defs { marker #tip viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto" {
                    path d="M0 0L8 4L0 8z" {}
                } }
                @for edge in arrows { (arrow(page, edge)) }
                @for (task, &((x, y), height)) in boxes.iter().enumerate() {
                    foreignObject x=(x) y=(y) width=(WIDTH) height=(height) { (chain(page, task)) }
                }
            }
        }
        ul.legend {
            li { i.busy {} "Busy" }
            li { i.held {} "Backpressured" }
            li.muted { "The slow task is the first busy one after those that are backpressured." }
        }
    }
}

/// A curve from the first point to the last, which bends at the others.
fn curve(points: &[Point]) -> String {
    let pair = |(x, y): Point| format!("{x:.0} {y:.0}");
    let middle = |a: Point, b: Point| (a.0.midpoint(b.0), a.1.midpoint(b.1));
    let bends = points.windows(3).map(|three| {
        format!(
            "L{}Q{} {}",
            pair(middle(three[0], three[1])),
            pair(three[1]),
            pair(middle(three[1], three[2]))
        )
    });
    format!("M{}{}L{}", pair(points[0]), String::from_iter(bends), pair(points[points.len() - 1]))
}

fn arrow(page: &Page<'_>, Arrow { from, to, points, label: (x, y) }: &Arrow) -> Markup {
    let target = &page.plan.tasks[*to];
    let rate = page
        .recent()
        .mean_rate(Owner::Task(*from), &format!("target_task_id.{}.numRecordsOut", target.id));
    let routing =
        target.inputs.iter().find(|(task, _)| task == from).map(|(_, routing)| routing.name());
    html! {
        path.edge d=(curve(points)) marker-end="url(#tip)" {}
        text.rate x=(x) y=(y - 7.0) { (Unit::PerSecond.show(rate)) }
        text.routing x=(x) y=(y + 15.0) { (routing.unwrap_or_default().to_lowercase()) }
    }
}

fn chain(page: &Page<'_>, index: usize) -> Markup {
    let task = &page.plan.tasks[index];
    let busy_of = |owner| page.frame.metric(owner, "busyTimeMsPerSecond").max();
    let (busy, held) = (
        busy_of(Owner::Task(index)),
        page.frame.metric(Owner::Task(index), "backPressuredTimeMsPerSecond").max(),
    );
    let (class, share) = if held > busy { ("held", held) } else { ("busy", busy) };
    let level = (share.unwrap_or(0.0) / 225.0).floor();

    // Of a long chain, the busiest.
    let mut shown = Vec::from_iter(
        task.operators.iter().map(|&operator| (operator, busy_of(Owner::Operator(operator)))),
    );
    if shown.len() > MOST_ROWS {
        shown.sort_by_key(|&(operator, busy)| {
            (findings::of_operator(page, operator).next().is_none(), -busy.unwrap_or(0.0) as i64)
        });
        shown.truncate(MOST_ROWS - 1);
        shown.sort_by_key(|&(operator, _)| operator);
    }
    html! {
        div class={ "task " (class) " level" (level) } {
            div.head {
                span.times title="Parallelism" { "×" (task.parallelism) }
                @if page.status.subtasks[index].iter().all(|life| life.finished_ms.is_some()) {
                    span.muted { "finished" }
                } @else {
                    span { "busy " b { (Unit::PerMille.show(busy)) } }
                    span { "backpressured " b { (Unit::PerMille.show(held)) } }
                }
            }
            @for &(operator, busy) in &shown {
                @let finding = findings::of_operator(page, operator).next();
                a.step.flagged[finding.is_some()] href=(page.href(&View::Operator(operator))) {
                    @if let Some(finding) = finding { span.badge role="img" title=(finding.kind) aria-label=(finding.kind) { "!" } }
                    span.name title=(page.plan.label(operator)) { (page.plan.label(operator)) }
                    span title="Records out" { (Unit::PerSecond.show(page.recent().mean_rate(Owner::Operator(operator), "numRecordsOut"))) }
                    b title="Busy" { (Unit::PerMille.show(busy)) }
                }
            }
            @if shown.len() < task.operators.len() {
                span.step.muted { "and " (task.operators.len() - shown.len()) " that are less busy" }
            }
        }
    }
}
