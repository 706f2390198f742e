use std::collections::BTreeSet;

use streamgauge::prelude::*;

use super::{Event, events, keyed, with_watermarks};
use crate::{env, sorted};

/// Each event sets a timer a little after its own time. Every fifth also deletes one that is still
/// ahead of it, and every timer at a multiple of 70 sets another, far ahead.
struct Alarms;

fn set_by(event: Event) -> i64 {
    event.time + 10 * i64::from(event.id % 7)
}

fn deleted_by(event: Event) -> Option<i64> {
    event.id.is_multiple_of(5).then_some(event.time + 20)
}

fn set_by_timer(time: i64) -> Option<i64> {
    (time % 70 == 0).then_some(time + 100_001)
}

impl KeyedProcessFunction<u8, Event> for Alarms {
    type Out = (u8, i64);

    fn process_element(
        &mut self,
        event: Event,
        ctx: &mut KeyedContext<'_, u8>,
        _: &mut Collector<(u8, i64)>,
    ) -> Result<()> {
        deleted_by(event).inspect(|&time| ctx.delete_event_time_timer(time.into()));
        // Flink would leave one that is already due until the next watermark.
        if Timestamp::from(set_by(event)) > ctx.watermark() {
            ctx.register_event_time_timer(set_by(event).into());
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<'_, u8>,
        out: &mut Collector<(u8, i64)>,
    ) -> Result<()> {
        assert!(timer.time <= ctx.watermark() && out.timestamp() == Some(timer.time));
        out.collect((*ctx.key(), timer.time.as_millis()));
        set_by_timer(timer.time.as_millis())
            .inspect(|&time| ctx.register_event_time_timer(time.into()));
        Ok(())
    }
}

/// The timers that fire, by key and then in the order in which they do.
pub(super) fn run(env: Environment, events: Vec<Event>, delay: i64) -> Vec<(u8, i64)> {
    let fired = keyed(env.from_iter(events), delay).process(|_| Ok(Alarms)).collect();
    env.execute("timers").unwrap();
    let mut fired = fired.take();
    fired.sort_by_key(|&(key, _)| key);
    fired
}

fn model(events: &[Event], delay: i64) -> Vec<(u8, i64)> {
    let (mut timers, mut fired) = (BTreeSet::<(i64, u8)>::new(), Vec::new());
    let steps = with_watermarks(events, delay).map(|(event, watermark)| (Some(event), watermark));
    for (event, watermark) in steps.chain([(None, i64::MAX)]) {
        while let Some(&(time, key)) = timers.first().filter(|(time, _)| *time <= watermark) {
            timers.pop_first();
            fired.push((key, time));
            timers.extend(set_by_timer(time).map(|time| (time, key)));
        }
        let Some(event) = event else { break };
        deleted_by(event).map(|time| timers.remove(&(time, event.key)));
        timers.extend((set_by(event) > watermark).then_some((set_by(event), event.key)));
    }
    sorted(fired)
}

#[test]
fn timers_fire_once_each_and_in_order_unless_deleted() {
    for seed in 0..32 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (events, delay) = (events(rng, 2000, 80), [0, 15, 50, 10_000][rng.usize(..4)]);
        let expected = model(&events, delay);
        assert!(run(env(1 + seed as usize % 4), events, delay) == expected, "seed {seed}");
    }
}
