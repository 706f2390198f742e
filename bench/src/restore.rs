//! How long it takes to save many keys, and to start from them.

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use streamgauge::prelude::*;
use streamgauge::{JobHandle, JobState};

const FOUND: AccumulatorKey<LongCounter> = AccumulatorKey::new("found");
const ADDED: AccumulatorKey<LongCounter> = AccumulatorKey::new("added");
const POLL: Duration = Duration::from_millis(1);

/// A job that gives each key a state, and goes on until the sender is dropped.
fn start(env: Environment, keys: u64) -> Result<(JobHandle, mpsc::Sender<u64>)> {
    let (open, more) = mpsc::channel();
    env.from_blocking_iter((0..keys).chain(more)).key_by(|&key| key).rich_map(|ctx| {
        let state = ctx.value_state::<(u64, u64)>("totals")?;
        let (found, added) = (ctx.add_accumulator(FOUND)?, ctx.add_accumulator(ADDED)?);
        Ok(move |key, ctx: &mut KeyedContext<'_, u64>| {
            if state.get(ctx) == Some(&(1, key)) { &found } else { &added }.add(1);
            state.set(ctx, (1, key));
            Ok(())
        })
    });
    Ok((env.execute_detached("restore")?, open))
}

pub fn measure([first, second]: [Environment; 2], keys: u64, folder: &Path) -> Result<Value> {
    let (job, _open) = start(first, keys)?;
    while job.accumulator(ADDED).unwrap_or(0) < keys as i64 && !job.wait_timeout(POLL) {}
    let began = Instant::now();
    let savepoint = job.stop_with_savepoint(folder)?;
    let saving = began.elapsed();
    job.wait()?;

    second.set("execution.state-recovery.path", savepoint);
    let began = Instant::now();
    let (job, _) = start(second, keys)?;
    while job.state() == JobState::Initializing && !job.wait_timeout(POLL) {}
    let restoring = began.elapsed();
    let found = job.wait()?.accumulator(FOUND)?;
    if found != keys as i64 {
        return Err(format!("{found} of {keys} keys were restored").into());
    }
    let [savepoint, restore] = [saving, restoring].map(|took| took.as_secs_f64() * 1e3);
    Ok(json!({"workload": "restore", "ms": {"savepoint": savepoint, "restore": restore}}))
}
