//! The `sensor` workload as plain loops, with no engine around them.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use streamgauge::Result;

use crate::run::Run;
use crate::sensor::classify;

/// Each thread takes the lines that begin in its stretch of the file, and reads them into one buffer.
pub fn sensor(run: &Run, input: &Path, threads: u64) -> Result<()> {
    let size = input.metadata()?.len();
    let read = |thread: u64| {
        let (mut at, end) = (size * thread / threads, size * (thread + 1) / threads);
        let (mut file, mut line) =
            (BufReader::with_capacity(1 << 16, File::open(input)?), String::new());
        if at > 0 {
            file.seek(SeekFrom::Start(at - 1))?;
            at += file.skip_until(b'\n')? as u64 - 1;
        }
        let (mut by_verdict, mut chars) = ([0; 2], 0);
        while at < end {
            line.clear();
            at += file.read_line(&mut line)? as u64;
            let (is_high, verdict) = classify(line.trim_ascii_end())?;
            by_verdict[usize::from(is_high)] += 1;
            chars += black_box(verdict).len() as i64;
        }
        let [normal, high] = by_verdict;
        let all = normal + high;
        for (name, total) in [
            ("lines", all),
            ("all", all),
            ("normal", normal),
            ("exception", high),
            ("chars", chars),
        ] {
            run.add(name, total);
        }
        run.end();
        Ok(())
    };
    run.begin();
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..threads).map(|thread| scope.spawn(move || read(thread))));
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a loop panicked")?)
    })
}
