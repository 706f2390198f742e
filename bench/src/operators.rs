//! A job for each operator, as in `flink/Operators.java`.

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;
use streamgauge::prelude::*;
use tokio::sync::oneshot;

use crate::event::LiteralEvent as Event;
use crate::run::Run;
use crate::workloads::{CountAndSum, events};

const SECOND: Duration = Duration::from_secs(1);
const TENTH: Duration = Duration::from_millis(100);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Operator {
    Sliding,
    Session,
    Reduce,
    WholeWindow,
    Lateness,
    ProcessingTumbling,
    ProcessingSliding,
    ProcessingSession,
    Timers,
    Ttl,
    SideOutput,
    Union,
    Connect,
    Broadcast,
    Join,
    AsyncOrdered,
    AsyncUnordered,
    TextKeys,
    ManyKeys,
    Skew,
    WideRecords,
    LongChain,
}

impl Operator {
    /// The totals that do not depend on timing.
    pub fn checks(self) -> &'static [&'static str] {
        match self {
            Self::Lateness
            | Self::ProcessingTumbling
            | Self::ProcessingSliding
            | Self::ProcessingSession => &[],
            _ => &["count", "sum"],
        }
    }

    /// `ratio` is the size of a sliding window, in slides.
    pub fn build(self, env: &Environment, run: &Run, count: u64, ratio: u32) {
        let all = || events(env, run, count);
        let half = || events(env, run, count / 2);
        let timed = |events: DataStream<Event>| {
            events.assign_timestamps(
                |event| event.event_time,
                Watermarks::bounded(Duration::from_millis(1)),
            )
        };
        let by_user = |events: DataStream<Event>| events.key_by(|event| event.user_id);
        let totals = |windows: streamgauge::WindowedStream<u64, Event>| {
            windows.aggregate(CountAndSum::default, |event| event.amount)
        };
        let tally_totals = |totals: DataStream<Windowed<u64, CountAndSum>>| {
            run.tally(totals, ["count", "sum"], |window| [1, window.value.sum]);
        };
        let tally_events = |events: DataStream<Event>| {
            run.tally(events, ["count", "sum"], |event| [1, event.amount]);
        };
        let tally =
            |numbers: DataStream<i64>| run.tally(numbers, ["count", "sum"], |&number| [1, number]);
        let tens = Tumbling::event_time(10 * SECOND);
        let errors = OutputTag::<Event>::new("errors");

        match self {
            Self::Sliding => {
                let by_group = timed(all()).key_by(|event| event.user_id % 1000);
                tally_totals(totals(by_group.window(Sliding::event_time(ratio * SECOND, SECOND))));
            }
            Self::Session => {
                tally_totals(totals(by_user(timed(all())).window(Session::event_time(2 * SECOND))))
            }
            Self::Reduce => {
                let add = |a: Event, b: Event| Event { amount: a.amount + b.amount, ..a };
                let reduced = by_user(timed(all())).window(tens).reduce(add);
                run.tally(reduced, ["count", "sum"], |window| [1, window.value.amount]);
            }
            Self::WholeWindow => tally(by_user(timed(all())).window(tens).apply(|window, out| {
                out.collect(window.value.iter().map(|event| event.amount).sum());
            })),
            Self::Lateness => {
                let delayed = all().map(|event| {
                    let delay = if event.amount < 20 { 1000 * event.amount } else { 0 };
                    Event { event_time: event.event_time - delay, ..event }
                });
                let late = OutputTag::new("late");
                let windows = by_user(timed(delayed)).window(tens);
                let results =
                    totals(windows.allowed_lateness(5 * SECOND).side_output_late_data(late));
                tally_events(results.side_output(late));
                tally_totals(results);
            }
            Self::ProcessingTumbling => {
                tally_totals(totals(by_user(all()).window(Tumbling::processing_time(TENTH))))
            }
            Self::ProcessingSliding => {
                tally_totals(totals(
                    by_user(all()).window(Sliding::processing_time(3 * TENTH, TENTH)),
                ));
            }
            Self::ProcessingSession => {
                tally_totals(totals(by_user(all()).window(Session::processing_time(TENTH))))
            }
            Self::Timers => tally(by_user(timed(all())).process(|_| Ok(Reminder))),
            Self::Ttl => tally(by_user(all()).rich_map(|ctx| {
                let seen = ctx.value_state_with_ttl::<i64>("seen", HOUR)?;
                Ok(move |_, ctx: &mut KeyedContext<'_, u64>| {
                    let seen = seen.or_default(ctx);
                    *seen += 1;
                    Ok(*seen)
                })
            })),
            Self::SideOutput => {
                let others = all().flat_map_into(move |event, out| match event.kind.as_ref() {
                    "error" => out.side(errors, event),
                    _ => out.collect(event),
                });
                tally_events(others.side_output(errors));
                tally_events(others);
            }
            Self::TextKeys => {
                let named = all().map(|event| format!("customer-{}@example.com", event.user_id));
                tally(numbered(named.key_by_ref(|name| name.as_str())));
            }
            // 20 million events draw 10 million of these 12.5 million.
            Self::ManyKeys => tally(numbered(
                all().key_by(|event| event.user_id * 125 + event.event_time as u64 % 125),
            )),
            Self::Skew => tally(numbered(
                all().key_by(|event| if event.amount < 800 { 0 } else { event.user_id }),
            )),
            Self::WideRecords => {
                let wide = all().map(|event| {
                    (event.user_id, [(); 10].map(|()| "x".repeat(40 + event.amount as usize % 20)))
                });
                tally(numbered(wide.key_by(|record| record.0)));
            }
            Self::LongChain => {
                let add = |events: DataStream<Event>, step| {
                    events.map(move |event| Event { amount: event.amount + step, ..event })
                };
                tally_events((0..30).fold(all(), add));
            }
            Self::Union => tally_events(half().union(half())),
            Self::Connect => tally(
                by_user(half())
                    .connect(by_user(half()))
                    .process(|ctx| Ok(Numbering(ctx.value_state("seen")?))),
            ),
            Self::Broadcast => tally(
                by_user(all()).connect_broadcast(events(env, run, 100)).process(|_| Ok(Rules)),
            ),
            Self::Join => {
                let joined =
                    by_user(timed(half())).interval_join(by_user(timed(half())), -500..=500);
                tally(joined.map(|left, right| left.amount + right.amount));
            }
            Self::AsyncOrdered | Self::AsyncUnordered => {
                let options = if self == Self::AsyncOrdered {
                    AsyncOptions::ordered
                } else {
                    AsyncOptions::unordered
                };
                tally(all().rich_async_map(options(HOUR).capacity(1000), |_| {
                    // Each call is answered by another thread.
                    let (ask, questions) = mpsc::channel::<(i64, oneshot::Sender<i64>)>();
                    std::thread::spawn(|| {
                        questions.into_iter().try_for_each(|(amount, reply)| reply.send(2 * amount))
                    });
                    Ok(move |event: Event| {
                        let (reply, answer) = oneshot::channel();
                        let asked = ask.send((event.amount, reply));
                        async move {
                            asked?;
                            Ok(answer.await?)
                        }
                    })
                }));
            }
        }
    }
}

/// Gives each record's number among those of its key.
fn numbered<K: streamgauge::Key, T: streamgauge::Data>(
    records: KeyedStream<K, T>,
) -> DataStream<i64> {
    records.rich_map(|ctx| {
        let seen = ctx.value_state::<i64>("seen")?;
        Ok(move |_, ctx: &mut KeyedContext<'_, K>| {
            let seen = seen.or_default(ctx);
            *seen += 1;
            Ok(*seen)
        })
    })
}

/// Sets a timer for five seconds after each event.
struct Reminder;

impl KeyedProcessFunction<u64, Event> for Reminder {
    type Out = i64;

    fn process_element(
        &mut self,
        event: Event,
        ctx: &mut KeyedContext<'_, u64>,
        _: &mut Collector<i64>,
    ) -> Result<()> {
        ctx.register_event_time_timer((event.event_time + 5000).into());
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        _: &mut KeyedContext<'_, u64>,
        out: &mut Collector<i64>,
    ) -> Result<()> {
        out.collect(timer.time.as_millis());
        Ok(())
    }
}

/// Numbers each user's events, over both inputs.
struct Numbering(ValueState<i64>);

impl KeyedCoProcessFunction<u64, Event, Event> for Numbering {
    type Out = i64;

    fn process_first(
        &mut self,
        _: Event,
        ctx: &mut KeyedContext<'_, u64>,
        out: &mut Collector<i64>,
    ) -> Result<()> {
        let seen = self.0.or_default(ctx);
        *seen += 1;
        out.collect(*seen);
        Ok(())
    }

    fn process_second(
        &mut self,
        event: Event,
        ctx: &mut KeyedContext<'_, u64>,
        out: &mut Collector<i64>,
    ) -> Result<()> {
        self.process_first(event, ctx, out)
    }
}

/// Looks each event up in the rules. No rule has a negative amount, so the result is the same
/// whenever they come.
struct Rules;

impl KeyedBroadcastProcessFunction<u64, Event, Event> for Rules {
    type State = HashMap<i64, i64>;
    type Out = i64;

    fn process_element(
        &mut self,
        event: Event,
        rules: &Self::State,
        _: &mut KeyedContext<'_, u64>,
        out: &mut Collector<i64>,
    ) -> Result<()> {
        if rules.get(&event.amount).is_none_or(|&limit| limit >= 0) {
            out.collect(event.amount);
        }
        Ok(())
    }

    fn process_broadcast(
        &mut self,
        rule: Event,
        rules: &mut Self::State,
        _: &mut Collector<i64>,
    ) -> Result<()> {
        rules.insert(rule.amount, rule.amount);
        Ok(())
    }
}
