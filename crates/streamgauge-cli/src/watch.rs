//! `streamgauge watch`: alerts for the events of a file, a pipe or a socket.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use streamgauge::Error;
use streamgauge::connectors::{FileSink, FileSource, SocketSource, StdinSource};
use streamgauge::prelude::*;

use crate::alerts::{Order, Rule, duration, window};
use crate::event::RawLine;
use crate::input::{EventFormat, Fields, Findings};
use crate::launch::JobFlags;
use crate::measure::{MALFORMED_LINES, Measure};
use crate::{live, report};

const STDIN: &str = "/dev/stdin";

#[derive(clap::Args)]
pub struct Watch {
    /// A JSON Lines or CSV file, - for standard input, or tcp://HOST:PORT
    input: PathBuf,
    #[command(flatten)]
    fields: Fields,
    /// The length of a window; windows are aligned to the epoch
    #[arg(long, default_value = "60s", value_parser = window)]
    window: Duration,
    #[command(flatten)]
    rule: Rule,
    /// How long a pipe or socket is waited for; what comes later is counted as late
    #[arg(long, default_value = "5s", value_parser = duration)]
    max_delay: Duration,
    /// Write the alerts to *.jsonl files in this folder; with checkpoints, each exactly once
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Keep malformed and late lines there
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
}

enum Input {
    Path(PathBuf),
    Stdin,
    Socket(String, u16),
}

impl Input {
    fn parse(input: PathBuf) -> Result<Self> {
        let text = input.to_string_lossy();
        match text.split_once("://") {
            Some(("tcp", address)) => {
                let parts = address.trim_end_matches('/').rsplit_once(':');
                let parts = parts.and_then(|(host, port)| {
                    Some((host.trim_matches(['[', ']']), port.parse().ok()?))
                });
                let (host, port) =
                    parts.ok_or_else(|| format!("expected tcp://HOST:PORT, not {text}"))?;
                Ok(Self::Socket(host.into(), port))
            }
            Some(_) if !input.exists() => {
                Err(format!("cannot read {text}: INPUT is a file, - or tcp://HOST:PORT").into())
            }
            _ if text == "-" => Ok(Self::Stdin),
            _ => Ok(Self::Path(input)),
        }
    }

    fn path(&self) -> Option<&Path> {
        match self {
            Self::Path(path) => Some(path),
            Self::Stdin => Some(Path::new(STDIN)),
            Self::Socket(..) => None,
        }
    }

    /// What is on disk, if the input is there whole. Standard input is if it was redirected.
    fn finished(&self) -> Result<Option<fs::Metadata>> {
        let found = match (self, self.path().map(fs::metadata)) {
            (Self::Path(path), Some(Err(error))) => {
                return Err(Error::from(error).context(format!("cannot read {}", path.display())));
            }
            (_, found) => found.and_then(Result::ok),
        };
        Ok(found.filter(|found| found.is_file() || found.is_dir()))
    }
}

impl Watch {
    pub fn run(self) -> Result<()> {
        let input = Input::parse(self.input)?;
        let finished = input.finished()?;
        let is_live = finished.is_none();
        let (rejects, summary) = (self.rejects.as_deref(), self.job.summary.as_deref());
        for (flag, output) in [
            ("--rejects", rejects),
            ("--summary", summary),
            ("--report", self.job.report.as_deref()),
            ("--output", self.output.as_deref()),
        ] {
            refuse_overwriting(flag, output, [input.path(), self.job.config.as_deref()])?;
        }

        let (fresh, env) = (self.job.fresh, self.job.environment()?);
        if let Some(folder) = self.output.as_deref().filter(|_| fresh && !is_live) {
            refuse_repeating(folder)?;
        }
        // A live job may go on under another rule. A file is judged once, at its end.
        let rule = if is_live { String::new() } else { format!(" {}", self.rule) };
        let question =
            format!("{} --window {}ms{rule}", self.fields.describe(), self.window.as_millis());
        let findings = Arc::new(Findings::new(self.fields, is_live));
        let format =
            EventFormat { findings: Arc::clone(&findings), keeps_lines: rejects.is_some() };
        let parsed = match input {
            Input::Path(path) if is_live => {
                env.add_source(FileSource::new(path, format)).set_parallelism(1)
            }
            Input::Path(path) => env.add_source(FileSource::new(path, format)),
            Input::Stdin if !is_live && env.has_checkpoints() => {
                env.add_source(FileSource::new(STDIN, format))
            }
            Input::Stdin => env.add_source(StdinSource::new(format)),
            Input::Socket(host, port) => env.add_source(SocketSource::new(&host, port, format)),
        };
        let shared = Arc::clone(&findings);
        let events = parsed.name("Input").uid("input").process(move |ctx| {
            refuse_other_question(ctx, &question)?;
            // What is left of an input need not have every field.
            let is_resumed = ctx.is_restored();
            let (findings, subtasks, stop) =
                (Arc::clone(&shared), ctx.parallelism(), ctx.stop_signal());
            Measure::open(ctx, move || findings.reader_ended(subtasks, is_resumed || stop.is_set()))
        });
        let (malformed, events) =
            (events.side_output(MALFORMED_LINES), events.name("Measure").uid("measure"));
        let (events, order) = if is_live {
            (
                events.assign_timestamps(
                    |event| event.time,
                    live::watermarks(self.max_delay, self.window),
                ),
                Order::AsTheyClose,
            )
        } else {
            (events.assign_timestamps(|event| event.time, Watermarks::at_end()), Order::Sorted)
        };
        let late =
            self.rule.write_alerts(events.uid("time"), self.window, order, self.output.as_deref());
        if let Some(path) = rejects {
            // A file's rejects can be had again by reading it again. Those of a live input cannot,
            // nor those from before a checkpoint.
            let is_whole = !is_live && (fresh || !env.has_checkpoints());
            let opened = File::options().create(true).write(true).truncate(is_whole).open(path);
            opened.map_err(|error| {
                Error::from(error).context(format!("--rejects {}", path.display()))
            })?;
            keep(malformed, path, "Malformed Lines");
            if is_live {
                keep(late, path, "Late Lines");
            }
        }

        let (began, job) = (Instant::now(), env.execute_detached("watch")?);
        if let Some(file) = finished.filter(fs::Metadata::is_file) {
            report::show_progress(&job, "Source: Input", file.len())?;
        }
        let result = job.wait();
        findings.show();
        report::conclude(result, began.elapsed())
    }
}

fn refuse_repeating(folder: &Path) -> Result<()> {
    let mut files = fs::read_dir(folder).into_iter().flatten().flatten();
    if files.any(|file| file.path().extension().is_some_and(|end| end == "jsonl")) {
        let folder = folder.display();
        return Err(format!("--fresh would repeat the alerts that {folder} holds; empty it, or name another --output").into());
    }
    Ok(())
}

/// Counts that were made with other options must not be added to, or given as the answer.
fn refuse_other_question(ctx: &RuntimeContext, options: &str) -> Result<()> {
    let state = ctx.union_operator_state::<String>("options")?;
    match std::mem::replace(&mut *state.items(), vec![options.into()]).first() {
        Some(saved) if saved != options => Err(Error::refusal(format_args!(
            "the checkpoint was made with {saved}; use those again, or start over with --fresh"
        ))),
        _ => Ok(()),
    }
}

fn keep(lines: DataStream<RawLine>, path: &Path, name: &str) {
    let copy = |line: &RawLine, to: &mut Vec<u8>| {
        to.extend_from_slice(line);
        Ok(())
    };
    lines.add_sink(FileSink::with(path, copy).single_file()).name(name);
}

fn refuse_overwriting(flag: &str, output: Option<&Path>, inputs: [Option<&Path>; 2]) -> Result<()> {
    let Some(output) = output else { return Ok(()) };
    let identity = |path: &Path| {
        let found = fs::metadata(path).ok().filter(|found| found.is_file() || found.is_dir())?;
        Some((found.dev(), found.ino()))
    };
    // A folder is read whole, so nothing may be written inside it either.
    let folder =
        std::path::absolute(output)?.parent().and_then(|folder| folder.canonicalize().ok());
    let places = folder.iter().flat_map(|folder| folder.ancestors()).chain([output]);
    let touched: Vec<_> = places.filter_map(identity).collect();
    if inputs.into_iter().flatten().filter_map(identity).any(|input| touched.contains(&input)) {
        return Err(
            format!("{flag} {} would write into the job's own input", output.display()).into()
        );
    }
    Ok(())
}
