//! One reporter's window on a registry.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::health::Health;
use super::view::View;
use super::{Dropped, PushError};
use crate::{MetricGroup, Registry, Sample, Snapshot};

/// Makes the reports of one reporter. Clones share it, and any thread may use it.
#[derive(Clone)]
pub struct Feed(Arc<Shared>);

struct Shared {
    name: String,
    registry: Registry,
    view: View,
    health: Health,
}

impl Feed {
    pub(super) fn new(name: String, view: View, registry: &Registry, status: &MetricGroup) -> Self {
        let health = Health::register(status, &name);
        Self(Arc::new(Shared { name, registry: registry.clone(), view, health }))
    }

    /// The reporter's name in the configuration.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// How often the reporter is meant to send.
    pub fn interval(&self) -> Duration {
        self.0.view.interval
    }

    /// Reads the metrics and has `deliver` pass them on. The outcome counts towards the reporter's
    /// health, and a panic counts as an error.
    pub fn report(&self, deliver: impl FnOnce(&Report) -> Result<(), PushError>) {
        let began = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| deliver(&self.read())));
        self.0.health.note(
            self.name(),
            began,
            outcome.unwrap_or_else(|_| Err("it panicked".into())),
        );
    }

    pub(super) fn read(&self) -> Report {
        self.report_of(self.0.registry.snapshot())
    }

    pub(super) fn report_of(&self, mut snapshot: Snapshot) -> Report {
        self.0.view.filter.apply(&mut snapshot.metrics);
        Report { feed: self.clone(), snapshot }
    }

    pub(super) fn health(&self) -> &Health {
        &self.0.health
    }
}

/// The metrics that a reporter's filters let through, at one moment.
///
/// As in Flink, a metric has two kinds of name. A backend with labels takes
/// [`labelled`](Self::labelled), and one with a tree of names takes [`identified`](Self::identified).
pub struct Report {
    feed: Feed,
    snapshot: Snapshot,
}

impl Report {
    /// When it was taken, in milliseconds since the Unix epoch.
    pub fn taken_at_ms(&self) -> u64 {
        self.snapshot.taken_at_ms
    }

    /// The metrics with the reporter's excluded and additional variables applied. Where that makes
    /// series coincide, counters and meters are added and histograms merged. Gauges keep the
    /// variables that tell them apart.
    pub fn labelled(&self) -> Cow<'_, Snapshot> {
        self.view().variables.apply(&self.snapshot)
    }

    /// Each metric with its identifier: the scope format, the groups and the name. Every part has
    /// been through `filter`, and no two identifiers are alike.
    pub fn identified(&self, filter: &dyn Fn(&str) -> String) -> Vec<(String, &Sample)> {
        self.view().identifiers.of(&self.snapshot.metrics, filter, &self.view().holders)
    }

    /// Counts values that were left out.
    pub fn count_dropped(&self, why: Dropped, values: u64) {
        self.feed.0.health.count_dropped(why, values);
    }

    pub(super) fn first_only(mut self) -> Self {
        self.snapshot.metrics.truncate(1);
        self
    }

    pub(super) fn view(&self) -> &View {
        &self.feed.0.view
    }

    /// Such as `every 10s`.
    pub(super) fn pace(&self) -> String {
        format!("every {:?}", self.view().interval)
    }
}
