//! Checkpoints, savepoints and restarts.

mod changes;
pub mod crashes;
mod files;
mod recovery;
#[cfg(feature = "rocksdb")]
mod rocksdb;
#[cfg(feature = "s3")]
mod s3;
mod savepoints;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use streamgauge::JobHandle;
use streamgauge::connectors::{SourceOutput, SourceReader, SourceStatus};
use streamgauge::prelude::*;

use crate::support::until;

const SEEN: AccumulatorKey<LongCounter> = AccumulatorKey::new("seen");
const OFTEN: Duration = Duration::from_millis(10);

pub fn checkpointed(parallelism: usize, folder: impl AsRef<Path>) -> Environment {
    let env = crate::env(parallelism);
    env.enable_checkpointing(OFTEN, folder)
        .set("restart-strategy.exponential-delay.initial-backoff", "10 ms");
    env
}

pub fn metric(job: &JobHandle, name: &str) -> f64 {
    job.metrics().named(name).sum().unwrap_or(0.0)
}

/// Waits for a checkpoint that is begun after now.
fn await_checkpoint(job: &JobHandle) {
    let begun = metric(job, "totalNumberOfCheckpoints") - metric(job, "numberOfFailedCheckpoints");
    until(|| metric(job, "numberOfCompletedCheckpoints") > begun);
}

/// A source of the numbers from 0, which gives them up to a limit that the test moves.
#[derive(Clone, Default)]
pub struct Tap {
    limit: Arc<AtomicU64>,
    /// How many it has given, by its latest reader.
    given: Arc<AtomicU64>,
    end: u64,
}

struct TapReader(Tap, OperatorState<u64>);

impl Tap {
    pub fn until(limit: u64, end: u64) -> Self {
        Self { limit: Arc::new(limit.into()), end, ..Self::default() }
    }

    pub fn stream(&self, env: &Environment) -> DataStream<u64> {
        let tap = self.clone();
        let open = move |ctx: &mut RuntimeContext| {
            let position = ctx.operator_state("position")?;
            tap.given.store(position.items().pop().unwrap_or(0), SeqCst);
            Ok(TapReader(tap.clone(), position))
        };
        env.add_source(open).uid("tap")
    }

    pub fn open_to(&self, limit: u64) {
        self.limit.store(limit, SeqCst);
    }

    fn await_limit(&self) {
        until(|| self.given.load(SeqCst) == self.limit.load(SeqCst));
    }
}

impl SourceReader for TapReader {
    type Out = u64;

    fn read(&mut self, out: &mut SourceOutput<'_, u64>) -> Result<SourceStatus> {
        let mut numbers = self.0.given.load(SeqCst)..self.0.limit.load(SeqCst).min(self.0.end);
        let ran_out = out.fill_from(&mut numbers);
        self.0.given.store(numbers.start, SeqCst);
        Ok(match ran_out {
            true if numbers.start == self.0.end => SourceStatus::End,
            true => SourceStatus::PendingFor(OFTEN),
            false => SourceStatus::More,
        })
    }

    fn save_position(&mut self) -> Result<()> {
        *self.1.items() = vec![self.0.given.load(SeqCst)];
        Ok(())
    }
}

/// Gives each number with the sum of those before it that have its remainder, and counts them.
fn running_sums(numbers: DataStream<u64>, keys: u64) -> DataStream<(u64, u64)> {
    let sums = numbers.key_by(move |n| n % keys).rich_map(|ctx| {
        let (sum, seen) = (ctx.value_state::<u64>("sum")?, ctx.add_accumulator(SEEN)?);
        Ok(move |n, ctx: &mut KeyedContext<'_, u64>| {
            seen.add(1);
            let sum = sum.or_default(ctx);
            Ok((n, std::mem::replace(sum, *sum + n)))
        })
    });
    sums.uid("sums")
}

fn expected_sums(numbers: std::ops::Range<u64>, keys: u64) -> Vec<(u64, u64)> {
    numbers.map(|n| (n, (n / keys) * (n % keys + n - keys.min(n)) / 2)).collect()
}

/// Runs `build` on a tap up to `limit`, and suspends the job there or lets it end.
fn run_to<T: Send + 'static>(
    env: Environment,
    limit: u64,
    end: u64,
    build: impl FnOnce(DataStream<u64>) -> DataStream<T>,
) -> Result<(Vec<T>, streamgauge::JobResult)> {
    let tap = Tap::until(limit, end);
    let output = build(tap.stream(&env)).collect();
    let job = env.execute_detached("tapped")?;
    if limit < end {
        until(|| tap.given.load(SeqCst) == limit || job.state().has_ended());
        job.stop();
    }
    let result = job.wait()?;
    Ok((output.take(), result))
}
