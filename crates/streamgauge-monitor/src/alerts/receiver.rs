//! Sends alerts to a webhook or to Alertmanager, in order, on a thread for each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use streamgauge_metrics::config::Section;
use streamgauge_metrics::net::{Endpoint, Http, Method};
use streamgauge_metrics::reporters::{Outage, ReporterHealth};
use streamgauge_metrics::{Config, ConfigError};

use super::board::MOST_ACTIVE;
use super::{Entry, wire};
use crate::watch::system_ms;

/// Each active alert can fire and be resolved while the receiver is away. The job's own have as much
/// room again.
const MOST_WAITING: usize = 2 * MOST_ACTIVE;
const BATCH: usize = 200;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The first wait before another try, and the longest.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(30));
/// Alertmanager keeps a firing alert for this many of the intervals at which it is sent again.
const INTERVALS_TO_LIVE: u32 = 4;
const API: &str = "/api/v2/alerts";

pub(super) struct Receiver {
    name: &'static str,
    http: Http,
    /// It is kept out of messages, since a webhook's is often its secret.
    path: String,
    /// For Alertmanager, which forgets what is not repeated.
    resend: Option<Duration>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Arc<Entry>>,
    /// Those that the server has refused for what they are.
    refused: u64,
    outage: Option<Outage>,
    is_closed: bool,
    has_ended: bool,
}

struct Failure {
    error: String,
    /// The server refuses these alerts for what they are, so another try would be no use.
    is_final: bool,
}

type Shared = Arc<(Mutex<Queue>, Condvar)>;

pub(super) struct Outbox {
    name: &'static str,
    action: String,
    shared: Shared,
    resend: Option<(Duration, Instant)>,
}

impl Receiver {
    pub(super) fn all(config: &Config) -> Result<Vec<Self>, ConfigError> {
        let sections = ["webhook", "alertmanager"]
            .map(|name| (name, Section { config, prefix: "alerts.", name }));
        let is_set = |(_, options): &(&str, Section<'_>)| {
            config.iter().any(|(key, _)| key.starts_with(&options.key("")))
        };
        sections
            .into_iter()
            .filter(is_set)
            .map(|(name, options)| Self::read(name, options))
            .collect()
    }

    fn read(name: &'static str, options: Section<'_>) -> Result<Self, ConfigError> {
        let is_alertmanager = name == "alertmanager";
        let own = if is_alertmanager { &["url", "interval"][..] } else { &["url"] };
        options.allow(&format!("the {name}"), &[own, &Endpoint::OPTIONS].concat(), |_| false)?;
        let url = options.required("url", "where alerts are to go")?.trim();
        let after_scheme = url.find("://").map_or(0, |at| at + 3);
        let (server, path) = url.split_at(
            url[after_scheme..].find(['/', '?']).map_or(url.len(), |at| after_scheme + at),
        );
        let path = match is_alertmanager {
            true => format!("{}{API}", path.trim_end_matches('/').trim_end_matches(API)),
            false => format!("/{}", path.strip_prefix('/').unwrap_or(path)),
        };
        if path.parse::<hyper::http::uri::PathAndQuery>().is_err() {
            return Err(options.error("url", "its path has characters that a URL cannot have"));
        }
        Ok(Self {
            name,
            http: Http::new(Endpoint::configured(options, "url", server)?, TIMEOUT, TIMEOUT),
            path,
            resend: is_alertmanager
                .then(|| options.duration("interval", Duration::from_secs(60)))
                .transpose()?
                .map(|interval| interval.max(Duration::from_secs(1))),
        })
    }

    /// `url` is that of the job's pages.
    pub(super) fn start(self, url: Option<String>) -> Outbox {
        let (shared, resend) =
            (Shared::default(), self.resend.map(|interval| (interval, Instant::now())));
        let outbox = Outbox {
            name: self.name,
            action: format!("sends to {}", self.http.endpoint.url),
            shared: Arc::clone(&shared),
            resend,
        };
        if let Err(error) = std::thread::Builder::new()
            .name("alerts".into())
            .spawn(move || self.run(&shared, url.as_deref()))
        {
            tracing::error!("no alert will reach the {}: {error}", outbox.name);
        }
        outbox
    }

    fn send(&self, entries: &[Arc<Entry>], url: Option<&str>) -> Result<(), Failure> {
        let body = match self.resend {
            Some(interval) => wire::for_alertmanager(
                entries,
                system_ms() + (interval * INTERVALS_TO_LIVE).as_millis() as u64,
                url,
            ),
            None => wire::for_webhook(entries, url),
        };
        let reply = self.http.send(
            Method::POST,
            &self.path,
            &[("content-type", "application/json")],
            body.to_string().as_bytes(),
        );
        let status =
            reply.map_err(|error| Failure { error: error.to_string(), is_final: false })?.status;
        // Its reply is not shown, since that may repeat the path.
        let error = format!("{} answered {status}", self.http.endpoint.url);
        let is_final = [400, 413, 422].contains(&status.as_u16());
        if status.is_success() { Ok(()) } else { Err(Failure { error, is_final }) }
    }

    fn run(self, (queue, changed): &(Mutex<Queue>, Condvar), url: Option<&str>) {
        let mut queue = queue.lock();
        loop {
            changed.wait_while(&mut queue, |queue| queue.waiting.is_empty() && !queue.is_closed);
            let (batch, is_last_try) =
                (Vec::from_iter(queue.waiting.iter().take(BATCH).cloned()), queue.is_closed);
            if batch.is_empty() {
                break;
            }
            match MutexGuard::unlocked(&mut queue, || self.send(&batch, url)) {
                Ok(()) => {
                    queue.waiting.drain(..batch.len());
                    queue
                        .outage
                        .take()
                        .inspect(|_| tracing::info!("the {} works again", self.name));
                }
                Err(Failure { error, is_final }) => {
                    let (since_ms, failures) = queue
                        .outage
                        .as_ref()
                        .map_or((system_ms(), 1), |outage| (outage.since_ms, outage.failures + 1));
                    if failures.is_power_of_two() {
                        tracing::warn!(
                            "alerts did not reach the {} (failure {failures}): {error}",
                            self.name
                        );
                    }
                    queue.outage = Some(Outage { since_ms, failures, error });
                    if is_final {
                        queue.waiting.drain(..batch.len());
                        queue.refused += batch.len() as u64;
                        continue;
                    } else if is_last_try {
                        break;
                    }
                    let backoff = (BACKOFF.0 * (1 << (failures - 1).min(10))).min(BACKOFF.1);
                    changed.wait_while_for(&mut queue, |queue| !queue.is_closed, backoff);
                }
            }
        }
        queue.has_ended = true;
        changed.notify_all();
    }
}

impl Outbox {
    /// Takes what has changed, and all that is firing. Returns how many have been lost since the last call.
    pub(super) fn post(&mut self, changes: &[Arc<Entry>], firing: &[Arc<Entry>]) -> u64 {
        let mut queue = self.shared.0.lock();
        let is_due = |(interval, sent): &&mut (Duration, Instant)| {
            sent.elapsed() >= *interval && queue.waiting.is_empty()
        };
        let repeated = self.resend.as_mut().filter(is_due).map_or(&[][..], |(_, sent)| {
            *sent = Instant::now();
            firing
        });
        let mut lost = std::mem::take(&mut queue.refused);
        for entry in changes.iter().chain(repeated) {
            match queue.waiting.len() < MOST_WAITING * if entry.is_published() { 1 } else { 2 } {
                true => queue.waiting.push_back(Arc::clone(entry)),
                false => lost += 1,
            }
        }
        self.shared.1.notify_all();
        lost
    }

    /// Tells a webhook that what is firing at the job's end is over, since nothing else ever would.
    /// Alertmanager lets those expire, and might not pass on one that was resolved at once.
    pub(super) fn withdraw(&self, firing: &[Arc<Entry>], now_ms: u64) {
        if self.resend.is_none() {
            let resolved = firing.iter().map(|entry| Arc::new(entry.resolved(now_ms)));
            self.shared.0.lock().waiting.extend(resolved);
        }
    }

    pub(super) fn health(&self) -> ReporterHealth {
        ReporterHealth {
            name: format!("alerts.{}", self.name),
            action: self.action.clone(),
            outage: self.shared.0.lock().outage.clone(),
        }
    }

    /// What still waits gets one more try.
    pub(super) fn close(&self) {
        self.shared.0.lock().is_closed = true;
        self.shared.1.notify_all();
    }

    pub(super) fn wait(&self, deadline: Instant) {
        let mut queue = self.shared.0.lock();
        self.shared.1.wait_while_until(&mut queue, |queue| !queue.has_ended, deadline);
        if !queue.waiting.is_empty() {
            tracing::warn!("alerts that never reached the {}: {}", self.name, queue.waiting.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::board::{Board, Origin, Timing};
    use super::*;

    #[test]
    fn published_changes_past_the_limit_are_counted_and_leave_room_for_rules() {
        let change = |origin| {
            let (mut board, timing) = (Board::default(), Timing { hold_ms: 0, clear_ms: 1 });
            board.note(Default::default(), String::new(), timing, origin, 1);
            board.settle(1, |_| false).remove(0)
        };
        let mut outbox = Outbox {
            name: "webhook",
            action: String::new(),
            shared: Shared::default(),
            resend: None,
        };
        let flood = vec![change(Origin::Function { is_logged: false }); 20_001];
        assert_eq!(outbox.post(&flood, &[]), 1);
        assert_eq!(outbox.post(&[change(Origin::Job)], &[]), 0);
    }
}
