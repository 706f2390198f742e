//! Follows findings from one second to the next, for the log, the metrics and the time they began.

use std::collections::BTreeMap;

use streamgauge_metrics::{Gauge, MetricGroup};

use super::{Finding, FindingKind, WINDOW_MS};

/// A finding that comes back within this many milliseconds was never over.
const MEMORY_MS: u64 = 30_000;

/// Its kind, and its operator or else its reporter.
type Identity = (FindingKind, String);

struct Known {
    title: String,
    since: u64,
    seen_ms: u64,
    group: MetricGroup,
    gauge: Gauge,
}

pub(crate) struct Tracker {
    group: MetricGroup,
    count: Gauge,
    known: BTreeMap<Identity, Known>,
    last: Vec<Finding>,
}

fn identity(finding: &Finding) -> Identity {
    let reporter = finding.figures.get("reporter").and_then(|name| name.as_str());
    (finding.kind, finding.operator.as_deref().or(reporter).unwrap_or("job").into())
}

impl Tracker {
    pub(crate) fn new(job: &MetricGroup) -> Self {
        let group = job.add_group("diagnosis");
        Self { count: group.gauge("numFindings"), group, known: BTreeMap::new(), last: Vec::new() }
    }

    pub(crate) fn note(&mut self, findings: &mut Vec<Finding>, now_ms: u64) {
        // Little can be judged just after a pause, so what was found before it still stands.
        let is_recent_pause = |finding: &Finding| {
            finding.kind == FindingKind::ProcessPause && finding.since + WINDOW_MS + 1000 >= now_ms
        };
        if findings.iter().any(is_recent_pause) {
            self.last.retain(|old| findings.iter().all(|new| identity(new) != identity(old)));
            findings.splice(..0, self.last.drain(..));
        }
        self.count.set(findings.len() as f64);
        for finding in findings.iter_mut() {
            let (kind, subject) = identity(finding);
            let known = self.known.entry((kind, subject.clone())).or_insert_with(|| {
                let said = format!("{}: {} {}", finding.title(), finding.evidence, finding.advice);
                tracing::warn!("{}", said.replace(char::is_control, " "));
                let group =
                    self.group.add_label("kind", finding.kind).add_label("subject", subject);
                Known {
                    title: finding.title(),
                    since: finding.since,
                    seen_ms: now_ms,
                    gauge: group.gauge("finding"),
                    group,
                }
            });
            (known.seen_ms, finding.since) = (now_ms, known.since);
        }
        self.last.clone_from(findings);
        self.known.retain(|_, known| {
            known.gauge.set(f64::from(known.seen_ms == now_ms));
            let is_over = known.seen_ms + MEMORY_MS < now_ms;
            if is_over {
                tracing::info!("{} is over", known.title);
                known.group.close();
            }
            !is_over
        });
    }
}

#[cfg(test)]
mod tests {
    use streamgauge_metrics::{Registry, Scope};

    use super::*;

    #[test]
    fn what_was_found_before_a_pause_stands_until_it_can_be_judged_again() {
        use FindingKind::{ProcessPause, StalledWatermark};
        let job = Registry::default().group(Scope::task_manager("host", "tm").job("1", "job"));
        let mut tracker = Tracker::new(&job);
        let mut kinds = |kind, since, now_ms| {
            let (evidence, advice, figures) = Default::default();
            let found =
                Finding { kind, operator: None, evidence, advice, since, figures, index: None };
            let mut findings = vec![found];
            tracker.note(&mut findings, now_ms);
            Vec::from_iter(findings.iter().map(|finding| finding.kind))
        };
        assert_eq!(kinds(StalledWatermark, 0, 10_000), [StalledWatermark]);
        assert_eq!(kinds(ProcessPause, 12_000, 12_000), [StalledWatermark, ProcessPause]);
        assert_eq!(kinds(ProcessPause, 12_000, 19_000), [StalledWatermark, ProcessPause]);
        assert_eq!(kinds(ProcessPause, 12_000, 22_000), [ProcessPause]);
    }
}
