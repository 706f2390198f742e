//! The web pages and the REST API.

mod against_flink;
pub mod browser;
mod pages;
mod rest;
mod safety;

use std::time::Duration;

pub use rest::assert_fits_openapi;
use serde_json::Value;
use streamgauge::JobHandle;
use streamgauge::prelude::*;
use tempfile::TempDir;

use crate::checkpoints::{Tap, checkpointed, metric};
use crate::support::until;

const TOKEN: &str = "open-sesame";
const NAME: &str = "<img src=x onerror=alert(1)> 订单 & \"co\"";
const COUNT: &str = "</script><b>计数";
const SECRET: &str = "hunter2";
const KEPT: AccumulatorKey<LongCounter> = AccumulatorKey::new("kept <i>");

/// A job with its server.
pub struct Served {
    pub job: JobHandle,
    pub url: String,
}

impl Served {
    pub fn start(env: Environment, name: &str) -> Self {
        env.set("rest.port", 0).set("rest.token", TOKEN);
        let job = env.execute_detached(name).unwrap();
        Self { url: format!("http://{}", job.web_address().unwrap()), job }
    }

    fn call(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> ureq::http::Response<String> {
        let config =
            ureq::Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let reply = ureq::Agent::from(config.build()).run(request.body(body).unwrap()).unwrap();
        reply.map(|mut body| body.read_to_string().unwrap())
    }

    pub fn status(&self, path: &str) -> u16 {
        self.call("GET", path, &[], "").status().as_u16()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let reply = self.call("GET", path, &[], "");
        assert_eq!(reply.status(), 200, "{path}: {}", reply.body());
        serde_json::from_str(reply.body()).unwrap()
    }

    /// With the token. Gives the status and the body.
    fn change(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let reply = self.call(
            method,
            path,
            &[("Authorization", &format!("Bearer {TOKEN}"))],
            &body.to_string(),
        );
        (reply.status().as_u16(), serde_json::from_str(reply.body()).unwrap())
    }

    fn id(&self) -> String {
        self.get("/jobs")["jobs"][0]["id"].as_str().unwrap().into()
    }

    fn job_path(&self) -> String {
        format!("/v1/jobs/{}", self.id())
    }

    fn vertex_path(&self, index: usize) -> String {
        let job = self.job_path();
        format!("{job}/vertices/{}", self.get(&job)["vertices"][index]["id"].as_str().unwrap())
    }
}

/// A job that has failed once, and then read 1,000 numbers and counted the 500 even ones at
/// parallelism 2. It has checkpoints, markers and a reporter with no server, and waits for more.
struct Known {
    served: Served,
    tap: Tap,
    folder: TempDir,
}

impl Known {
    fn start(settings: &[(&str, &str)]) -> Self {
        let (tap, folder) = (Tap::until(1000, u64::MAX), TempDir::new().unwrap());
        let env = checkpointed(2, folder.path().join("checkpoints"));
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        env.set_latency_tracking_interval(Duration::from_millis(20))
            .set("execution.checkpointing.interval", "200 ms")
            .set("metrics.reporter.push.type", "pushgateway")
            .set("metrics.reporter.push.hostUrl", format!("http://{closed}"))
            .set("metrics.reporter.push.username", "me")
            .set("metrics.reporter.push.password", SECRET)
            .set("metrics.reporter.push.interval", "200 ms");
        settings.iter().fold(&env, |env, (key, value)| env.set(key, value));
        let has_failed = std::sync::atomic::AtomicBool::new(false);
        tap.stream(&env)
            .name("Numbers")
            .filter(move |n| {
                assert!(has_failed.swap(true, std::sync::atomic::Ordering::SeqCst), "<u>boom</u>");
                n % 2 == 0
            })
            .assign_timestamps(|&n| n as i64 * 1000, Watermarks::bounded(Duration::ZERO))
            .key_by(|n| n % 100)
            .rich_map(|ctx| {
                let kept = ctx.add_accumulator(KEPT)?;
                Ok(move |n: u64, _: &mut KeyedContext<'_, u64>| {
                    kept.add(1);
                    Ok(n)
                })
            })
            .name(COUNT)
            .for_each(drop)
            .name("out");
        let served = Served::start(env, NAME);
        until(|| {
            served.job.accumulator(KEPT) == Ok(500)
                && metric(&served.job, "numberOfCompletedCheckpoints") > 1.0
        });
        Self { served, tap, folder }
    }
}
