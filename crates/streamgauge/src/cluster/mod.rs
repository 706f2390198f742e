//! One job in several processes.
//!
//! Process 0 is the leader. It starts each attempt once all its followers are ready, coordinates the
//! checkpoints, judges every failure, and gathers the metrics. There is no election: if it is lost,
//! the others wait for whoever starts it again. A job in one process is a leader with no follower.
//!
//! ```text
//! follower   Ready ─►         Opened ─►  ...  Ended or Failed ─►       Ready ─►
//! leader           ◄─ Start          ◄─ Order                   ◄─ Halt       ◄─ Start or Over
//! ```

mod agreement;
mod attempts;
mod conversation;
mod door;
mod link;
mod message;
mod offset;
mod settings;
mod telemetry;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde_bytes::ByteBuf;
use streamgauge_monitor::status::Process;

pub(crate) use self::attempts::Next;
pub(crate) use self::door::Door;
pub(crate) use self::link::{Link, Receiver, Sender};
pub(crate) use self::message::{Cause, Ending, Loss, Message, Start, Verdict};
pub(crate) use self::offset::Offset;
pub(crate) use self::settings::{KEYS, Settings};
use self::telemetry::{Known, Remote};
use crate::runtime::{Failure, Job};
use crate::{Error, Result};

/// How often a thread that waits for other processes looks whether its own job has been told to end.
const GLANCE: Duration = Duration::from_millis(20);

/// What this process knows of the others.
pub(crate) struct Cluster {
    settings: Settings,
    pub(crate) offset: Arc<Offset>,
    /// Whoever holds this may take the job's own locks, and never the other way round.
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The leader's followers that are connected, or a follower's leader.
    peers: BTreeMap<usize, Peer>,
    roll: Vec<Process>,
    attempt: Option<Attempt>,
    /// What each follower has last said of itself.
    remotes: BTreeMap<usize, Remote>,
    /// What the leader has said that a follower's supervisor has yet to take.
    start: Option<Start>,
    verdict: Option<Verdict>,
    last_word: Option<Ending>,
    is_over: bool,
    is_closed: bool,
}

struct Peer {
    sender: Arc<Sender>,
    /// Of the follower, on both sides.
    phase: Phase,
    /// Whether it owes telemetry.
    is_asked: bool,
    known: Arc<Mutex<Known>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Its workers may still be those of an earlier attempt, so what it says of them is ignored.
    Busy,
    Ready,
    Engaged,
}

struct Attempt {
    id: u64,
    /// For records, from the higher processes that have called.
    links: HashMap<usize, Link>,
    /// What has been announced, by topic.
    board: HashMap<String, ByteBuf>,
    /// How many followers have yet to commit.
    uncommitted: usize,
}

impl Attempt {
    fn new(id: u64) -> Self {
        Self { id, links: HashMap::new(), board: HashMap::new(), uncommitted: 0 }
    }
}

impl State {
    fn broadcast(&self, message: &Message) {
        self.peers.values().for_each(|peer| peer.sender.send(message));
    }
}

impl Cluster {
    pub(crate) fn new(all: &crate::settings::Settings) -> Self {
        let settings = all.cluster.clone();
        let absent = |process: usize| {
            let address = settings.hosts.get(process).cloned().unwrap_or_default();
            Process { tm_id: address.clone(), host: address.clone(), address, ..Process::default() }
        };
        let mut roll = Vec::from_iter((0..settings.size()).map(absent));
        let own = &mut roll[settings.process()];
        (own.tm_id, own.host, own.is_present) = (all.tm_id.clone(), all.host.clone(), true);
        own.cores = std::thread::available_parallelism().ok().map(usize::from);
        let state = Mutex::new(State { roll, ..State::default() });
        Self { settings, offset: Arc::default(), state, changed: Condvar::new() }
    }

    /// Every process, by its id.
    pub(crate) fn roll(&self) -> Vec<Process> {
        self.state.lock().roll.clone()
    }

    /// From the leader to all followers, or from a follower to the leader, while an attempt lasts.
    pub(crate) fn tell(&self, message: &Message) {
        let state = self.state.lock();
        if state.attempt.is_some() {
            state.broadcast(message);
        }
    }

    /// Reports that the link for the records of an attempt has broken. The leader judges that.
    pub(crate) fn lose_link(&self, job: &Job, attempt: u64, process: usize, error: &Error) {
        let state = self.state.lock();
        if state.attempt.as_ref().is_some_and(|current| current.id == attempt) {
            match self.settings.leads() {
                true => job.fail(self.loss(process, error)),
                false => state.broadcast(&Message::Failed((&self.loss(process, error)).into())),
            }
        }
    }

    fn loss(&self, process: usize, error: &Error) -> Failure {
        let (own, name) = (self.settings.process(), self.settings.name(process));
        Failure::of_cluster(Loss(format!("process {own} has lost {name}: {error}")).into())
    }

    fn admit_link(&self, id: u64, from: usize, link: Link, welcome: impl FnOnce()) -> Result<()> {
        let mut state = self.state.lock();
        let attempt = state.attempt.as_mut().filter(|attempt| attempt.id == id);
        let attempt = attempt.ok_or("it is not in that attempt")?;
        welcome();
        attempt.links.insert(from, link);
        self.changed.notify_all();
        Ok(())
    }

    fn await_state<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut state = self.state.lock();
        loop {
            if let Some(found) = look(&mut state) {
                return found;
            }
            self.changed.wait_for(&mut state, GLANCE);
        }
    }

    /// It is an error if the attempt ends first.
    fn await_in_attempt<T>(
        &self,
        job: &Job,
        mut look: impl FnMut(&mut Attempt) -> Option<T>,
    ) -> Result<T> {
        self.await_state(|state| match state.attempt.as_mut().filter(|_| !job.is_cancelled()) {
            Some(attempt) => look(attempt).map(Ok),
            None => Some(Err(Loss(
                "the attempt ended while this process waited for another".into(),
            )
            .into())),
        })
    }

    fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    fn close(&self) {
        let mut state = self.state.lock();
        (state.is_closed, state.is_over, state.attempt) = (true, true, None);
        state.peers.values().for_each(|peer| peer.sender.close());
    }
}
