//! The same events and watermarks go through Flink and through Streamgauge.
//!
//! Times are multiples of ten and watermarks end in five. That leaves out the one millisecond in
//! which sessions and joins wait longer than Flink's, which `docs/flink.md` describes.

use std::process::Command;

use super::windows::Shape;
use super::{Event, events, joins, keyed, timers, windows};
use crate::support::Process;
use crate::{env, sorted};

const DELAY: i64 = 204;

fn coarse_events(seed: u64, disorder: i64) -> Vec<Event> {
    let events = events(&mut fastrand::Rng::with_seed(seed), 1500, disorder);
    events.into_iter().map(|event| Event { time: 10 * event.time, ..event }).collect()
}

#[test]
#[ignore = "needs Flink; run scripts/test --full"]
fn windows_joins_and_timers_give_flinks_results() {
    let (unruly, left, right) = (coarse_events(1, 90), coarse_events(2, 20), coarse_events(3, 20));
    let (mut cases, mut ours) = (String::new(), Vec::new());
    for (name, events) in [("unruly", &unruly), ("left", &left), ("right", &right)] {
        cases.extend(
            events
                .iter()
                .map(|Event { id, key, time }| format!("event {name} {id} {key} {time}\n")),
        );
    }

    let grids =
        [(100, 100, 0), (70, 70, 30), (200, 50, 0), (250, 100, 20), (30, 100, 0), (900, 10, 0)];
    let grids = grids.map(|(size, slide, offset)| Shape::Grid { size, slide, offset });
    let shapes = grids.into_iter().chain([10, 60, 200].map(Shape::Gap));
    for (index, (shape, lateness)) in
        shapes.flat_map(|shape| [(shape, 0), (shape, 300)]).enumerate()
    {
        let case = match shape {
            Shape::Grid { size, slide, offset } => {
                format!("grid {lateness} {size} {slide} {offset}")
            }
            Shape::Gap(gap) => format!("gap {lateness} {gap}"),
        };
        let env = env(1 + index % 4);
        let (rows, late) =
            windows::run(env.clone(), keyed(env.from_iter(unruly.clone()), DELAY), shape, lateness);
        ours.extend(
            rows.iter()
                .map(|(key, start, end, _, ids)| format!("{case}: {key} {start} {end} {ids:?}")),
        );
        ours.extend(late.iter().map(|event| format!("{case}: late {}", event.id)));
        cases += &format!("{case}\n");
    }
    for (lower, upper) in [(-100, 100), (0, 0), (50, 300), (-400, -200)] {
        let pairs = joins::run(env(3), [&left, &right], DELAY, lower..=upper);
        ours.extend(
            pairs.iter().map(|(a, b, time)| format!("join {lower} {upper}: {a} {b} {time}")),
        );
        cases += &format!("join {lower} {upper}\n");
    }
    ours.extend(
        timers::run(env(2), unruly, DELAY)
            .iter()
            .map(|(key, time)| format!("timers: {key} {time}")),
    );
    cases += "timers\n";

    let (flinks, ours) = (sorted(on_flink(&cases)), sorted(ours));
    let difference = flinks.iter().zip(&ours).find(|(flinks, ours)| flinks != ours);
    assert_eq!((difference, flinks.len()), (None, ours.len()));
    assert!(ours.len() > 50_000, "{}", ours.len());
}

fn on_flink(cases: &str) -> Vec<String> {
    let (home, folder) = (
        std::env::var("FLINK_HOME").expect("run scripts/test --full"),
        tempfile::tempdir().unwrap(),
    );
    let (classes, input) =
        (format!("{home}/lib/*:{}", folder.path().display()), folder.path().join("cases"));
    std::fs::write(&input, cases).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/jobs/models/FlinkResults.java");
    crate::support::compile_java(source, &classes, folder.path());
    let output = folder.path().join("results");
    let ended = Process::start(
        Command::new("java")
            .arg(format!("-Djava.io.tmpdir={}", folder.path().display()))
            .args(["-cp", &classes, "FlinkResults", &DELAY.to_string()])
            .args([&input, &output]),
    )
    .ended();
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    std::fs::read_to_string(output).unwrap().lines().map(String::from).collect()
}
