//! Faults of the job or its process as a whole: restarts, pauses, and servers that are out of reach.

use super::facts::{Course, Facts, percent};
use super::{Finding, FindingKind};
use crate::format::period;
use crate::frame::Owner;

/// So many failures within so many milliseconds are a loop.
const LOOP: (usize, u64) = (3, 10 * 60_000);
/// It is over once the job has run for this long, and for twice as long as it did between failures.
const RECOVERED_MS: u64 = 60_000;

/// How far back the job's usual pauses are looked for.
const BASELINE_MS: u64 = 3_600_000;
const TIMES_THE_BASELINE: f64 = 5.0;
/// The gauge has a step of 50 ms, and few jobs are harmed by less than this.
const SHORTEST_PAUSE_MS: f64 = 1000.0;

const OUTAGE_MS: u64 = 5000;

pub(super) fn restart_loop(facts: &Facts<'_>) -> Option<Finding> {
    let now = facts.now_ms();
    let recent =
        Vec::from_iter(facts.status.failures.iter().filter(|failure| failure.at_ms + LOOP.1 > now));
    let (first, last) = (recent.first()?, recent.last()?);
    let gap = recent
        .windows(2)
        .rev()
        .take(LOOP.0)
        .map(|pair| pair[1].at_ms.saturating_sub(pair[0].at_ms))
        .max()?;
    if recent.len() < LOOP.0
        || facts.status.state.has_ended()
        || now.saturating_sub(last.at_ms) > RECOVERED_MS.max(2 * gap)
    {
        return None;
    }
    let error =
        String::from_iter(last.message.lines().next().unwrap_or_default().chars().take(300));
    let evidence = format!(
        "The job has failed {} times in {}, last in {}: {error}",
        recent.len(),
        period(now.saturating_sub(first.at_ms)),
        last.place
    );
    let advice = match recent
        .iter()
        .rev()
        .take(LOOP.0)
        .all(|failure| failure.message == last.message)
    {
        true => {
            "The error is always the same, so restarts will not mend it. Fix its cause, or skip the record that raises it."
        }
        false => {
            "The errors differ, so look at what they have in common, such as a server or a disk."
        }
    };
    let finding = facts.finding(FindingKind::RestartLoop, last.operator, evidence, advice.into());
    Some(finding.since(first.at_ms).with("failures", recent.len()).with("error", error))
}

/// The gauge is the longest pause of the last minute, so that is how long the finding stays.
pub(super) fn pause(facts: &Facts<'_>) -> Option<Finding> {
    const GAUGE: &str = "Status.Process.LongestPauseMs";
    let processes = facts.status.processes.len().max(1);
    let pauses =
        (0..processes).filter_map(|id| Some((facts.course(Owner::Process, GAUGE, id).last()?, id)));
    let (longest, id) =
        pauses.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|pause| pause.0 >= SHORTEST_PAUSE_MS)?;
    let span = facts.history.last(BASELINE_MS);
    let Course(all) = Course::new(span, span.line(Owner::Process, GAUGE, id));
    let (before, during) =
        all.split_at(all.iter().rposition(|&(_, value)| value != longest).map_or(0, |at| at + 1));
    // The median by time, since older moments stand for longer.
    let mut usual =
        Vec::from_iter(before.windows(2).map(|pair| (pair[0].1, pair[1].0 - pair[0].0)));
    usual.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = usual.iter().map(|(_, time)| time).sum::<u64>() / 2;
    let baseline = usual
        .into_iter()
        .find(|&(_, time)| left.checked_sub(time).map(|rest| left = rest).is_none())
        .map_or(0.0, |(value, _)| value);
    if longest < TIMES_THE_BASELINE * baseline {
        return None;
    }

    let process = |name: &str| facts.course(Owner::Process, &format!("Status.{name}"), id).last();
    let memory = process("Process.Memory.RSS")
        .zip(process("Process.Memory.Limit"))
        .map(|(used, limit)| used / limit);
    let starved = (0..facts.plan.workers)
        .filter_map(|worker| process(&format!("worker.{worker}.cpuWait")))
        .reduce(f64::max);
    let advice = match (memory, starved) {
        (Some(memory), _) if memory > 0.9 => format!("It uses {} of its memory, so it may be swapping. Give it more.", percent(memory)),
        (_, Some(starved)) if starved > 0.3 => format!("Its workers wait for a core {} of the time. Look at its CPU limit, and at what else runs here.", percent(starved)),
        _ => "It has no garbage collector, so the cause is outside: a CPU limit, a stop signal, swapping, or a virtual machine that was moved.".into(),
    };
    let which = if processes > 1 { format!("Process {id}") } else { "The whole process".into() };
    let evidence = format!(
        "{which} stood still for {}. Its longest pause in a minute is usually {}.",
        period(longest as u64),
        period(baseline as u64)
    );
    let finding = facts.finding(FindingKind::ProcessPause, None, evidence, advice);
    Some(finding.since(during.first()?.0).with("pause_ms", longest).with("baseline_ms", baseline))
}

pub(super) fn outages(facts: &Facts<'_>) -> impl Iterator<Item = Finding> {
    facts.status.reporters.iter().filter_map(|reporter| {
        let outage = reporter.outage.as_ref().filter(|outage| {
            outage.failures > 1 && outage.since_ms + OUTAGE_MS <= facts.now_ms()
        })?;
        let evidence = format!(
            "{} has failed {} times in a row: {}",
            reporter.name, outage.failures, outage.error
        );
        let advice =
            "Look at its server and its settings. The job is not slowed, and it keeps trying.";
        let finding = facts.finding(FindingKind::ReporterDown, None, evidence, advice.into());
        Some(
            finding
                .since(outage.since_ms)
                .with("reporter", reporter.name.as_str())
                .with("failures", outage.failures),
        )
    })
}
