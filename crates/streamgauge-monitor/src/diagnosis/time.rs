//! Faults of event time: a watermark that stands still, and records that come after it.

use std::ops::Add;

use super::facts::{Course, Facts, percent};
use super::input::{Pace, pace};
use super::{Finding, FindingKind};
use crate::format::{Unit, period, whole};
use crate::frame::Owner;
use crate::plan::Routing;

const MINUTE_MS: f64 = 60_000.0;
/// Late records come in bursts, so they are counted over longer.
const LATE_WINDOW_MS: u64 = 30_000;
const FEWEST_LATE: f64 = 10.0;
const LEAST_LATE_SHARE: f64 = 0.01;

/// One subtask of an operator that assigns timestamps.
struct Assigner {
    operator: usize,
    subtask: usize,
    watermark: Course,
    /// That of its split that is furthest on.
    leading: Course,
}

fn assigners(facts: &Facts<'_>, operator: usize) -> Vec<Assigner> {
    let of_operator = |operator: usize| {
        (0..facts.plan.task_of(operator).parallelism).map(move |subtask| {
            let course = |id| facts.course(Owner::Operator(operator), id, subtask);
            let leading =
                Some(course("leadingSplitWatermark")).filter(|leading| leading.last().is_some());
            let leading = leading.unwrap_or_else(|| course("currentOutputWatermark"));
            Assigner { operator, subtask, watermark: course("currentOutputWatermark"), leading }
        })
    };
    // Flink's plan does not say whether a source makes watermarks.
    let known = facts.nearest(operator, |other| facts.plan.operators[other].assigns_time);
    let all = if known.is_empty() { facts.sources_of(operator) } else { known };
    all.into_iter().flat_map(of_operator).collect()
}

/// One for each split that holds something up, however many operators wait for it.
pub(super) fn stalled_watermarks(facts: &Facts<'_>) -> Vec<Finding> {
    let keyed = facts
        .plan
        .tasks
        .iter()
        .filter(|task| task.inputs.iter().any(|(_, routing)| *routing == Routing::Hash));
    let mut findings = Vec::<Finding>::new();
    for finding in keyed.filter_map(|task| stall(facts, task.operators[0])) {
        if findings.iter().all(|earlier| earlier.index != finding.index) {
            findings.push(finding);
        }
    }
    findings
}

fn stall(facts: &Facts<'_>, waiting: usize) -> Option<Finding> {
    let owner = Owner::Operator(waiting);
    let watermark = facts.combined(owner, "currentInputWatermark", f64::min);
    let has_just_come = watermark.0.first().is_some_and(|&(at, _)| at > facts.began_ms());
    if watermark.has_risen() || has_just_come {
        return None;
    }
    let (assigners, stands_at) = (assigners(facts, waiting), watermark.last());
    let leading =
        |share| assigners.iter().filter_map(|assigner| assigner.leading.at(share)).reduce(f64::max);
    let is_time_passing = assigners.iter().any(|assigner| assigner.leading.has_risen());
    let timers = facts.combined(owner, "numTimers", f64::add).last();
    let is_overdue = match timers {
        Some(_) => {
            let next = facts.combined(owner, "nextEventTimerTimestamp", f64::min);
            is_time_passing && next.at(0.25).is_some_and(|next| Some(next) <= leading(0.25))
        }
        // Flink shows no timers, and nothing of the splits within a subtask.
        None => {
            let expects_one =
                assigners.iter().any(|one| facts.plan.operators[one.operator].assigns_time);
            let is_old = stands_at.map_or(expects_one, |at| facts.now_ms() as f64 - at > MINUTE_MS);
            facts.rates(waiting, "numRecordsIn").iter().any(|&rate| rate > 0.0)
                && (is_time_passing || is_old)
        }
    };
    // One that is further behind than the watermark is idle, and so has no say.
    let active = assigners
        .iter()
        .filter(|assigner| is_overdue && assigner.watermark.last() >= stands_at)
        .filter(|assigner| {
            timers.is_none()
                || facts
                    .course(Owner::Operator(assigner.operator), "holdingSplit", assigner.subtask)
                    .last()
                    .is_some()
        });
    let mark = |assigner: &Assigner| assigner.watermark.last().unwrap_or(f64::NEG_INFINITY);
    let holder = active
        .min_by(|a, b| mark(a).total_cmp(&mark(b)))
        .filter(|holder| !holder.watermark.has_risen())?;
    let (operator, subtask) = (holder.operator, holder.subtask);

    let is_silent = facts.rates(operator, "numRecordsIn")[subtask] == 0.0;
    let share = |what| {
        facts.share(Owner::Task(facts.plan.operators[operator].task), what, subtask).unwrap_or(0.0)
    };
    let source = *facts.sources_of(operator).last()?;
    let reads_files =
        facts.combined(Owner::Operator(source), "pendingBytes", f64::add).last().is_some();
    // A subtask that is held up cannot read, and later files wait for their turn.
    if (is_silent && share("busy") + share("backPressured") > 0.5)
        || (reads_files && matches!(pace(facts, source), Pace::WorkingThrough))
    {
        return None;
    }

    let gauge = |id| facts.course(Owner::Operator(operator), id, subtask).last();
    let (split, silence) = (
        gauge("holdingSplit"),
        gauge("holdingSplitSilenceMs").filter(|&silence| silence >= facts.window_ms as f64 / 2.0),
    );
    let name = split
        .map(|split| facts.names.split(source, subtask, split as u32).unwrap_or(split.to_string()));
    let place = name
        .as_ref()
        .map_or(format!("Subtask {subtask}"), |name| format!("Split {name} of subtask {subtask}"));
    let fault = match silence {
        Some(silence) => format!("has delivered nothing for {}", period(silence as u64)),
        None if is_silent => "delivers nothing".into(),
        None if split.is_some() => "delivers records whose time does not advance".into(),
        None => "has a silent split, or records whose time does not advance".into(),
    };
    let behind = leading(1.0)
        .zip(stands_at)
        .map(|(leading, at)| leading - at)
        .filter(|&behind| behind > 0.0);
    let effect = match (stands_at, behind) {
        (None, _) => "there is no watermark".into(),
        (Some(_), Some(behind)) => {
            format!("the watermark stands {} behind the other input", period(behind as u64))
        }
        (Some(at), None) => format!("the watermark stands at {} UTC", Unit::Time.show(at)),
    };
    let count = timers.map_or("The".into(), whole);
    let evidence = format!(
        "{place} {fault}, so {effect}. {count} windows or timers of {} are waiting.",
        facts.plan.label(waiting)
    );
    let advice = match split.is_some() && silence.is_none() && !is_silent {
        true => "Look at the timestamps of its records.",
        false => {
            "Give the watermarks an idle timeout (with_idleness), or see why it has no records."
        }
    };
    let finding =
        facts.finding(FindingKind::StalledWatermark, Some(source), evidence, advice.into());
    Some(
        (finding
            .since(silence.map_or(facts.began_ms(), |silence| {
                facts.now_ms().saturating_sub(silence as u64)
            })))
        .with("split", name)
        .with("subtask", subtask)
        .with("silent_ms", silence)
        .with("behind_ms", behind)
        .with("waiting_operator", facts.plan.label(waiting))
        .with("windows_waiting", timers),
    )
}

pub(super) fn late_data(facts: &Facts<'_>) -> Vec<Finding> {
    let span = facts.history.last(LATE_WINDOW_MS.min(facts.age_ms()));
    let finding = |operator: usize| {
        let rate = |id| span.mean_rate(Owner::Operator(operator), id);
        let late =
            rate("numLateRecordsDropped").filter(|late| late * span.seconds() >= FEWEST_LATE)?;
        let share =
            Some(late / rate("numRecordsIn")?).filter(|&share| share >= LEAST_LATE_SHARE)?.min(1.0);

        let watermark =
            facts.combined(Owner::Operator(operator), "currentInputWatermark", f64::max).last();
        let ahead = watermark
            .map(|watermark| watermark - facts.now_ms() as f64)
            .filter(|&ahead| ahead > MINUTE_MS);
        let assigners = facts.nearest(operator, |other| facts.plan.operators[other].assigns_time);
        let worst = |&assigner: &usize| {
            facts.combined(Owner::Operator(assigner), "maxLatenessMs", f64::max).last()
        };
        let lateness = assigners.iter().filter_map(worst).reduce(f64::max);
        let (cause, advice) = match (ahead, lateness) {
            (Some(ahead), _) if share > 0.5 => (
                format!(" The watermark is {} ahead of the clock, so a record had a date in the future.", period(ahead as u64)),
                "Filter out such dates before timestamps are assigned. The watermark never moves back, so start from an earlier savepoint.".into(),
            ),
            (_, Some(lateness)) if lateness > 0.0 => (
                format!(" Records come up to {} after the watermark.", period(lateness as u64)),
                format!("Add {} to the watermarks' delay, allow lateness, or take late records as a side output.", period(lateness as u64)),
            ),
            (_, Some(_)) => (
                " They were on time at their source, so an input that had been idle has come back.".into(),
                "Lengthen the idle timeout, or allow lateness.".into(),
            ),
            (_, None) => (String::new(), "Raise the watermarks' delay, allow lateness, or take late records as a side output.".into()),
        };
        let evidence = format!(
            "It drops {} of its records as late, {}.{cause}",
            percent(share),
            Unit::PerSecond.show(late)
        );
        let finding = facts.finding(FindingKind::LateData, Some(operator), evidence, advice);
        Some(
            finding
                .with("late_share", share)
                .with("lateness_ms", lateness)
                .with("watermark_ahead_ms", ahead),
        )
    };
    (0..facts.plan.operators.len()).filter_map(finding).collect()
}
