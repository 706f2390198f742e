//! Triggers checkpoints one at a time, publishes them, and commits the sinks' transactions.

use std::collections::VecDeque;
use std::time::Instant;

use streamgauge_monitor::AfterSavepoint;
use streamgauge_monitor::status::{Completed, Outcome};

use super::archive::Place;
use super::format::Metadata;
use super::gatherer::Gatherer;
use super::pending::Pending;
use super::restore::plan_hash;
use super::writer::Writer;
use super::{Answer, Event, History, Order, SavepointRequest};
use crate::chain::Barrier;
use crate::cluster::{Cause, Message};
use crate::plan::Graph;
use crate::runtime::{Failure, Job};
use crate::{Error, Result};

/// It lasts for one attempt at running the job.
pub(crate) struct Coordinator<'a> {
    job: &'a Job,
    graph: &'a Graph,
    history: &'a mut History,
    gatherer: Gatherer<'a>,
    savepoints: VecDeque<SavepointRequest>,
    /// One that is to be of the job once it has finished.
    last_savepoint: Option<SavepointRequest>,
    next_due: Option<Instant>,
    failed_in_a_row: u32,
    is_finishing: bool,
    /// Whether a checkpoint has saved input that this attempt read.
    pub(crate) has_progressed: bool,
}

impl<'a> Coordinator<'a> {
    pub(crate) fn new(job: &'a Job, graph: &'a Graph, history: &'a mut History) -> Self {
        let schedule = job.settings.recovery.checkpoints.as_ref();
        Self {
            job,
            graph,
            history,
            gatherer: Gatherer::new(job, graph),
            savepoints: VecDeque::new(),
            last_savepoint: None,
            next_due: schedule.map(|schedule| Instant::now() + schedule.interval),
            failed_in_a_row: 0,
            is_finishing: false,
            has_progressed: false,
        }
    }

    pub(crate) fn handle(&mut self, event: Event) {
        let outcome = match event {
            Event::Savepoint(request) => return self.savepoints.push_back(request),
            Event::Peer(Message::Answer(answer)) => self.hear(answer),
            event => self.gatherer.handle(event),
        };
        self.proceed(outcome);
    }

    fn hear(&mut self, answer: Answer) -> Result<()> {
        match (answer, &mut self.gatherer.pending) {
            (Answer::Part { id, from, bytes }, Some(pending)) if id == pending.barrier.id => {
                self.gatherer.note_part(from, bytes);
            }
            (Answer::Share { id, share }, Some(pending)) if id == pending.barrier.id => {
                pending.add_share(share.map_err(Cause::into_error)?)?;
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.gatherer.pending.is_some()
    }

    /// Begins or gives up what is due, while the job runs. Returns when to be called again.
    pub(crate) fn tick(&mut self) -> Option<Instant> {
        let timeout = self.job.settings.recovery.timeout;
        if let Some(pending) =
            self.gatherer.pending.as_ref().filter(|pending| pending.began.elapsed() >= timeout)
        {
            let (operator, subtask) = pending.awaited(self.graph).unwrap_or_default();
            let name = &self.graph.operators[operator].name;
            self.proceed(Err(format!(
                "it timed out after {timeout:?}, waiting for subtask {subtask} of {name:?}"
            )
            .into()));
        }
        while !self.is_busy() && !self.job.is_cancelled() {
            if self.job.is_suspending() && !self.history.has_ended {
                self.trigger(true, None);
            } else if let Some(request) = self.savepoints.pop_front() {
                match (self.admit(&request), request.after) {
                    (Err(error), _) => {
                        tracing::warn!("no savepoint was taken: {error}");
                        let _ = request.reply.send(Err(error));
                    }
                    (Ok(()), AfterSavepoint::Finish) => self.last_savepoint = Some(request),
                    (Ok(()), after) => {
                        self.trigger(after == AfterSavepoint::Suspend, Some(request))
                    }
                }
            } else if self.next_due.is_some_and(|due| due <= Instant::now()) {
                self.trigger(false, None);
            } else {
                return self.next_due;
            }
        }
        self.gatherer.pending.as_ref().map(|pending| pending.began + timeout)
    }

    /// Once every subtask has ended, has what they wrote last committed. Says whether that is done.
    pub(crate) fn finish(&mut self) -> bool {
        if !self.is_busy() && !std::mem::replace(&mut self.is_finishing, true) {
            let savepoint = self.last_savepoint.take();
            if savepoint.is_some() || (self.history.archive.is_some() && !self.history.has_ended) {
                self.trigger(true, savepoint);
            } else {
                self.gatherer.prepare_last();
                self.commit(None);
            }
        }
        !self.is_busy()
    }

    fn trigger(&mut self, is_last: bool, savepoint: Option<SavepointRequest>) {
        let (id, job) = (self.history.next_id(), self.job);
        let barrier = Barrier {
            id,
            is_last,
            is_savepoint: savepoint.is_some(),
            triggered_at: job.clocks.monotonic.now(),
        };
        let mut places =
            Vec::from_iter(self.history.archive.as_ref().map(|archive| archive.place(id)));
        if let Some(request) = &savepoint {
            match self.place_for(request, id) {
                Ok(place) => places.insert(0, place),
                Err(error) => return drop(request.reply.send(Err(error))),
            }
        }
        let location = savepoint.as_ref().map(|_| places[0].location.to_string());
        job.cluster.tell(&Message::Order(Order::Trigger { barrier, savepoint: location }));
        let writer = Writer::new(places, "data".into());
        let outcome = self.gatherer.begin(Pending::new(barrier, writer, savepoint));
        self.proceed(outcome);
    }

    fn place_for(&self, request: &SavepointRequest, id: u64) -> Result<Place> {
        Place::at(&request.folder.join(&format!("savepoint-{}-{id}", &self.job.run_id[..12])))
    }

    /// The folder is tried first, so that a job is not stopped for a savepoint that has no place.
    fn admit(&self, request: &SavepointRequest) -> Result<()> {
        // No checkpoint has this id.
        let place = self.place_for(request, 0)?;
        place.storage.put(&place.path_of("probe"), Vec::new())?;
        place.remove()?;
        let is_in_time = match request.after {
            AfterSavepoint::Continue => !self.job.is_stopping(),
            after => self.job.stop_once(after == AfterSavepoint::Suspend),
        };
        is_in_time.then_some(()).ok_or_else(|| "the job is being stopped".into())
    }

    /// Ends the pending checkpoint if it has failed or all have reported.
    fn proceed(&mut self, outcome: Result<()>) {
        let is_over = |pending: &mut Pending| outcome.is_err() || pending.is_complete(self.graph);
        let Some(mut pending) = self.gatherer.pending.take_if(is_over) else { return };
        let (began, id, savepoint) = (pending.began, pending.barrier.id, pending.savepoint.take());
        let outcome = outcome.and_then(|()| self.publish(&mut pending));
        let outcome = outcome.map_err(|error| error.context(format!("checkpoint {id} failed")));
        let reply = outcome.as_ref().cloned().map_err(|error| error.to_string().into());
        match outcome {
            Ok(_) if pending.barrier.is_last && !self.history.has_ended => self.job.suspended(),
            Ok(_) => self.failed_in_a_row = 0,
            Err(error) => self.fail(pending, error),
        }
        savepoint.map(|request| request.reply.send(reply));
        if let Some(schedule) = &self.job.settings.recovery.checkpoints {
            let next = (began + schedule.interval).max(Instant::now() + schedule.min_pause);
            self.next_due = (!self.history.has_ended).then_some(next);
        }
    }

    /// Returns its path.
    fn publish(&mut self, pending: &mut Pending) -> Result<String> {
        let (job, gathered) = (self.job, elapsed_ms(pending));
        let mut metadata = Metadata {
            id: pending.barrier.id,
            job: job.name.clone(),
            plan: plan_hash(self.graph),
            key_groups: job.settings.key_groups,
            is_last: pending.barrier.is_last,
            origin: self.history.origin.clone(),
            operators: Vec::new(),
        };
        pending.fill(&mut metadata, self.graph);
        let theirs = std::mem::take(&mut pending.transactions);
        for (operator, transaction) in self.gatherer.saved_transactions().into_iter().chain(theirs)
        {
            metadata.operators[operator].transactions.push(transaction);
        }
        pending.writer.publish(&metadata)?;
        self.gatherer.uploads.end_checkpoint(true);
        self.has_progressed |= pending.has_read;

        let (writer, place) = (&pending.writer, pending.writer.places[0].clone());
        let (path, published) = (place.location.to_string(), elapsed_ms(pending));
        let referred: u64 = metadata.extents().map(|extent| extent.length).sum();
        let completed = Completed {
            path: path.clone(),
            written: writer.written,
            full_size: writer.written + referred - writer.data,
            snapshot_ms: gathered,
            publish_ms: published - gathered,
            commit_ms: 0,
        };
        self.commit(Some(completed.clone()));
        let commit_ms = elapsed_ms(pending) - published;
        job.stats.note_outcome(Outcome::Completed(Completed { commit_ms, ..completed }));
        self.history.published(place, &metadata, &job.settings.recovery);
        Ok(path)
    }

    fn commit(&mut self, published: Option<Completed>) {
        let order = Message::Order(Order::Commit(published));
        self.job.cluster.commit_everywhere(self.job, &order, || self.gatherer.commit());
    }

    fn fail(&mut self, pending: Pending, cause: Error) {
        let (barrier, schedule) =
            (pending.barrier, self.job.settings.recovery.checkpoints.as_ref());
        self.give_up(pending, cause.to_string());
        self.failed_in_a_row = self.failed_in_a_row.saturating_add((!barrier.is_savepoint).into());
        if barrier.is_last
            || cause.is_refusal()
            || schedule.is_some_and(|schedule| self.failed_in_a_row > schedule.tolerated)
        {
            self.job.fail(Failure::of_checkpoints(cause));
        } else if self.failed_in_a_row <= 4 || self.failed_in_a_row.is_power_of_two() {
            tracing::warn!("{cause}; the job goes on");
        }
    }

    fn give_up(&mut self, pending: Pending, reason: String) {
        let id = pending.barrier.id;
        self.job.cluster.tell(&Message::Order(Order::Abandon { id, reason: reason.clone() }));
        self.gatherer.abandon(id, reason);
        pending.writer.discard();
    }
}

fn elapsed_ms(pending: &Pending) -> u64 {
    pending.began.elapsed().as_millis() as u64
}

impl Drop for Coordinator<'_> {
    fn drop(&mut self) {
        if let Some(pending) = self.gatherer.pending.take() {
            self.give_up(pending, "the job failed or was cancelled meanwhile".into());
        }
    }
}
