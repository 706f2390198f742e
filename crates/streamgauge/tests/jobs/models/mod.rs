//! Windows, joins and timers on seeded input, against models that are too plain to be wrong, and
//! against Flink.

mod against_flink;
mod joins;
mod timers;
mod windows;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use streamgauge::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Event {
    id: u32,
    key: u8,
    time: i64,
}

/// Events whose time drifts forward from before the epoch, each up to `disorder` behind, with gaps.
fn events(rng: &mut fastrand::Rng, count: u32, disorder: i64) -> Vec<Event> {
    let (keys, mut clock) = (rng.u8(1..12), -300);
    let event = |id| {
        clock += if rng.u8(..40) == 0 { rng.i64(0..120) } else { rng.i64(0..3) };
        let behind = if rng.bool() { rng.i64(0..=disorder) } else { 0 };
        Event { id, key: rng.u8(..keys), time: clock - behind }
    };
    (0..count).map(event).collect()
}

/// Each event with the watermark that it meets, under `Watermarks::bounded(delay)`.
fn with_watermarks(events: &[Event], delay: i64) -> impl Iterator<Item = (Event, i64)> {
    events.iter().scan(i64::MIN, move |watermark, &event| {
        Some((event, std::mem::replace(watermark, (*watermark).max(event.time - delay - 1))))
    })
}

fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis as u64)
}

fn keyed(events: DataStream<Event>, delay: i64) -> KeyedStream<u8, Event> {
    let timed = events.assign_timestamps(|event| event.time, Watermarks::bounded(ms(delay)));
    timed.key_by(|event| event.key)
}

/// The events, dealt out among the subtasks of a source.
fn dealt(env: &Environment, events: &[Event]) -> DataStream<Event> {
    let events = events.to_vec();
    env.from_parallel_iter(move |subtask, all| {
        events.clone().into_iter().skip(subtask).step_by(all)
    })
}
