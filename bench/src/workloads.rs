//! The jobs of `flink/Workloads.java`, on the public API and with default settings.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use streamgauge::connectors::FileSource;
use streamgauge::prelude::*;

use crate::event::{Event, Text};
use crate::run::Run;

/// Subtask `s` of `p` emits, in order, the events `i < count` with `i % p == s`.
pub fn events<S: Text>(env: &Environment, run: &Run, count: u64) -> DataStream<Event<S>> {
    let run = run.clone();
    let share = move |subtask, subtasks| {
        run.begin();
        (subtask as u64..count).step_by(subtasks).map(Event::number)
    };
    env.from_parallel_iter(share).name("events")
}

pub fn sensor(env: &Environment, run: &Run, input: &Path) {
    let started = run.clone();
    let verdicts = env.add_source(FileSource::lines(input)).rich_map(move |ctx| {
        started.begin();
        let counter = |name| ctx.add_accumulator(AccumulatorKey::<LongCounter>::new(name));
        let (all, by_verdict) = (counter("all")?, [counter("normal")?, counter("exception")?]);
        Ok(move |line: String| {
            let (is_high, verdict) = crate::sensor::classify(&line)?;
            all.add(1);
            by_verdict[usize::from(is_high)].add(1);
            Ok(verdict)
        })
    });
    run.tally(verdicts, ["lines", "chars"], |line| [1, line.len() as i64]);
}

pub fn metrics<S: Text>(events: DataStream<Event<S>>, run: &Run) {
    let instrumented = events.rich_map(|ctx| {
        let group = ctx.metric_group();
        let (records, throughput) = (group.counter("records"), group.meter("throughput"));
        let amounts = group.histogram_of_last("amount", 1000);
        Ok(move |event: Event<S>| {
            records.inc();
            throughput.mark_event();
            amounts.update(event.amount);
            Ok(event)
        })
    });
    let kept = instrumented.filter(|event| event.kind.as_ref() != "view");
    run.tally(kept, ["count", "sum"], |event| [1, event.amount]);
}

pub fn alert<S: Text>(events: DataStream<Event<S>>, run: &Run) {
    let totals = run.clone();
    let alerts = events.key_by(|event| event.user_id).process(move |ctx| {
        Ok(ErrorRate {
            total: ctx.value_state("total")?,
            errors: ctx.value_state("errors")?,
            last_check: ctx.value_state("last")?,
            seen: Seen::default(),
            run: totals.clone(),
        })
    });
    run.tally(alerts, ["alerts", "percent"], |alert: &Alert| [1, alert.percent]);
}

#[expect(dead_code, reason = "an alert has the same fields on both sides")]
struct Alert {
    user_id: u64,
    percent: i64,
    event_time: i64,
}

/// Evaluates each user's error rate once per 50 of their events.
struct ErrorRate {
    total: ValueState<i64>,
    errors: ValueState<i64>,
    last_check: ValueState<i64>,
    seen: Seen,
    run: Run,
}

#[derive(Default)]
struct Seen {
    records: i64,
    errors: i64,
    evaluations: i64,
}

impl<S: Text> KeyedProcessFunction<u64, Event<S>> for ErrorRate {
    type Out = Alert;

    fn process_element(
        &mut self,
        event: Event<S>,
        ctx: &mut KeyedContext<'_, u64>,
        out: &mut Collector<Alert>,
    ) -> Result<()> {
        let Event { user_id, kind, event_time, .. } = event;
        self.seen.records += 1;
        if kind.as_ref() == "error" {
            self.seen.errors += 1;
            *self.errors.or_default(ctx) += 1;
        }
        self.last_check.or_insert_with(ctx, || event_time);
        let total = self.total.or_default(ctx);
        *total += 1;
        let total = *total;
        if total < 50 {
            return Ok(());
        }
        self.seen.evaluations += 1;
        let percent = self.errors.take(ctx).unwrap_or(0) * 100 / total;
        if percent > 5 {
            out.collect(Alert { user_id, percent, event_time });
        }
        self.last_check.set(ctx, event_time);
        self.total.clear(ctx);
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.run.add("records", self.seen.records);
        self.run.add("errors", self.seen.errors);
        self.run.add("evaluations", self.seen.evaluations);
        Ok(())
    }
}

pub fn windowed<S: Text>(events: DataStream<Event<S>>) -> DataStream<Windowed<u64, CountAndSum>> {
    events
        .assign_timestamps(|event| event.event_time, Watermarks::monotonous())
        .map(|event| Event { amount: event.amount * 2, ..event })
        .key_by(|event| event.user_id)
        .window(Tumbling::event_time(Duration::from_secs(10)))
        .aggregate(CountAndSum::default, |event| event.amount)
}

pub fn tally_windows(totals: DataStream<Windowed<u64, CountAndSum>>, run: &Run) {
    run.tally(totals, ["windows", "count", "sum"], |window| {
        [1, window.value.count, window.value.sum]
    });
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct CountAndSum {
    pub count: i64,
    pub sum: i64,
}

impl Accumulator for CountAndSum {
    type In = i64;
    type Out = Self;

    fn add(&mut self, amount: i64) {
        self.merge(Self { count: 1, sum: amount });
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
    }

    fn value(&self) -> Self {
        *self
    }
}

/// Replaces each event's amount with the number of its user's events so far.
pub fn running_count<S: Text>(events: DataStream<Event<S>>) -> DataStream<Event<S>> {
    events.key_by(|event| event.user_id).rich_map(|ctx| {
        let count = ctx.value_state::<i64>("count")?;
        Ok(move |event: Event<S>, ctx: &mut KeyedContext<'_, u64>| {
            let count = count.or_default(ctx);
            *count += 1;
            Ok(Event { amount: *count, ..event })
        })
    })
}

/// The smallest keyed, stateful job.
pub fn startup<S: Text>(events: DataStream<Event<S>>, run: &Run) {
    run.tally(running_count(events), ["records", "count_sum"], |event| [1, event.amount]);
}
