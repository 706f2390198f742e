//! Unions, connected streams and broadcast state.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::Duration;

use streamgauge::prelude::*;
use streamgauge::testing::Harness;

use crate::support::{eventually, until};
use crate::{env, numbers, sorted};

const TEN: Duration = Duration::from_millis(10);

fn timed(times: DataStream<i64>) -> DataStream<i64> {
    times.assign_timestamps(|&time| time, Watermarks::monotonous())
}

fn window_starts(times: DataStream<i64>) -> streamgauge::connectors::Collected<i64> {
    let windows = times.key_by(|_| ()).window(Tumbling::event_time(TEN));
    windows.aggregate(LongCounter::default, |_| 1).map(|window| window.start.as_millis()).collect()
}

#[test]
fn a_union_has_every_record_of_streams_of_any_width_and_of_itself() {
    for parallelism in 1..=4 {
        let env = env(parallelism);
        let (wide, narrow) = (numbers(&env, 30_000), env.from_iter(0..500_u64).map(|n| n));
        let all = wide.clone().union(narrow).union(wide.clone()).union(wide.rebalance().map(|n| n));
        let (direct, shuffled) = (
            all.clone().collect(),
            all.key_by(|&n| n).rich_map(|_| Ok(|n, _: &mut KeyedContext<'_, u64>| Ok(n))).collect(),
        );
        env.execute("union").unwrap();
        let expected =
            sorted([30_000, 500, 30_000, 30_000].into_iter().flat_map(|count| 0..count).collect());
        assert!(sorted(direct.take()) == expected && sorted(shuffled.take()) == expected);
    }
}

#[test]
fn a_union_is_as_far_in_time_as_its_slowest_input_that_has_not_ended() {
    let (env, (sender, slow)) = (env(2), mpsc::channel());
    let starts =
        window_starts(timed(env.from_iter([5, 15, 25])).union(timed(env.from_blocking_iter(slow))));
    let job = env.execute_detached("watermarks").unwrap();
    sender.send(12).unwrap();
    assert_eq!(eventually(|| starts.take().pop()), 0);
    assert_eq!(job.metrics().named("currentInput2Watermark").numbers().next(), Some(11.0));
    sender.send(100).unwrap();
    let mut later = Vec::new();
    until(|| {
        later.extend(starts.take());
        later == [10, 20]
    });
}

#[test]
fn an_input_that_holds_back_no_watermark_makes_no_window_partial() {
    for is_timed in [false, true] {
        let (env, (_silent, other), (sender, times)) = (env(2), mpsc::channel(), mpsc::channel());
        let other = env.from_blocking_iter(other);
        let idle = Watermarks::monotonous().with_idleness(TEN);
        let other = if is_timed { other.assign_timestamps(|&time| time, idle) } else { other };
        // This one is still behind when the other has said that it was cut short.
        let slowly =
            |time: i64| (std::thread::sleep(TEN * if time == 15 { 50 } else { 0 }), time).1;
        let slow = timed(env.from_blocking_iter(times))
            .rebalance()
            .map(slowly)
            .set_parallelism(1)
            .slot_sharing_group("slow");
        let windows = slow.union(other).key_by(|_| ()).window(Tumbling::event_time(TEN));
        let windows =
            windows.aggregate(LongCounter::default, |_| 1).map(|window| window.partial).collect();
        let job = env.execute_detached("partial").unwrap();
        [-5, 5].into_iter().for_each(|time| sender.send(time).unwrap());
        assert!(!eventually(|| windows.take().pop()));
        [15, 25].into_iter().for_each(|time| sender.send(time).unwrap());
        until(|| {
            job.metrics().named("numRecordsOut").of_operator("Timestamps/Watermarks").sum()
                == Some(4.0)
        });
        job.stop();
        job.wait().unwrap();
        assert_eq!(windows.take(), [false, false, true]);
    }
}

#[test]
fn a_union_has_no_settings_of_its_own() {
    let env = env(1);
    numbers(&env, 1).union(numbers(&env, 1)).name("Both").for_each(drop);
    assert!(env.execute("named").unwrap_err().to_string().contains("a union is no operator"));
}

/// Pairs each order with its payment, whichever comes first, and reports one that has none in time.
struct Matching(ValueState<i64>);

const UNMATCHED: OutputTag<u64> = OutputTag::new("unmatched");

impl Matching {
    fn meet(
        &self,
        amount: i64,
        ctx: &mut KeyedContext<'_, u64>,
        out: &mut Collector<(u64, i64)>,
    ) -> Result<()> {
        match self.0.take(ctx) {
            Some(other) => out.collect((*ctx.key(), other + amount)),
            None => {
                self.0.set(ctx, amount);
                ctx.register_event_time_timer(100.into());
            }
        }
        Ok(())
    }
}

impl KeyedCoProcessFunction<u64, u64, String> for Matching {
    type Out = (u64, i64);

    fn process_first(
        &mut self,
        _: u64,
        ctx: &mut KeyedContext<'_, u64>,
        out: &mut Collector<Self::Out>,
    ) -> Result<()> {
        self.meet(10, ctx, out)
    }

    fn process_second(
        &mut self,
        _: String,
        ctx: &mut KeyedContext<'_, u64>,
        out: &mut Collector<Self::Out>,
    ) -> Result<()> {
        self.meet(-3, ctx, out)
    }

    fn on_timer(
        &mut self,
        _: Timer,
        ctx: &mut KeyedContext<'_, u64>,
        out: &mut Collector<Self::Out>,
    ) -> Result<()> {
        self.0.take(ctx).inspect(|_| out.side(UNMATCHED, *ctx.key()));
        Ok(())
    }
}

#[test]
fn connected_streams_share_state_and_timers_even_in_a_diamond() {
    for parallelism in 1..=4 {
        let env = env(parallelism);
        let orders = numbers(&env, 60_000);
        let payments = orders.clone().rebalance().filter(|n| n % 100 != 0).map(|n| n.to_string());
        let both =
            orders.key_by(|&n| n).connect(payments.key_by(|text| text.parse::<u64>().unwrap()));
        let matched = both.process(|ctx| Ok(Matching(ctx.value_state("half")?)));
        let (unmatched, matched) = (matched.side_output(UNMATCHED).collect(), matched.collect());
        let metrics = env.execute("diamond").unwrap().metrics();
        assert!(
            sorted(matched.take())
                .into_iter()
                .eq((0..60_000).filter(|n| n % 100 != 0).map(|n| (n, 7)))
        );
        assert!(sorted(unmatched.take()).into_iter().eq((0..60_000).step_by(100)));
        assert_eq!(
            metrics.named("numRecordsIn").of_operator("Co-Keyed-Process").sum(),
            Some(119_400.0)
        );
    }
}

const HEARD: AccumulatorKey<LongCounter> = AccumulatorKey::new("heard");

/// Drops the numbers that have been broadcast.
struct Blocking(Acc<LongCounter>);

impl BroadcastProcessFunction<i64, i64> for Blocking {
    type State = BTreeSet<i64>;
    type Out = i64;

    fn process_element(
        &mut self,
        n: i64,
        blocked: &BTreeSet<i64>,
        out: &mut Collector<i64>,
    ) -> Result<()> {
        out.extend((!blocked.contains(&n)).then_some(n));
        Ok(())
    }

    fn process_broadcast(
        &mut self,
        n: i64,
        blocked: &mut BTreeSet<i64>,
        _: &mut Collector<i64>,
    ) -> Result<()> {
        self.0.add(1);
        blocked.insert(n);
        Ok(())
    }
}

#[test]
fn every_subtask_gets_every_rule_and_silent_rules_hold_back_no_window() {
    let (env, (rule, rules), (number, input)) = (env(3), mpsc::channel(), mpsc::channel());
    let connected = timed(env.from_blocking_iter(input))
        .rebalance()
        .connect_broadcast(env.from_blocking_iter(rules));
    let starts = window_starts(connected.process(|ctx| Ok(Blocking(ctx.add_accumulator(HEARD)?))));
    let job = env.execute_detached("rules").unwrap();
    [11, 12, 13].into_iter().for_each(|n| rule.send(n).unwrap());
    until(|| job.accumulator(HEARD).ok() == Some(9));
    [1, 11, 12, 13, 21].into_iter().for_each(|n| number.send(n).unwrap());
    assert_eq!(eventually(|| starts.take().pop()), 0);
    // The last window fires when the numbers end, although the rules go on.
    drop(number);
    assert_eq!(eventually(|| starts.take().pop()), 20);
    assert!(starts.take().is_empty() && !job.state().has_ended());
}

/// Reports a key's total at time 10, if it is over the latest limit.
struct OverLimit(ValueState<i64>);

impl KeyedBroadcastProcessFunction<char, (char, i64), i64> for OverLimit {
    type State = i64;
    type Out = char;

    fn process_element(
        &mut self,
        (_, n): (char, i64),
        _: &i64,
        ctx: &mut KeyedContext<'_, char>,
        _: &mut Collector<char>,
    ) -> Result<()> {
        *self.0.or_default(ctx) += n;
        ctx.register_event_time_timer(10.into());
        Ok(())
    }

    fn process_broadcast(
        &mut self,
        new: i64,
        limit: &mut i64,
        _: &mut Collector<char>,
    ) -> Result<()> {
        *limit = new;
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        limit: &i64,
        ctx: &mut KeyedContext<'_, char>,
        out: &mut Collector<char>,
    ) -> Result<()> {
        out.extend((self.0.take(ctx) > Some(*limit)).then_some(*ctx.key()));
        Ok(())
    }
}

#[test]
fn a_keyed_functions_timers_see_the_broadcast_state() -> Result<()> {
    let mut harness = Harness::of_two(|amounts: DataStream<(char, i64)>, limits| {
        amounts
            .key_by(|&(key, _)| key)
            .connect_broadcast(limits)
            .process(|ctx| Ok(OverLimit(ctx.value_state("total")?)))
    })?;
    [('a', 4), ('b', 4), ('a', 4)].into_iter().try_for_each(|amount| harness.push(amount))?;
    harness.push_second(5)?;
    assert_eq!(
        (harness.broadcast_state()?, harness.value_state("total", &'a')?),
        (&5_i64, Some(&8_i64))
    );
    harness.advance_watermark(10)?;
    assert_eq!((harness.take_output(), harness.key_count()), (vec!['a'], 0));
    Ok(())
}
