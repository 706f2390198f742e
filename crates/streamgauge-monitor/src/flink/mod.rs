//! Diagnoses a job of a Flink cluster, by gathering the facts for our rules from its REST API.
//!
//! Flink fetches metrics only when it is asked for some, and then at most every 10 s. So its first
//! reply is empty or old, and a reply is new only once the job's `uptime` has changed.

mod metrics;
mod shape;

use std::time::{Duration, Instant};

use serde_json::Value;

use self::metrics::Wanted;
use crate::diagnosis::{Facts, Names, diagnose};
use crate::history::History;
use crate::plan::Plan;
use crate::{Client, ClientError, Diagnosis};

/// Three of Flink's readings.
const WINDOW_MS: u64 = 19_000;
const POLL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(90);

const LIMITS: [&str; 5] = [
    "Flink times whole chains, so it cannot show which operator of one is slow, or whether that computes or waits.",
    "It does not show keys, splits or timers, so skew and stalled watermarks are named by subtask.",
    "It keeps no history, so state growth and pauses are not judged. Nor are reporters.",
    "A source that shows no backlog may be working through a file, where a slow operator is no fault.",
    "It shows compaction only with state.backend.rocksdb.metrics.estimate-pending-compaction-bytes.",
];

/// What has been read of one attempt.
struct Gathered {
    running_since: u64,
    plan: Plan,
    wanted: Wanted,
    history: History,
}

struct Nameless;

impl Names for Nameless {}

pub(crate) fn examine(client: &Client, job: &str) -> Result<Diagnosis, ClientError> {
    let (path, began) = (&format!("/v1/jobs/{job}"), Instant::now());
    let uptime = || -> Result<Option<u64>, ClientError> {
        let reply: Value = client.get(&format!("{path}/metrics?get=uptime"))?;
        Ok(reply[0]["value"].as_str().and_then(|millis| millis.parse().ok()))
    };
    let (mut seen, mut gathered) = (uptime()?, None::<Gathered>);
    loop {
        let details: Value = client.get(path)?;
        let now_ms = details["now"].as_u64().ok_or("the job's details have no time")?;
        let running_since = details["timestamps"]["RUNNING"].as_u64().unwrap_or(now_ms);
        let state = details["state"].as_str().unwrap_or_default();
        if ["FINISHED", "FAILED", "CANCELED"].contains(&state) {
            return Err(format!("the job is {state}").into());
        }
        gathered = gathered.filter(|gathered| gathered.running_since == running_since);

        let latest = uptime()?;
        if let Some(uptime) = latest.filter(|&uptime| Some(uptime) != seen && uptime > 0) {
            // The task managers' replies come a moment after the job manager's.
            std::thread::sleep(POLL);
            let at_ms = running_since + uptime;
            if gathered.is_none() {
                gathered = metrics::list(client, path, &details)?.map(|ids| {
                    let plan = shape::plan(client, path, &details, &ids);
                    Gathered {
                        running_since,
                        wanted: Wanted::among(&plan, &ids),
                        plan,
                        history: History::new(at_ms - 1),
                    }
                });
            }
            if let Some(Gathered { plan, wanted, history, .. }) = &mut gathered {
                wanted.record(client, path, plan, at_ms, history)?;
            }
        }
        seen = latest;

        // Until there are enough metrics, only a loop of restarts can be seen.
        let enough = gathered
            .as_ref()
            .filter(|gathered| gathered.history.time_since_restart_ms() >= WINDOW_MS);
        let bare = (shape::graph(&details, &[]), History::new(now_ms));
        let (plan, history) =
            enough.map_or((&bare.0, &bare.1), |enough| (&enough.plan, &enough.history));
        let status = shape::status(client, path, &details, plan)?;
        let facts =
            Facts { plan, status: &status, history, names: &Nameless, window_ms: WINDOW_MS };
        if let Some(findings) = diagnose(&facts) {
            let mut limits = Vec::from(LIMITS.map(String::from));
            limits.extend(metrics::blind_spots(plan, history).filter(|_| enough.is_some()));
            return Ok(Diagnosis { findings, limits });
        }
        if began.elapsed() > PATIENCE {
            return Err(
                format!("the job is {state}, and gave no steady metrics in {PATIENCE:?}").into()
            );
        }
        std::thread::sleep(POLL);
    }
}
