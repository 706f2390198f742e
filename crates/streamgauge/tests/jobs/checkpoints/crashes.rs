//! A real process is killed, runs out of disk, or is sent signals.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::examples::path_of;
use crate::sorted;
use crate::support::{Process, until};

/// The lines of the visible files, and the accumulators.
type Outcome = (Vec<String>, Value);

pub struct Ledger {
    folder: TempDir,
    pub checkpoints: String,
    pub settings: Vec<String>,
}

impl Ledger {
    pub fn new() -> Self {
        let (folder, mut rng) = (tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let row = |id: i64| {
            format!("{id},a{},{},\"a note\nof {id}\"\n", rng.u32(..300), id - rng.i64(0..50))
        };
        std::fs::write(
            folder.path().join("in.csv"),
            format!("id,account,time,note\n{}", String::from_iter((0..8000).map(row))),
        )
        .unwrap();
        Self {
            checkpoints: folder.path().join("checkpoints").display().to_string(),
            folder,
            settings: Vec::new(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn add_args<'a>(
        &self,
        command: &'a mut Command,
        parallelism: usize,
        pause: u32,
    ) -> &'a mut Command {
        let usual = [
            format!("state.checkpoints.dir={}", self.checkpoints),
            "execution.checkpointing.interval=20ms".into(),
        ];
        command.current_dir(&self.folder).env("TMPDIR", self.folder.path());
        command.args(["--input", "in.csv", "--output", "out", "--summary", "summary.json"]);
        command.args(["-p", &parallelism.to_string(), "--pause", &pause.to_string()]);
        command.args(usual.iter().chain(&self.settings).map(|setting| format!("-D{setting}")))
    }

    /// It reads sixteen rows for each `pause`, in microseconds.
    pub fn start(&self, parallelism: usize, pause: u32) -> Process {
        Process::start(self.add_args(&mut Command::new(path_of("ledger")), parallelism, pause))
    }

    fn files(&self) -> Vec<PathBuf> {
        std::fs::read_dir(self.path("out"))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
            .collect()
    }

    pub fn lines(&self) -> Vec<String> {
        let visible = self
            .files()
            .into_iter()
            .filter(|path| path.extension().is_some_and(|end| end == "jsonl"));
        sorted(
            visible
                .flat_map(|path| {
                    Vec::from_iter(std::fs::read_to_string(path).unwrap().lines().map(String::from))
                })
                .collect(),
        )
    }

    pub fn outcome(&self) -> Outcome {
        let summary: Value =
            serde_json::from_slice(&std::fs::read(self.path("summary.json")).unwrap()).unwrap();
        assert_eq!(summary["state"], "FINISHED");
        assert!(
            self.files().iter().all(|path| path.extension().is_some_and(|end| end == "jsonl")),
            "something uncommitted is left"
        );
        (self.lines(), summary["accumulators"].clone())
    }

    pub fn finish(&self, parallelism: usize) -> Outcome {
        let ended = self.start(parallelism, 0).ended();
        assert_eq!(ended.code, Some(0), "{}", ended.stderr);
        self.outcome()
    }

    pub fn undisturbed() -> Outcome {
        let outcome =
            Self { settings: vec!["execution.checkpointing.interval=0".into()], ..Self::new() }
                .finish(2);
        assert!(
            outcome.1["entries"] == 8000
                && outcome.1["lines"] == outcome.0.len()
                && outcome.0.len() > 25_000
        );
        outcome
    }
}

/// Waits until a file appears below `folder` that is being written, or for a moment.
fn await_writing(folder: &Path) {
    let is_partial =
        |entry: std::fs::DirEntry| entry.path().extension().is_some_and(|end| end == "partial");
    let is_writing = |checkpoint: std::fs::DirEntry| {
        std::fs::read_dir(checkpoint.path()).is_ok_and(|files| files.flatten().any(is_partial))
    };
    let began = std::time::Instant::now();
    while began.elapsed() < Duration::from_millis(150)
        && !std::fs::read_dir(folder).is_ok_and(|all| all.flatten().any(is_writing))
    {}
}

/// `CRASH_ROUNDS=200 cargo test --test jobs killed_at_random` runs more of them.
#[test]
fn a_job_that_is_killed_at_random_moments_gives_the_undisturbed_result() {
    let rounds = std::env::var("CRASH_ROUNDS").map_or(4, |rounds| rounds.parse().unwrap());
    let (expected, mut resumed) = (Ledger::undisturbed(), 0);
    for seed in 0..rounds {
        let (mut ledger, mut rng) = (Ledger::new(), fastrand::Rng::with_seed(seed));
        for _ in 0..rng.u32(2..7) {
            // With little memory, so that keys go to disk and come back.
            let backend =
                if cfg!(feature = "rocksdb") && rng.bool() { "rocksdb" } else { "hashmap" };
            ledger.settings = vec![
                format!("state.backend.type={backend}"),
                "state.backend.rocksdb.memory.fixed-per-slot=1mb".into(),
            ];
            let job = ledger.start(rng.usize(1..=4), 2000);
            std::thread::sleep(Duration::from_millis(rng.u64(..500)));
            // A checkpoint is published, and its output committed, within a millisecond or two.
            if rng.bool() {
                await_writing(Path::new(&ledger.checkpoints));
                std::thread::sleep(Duration::from_micros(rng.u64(..2000)));
            }
            job.signal("KILL");
            let ended = job.ended();
            assert!(
                matches!(ended.code, None | Some(0)) && !ended.stderr.contains("fail"),
                "seed {seed}: {}",
                ended.stderr
            );
            resumed += u64::from(ended.stderr.contains("resuming from"));
        }
        assert!(ledger.finish(rng.usize(1..=4)) == expected, "seed {seed}");
    }
    assert!(resumed >= rounds / 4, "only {resumed} runs had a checkpoint to resume from");
}

#[test]
fn a_signal_suspends_and_a_job_that_has_finished_writes_nothing_again() {
    let (ledger, expected) = (Ledger::new(), Ledger::undisturbed());
    for (signal, says) in [("TERM", ""), ("INT", "resuming from")] {
        let (before, job) = (ledger.lines().len(), ledger.start(2, 20_000));
        until(|| ledger.lines().len() > before);
        job.signal(signal);
        let ended = job.ended();
        assert!(ended.code == Some(0) && ended.stderr.contains(says), "{ended:?}");
        assert!(
            std::fs::read_to_string(ledger.path("summary.json")).unwrap().contains("SUSPENDED")
        );
    }
    assert!(ledger.finish(3) == expected);
    let again = ledger.start(1, 0).ended();
    assert!(
        again.code == Some(0)
            && again.stderr.contains("has finished already")
            && ledger.outcome() == expected,
        "{again:?}"
    );
}

#[test]
#[ignore = "mounts a small disk in a namespace of its own; run scripts/test"]
fn a_full_disk_fails_checkpoints_but_not_the_job_and_spoils_no_earlier_one() {
    let (ledger, expected) = (Ledger::new(), Ledger::undisturbed());
    std::fs::create_dir(&ledger.checkpoints).unwrap();
    // The disk is filled when the test says so, and outlives the first run of the job.
    let script = r#"mount -t tmpfs -o size=8m disk checkpoints || exit
        "$@" & job=$!
        read -r _; cat /dev/zero > checkpoints/filler 2> /dev/null
        read -r _; rm checkpoints/filler
        read -r _; cat /dev/zero > checkpoints/filler 2> /dev/null; sleep 1
        kill -KILL $job; wait; rm checkpoints/filler
        exec "$@" --pause 0"#;
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]).arg(path_of("ledger"));
    let mut shell = Process::start(ledger.add_args(&mut command, 2, 100_000));
    until(|| shell.assert_running() && !ledger.lines().is_empty());
    shell.send("fill\n");
    until(|| shell.stderr().contains("No space left on device"));
    let committed = ledger.lines().len();
    shell.send("free\n");
    until(|| ledger.lines().len() > committed);
    shell.send("fill, kill and start again\n");
    let ended = shell.ended();
    assert!(
        ended.code == Some(0)
            && ended.stderr.contains("resuming from")
            && !ended.stderr.contains("restarting"),
        "{ended:?}"
    );
    assert!(ledger.outcome() == expected);
}
