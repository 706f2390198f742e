//! `streamgauge watch`: alerts for the events of files, a pipe, a socket or a topic.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use streamgauge::Error;
use streamgauge::connectors::FileSink;
use streamgauge::prelude::*;

use crate::alerts::{Order, Rule, duration, window};
use crate::event::{ERRORS, Event, Parsed, RawLine};
use crate::input::{EventFormat, Fields, Findings, OriginFlags, folders_above, identity};
use crate::launch::{JobFlags, agree_on};
use crate::measure::{MALFORMED_LINES, Measure};
use crate::output::Output;
use crate::{live, report};

/// A part of an input is waited for at least this long, however short the delay that is allowed.
const SHORTEST_SILENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Watch {
    #[command(flatten)]
    origin: OriginFlags,
    #[command(flatten)]
    fields: Fields,
    /// The length of a window; windows are aligned to the epoch
    #[arg(long, default_value = "60s", value_parser = window)]
    window: Duration,
    #[command(flatten)]
    rule: Rule,
    /// How long a live input is waited for; what comes later is counted as late
    #[arg(long, default_value = "5s", value_parser = duration)]
    max_delay: Duration,
    /// Write the alerts to a folder, kafka://HOST:PORT/TOPIC, elasticsearch://HOST:PORT/INDEX or redis://HOST:PORT/PREFIX
    #[arg(long, value_name = "WHERE")]
    output: Option<PathBuf>,
    /// Keep malformed and late lines there
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
}

impl Watch {
    pub fn run(self) -> Result<()> {
        // A URL may hold a password.
        let hash =
            |output: &Path| murmur3::murmur3_32_of_slice(output.as_os_str().as_encoded_bytes(), 0);
        let destination = self
            .output
            .as_deref()
            .map(|output| format!(" --output #{:08x}", hash(output)))
            .unwrap_or_default();
        let (origin, output) = (self.origin.origin()?, Output::parse(self.output)?);
        let (is_live, size, has_parts) = (origin.is_live(), origin.size(), origin.has_parts());
        let rejects = self.rejects.as_deref();
        let inputs = Vec::from_iter(origin.paths().into_iter().chain(self.job.config.as_deref()));
        for (flag, output) in [
            ("--rejects", rejects),
            ("--summary", self.job.summary.as_deref()),
            ("--report", self.job.report.as_deref()),
            ("--output", output.folder()),
        ] {
            output.map_or(Ok(()), |output| refuse_overwriting(flag, output, &inputs))?;
        }

        let (fresh, env) = (self.job.fresh, self.job.environment()?);
        if fresh && !is_live {
            output.refuse_repeating()?;
        }
        // A live job may go on under another rule. A file is judged once, at its end.
        let rule = if is_live { String::new() } else { format!(" {}", self.rule) };
        let question = format!(
            "{}{} --window {}ms{rule}",
            origin.describe(),
            self.fields.describe(),
            self.window.as_millis()
        );
        let timing = if is_live {
            format!(" {} --max-delay {:?}", self.rule, self.max_delay)
        } else {
            String::new()
        };
        agree_on(&env, &format!("{question}{timing}{destination}"));
        let findings = Arc::new(Findings::new(self.fields, is_live));
        let format =
            EventFormat { findings: Arc::clone(&findings), keeps_lines: rejects.is_some() };
        let latest = live::Latest::default();
        let live_time = live::watermarks(self.max_delay, self.window, latest.clone());
        let live_time = match has_parts {
            true => live_time.with_idleness(self.max_delay.max(SHORTEST_SILENCE)),
            false => live_time,
        };
        let sources = origin.read(&env, format)?;
        let count = sources.len();
        let streams = sources.into_iter().map(|(part, parsed)| {
            let (question, latest) = (question.clone(), latest.clone());
            let resume = move |ctx: &RuntimeContext| {
                refuse_other_question(ctx, &question).and(latest.keep_in(ctx))
            };
            let events = measure(parsed, (&part, count), &findings, resume);
            let malformed = events.side_output(MALFORMED_LINES);
            let events = match is_live {
                true => events.assign_timestamps(|event| event.time, live_time.clone()),
                false => events.assign_timestamps(|event| event.time, Watermarks::at_end()),
            };
            (events.uid(&format!("time{part}")), malformed)
        });
        let (events, malformed) = streams
            .reduce(|all, one| (all.0.union(one.0), all.1.union(one.1)))
            .ok_or("there is no input")?;
        let order = if is_live { Order::AsTheyClose } else { Order::Sorted };
        let late = self.rule.write_alerts(events, self.window, order, output)?;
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
        size.map_or(Ok(()), |size| report::show_progress(&job, size))?;
        let result = job.wait();
        findings.show();
        // Only an event that has every field can be counted as an error.
        let is_sound = result
            .as_ref()
            .is_ok_and(|result| result.accumulator(ERRORS).is_ok_and(|errors| errors > 0));
        report::conclude(result, began.elapsed())?;
        findings.take_doubt().filter(|_| !is_sound).map_or(Ok(()), Err)
    }
}

/// Names one of so many sources, and counts what it gives.
fn measure(
    parsed: DataStream<Parsed>,
    (part, sources): (&str, usize),
    findings: &Arc<Findings>,
    resume: impl Fn(&RuntimeContext) -> Result<()> + Send + Sync + 'static,
) -> DataStream<Event> {
    let findings = Arc::clone(findings);
    let open = move |ctx: &mut RuntimeContext| {
        resume(ctx)?;
        // What is left of an input need not have every field.
        let (is_resumed, is_share) = (ctx.is_restored(), ctx.subtasks_here() < ctx.parallelism());
        let (findings, readers, stop) =
            (Arc::clone(&findings), sources * ctx.subtasks_here(), ctx.stop_signal());
        Measure::open(ctx, move || {
            findings.reader_ended(readers, is_resumed || stop.is_set(), is_share)
        })
    };
    let parsed = parsed.name(&format!("Input{part}")).uid(&format!("input{part}"));
    parsed.process(open).name("Measure").uid(&format!("measure{part}"))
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

/// A folder is read whole, so nothing may be written inside it either.
fn refuse_overwriting(flag: &str, output: &Path, inputs: &[&Path]) -> Result<()> {
    let touched = Vec::from_iter(folders_above(output).chain(identity(output)));
    if inputs.iter().filter_map(|input| identity(input)).any(|input| touched.contains(&input)) {
        return Err(
            format!("{flag} {} would write into the job's own input", output.display()).into()
        );
    }
    Ok(())
}
