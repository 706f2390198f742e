//! How long the web pages of a large job take, and what it costs to have them open.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use streamgauge::JobHandle;
use streamgauge::connectors::{SourceOutput, SourceStatus};
use streamgauge::prelude::*;

const OPERATORS: usize = 50;
const CHAIN: usize = 5;
const PARALLELISM: usize = 16;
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
        Ok(self.agent.get(format!("{}/{path}", self.url)).call()?.body_mut().read_to_string()?)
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

/// Each figure is that of the slowest page, once the job has `age` of history.
pub fn measure(env: Environment, age: Duration) -> Result<Value> {
    env.set_parallelism(PARALLELISM).set_latency_tracking_interval(Duration::from_secs(1));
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
    let (mut slowest_first, mut slowest) = (0.0_f64, (0.0, String::new()));
    for page in site.pages()? {
        let fetch = |_| {
            std::thread::sleep(Duration::from_millis(70));
            let began = Instant::now();
            site.get(&page).map(|_| began.elapsed().as_secs_f64() * 1e3)
        };
        let mut millis = (0..TIMED_FETCHES).map(fetch).collect::<Result<Vec<_>>>()?;
        slowest_first = slowest_first.max(millis[0]);
        millis.sort_by(f64::total_cmp);
        if millis[TIMED_FETCHES / 2] > slowest.0 {
            slowest = (millis[TIMED_FETCHES / 2], page);
        }
    }
    Ok(json!({
        "workload": "pages",
        "parallelism": PARALLELISM,
        "series": job.metrics().metrics.len(),
        "page_ms": slowest.0,
        "page": slowest.1,
        "first_page_ms": slowest_first,
        "peak_rss_mb": crate::resources::peak_rss_mb(),
    }))
}
