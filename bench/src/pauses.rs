//! How long a keyed operator with very many keys goes without a record.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use serde_json::{Value, json};
use streamgauge::prelude::*;

use crate::event::splitmix64;

/// Records between two looks at the clock.
const STRIDE: u64 = 64;

/// Gives each key a state, and then updates them at random. It times the two phases apart.
pub fn measure(env: Environment, keys: u64, events: u64) -> Result<Value> {
    let longest_us = Arc::<[AtomicU64; 2]>::default();
    let share = move |subtask, subtasks| (subtask as u64..events).step_by(subtasks);
    let key = move |&i: &u64| if i < keys { i } else { splitmix64(i) % keys };
    let longest = Arc::clone(&longest_us);
    env.from_parallel_iter(share).key_by(key).rich_map(move |ctx| {
        let (sum, longest) = (ctx.value_state::<u64>("sum")?, Arc::clone(&longest));
        let (mut seen, mut last) = (0_u64, None);
        Ok(move |i, ctx: &mut KeyedContext<'_, u64>| {
            let sum = sum.or_default(ctx);
            // One source may still be adding keys when another is well past them.
            let is_full = i >= 2 * keys;
            *sum += i;
            seen += 1;
            if seen.is_multiple_of(STRIDE)
                && let Some(before) = last.replace(Instant::now())
            {
                longest[usize::from(is_full)]
                    .fetch_max(before.elapsed().as_micros() as u64, Relaxed);
            }
            Ok(())
        })
    });
    let job = env.execute_detached("pauses")?;
    let result = job.wait()?;
    let figure = |name| result.metrics().named(name).sum();
    let [filling, full] = [0, 1].map(|phase| longest_us[phase].load(Relaxed) as f64 / 1e3);
    Ok(json!({
        "workload": "pauses",
        "checkpoints": figure("numberOfCompletedCheckpoints"),
        "longest_pause_while_filling_ms": filling,
        "longest_pause_ms": full,
        "peak_rss_mb": crate::resources::peak_rss_mb(),
    }))
}
