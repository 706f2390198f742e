//! A job with every kind of state, for tests that kill it. Its output and accumulators depend on
//! nothing but `--input`, a CSV file that is in order of time to within 50 ms.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use streamgauge::connectors::{FileSink, FileSource};
use streamgauge::prelude::*;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    id: i64,
    account: String,
    time: i64,
    note: String,
}

fn counter(ctx: &RuntimeContext, name: &'static str) -> Result<Acc<LongCounter>> {
    ctx.add_accumulator(AccumulatorKey::new(name))
}

/// Closes an account's books every 700 ms of event time.
struct Books {
    periods: MapState<Timestamp, i64>,
    total: ValueState<i64>,
    closed: ListState<i64>,
}

impl KeyedProcessFunction<String, Entry> for Books {
    type Out = String;

    fn process_element(
        &mut self,
        entry: Entry,
        ctx: &mut KeyedContext<'_, String>,
        _: &mut Collector<String>,
    ) -> Result<()> {
        let end = Timestamp::from(entry.time.div_euclid(700) * 700 + 699);
        *self.periods.or_default(ctx, end) += entry.id;
        ctx.register_event_time_timer(end);
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<'_, String>,
        out: &mut Collector<String>,
    ) -> Result<()> {
        let sum = self.periods.remove(ctx, &timer.time).ok_or("a timer has lost its period")?;
        *self.total.or_default(ctx) += sum;
        self.closed.push(ctx, sum);
        out.collect(format!(
            "books {} {:?} {:?}",
            ctx.key(),
            self.total.get(ctx),
            self.closed.get(ctx)
        ));
        Ok(())
    }
}

/// Every subtask knows how often it has heard each rule, which must never be twice.
struct Rules;

impl BroadcastProcessFunction<Entry, i64> for Rules {
    type State = BTreeMap<i64, u32>;
    type Out = Entry;

    fn process_element(
        &mut self,
        entry: Entry,
        _: &Self::State,
        out: &mut Collector<Entry>,
    ) -> Result<()> {
        out.collect(entry);
        Ok(())
    }

    fn process_broadcast(
        &mut self,
        rule: i64,
        heard: &mut Self::State,
        _: &mut Collector<Entry>,
    ) -> Result<()> {
        assert_eq!(heard.len() as i64, rule, "a rule was lost or repeated");
        heard.insert(rule, 1);
        Ok(())
    }
}

fn paced<T: 'static>(stream: DataStream<T>, pause: Duration) -> DataStream<T> {
    stream.rich_map(move |ctx| {
        let (pause, mut seen) = (pause * ctx.parallelism() as u32, 0_u32);
        Ok(move |record| {
            seen += 1;
            std::thread::sleep(pause * u32::from(seen.is_multiple_of(16)));
            Ok(record)
        })
    })
}

fn main() -> Result<()> {
    let env = Environment::from_args()?;
    let parameters = env.parameters();
    let (input, output): (String, String) =
        (parameters.required("input")?, parameters.required("output")?);
    let pause = Duration::from_micros(parameters.required("pause")?);

    let counted = paced(env.add_source(FileSource::csv(input)), pause).rich_map(|ctx| {
        let (entries, ids) = (counter(ctx, "entries")?, counter(ctx, "ids")?);
        Ok(move |entry: Entry| {
            entries.add(1);
            ids.add(entry.id);
            Ok(entry)
        })
    });
    let entries = counted
        .assign_timestamps(|entry| entry.time, Watermarks::bounded(ms(50)))
        .connect_broadcast(paced(env.from_iter(0..1500), pause))
        .process(|_| Ok(Rules))
        .async_map(AsyncOptions::unordered(ms(60_000)), |entry| async move {
            if entry.id % 50 == 0 {
                tokio::time::sleep(ms(1)).await;
            }
            Ok(entry)
        });
    let by_account = || entries.clone().key_by_ref(|entry| &entry.account);
    let audits =
        env.from_parallel_iter(|subtask, all| (subtask as i64..2000).step_by(all).map(|n| 4 * n));
    let audits = paced(audits, pause).assign_timestamps(|&time| time, Watermarks::monotonous());

    let describe =
        |kind: &'static str| move |window: Windowed<String, i64>| format!("{kind} {window:?}");
    let sums = |windows: streamgauge::Windows| {
        by_account().window(windows).aggregate(LongCounter::default, |entry| entry.id)
    };
    let lines = (entries.clone().map(|entry| format!("entry {} {:?}", entry.id, entry.note)))
        .union(sums(Tumbling::event_time(ms(500)).into()).map(describe("tumbling")))
        .union(sums(Sliding::event_time(ms(900), ms(300)).into()).map(describe("sliding")))
        .union(sums(Session::event_time(ms(300)).into()).map(describe("session")))
        .union(
            by_account()
                .interval_join(audits.key_by(|time| format!("a{}", time % 300)), -200..200)
                .map(|entry, time| format!("audit {} {time}", entry.id)),
        )
        .union(by_account().process(|ctx| {
            let total = ctx.value_state_with_ttl("total", ms(86_400_000))?;
            Ok(Books {
                periods: ctx.map_state("periods")?,
                total,
                closed: ctx.list_state("closed")?,
            })
        }));
    let lines = lines.rich_map(|ctx| {
        let count = counter(ctx, "lines")?;
        Ok(move |line| Ok((count.add(1), line).1))
    });
    lines.add_sink(FileSink::json_lines(output));
    env.execute("ledger")?;
    Ok(())
}
