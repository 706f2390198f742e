use std::path::Path;
use std::time::Duration;

use streamgauge::JobState;
use streamgauge::prelude::*;
use tempfile::tempdir;

use super::{SEEN, Tap, checkpointed, expected_sums, run_to, running_sums};
use crate::{env, sorted};

const START: &str = "execution.state-recovery.path";

#[test]
fn a_savepoint_can_be_moved_and_starts_a_job_at_another_parallelism() -> Result<()> {
    let (folder, tap, first) = (tempdir()?, Tap::until(1000, u64::MAX), env(2));
    running_sums(tap.stream(&first), 300).collect();
    let job = first.execute_detached("saved")?;
    tap.await_limit();
    let running = job.savepoint(&folder)?;
    tap.open_to(2000);
    tap.await_limit();
    let not_a_folder = Path::new(&running).join("_metadata").join("below");
    assert!(job.stop_with_savepoint(not_a_folder).is_err() && !job.is_stopping());
    let last = job.stop_with_savepoint(&folder)?;
    assert!(job.savepoint(&folder).is_err());
    assert_eq!(job.wait()?.state(), JobState::Suspended);

    let moved = folder.path().join("moved");
    std::fs::rename(last, &moved)?;
    for (path, from, parallelism) in [
        (format!("{running}/_metadata"), 1000, 3),
        (format!("file://{}", moved.display()), 2000, 1),
    ] {
        let env = env(parallelism);
        env.set("execution.savepoint.path", path);
        let (sums, result) = run_to(env, 3000, 3000, |numbers| running_sums(numbers, 300))?;
        assert!(
            sorted(sums) == expected_sums(from..3000, 300) && result.accumulator(SEEN)? == 3000
        );
    }
    Ok(())
}

#[test]
fn a_job_that_is_started_twice_with_one_savepoint_goes_on_from_its_own_checkpoints() -> Result<()> {
    let ([saved, checkpoints], tap) = ([tempdir()?, tempdir()?], Tap::until(100, u64::MAX));
    let first = checkpointed(1, &checkpoints);
    running_sums(tap.stream(&first), 9).collect();
    let job = first.execute_detached("saved")?;
    tap.await_limit();
    let savepoint = job.savepoint(&saved)?;
    tap.open_to(150);
    tap.await_limit();
    job.stop();
    job.wait()?;

    for numbers in [100..200, 200..300] {
        let env = checkpointed(2, &checkpoints);
        env.set(START, &savepoint);
        let (sums, _) = run_to(env, numbers.end, 300, |numbers| running_sums(numbers, 9))?;
        assert_eq!(sorted(sums), expected_sums(numbers, 9));
    }
    Ok(())
}

#[test]
fn a_savepoint_that_is_not_there_stops_the_job_from_starting() {
    let env = env(1);
    env.set(START, "/no/such/savepoint").from_iter([1]);
    assert_eq!(
        env.execute("lost").unwrap_err().to_string(),
        "there is no savepoint or checkpoint at /no/such/savepoint"
    );
}

/// One of each thing that format version 1 can hold. `fixtures/savepoint-v1` is this job at 100.
fn everything(numbers: DataStream<u64>) -> DataStream<String> {
    const YEARS: Duration = Duration::from_secs(200 * 365 * 86_400);
    let ms = Duration::from_millis;
    let timed = numbers.assign_timestamps(|&n| n as i64, Watermarks::bounded(ms(5)));
    let keyed = || timed.clone().key_by(|n| format!("k{}", n % 3));
    let windows = |uid, windows: streamgauge::Windows| {
        let sums = keyed()
            .window(windows)
            .allowed_lateness(ms(20))
            .aggregate(LongCounter::default, |n| n as i64);
        sums.uid(uid).map(move |window| format!("{uid} {window:?}"))
    };
    let states = keyed().rich_map(|ctx| {
        let value = ctx.value_state_with_ttl::<u64>("value", YEARS)?;
        let (list, map) = (
            ctx.list_state_with_ttl::<u64>("list", YEARS)?,
            ctx.map_state_with_ttl::<u64, u64>("map", YEARS)?,
        );
        Ok(move |n: u64, ctx: &mut KeyedContext<'_, String>| {
            *value.or_default(ctx) += n;
            list.push(ctx, n);
            *map.or_default(ctx, n % 2) += 1;
            Ok(format!("{n} {:?} {} {:?}", value.get(ctx), list.get(ctx).len(), map.get(ctx, &0)))
        })
    });
    (windows("sliding", Sliding::event_time(ms(30), ms(10)).into()))
        .union(windows("sessions", Session::event_time(ms(4)).into()))
        .union(
            keyed().interval_join(keyed(), 1..10).map(|a, b| format!("pair {a} {b}")).uid("join"),
        )
        .union(states.uid("states"))
        .union(running_sums(timed, 7).map(|sum| format!("{sum:?}")))
}

#[test]
fn a_savepoint_of_format_version_1_opens_whole() -> Result<()> {
    let folder = tempdir()?;
    let before = run_to(checkpointed(1, &folder), 100, 200, everything)?.0;
    let env = env(3);
    env.set(START, concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/savepoint-v1"));
    let (after, result) = run_to(env, 200, 200, everything)?;
    assert_eq!(
        sorted([before, after].concat()),
        sorted(run_to(crate::env(1), 200, 200, everything)?.0)
    );
    assert_eq!(result.accumulator(SEEN)?, 200);
    Ok(())
}
