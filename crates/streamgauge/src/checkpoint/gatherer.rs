//! Takes in what the subtasks of this process report, and commits their transactions.

use std::collections::HashMap;

use serde_bytes::ByteBuf;
use streamgauge_monitor::status::{Outcome, Part};

use super::keeper::Report;
use super::liaison::Commit;
use super::pending::{From, Pending};
use super::upload::Uploads;
use super::{Answer, Event};
use crate::cluster::Message;
use crate::plan::Graph;
use crate::runtime::{Failure, Job, now_ms};
use crate::{Error, Result};

/// It lasts for one attempt at running the job. An error of any method fails the pending checkpoint.
pub(super) struct Gatherer<'a> {
    job: &'a Job,
    graph: &'a Graph,
    pub(super) pending: Option<Pending>,
    /// The last reports of the subtasks that have ended, which stand for them from then on.
    ended: HashMap<From, Box<Report>>,
    /// The transactions that the next checkpoint to be published will commit, with their operators.
    prepared: Vec<(usize, ByteBuf)>,
    pub(super) uploads: Uploads,
}

impl<'a> Gatherer<'a> {
    pub(super) fn new(job: &'a Job, graph: &'a Graph) -> Self {
        let (ended, prepared, uploads) = Default::default();
        Self { job, graph, pending: None, ended, prepared, uploads }
    }

    pub(super) fn begin(&mut self, pending: Pending) -> Result<()> {
        let barrier = self.pending.insert(pending).barrier;
        self.job.stats.note_trigger(barrier, self.graph);
        self.job.liaison.request(barrier);
        self.job.wake_subtasks();
        Vec::from_iter(self.ended.keys().copied())
            .into_iter()
            .try_for_each(|from| self.count_ended(from))
    }

    pub(super) fn handle(&mut self, event: Event) -> Result<()> {
        let id = self.pending.as_ref().map(|pending| pending.barrier.id);
        match (event, &mut self.pending) {
            (Event::Chunk { id: of, from, group, bytes }, Some(pending)) if Some(of) == id => {
                pending.add_chunk(from, group, &bytes)
            }
            (Event::Report(mut report), _) if report.id.is_some() => {
                // Those of a checkpoint that failed come before the subtask's report for the next.
                self.prepare(&mut report);
                if report.id == id { self.count(&report) } else { Ok(()) }
            }
            (Event::Report(report), _) => {
                let from = report.from;
                self.ended.insert(from, report);
                self.count_ended(from)
            }
            _ => Ok(()),
        }
    }

    fn prepare(&mut self, report: &mut Report) {
        self.prepared.extend(report.transactions.drain(..).map(|bytes| (report.from.0, bytes)));
    }

    fn count(&mut self, report: &Report) -> Result<()> {
        let Some(pending) = &mut self.pending else { return Ok(()) };
        let name = &self.graph.operators[report.from.0].name;
        let added = pending.add(report, &mut self.uploads);
        let bytes = added.map_err(|error| error.context(format!("operator {name:?}")))?;
        let (id, from) = (pending.barrier.id, report.from);
        self.note_part(from, bytes);
        if !self.job.settings.cluster.leads() {
            self.job.cluster.tell(&Message::Answer(Answer::Part { id, from, bytes }));
        }
        Ok(())
    }

    pub(super) fn note_part(&mut self, from: From, bytes: u64) {
        if let Some(pending) = &mut self.pending {
            pending.taken.insert(from);
            let after_ms = pending.began.elapsed().as_millis() as u64;
            self.job.stats.note_part(from, Part { after_ms, bytes });
        }
    }

    /// A subtask that has ended counts as that, unless it has sent the barrier first.
    fn count_ended(&mut self, from: From) -> Result<()> {
        if self.pending.as_ref().is_none_or(|pending| pending.taken.contains(&from)) {
            return Ok(());
        }
        let mut report = self.ended.remove(&from).expect("it has ended");
        self.prepare(&mut report);
        let outcome = self.count(&report);
        self.ended.insert(from, report);
        outcome
    }

    pub(super) fn abandon(&mut self, id: u64, reason: String) {
        self.pending = None;
        self.uploads.end_checkpoint(false);
        self.job.liaison.abandon(id);
        self.job.wake_subtasks();
        self.job.stats.note_outcome(Outcome::Failed { at_ms: now_ms(), reason });
    }

    fn committer(&self, operator: usize) -> Commit {
        self.job.liaison.committer(operator).expect("its transactions came from its committer")
    }

    /// The prepared transactions that belong in a checkpoint.
    pub(super) fn saved_transactions(&self) -> Vec<(usize, ByteBuf)> {
        let saved = self.prepared.iter().filter(|(operator, _)| self.committer(*operator).is_saved);
        saved.cloned().collect()
    }

    /// Leaves those to the restart that commits them.
    pub(super) fn forget_saved_transactions(&mut self) {
        let mut prepared = std::mem::take(&mut self.prepared);
        prepared.retain(|(operator, _)| !self.committer(*operator).is_saved);
        self.prepared = prepared;
    }

    /// For a job whose end no checkpoint records.
    pub(super) fn prepare_last(&mut self) {
        std::mem::take(&mut self.ended)
            .into_values()
            .for_each(|mut report| self.prepare(&mut report));
    }

    /// One that fails is in the latest checkpoint, as are those after it, so they are tried again
    /// when the job restarts.
    pub(super) fn commit(&mut self) {
        let mut prepared = std::mem::take(&mut self.prepared);
        prepared.sort_by_cached_key(|(operator, _)| self.committer(*operator).is_saved);
        for (operator, transaction) in prepared {
            let committed = Error::catch(|| (self.committer(operator).call)(&transaction));
            if let Err(error) = committed {
                let (index, cause) = (Some(operator), error.context("cannot commit"));
                let operator = self.graph.operators[operator].name.clone();
                let subtask = self.job.settings.cluster.process();
                return self.job.fail(Failure { operator, index, subtask, cause });
            }
        }
    }
}
