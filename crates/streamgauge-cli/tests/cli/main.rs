//! The `streamgauge` binary, as a process.

mod check;
mod checkpoints;
mod control;
mod demo;
mod doctor;
mod files;
mod limits;
mod live;
mod stores;
#[path = "../../../streamgauge/tests/support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use support::{Ended, Process};

/// A folder that the command runs in, and leaves its summary in.
struct Scene(tempfile::TempDir);

impl Scene {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_streamgauge"));
        command
            .args(line.split_whitespace())
            .args(["--summary", "summary.json"])
            .current_dir(&self.0);
        command
    }

    fn start(&self, line: &str) -> Process {
        Process::start(&mut self.command(line))
    }

    /// Watches a file with this content.
    fn watch(&self, content: impl AsRef<[u8]>, options: &str) -> Ended {
        std::fs::write(self.path("input"), content).unwrap();
        self.start(&format!("watch input {options}")).finish()
    }

    /// Events, errors, malformed, late and alerts.
    fn counts(&self) -> [u64; 5] {
        let summary: Value = serde_json::from_str(&self.read("summary.json")).unwrap();
        ["events", "errors", "malformed", "late", "alerts"]
            .map(|name| summary["accumulators"][name].as_u64().unwrap())
    }
}

fn event(key: &str, second: u64, kind: &str) -> String {
    format!("{{\"user_id\":\"{key}\",\"event_time\":{second},\"type\":\"{kind}\"}}\n")
}

fn rows(stdout: &str) -> Vec<Value> {
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn bash_completes_commands_options_and_their_values() {
    let script = r#"source <("$0" completions bash)
        for line in "wat" "watch --time-f" "demo --fault hot"; do
            COMP_WORDS=(streamgauge $line) COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _streamgauge streamgauge "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
            echo "${COMPREPLY[@]}"
        done"#;
    let ended = Process::start(Command::new("bash").args([
        "-c",
        script,
        env!("CARGO_BIN_EXE_streamgauge"),
    ]))
    .finish();
    assert_eq!(ended.stdout, "watch\n--time-format\nhot-key\n", "{ended:?}");
}
