//! Whole jobs, through the public API.

mod accumulators;
mod alerts;
mod async_map;
mod backpressure;
mod checkpoints;
mod cluster;
mod connectors;
mod diagnosis;
mod examples;
mod failures;
mod files;
mod follow;
mod fuzz;
mod harness;
mod keyed;
mod latency;
mod limits;
mod markers;
mod metrics;
mod models;
mod plans;
mod reporters;
#[path = "../support/mod.rs"]
mod support;
mod time;
mod ttl;
mod two_inputs;
mod web;

use streamgauge::Environment;

fn env(parallelism: usize) -> Environment {
    let env = Environment::new();
    env.set_parallelism(parallelism);
    env
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// The numbers below `count`, dealt out among the subtasks.
fn numbers(env: &Environment, count: u64) -> streamgauge::DataStream<u64> {
    env.from_parallel_iter(move |subtask, subtasks| (subtask as u64..count).step_by(subtasks))
}
