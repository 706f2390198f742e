use std::time::Duration;

use streamgauge::prelude::*;
use streamgauge::testing::Harness;

const SECOND: Duration = Duration::from_secs(1);
const TICKS: AccumulatorKey<LongCounter> = AccumulatorKey::new("ticks");
const STARTED: OutputTag<char> = OutputTag::new("started");

/// Emits the time every second, from a key's first record on.
struct Ticker(Acc<LongCounter>, Meter);

impl KeyedProcessFunction<char, char> for Ticker {
    type Out = i64;

    fn process_element(
        &mut self,
        key: char,
        ctx: &mut KeyedContext<'_, char>,
        out: &mut Collector<i64>,
    ) -> Result<()> {
        ctx.register_processing_time_timer(ctx.processing_time() + SECOND);
        out.side(STARTED, key);
        key.is_alphabetic().then_some(()).ok_or("not a letter".into())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        ctx: &mut KeyedContext<'_, char>,
        out: &mut Collector<i64>,
    ) -> Result<()> {
        self.0.add(1);
        self.1.mark_event();
        out.collect(ctx.processing_time().as_millis());
        ctx.register_processing_time_timer(ctx.processing_time() + SECOND);
        Ok(())
    }
}

fn ticker() -> Result<Harness<char, i64>> {
    Harness::keyed(
        |&key| key,
        |ctx| Ok(Ticker(ctx.add_accumulator(TICKS)?, ctx.metric_group().meter("ticks"))),
    )
}

#[test]
fn timers_fire_at_their_own_times_and_all_that_a_function_reports_can_be_read() -> Result<()> {
    let mut harness = ticker()?;
    harness.push('a')?;
    harness.advance_processing_time(4 * SECOND)?;
    assert_eq!(harness.take_output(), [1000, 2000, 3000, 4000]);
    assert_eq!((harness.take_side_output(STARTED), harness.accumulator(TICKS)?), (vec!['a'], 4));
    let metrics = harness.metrics();
    assert_eq!(["ticks", "numRecordsIn"].map(|name| metrics.named(name).sum()), [Some(1.0); 2]);
    Ok(())
}

#[test]
fn errors_of_the_function_and_of_the_test_are_returned() -> Result<()> {
    let message = |error: Option<streamgauge::Error>| error.unwrap().to_string();
    let mut harness = ticker()?;
    assert_eq!(message(harness.push('1').err()), "not a letter");
    assert!(message(harness.value_state::<u8>("none", &'a').err()).contains("no state \"none\""));
    assert!(
        message(harness.value_state::<u8>("none", &"a".to_owned()).err())
            .contains("keys are not of type")
    );
    harness.finish()?;
    assert!(message(harness.push('a').err()).contains("has ended"));
    assert!(
        message(Harness::of(|n: DataStream<u8>| n.map(|n| n).map(|n| n)).err())
            .contains("one operator")
    );
    assert!(
        message(Harness::of(|n: DataStream<u8>| n.clone().union(n).map(|n| n)).err())
            .contains("twice")
    );
    Ok(())
}

#[test]
fn a_function_sees_the_parameters_of_the_environment() -> Result<()> {
    let env = Environment::new();
    env.set("factor", 3);
    let mut harness = Harness::<u8, u8>::within(env, |numbers, _| {
        numbers.rich_map(|ctx| {
            let factor: u8 = ctx.config().get("factor").ok_or("no factor")?.parse()?;
            Ok(move |n| Ok(factor * n))
        })
    })?;
    harness.push_at(2, 7)?;
    assert_eq!(harness.take_timed_output(), [(6, Some(7.into()))]);
    Ok(())
}
