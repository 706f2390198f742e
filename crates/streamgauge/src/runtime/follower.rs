//! The supervisor of every process but the first. It runs what the leader starts, reports what
//! happens, and takes the leader's word for what that means.

use std::sync::Arc;

use super::supervisor::{Supervisor, pass_on_stop};
use super::{Failure, Job};
use crate::JobState;
use crate::checkpoint::{Deputy, Event};
use crate::cluster::{Message, Next, Verdict};

impl Supervisor {
    pub(super) fn follow(&self, job: &Arc<Job>) {
        let graph = &self.deployment.graph;
        let (mut deputy, mut is_first, mut was_final) = (None, true, false);
        loop {
            let start = match job.cluster.await_next(job) {
                Next::Start(start) if is_first || job.restart(graph) => start,
                Next::End(ending) => return job.adopt(ending),
                Next::Leave if is_first => return job.cancel(),
                Next::Leave if !was_final => {
                    // It does not restart, but settles whether the last failure stands.
                    job.restart(graph);
                    return;
                }
                Next::Start(_) | Next::Leave => return,
            };
            is_first = false;
            let made = Deputy::new(job, graph, &start, deputy.take());
            deputy = made.map_err(|cause| job.fail(Failure::of_checkpoints(cause))).ok();
            let started = deputy.as_ref().map(|_| self.start_workers(start.attempt));
            let workers =
                started.and_then(|started| started.map_err(|failure| job.fail(failure)).ok());
            job.note_opened();
            self.serve(job, &mut deputy);

            was_final = true;
            match job.cluster.take_verdict() {
                Some(Verdict { ending, restarts }) => {
                    was_final = !restarts;
                    job.adopt(ending);
                }
                None => job.cancel(),
            }
            if !self.join(workers, !was_final) && !was_final {
                return;
            }
            self.events.try_iter().for_each(drop);
            if !was_final {
                job.await_restart(None);
            }
        }
    }

    /// Until the leader ends the attempt or is lost.
    fn serve(&self, job: &Job, deputy: &mut Option<Deputy<'_>>) {
        let [mut opened, mut stopped, mut ended, mut failed] = [false; 4];
        let is_news =
            |holds: bool, has_told: &mut bool| holds && !std::mem::replace(has_told, true);
        let mut handle = |event| match event {
            Event::Peer(Message::Stop { suspends, .. }) => job.stop_as(suspends),
            event => {
                deputy.iter_mut().zip([event]).for_each(|(deputy, event)| deputy.handle(event))
            }
        };
        while job.cluster.is_in_attempt() {
            // A worker that ends because of a failure does so after that is known.
            let (have_ended, is_running) =
                (job.live_workers() == 0, job.state().0 == JobState::Running);
            if is_news(job.is_cancelled(), &mut failed) {
                job.cluster.tell(&job.ending().failure.map_or(Message::Canceled, Message::Failed));
            } else if !failed {
                if is_news(is_running, &mut opened) {
                    job.cluster.send_telemetry(job);
                    job.cluster.tell(&Message::Opened);
                }
                if is_news(have_ended && opened, &mut ended) {
                    job.cluster.send_telemetry(job);
                    job.cluster.tell(&Message::Ended { was_cut_short: job.was_cut_short() });
                }
            }
            let event = self.next_event(None);
            // The leader must hear of a stop before anything that follows from it.
            pass_on_stop(job, &mut stopped);
            event.into_iter().for_each(&mut handle);
        }
        // A last order to commit may be among these.
        let orders =
            Vec::from_iter(self.events.try_iter().filter(|event| matches!(event, Event::Peer(_))));
        orders.into_iter().for_each(handle);
    }
}
