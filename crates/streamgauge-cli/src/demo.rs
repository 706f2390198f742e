//! `streamgauge demo`: the job of `watch` on events that it makes up.

use std::time::{Duration, Instant};

use compact_str::{CompactString, format_compact};
use streamgauge::connectors::{Source, SourceOutput, SourceReader, SourceStatus};
use streamgauge::prelude::*;

use crate::alerts::{Order, Rule, window};
use crate::event::{Event, Parsed};
use crate::faults::Fault;
use crate::launch::{JobFlags, agree_on};
use crate::measure::Measure;
use crate::output::Output;
use crate::{live, report};

const USERS: usize = 20;
/// One user at a time is in trouble, for this many milliseconds.
const TROUBLE_MS: i64 = 6_000;
const HOT_SHARE: f32 = 0.8;
/// The split that has the events, and one that has none.
const PARTITIONS: [u32; 2] = [0, 1];
const USUAL_ERROR_SHARE: f32 = 0.005;
const TROUBLED_ERROR_SHARE: f32 = 0.25;
/// Events that are due within this long go out together.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const MAX_DELAY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Demo {
    /// Events per second; 0 is as fast as it can
    #[arg(long, value_name = "N", default_value_t = 1000)]
    rate: u64,
    /// Stop after this many events [default: at Ctrl-C]
    #[arg(long, value_name = "N")]
    events: Option<u64>,
    /// Plant a fault, and see diagnosis find it
    #[arg(long, value_name = "NAME")]
    fault: Option<Fault>,
    /// The length of a window
    #[arg(long, default_value = "2s", value_parser = window)]
    window: Duration,
    #[command(flatten)]
    rule: Rule,
    #[command(flatten)]
    job: JobFlags,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let (env, rate, fault) = (self.job.environment()?, self.rate, self.fault);
        if fault.is_some() && rate == 0 {
            return Err("a fault is measured against the rate, so --rate cannot be 0".into());
        }
        let (window, rule, events) = (self.window, self.rule, self.events);
        let planted = fault.and_then(|fault| clap::ValueEnum::to_possible_value(&fault));
        let planted =
            planted.map(|fault| format!(" --fault {}", fault.get_name())).unwrap_or_default();
        let limit = events.map(|events| format!(" --events {events}")).unwrap_or_default();
        agree_on(&env, &format!("--rate {rate} --window {window:?} {rule}{limit}{planted}"));
        if events.is_none() {
            // The events are made up, so any others will do after a restart.
            env.set("execution.state-recovery.allow-gaps", true);
        }
        if fault == Some(Fault::HotKey) {
            match env.config().get("parallelism.default") {
                Some("1") => {
                    return Err("a key is hot only among several subtasks; use -p 2 or more".into());
                }
                Some(_) => &env,
                None => env.set_parallelism(4),
            };
        }
        let events = env
            .add_source(Traffic { rate, events: self.events.unwrap_or(u64::MAX), fault })
            .process(|ctx| Measure::open(ctx, || Ok(())))
            .name("Measure");
        // The usual watermarks move on through silence, which would mend the fault.
        let events = match fault {
            Some(_) => events.assign_timestamps(|event| event.time, Watermarks::bounded(MAX_DELAY)),
            None => events.assign_timestamps(
                |event| event.time,
                live::watermarks(MAX_DELAY, self.window, Default::default()),
            ),
        };
        let events =
            fault.into_iter().fold(events, |events, fault| fault.plant(&env, events, rate));
        self.rule.write_alerts(events, self.window, Order::AsTheyClose, Output::Print)?;
        let began = Instant::now();
        report::conclude(env.execute("demo"), began.elapsed())
    }
}

#[derive(Clone, Copy)]
struct Traffic {
    rate: u64,
    events: u64,
    fault: Option<Fault>,
}

impl Source for Traffic {
    type Reader = Generator;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<Generator> {
        let next = ctx.subtask_index() as u64;
        Ok(Generator {
            traffic: *self,
            next,
            stride: ctx.parallelism() as u64,
            began: Instant::now(),
            users: (1..=USERS).map(|user| format_compact!("user-{user:02}")).collect(),
            random: fastrand::Rng::with_seed(next),
        })
    }

    fn name(&self) -> &str {
        "Events"
    }

    fn is_parallel(&self) -> bool {
        true
    }
}

/// Makes every `stride`th event. Event `i` is due `i / rate` seconds in.
struct Generator {
    traffic: Traffic,
    next: u64,
    stride: u64,
    began: Instant,
    users: Vec<CompactString>,
    random: fastrand::Rng,
}

impl SourceReader for Generator {
    type Out = Parsed;

    fn read(&mut self, out: &mut SourceOutput<'_, Parsed>) -> Result<SourceStatus> {
        let (Traffic { rate, events, fault }, time) = (self.traffic, Timestamp::now());
        if fault == Some(Fault::IdleSplit) && self.next == 0 {
            for split in PARTITIONS {
                out.open_split(split);
                out.name_split(split, format!("events-{split}"));
            }
        }
        let elapsed = self.began.elapsed().as_secs_f64();
        let pace = rate as f64 / if fault == Some(Fault::Backlog) { 2.0 } else { 1.0 };
        let last_due = if rate == 0 { u64::MAX } else { (elapsed * pace) as u64 };
        let troubled = (time.as_millis() / TROUBLE_MS) as usize * 7 % USERS;
        let (arrived, stride) = (((elapsed * rate as f64) as u64).min(events), self.stride);
        let show_pending = |out: &mut SourceOutput<'_, Parsed>, next: u64| {
            if rate > 0 {
                out.set_pending_records(arrived.saturating_sub(next) / stride);
            }
        };
        while self.next < events {
            if self.next > last_due {
                show_pending(out, self.next);
                let wait = Duration::from_secs_f64((self.next as f64 / pace - elapsed).max(0.0));
                return Ok(SourceStatus::PendingFor(wait.max(SHORTEST_WAIT)));
            }
            if out.room() == 0 {
                show_pending(out, self.next);
                return Ok(SourceStatus::More);
            }
            let is_hot = fault == Some(Fault::HotKey) && self.random.f32() < HOT_SHARE;
            let user = if is_hot { 0 } else { self.random.usize(..USERS) };
            let share = if user == troubled { TROUBLED_ERROR_SHARE } else { USUAL_ERROR_SHARE };
            let (key, is_error) = (self.users[user].clone(), self.random.f32() < share);
            out.emit(Parsed::Event(Event { key, time, is_error, line: None }));
            self.next += self.stride;
        }
        Ok(SourceStatus::End)
    }
}
