//! A sink for Elasticsearch and OpenSearch, by their `_bulk` API.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use streamgauge_metrics::config::Section;
use streamgauge_metrics::net::{Endpoint, Http, Method};
use streamgauge_metrics::{Config, SharedCounter};

use super::Sink;
use super::bulk::{Again, Bulk, BulkWriter, Limits, Server};
use crate::{Error, Result, RuntimeContext};

pub(crate) const KEYS: [&str; 4] = [
    "elasticsearch.username",
    "elasticsearch.password",
    "elasticsearch.headers",
    "elasticsearch.ca-file",
];
/// Only what is needed of the reply, which is otherwise larger than most requests.
const PATH: &str = "/_bulk?filter_path=errors,items.*.status,items.*.error";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The server waits a minute for a shard by itself.
const TIMEOUT: Duration = Duration::from_secs(45);
const LONGEST_REPLY: usize = 256 << 20;

type Text<T> = Arc<dyn Fn(&T) -> String + Send + Sync>;
type Handler = Arc<dyn Fn(&FailedDocument<'_>) -> Result<OnFailure> + Send + Sync>;

/// Indexes each record as a JSON document, at least once.
///
/// A request that is turned away for overload, or finds no server, is sent again for as long as it
/// takes, while the job is backpressured. A checkpoint waits until all before it has been taken.
pub struct ElasticsearchSink<T> {
    url: String,
    index: Text<T>,
    id: Option<Text<T>>,
    limits: Limits,
    handler: Handler,
    settings: Config,
}

/// A document that the server has refused for what it is.
#[derive(Debug)]
#[non_exhaustive]
pub struct FailedDocument<'a> {
    /// The line that says what to do with it, such as `{"index":{"_index":"orders","_id":"7"}}`.
    pub action: &'a str,
    /// Its JSON.
    pub document: &'a str,
    /// Such as 400.
    pub status: u16,
    /// Such as `mapper_parsing_exception`.
    pub kind: &'a str,
    /// The server's words.
    pub reason: &'a str,
}

/// What becomes of a [`FailedDocument`], unless its handler returns an error, which fails the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// It is counted in `numRecordsOutErrors`, and the job goes on.
    Drop,
    /// It is sent again after a wait.
    Retry,
}

impl<T> ElasticsearchSink<T> {
    /// Takes a URL such as `http://localhost:9200`.
    pub fn new(url: &str, index: &str) -> Self {
        let (index, limits) = (
            index.to_owned(),
            Limits { items: 5000, bytes: 5 << 20, linger: Duration::from_millis(200) },
        );
        let fail = |failed: &FailedDocument<'_>| {
            Err(format!(
                "the server refused a document with {} {}: {}",
                failed.status, failed.kind, failed.reason
            )
            .into())
        };
        Self {
            url: url.into(),
            index: Arc::new(move |_| index.clone()),
            id: None,
            limits,
            handler: Arc::new(fail),
            settings: Config::default(),
        }
    }

    /// Gives each document an id, so that one which is written again replaces itself.
    pub fn id(self, id: impl Fn(&T) -> String + Send + Sync + 'static) -> Self {
        Self { id: Some(Arc::new(id)), ..self }
    }

    /// Chooses the index for each document.
    pub fn index(self, index: impl Fn(&T) -> String + Send + Sync + 'static) -> Self {
        Self { index: Arc::new(index), ..self }
    }

    /// A request goes once it has so many documents or bytes, or the first has waited so long. The
    /// defaults are 5,000, 5 MiB and 200 ms.
    pub fn bulk(self, documents: usize, bytes: usize, wait: Duration) -> Self {
        Self {
            limits: Limits { items: documents.max(1), bytes: bytes.max(1), linger: wait },
            ..self
        }
    }

    /// In place of the settings `elasticsearch.username` and `elasticsearch.password`.
    pub fn login(mut self, username: &str, password: &str) -> Self {
        self.settings.set(KEYS[0], username).set(KEYS[1], password);
        self
    }

    /// Decides on each document that is refused, on the sink's own thread. Without one the job fails.
    pub fn on_failure(
        self,
        handler: impl Fn(&FailedDocument<'_>) -> Result<OnFailure> + Send + Sync + 'static,
    ) -> Self {
        Self { handler: Arc::new(handler), ..self }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Index {
        _index: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        _id: Option<String>,
    },
}

impl<T: Serialize + 'static> Sink<T> for ElasticsearchSink<T> {
    type Writer = BulkWriter<T>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<BulkWriter<T>> {
        let mut config = ctx.config().clone();
        self.settings.iter().fold(&mut config, |config, (key, value)| config.set(key, value));
        let options = Section { config: &config, prefix: "", name: "elasticsearch" };
        let endpoint = Endpoint::configured(options, "url", &self.url).map_err(Error::refusal)?;
        let http = Http::new(endpoint, CONNECT_TIMEOUT, TIMEOUT).taking(LONGEST_REPLY);
        let (index, id) = (Arc::clone(&self.index), self.id.clone());
        let encode = move |record: &T, bulk: &mut Bulk| {
            let action =
                Action::Index { _index: index(record), _id: id.as_ref().map(|id| id(record)) };
            // The server would refuse the whole request for these.
            if matches!(&action, Action::Index { _id: Some(id), .. } if !(1..=512).contains(&id.len()))
            {
                return Err("a document's id must have from 1 to 512 bytes".into());
            }
            serde_json::to_writer(&mut bulk.bytes, &action)?;
            bulk.bytes.push(b'\n');
            let start = bulk.bytes.len();
            serde_json::to_writer(&mut bulk.bytes, record)?;
            // Raw JSON is passed through as it is, and a line break there would begin another action.
            while let Some(at) = memchr::memchr(b'\n', &bulk.bytes[start..]) {
                bulk.bytes[start + at] = b' ';
            }
            bulk.bytes.push(b'\n');
            bulk.end_item();
            Ok(())
        };
        let server =
            Cluster { http, handler: Arc::clone(&self.handler), has_ids: self.id.is_some() };
        BulkWriter::new(ctx, Arc::new(encode), self.limits, server)
    }

    fn name(&self) -> &str {
        "Elasticsearch"
    }
}

struct Cluster {
    http: Http,
    handler: Handler,
    has_ids: bool,
}

#[derive(Deserialize)]
struct Outcomes {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    index: Outcome,
}

#[derive(Deserialize)]
struct Outcome {
    status: u16,
    #[serde(default)]
    error: Value,
}

/// A node that is being shut down gives these with the status 500.
const LEAVING: [&str; 3] =
    ["node_closed_exception", "node_disconnected_exception", "node_not_connected_exception"];

/// Overload, or a node or a shard that is away.
fn is_passing(status: u16, error: impl FnOnce() -> Option<Value>) -> bool {
    let is_leaving = |error: Value| LEAVING.iter().any(|kind| error["type"] == *kind);
    matches!(status, 408 | 429 | 502..=504) || (status == 500 && error().is_some_and(is_leaving))
}

impl Server for Cluster {
    fn send(
        &mut self,
        bulk: &Bulk,
        items: Range<usize>,
        refused: &SharedCounter,
    ) -> Result<Option<Again>> {
        let reply = match self.http.send(
            Method::POST,
            PATH,
            &[("content-type", "application/x-ndjson")],
            bulk.items(items.clone()),
        ) {
            Ok(reply) => reply,
            Err(error) if error.to_string().contains("invalid peer certificate") => {
                return Err(error.into());
            }
            Err(error) => return Ok(Again::all(bulk, items, error)),
        };
        let error = || serde_json::from_slice::<Value>(&reply.body).ok()?.get("error").cloned();
        let outcomes = match reply.status.as_u16() {
            status if is_passing(status, error) => {
                return Ok(Again::all(
                    bulk,
                    items,
                    format_args!("the server answered {}", reply.status),
                ));
            }
            413 if items.len() > 1 => {
                let middle = items.start.midpoint(items.end);
                let Some(Again(mut rest, why)) = self.send(bulk, items.start..middle, refused)?
                else {
                    return self.send(bulk, middle..items.end, refused);
                };
                (middle..items.end).for_each(|item| rest.push(bulk.items(item..item + 1)));
                return Ok(Some(Again(rest, why)));
            }
            413 => vec![Outcome {
                status: 413,
                error: serde_json::json!({"type": "too_large", "reason": "it is longer than a request may be"}),
            }],
            _ => {
                let outcomes: Outcomes =
                    serde_json::from_slice(&reply.into_success()?).map_err(|error| {
                        format!(
                            "{} does not answer as Elasticsearch does: {error}",
                            self.http.endpoint.url
                        )
                    })?;
                outcomes.items.into_iter().map(|item| item.index).collect()
            }
        };
        if outcomes.len() != items.len() {
            return Err(format!(
                "the server answered for {} of {} documents",
                outcomes.len(),
                items.len()
            )
            .into());
        }
        self.judge(items.map(|item| bulk.items(item..item + 1)).zip(outcomes), refused)
    }
}

impl Cluster {
    /// A reply of 200 may hold any number of failures.
    fn judge<'a>(
        &self,
        outcomes: impl Iterator<Item = (&'a [u8], Outcome)>,
        refused: &SharedCounter,
    ) -> Result<Option<Again>> {
        let (mut again, mut why, mut repeated) = (Bulk::default(), String::new(), HashSet::new());
        for (item, Outcome { status, error }) in outcomes {
            if status < 300 && repeated.is_empty() {
                continue;
            }
            let (action, document) =
                str::from_utf8(item)?.trim_end().split_once('\n').unwrap_or_default();
            let [kind, reason] =
                ["type", "reason"].map(|field| error[field].as_str().unwrap_or_default());
            let is_repeated = match status {
                // A later version of a document must not be overwritten by an earlier one that is sent again.
                ..300 => self.has_ids && repeated.contains(action),
                _ if is_passing(status, || Some(error.clone()))
                    || (self.handler)(&FailedDocument {
                        action,
                        document,
                        status,
                        kind,
                        reason,
                    })? == OnFailure::Retry =>
                {
                    why = format!("{status} {kind}: {reason}");
                    true
                }
                _ => {
                    refused.inc();
                    false
                }
            };
            if is_repeated {
                repeated.insert(action);
                again.push(item);
            }
        }
        Ok((again.len() > 0).then_some(Again(again, why)))
    }
}
