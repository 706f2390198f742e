//! What a job costs while it has nothing to do, and while it cannot get rid of its output.

use std::sync::mpsc;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use streamgauge::metrics::Config;
use streamgauge::metrics::reporters::Prometheus;
use streamgauge::prelude::*;

use crate::event::Event;
use crate::run::{Run, clocks};
use crate::workloads;

const WATCHED: Duration = Duration::from_secs(10);

pub fn peak_rss_mb() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(kilobytes.trim().parse::<u64>().ok()? / 1024)
}

/// Takes a reading once the job has settled, and another some time later.
fn watch<T>(
    env: Environment,
    config: &Config,
    settling: Duration,
    read: fn() -> T,
) -> Result<(T, T)> {
    env.configure(config).add_reporter("prom", Prometheus::on("127.0.0.1:0"));
    let job = env.execute_detached("bench")?;
    let [early, late] = [settling, WATCHED].map(|pause| {
        sleep(pause);
        read()
    });
    job.cancel();
    job.wait()?;
    Ok((early, late))
}

pub fn idle(config: &Config, settling: Duration) -> Result<Value> {
    let (env, (_silent, events)) = (Environment::new(), mpsc::channel::<Event<String>>());
    let watermarks = Watermarks::monotonous().with_idleness(Duration::from_secs(1));
    let events =
        env.from_blocking_iter(events).assign_timestamps(|event| event.event_time, watermarks);
    let windows = events.key_by(|event| event.user_id).window(Tumbling::event_time(WATCHED));
    windows.aggregate(LongCounter::default, |event| event.amount).for_each(drop);
    let (early, late) = watch(env, config, settling, clocks)?;
    let share = (late.1 - early.1).div_duration_f64(late.0 - early.0);
    Ok(json!({"workload": "idle", "core_percent": 100.0 * share, "peak_rss_mb": peak_rss_mb()}))
}

pub fn slow_sink(config: &Config, settling: Duration) -> Result<Value> {
    let env = Environment::new();
    let events = workloads::events::<String>(&env, &Run::default(), u64::MAX);
    events.rebalance().for_each(|_| sleep(Duration::from_micros(100))).slot_sharing_group("slow");
    let (early, late) = watch(env, config, settling, peak_rss_mb)?;
    let growth = late.zip(early).map(|(late, early)| late - early);
    Ok(json!({"workload": "slow-sink", "peak_rss_mb": late, "growth_mb": growth}))
}
