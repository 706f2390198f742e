use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use streamgauge::JobState;
use streamgauge::connectors::{Committer, SinkWriter, Transactions};
use streamgauge::prelude::*;
use tempfile::tempdir;

use super::{
    SEEN, Tap, await_checkpoint, checkpointed, expected_sums, metric, run_to, running_sums,
};
use crate::support::{eventually, until};
use crate::{env, numbers, sorted};

/// Fails at the number `at`, so many times.
fn failing(numbers: DataStream<u64>, at: u64, times: u32) -> DataStream<u64> {
    let left = AtomicU32::new(times);
    numbers.try_map(move |n| {
        match n == at && left.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            true => Err("planted"),
            false => Ok(n),
        }
    })
}

#[test]
fn after_a_restart_nothing_is_lost_or_counted_twice() -> Result<()> {
    let (folder, tap) = (tempdir()?, Tap::until(400, 1000));
    let env = checkpointed(3, &folder);
    let sums = running_sums(failing(tap.stream(&env), 700, 1), 7).collect();
    let job = env.execute_detached("restart")?;
    tap.await_limit();
    await_checkpoint(&job);
    tap.open_to(1000);
    let result = job.wait()?;
    assert_eq!((result.accumulator(SEEN)?, sorted(sums.take())), (1000, expected_sums(0..1000, 7)));
    let metrics = result.metrics();
    assert_eq!(metrics.named("numRestarts").sum(), Some(1.0));
    // Only the second attempt's series are there, and they began at the checkpoint.
    let read = metrics.named("numRecordsIn").of_operator("Source: Custom Source");
    assert!(read.samples().len() == 1 && (300.0..=600.0).contains(&read.sum().unwrap()));
    assert!(metrics.named("lastCheckpointRestoreTimestamp").sum().is_some());
    Ok(())
}

#[test]
fn latency_is_measured_again_after_a_restart() -> Result<()> {
    let (folder, tap) = (tempdir()?, Tap::until(0, u64::MAX));
    let env = checkpointed(1, &folder);
    env.set_latency_tracking_interval(Duration::from_millis(5));
    let queue = failing(tap.stream(&env), 0, 1).rebalance();
    queue
        .for_each(|_| std::thread::sleep(Duration::from_millis(100)))
        .name("Out")
        .slot_sharing_group("slow");
    let job = env.execute_detached("markers")?;
    let markers = || job.metrics().named("latency").of_operator("Sink: Out").distribution();
    until(|| {
        markers().is_some_and(|markers| markers.count() > 5 && markers.quantile(0.5) < Some(50.0))
    });
    tap.open_to(u64::MAX);
    until(|| metric(&job, "numRestarts") == 1.0);
    let count =
        eventually(|| markers().filter(|markers| markers.quantile(0.5) >= Some(100.0))).count();
    until(|| markers().is_some_and(|markers| markers.count() > count));
    assert_eq!(job.metrics().named("latency").of_operator("Sink: Out").samples().len(), 1);
    Ok(())
}

#[test]
fn it_gives_up_with_the_cause_after_three_failures_without_progress() -> Result<()> {
    let (folder, attempts) = (tempdir()?, Arc::new(AtomicU32::new(0)));
    let (env, counted) = (checkpointed(2, &folder), Arc::clone(&attempts));
    env.from_iter(0..10)
        .try_map(move |_| Err::<(), _>(format!("attempt {}", counted.fetch_add(1, SeqCst) + 1)));
    let error = env.execute("hopeless").unwrap_err().to_string();
    assert!(error.ends_with("gave up after 3 failures without progress: attempt 3"), "{error}");
    Ok(())
}

#[test]
fn a_named_strategy_restarts_from_the_beginning_without_checkpoints() -> Result<()> {
    let env = env(2);
    env.set("restart-strategy.type", "fixed-delay")
        .set("restart-strategy.fixed-delay.delay", "1 ms");
    running_sums(failing(numbers(&env, 5000), 4000, 1), 7);
    assert_eq!(env.execute("again")?.accumulator(SEEN)?, 5000);
    Ok(())
}

#[test]
fn a_job_can_be_cancelled_while_it_waits_to_restart() -> Result<()> {
    let folder = tempdir()?;
    let env = checkpointed(1, &folder);
    env.set("restart-strategy.exponential-delay.initial-backoff", "1 min");
    failing(numbers(&env, 9), 0, 1);
    let job = env.execute_detached("waiting")?;
    until(|| job.state() == JobState::Restarting && metric(&job, "downtime") > 0.0);
    job.cancel();
    assert_eq!(job.wait()?.state(), JobState::Canceled);
    Ok(())
}

#[test]
fn a_stopped_job_resumes_at_any_parallelism_and_a_finished_one_only_gives_its_result() -> Result<()>
{
    let folder = tempdir()?;
    let run = |parallelism, limit, fresh: bool| {
        let env = checkpointed(parallelism, &folder);
        env.set("execution.state-recovery.fresh", fresh);
        let (sums, result) = run_to(env, limit, 9000, |numbers| running_sums(numbers, 500))?;
        Result::<_>::Ok((sorted(sums), result.state(), result.accumulator(SEEN)?))
    };
    assert!(run(2, 3000, false)? == (expected_sums(0..3000, 500), JobState::Suspended, 3000));
    assert!(run(4, 5000, false)? == (expected_sums(3000..5000, 500), JobState::Suspended, 5000));
    assert!(run(1, 9000, false)? == (expected_sums(5000..9000, 500), JobState::Finished, 9000));
    assert!(run(3, 9000, false)? == (Vec::new(), JobState::Finished, 9000));
    assert!(run(2, 9000, true)? == (expected_sums(0..9000, 500), JobState::Finished, 9000));
    assert_eq!(std::fs::read_dir(&folder)?.count(), 2, "one checkpoint and the lock");
    Ok(())
}

#[test]
fn suspending_fires_no_window_early_and_what_was_late_stays_late() -> Result<()> {
    let folder = tempdir()?;
    let run = |limit| {
        let (windows, result) = run_to(checkpointed(2, &folder), limit, 30, |numbers| {
            let time = |&n: &u64| if n == 15 { 3 } else { n as i64 };
            let windows = numbers.assign_timestamps(time, Watermarks::monotonous()).key_by(|_| ());
            let counts = windows
                .window(Tumbling::event_time(Duration::from_millis(10)))
                .aggregate(LongCounter::default, |_| 1);
            counts.map(|window| (window.start.as_millis(), window.value, window.partial))
        })?;
        Result::<_>::Ok((windows, result.metrics().named("numLateRecordsDropped").sum()))
    };
    assert_eq!(run(15)?, (vec![(0, 10, false)], Some(0.0)));
    assert_eq!(run(30)?, (vec![(10, 9, false), (20, 10, false)], Some(1.0)));
    Ok(())
}

#[test]
fn checkpoints_go_on_after_a_source_has_ended_which_is_not_read_again() -> Result<()> {
    let folder = tempdir()?;
    let mut all = Vec::new();
    for limit in [100, 200] {
        let (env, tap) = (checkpointed(2, &folder), Tap::until(limit, 200));
        let once = env.from_blocking_iter(1000..1050);
        let output = tap.stream(&env).union(once).rebalance().collect();
        let job = env.execute_detached("partly")?;
        until(|| {
            all.extend(output.take());
            all.len() as u64 == limit + 50
        });
        if limit < 200 {
            await_checkpoint(&job);
            job.cancel();
        }
        job.wait()?;
    }
    assert!(sorted(all).into_iter().eq((0..200).chain(1000..1050)));
    Ok(())
}

#[test]
fn two_jobs_cannot_share_a_folder() -> Result<()> {
    let folder = tempdir()?;
    let start = || {
        let env = checkpointed(1, &folder);
        Tap::until(0, 1).stream(&env);
        env.execute_detached("one at a time")
    };
    let first = start()?;
    assert!(start().err().unwrap().to_string().starts_with("another job is running"));
    drop(first);
    start().map(drop).map_err(Into::into)
}

#[test]
fn a_source_that_cannot_replay_is_not_restarted_over_the_gap_unless_told_to() -> Result<()> {
    let folder = tempdir()?;
    let start = |allows_gaps: bool| {
        let (env, (sender, input)) = (checkpointed(1, &folder), mpsc::channel());
        env.set("execution.state-recovery.allow-gaps", allows_gaps);
        running_sums(failing(env.from_blocking_iter(input), 13, 1), 1);
        env.execute_detached("gaps").map(|job| (job, sender))
    };
    let (job, sender) = start(false)?;
    sender.send(1)?;
    until(|| job.accumulator(SEEN) == Ok(1));
    await_checkpoint(&job);
    sender.send(13)?;
    let error = job.wait().unwrap_err().to_string();
    assert!(
        error.contains("not restarted, since \"Source: Collection Source\" cannot read again")
            && error.ends_with("planted"),
        "{error}"
    );
    assert!(start(false).err().unwrap().to_string().contains("allow-gaps"));

    // A stop loses nothing that was read, so it leaves no gap.
    for (allows_gaps, seen) in [(true, 2), (false, 3)] {
        let (job, sender) = start(allows_gaps)?;
        sender.send(1)?;
        until(|| job.accumulator(SEEN) == Ok(seen));
        job.stop();
        assert_eq!(job.wait()?.state(), JobState::Suspended);
    }
    Ok(())
}

#[test]
fn checkpoints_complete_quickly_under_heavy_backpressure_in_a_diamond() -> Result<()> {
    let folder = tempdir()?;
    let env = checkpointed(2, &folder);
    env.set("execution.checkpointing.timeout", "20 s");
    let source = numbers(&env, u64::MAX);
    let slow =
        source.clone().rebalance().map(|n| (std::thread::sleep(Duration::from_millis(2)), n).1);
    running_sums(source.union(slow.slot_sharing_group("slow")), 1000);
    let job = env.execute_detached("backpressure")?;
    until(|| metric(&job, "numberOfCompletedCheckpoints") >= 8.0);
    // A source that could run ahead would have sent millions by now, and each takes 2 ms.
    assert!(
        metric(&job, "numberOfFailedCheckpoints") == 0.0
            && metric(&job, "lastCheckpointDuration") < 5000.0
    );
    let metrics = job.metrics();
    for name in [
        "checkpointAlignmentTime",
        "checkpointStartDelayNanos",
        "stateSize",
        "numKeys",
        "lastCheckpointFullSize",
    ] {
        assert!(metrics.named(name).sum() > Some(0.0), "{name}");
    }
    Ok(())
}

#[test]
fn a_checkpoint_that_times_out_releases_the_job_and_its_output_comes_with_the_next() -> Result<()> {
    let (folder, tap, stuck) = (tempdir()?, Tap::until(100, 200), Arc::new(AtomicBool::new(true)));
    let (env, shared) = (checkpointed(2, &folder), Arc::clone(&stuck));
    env.set("execution.checkpointing.timeout", "300 ms");
    let blocked =
        env.from_iter([1000]).rebalance().map(move |n| (until(|| !shared.load(SeqCst)), n).1);
    let output =
        running_sums(tap.stream(&env).union(blocked.slot_sharing_group("stuck")), 2000).collect();
    let job = env.execute_detached("timeout")?;
    until(|| metric(&job, "numberOfFailedCheckpoints") >= 2.0);
    tap.open_to(150);
    until(|| job.accumulator(SEEN) == Ok(150));
    stuck.store(false, SeqCst);
    await_checkpoint(&job);
    tap.open_to(200);
    job.wait()?;
    assert!(sorted(output.take()).into_iter().map(|(n, _)| n).eq((0..200).chain([1000])));
    Ok(())
}

/// A store with transactions, whose third commit fails once it has taken effect.
#[derive(Clone, Default)]
struct Store {
    committed: Arc<Mutex<std::collections::BTreeSet<Vec<u64>>>>,
    commits: Arc<AtomicU64>,
}

struct StoreWriter(Vec<u64>, Transactions<Vec<u64>>);

impl Committer for Store {
    type Transaction = Vec<u64>;

    fn commit(&self, numbers: Vec<u64>) -> Result<()> {
        self.committed.lock().unwrap().insert(numbers);
        if self.commits.fetch_add(1, SeqCst) == 2 { Err("no reply".into()) } else { Ok(()) }
    }

    fn discard_uncommitted(&self) -> Result<()> {
        Ok(())
    }
}

impl SinkWriter<u64> for StoreWriter {
    fn write(&mut self, n: u64) -> Result<()> {
        self.0.push(n);
        Ok(())
    }

    fn poll_checkpoint(&mut self) -> Result<bool> {
        self.1.prepare(&std::mem::take(&mut self.0)).map(|()| true)
    }

    fn poll_close(&mut self) -> Result<bool> {
        self.poll_checkpoint()
    }
}

#[test]
fn a_commit_that_fails_is_made_again_with_those_after_it() -> Result<()> {
    let (folder, tap, store) = (tempdir()?, Tap::until(500, 1000), Store::default());
    let (env, shared) = (checkpointed(4, &folder), store.clone());
    tap.stream(&env).rebalance().add_sink(move |ctx: &mut RuntimeContext| {
        Ok(StoreWriter(Vec::new(), ctx.two_phase_commit(shared.clone())?))
    });
    let job = env.execute_detached("commits")?;
    until(|| metric(&job, "numRestarts") == 1.0);
    tap.open_to(1000);
    job.wait()?;
    assert!(
        sorted(store.committed.lock().unwrap().iter().flatten().copied().collect())
            .into_iter()
            .eq(0..1000)
    );
    Ok(())
}

#[test]
fn keys_that_change_while_they_are_being_saved_are_saved_as_they_were() -> Result<()> {
    // So many keys take many turns to save, during which the job goes on and then fails.
    const KEYS: u64 = 150_000;
    let (folder, tap) = (tempdir()?, Tap::until(KEYS, 6 * KEYS));
    let env = checkpointed(2, &folder);
    let wrong = running_sums(failing(tap.stream(&env), 5 * KEYS, 1), KEYS)
        .filter(|&(n, sum)| expected_sums(n..n + 1, KEYS) != [(n, sum)])
        .collect();
    let job = env.execute_detached("many keys")?;
    tap.await_limit();
    tap.open_to(5 * KEYS - 1);
    let completed = metric(&job, "numberOfCompletedCheckpoints");
    until(|| metric(&job, "numberOfCompletedCheckpoints") > completed);
    tap.open_to(6 * KEYS);
    assert_eq!((job.wait()?.accumulator(SEEN)?, wrong.take()), (6 * KEYS as i64, Vec::new()));
    Ok(())
}

#[test]
fn a_stop_that_comes_after_the_sources_have_ended_takes_one_checkpoint() -> Result<()> {
    struct Last(std::sync::mpsc::Sender<()>, streamgauge::StopSignal);

    impl streamgauge::connectors::SinkWriter<u64> for Last {
        fn write(&mut self, _: u64) -> Result<()> {
            Ok(())
        }

        fn poll_close(&mut self) -> Result<bool> {
            self.0.send(())?;
            until(|| self.1.is_set());
            std::thread::sleep(super::OFTEN * 5);
            Ok(true)
        }
    }

    let (folder, (closing, told)) = (tempdir()?, std::sync::mpsc::channel());
    let env = checkpointed(1, &folder);
    env.set("execution.checkpointing.interval", "1 h");
    env.from_iter(0..10_u64)
        .add_sink(move |ctx: &mut RuntimeContext| Ok(Last(closing.clone(), ctx.stop_signal())));
    let job = env.execute_detached("late stop")?;
    told.recv()?;
    job.stop();
    until(|| job.state().has_ended());
    assert_eq!(job.wait()?.metrics().named("numberOfCompletedCheckpoints").sum(), Some(1.0));
    Ok(())
}
