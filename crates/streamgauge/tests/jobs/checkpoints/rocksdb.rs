use std::path::Path;
use std::time::Duration;

use streamgauge::prelude::*;
use tempfile::tempdir;

use super::{
    SEEN, Tap, await_checkpoint, checkpointed, expected_sums, metric, run_to, running_sums,
};
use crate::support::until;
use crate::{env, sorted};

/// With room for a few thousand keys.
fn on_disk(env: Environment, local: &Path) -> Environment {
    env.set("state.backend.type", "rocksdb").set("state.backend.rocksdb.localdir", local.display());
    env.set("state.backend.rocksdb.memory.fixed-per-slot", "1 mb");
    env
}

#[test]
fn state_that_does_not_fit_memory_is_exact_and_moves_between_backends() -> Result<()> {
    const KEYS: u64 = 20_000;
    let [local, checkpoints, saved] = [tempdir()?, tempdir()?, tempdir()?];
    let sums = |numbers| running_sums(numbers, KEYS);
    for (parallelism, is_on_disk, numbers) in
        [(2, true, 0..2 * KEYS), (3, true, 2 * KEYS..3 * KEYS), (1, false, 3 * KEYS..4 * KEYS)]
    {
        let env = checkpointed(parallelism, &checkpoints);
        let env = if is_on_disk { on_disk(env, local.path()) } else { env };
        env.set("execution.checkpointing.interval", "500 ms");
        assert!(
            sorted(run_to(env, numbers.end, u64::MAX, sums)?.0) == expected_sums(numbers, KEYS)
        );
    }

    let (disk, tap) =
        (on_disk(checkpointed(2, &checkpoints), local.path()), Tap::until(5 * KEYS, u64::MAX));
    disk.set("execution.checkpointing.interval", "1 h");
    sums(tap.stream(&disk)).collect();
    let job = disk.execute_detached("disk")?;
    tap.await_limit();
    let savepoint = job.stop_with_savepoint(&saved)?;
    job.wait()?;
    assert_eq!(std::fs::read_dir(&local)?.count(), 0, "a database is left behind");
    drop(checkpoints);

    let heap = env(4);
    heap.set("execution.state-recovery.path", savepoint);
    let (last, result) = run_to(heap, 6 * KEYS, 6 * KEYS, sums)?;
    assert!(
        sorted(last) == expected_sums(5 * KEYS..6 * KEYS, KEYS)
            && result.accumulator(SEEN)? == 6 * KEYS as i64
    );
    Ok(())
}

#[test]
fn checkpoints_are_incremental_and_the_database_reports_under_flinks_names() -> Result<()> {
    let ([local, checkpoints], tap) = ([tempdir()?, tempdir()?], Tap::until(60_000, u64::MAX));
    let env = on_disk(checkpointed(1, &checkpoints), local.path());
    let wanted = [
        "total-sst-files-size",
        "num-files-at-level",
        "num-running-compactions",
        "estimate-pending-compaction-bytes",
        "is-write-stopped",
        "block-cache-usage",
        "stall-micros",
        "bytes-written",
    ];
    wanted
        .iter()
        .fold(&env, |env, name| env.set(&format!("state.backend.rocksdb.metrics.{name}"), true));
    env.set("execution.checkpointing.interval", "200 ms");
    running_sums(tap.stream(&env), 1 << 40);
    let job = env.execute_detached("incremental")?;
    tap.await_limit();
    await_checkpoint(&job);
    until(|| 10.0 * metric(&job, "lastCheckpointSize") < metric(&job, "lastCheckpointFullSize"));
    assert_eq!(metric(&job, "numKeys"), 60_000.0);

    let metrics = job.metrics();
    let page = streamgauge::metrics::reporters::Prometheus::default().render(&metrics);
    for name in [
        "default_rocksdb_total_sst_files_size",
        "default_rocksdb_num_files_at_level0",
        "default_rocksdb_is_write_stopped",
        "rocksdb_stall_micros",
        "compactionPendingBytes",
        "isWriteStalled",
    ] {
        assert!(
            page.contains(&format!("\nflink_taskmanager_job_task_operator_{name}{{")),
            "{name}"
        );
    }
    assert!(
        ["total-sst-files-size", "bytes_written"]
            .iter()
            .all(|name| metrics.named(&format!("rocksdb.{name}")).sum() > Some(100_000.0))
    );
    assert_eq!(metrics.named("rocksdb.estimate-num-keys").sum(), None);

    // Files that only older checkpoints needed are gone.
    job.stop();
    let full_size = job.wait()?.metrics().named("lastCheckpointFullSize").sum().unwrap();
    let shared = std::fs::read_dir(checkpoints.path().join("shared"))?
        .map(|file| file.unwrap().metadata().unwrap().len());
    assert!(shared.sum::<u64>() as f64 <= full_size);
    Ok(())
}

#[test]
fn state_on_disk_expires_without_its_key_coming_again() -> Result<()> {
    let ([local, checkpoints], tap) = ([tempdir()?, tempdir()?], Tap::until(20_000, u64::MAX));
    let env = on_disk(checkpointed(1, &checkpoints), local.path());
    env.set("execution.checkpointing.interval", "200 ms");
    tap.stream(&env).key_by(|&n| n).rich_map(|ctx| {
        let seen = ctx.value_state_with_ttl("seen", Duration::from_secs(2))?;
        Ok(move |n, ctx: &mut KeyedContext<'_, u64>| Ok((seen.set(ctx, n), n).1))
    });
    let job = env.execute_detached("expiry")?;
    until(|| metric(&job, "numKeys") > 1000.0);
    tap.await_limit();
    until(|| metric(&job, "numKeys") == 0.0);
    Ok(())
}
