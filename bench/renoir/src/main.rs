//! The four main workloads on Renoir, with the options and the line of JSON of `streamgauge-bench`.
//!
//! Renoir keeps no metrics and no accumulators, so these jobs count in plain fields.

#[allow(dead_code, reason = "the other side writes the input")]
#[path = "../../src/event.rs"]
mod event;
#[path = "../../src/sensor.rs"]
mod sensor;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use renoir::prelude::*;
use serde_json::json;

use crate::event::LiteralEvent as Event;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const WINDOW_MS: i64 = 10_000;

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    Alert,
    Window,
    Metrics,
    Sensor,
}

#[derive(Parser)]
struct Options {
    workload: Workload,
    #[arg(long, default_value_t = 10_000_000)]
    events: u64,
    #[arg(long, default_value_t = 1)]
    parallelism: u64,
    #[arg(long, required_if_eq("workload", "sensor"))]
    input: Option<PathBuf>,
    /// Records in a batch
    #[arg(long, default_value_t = 4096)]
    batch: usize,
}

static TOTALS: Mutex<BTreeMap<&str, i64>> = Mutex::new(BTreeMap::new());

/// Each replica of an operator has a clone, which hands in its sums when it is dropped.
#[derive(Clone)]
struct Tally<const N: usize>([&'static str; N], [i64; N]);

impl<const N: usize> Tally<N> {
    fn of(names: [&'static str; N]) -> Self {
        Self(names, [0; N])
    }

    fn add(&mut self, amounts: [i64; N]) {
        self.1.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount);
    }
}

impl<const N: usize> Drop for Tally<N> {
    fn drop(&mut self) {
        let mut totals = TOTALS.lock().expect("no holder panics");
        self.0
            .into_iter()
            .zip(self.1)
            .for_each(|(name, sum)| *totals.entry(name).or_default() += sum);
    }
}

fn build(context: &StreamContext, options: &Options) {
    let (count, batches) = (options.events, BatchMode::fixed(options.batch));
    let share =
        move |replica, replicas| (replica..count).step_by(replicas as usize).map(Event::number);
    let events = || context.stream_par_iter(share).batch_mode(batches);
    match options.workload {
        Workload::Alert => {
            // Each key has a clone of the closure, and so of these.
            let (mut total, mut errors, mut last_check) = (0, 0, None);
            let mut tally = Tally::of(["records", "errors", "evaluations"]);
            let judged =
                events().group_by(|event| event.user_id).rich_map(move |(_, event): (_, Event)| {
                    let is_error = event.kind == "error";
                    (total, errors) = (total + 1, errors + i64::from(is_error));
                    last_check.get_or_insert(event.event_time);
                    if total < 50 {
                        return (is_error, None);
                    }
                    let percent = errors * 100 / total;
                    (total, errors, last_check) = (0, 0, Some(event.event_time));
                    (is_error, Some(percent))
                });
            judged.for_each(move |(_, (is_error, percent))| {
                tally.add([1, is_error.into(), percent.is_some().into()])
            });
        }
        Workload::Window => {
            // A window begins with its key's first time, so times are rounded to give aligned ones.
            let start = |event: &Event| event.event_time / WINDOW_MS * WINDOW_MS;
            let (mut latest, mut tally) = (0, Tally::of(["windows", "count", "sum"]));
            events()
                .add_timestamps(start, move |_, &time| {
                    (std::mem::replace(&mut latest, time) < time).then_some(time)
                })
                .map(|event| Event { amount: event.amount * 2, ..event })
                .group_by(|event| event.user_id)
                .window(EventTimeWindow::tumbling(WINDOW_MS))
                .fold((0, 0), |totals: &mut (i64, i64), event| {
                    *totals = (totals.0 + 1, totals.1 + event.amount)
                })
                .for_each(move |(_, (count, sum))| tally.add([1, count, sum]));
        }
        Workload::Metrics => {
            let (mut seen, mut last, mut tally) = (0, vec![0; 1000], Tally::of(["count", "sum"]));
            events()
                .inspect(move |event| {
                    last[seen % 1000] = event.amount;
                    seen += 1;
                })
                .filter(|event| event.kind != "view")
                .for_each(move |event| tally.add([1, event.amount]));
        }
        Workload::Sensor => {
            let mut tally = Tally::of(["all", "normal", "exception", "chars"]);
            context
                .stream_file(options.input.clone().unwrap_or_default())
                .map(|line| sensor::classify(line.trim_end()).expect("the input is sound"))
                .for_each(move |(is_high, verdict)| {
                    tally.add([1, (!is_high).into(), is_high.into(), verdict.len() as i64])
                });
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    let run = || {
        TOTALS.lock().expect("no holder panics").clear();
        let context = StreamContext::new(RuntimeConfig::local(options.parallelism)?);
        build(&context, &options);
        let began = Instant::now();
        context.execute_blocking();
        Ok::<_, Box<dyn std::error::Error>>(began.elapsed().as_secs_f64())
    };
    // As on the other sides, the second run counts.
    let seconds = run().and_then(|_| run())?;
    let (check, speed) = (TOTALS.lock()?.clone(), options.events as f64 / seconds);
    println!(
        "{}",
        json!({"events": options.events, "seconds": seconds, "events_per_s": speed, "check": check})
    );
    Ok(())
}
