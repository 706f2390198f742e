//! Follows findings from one second to the next, for the log, the metrics and the time they began.

use std::collections::BTreeMap;

use streamgauge_metrics::{Gauge, MetricGroup};

use super::{Finding, FindingKind};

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
}

impl Tracker {
    pub(crate) fn new(job: &MetricGroup) -> Self {
        let group = job.add_group("diagnosis");
        Self { count: group.gauge("numFindings"), group, known: BTreeMap::new() }
    }

    pub(crate) fn note(&mut self, findings: &mut [Finding], now_ms: u64) {
        self.count.set(findings.len() as f64);
        for finding in findings {
            let subject = finding
                .operator
                .as_deref()
                .or(finding.figures.get("reporter").and_then(|name| name.as_str()));
            let subject = subject.unwrap_or("job").to_owned();
            let known = self.known.entry((finding.kind, subject.clone())).or_insert_with(|| {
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
