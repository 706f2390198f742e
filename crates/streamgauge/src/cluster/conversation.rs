//! The threads that listen on the links between the leader and its followers.
//!
//! They do at once what a busy supervisor could not wait for, and pass the rest on to it.

use std::sync::Arc;

use streamgauge_monitor::status::Process;

use super::link::Link;
use super::telemetry::Remote;
use super::{Attempt, Ending, Message, Peer, Phase, Verdict};
use crate::checkpoint::Event;
use crate::runtime::Job;
use crate::{Error, JobState, Result, codec};

/// Lets a follower in, and listens until it is lost.
pub(super) fn with_follower(
    job: &Job,
    (from, process): (usize, Process),
    Link { sender, mut receiver }: Link,
    welcome: impl FnOnce(),
) -> Result<()> {
    let (cluster, mut state) = (&job.cluster, job.cluster.state.lock());
    let is_namesake = |known: &Process| known.is_present && known.tm_id == process.tm_id;
    if state.is_over {
        return Err("its job is ending".into());
    } else if state.peers.contains_key(&from) {
        return Err(format!("it has a process {from} already").into());
    } else if let Some(other) = state.roll.iter().position(is_namesake) {
        let problem = format_args!("process {other} has the tm_id {:?} too", process.tm_id);
        return Err(Error::refusal(problem));
    }
    welcome();
    state.peers.insert(from, Peer::new(&sender));
    state.remotes.insert(from, Remote::default());
    state.roll[from] = process;
    state.broadcast(&Message::Roll(state.roll.clone()));
    drop(state);

    let error = loop {
        match receiver.receive() {
            Ok(Message::Ping(sent_at)) => {
                sender.send(&Message::Pong { sent_at, leader_at: job.clocks.monotonic.now() });
            }
            Ok(message) => hear_follower(job, from, message),
            Err(error) => break error,
        }
        cluster.changed.notify_all();
    };

    sender.close();
    let mut state = cluster.state.lock();
    if state.peers.remove(&from).is_some_and(|peer| peer.phase == Phase::Engaged) {
        job.fail(cluster.loss(from, &error));
    }
    // The result of a job that is over keeps what its followers last said.
    if !state.is_over {
        state.remotes.remove(&from);
        state.roll[from].is_present = false;
        state.broadcast(&Message::Roll(state.roll.clone()));
    }
    cluster.changed.notify_all();
    Ok(())
}

fn hear_follower(job: &Job, from: usize, message: Message) {
    let state = &mut *job.cluster.state.lock();
    let Some(peer) = state.peers.get_mut(&from) else { return };
    if matches!(message, Message::Canceled | Message::Stop { .. }) && !job.is_ending() {
        tracing::info!("process {from} has been told to end, so all do");
    }
    match (message, &mut state.attempt) {
        (Message::Ready, _) => peer.phase = Phase::Ready,
        (Message::Telemetry(telemetry), _) => {
            peer.is_asked = false;
            state.remotes.entry(from).or_default().absorb(job, from, *telemetry);
        }
        (Message::Canceled, _) => job.cancel(),
        (Message::Stop { .. }, _) if peer.phase != Phase::Engaged => job.stop(),
        _ if peer.phase != Phase::Engaged => {}
        (Message::Failed(fault), _) => job.fail(fault.into()),
        (Message::Committed, Some(attempt)) => attempt.uncommitted -= 1,
        (Message::Announce(topic, bytes), Some(attempt)) => {
            attempt.board.insert(topic.clone(), bytes.clone());
            state.broadcast(&Message::Announce(topic, bytes));
        }
        (message, _) => job.liaison.send(Event::Peer(message)),
    }
}

/// Listens until the leader is lost.
pub(super) fn with_leader(job: &Job, Link { sender, mut receiver }: Link) {
    let (cluster, clock) = (&job.cluster, &job.clocks.monotonic);
    cluster.offset.forget();
    let mut state = cluster.state.lock();
    if state.is_closed {
        return;
    }
    state.peers.insert(0, Peer::new(&sender));
    drop(state);

    sender.send(&Message::Ping(clock.now()));
    let error = loop {
        match receiver.receive() {
            Ok(Message::Pong { sent_at, leader_at }) => {
                cluster.offset.note_trip(sent_at, leader_at, clock.now());
                if !cluster.offset.is_known() {
                    sender.send(&Message::Ping(clock.now()));
                }
            }
            Ok(Message::Ask) => {
                cluster.send_telemetry(job);
                sender.send(&Message::Ping(clock.now()));
            }
            Ok(message) => hear_leader(job, message),
            Err(error) => break error,
        }
        cluster.changed.notify_all();
    };

    sender.close();
    let mut state = cluster.state.lock();
    state.peers.clear();
    state.roll[0].is_present = state.is_over;
    state.start = None;
    if state.attempt.take().is_some() {
        let failure = Some((&cluster.loss(0, &error)).into());
        let ending = Ending { outcome: JobState::Finished, failure, was_cut_short: false };
        let restarts = job.settings.recovery.checkpoints.is_some();
        (state.verdict, state.is_over) = (Some(Verdict { ending, restarts }), !restarts);
    }
    // Another leader is of no use to a job that has ended.
    state.is_closed |= state.is_over;
    cluster.changed.notify_all();
    job.liaison.send(Event::Changed);
}

fn hear_leader(job: &Job, message: Message) {
    let state = &mut *job.cluster.state.lock();
    match (message, &mut state.attempt) {
        (Message::Roll(roll), _) => state.roll = roll,
        (Message::Start(start), attempt) => {
            *attempt = Some(Attempt::new(start.attempt));
            (state.start, state.verdict) = (Some(start), None);
        }
        (Message::Halt(verdict), attempt @ Some(_)) => {
            (*attempt, state.is_over, state.verdict) = (None, !verdict.restarts, Some(verdict));
            state.peers.values_mut().for_each(|leader| leader.phase = Phase::Busy);
            job.liaison.send(Event::Changed);
        }
        (Message::Over(ending, accumulators), attempt) => {
            job.registry.accumulators().absorb(0, accumulators);
            (*attempt, state.last_word, state.is_over) = (None, Some(ending), true);
            job.liaison.send(Event::Changed);
        }
        (Message::Announce(topic, bytes), Some(attempt)) => {
            drop(attempt.board.insert(topic, bytes))
        }
        (Message::Echo(topic), Some(_)) => {
            state.broadcast(&Message::Announce(topic, codec::to_bytes(&()).unwrap_or_default()));
        }
        (message, Some(_)) => job.liaison.send(Event::Peer(message)),
        (_, None) => {}
    }
}

impl Peer {
    fn new(sender: &Arc<super::link::Sender>) -> Self {
        Self {
            sender: Arc::clone(sender),
            phase: Phase::Busy,
            is_asked: false,
            known: Arc::default(),
        }
    }
}
