//! Jobs of many shapes, with a fault planted in them or none. Diagnosis knows nothing of which.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use streamgauge::connectors::{SinkWriter, Source, SourceOutput, SourceReader, SourceStatus};
use streamgauge::prelude::*;

#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    pub key: u64,
    pub time: i64,
}

/// Events that come at a steady rate, whether or not they are read.
#[derive(Clone, Copy, Debug)]
pub struct Feed {
    /// In each second. With 0 they come as fast as they are read.
    pub rate: f64,
    /// The share of them that the source can read.
    pub reads: f64,
    /// No more come after so many.
    pub count: u64,
    pub keys: u64,
    /// The share that have the key 7.
    pub hot: f64,
    /// So many milliseconds older than they should be, for one in five.
    pub disorder: i64,
    pub says_pending: bool,
    /// Of three that the last subtask has.
    pub empty_split: Option<u32>,
}

pub const FEED: Feed = Feed {
    rate: 400.0,
    reads: 1.0,
    count: u64::MAX,
    keys: 1000,
    hot: 0.0,
    disorder: 0,
    says_pending: true,
    empty_split: None,
};

pub struct Reader {
    feed: Feed,
    subtask: (u64, u64),
    next: u64,
    began: (Instant, i64),
    random: fastrand::Rng,
}

impl Source for Feed {
    type Reader = Reader;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<Reader> {
        ctx.operator_state::<u64>("position")?;
        let subtask = (ctx.subtask_index() as u64, ctx.parallelism() as u64);
        let began = (Instant::now(), Timestamp::now().as_millis());
        Ok(Reader {
            feed: *self,
            subtask,
            next: subtask.0,
            began,
            random: fastrand::Rng::with_seed(subtask.0),
        })
    }

    fn name(&self) -> &str {
        "Feed"
    }

    fn is_parallel(&self) -> bool {
        true
    }
}

impl SourceReader for Reader {
    type Out = Event;

    fn read(&mut self, out: &mut SourceOutput<'_, Event>) -> Result<SourceStatus> {
        let (feed, (subtask, subtasks)) = (self.feed, self.subtask);
        let empty = feed.empty_split.filter(|_| subtask + 1 == subtasks);
        if let Some(empty) = empty.filter(|_| self.next == subtask) {
            (0..3).for_each(|split| out.open_split(split));
            out.name_split(empty, format!("part-{empty}"));
        }
        let arrived = if feed.rate > 0.0 {
            self.began.0.elapsed().as_secs_f64() * feed.rate
        } else {
            f64::MAX
        };
        let readable = ((arrived * feed.reads) as u64).min(feed.count);
        while self.next < readable && out.room() > 0 {
            empty.inspect(|empty| out.switch_to_split((empty + 1 + self.random.u32(..2)) % 3));
            let due = if feed.rate > 0.0 {
                self.began.1 + (self.next as f64 * 1000.0 / feed.rate) as i64
            } else {
                self.next as i64 / 100
            };
            let key = if self.random.f64() < feed.hot { 7 } else { self.random.u64(..feed.keys) };
            out.emit(Event {
                key,
                time: due - if self.random.u8(..5) == 0 { feed.disorder } else { 0 },
            });
            self.next += subtasks;
        }
        if feed.says_pending && feed.rate > 0.0 {
            out.set_pending_records(
                (arrived as u64).min(feed.count).saturating_sub(self.next) / subtasks,
            );
        }
        Ok(if self.next < readable {
            SourceStatus::More
        } else {
            SourceStatus::PendingFor(Duration::from_millis(10))
        })
    }
}

/// What a step does with each record.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    Nothing,
    Sleep(Duration),
    Spin(Duration),
}

impl Work {
    fn on(self, event: Event) -> Event {
        let began = Instant::now();
        match self {
            Self::Nothing => {}
            Self::Sleep(time) => std::thread::sleep(time),
            Self::Spin(time) => while began.elapsed() < time {},
        }
        event
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    Map(Work),
    Keyed(Work),
    /// Takes this long for a call, with so many at once.
    Async(Duration, usize),
    Filter,
    Rebalance,
    Unchained,
    /// Passes the records on, and counts them in windows on the side.
    Window(Duration),
    /// A union with this.
    Join(Feed),
    /// Fails so long after each start.
    Crash(Duration),
    /// Keeps something for each key, for this long or for ever.
    Keep(Option<Duration>),
    /// Keeps a value that takes this long to save.
    SlowToSave(Duration),
}

#[derive(Clone, Debug)]
pub enum End {
    Write(Work),
    /// Takes this long to flush for a checkpoint.
    Flush(Duration),
    /// Takes no record until this is set.
    Shut(Arc<AtomicBool>),
}

struct Writer {
    end: End,
    flushing_since: Option<Instant>,
    waker: std::task::Waker,
}

impl Writer {
    fn is(&self, ready: bool) -> Result<bool> {
        if !ready {
            let waker = self.waker.clone();
            std::thread::spawn(move || {
                std::thread::sleep(Duration::from_millis(100));
                waker.wake();
            });
        }
        Ok(ready)
    }
}

impl SinkWriter<Event> for Writer {
    fn write(&mut self, event: Event) -> Result<()> {
        if let End::Write(work) = self.end {
            work.on(event);
        }
        Ok(())
    }

    fn poll_ready(&mut self) -> Result<bool> {
        self.is(!matches!(&self.end, End::Shut(is_open) if !is_open.load(Relaxed)))
    }

    fn poll_checkpoint(&mut self) -> Result<bool> {
        let End::Flush(time) = self.end else { return Ok(true) };
        self.flushing_since.get_or_insert_with(Instant::now);
        let is_done = self.flushing_since.take_if(|since| since.elapsed() >= time).is_some();
        self.is(is_done)
    }
}

#[derive(Default, Deserialize)]
struct Sluggish(Duration);

impl Serialize for Sluggish {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        std::thread::sleep(self.0);
        self.0.serialize(serializer)
    }
}

/// The step at index `i` is named `step i`, and the sink `end`.
#[derive(Clone, Debug)]
pub struct Subject {
    pub parallelism: usize,
    pub feed: Feed,
    pub steps: Vec<Step>,
    pub end: End,
    pub idleness: Option<Duration>,
    pub has_checkpoints: bool,
    pub settings: Vec<(&'static str, String)>,
}

impl Subject {
    pub fn new(parallelism: usize, feed: Feed, steps: impl Into<Vec<Step>>) -> Self {
        Self {
            parallelism,
            feed,
            steps: steps.into(),
            end: End::Write(Work::Nothing),
            idleness: None,
            has_checkpoints: false,
            settings: Vec::new(),
        }
    }

    pub fn environment(&self, folder: &std::path::Path) -> Environment {
        let env = crate::env(self.parallelism);
        self.settings.iter().fold(&env, |env, (key, value)| env.set(key, value));
        self.has_checkpoints.then(|| env.enable_checkpointing(Duration::from_secs(1), folder));
        let timed = |feed: Feed, name: &str| {
            let watermarks = self
                .idleness
                .into_iter()
                .fold(Watermarks::bounded(Duration::from_millis(200)), Watermarks::with_idleness);
            env.add_source(feed).name(name).assign_timestamps(|event| event.time, watermarks)
        };
        let add = |events: DataStream<Event>, (index, step): (usize, &Step)| {
            let name = &format!("step {index}");
            match *step {
                Step::Map(work) => events.map(move |event| work.on(event)).name(name),
                Step::Keyed(work) => events
                    .key_by(|event| event.key)
                    .rich_map(move |_| {
                        Ok(move |event, _: &mut KeyedContext<'_, u64>| Ok(work.on(event)))
                    })
                    .name(name),
                Step::Async(time, capacity) => {
                    let call = move |event| async move {
                        tokio::time::sleep(time).await;
                        Ok(event)
                    };
                    events
                        .async_map(
                            AsyncOptions::unordered(Duration::from_secs(60)).capacity(capacity),
                            call,
                        )
                        .name(name)
                }
                Step::Filter => events.filter(|event| event.key % 50 != 1).name(name),
                Step::Rebalance => events.rebalance().map(|event| event).name(name),
                Step::Unchained => events.map(|event| event).name(name).disable_chaining(),
                Step::Window(size) => {
                    events
                        .clone()
                        .key_by(|event| event.key % 64)
                        .window(Tumbling::event_time(size))
                        .reduce(|first, _| first)
                        .name(name)
                        .for_each(drop);
                    events
                }
                Step::Join(feed) => events.union(timed(feed, name)).map(|event| event),
                Step::Crash(after) => {
                    let open = move |_: &mut RuntimeContext| {
                        let opened = Instant::now();
                        Ok(move |event| {
                            if opened.elapsed() < after {
                                Ok(event)
                            } else {
                                Err("no route".into())
                            }
                        })
                    };
                    events.rich_map(open).name(name)
                }
                Step::Keep(time) => {
                    let open = move |ctx: &mut KeyedRuntimeContext<u64>| {
                        let seen = match time {
                            Some(time) => ctx.value_state_with_ttl("seen", time)?,
                            None => ctx.value_state("seen")?,
                        };
                        Ok(move |event: Event, ctx: &mut KeyedContext<'_, u64>| {
                            seen.set(ctx, event.time);
                            Ok(event)
                        })
                    };
                    events.key_by(|event| event.key).rich_map(open).name(name)
                }
                Step::SlowToSave(time) => {
                    // Keys that are never used again are saved a few at a time, between records.
                    let open = move |ctx: &mut KeyedRuntimeContext<u64>| {
                        let (kept, mut left) = (ctx.value_state("kept")?, 100);
                        Ok(move |event, ctx: &mut KeyedContext<'_, u64>| {
                            if left > 0 {
                                left -= 1;
                                kept.set(ctx, Sluggish(time / 100));
                            }
                            Ok(event)
                        })
                    };
                    events.key_by(|event| event.time as u64).rich_map(open).name(name)
                }
            }
        };
        let end = self.end.clone();
        let open = move |ctx: &mut RuntimeContext| {
            Ok(Writer { end: end.clone(), flushing_since: None, waker: ctx.waker() })
        };
        self.steps
            .iter()
            .enumerate()
            .fold(timed(self.feed, "Feed"), add)
            .add_sink(open)
            .name("end");
        env
    }
}
