//! How processes reach each other, and whom they let in.
//!
//! Each follower keeps one link to the leader. For each attempt, each process also calls every
//! lower one, for a link that carries records.

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use streamgauge_accept::{Acceptor, Connection};
use streamgauge_metrics::ConfigError;
use streamgauge_monitor::status::Process;

use super::link::{Key, Link, Side, WrongSecret, key_of};
use super::settings::{BIND, HOSTS, JOB_VERSION, PROCESS, SECRET_VARIABLE, TIMEOUT};
use super::{Loss, conversation};
use crate::checkpoint::{DIR, plan_hash};
use crate::plan::Graph;
use crate::runtime::{Failure, Job};
use crate::settings::{MAX_PARALLELISM, PARALLELISM};
use crate::{Error, Result};

/// The pause between calls starts at the first of these, and doubles up to the second.
const REDIAL: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(200)];
/// How many timeouts the links of an attempt may take to form.
const TIMEOUTS_TO_FORM: u32 = 6;
const MOST_STRANGERS: usize = 64;

/// It stays the same in all versions, so that they can refuse each other by name.
#[derive(Serialize, Deserialize)]
struct Hello {
    /// What the processes of a job must agree on, by name.
    terms: BTreeMap<String, String>,
    from: usize,
    to: usize,
    /// The one whose records the link is for, unless it is to the leader.
    attempt: Option<u64>,
    tm_id: String,
    host: String,
    cores: Option<usize>,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Welcome,
    Later(String),
    Never(String),
}

/// While it lasts, the process listens, and a follower keeps calling the leader.
pub(crate) struct Door {
    porter: Arc<Porter>,
    _acceptor: Acceptor,
}

struct Porter {
    job: Arc<Job>,
    key: Key,
    terms: BTreeMap<String, String>,
    strangers: AtomicU64,
}

impl Door {
    /// `None` for a job in one process.
    pub(crate) fn open(job: &Arc<Job>, graph: &Graph) -> Result<Option<Self>, ConfigError> {
        let settings = &job.settings.cluster;
        if settings.size() == 1 {
            return Ok(None);
        }
        let which = || format!("say which of {HOSTS} this process is, from 0");
        let own =
            &settings.hosts[settings.process.ok_or_else(|| ConfigError::new(PROCESS, which()))?];
        let key = key_of(&settings.secret()?);
        let (host, port) = own.rsplit_once(':').unwrap_or_default();
        let host = settings.bind.as_deref().unwrap_or(host.trim_matches(['[', ']']));
        let deaf = |error: std::io::Error| {
            let problem =
                format_args!("cannot listen on {host}:{port}: {error}; see {PROCESS} and {BIND}");
            ConfigError::new(HOSTS, problem)
        };
        let listener = TcpListener::bind((host, port.parse().unwrap_or(0))).map_err(deaf)?;
        let porter = Arc::new(Porter {
            job: Arc::clone(job),
            key,
            terms: terms(job, graph),
            strangers: 0.into(),
        });
        let (answering, most) = (Arc::clone(&porter), MOST_STRANGERS + 2 * settings.size());
        let serve = move |connection: &Connection| answering.answer(connection);
        let acceptor = Acceptor::start(listener, "cluster", most, serve).map_err(deaf)?;
        let (process, size) = (settings.process(), settings.size());
        tracing::info!("this is process {process} of {size}, on {}", acceptor.address());
        if !settings.leads() {
            let calling = Arc::clone(&porter);
            let thread = std::thread::Builder::new().name("cluster".into());
            thread
                .spawn(move || calling.follow())
                .map_err(|error| ConfigError::new(HOSTS, error))?;
        }
        Ok(Some(Self { porter, _acceptor: acceptor }))
    }

    /// A link to each other process, for the records of an attempt.
    pub(crate) fn links(&self, attempt: u64) -> Result<Vec<Option<Link>>> {
        let job = &self.porter.job;
        let (cluster, settings) = (&job.cluster, &job.settings.cluster);
        let deadline = Instant::now() + TIMEOUTS_TO_FORM * settings.timeout;
        let link_to = |process: usize| {
            let lost = |why: &dyn std::fmt::Display| {
                let (name, own) = (settings.name(process), settings.process());
                Error::from(Loss(format!("process {own} has no connection with {name}: {why}")))
            };
            if process > settings.process() {
                let link = cluster.await_in_attempt(job, |attempt| {
                    let is_late = Instant::now() > deadline;
                    attempt.links.remove(&process).map(Some).or(is_late.then_some(None))
                });
                return link?.ok_or_else(|| lost(&"it has not called"));
            }
            let mut pause = REDIAL[0];
            loop {
                match self.porter.call(process, Some(attempt)) {
                    Err(error) if Instant::now() > deadline => return Err(lost(&error)),
                    Err(_) => cluster.await_in_attempt(job, |_| Some(()))?,
                    link => return link,
                }
                rest(&mut pause);
            }
        };
        (0..settings.size())
            .map(|process| (process != settings.process()).then(|| link_to(process)).transpose())
            .collect()
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.porter.job.cluster.close();
    }
}

fn rest(pause: &mut Duration) {
    std::thread::sleep(*pause);
    *pause = REDIAL[1].min(2 * *pause);
}

fn terms(job: &Job, graph: &Graph) -> BTreeMap<String, String> {
    let settings = &job.settings;
    let tasks =
        graph.tasks.iter().map(|task| (&task.operators, task.parallelism, task.first_worker));
    let routes = graph.operators.iter().flat_map(|operator| &operator.node.inputs);
    let routes = Vec::from_iter(routes.map(|input| input.routing as u8));
    let layout = format!("{} {:?} {routes:?}", plan_hash(graph), Vec::from_iter(tasks));
    let layout = murmur3::murmur3_x64_128_of_slice(layout.as_bytes(), 0) as u32;
    let folder = settings.recovery.checkpoints.as_ref().map(|schedule| schedule.folder.to_string());
    let terms = [
        ("Streamgauge's version", env!("CARGO_PKG_VERSION").into()),
        ("the job", format!("{:?}", job.name)),
        ("the plan", format!("{layout:08x} with {} operators", graph.operators.len())),
        (HOSTS, settings.cluster.hosts.join(",")),
        (JOB_VERSION, format!("{:?}", job.config.get(JOB_VERSION).unwrap_or_default())),
        (TIMEOUT, format!("{:?}", settings.cluster.timeout)),
        (PARALLELISM, settings.parallelism.to_string()),
        (MAX_PARALLELISM, settings.key_groups.to_string()),
        (DIR[0], folder.unwrap_or("unused".into())),
    ];
    terms.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

impl Porter {
    /// An error is a refusal if calling again would not help.
    fn call(&self, to: usize, attempt: Option<u64>) -> Result<Link> {
        let settings = &self.job.settings.cluster;
        let mut socket = Err(std::io::Error::other("its name has no address"));
        for address in settings.hosts[to].to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, settings.timeout));
        }
        let mut link = Link::new(socket?, Side::Caller, &self.key, settings.timeout)?;
        let Process { tm_id, host, cores, .. } =
            self.job.cluster.roll().swap_remove(settings.process());
        let (terms, from) = (self.terms.clone(), settings.process());
        link.sender.send(&Hello { terms, from, to, attempt, tm_id, host, cores });
        match link.receiver.receive()? {
            Reply::Welcome => Ok(link),
            Reply::Later(why) => Err(why.into()),
            Reply::Never(why) => Err(Error::refusal(why)),
        }
    }

    fn follow(&self) {
        let (job, mut pause, mut said) = (&self.job, REDIAL[0], String::new());
        let leader = job.settings.cluster.name(0);
        while !job.cluster.is_closed() {
            match self.call(0, None) {
                Ok(link) => {
                    (pause, said) = (REDIAL[0], String::new());
                    conversation::with_leader(job, link);
                }
                Err(error) if error.is_refusal() => {
                    let cause = error.context(format!("{leader} refuses this process"));
                    return job.cluster.note_refusal(Failure::of_cluster(cause));
                }
                Err(error) if said != error.to_string() => {
                    said = error.to_string();
                    tracing::info!("waiting for {leader}: {said}");
                }
                Err(_) => {}
            }
            rest(&mut pause);
        }
    }

    fn answer(&self, connection: &Connection) {
        let (job, settings) = (&self.job, &self.job.settings.cluster);
        let greeted = connection.socket.try_clone().map_err(Error::from).and_then(|socket| {
            let mut link = Link::new(socket, Side::Called, &self.key, settings.timeout)?;
            Ok((link.receiver.receive::<Hello>()?, link))
        });
        let (hello, link) = match greeted {
            Ok(greeted) => greeted,
            Err(error) => return self.note_stranger(connection, &error),
        };
        connection.vouch();
        let sender = Arc::clone(&link.sender);
        let welcome = || sender.send(&Reply::Welcome);
        let outcome = self.check(&hello).and_then(|()| match hello.attempt {
            Some(attempt) => job.cluster.admit_link(attempt, hello.from, link, welcome),
            None => {
                let Hello { from, tm_id, host, cores, .. } = hello;
                let address = settings.hosts[from].clone();
                let process = Process { address, tm_id, host, cores, is_present: true };
                conversation::with_follower(job, (from, process), link, welcome)
            }
        });
        match outcome {
            Err(error) if error.is_refusal() => {
                tracing::warn!("process {} is refused: {error}", hello.from);
                sender.send(&Reply::Never(error.to_string()));
            }
            Err(error) => sender.send(&Reply::Later(error.to_string())),
            Ok(()) => {}
        }
    }

    fn check(&self, Hello { terms, from, to, .. }: &Hello) -> Result<()> {
        let own = self.job.settings.cluster.process();
        let differences = self.terms.iter().filter_map(|(name, ours)| {
            let theirs = terms.get(name).map_or("unknown", String::as_str);
            (ours != theirs).then(|| {
                format!("{name} is {ours} in process {own} but {theirs} in process {from}")
            })
        });
        let differences = Vec::from_iter(differences);
        if !differences.is_empty() {
            return Err(Error::refusal(differences.join("; ")));
        }
        if *to != own || !(own + 1..self.job.settings.cluster.size()).contains(from) {
            return Err(Error::refusal(format_args!(
                "process {own} answers at the address of process {to}"
            )));
        }
        Ok(())
    }

    /// A port scan or a probe that only connects is not worth a line.
    fn note_stranger(&self, connection: &Connection, error: &Error) {
        if error.downcast_ref::<WrongSecret>().is_some()
            && (self.strangers.fetch_add(1, Relaxed) + 1).is_power_of_two()
            && let Ok(address) = connection.socket.peer_addr()
        {
            tracing::warn!("{address} was turned away, since it does not know {SECRET_VARIABLE}");
        }
    }
}
