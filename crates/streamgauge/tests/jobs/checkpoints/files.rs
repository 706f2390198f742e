//! A file source goes on exactly where it was.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use streamgauge::JobState;
use streamgauge::connectors::{FileSource, Source, SourceReader};
use streamgauge::prelude::*;
use tempfile::tempdir;

use super::checkpointed;
use crate::sorted;

/// Reads about `records` more, and suspends the job unless it has come to its end by then.
fn read_some<S: Source>(
    source: S,
    checkpoints: &Path,
    parallelism: usize,
    records: usize,
) -> Result<(Vec<<S::Reader as SourceReader>::Out>, JobState)> {
    let (env, (enough, told), seen) =
        (checkpointed(parallelism, checkpoints), mpsc::channel(), Arc::new(AtomicUsize::new(0)));
    let slowed = env.add_source(source).rich_map(move |ctx| {
        let (enough, seen, stop) = (enough.clone(), Arc::clone(&seen), ctx.stop_signal());
        Ok(move |record| {
            if seen.fetch_add(1, SeqCst) >= records {
                let _ = enough.send(());
                crate::support::until(|| stop.is_set());
            }
            Ok(record)
        })
    });
    let output = slowed.collect();
    let job = env.execute_detached("files")?;
    while !job.state().has_ended() {
        told.recv_timeout(Duration::from_millis(5)).inspect(|()| job.stop()).ok();
    }
    let state = job.wait()?.state();
    Ok((output.take(), state))
}

#[test]
fn files_of_every_kind_are_read_once_over_many_stops_and_rescalings() -> Result<()> {
    let (input, checkpoints, mut rng) = (tempdir()?, tempdir()?, fastrand::Rng::with_seed(9));
    let note = |id: u32| {
        if id.is_multiple_of(3) { format!("two\n{id},\"lines\" 北京") } else { "plain".into() }
    };
    let text = |ids: std::ops::Range<u32>, end: &str| {
        let rows = ids.map(|id| format!("{id},\"{}\"{end}", note(id).replace('"', "\"\"")));
        format!("id,note{end}{}", String::from_iter(rows))
    };
    let utf16 = Vec::from_iter(
        format!("\u{feff}{}", text(9000..15_000, "\r\n")).encode_utf16().flat_map(u16::to_le_bytes),
    );
    std::fs::write(input.path().join("a.csv"), text(0..9000, "\n"))?;
    std::fs::write(input.path().join("b.csv"), utf16)?;
    std::fs::write(input.path().join("c.csv"), text(0..0, "\n"))?;
    std::fs::write(input.path().join("d.csv"), text(15_000..20_000, "\r\n").trim_end())?;

    let (mut all, mut runs) = (Vec::<(u32, String)>::new(), 0);
    loop {
        let (rows, state) = read_some(
            FileSource::csv(input.path()),
            checkpoints.path(),
            rng.usize(1..=4),
            rng.usize(..1200),
        )?;
        all.extend(rows);
        runs += 1;
        if state == JobState::Finished {
            break;
        }
    }
    assert!(
        runs > 4 && sorted(all) == Vec::from_iter((0..20_000).map(|id| (id, note(id)))),
        "after {runs} runs"
    );
    Ok(())
}

#[test]
fn a_file_may_move_and_grow_but_not_be_replaced() -> Result<()> {
    let (input, checkpoints) = (tempdir()?, tempdir()?);
    let lines =
        |numbers: std::ops::Range<u32>| String::from_iter(numbers.map(|n| format!("{n:06}\n")));
    let [first, moved] = ["first", "moved"].map(|name| input.path().join(name));
    let read =
        |path: &Path, records| read_some(FileSource::lines(path), checkpoints.path(), 2, records);
    std::fs::write(&first, lines(0..40_000))?;
    let (before, _) = read(&first, 100)?;

    for other in [lines(1..40_001), lines(0..39_999)] {
        std::fs::write(&first, other)?;
        let error = read(&first, 0).unwrap_err().to_string();
        assert!(error.contains(&format!("{} is not the file", first.display())), "{error}");
    }
    std::fs::write(&moved, lines(0..45_000))?;
    let (after, _) = read(&moved, usize::MAX)?;
    assert!(sorted([before, after].concat()).into_iter().eq(lines(0..45_000).lines()));
    // That the job has finished is no answer for another file.
    assert!(read(&first, 0).is_err());
    Ok(())
}
