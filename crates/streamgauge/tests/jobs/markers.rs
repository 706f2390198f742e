use std::time::Duration;

use streamgauge::JobHandle;
use streamgauge::metrics::reporters::Prometheus;
use streamgauge::metrics::{Selection, Snapshot};

use crate::support::{eventually, until};
use crate::{env, numbers};

/// An endless job in which the map of each subtask hears from the source of each.
fn shuffling(parallelism: usize, settings: &[(&str, &str)]) -> JobHandle {
    let env = env(parallelism);
    env.set_latency_tracking_interval(Duration::from_millis(5));
    settings
        .iter()
        .fold(&env, |env, (option, value)| env.set(&format!("metrics.latency.{option}"), value));
    numbers(&env, u64::MAX).name("In").uid("src").rebalance().map(|n| n).name("My Map");
    env.execute_detached("markers").unwrap()
}

fn at<'a>(snapshot: &'a Snapshot, operator: &str) -> Selection<'a> {
    snapshot.named("latency").of_operator(operator)
}

#[test]
fn markers_are_off_by_default() {
    let env = env(1);
    numbers(&env, 1000).map(|n| n);
    assert_eq!(env.execute("plain").unwrap().metrics().named("latency").sum(), None);
}

#[test]
fn each_granularity_has_flinks_names_and_the_operators_names_as_labels() {
    for (granularity, groups, series) in [
        ("single", "", 2),
        ("operator", "source_id_", 2),
        ("SUBTASK", "source_id_source_subtask_index_", 4),
    ] {
        let job = shuffling(2, &[("granularity", granularity), ("history-size", "16")]);
        let snapshot = eventually(|| {
            Some(job.metrics()).filter(|now| now.named("latency").samples().len() == series)
        });
        let name = format!(
            "flink_taskmanager_job_task_latency_{groups}operator_id_operator_subtask_index_latency_count{{"
        );
        let page = Prometheus::default().render(&snapshot);
        let lines = Vec::from_iter(page.lines().filter(|line| line.starts_with(&name)));
        assert!(
            lines.len() == series
                && lines.iter().all(|line| line.contains(r#"operator_name="My_Map""#)),
            "{lines:?}"
        );
        let of_source = r#"source_name="Source:_In",source_id="f362c87ffabe89c8a91fa7d0a523ba6c""#;
        assert_eq!(lines[0].contains(of_source), !groups.is_empty());
    }
}

#[test]
fn twice_the_subtasks_have_twice_the_series() {
    for parallelism in [8, 16] {
        let job = shuffling(parallelism, &[]);
        until(|| {
            let snapshot = job.metrics();
            let series = at(&snapshot, "My Map");
            assert!(series.samples().len() <= parallelism);
            series.samples().len() == parallelism
                && series.numbers().all(|markers| markers > 2.0 * parallelism as f64)
        });
        let snapshot = job.metrics();
        let merged = at(&snapshot, "My Map").distribution().unwrap();
        assert_eq!(Some(merged.count() as f64), at(&snapshot, "My Map").sum());
    }
}

/// No test knows how old real markers are, so this gives known ages to both kinds of histogram.
#[test]
fn a_job_wide_p99_is_within_one_percent_of_the_exact_one() {
    for parallelism in [8, 16] {
        // Each subtask is slower than the one before it, so none has the job's p99.
        let age = move |n: u64| (200 + n * n % 9973) * (1 + n % parallelism as u64).pow(2);
        let env = env(parallelism);
        numbers(&env, 20_000).add_sink(move |ctx: &mut streamgauge::RuntimeContext| {
            let group = ctx.metric_group();
            let (whole, fractional) =
                (group.histogram("whole"), group.fractional_histogram("fractional"));
            Ok(move |n| {
                whole.update(age(n) as i64);
                fractional.update(age(n) as f64 / 1e6, 1);
                Ok(())
            })
        });
        let metrics = env.execute("p99").unwrap().metrics();
        let exact = crate::sorted((0..20_000).map(age).collect())[19_799] as f64;
        for (name, exact) in [("whole", exact), ("fractional", exact / 1e6)] {
            let merged = metrics.named(name).distribution().unwrap().quantile(0.99).unwrap();
            assert!((merged / exact - 1.0).abs() < 0.01, "{merged}, not {exact}");
        }
    }
}

#[test]
fn markers_queue_behind_records_and_come_while_the_source_is_silent() {
    let (env, (sender, pauses)) = (env(1), std::sync::mpsc::channel());
    env.set_latency_tracking_interval(Duration::from_millis(10));
    let slow = env
        .from_blocking_iter(pauses)
        .rebalance()
        .map(|millis| std::thread::sleep(Duration::from_millis(millis)));
    slow.slot_sharing_group("slow").for_each(drop).name("Out");
    let job = env.execute_detached("queueing").unwrap();
    let longest = || at(&job.metrics(), "Sink: Out").distribution()?.statistics().max;
    until(|| at(&job.metrics(), "Sink: Out").sum() > Some(5.0));
    (0..4).for_each(|_| sender.send(250).unwrap());
    until(|| longest() > Some(700.0));
}
