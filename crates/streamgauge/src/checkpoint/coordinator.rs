//! Triggers checkpoints one at a time, publishes them, and commits the sinks' transactions.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use serde_bytes::ByteBuf;
use streamgauge_monitor::AfterSavepoint;
use streamgauge_monitor::status::{Completed, Outcome, Part};

use super::archive::Place;
use super::format::Metadata;
use super::keeper::Report;
use super::liaison::Commit;
use super::pending::{From, Pending};
use super::restore::plan_hash;
use super::upload::Uploads;
use super::writer::Writer;
use super::{Event, History, SavepointRequest};
use crate::chain::Barrier;
use crate::plan::Graph;
use crate::runtime::{Failure, Job, now_ms};
use crate::{Error, Result};

/// It lasts for one attempt at running the job.
pub(crate) struct Coordinator<'a> {
    job: &'a Arc<Job>,
    graph: &'a Graph,
    history: &'a mut History,
    pending: Option<Pending>,
    savepoints: VecDeque<SavepointRequest>,
    /// One that is to be of the job once it has finished.
    last_savepoint: Option<SavepointRequest>,
    next_due: Option<Instant>,
    failed_in_a_row: u32,
    /// The last reports of the subtasks that have ended, which stand for them from then on.
    ended: HashMap<From, Box<Report>>,
    /// The transactions that the next checkpoint to be published will commit, with their operators.
    prepared: Vec<(usize, ByteBuf)>,
    uploads: Uploads,
    /// Whether a checkpoint has saved input that this attempt read.
    pub(crate) has_progressed: bool,
}

impl<'a> Coordinator<'a> {
    pub(crate) fn new(job: &'a Arc<Job>, graph: &'a Graph, history: &'a mut History) -> Self {
        let schedule = job.settings.recovery.checkpoints.as_ref();
        Self {
            job,
            graph,
            history,
            pending: None,
            savepoints: VecDeque::new(),
            last_savepoint: None,
            next_due: schedule.map(|schedule| Instant::now() + schedule.interval),
            failed_in_a_row: 0,
            ended: HashMap::new(),
            prepared: Vec::new(),
            uploads: Uploads::default(),
            has_progressed: false,
        }
    }

    pub(crate) fn handle(&mut self, event: Event) {
        let id = self.pending.as_ref().map(|pending| pending.barrier.id);
        let outcome = match (event, &mut self.pending) {
            (Event::Savepoint(request), _) => return self.savepoints.push_back(request),
            (Event::Chunk { id: of, from, group, bytes }, Some(pending)) if Some(of) == id => {
                pending.add_chunk(from, group, &bytes)
            }
            (Event::Report(mut report), _) if report.id.is_some() => {
                // Those of a checkpoint that failed come before the subtask's report for the next.
                self.prepared
                    .extend(report.transactions.drain(..).map(|bytes| (report.from.0, bytes)));
                if report.id == id { self.count(&report) } else { Ok(()) }
            }
            (Event::Report(report), _) => {
                let from = report.from;
                self.ended.insert(from, report);
                self.count_ended(from)
            }
            _ => Ok(()),
        };
        self.proceed(outcome);
    }

    /// Begins or gives up what is due, while the job runs. Returns when to be called again.
    pub(crate) fn tick(&mut self) -> Option<Instant> {
        let timeout = self.job.settings.recovery.timeout;
        if let Some(pending) =
            self.pending.as_ref().filter(|pending| pending.began.elapsed() >= timeout)
        {
            let (operator, subtask) = pending.awaited(self.graph).unwrap_or_default();
            let name = &self.graph.operators[operator].name;
            self.proceed(Err(format!(
                "it timed out after {timeout:?}, waiting for subtask {subtask} of {name:?}"
            )
            .into()));
        }
        while self.pending.is_none() && !self.job.is_cancelled() {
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
        self.pending.as_ref().map(|pending| pending.began + timeout)
    }

    /// Once every subtask has ended, commits what they wrote last.
    pub(crate) fn finish(&mut self) {
        let savepoint = self.last_savepoint.take();
        if savepoint.is_some() || (self.history.archive.is_some() && !self.history.has_ended) {
            self.trigger(true, savepoint);
        } else {
            let last = self.ended.drain().flat_map(|(from, report)| {
                report.transactions.into_iter().map(move |bytes| (from.0, bytes))
            });
            self.prepared.extend(last);
            self.commit();
        }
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
        job.stats.note_trigger(barrier, self.graph);
        self.pending = Some(Pending::new(barrier, Writer::new(places), savepoint));
        job.liaison.request(barrier);
        job.wake_subtasks();
        let outcome = Vec::from_iter(self.ended.keys().copied())
            .into_iter()
            .try_for_each(|from| self.count_ended(from));
        self.proceed(outcome);
    }

    fn place_for(&self, request: &SavepointRequest, id: u64) -> Result<Place> {
        Place::at(&request.folder.join(&format!("savepoint-{}-{id}", &self.job.id[..12])))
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

    fn count(&mut self, report: &Report) -> Result<()> {
        let Some(pending) = &mut self.pending else { return Ok(()) };
        let name = &self.graph.operators[report.from.0].name;
        let added = pending.add(report, &mut self.uploads);
        let bytes = added.map_err(|error| error.context(format!("operator {name:?}")))?;
        let after_ms = pending.began.elapsed().as_millis() as u64;
        self.job.stats.note_part(report.from, Part { after_ms, bytes });
        Ok(())
    }

    /// A subtask that has ended counts as that, unless it has sent the barrier first.
    fn count_ended(&mut self, from: From) -> Result<()> {
        if self.pending.as_ref().is_none_or(|pending| pending.has_heard(from)) {
            return Ok(());
        }
        let mut report = self.ended.remove(&from).expect("it has ended");
        self.prepared.extend(report.transactions.drain(..).map(|bytes| (from.0, bytes)));
        let outcome = self.count(&report);
        self.ended.insert(from, report);
        outcome
    }

    /// Ends the pending checkpoint if it has failed or all have reported.
    fn proceed(&mut self, outcome: Result<()>) {
        let is_over = |pending: &mut Pending| outcome.is_err() || pending.is_complete(self.graph);
        let Some(mut pending) = self.pending.take_if(is_over) else { return };
        let (began, id, savepoint) = (pending.began, pending.barrier.id, pending.savepoint.take());
        let outcome = outcome.and_then(|()| self.publish(&mut pending));
        self.uploads.end_checkpoint(outcome.is_ok());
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
        let (job, gathered) = (self.job, pending.began.elapsed());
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
        for (operator, transaction) in
            self.prepared.iter().filter(|(operator, _)| self.committer(*operator).is_saved)
        {
            metadata.operators[*operator].transactions.push(transaction.clone());
        }
        pending.writer.publish(&metadata)?;
        let (published, place) = (pending.began.elapsed(), pending.writer.places[0].clone());
        self.has_progressed |= pending.has_read;
        self.commit();

        let (path, committed) = (place.location.to_string(), pending.began.elapsed());
        let [gathered, published, committed] =
            [gathered, published, committed].map(|time| time.as_millis() as u64);
        job.stats.note_outcome(Outcome::Completed(Completed {
            path: path.clone(),
            written: pending.writer.written,
            full_size: pending.writer.written
                + metadata.extents().map(|extent| extent.length).sum::<u64>()
                - pending.writer.data,
            snapshot_ms: gathered,
            publish_ms: published - gathered,
            commit_ms: committed - published,
        }));
        self.history.published(place, &metadata, &job.settings.recovery);
        Ok(path)
    }

    fn committer(&self, operator: usize) -> Commit {
        self.job.liaison.committers.lock()[&operator].clone()
    }

    /// One that fails is in the latest checkpoint, as are those after it, so they are tried again
    /// when the job restarts.
    fn commit(&mut self) {
        let mut prepared = std::mem::take(&mut self.prepared);
        prepared.sort_by_cached_key(|(operator, _)| self.committer(*operator).is_saved);
        for (operator, transaction) in prepared {
            let committed = Error::catch(|| (self.committer(operator).call)(&transaction));
            if let Err(error) = committed {
                let (index, cause) = (Some(operator), error.context("cannot commit"));
                let operator = self.graph.operators[operator].name.clone();
                return self.job.fail(Failure { operator, index, subtask: 0, cause });
            }
        }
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
        self.job.liaison.abandon(pending.barrier.id);
        self.job.wake_subtasks();
        self.job.stats.note_outcome(Outcome::Failed { at_ms: now_ms(), reason });
        pending.writer.discard();
    }
}

impl Drop for Coordinator<'_> {
    fn drop(&mut self) {
        if let Some(pending) = self.pending.take() {
            self.give_up(pending, "the job failed or was cancelled meanwhile".into());
        }
    }
}
