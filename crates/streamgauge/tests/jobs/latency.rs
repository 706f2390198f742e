//! Record latency, and the gauges of sources.

use std::io::Write;
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread::sleep;
use std::time::Duration;

use streamgauge::JobHandle;
use streamgauge::connectors::{FileSource, SourceOutput, SourceReader, SourceStatus};
use streamgauge::metrics::{Snapshot, Statistics};
use streamgauge::prelude::*;

use crate::support::{eventually, until};
use crate::{env, numbers};

const HOUR: Duration = Duration::from_secs(3600);

/// Of the whole, queued, processing and held.
fn latencies(metrics: &Snapshot) -> [Statistics; 4] {
    ["", "Queued", "Processing", "Held"].map(|part| {
        metrics.named(&format!("recordLatency{part}Ms")).distribution().unwrap().statistics()
    })
}

fn means(metrics: &Snapshot) -> [f64; 4] {
    let [all, queued, processing, held] = latencies(metrics).map(|figures| figures.mean.unwrap());
    assert!((all - queued - processing - held).abs() < 0.01, "the parts add up");
    [all, queued, processing, held]
}

fn once_written(job: &JobHandle, records: f64) -> Snapshot {
    eventually(|| {
        Some(job.metrics()).filter(|now| now.named("recordLatencyHeldMs").sum() >= Some(records))
    })
}

fn gauge(job: &JobHandle, name: &str) -> Option<f64> {
    job.metrics().named(name).of_operator("Source: In").sum()
}

#[test]
fn every_record_is_counted_to_well_below_a_millisecond_unless_that_is_turned_off() {
    let run = |enabled: Option<bool>| {
        let env = env(2);
        enabled.map(|enabled| env.set("metrics.latency.records.enabled", enabled));
        numbers(&env, 5000).map(|n| n + 1).for_each(drop);
        env.execute("quick").unwrap().metrics()
    };
    let [all, .., held] = latencies(&run(None));
    assert_eq!((all.count, held.max), (5000, Some(0.0)));
    assert!(all.min > Some(0.0) && all.min < Some(0.5), "{all:?}");
    assert_eq!(run(Some(false)).named("recordLatencyMs").sum(), None);
}

#[test]
fn a_slow_map_shows_as_processing() {
    let (env, (sender, input)) = (env(1), mpsc::channel());
    env.from_blocking_iter(input).map(|()| sleep(Duration::from_millis(50))).for_each(drop);
    let job = env.execute_detached("slow map").unwrap();
    let one_at_a_time =
        (1..=4).map(|sent| sender.send(()).map(|()| once_written(&job, sent.into())));
    let [all, _, processing, held] = means(&Vec::from_iter(one_at_a_time).pop().unwrap().unwrap());
    assert!(processing >= 50.0 && processing > 0.8 * all && held == 0.0, "{processing} of {all}");
}

#[test]
fn a_slow_consumers_backlog_shows_as_queued() {
    let env = env(1);
    numbers(&env, 150)
        .rebalance()
        .for_each(|_| sleep(Duration::from_millis(5)))
        .slot_sharing_group("slow");
    let [all, queued, processing, _] = means(&env.execute("backlog").unwrap().metrics());
    assert!(processing >= 5.0 && queued > 25.0 && queued > 0.6 * all, "{queued} of {all}");
}

#[test]
fn lines_that_were_read_together_queue_from_then_and_are_pending() {
    let (env, server) = (env(1), TcpListener::bind("127.0.0.1:0").unwrap());
    let lines = env.socket_text_stream("127.0.0.1", server.local_addr().unwrap().port()).name("In");
    lines.for_each(|_| sleep(Duration::from_millis(20)));
    let job = env.execute_detached("socket").unwrap();
    let (mut client, _) = server.accept().unwrap();
    client.write_all("line\n".repeat(30).as_bytes()).unwrap();
    until(|| gauge(&job, "pendingBytes") > Some(0.0));
    let [_, queued, ..] = latencies(&once_written(&job, 30.0));
    assert!(queued.max > Some(500.0), "{queued:?}");
    assert_eq!(gauge(&job, "pendingBytes"), Some(0.0));
}

/// Keeps each record in state for two seconds.
struct Delay(ValueState<u8>);

impl KeyedProcessFunction<u8, u8> for Delay {
    type Out = u8;

    fn process_element(
        &mut self,
        n: u8,
        ctx: &mut KeyedContext<'_, u8>,
        _: &mut Collector<u8>,
    ) -> Result<()> {
        self.0.set(ctx, n);
        ctx.register_processing_time_timer(ctx.processing_time() + Duration::from_secs(2));
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        ctx: &mut KeyedContext<'_, u8>,
        out: &mut Collector<u8>,
    ) -> Result<()> {
        out.extend(self.0.take(ctx));
        Ok(())
    }
}

#[test]
fn time_in_state_counts_as_held_though_markers_miss_it() {
    let (env, (sender, input)) = (env(2), mpsc::channel());
    env.set_latency_tracking_interval(Duration::from_millis(10));
    let delayed = env
        .from_blocking_iter(input)
        .key_by(|&n| n)
        .process(|ctx| Ok(Delay(ctx.value_state("n")?)));
    delayed.rebalance().for_each(drop).name("Out");
    let job = env.execute_detached("held").unwrap();
    (0..20).for_each(|n| sender.send(n).unwrap());
    let metrics = once_written(&job, 20.0);
    let [all, .., held] = means(&metrics);
    assert!((1990.0..4000.0).contains(&all) && held > 0.9 * all, "{held} of {all}");
    let markers = metrics.named("latency").of_operator("Sink: Out").distribution().unwrap();
    assert!(markers.quantile(0.5) < Some(200.0));
}

#[test]
fn a_window_is_as_old_as_its_oldest_record() {
    let kinds: [streamgauge::Windows; 3] = [
        Tumbling::event_time(HOUR).into(),
        Sliding::event_time(HOUR, HOUR / 3).into(),
        Session::event_time(HOUR).into(),
    ];
    for windows in kinds {
        let env = env(1);
        // Key 0 comes at once, and again with key 1 after the pause.
        let keys = [(0, 0), (400, 0), (0, 1)].into_iter().map(|(pause, key)| {
            sleep(Duration::from_millis(pause));
            key
        });
        let timed = env.from_blocking_iter(keys).assign_timestamps(|_| 0, Watermarks::monotonous());
        timed
            .key_by(|&key: &u8| key)
            .window(windows)
            .aggregate(LongCounter::default, |_| 1)
            .rebalance()
            .for_each(drop);
        let [all, .., held] = latencies(&env.execute("oldest").unwrap().metrics());
        assert!(
            held.max > Some(350.0) && all.min.unwrap() + 300.0 < all.max.unwrap(),
            "{windows:?}: {all:?}"
        );
    }
}

#[test]
fn an_async_call_shows_as_processing() {
    let env = env(1);
    let wait = |_| async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        Ok(())
    };
    numbers(&env, 20).async_map(AsyncOptions::unordered(HOUR), wait).for_each(drop);
    let [all, _, processing, _] = means(&env.execute("async").unwrap().metrics());
    assert!(processing >= 199.0 && processing > 0.8 * all, "{processing} of {all}");
}

#[test]
fn a_shuffle_keeps_records_of_different_histories_apart() {
    let env = env(1);
    let wait = |n| async move {
        tokio::time::sleep(Duration::from_millis(if n == 0 { 1000 } else { 1 })).await;
        Ok(())
    };
    numbers(&env, 10).async_map(AsyncOptions::ordered(HOUR), wait).rebalance().for_each(drop);
    let [all, queued, processing, _] = means(&env.execute("apart").unwrap().metrics());
    assert!(processing < 0.25 * all && queued > 0.7 * all, "{processing} of {all}");
}

/// Split 0 goes on with fresh events. Split 7 has one that is two hours old, and is then silent.
struct TwoSplits(bool);

impl SourceReader for TwoSplits {
    type Out = Timestamp;

    fn read(&mut self, out: &mut SourceOutput<'_, Timestamp>) -> Result<SourceStatus> {
        if !std::mem::replace(&mut self.0, true) {
            [0, 7].into_iter().for_each(|split| out.open_split(split));
            out.switch_to_split(7);
            out.emit(Timestamp::now() - 2 * HOUR);
            out.switch_to_split(0);
        }
        out.emit(Timestamp::now());
        out.set_pending_records(42);
        Ok(SourceStatus::PendingFor(Duration::from_millis(5)))
    }
}

#[test]
fn a_source_reports_its_worst_split_and_names_it() {
    for chaining in [true, false] {
        let env = env(1);
        env.set("pipeline.operator-chaining.enabled", chaining);
        let times = env.add_source(|_: &mut RuntimeContext| Ok(TwoSplits(false))).name("In");
        times.map(|time| time).assign_timestamps(|&time| time, Watermarks::monotonous());
        let job = env.execute_detached("splits").unwrap();
        until(|| gauge(&job, "sourceIdleTime") > Some(200.0));
        for lag in ["currentEmitEventTimeLag", "watermarkLag"] {
            assert!((7_200_000.0..7_300_000.0).contains(&gauge(&job, lag).unwrap()), "{lag}");
        }
        assert_eq!(
            ["mostLaggingSplit", "pendingRecords"].map(|name| gauge(&job, name)),
            [Some(7.0), Some(42.0)]
        );
    }
}

#[test]
fn a_source_that_is_held_up_is_not_idle_and_says_what_is_pending() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "line\n".repeat(1_000_000)).unwrap();
    let (env, slowly) = (env(1), |_| sleep(Duration::from_millis(20)));
    env.add_source(FileSource::lines(file.path()))
        .name("In")
        .rebalance()
        .for_each(slowly)
        .slot_sharing_group("slow");
    env.from_iter(0..1000).name("Count").for_each(|_| sleep(Duration::from_millis(20)));
    let job = env.execute_detached("held up").unwrap();
    let idle = [20.0, 80.0].map(|written| {
        once_written(&job, written);
        gauge(&job, "sourceIdleTime").unwrap()
    });
    assert_eq!(idle[1], 0.0, "{idle:?}");
    assert!((4_990_000.0..5_000_000.0).contains(&gauge(&job, "pendingBytes").unwrap()));
    assert!((500.0..1000.0).contains(&job.metrics().named("pendingRecords").sum().unwrap()));
    assert_eq!(gauge(&job, "watermarkLag"), None);
}
