//! A short tour: measure a stream of events, alert on each user's error rate, and count by the minute.
//!
//! ```text
//! cargo run --example alerting -- --input samples/alerting.jsonl
//! cargo run --example alerting -- --port 9999 -D metrics.reporter.prom.type=prometheus   # after `nc -l 9999`
//! cargo test --example alerting
//! ```
//!
//! A line is `{"user": "ann", "kind": "error", "time": 1799053260000}`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use streamgauge::connectors::{FileSource, JsonLines, SocketSource};
use streamgauge::prelude::*;

const MINUTE: Duration = Duration::from_secs(60);
const HIGHEST_ERROR_PERCENT: u64 = 5;

// A tag names a second output of an operator, and carries the type of its records.
const ALERTS: OutputTag<Alert> = OutputTag::new("alerts");
const LATE: OutputTag<Event> = OutputTag::new("late");

// Records that change workers need serde's traits. An alert never does.
#[derive(Debug, Serialize, Deserialize)]
struct Event {
    user: String,
    kind: String,
    time: Timestamp,
}

#[derive(Debug, PartialEq)]
struct Alert {
    user: String,
    error_percent: u64,
}

// 1. Metrics of your own. `open` runs once for each subtask, and returns the finished function.
struct LatencyTracking {
    records: Counter,
    throughput: Meter,
    latency: Histogram,
    last_lag: Gauge,
}

impl LatencyTracking {
    fn open(ctx: &mut RuntimeContext) -> Result<Self> {
        let group = ctx.metric_group().add_group("eventd");
        Ok(Self {
            records: group.counter("recordsProcessed"),
            throughput: group.meter("throughputPerSecond"),
            latency: group.histogram("processLatencyMs"),
            last_lag: group.gauge("lastLagMs"),
        })
    }
}

impl MapFunction<Event> for LatencyTracking {
    type Out = Event;

    fn map(&mut self, event: Event) -> Result<Event> {
        let lag_ms = Timestamp::now().millis_since(event.time);
        self.records.inc();
        self.throughput.mark_event();
        self.latency.update(lag_ms);
        self.last_lag.set(lag_ms as f64);
        Ok(event)
    }
}

// 2. Keyed state and a timer. A counter could not do this: it belongs to a subtask, not to a user.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    total: u64,
    errors: u64,
}

struct Alerting {
    /// By the end of their minute.
    tallies: MapState<Timestamp, Tally>,
}

impl Alerting {
    // Only a keyed stream has this context, so forgetting `key_by` does not compile.
    fn open(ctx: &mut KeyedRuntimeContext<String>) -> Result<Self> {
        Ok(Self { tallies: ctx.map_state("tallies")? })
    }
}

impl KeyedProcessFunction<String, Event> for Alerting {
    type Out = Event;

    fn process_element(
        &mut self,
        event: Event,
        ctx: &mut KeyedContext<'_, String>,
        out: &mut Collector<Event>,
    ) -> Result<()> {
        // The timer judges the minute once the watermark has passed it, even if the user has gone
        // quiet. Events of the next minute may come before that, so each has a tally of its own.
        let end =
            Timestamp::from_millis(event.time.as_millis().div_euclid(60_000) * 60_000) + MINUTE;
        ctx.register_event_time_timer(end);
        let tally = self.tallies.or_default(ctx, end);
        tally.total += 1;
        tally.errors += u64::from(event.kind == "error");
        out.collect(event);
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<'_, String>,
        out: &mut Collector<Event>,
    ) -> Result<()> {
        let Tally { total, errors } = self.tallies.remove(ctx, &timer.time).unwrap_or_default();
        if 100 * errors > HIGHEST_ERROR_PERCENT * total {
            out.side(
                ALERTS,
                Alert { user: ctx.key().clone(), error_percent: 100 * errors / total },
            );
        }
        Ok(())
    }
}

// 3. The job.
fn main() -> Result<()> {
    let env = Environment::from_args()?;
    // Flink's markers show how long queues are. `recordLatencyMs`, which each sink has anyway,
    // also shows the minute that events spend in state.
    env.set_latency_tracking_interval(Duration::from_secs(5));

    let parameters = env.parameters();
    let events: DataStream<Event> = match (parameters.get("input"), parameters.get("port")) {
        (Some(file), _) => env.add_source(FileSource::json_lines(file)).set_parallelism(1),
        (None, Some(_)) => env.add_source(SocketSource::new(
            "localhost",
            parameters.required("port")?,
            JsonLines::default(),
        )),
        (None, None) => return Err("give --input FILE or --port PORT".into()),
    };
    let events = events
        .on_error(OnError::Skip) // a line that is no event is counted and logged
        .assign_timestamps(|event| event.time, Watermarks::bounded(Duration::from_secs(2)))
        .rich_map(LatencyTracking::open)
        .key_by_ref(|event| &event.user)
        .process(Alerting::open)
        .uid("alerting");
    events
        .side_output(ALERTS)
        .map(|alert| format!("{} {}%", alert.user, alert.error_percent))
        .print("ERROR_RATE_HIGH");

    let counts = events
        .key_by_ref(|event| &event.kind)
        .window(Tumbling::event_time(MINUTE))
        .side_output_late_data(LATE)
        .aggregate(LongCounter::default, |_| 1);
    counts.side_output(LATE).map(|event| format!("{} {}", event.time, event.user)).print("late");
    counts
        .map(|count| format!("{} {}: {}", count.start, count.key, count.value))
        .print("per minute");

    env.execute("eventd")?;
    Ok(())
}

// 4. A test. The harness runs the real operator, with no threads and no waiting.
#[test]
fn each_user_is_judged_when_the_minute_is_over() -> Result<()> {
    let mut harness =
        streamgauge::testing::Harness::keyed(|event: &Event| event.user.clone(), Alerting::open)?;
    for (user, kind) in [("ann", "error"), ("bob", "click"), ("ann", "click")] {
        harness.push(Event { user: user.into(), kind: kind.into(), time: Timestamp::EPOCH })?;
    }
    let end = Timestamp::EPOCH + MINUTE;
    let tallies = harness.map_state::<Timestamp, Tally>("tallies", &"ann".to_owned())?;
    assert_eq!(tallies[&end], &Tally { total: 2, errors: 1 });

    harness.advance_watermark(end)?;
    assert_eq!(harness.take_side_output(ALERTS), [Alert { user: "ann".into(), error_percent: 50 }]);
    assert_eq!(harness.key_count(), 0);
    Ok(())
}
