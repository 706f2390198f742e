//! The clock and totals of one job, kept as `flink/Run.java` keeps them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use streamgauge::connectors::SinkWriter;
use streamgauge::prelude::*;

/// Tasks report here only as they start and end.
#[derive(Clone, Default)]
pub struct Run(Arc<Mutex<Marks>>);

#[derive(Default)]
struct Marks {
    begin: Option<(Instant, Duration)>,
    end: Option<(Instant, Duration)>,
    first_output: Option<SystemTime>,
    totals: BTreeMap<String, i64>,
}

/// The time, and the CPU time of the whole process.
pub fn clocks() -> (Instant, Duration) {
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    (Instant::now(), Duration::new(cpu.tv_sec as u64, cpu.tv_nsec as u32))
}

/// Of an even number of values, the upper of the middle two.
pub fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl Run {
    /// Starts the clock, unless another subtask has.
    pub fn begin(&self) {
        self.0.lock().begin.get_or_insert_with(clocks);
    }

    /// The last call stops the clock.
    pub fn end(&self) {
        self.0.lock().end = Some(clocks());
    }

    pub fn add(&self, name: &str, amount: i64) {
        *self.0.lock().totals.entry(name.into()).or_default() += amount;
    }

    pub fn total(&self, name: &str) -> i64 {
        self.0.lock().totals.get(name).copied().unwrap_or_default()
    }

    pub fn first_output(&self) -> Option<SystemTime> {
        self.0.lock().first_output
    }

    /// Elapsed and CPU seconds, from the first source's start to the last sink's end.
    pub fn seconds(&self) -> Result<(f64, f64)> {
        let marks = self.0.lock();
        let (begin, end) = marks.begin.zip(marks.end).ok_or("the job did not run to its end")?;
        Ok(((end.0 - begin.0).as_secs_f64(), (end.1 - begin.1).as_secs_f64()))
    }

    /// Ends a stream in a sink that sums what `weigh` gives for each record, under `names`.
    pub fn tally<T: 'static, const N: usize>(
        &self,
        stream: DataStream<T>,
        names: [&'static str; N],
        weigh: impl Fn(&T) -> [i64; N] + Copy + Send + Sync + 'static,
    ) {
        let run = self.clone();
        stream.add_sink(move |_: &mut RuntimeContext| {
            Ok(Tally { run: run.clone(), names, weigh, sums: [0; N], flushed: false })
        });
    }
}

struct Tally<F, const N: usize> {
    run: Run,
    names: [&'static str; N],
    weigh: F,
    sums: [i64; N],
    flushed: bool,
}

impl<T, F: Fn(&T) -> [i64; N] + 'static, const N: usize> SinkWriter<T> for Tally<F, N> {
    #[inline]
    fn write(&mut self, record: T) -> Result<()> {
        self.sums.iter_mut().zip((self.weigh)(&record)).for_each(|(sum, weight)| *sum += weight);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.flushed, true) {
            self.run.0.lock().first_output.get_or_insert_with(SystemTime::now);
        }
        Ok(())
    }

    fn poll_close(&mut self) -> Result<bool> {
        self.run.end();
        self.names.iter().zip(self.sums).for_each(|(name, sum)| self.run.add(name, sum));
        Ok(true)
    }
}
