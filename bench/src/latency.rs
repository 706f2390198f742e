//! How long paced events take through a shuffle and a keyed state, measured as
//! `flink/Sources.java` and `flink/Sinks.java` do: from when each was due, so that a source that
//! falls behind counts too.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use streamgauge::connectors::{Source, SourceOutput, SourceReader, SourceStatus};
use streamgauge::prelude::*;

use crate::event::LiteralEvent as Event;
use crate::run::Run;
use crate::workloads::running_count;

/// Event `i` is due `i / rate` seconds into the run. Its event time is that, in nanoseconds.
#[derive(Clone)]
struct Paced {
    next: u64,
    step: u64,
    count: u64,
    rate: u64,
    start: Arc<OnceLock<Instant>>,
    run: Run,
}

impl Source for Paced {
    type Reader = Self;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<Self> {
        self.run.begin();
        Ok(Self {
            next: ctx.subtask_index() as u64,
            step: ctx.parallelism() as u64,
            ..self.clone()
        })
    }

    fn is_parallel(&self) -> bool {
        true
    }
}

impl SourceReader for Paced {
    type Out = Event;

    fn read(&mut self, out: &mut SourceOutput<'_, Event>) -> Result<SourceStatus> {
        let now = self.start.get_or_init(Instant::now).elapsed();
        while self.next < self.count {
            let due = Duration::from_secs_f64(self.next as f64 / self.rate as f64);
            if due > now {
                return Ok(SourceStatus::PendingFor(due - now));
            }
            if out.room() == 0 {
                return Ok(SourceStatus::More);
            }
            out.emit(Event { event_time: due.as_nanos() as i64, ..Event::number(self.next) });
            self.next += self.step;
        }
        Ok(SourceStatus::End)
    }
}

/// One subtask's latencies in microseconds, which join the others' when it is dropped.
struct Samples(Vec<u32>, Arc<Mutex<Vec<u32>>>);

impl Drop for Samples {
    fn drop(&mut self) {
        self.1.lock().append(&mut self.0);
    }
}

pub fn measure(env: Environment, count: u64, rate: u64, skipped: Duration) -> Result<Value> {
    let (run, start) = (Run::default(), Arc::<OnceLock<Instant>>::default());
    let all = Arc::<Mutex<Vec<u32>>>::default();
    let source =
        Paced { next: 0, step: 1, count, rate, start: Arc::clone(&start), run: run.clone() };
    let shared = Arc::clone(&all);
    let timed = running_count(env.add_source(source)).rich_map(move |_| {
        let (start, mut samples) = (Arc::clone(&start), Samples(Vec::new(), Arc::clone(&shared)));
        samples.0.reserve(count as usize);
        Ok(move |event: Event| {
            let (due, samples) = (Duration::from_nanos(event.event_time as u64), &mut samples);
            if let Some(start) = start.get().filter(|_| due >= skipped) {
                samples.0.push((start.elapsed() - due).as_micros() as u32);
            }
            Ok(event)
        })
    });
    run.tally(timed, ["records", "count_sum"], |event| [1, event.amount]);
    let metrics = env.execute("bench")?.metrics();

    let mut samples = all.lock();
    samples.sort_unstable();
    let at = |q: f64| samples.get(((q * samples.len() as f64).ceil() as usize).checked_sub(1)?);
    let own = metrics.named("recordLatencyMs").distribution().and_then(|own| own.quantile(0.99));
    let (seconds, cpu_seconds) = run.seconds()?;
    Ok(json!({
        "workload": "latency",
        "events": count,
        "rate": rate,
        "seconds": seconds,
        "check": {"records": run.total("records"), "count_sum": run.total("count_sum")},
        "cpu_seconds": cpu_seconds,
        "latency_us": {"p50": at(0.5), "p99": at(0.99), "p999": at(0.999)},
        "record_latency_p99_ms": own,
    }))
}
