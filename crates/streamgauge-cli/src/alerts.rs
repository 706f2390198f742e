//! From events to alerts: the part of the job that `watch` and `demo` share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use streamgauge::Alert;
use streamgauge::metrics::config::parse_duration;
use streamgauge::prelude::*;

use crate::event::{ALERTS, Event, LATE, RawLine};
use crate::output::{Output, Printed};

const ALERT: &str = "ERROR_RATE_HIGH";
const LATE_EVENTS: OutputTag<Event> = OutputTag::new("late");
/// Thresholds are kept in these parts of a percent, so that comparing them is exact.
const PARTS: u64 = 1_000_000_000;

#[derive(Clone, Copy, clap::Args)]
pub struct Rule {
    /// Alert when more than this share of a key's events in a window are errors
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percent)]
    threshold: u64,
    /// Never alert on fewer events than this
    #[arg(long, value_name = "N", default_value_t = 1)]
    min_events: u64,
    /// Print every key and window, with "alert": null where there is none
    #[arg(long)]
    all: bool,
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (threshold, all) =
            (self.threshold as f64 / PARTS as f64, if self.all { " --all" } else { "" });
        write!(f, "--threshold {threshold} --min-events {}{all}", self.min_events)
    }
}

fn percent(text: &str) -> Result<u64, &'static str> {
    let percent = text.trim_end_matches('%').trim().parse().ok();
    let percent: f64 = percent
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or("expected a number from 0 to 100")?;
    Ok((percent * PARTS as f64).round() as u64)
}

/// A bare number could be meant as seconds, and is milliseconds to Flink.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let has_unit = text == "0" || text.ends_with(char::is_alphabetic);
    parse_duration(text)
        .filter(|_| has_unit)
        .ok_or("expected a whole number and a unit, such as 500ms, 60s or 5m")
}

pub fn window(text: &str) -> Result<Duration, &'static str> {
    let is_usable =
        |size: &Duration| !size.is_zero() && size.subsec_nanos().is_multiple_of(1_000_000);
    Some(duration(text)?).filter(is_usable).ok_or("expected 1 or more whole milliseconds")
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Tally {
    total: u64,
    errors: u64,
}

impl Accumulator for Tally {
    type In = bool;
    type Out = Self;

    fn add(&mut self, is_error: bool) {
        self.merge(Self { total: 1, errors: is_error.into() });
    }

    fn merge(&mut self, other: Self) {
        self.total += other.total;
        self.errors += other.errors;
    }

    fn value(&self) -> Self {
        *self
    }
}

type Row = Windowed<CompactString, Tally>;

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    AsTheyClose,
    /// By window and key, once the input has ended.
    Sorted,
}

impl Rule {
    fn is_broken_by(self, Tally { total, errors }: Tally) -> bool {
        let share = u128::from(errors) * u128::from(100 * PARTS);
        total >= self.min_events && share > u128::from(self.threshold) * u128::from(total)
    }

    /// Writes the alerts of `events`, and returns the lines that were kept of late ones.
    pub fn write_alerts(
        self,
        events: DataStream<Event>,
        window: Duration,
        order: Order,
        output: Output,
    ) -> Result<DataStream<RawLine>> {
        let rows = events
            .key_by_ref(|event| &event.key)
            .window(Tumbling::event_time(window))
            .side_output_late_data(LATE_EVENTS)
            .aggregate(Tally::default, |event| event.is_error)
            .name("Windows")
            .uid("windows");
        let warned = Arc::new(AtomicBool::new(false));
        let late = rows.side_output(LATE_EVENTS).rich_flat_map(move |ctx| {
            let (late, warned) = (ctx.add_accumulator(LATE)?, Arc::clone(&warned));
            Ok(move |event: Event| {
                late.add(1);
                if !warned.swap(true, Relaxed) {
                    let time = event.time;
                    tracing::warn!(
                        "an event of {time} came after its window had closed; see --max-delay"
                    );
                }
                Ok(event.line)
            })
        });

        let judged = rows.rich_flat_map(move |ctx| {
            let (alerts, client) = (ctx.add_accumulator(ALERTS)?, ctx.alerts());
            Ok(move |row: Row| {
                let broken = self.is_broken_by(row.value);
                alerts.add(broken.into());
                if broken {
                    client.publish(alert(&row, window));
                }
                Ok((broken || self.all).then_some(row))
            })
        });
        let mut rows = judged.name("Judge").uid("judge");
        if order == Order::Sorted {
            let sort = |ctx: &mut KeyedRuntimeContext<()>| Ok(Sort(ctx.list_state("rows")?));
            rows = rows.key_by(|_| ()).process(sort).set_parallelism(1).name("Sort").uid("sort");
        }
        let printed = rows.map(move |Windowed { start, end, key, value, partial, .. }| Printed {
            alert: self.is_broken_by(value).then_some(ALERT),
            key,
            window_start: start,
            window_end: end,
            total: value.total,
            errors: value.errors,
            partial,
        });
        output.write(printed.name("Format"))?.name("Alerts").uid("alerts");
        Ok(late.name("Late").uid("late"))
    }
}

/// It is resolved once the key has had a window without it.
fn alert(
    Windowed { key, start, value: Tally { total, errors }, .. }: &Row,
    window: Duration,
) -> Alert {
    let summary = format_args!("{errors} of {total} events were errors in the window from {start}");
    Alert::new(ALERT)
        .label("key", key)
        .summary(summary)
        .lasting(2 * window + Duration::from_secs(2))
        .unlogged()
}

struct Sort(ListState<Row>);

impl KeyedProcessFunction<(), Row> for Sort {
    type Out = Row;

    fn process_element(
        &mut self,
        row: Row,
        ctx: &mut KeyedContext<'_, ()>,
        _: &mut Collector<Row>,
    ) -> Result<()> {
        if self.0.get(ctx).is_empty() {
            ctx.register_event_time_timer(Timestamp::MAX);
        }
        self.0.push(ctx, row);
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        ctx: &mut KeyedContext<'_, ()>,
        out: &mut Collector<Row>,
    ) -> Result<()> {
        let mut rows = self.0.take(ctx);
        rows.sort_unstable();
        out.extend(rows);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_equal_to_the_threshold_is_no_alert() {
        for (threshold, total, errors) in
            [("5", 20, 1), ("0.7", 1000, 7), ("29%", 100, 29), ("0", 9, 0)]
        {
            let rule = Rule { threshold: percent(threshold).unwrap(), min_events: 1, all: false };
            assert!(!rule.is_broken_by(Tally { total, errors }));
            assert!(rule.is_broken_by(Tally { total, errors: errors + 1 }));
        }
    }
}
