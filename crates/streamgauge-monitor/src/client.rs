//! A client for the REST API of a job, or of a Flink cluster.

use std::net::ToSocketAddrs;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use streamgauge_metrics::net::{Endpoint, Http, Method, Reply, StatusCode};

use crate::http::token_file;
use crate::settings::DEFAULT_PORT;
use crate::{AfterSavepoint, Diagnosis, flink, pages};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_REPLY: usize = 256 << 20;
const SETTLING: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);

/// Why a call failed.
pub type ClientError = Box<dyn std::error::Error + Send + Sync>;

/// Calls one server.
pub struct Client {
    http: Http,
    authorization: Option<String>,
}

/// A job, as `flink list` shows it.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct JobSummary {
    /// 32 hexadecimal digits.
    #[serde(rename = "jid")]
    pub id: String,
    /// As its user gave it.
    pub name: String,
    /// Such as `RUNNING`.
    pub state: String,
    /// In milliseconds since the epoch.
    #[serde(rename = "start-time")]
    pub started_ms: i64,
}

impl Client {
    /// `url` may also be `host:port`, a host with port 8081, or a port of this machine. Without a
    /// `token` it uses the one that the job made up, if that is this user's job on this machine.
    pub fn new(url: &str, token: Option<String>) -> Result<Self, ClientError> {
        // It may be that of any page. Flink's have their route after a `#`.
        let url = url.split(['#', '?']).next().unwrap_or_default().trim();
        let page = url
            .rsplit_once('/')
            .filter(|(base, page)| !base.ends_with('/') && pages::is_page(&[page]));
        let url = page.map_or(url, |(base, _)| base);
        let url = match url {
            _ if url.contains("://") => url.into(),
            _ if url.parse::<u16>().is_ok() => format!("http://localhost:{url}"),
            _ if url.contains([':', '/']) => format!("http://{url}"),
            _ => format!("http://{url}:{DEFAULT_PORT}"),
        };
        let endpoint = Endpoint::at(&url)?;
        let token = token
            .or_else(|| endpoint.authority().to_socket_addrs().ok()?.find_map(token_file::find));
        Ok(Self {
            http: Http::new(endpoint, CONNECT_TIMEOUT, TIMEOUT).taking(LONGEST_REPLY),
            authorization: token.map(|token| format!("Bearer {}", token.trim())),
        })
    }

    fn send(&self, method: Method, path: &str, body: &str) -> Result<Reply, ClientError> {
        let authorization = self.authorization.as_deref().map(|value| ("authorization", value));
        let headers =
            Vec::from_iter(authorization.into_iter().chain([("content-type", "application/json")]));
        self.http.send(method, path, &headers, body.as_bytes())
    }

    fn success(&self, reply: Reply) -> Result<Vec<u8>, ClientError> {
        let said = serde_json::from_slice::<Value>(if reply.status.is_success() {
            b""
        } else {
            &reply.body
        });
        // Flink's errors go on with a stack trace.
        match said.as_ref().ok().and_then(|said| said["errors"][0].as_str()?.lines().next()) {
            Some(_) if reply.status == StatusCode::UNAUTHORIZED => {
                let how = if self.authorization.is_some() {
                    "refuses the token"
                } else {
                    "needs its token"
                };
                Err(format!(
                    "the job at {} {how}; give it in STREAMGAUGE_TOKEN",
                    self.http.endpoint.url
                )
                .into())
            }
            Some(why) => Err(why.into()),
            None => reply.into_success(),
        }
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &str,
    ) -> Result<T, ClientError> {
        let url = &self.http.endpoint.url;
        serde_json::from_slice(&self.success(self.send(method, path, body)?)?).map_err(|error| {
            format!("{url}{path} does not answer as Flink's REST API does: {error}").into()
        })
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ClientError> {
        self.call(Method::GET, path, "")
    }

    /// The server's jobs. Ours has one.
    pub fn jobs(&self) -> Result<Vec<JobSummary>, ClientError> {
        #[derive(Deserialize)]
        struct Overview {
            jobs: Vec<JobSummary>,
        }
        Ok(self.get::<Overview>("/v1/jobs/overview")?.jobs)
    }

    /// The job with this id or name, or else the only one that has not ended.
    pub fn job(&self, wanted: Option<&str>) -> Result<JobSummary, ClientError> {
        let mut jobs = self.jobs()?;
        jobs.retain(|job| wanted.is_none_or(|wanted| wanted == job.id || wanted == job.name));
        if jobs.len() > 1 {
            jobs.retain(|job| !["FINISHED", "CANCELED", "FAILED"].contains(&job.state.as_str()));
        }
        match (&jobs[..], wanted) {
            ([job], _) => Ok(job.clone()),
            ([], Some(wanted)) => Err(format!("there is no running job {wanted:?}").into()),
            ([], None) => Err("there is no running job".into()),
            _ => {
                let names =
                    Vec::from_iter(jobs.iter().map(|job| format!("{} ({:?})", job.id, job.name)));
                Err(format!("choose one of the jobs with --job: {}", names.join(", ")).into())
            }
        }
    }

    /// Has a job cancelled, without waiting for its end.
    pub fn cancel(&self, job: &str) -> Result<(), ClientError> {
        self.call::<Value>(Method::PATCH, &format!("/v1/jobs/{job}?mode=cancel"), "{}").map(drop)
    }

    /// Has a savepoint taken within `folder`, or else the job's default one, and waits for its path.
    pub fn savepoint(
        &self,
        job: &str,
        folder: Option<&str>,
        after: AfterSavepoint,
    ) -> Result<String, ClientError> {
        let (call, body) = match after {
            AfterSavepoint::Continue => {
                ("savepoints", json!({"target-directory": folder, "cancel-job": false}))
            }
            _ => (
                "stop",
                json!({"targetDirectory": folder, "drain": after == AfterSavepoint::Finish}),
            ),
        };
        let accepted: Value =
            self.call(Method::POST, &format!("/v1/jobs/{job}/{call}"), &body.to_string())?;
        let request = accepted["request-id"].as_str().ok_or("the server named no request")?;
        loop {
            let progress: Value = self.get(&format!("/v1/jobs/{job}/savepoints/{request}"))?;
            if progress["status"]["id"] != "IN_PROGRESS" {
                let cause = progress["operation"]["failure-cause"]["stack-trace"].as_str();
                let cause =
                    cause.and_then(|trace| trace.lines().next()).unwrap_or("no reason was given");
                let path = progress["operation"]["location"].as_str().map(String::from);
                return path.ok_or_else(|| format!("the savepoint failed: {cause}").into());
            }
            std::thread::sleep(POLL);
        }
    }

    /// Waits until the job can be judged: up to 10 s after one of ours has started, and 20 to 30 s
    /// for one of Flink's.
    pub fn diagnose(&self, job: &str) -> Result<Diagnosis, ClientError> {
        let began = Instant::now();
        loop {
            match self.send(Method::GET, "/streamgauge/v1/diagnosis", "")? {
                reply if reply.status == StatusCode::NOT_FOUND => return flink::examine(self, job),
                reply
                    if reply.status == StatusCode::SERVICE_UNAVAILABLE
                        && began.elapsed() < SETTLING =>
                {
                    std::thread::sleep(5 * POLL)
                }
                reply => return Ok(serde_json::from_slice(&self.success(reply)?)?),
            }
        }
    }

    /// The job's pages, as one HTML document.
    pub fn report(&self) -> Result<Vec<u8>, ClientError> {
        match self.send(Method::GET, "/streamgauge/v1/report", "")? {
            reply if reply.status == StatusCode::NOT_FOUND => Err(format!(
                "{} is not a Streamgauge job, so it has no report",
                self.http.endpoint.url
            )
            .into()),
            reply => self.success(reply),
        }
    }
}
