//! How long the web pages and REST calls of a large job take, and what it costs to have them open.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use streamgauge::JobHandle;
use streamgauge::connectors::{SourceOutput, SourceStatus};
use streamgauge::prelude::*;

use crate::run::median;

const OPERATORS: usize = 50;
const CHAIN: usize = 5;
const TIMED_FETCHES: usize = 7;
/// As often as a page's script asks.
const REFRESH: Duration = Duration::from_secs(2);

struct Site {
    agent: ureq::Agent,
    url: String,
}

impl Site {
    fn of(job: &JobHandle) -> Result<Self> {
        let agent = ureq::Agent::config_builder().proxy(None).build().into();
        Ok(Self {
            agent,
            url: format!("http://{}", job.web_address().ok_or("the job serves no pages")?),
        })
    }

    fn get(&self, path: &str) -> Result<String> {
        let reply = self.agent.get(format!("{}/{path}", self.url)).call()?;
        Ok(std::io::read_to_string(reply.into_body().into_reader())?)
    }

    /// One of each kind.
    fn pages(&self) -> Result<[String; 10]> {
        let operators: Value = serde_json::from_str(&self.get("streamgauge/v1/operators")?)?;
        let id = operators["operators"][1]["id"].as_str().ok_or("the job has one operator")?;
        let (operator, its_metrics) = (format!("operator?id={id}"), format!("metrics?id={id}"));
        let found = "metrics?q=records-in";
        let pages = [
            "",
            &operator,
            &its_metrics,
            "metrics",
            found,
            "latency",
            "accumulators",
            "checkpoints",
            "failures",
            "configuration",
        ];
        Ok(pages.map(String::from))
    }

    /// Those whose answers grow with the job.
    fn calls(&self) -> Result<Vec<String>> {
        let id = |path: &str, pointer| -> Result<String> {
            let answer: Value = serde_json::from_str(&self.get(path)?)?;
            Ok(answer.pointer(pointer).and_then(Value::as_str).ok_or("an id is missing")?.into())
        };
        let job = format!("jobs/{}", id("jobs", "/jobs/0/id")?);
        let task = format!("{job}/vertices/{}", id(&job, "/vertices/1/id")?);
        let of_job = ["", "/plan", "/accumulators", "/checkpoints"].map(|call| job.clone() + call);
        let of_task = ["", "/backpressure", "/watermarks", "/metrics", "/subtasks/metrics"]
            .map(|call| task.clone() + call);
        let own =
            ["diagnosis", "operators", "metrics"].map(|call| format!("streamgauge/v1/{call}"));
        Ok([&of_job[..], &of_task, &own].concat())
    }

    /// The path with the longest median, that median, and the longest first fetch, in milliseconds.
    fn slowest(&self, paths: &[String]) -> Result<(String, f64, f64)> {
        let (mut slowest, mut longest, mut first) = ("", 0.0, 0.0_f64);
        for path in paths {
            let fetch = |_| {
                std::thread::sleep(Duration::from_millis(70));
                let began = Instant::now();
                self.get(path).map(|_| began.elapsed().as_secs_f64() * 1e3)
            };
            let mut millis = (0..TIMED_FETCHES).map(fetch).collect::<Result<Vec<_>>>()?;
            first = first.max(millis[0]);
            if let Some(longer) = median(&mut millis).filter(|&usual| usual > longest) {
                (slowest, longest) = (path, longer);
            }
        }
        Ok((slowest.into(), longest, first))
    }
}

/// Until the job ends, fetches `count` pages as a browser's tabs would.
pub fn keep_open(job: &JobHandle, count: u32) -> Result<()> {
    if count > 0 {
        let site = Site::of(job)?;
        for (page, due) in
            site.pages()?.iter().cycle().zip(std::iter::successors(Some(Instant::now()), |due| {
                Some(*due + REFRESH / count)
            }))
        {
            if job.wait_timeout(due.saturating_duration_since(Instant::now())) {
                break;
            }
            site.get(page)?;
        }
    }
    Ok(())
}

/// Some records every few milliseconds, so that every series moves.
struct Trickle(u64);

impl streamgauge::connectors::SourceReader for Trickle {
    type Out = u64;

    fn read(&mut self, out: &mut SourceOutput<'_, u64>) -> Result<SourceStatus> {
        let mut numbers = self.0..self.0 + 1000;
        out.fill_from(&mut numbers);
        self.0 = numbers.start;
        Ok(SourceStatus::PendingFor(Duration::from_millis(50)))
    }
}

/// Each figure is that of the slowest page or call, once the job has `age` of history.
pub fn measure(env: Environment, age: Duration) -> Result<Value> {
    env.set_latency_tracking_interval(Duration::from_secs(1));
    let step = |stream: DataStream<u64>, index: usize| match index % CHAIN {
        0 => stream
            .key_by(|n| n % 1000)
            .rich_map(|_| Ok(|n, _: &mut KeyedContext<'_, u64>| Ok(n + 1))),
        _ => stream.map(|n| n + 1),
    };
    (1..OPERATORS - 1)
        .fold(env.add_source(|_: &mut RuntimeContext| Ok(Trickle(0))).rebalance(), step)
        .for_each(drop);
    let job = env.execute_detached("pages")?;
    job.wait_timeout(age);

    let site = Site::of(&job)?;
    let (page, page_ms, first_page_ms) = site.slowest(&site.pages()?)?;
    let (call, call_ms, _) = site.slowest(&site.calls()?)?;
    Ok(json!({
        "workload": "pages",
        "series": job.metrics().metrics.len(),
        "ms": {"pages": page_ms, "REST": call_ms},
        "slowest": [page, call],
        "first_page_ms": first_page_ms,
        "peak_rss_mb": crate::resources::peak_rss_mb(),
    }))
}
