//! The faults that `demo` can plant in its job, for diagnosis to find.

use std::time::{Duration, Instant};

use streamgauge::prelude::*;

use crate::event::Event;

/// A slow step gets this many times the events that it can take.
const OVERLOAD: f64 = 1.6;
const TIME_TO_CRASH: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Fault {
    /// A map computes for too long
    SlowMap,
    /// A sink waits for too long
    SlowSink,
    /// One user has most of the events
    HotKey,
    /// One of the source's partitions is empty
    IdleSplit,
    /// The source reads half as fast as events come
    Backlog,
    /// A map fails soon after each start
    CrashLoop,
}

fn compute(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {
        std::hint::spin_loop();
    }
}

impl Fault {
    /// Adds the faulty step, if the fault is not the source's. `rate` is the events in a second.
    pub fn plant(
        self,
        env: &Environment,
        events: DataStream<Event>,
        rate: u64,
    ) -> DataStream<Event> {
        let too_long = move |subtasks: usize| {
            Duration::from_secs_f64(OVERLOAD * subtasks as f64 / rate.max(1) as f64)
        };
        match self {
            Self::SlowMap => {
                let open = move |ctx: &mut RuntimeContext| {
                    let time = too_long(ctx.parallelism());
                    Ok(move |event| {
                        compute(time);
                        Ok(event)
                    })
                };
                events.rebalance().rich_map(open).name("Enrich")
            }
            Self::SlowSink => {
                events
                    .clone()
                    .rebalance()
                    .add_sink(move |ctx: &mut RuntimeContext| {
                        Ok(Archive(too_long(ctx.parallelism())))
                    })
                    .name("Archive");
                events
            }
            Self::HotKey => {
                // Subtasks that shared the events evenly would keep up with ease.
                let score = move |event, _: &mut KeyedContext<'_, _>| {
                    compute(too_long(1));
                    Ok(event)
                };
                events.key_by_ref(|event| &event.key).rich_map(move |_| Ok(score)).name("Score")
            }
            Self::CrashLoop => {
                env.set("restart-strategy.type", "fixed-delay")
                    .set("restart-strategy.fixed-delay.attempts", u32::MAX)
                    .set("execution.state-recovery.allow-gaps", true);
                let open = |_: &mut RuntimeContext| {
                    let opened = Instant::now();
                    Ok(move |event| {
                        if opened.elapsed() < TIME_TO_CRASH {
                            Ok(event)
                        } else {
                            Err("the lookup service closed the connection".into())
                        }
                    })
                };
                events.rich_map(open).name("Enrich")
            }
            Self::IdleSplit | Self::Backlog => events,
        }
    }
}

/// Takes this long for each event.
struct Archive(Duration);

impl streamgauge::connectors::SinkWriter<Event> for Archive {
    fn write(&mut self, _: Event) -> Result<()> {
        std::thread::sleep(self.0);
        Ok(())
    }
}
