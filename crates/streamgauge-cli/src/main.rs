//! The `streamgauge` command. It uses only the library's public API.

mod address;
mod alerts;
mod check;
mod control;
mod demo;
mod doctor;
mod event;
mod faults;
#[cfg(test)]
#[path = "../../streamgauge/tests/support/fuzz.rs"]
mod fuzz;
mod input;
mod launch;
mod live;
mod measure;
mod output;
mod report;
mod watch;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use streamgauge::monitor::AfterSavepoint;

#[global_allocator]
static ALLOCATOR: streamgauge::MiMalloc = streamgauge::MiMalloc;

/// A stream processor that can tell you how it is doing
#[derive(Parser)]
#[command(name = "streamgauge", version)]
enum Command {
    /// Print an alert for each key whose error rate is too high in a window of time
    Watch(Box<watch::Watch>),
    /// Run the same job on generated events
    Demo(demo::Demo),
    /// Say what is wrong with a configuration, and which reporters it would start
    Check(check::Check),
    /// Say why a job is slow or stuck, be it ours or Flink's; exit 0 if healthy, 1 if not, 2 if unknown
    Doctor(doctor::Doctor),
    /// Show the job that is served at a URL, or the jobs of a Flink cluster
    List(control::List),
    /// Have a running job take a savepoint, and print its path
    Savepoint(control::Savepoint),
    /// Stop a running job with a savepoint, and print its path
    Stop(control::Stop),
    /// End a running job at once
    Cancel(control::Target),
    /// Save a running job's web pages as one HTML file
    Report(control::Report),
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Watch(watch) => watch.run(),
        Command::Demo(demo) => demo.run(),
        Command::Check(check) => check.run(),
        Command::Doctor(doctor) => return doctor.run(),
        Command::List(list) => list.run(),
        Command::Savepoint(savepoint) => savepoint.run(AfterSavepoint::Continue),
        Command::Stop(stop) => stop.run(),
        Command::Cancel(target) => target.cancel(),
        Command::Report(report) => report.run(),
        Command::Completions { shell } => print_completions(shell),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let _ = writeln!(std::io::stderr(), "error: {error}");
    ExitCode::FAILURE
}

fn print_completions(shell: clap_complete::Shell) -> streamgauge::Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "streamgauge", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
