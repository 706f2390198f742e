//! Plants faults at random places, strengths and parallelism, and counts how often the first finding
//! is right. `DIAGNOSIS_ROUNDS` sets how often each is planted.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;
use streamgauge::connectors::FileSource;
use streamgauge::monitor::Finding;
use streamgauge::prelude::*;

use super::subjects::{End, FEED, Feed, Step, Subject, Work};

const SECOND: Duration = Duration::from_secs(1);
/// Jobs that mostly sleep can share two cores.
const AT_ONCE: usize = 12;

fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The first findings that a job has within `time` of becoming known, or none.
pub fn first_findings(env: Environment, time: Duration) -> Vec<Finding> {
    let (job, began) = (env.execute_detached("subject").unwrap(), Instant::now());
    loop {
        if job.wait_timeout(millis(100)) {
            panic!("it ended: {:?}", job.wait());
        }
        match job.findings() {
            Some(findings) if !findings.is_empty() || began.elapsed() > time => return findings,
            _ => assert!(began.elapsed() < time + 60 * SECOND),
        }
    }
}

/// Those that keep a core busy go one at a time, beside the others.
fn each<T: Send, R: Send>(
    items: Vec<T>,
    is_heavy: impl Fn(&T) -> bool,
    run: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let (heavy, light): (Vec<T>, Vec<T>) = items.into_iter().partition(is_heavy);
    let (heavy, light, results) = (Mutex::new(heavy), Mutex::new(light), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for queue in std::iter::repeat_n(&light, AT_ONCE).chain([&heavy]) {
            scope.spawn(|| {
                for item in std::iter::from_fn(|| queue.lock().unwrap().pop()) {
                    let result = run(item);
                    results.lock().unwrap().push(result);
                }
            });
        }
    });
    results.into_inner().unwrap()
}

fn harmless(rng: &mut Rng) -> Vec<Step> {
    let steps = [
        Step::Map(Work::Nothing),
        Step::Keyed(Work::Nothing),
        Step::Filter,
        Step::Rebalance,
        Step::Unchained,
        Step::Window(2 * SECOND),
        Step::Async(millis(1), 100),
    ];
    Vec::from_iter((0..rng.usize(..5)).map(|_| steps[rng.usize(..steps.len())].clone()))
}

struct Planted {
    subject: Subject,
    kind: &'static str,
    operator: Option<String>,
}

const FAULTS: usize = 16;

fn plant(fault: usize, rng: &mut Rng) -> Planted {
    let feed = Feed { rate: rng.u32(200..800).into(), says_pending: rng.bool(), ..FEED };
    let mut subject = Subject::new(rng.choice([1, 2, 3, 4, 8]).unwrap(), feed, harmless(rng));
    subject.has_checkpoints = rng.bool();
    let (place, overload) = (rng.usize(..=subject.steps.len()), 1.3 + 3.0 * rng.f64());
    let too_long =
        |subtasks: usize| Duration::from_secs_f64(overload * subtasks as f64 / feed.rate);
    let (slow, here) = (too_long(subject.parallelism), Some(format!("step {place}")));
    let (source, sink) = (Some("Source: Feed".to_owned()), Some("Sink: end".to_owned()));
    let step = match fault {
        0 => Some(Step::Map(Work::Sleep(slow))),
        1 => Some(Step::Keyed(Work::Sleep(slow))),
        2 => {
            subject.parallelism = 1;
            Some(Step::Map(Work::Spin(too_long(1))))
        }
        3 => Some(Step::Async(slow * 5, 5)),
        4 => {
            subject.feed.rate = 0.0;
            Some(Step::Map(Work::Sleep(slow)))
        }
        7 => {
            (subject.parallelism, subject.feed.hot) = (rng.usize(3..=8), 0.5 + 0.45 * rng.f64());
            Some(Step::Keyed(Work::Sleep(too_long(1))))
        }
        8 | 9 | 13 => Some(Step::Window(millis(rng.u64(500..3000)))),
        11 => Some(Step::SlowToSave(millis(rng.u64(2500..4000)))),
        14 => Some(Step::Crash(millis(rng.u64(100..2000)))),
        _ => None,
    };
    subject.steps.splice(place..place, step);
    let (kind, operator) = match fault {
        0..=4 => ("slow-operator", here),
        5 | 6 => {
            subject.end = if fault == 5 {
                End::Write(Work::Sleep(slow))
            } else {
                End::Shut(Default::default())
            };
            ("slow-operator", sink)
        }
        7 => ("hot-key", here),
        8 => {
            subject.feed.empty_split = Some(rng.u32(..3));
            ("stalled-watermark", source)
        }
        9 => {
            subject.steps.insert(place, Step::Join(Feed { count: rng.u64(..300), ..FEED }));
            ("stalled-watermark", Some(format!("Source: step {place}")))
        }
        10 => {
            subject.feed.reads = 0.2 + 0.6 * rng.f64();
            subject.feed.says_pending = true;
            ("backlog", source)
        }
        11 | 12 => {
            subject.has_checkpoints = true;
            subject.settings.push(("execution.checkpointing.min-pause", "6 s".into()));
            if fault == 12 {
                subject.end = End::Flush(millis(rng.u64(2500..4000)));
            }
            ("slow-checkpoint", if fault == 11 { here } else { sink })
        }
        13 => {
            subject.feed.disorder = rng.i64(4000..60_000);
            let first = subject.steps.iter().position(|step| matches!(step, Step::Window(_)));
            ("late-data", first.map(|first| format!("step {first}")))
        }
        14 => {
            let restarts = [
                ("restart-strategy.type", "fixed-delay"),
                ("restart-strategy.fixed-delay.attempts", "99"),
            ];
            subject.settings.extend(restarts.map(|(key, value)| (key, value.into())));
            ("restart-loop", here)
        }
        _ => {
            let port = crate::reporters::spare_port().to_string();
            let reporter = [
                ("metrics.reporter.g.type", "graphite"),
                ("metrics.reporter.g.host", "127.0.0.1"),
                ("metrics.reporter.g.port", &port),
                ("metrics.reporter.g.interval", "1 s"),
            ];
            subject.settings.extend(reporter.map(|(key, value)| (key, value.into())));
            ("reporter-down", None)
        }
    };
    Planted { subject, kind, operator }
}

#[test]
#[ignore = "takes a minute"]
fn the_first_finding_names_planted_faults_and_their_places() {
    let rounds = std::env::var("DIAGNOSIS_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let mut rng = Rng::with_seed(rounds as u64);
    let mut planted =
        Vec::from_iter((0..2 * rounds * FAULTS).map(|round| plant(round % FAULTS, &mut rng)));
    planted.extend((0..rounds).map(|_| {
        let feed = Feed { rate: rng.u32(2500..5000).into(), keys: u64::MAX, ..FEED };
        Planted {
            subject: Subject::new(rng.usize(1..4), feed, [Step::Keep(None)]),
            kind: "state-growth",
            operator: Some("step 0".into()),
        }
    }));
    let (count, spins) = (planted.len(), |step: &Step| matches!(step, Step::Map(Work::Spin(_))));
    let misses = each(
        planted,
        |planted| planted.subject.steps.iter().any(spins),
        |Planted { subject, kind, operator }| {
            let folder = tempfile::tempdir().unwrap();
            let findings = first_findings(
                subject.environment(folder.path()),
                if kind == "state-growth" { 40 } else { 20 } * SECOND,
            );
            let is_right = findings
                .first()
                .is_some_and(|first| first.kind.to_string() == kind && first.operator == operator);
            (!is_right).then(|| format!("{kind} at {operator:?} in {subject:?}:\n  {findings:?}"))
        },
    );
    let misses = Vec::from_iter(misses.into_iter().flatten());
    println!("{} of {count} were right\n{}", count - misses.len(), misses.join("\n"));
    assert!(misses.len() * 20 <= count);
}

#[test]
#[ignore = "takes a minute"]
fn healthy_jobs_have_no_findings() {
    let mut rng = Rng::with_seed(7);
    let mut subjects = Vec::from_iter((0..12).map(|round| {
        let feed = Feed { rate: rng.u32(5..2000).into(), says_pending: rng.bool(), ..FEED };
        Subject {
            has_checkpoints: round % 2 == 0,
            ..Subject::new(rng.usize(1..=6), feed, harmless(&mut rng))
        }
    }));
    let windows = || [Step::Window(SECOND)];
    subjects.extend([
        // Input that has gone quiet, and that never came.
        Subject::new(2, Feed { count: 500, ..FEED }, windows()),
        Subject::new(3, Feed { count: 0, ..FEED }, windows()),
        Subject::new(2, Feed { rate: 1.0, ..FEED }, [Step::Window(60 * SECOND)]),
        // Busy, but with time to spare.
        Subject::new(2, FEED, [Step::Rebalance, Step::Map(Work::Sleep(millis(2)))]),
        Subject::new(1, FEED, [Step::Async(millis(100), 100)]),
        // A dominant key that costs nothing, and disorder within the watermarks' delay.
        Subject::new(4, Feed { hot: 0.9, ..FEED }, [Step::Keyed(Work::Nothing)]),
        Subject::new(2, Feed { disorder: 150, ..FEED }, windows()),
        Subject {
            idleness: Some(SECOND),
            ..Subject::new(1, Feed { empty_split: Some(1), ..FEED }, windows())
        },
        // An empty split, where nothing waits for event time.
        Subject::new(2, Feed { empty_split: Some(0), ..FEED }, [Step::Keyed(Work::Nothing)]),
        // As fast as it can.
        Subject::new(
            1,
            Feed { rate: 0.0, ..FEED },
            [Step::Keyed(Work::Nothing), Step::Window(SECOND)],
        ),
        // State that fills up, and state that expires.
        Subject::new(2, Feed { rate: 6000.0, keys: 100_000, ..FEED }, [Step::Keep(None)]),
        Subject::new(
            2,
            Feed { rate: 3000.0, keys: u64::MAX, ..FEED },
            [Step::Keep(Some(3600 * SECOND))],
        ),
    ]);
    let alarms = each(
        subjects,
        |subject| subject.feed.rate == 0.0,
        |subject| {
            let (folder, keeps) =
                (tempfile::tempdir().unwrap(), matches!(subject.steps[..], [Step::Keep(_)]));
            let findings = first_findings(
                subject.environment(folder.path()),
                if keeps { 36 } else { 16 } * SECOND,
            );
            (!findings.is_empty()).then(|| format!("{subject:?}:\n  {findings:?}"))
        },
    );
    assert_eq!(Vec::from_iter(alarms.into_iter().flatten()).join("\n"), "");
}

#[test]
#[ignore = "takes a quarter of a minute"]
fn working_through_files_at_full_speed_is_no_finding() {
    let folder = tempfile::tempdir().unwrap();
    let lines = String::from_iter((0..500_000).map(|n| format!("{n}\n")));
    (0..4).for_each(|file| std::fs::write(folder.path().join(file.to_string()), &lines).unwrap());
    let env = crate::env(1);
    let parse = |line: String| {
        let began = Instant::now();
        while began.elapsed() < Duration::from_micros(30) {}
        line.parse::<i64>().unwrap()
    };
    (env.add_source(FileSource::lines(folder.path())).map(parse))
        .assign_timestamps(|&n| n, Watermarks::monotonous())
        .key_by(|n| n % 10)
        .window(Tumbling::event_time(SECOND))
        .reduce(|a, b| a + b)
        .for_each(drop);
    assert_eq!(first_findings(env, 13 * SECOND), []);
}
