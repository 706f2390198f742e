//! Ctrl-C and SIGTERM: the first stops the running jobs, and a second one quits.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::{SigId, low_level};

use super::Job;

/// `timeout` and some launchers signal both a process and its group, which makes one request.
const ECHO: Duration = Duration::from_millis(50);

/// The subscribed jobs, once the thread that serves them has started.
static JOBS: Mutex<Option<Vec<Subscriber>>> = Mutex::new(None);

struct Subscriber {
    job: Arc<Job>,
    signalled: Option<Instant>,
}

/// Has a job obey signals until it is dropped.
pub(super) struct Subscription {
    job: Arc<Job>,
    flags: Vec<SigId>,
}

impl Subscription {
    pub(super) fn new(job: &Arc<Job>) -> io::Result<Self> {
        let mut jobs = JOBS.lock();
        if jobs.is_none() {
            let mut signals = Signals::new([SIGINT, SIGTERM])?;
            let serve = move || signals.forever().for_each(obey);
            std::thread::Builder::new().name("signals".into()).spawn(serve)?;
        }
        // Ctrl-C also ends the program that feeds a pipe. The handler itself sets the flag, so that
        // a source does not take that end for the true one.
        let flag = |signal| signal_hook::flag::register(signal, Arc::clone(&job.stopping));
        let flags = vec![flag(SIGINT)?, flag(SIGTERM)?];
        jobs.get_or_insert_default().push(Subscriber { job: Arc::clone(job), signalled: None });
        Ok(Self { job: Arc::clone(job), flags })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        JOBS.lock().get_or_insert_default().retain(|other| !Arc::ptr_eq(&other.job, &self.job));
        for &flag in &self.flags {
            low_level::unregister(flag);
        }
    }
}

fn obey(signal: i32) {
    let mut jobs = JOBS.lock();
    let jobs = jobs.get_or_insert_default();
    if jobs.is_empty() {
        let _ = low_level::emulate_default_handler(signal);
    }
    for Subscriber { job, signalled } in jobs {
        match signalled {
            None => {
                *signalled = Some(Instant::now());
                job.stop();
                let doing = if job.is_suspending() {
                    "saving the job's state"
                } else {
                    "finishing what has been read"
                };
                tracing::info!("{doing}; press Ctrl-C again to quit now");
            }
            Some(first) if first.elapsed() > ECHO => low_level::exit(128 + signal),
            Some(_) => {}
        }
    }
}
