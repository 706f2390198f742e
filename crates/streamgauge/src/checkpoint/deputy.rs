//! A follower's part in checkpoints. It writes the state of its own subtasks to the shared folder,
//! tells the coordinator where that is, and commits once the coordinator has published.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use streamgauge_monitor::status::{Completed, Outcome};

use super::archive::{Archive, Place};
use super::gatherer::Gatherer;
use super::pending::{From, Pending, Share};
use super::storage::Location;
use super::writer::Writer;
use super::{Event, Restored};
use crate::chain::Barrier;
use crate::cluster::{Cause, Message, Start};
use crate::plan::Graph;
use crate::runtime::Job;
use crate::{Error, Result};

/// From the coordinator.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    Trigger {
        barrier: Barrier,
        savepoint: Option<String>,
    },
    Abandon {
        id: u64,
        reason: String,
    },
    /// What was shared for a checkpoint that has been published, or else all that a finished job has left.
    Commit(Option<Completed>),
}

/// To the coordinator, for the checkpoint with an id.
#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    /// A subtask's state has been taken.
    Part { id: u64, from: From, bytes: u64 },
    /// That of all has been written.
    Share { id: u64, share: Result<Share, Cause> },
}

/// It lasts for one attempt, and until the next begins.
pub(crate) struct Deputy<'a> {
    job: &'a Job,
    graph: &'a Graph,
    gatherer: Gatherer<'a>,
    archive: Option<Archive>,
    /// No other process or attempt has files whose names begin so.
    stem: String,
    last_id: u64,
    /// A barrier can come with the records before its trigger does. What it sets off waits here.
    early: Vec<Event>,
    /// The checkpoint that has been shared, and whose fate is not known.
    undecided: Option<u64>,
}

impl<'a> Deputy<'a> {
    /// Has the job's next attempt start from where the leader's does.
    pub(crate) fn new(
        job: &'a Job,
        graph: &'a Graph,
        start: &Start,
        last: Option<Self>,
    ) -> Result<Self> {
        let (recovery, process) = (&job.settings.recovery, job.settings.cluster.process());
        let visit =
            |schedule: &super::settings::Schedule| Archive::visit(&schedule.folder, start.attempt);
        let archive = recovery.checkpoints.as_ref().map(visit).transpose();
        let archive = archive.map_err(|error| error.context(job.settings.cluster.name(process)))?;
        let restored = start.restored.as_ref().map(|location| {
            let place = place_at(job, location)?;
            let unseen = || {
                Error::refusal(format_args!(
                    "process {process} does not find {location}; all must share it"
                ))
            };
            Ok::<_, Error>((place.metadata()?.ok_or_else(unseen)?, place))
        });
        let restored = restored.transpose()?;
        // A leader that is lost between publishing and saying so leaves commits that no checkpoint has.
        if let Some((mut last, (metadata, _))) = last.zip(restored.as_ref())
            && last.undecided == Some(metadata.id)
        {
            last.gatherer.forget_saved_transactions();
            last.gatherer.commit();
        }
        job.liaison.begin_attempt();
        *job.liaison.restored.lock() = None;
        if let Some((metadata, place)) = restored {
            tracing::info!("resuming from {}", place.location);
            job.stats.note_restore(metadata.id, place.location.to_string(), false);
            *job.liaison.restored.lock() =
                Some(Restored::new(place, metadata, graph, &job.settings)?.into());
        }
        Ok(Self {
            job,
            graph,
            gatherer: Gatherer::new(job, graph),
            archive,
            stem: format!("data-{:016x}-{process}", start.attempt),
            last_id: 0,
            early: Vec::new(),
            undecided: None,
        })
    }

    pub(crate) fn handle(&mut self, event: Event) {
        let id = match &event {
            Event::Chunk { id, .. } => Some(*id),
            Event::Report(report) => report.id,
            _ => None,
        };
        match event {
            Event::Peer(Message::Order(order)) => self.obey(order),
            Event::Changed | Event::Peer(_) | Event::Savepoint(_) => {}
            event if id > Some(self.last_id) || !self.early.is_empty() => self.early.push(event),
            event => {
                let outcome = self.gatherer.handle(event);
                self.proceed(outcome);
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Trigger { barrier, savepoint } => {
                self.last_id = barrier.id;
                let outcome = self.begin(barrier, savepoint);
                self.proceed(outcome);
                std::mem::take(&mut self.early).into_iter().for_each(|event| self.handle(event));
            }
            Order::Abandon { id, reason } => {
                self.undecided = None;
                self.gatherer.abandon(id, reason);
            }
            Order::Commit(published) => {
                let began = Instant::now();
                self.undecided = None;
                match published {
                    Some(_) => self.gatherer.uploads.end_checkpoint(true),
                    None => self.gatherer.prepare_last(),
                }
                self.gatherer.commit();
                if let Some(completed) = published {
                    let commit_ms = began.elapsed().as_millis() as u64;
                    self.job
                        .stats
                        .note_outcome(Outcome::Completed(Completed { commit_ms, ..completed }));
                }
                if !self.job.is_cancelled() {
                    self.job.cluster.tell(&Message::Committed);
                }
            }
        }
    }

    /// The barrier is sent even if there is no place, since other processes wait for it.
    fn begin(&mut self, mut barrier: Barrier, savepoint: Option<String>) -> Result<()> {
        let job = self.job;
        barrier.triggered_at =
            job.cluster.offset.to_own(barrier.triggered_at, job.clocks.monotonic.now());
        let savepoint = savepoint.map(|location| place_at(job, &location)).transpose();
        let places = savepoint.iter().flatten().cloned();
        let places = places.chain(self.archive.as_ref().map(|archive| archive.place(barrier.id)));
        let writer = Writer::new(places.collect(), self.stem.clone());
        self.gatherer.begin(Pending::new(barrier, writer, None)).and(savepoint.map(drop))
    }

    /// Answers if its part of the pending checkpoint has failed or is whole.
    fn proceed(&mut self, outcome: Result<()>) {
        let own = self.graph.operator_subtasks_in(self.job.settings.cluster.process());
        let is_over = |pending: &mut Pending| outcome.is_err() || pending.has_heard(own);
        let Some(pending) = self.gatherer.pending.take_if(is_over) else { return };
        let id = pending.barrier.id;
        let share = outcome.and_then(|()| pending.into_share(self.gatherer.saved_transactions()));
        self.undecided = share.is_ok().then_some(id);
        let share = share.map_err(|error| Cause::from(&error));
        self.job.cluster.tell(&Message::Answer(Answer::Share { id, share }));
    }
}

fn place_at(job: &Job, location: &str) -> Result<Place> {
    Place::at(&Location::parse(location, &job.config)?)
}
