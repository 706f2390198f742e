//! A log that grows and is rotated, while its job runs and while it is down.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use streamgauge::JobHandle;
use streamgauge::connectors::{Collected, Csv, FollowSource};

use crate::support::until;

struct Log {
    folder: tempfile::TempDir,
    next: u32,
}

impl Log {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), next: 0 }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn add(&self, name: &str, text: &str) {
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        let header = if file.metadata().unwrap().len() == 0 { "number\n" } else { "" };
        file.write_all(format!("{header}{text}").as_bytes()).unwrap();
    }

    fn write(&mut self, count: u32) {
        self.add(
            "app.log",
            &String::from_iter((self.next..self.next + count).map(|n| format!("{n}\n"))),
        );
        self.next += count;
    }

    fn rename(&self, to: &str) {
        fs::rename(self.path("app.log"), self.path(to)).unwrap();
    }

    fn copy_and_empty(&self, to: &str) {
        fs::copy(self.path("app.log"), self.path(to)).unwrap();
        File::create(self.path("app.log")).unwrap();
    }

    fn pack(&self, name: &str) {
        let packed = File::create(self.path(&format!("{name}.gz"))).unwrap();
        let mut packer = flate2::write::GzEncoder::new(&packed, Default::default());
        packer
            .write_all(&fs::read(self.path(name)).unwrap())
            .and_then(|()| packer.finish())
            .unwrap();
        packed.set_modified(self.path(name).metadata().unwrap().modified().unwrap()).unwrap();
        fs::remove_file(self.path(name)).unwrap();
    }

    fn follow(&self) -> Follower {
        let env = crate::env(2);
        env.enable_checkpointing(Duration::from_millis(20), self.path("saved"));
        let rows =
            env.add_source(FollowSource::new(self.path("app.log"), Csv::default())).collect();
        Follower(env.execute_detached("follow").unwrap(), rows)
    }
}

struct Follower(JobHandle, Collected<(u32,)>);

impl Follower {
    #[track_caller]
    fn expect(&self, numbers: Range<u32>) {
        let mut read = Vec::new();
        until(|| {
            read.extend(self.1.take().into_iter().map(|row| row.0));
            read.last() >= Some(&(numbers.end - 1)) || self.0.wait_timeout(Duration::ZERO)
        });
        assert_eq!(read, Vec::from_iter(numbers));
    }

    fn stop(self) {
        self.0.stop();
        self.0.wait().unwrap();
        assert_eq!(self.1.take(), []);
    }
}

#[test]
fn each_line_is_read_once_through_every_kind_of_rotation() {
    let mut log = Log::new();
    log.add("app.log.9", "999999\n");
    log.write(3);
    log.add("app.log", "3");
    let job = log.follow();
    job.expect(0..3);
    // The writer finishes its line in the file that it has open.
    log.rename("app.log.1");
    log.next += 1;
    log.write(2);
    log.add("app.log.1", "\n");
    job.expect(3..6);
    log.write(2000);
    log.copy_and_empty("app.log.2");
    log.write(3000);
    job.expect(6..5006);
    File::create(log.path("app.log")).unwrap();
    log.write(4);
    job.expect(5006..5010);
    job.stop();
}

#[test]
fn a_resumed_job_reads_what_was_rotated_away_while_it_was_down() {
    let mut log = Log::new();
    log.write(2000);
    let job = log.follow();
    job.expect(0..2000);
    job.stop();
    for (day, name) in [(1, "app.log-20270101"), (2, "app.2027-01-02.log"), (3, "app.log.3")] {
        log.write(5);
        if day == 2 {
            log.copy_and_empty(name)
        } else {
            log.rename(name)
        }
        let then = std::time::SystemTime::now() + Duration::from_millis(10 * day);
        File::open(log.path(name)).unwrap().set_modified(then).unwrap();
    }
    log.pack("app.log-20270101");
    log.pack("app.log.3");
    log.write(5);
    let job = log.follow();
    job.expect(2000..2020);
    job.stop();

    log.rename("elsewhere");
    log.write(1);
    let error = log.follow().0.wait().unwrap_err().to_string();
    assert!(error.contains("no longer in its folder"), "{error}");
}

#[test]
fn a_log_that_had_no_row_at_the_checkpoint_is_known_again_among_many_old_ones() {
    for (has_header, is_copied) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut log = Log::new();
        (2..2000).for_each(|old| log.add(&format!("app.log.{old}"), "999999\n"));
        fs::write(log.path("app.log"), if has_header { "number\n" } else { "" }).unwrap();
        let job = log.follow();
        until(|| job.0.metrics().named("numberOfCompletedCheckpoints").sum() > Some(3.0));
        job.stop();
        log.write(3);
        if is_copied {
            log.copy_and_empty("app.log.1")
        } else {
            log.rename("app.log.1")
        }
        log.write(3);
        log.follow().expect(0..6);
    }
}
