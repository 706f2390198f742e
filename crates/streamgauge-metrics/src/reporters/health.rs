//! How a reporter is doing, as metrics and in the log.

use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Feed, PushError};
use crate::clock::epoch_ms;
use crate::{Gauge, MetricGroup, SharedCounter};

/// Why a value was left out of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dropped {
    /// It was NaN or infinite.
    NotFinite,
    /// It was text.
    NotNumeric,
    /// The server took the report but refused the value.
    Rejected,
}

/// The failures of a reporter since it last delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    /// When the first was, in milliseconds since the Unix epoch.
    pub since_ms: u64,
    /// How many there were.
    pub failures: u64,
    /// The last one's message.
    pub error: String,
}

/// How one reporter is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReporterHealth {
    /// Its name in the configuration.
    pub name: String,
    /// Where it sends or listens, in words.
    pub action: String,
    /// Unless its last report arrived, or it has made none.
    pub outage: Option<Outage>,
}

/// The reporters that were started together.
#[derive(Clone, Default)]
pub struct Roster(pub(super) Vec<(Feed, String)>);

impl Roster {
    /// How each is doing now.
    pub fn health(&self) -> Vec<ReporterHealth> {
        let of = |(feed, action): &(Feed, String)| ReporterHealth {
            name: feed.name().into(),
            action: action.clone(),
            outage: feed.health().outage.lock().clone(),
        };
        self.0.iter().map(of).collect()
    }
}

pub(super) struct Health {
    successes: SharedCounter,
    failures: SharedCounter,
    last_success: Gauge,
    last_duration: Gauge,
    /// Indexed by [`Dropped`].
    dropped: [SharedCounter; 3],
    outage: Mutex<Option<Outage>>,
}

impl Health {
    pub(super) fn register(status: &MetricGroup, reporter: &str) -> Self {
        let group = status.built_in().add_label("reporter", reporter);
        let dropped = |reason| group.add_label("reason", reason).shared_counter("numDroppedValues");
        Self {
            successes: group.shared_counter("numReports"),
            failures: group.shared_counter("numFailedReports"),
            last_success: group.gauge("lastSuccessTimestamp"),
            last_duration: group.gauge("lastReportDurationMs"),
            dropped: ["notFinite", "notNumeric", "rejected"].map(dropped),
            outage: Mutex::default(),
        }
    }

    pub(super) fn count_dropped(&self, why: Dropped, values: u64) {
        self.dropped[why as usize].inc_by(values);
    }

    pub(super) fn is_failing(&self) -> bool {
        self.outage.lock().is_some()
    }

    pub(super) fn note(&self, reporter: &str, began: Instant, outcome: Result<(), PushError>) {
        self.last_duration.set(began.elapsed().as_secs_f64() * 1e3);
        if let Err(error) = outcome {
            self.failures.inc();
            let earlier =
                self.outage.lock().as_ref().map(|outage| (outage.since_ms, outage.failures + 1));
            let (since_ms, in_a_row) = earlier.unwrap_or((epoch_ms(), 1));
            *self.outage.lock() =
                Some(Outage { since_ms, failures: in_a_row, error: error.to_string() });
            if in_a_row.is_power_of_two() {
                tracing::warn!("reporter {reporter} failed ({in_a_row} in a row): {error}");
            }
            return;
        }
        self.successes.inc();
        self.last_success.set(epoch_ms() as f64);
        if self.outage.lock().take().is_some() {
            tracing::info!("reporter {reporter} works again");
        }
    }
}
