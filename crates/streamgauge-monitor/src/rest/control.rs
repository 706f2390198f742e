//! The calls that change a job: cancel, savepoint and stop.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use hyper::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::{check_id, throwable};
use crate::AfterSavepoint;
use crate::http::{Hold, LINGER, Refusal, Reply, Request, random_hex};
use crate::settings::SAVEPOINT_FOLDER;
use crate::watch::Watch;

const MOST_AT_ONCE: usize = 8;
const MOST_REMEMBERED: usize = 256;

pub(crate) struct Control {
    default_folder: Option<String>,
    /// `None` once the job has ended.
    hold: Mutex<Option<Hold>>,
    /// Oldest first.
    operations: Arc<Mutex<VecDeque<Operation>>>,
}

/// A savepoint that a client has asked for.
struct Operation {
    id: String,
    /// With the time at which it came.
    outcome: Option<(Result<String, String>, Instant)>,
    /// Until the client has been told the outcome.
    hold: Option<Hold>,
}

/// Flink spells the folder one way for a savepoint, and another for a stop.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Order {
    #[serde(alias = "target-directory")]
    target_directory: Option<String>,
    #[serde(rename = "cancel-job")]
    cancel_job: Option<bool>,
    drain: Option<bool>,
    trigger_id: Option<String>,
    /// All savepoints have the one format.
    #[serde(rename = "formatType")]
    _format: Option<String>,
}

fn check_running(watch: &Watch) -> Result<(), Refusal> {
    let has_ended = watch.job.status().state.has_ended();
    if has_ended { Err(Refusal(StatusCode::CONFLICT, "the job has ended".into())) } else { Ok(()) }
}

impl Control {
    pub(crate) fn new(default_folder: Option<String>, hold: Hold) -> Self {
        Self { default_folder, hold: Some(hold).into(), operations: Arc::default() }
    }

    /// Leaves only the holds of clients that may still be waiting for an answer.
    pub(crate) fn close(&self) {
        self.hold.lock().take();
        let is_stale = |operation: &Operation| {
            operation.outcome.as_ref().is_some_and(|(_, at)| at.elapsed() > LINGER)
        };
        self.operations.lock().retain(|operation| !is_stale(operation));
    }

    pub(super) fn cancel(&self, watch: &Watch, request: &Request) -> Result<Reply, Refusal> {
        if let Some(mode) =
            request.parameter("mode").filter(|mode| !mode.eq_ignore_ascii_case("cancel"))
        {
            let status = if mode == "stop" {
                StatusCode::PERMANENT_REDIRECT
            } else {
                StatusCode::BAD_REQUEST
            };
            return Err(Refusal(
                status,
                "the only mode is cancel; to stop a job, POST to its path /stop".into(),
            ));
        }
        let hold = self.hold.lock().clone();
        check_running(watch)?;
        tracing::info!("cancelling, as a REST call asks");
        watch.job.cancel();
        Ok(Reply::json(&json!({})).with_status(StatusCode::ACCEPTED).holding(hold))
    }

    pub(super) fn savepoint(
        &self,
        watch: &Arc<Watch>,
        request: &Request,
        stops: bool,
    ) -> Result<Reply, Refusal> {
        let body = if request.body.is_empty() { &b"{}"[..] } else { &request.body };
        let order: Order = serde_json::from_slice(body).map_err(Refusal::bad)?;
        let folder = order.target_directory.filter(|folder| !folder.trim().is_empty());
        let folder = folder.or(self.default_folder.clone()).ok_or_else(|| {
            Refusal::bad(format_args!(
                "name a folder for the savepoint, or start the job with {}",
                SAVEPOINT_FOLDER[0]
            ))
        })?;
        let after = match (stops, order.drain) {
            (false, _) => AfterSavepoint::Continue,
            (true, Some(true)) => AfterSavepoint::Finish,
            (true, _) => AfterSavepoint::Suspend,
        };
        let busy = |error| Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("{error}"));
        let id = order.trigger_id.map_or_else(
            || random_hex().map_err(busy),
            |id| check_id("trigger", &id).map(|()| id),
        )?;
        let accepted = Reply::json(&json!({"request-id": id})).with_status(StatusCode::ACCEPTED);

        let mut operations = self.operations.lock();
        // A client that got no reply asks again under the same id.
        if operations.iter().any(|operation| operation.id == id) {
            return Ok(accepted);
        }
        check_running(watch)?;
        if operations.iter().filter(|operation| operation.outcome.is_none()).count() >= MOST_AT_ONCE
        {
            return Err(Refusal(
                StatusCode::TOO_MANY_REQUESTS,
                format!("{MOST_AT_ONCE} savepoints are waiting already"),
            ));
        }
        let (watch, theirs, their_id) =
            (Arc::clone(watch), Arc::clone(&self.operations), id.clone());
        let work = move || {
            let outcome = watch.job.savepoint(&folder, after);
            if outcome.is_ok() && order.cancel_job == Some(true) {
                watch.job.cancel();
            }
            if let Some(operation) =
                theirs.lock().iter_mut().find(|operation| operation.id == their_id)
            {
                operation.outcome = Some((outcome, Instant::now()));
            }
        };
        std::thread::Builder::new().name("savepoint".into()).spawn(work).map_err(busy)?;
        operations.push_back(Operation { id, outcome: None, hold: self.hold.lock().clone() });
        if operations.len() > MOST_REMEMBERED
            && let Some(oldest) =
                operations.iter().position(|operation| operation.outcome.is_some())
        {
            operations.remove(oldest);
        }
        Ok(accepted)
    }

    pub(super) fn progress(&self, id: &str) -> Result<Reply, Refusal> {
        let mut operations = self.operations.lock();
        let operation = operations.iter_mut().find(|operation| operation.id == id);
        let operation =
            operation.ok_or_else(|| Refusal::not_found(format_args!("savepoint request {id}")))?;
        let outcome = match &operation.outcome {
            None => {
                return Ok(Reply::json(
                    &json!({"status": {"id": "IN_PROGRESS"}, "operation": null}),
                ));
            }
            Some((Ok(path), _)) => json!({"location": path}),
            Some((Err(why), _)) => json!({"failure-cause": throwable::cause(why)}),
        };
        Ok(Reply::json(&json!({"status": {"id": "COMPLETED"}, "operation": outcome}))
            .holding(operation.hold.take()))
    }
}
