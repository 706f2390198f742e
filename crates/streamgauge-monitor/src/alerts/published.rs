//! Alerts that a job's functions raise themselves.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Labels;
use super::board::MOST_ACTIVE;

const LONGEST_TEXT: usize = 1000;
const MOST_LABELS: usize = 32;

/// An alert to publish. Those with the same name, severity and labels are one and the same.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[must_use = "it does nothing until it is published"]
#[non_exhaustive]
pub struct Alert {
    /// Such as `ERROR_RATE_HIGH`.
    pub name: String,
    /// `warning`, unless it is set.
    pub severity: String,
    /// What it is about.
    pub labels: Labels,
    /// What is wrong.
    pub summary: String,
    pub(super) lasting: Duration,
    pub(super) is_quiet: bool,
}

fn bounded(text: impl Display) -> String {
    let mut text = text.to_string();
    text.truncate(text.floor_char_boundary(LONGEST_TEXT));
    text
}

impl Alert {
    /// One that lasts five minutes. Each of its texts is cut to 1,000 bytes.
    pub fn new(name: impl Display) -> Self {
        let (severity, lasting) = ("warning".into(), Duration::from_secs(300));
        Self {
            name: bounded(name),
            severity,
            labels: Labels::new(),
            summary: String::new(),
            lasting,
            is_quiet: false,
        }
    }

    /// Adds a label, of up to 32.
    pub fn label(mut self, key: &str, value: impl Display) -> Self {
        self.labels
            .extend((self.labels.len() < MOST_LABELS).then(|| (bounded(key), bounded(value))));
        self
    }

    /// Says what is wrong.
    pub fn summary(self, summary: impl Display) -> Self {
        Self { summary: bounded(summary), ..self }
    }

    /// Such as `critical`.
    pub fn severity(self, severity: &str) -> Self {
        Self { severity: bounded(severity), ..self }
    }

    /// It is resolved once it has not been published for this long.
    pub fn lasting(self, lasting: Duration) -> Self {
        Self { lasting, ..self }
    }

    /// Keeps it out of the log, for a job that prints it anyway.
    pub fn unlogged(self) -> Self {
        Self { is_quiet: true, ..self }
    }
}

#[derive(Default)]
struct Inbox {
    /// By name, severity and labels, so that repeats take no room.
    alerts: foldhash::HashMap<(String, String, Labels), Alert>,
    dropped: u64,
}

/// Takes alerts from any thread, and never waits for their receivers. Clones share it.
#[derive(Clone, Default)]
pub struct Alerts(Arc<Mutex<Inbox>>);

impl Alerts {
    /// Has it fire within a second, unless it is firing already.
    pub fn publish(&self, alert: Alert) {
        let identity = (alert.name.clone(), alert.severity.clone(), alert.labels.clone());
        let mut inbox = self.0.lock();
        if inbox.alerts.len() < MOST_ACTIVE || inbox.alerts.contains_key(&identity) {
            inbox.alerts.insert(identity, alert);
        } else {
            inbox.dropped += 1;
        }
    }

    /// Those that have been published since the last call. The monitor calls it each second.
    #[doc(hidden)]
    pub fn take(&self) -> Vec<Alert> {
        let alerts = std::mem::take(&mut self.0.lock().alerts);
        std::collections::BTreeMap::from_iter(alerts).into_values().collect()
    }

    pub(super) fn take_dropped(&self) -> u64 {
        std::mem::take(&mut self.0.lock().dropped)
    }
}
