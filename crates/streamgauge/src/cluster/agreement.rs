//! How the subtasks of an operator act as one while they open, though they are in several processes.
//!
//! These block a worker. That cannot deadlock, since all workers open their operators in one order.

use super::{Cluster, Message};
use crate::runtime::Job;
use crate::{Data, Result, codec};

impl Cluster {
    /// What `find` gives in process 0, which has a subtask of every operator.
    pub(crate) fn leaders<T: Data>(
        &self,
        job: &Job,
        topic: &str,
        find: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if !self.settings.leads() {
            return self.await_announcement(job, topic);
        }
        let found = find()?;
        self.announce(topic, &found)?;
        Ok(found)
    }

    /// Has each process with a subtask of an operator do `work`, one after another, and waits for the last.
    /// So some other process was still in this attempt after the call began, which is not so for one that has been replaced.
    pub(crate) fn in_turn(
        &self,
        job: &Job,
        (topic, parallelism): (&str, usize),
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (own, last) = (self.settings.process(), self.settings.size().min(parallelism) - 1);
        if self.settings.size() == 1 {
            return work();
        } else if last == 0 {
            self.tell(&Message::Echo(topic.into()));
            return self.await_announcement(job, topic).and_then(|()| work());
        }
        let turn_of = |process: usize| format!("{topic} in {process}");
        own.checked_sub(1)
            .map_or(Ok(()), |before| self.await_announcement(job, &turn_of(before)))?;
        work()?;
        self.announce(&turn_of(own), &())?;
        self.await_announcement(job, &turn_of(last))
    }

    fn announce(&self, topic: &str, value: &impl Data) -> Result<()> {
        let (bytes, mut state) = (codec::to_bytes(value)?, self.state.lock());
        if let Some(attempt) = &mut state.attempt {
            attempt.board.insert(topic.into(), bytes.clone());
            state.broadcast(&Message::Announce(topic.into(), bytes));
        }
        Ok(())
    }

    fn await_announcement<T: Data>(&self, job: &Job, topic: &str) -> Result<T> {
        codec::decode(&self.await_in_attempt(job, |attempt| attempt.board.get(topic).cloned())?)
    }
}
