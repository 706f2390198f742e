//! What a follower tells the leader of itself, so that the leader can show the whole job.
//!
//! The leader asks whenever it takes a snapshot, so the figures of all processes are of one moment.
//! A series is named once, and goes by its number after that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use streamgauge_metrics::accumulators::Parcel;
use streamgauge_metrics::reporters::{ReporterHealth, Roster};
use streamgauge_metrics::{GroupPath, Sample, Snapshot, Value};
use streamgauge_monitor::Alert;
use streamgauge_monitor::status::Life;

use super::{Cluster, Message};
use crate::runtime::{Job, KeysAndSplits};

/// How long a snapshot waits for a follower. After that it has the follower's last figures.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
pub(crate) struct Telemetry {
    samples: Samples,
    accumulators: Parcel,
    /// By task and index.
    lives: Vec<Vec<Life>>,
    alerts: Vec<Alert>,
    names: KeysAndSplits,
    reporters: Vec<ReporterHealth>,
}

#[derive(Default, Serialize, Deserialize)]
struct Samples {
    /// Whether all earlier numbers are forgotten.
    starts_over: bool,
    new_groups: Vec<Arc<GroupPath>>,
    /// Each with the number of its group.
    new_series: Vec<(usize, Arc<str>)>,
    values: Vec<(usize, Value)>,
}

/// The numbers that a follower has given out.
#[derive(Default)]
pub(super) struct Known {
    /// By address, which stays a group's own for as long as it is held here.
    groups: HashMap<usize, (usize, Arc<GroupPath>)>,
    series: HashMap<(usize, Arc<str>), usize>,
}

impl Known {
    fn number(&mut self, metrics: Vec<Sample>) -> Samples {
        let mut samples =
            Samples { starts_over: self.series.len() > 2 * metrics.len(), ..Samples::default() };
        if samples.starts_over {
            *self = Self::default();
        }
        for Sample { group, name, value } in metrics {
            let next = self.groups.len();
            let (group, _) = self.groups.entry(Arc::as_ptr(&group).addr()).or_insert_with(|| {
                samples.new_groups.push(Arc::clone(&group));
                (next, group)
            });
            let next = self.series.len();
            let series = self.series.entry((*group, name)).or_insert_with_key(|series| {
                samples.new_series.push(series.clone());
                next
            });
            samples.values.push((*series, value));
        }
        samples
    }
}

/// A follower, as the leader last heard of it.
#[derive(Default)]
pub(super) struct Remote {
    groups: Vec<Arc<GroupPath>>,
    series: Vec<(usize, Arc<str>)>,
    values: Vec<(usize, Value)>,
    names: KeysAndSplits,
    reporters: Vec<ReporterHealth>,
}

impl Remote {
    pub(super) fn absorb(&mut self, job: &Job, process: usize, telemetry: Telemetry) {
        let Telemetry { samples, accumulators, lives, alerts, names, reporters } = telemetry;
        self.absorb_samples(samples);
        (self.names, self.reporters) = (names, reporters);
        job.registry.accumulators().absorb(process, accumulators);
        alerts.into_iter().for_each(|alert| job.alerts.publish(alert));
        for (task, lives) in lives.into_iter().enumerate() {
            for index in job.settings.cluster.share(process, lives.len()) {
                job.journal.note_subtask(task, index, |known| *known = lives[index]);
            }
        }
    }

    fn absorb_samples(&mut self, samples: Samples) {
        if samples.starts_over {
            (self.groups, self.series) = Default::default();
        }
        self.groups.extend(samples.new_groups);
        self.series.extend(samples.new_series);
        self.values = samples.values;
    }

    fn samples(&self) -> impl Iterator<Item = Sample> {
        self.values.iter().map(|(series, value)| {
            let (group, name) = &self.series[*series];
            Sample {
                group: Arc::clone(&self.groups[*group]),
                name: Arc::clone(name),
                value: value.clone(),
            }
        })
    }
}

impl Cluster {
    pub(crate) fn send_telemetry(&self, job: &Job) {
        let state = self.state.lock();
        let Some(leader) = state.peers.get(&0) else { return };
        let (sender, known) = (Arc::clone(&leader.sender), Arc::clone(&leader.known));
        drop(state);
        // Held until it is sent, so that numbers arrive in order and figures never go back.
        let mut known = known.lock();
        sender.send(&Message::Telemetry(Box::new(Telemetry {
            samples: known.number(job.registry.snapshot().metrics),
            accumulators: job.registry.accumulators().pack(),
            lives: job.journal.status().subtasks,
            alerts: job.alerts.take(),
            names: job.keys_and_splits(),
            reporters: job.reporters.get().map(Roster::health).unwrap_or_default(),
        })));
    }

    /// Brings what the leader knows up to date. A follower that still owes an answer is not waited for.
    pub(crate) fn refresh(&self) {
        let mut state = self.state.lock();
        if !self.settings.leads() || state.is_over {
            return;
        }
        let mut asked = Vec::new();
        for (&process, peer) in state.peers.iter_mut().filter(|(_, peer)| !peer.is_asked) {
            peer.is_asked = true;
            peer.sender.send(&Message::Ask);
            asked.push(process);
        }
        let owes = |state: &mut super::State| {
            asked.iter().any(|process| state.peers.get(process).is_some_and(|peer| peer.is_asked))
        };
        self.changed.wait_while_until(&mut state, owes, Instant::now() + PATIENCE);
    }

    /// Of the whole job in the leader, and of its own part in a follower.
    pub(crate) fn snapshot(&self, job: &Job) -> Snapshot {
        self.refresh();
        let mut snapshot = job.registry.snapshot();
        snapshot.metrics.extend(self.state.lock().remotes.values().flat_map(Remote::samples));
        snapshot
    }

    pub(crate) fn find_name(
        &self,
        find: impl Fn(&KeysAndSplits) -> Option<&String>,
    ) -> Option<String> {
        self.state.lock().remotes.values().find_map(|remote| find(&remote.names).cloned())
    }

    /// Those of the followers that cannot report.
    pub(crate) fn failing_reporters(&self) -> Vec<ReporterHealth> {
        let state = self.state.lock();
        let failing = state.remotes.iter().flat_map(|(process, remote)| {
            remote.reporters.iter().filter(|one| one.outage.is_some()).map(move |one| {
                ReporterHealth { name: format!("{} in process {process}", one.name), ..one.clone() }
            })
        });
        failing.collect()
    }
}

#[cfg(test)]
mod tests {
    use streamgauge_metrics::{Registry, Scope};

    use super::*;

    #[test]
    fn series_that_come_and_go_arrive_as_they_are_and_are_named_once() {
        let (registry, mut known, mut remote) =
            (Registry::default(), Known::default(), Remote::default());
        let mut pass_on = || {
            let metrics = registry.snapshot().metrics;
            let samples = known.number(metrics.clone());
            let named = samples.new_series.len();
            remote.absorb_samples(
                crate::codec::decode(&crate::codec::to_bytes(&samples).unwrap()).unwrap(),
            );
            assert_eq!(Vec::from_iter(remote.samples()), metrics);
            (named, remote.series.len())
        };
        let process = Scope::task_manager("host", "host:1");
        registry.group(process.clone()).counter("stays").inc();
        for attempt in 0..50 {
            let group = registry.group(process.job("id", "job").task("id", "task", attempt, 0));
            group.histogram("sizes").update(attempt as i64);
            assert!(pass_on().1 < 6);
            group.counter("later").inc();
            assert_eq!([pass_on().0 > 0, pass_on().0 > 0], [true, false]);
            registry.retire_tasks();
        }
    }
}
