use std::ops::RangeInclusive;

use streamgauge::prelude::*;
use streamgauge::testing::Harness;

use super::{Event, dealt, events, keyed, with_watermarks};
use crate::{env, sorted};

/// The two events and the pair's time.
pub(super) type Pair = (u32, u32, i64);

fn model(left: &[Event], right: &[Event], later_by: &RangeInclusive<i64>) -> Vec<Pair> {
    let all = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
    let close = all.filter(|(a, b)| a.key == b.key && later_by.contains(&(b.time - a.time)));
    sorted(close.map(|(a, b)| (a.id, b.id, a.time.max(b.time))).collect())
}

fn bounds(rng: &mut fastrand::Rng) -> RangeInclusive<i64> {
    let lower = rng.i64(-60..30);
    lower..=lower + rng.i64(0..60)
}

pub(super) fn run(
    env: Environment,
    [left, right]: [&[Event]; 2],
    delay: i64,
    later_by: RangeInclusive<i64>,
) -> Vec<Pair> {
    let joined =
        keyed(dealt(&env, left), delay).interval_join(keyed(dealt(&env, right), delay), later_by);
    let pairs = joined.map(|a, b| (a.id, b.id));
    let pairs = pairs
        .flat_map_into(|(a, b), out| out.collect((a, b, out.timestamp().unwrap().as_millis())));
    let pairs = pairs.collect();
    env.execute("join").unwrap();
    sorted(pairs.take())
}

#[test]
fn a_join_of_two_sources_agrees_with_the_model() {
    let mut pairs = 0;
    for seed in 0..32 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (left, right, later_by) = (events(rng, 500, 40), events(rng, 500, 40), bounds(rng));
        let expected = model(&left, &right, &later_by);
        let actual = run(env(1 + seed as usize % 4), [&left, &right], 40, later_by);
        assert!(actual == expected, "seed {seed}");
        pairs += expected.len();
    }
    assert!(pairs > 10_000, "{pairs}");
}

#[test]
fn every_pair_that_is_on_time_is_found_and_the_rest_go_to_their_side_outputs() {
    const LATE: [OutputTag<Event>; 2] = [OutputTag::new("left"), OutputTag::new("right")];
    for seed in 100..140 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (events, later_by) = (events(rng, 500, 50), bounds(rng));
        let mut harness = Harness::of_two(|left: DataStream<Event>, right: DataStream<Event>| {
            let joined =
                left.key_by(|a| a.key).interval_join(right.key_by(|b| b.key), later_by.clone());
            let joined =
                joined.side_output_left_late_data(LATE[0]).side_output_right_late_data(LATE[1]);
            joined.map(|a, b| (a.id, b.id))
        })
        .unwrap();
        let (mut on_time, mut late, mut pairs) = ([vec![], vec![]], [vec![], vec![]], Vec::new());
        for (event, watermark) in with_watermarks(&events, 20) {
            harness.advance_watermark(watermark).unwrap();
            let side = rng.usize(..2);
            [Harness::push_at, Harness::push_second_at][side](&mut harness, event, event.time)
                .unwrap();
            (if event.time < watermark { &mut late } else { &mut on_time })[side].push(event);
            for ((a, b), time) in harness.take_timed_output() {
                assert!(time > Some(harness.output_watermark()));
                pairs.push((a, b, time.unwrap().as_millis()));
            }
        }
        assert!(sorted(pairs) == model(&on_time[0], &on_time[1], &later_by), "seed {seed}");
        assert_eq!(LATE.map(|tag| harness.take_side_output(tag)), late);
        let latest = events.iter().map(|event| event.time).max().unwrap();
        harness.advance_watermark(latest + 100).unwrap();
        assert_eq!(harness.key_count(), 0);
    }
}
