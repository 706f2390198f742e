//! Says why a job is slow or stuck.
//!
//! Each rule is a pure function from [`Facts`] to findings. The facts are a job's recent history,
//! whether it is ours or Flink's. A rule that lacks a metric makes do without it, or stays silent.

mod checkpoints;
mod facts;
mod finding;
mod input;
mod load;
mod process;
mod state;
mod time;
mod tracker;

pub(crate) use facts::Facts;
pub use facts::Names;
pub use finding::{Diagnosis, Finding, FindingKind};
pub(crate) use tracker::Tracker;

/// How long something must have lasted, in milliseconds.
pub(crate) const WINDOW_MS: u64 = 8000;

/// The most important first. `None` if the job has not run for long enough to tell.
pub(crate) fn diagnose(facts: &Facts<'_>) -> Option<Vec<Finding>> {
    // Nothing else can be judged of a job that keeps starting over.
    if let Some(restarts) = process::restart_loop(facts) {
        return Some(vec![restarts]);
    }
    if !facts.is_settled() {
        return None;
    }
    let (mut findings, pause) = (Vec::new(), process::pause(facts));
    // While the process stood still, every task seemed busy and every source fell behind.
    if pause.as_ref().is_none_or(|pause| pause.since < facts.began_ms()) {
        findings.extend(state::compaction_backlogs(facts));
        load::bottlenecks(facts, &mut findings);
        let bottlenecks = Vec::from_iter(findings.iter().filter_map(|finding| finding.index));
        findings.extend(time::stalled_watermarks(facts));
        findings.extend(input::backlogs(facts, &bottlenecks));
        findings.extend(checkpoints::slow_checkpoint(facts, &bottlenecks));
    }
    findings.extend(time::late_data(facts));
    findings.extend(state::growth(facts));
    findings.extend(pause);
    findings.extend(process::outages(facts));
    Some(findings)
}
