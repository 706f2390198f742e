//! Every metric since the job's start, coarser with age, within a bound on memory.
//!
//! All series share one list of moments. When it grows too long, neighbours become one moment,
//! those first that lie closest for their age. The last minute is never touched.

mod line;
mod span;

use std::sync::Arc;

use foldhash::HashMap;
use streamgauge_metrics::{Distribution, Statistics, Value};

use line::{Kind, Line, STEP};
pub(crate) use span::{Span, combine};

use crate::frame::{Frame, Owner, merged};
use crate::plan::{Plan, Role};

const MOST_BYTES: usize = 64 << 20;
const MOST_MOMENTS: usize = 480;
/// A job with so many series that even these do not fit has no history of the rest.
const FEWEST_MOMENTS: usize = 120;
const FINE_MOMENTS: usize = 60;
/// What a metric and a line take apart from their values, with their share of the tables.
const TRACK_BYTES: usize = 160;
const LINE_BYTES: usize = 112;

/// Rates are over this many milliseconds, as the shares of time are.
pub(crate) const RECENT_MS: u64 = 5000;

/// The whole, and its three parts.
pub(crate) const RECORD_LATENCIES: [&str; 4] = [
    "recordLatencyMs",
    "recordLatencyQueuedMs",
    "recordLatencyProcessingMs",
    "recordLatencyHeldMs",
];

/// Which figure of a series a line holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Figure {
    /// The only one of anything but a histogram.
    Value,
    P50,
    P95,
    P99,
    Min,
    Max,
    Mean,
}

impl Figure {
    pub(crate) const OF_HISTOGRAMS: [Self; 6] =
        [Self::P50, Self::P95, Self::P99, Self::Min, Self::Max, Self::Mean];

    pub(crate) fn name(self) -> &'static str {
        ["value", "p50", "p95", "p99", "min", "max", "mean"][self as usize]
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = if name == "median" { "p50" } else { name };
        Self::OF_HISTOGRAMS.into_iter().chain([Self::Value]).find(|figure| figure.name() == name)
    }

    pub(crate) fn of(self, statistics: &Statistics) -> Option<f64> {
        let [p50, _, p95, _, p99, _] = statistics.quantiles;
        [None, p50, p95, p99, statistics.min, statistics.max, statistics.mean][self as usize]
    }
}

/// One metric of one owner.
struct Track {
    /// In the order of their figures and subtasks.
    lines: Vec<((Figure, usize), Kind, Line)>,
}

pub(crate) struct History {
    /// Milliseconds since the epoch. The first is the start, at which no series has a value.
    times: Vec<u64>,
    /// How often the job had restarted by each.
    restarts: Vec<u64>,
    tracks: HashMap<Owner, HashMap<Arc<str>, Track>>,
    bytes: usize,
    most_bytes: usize,
}

impl History {
    pub(crate) fn new(started_ms: u64) -> Self {
        Self {
            times: vec![started_ms],
            restarts: vec![0],
            tracks: HashMap::default(),
            bytes: 0,
            most_bytes: MOST_BYTES,
        }
    }

    /// The latest moment.
    pub(crate) fn now_ms(&self) -> u64 {
        self.times[self.times.len() - 1]
    }

    /// Since the first moment that has values of the present attempt.
    pub(crate) fn time_since_restart_ms(&self) -> u64 {
        let first =
            self.restarts.partition_point(|restarts| Some(restarts) < self.restarts.last()).max(1);
        self.times.get(first).map_or(0, |first| self.now_ms() - first)
    }

    /// The moments that cover the last `millis`.
    pub(crate) fn last(&self, millis: u64) -> Span<'_> {
        Span::new(self, self.before(self.times.len() - 1, millis))
    }

    /// The latest moment that is `millis` before the one at `index`, or else the first.
    fn before(&self, index: usize, millis: u64) -> usize {
        // Moments come a little early or late, and one more would reach back further than asked.
        let since = self.times[index].saturating_sub(millis.saturating_sub(200));
        self.times.partition_point(|&time| time <= since).saturating_sub(1)
    }

    pub(crate) fn record(&mut self, plan: &Plan, frame: &Frame) {
        self.begin(frame.at_ms, frame.restarts);
        for id in RECORD_LATENCIES {
            let of_sink = |sink| {
                Some((sink, merged(frame.metric(Owner::Operator(sink), id).distributions())?))
            };
            let sinks: Vec<(usize, Distribution)> =
                plan.with_role(Role::Sink).filter_map(of_sink).collect();
            let all = merged(sinks.iter().map(|(_, latency)| latency)).map(|all| (None, all));
            for (sink, latency) in
                sinks.into_iter().map(|(sink, latency)| (Some(sink), latency)).chain(all)
            {
                self.add(Owner::Sinks(sink), &id.into(), [(0, &Value::Histogram(latency.into()))]);
            }
        }
        for owner in frame.owners() {
            frame.distinct(owner).for_each(|(id, metric)| self.add(owner, id, metric.values()));
        }
    }

    /// Begins a new moment, which [`add`](Self::add) then fills.
    pub(crate) fn begin(&mut self, at_ms: u64, restarts: u64) {
        let is_crowded = self.bytes > self.most_bytes / 10 * 7;
        if self.times.len() >= if is_crowded { FEWEST_MOMENTS + STEP } else { MOST_MOMENTS } {
            self.thin(self.times.len() - STEP, is_crowded);
        }
        self.restarts.push(restarts);
        self.times.push(at_ms.max(self.now_ms() + 1));
    }

    /// Takes a metric's value in each subtask.
    pub(crate) fn add<'a>(
        &mut self,
        owner: Owner,
        id: &Arc<str>,
        values: impl IntoIterator<Item = (usize, &'a Value)>,
    ) {
        // Series by the thousand come from labels. They leave room for those that pages are made of.
        let is_labelled = matches!(owner, Owner::Operator(_) | Owner::Task(_))
            && id.contains('.')
            && !id.starts_with("target_task_id.");
        let limit = self.most_bytes / 100 * if is_labelled { 75 } else { 85 };
        let tracks = self.tracks.entry(owner).or_default();
        if !tracks.contains_key(id) && self.bytes < limit {
            self.bytes += TRACK_BYTES + id.len();
            tracks.insert(Arc::clone(id), Track { lines: Vec::with_capacity(1) });
        }
        let Some(Track { lines }) = tracks.get_mut(id) else { return };

        let (index, room) = (self.times.len() - 1, room_for(self.times.len()));
        let mut put = |key: (Figure, usize), kind: Kind, value: Option<f64>| {
            let Some(value) = value.filter(|value| value.is_finite()) else { return };
            match lines.binary_search_by_key(&key, |(key, ..)| *key) {
                Ok(at) => {
                    let (before, line) = (lines[at].2.bytes(), &mut lines[at].2);
                    line.push(index, value, (self.bytes < limit).then_some(room));
                    self.bytes += line.bytes() - before;
                }
                Err(at) if self.bytes < limit => {
                    lines.insert(at, (key, kind, Line::new(index, value)));
                    self.bytes += LINE_BYTES;
                }
                Err(_) => {}
            }
        };
        for (subtask, value) in values {
            match value {
                Value::Counter(_) => put((Figure::Value, subtask), Kind::Total, value.number()),
                Value::Histogram(distribution) => {
                    let statistics = distribution.statistics();
                    for figure in Figure::OF_HISTOGRAMS {
                        let kind = if figure == Figure::Max { Kind::Peak } else { Kind::Level };
                        put((figure, subtask), kind, figure.of(&statistics));
                    }
                }
                _ => put((Figure::Value, subtask), Kind::Level, value.number()),
            }
        }
    }

    /// Leaves `count` moments. Where room is short, series that have had no value for a minute go.
    fn thin(&mut self, count: usize, is_crowded: bool) {
        let (times, now) = (&self.times, self.now_ms());
        let mut kept = Vec::from_iter(0..times.len());
        while kept.len() > count {
            let gap_for_age = |&at: &usize| {
                (times[kept[at + 1]] - times[kept[at - 1]]) as f64 / (now - times[kept[at]]) as f64
            };
            let old = 1..kept.len() - FINE_MOMENTS - 1;
            let closest = old.min_by(|a, b| gap_for_age(a).total_cmp(&gap_for_age(b)));
            kept.remove(closest.expect("there are more moments than the fine ones"));
        }
        self.bytes = 0;
        for tracks in self.tracks.values_mut() {
            tracks.retain(|id, Track { lines }| {
                lines.retain(|(.., line)| !is_crowded || line.end() + FINE_MOMENTS >= times.len());
                for (_, kind, line) in lines.iter_mut() {
                    line.thin(*kind, times, &kept, room_for(count));
                    self.bytes += LINE_BYTES + line.bytes();
                }
                self.bytes += (TRACK_BYTES + id.len()) * usize::from(!lines.is_empty());
                !lines.is_empty()
            });
        }
        self.restarts = kept.iter().map(|&index| self.restarts[index]).collect();
        self.times = kept.into_iter().map(|index| times[index]).collect();
    }
}

/// A line that has this much need not grow while memory is short.
fn room_for(moments: usize) -> usize {
    moments.max(FEWEST_MOMENTS) + STEP
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: u64 = 3600;

    fn add(history: &mut History, id: &str, value: Value) {
        history.add(Owner::Operator(0), &id.into(), [(0, &value)]);
    }

    fn line(history: &History, id: &str) -> Vec<f64> {
        let mut lines = history.last(u64::MAX).lines(Owner::Operator(0), id, Figure::Value);
        lines.pop().map(|(_, line)| line).unwrap_or_default()
    }

    #[test]
    fn hours_fit_with_exact_rates_and_a_fine_last_minute() {
        let mut history = History::new(0);
        for second in 1..=3 * HOUR {
            history.begin(second * 1000, 0);
            add(&mut history, "count", Value::Counter(second * 7));
            add(&mut history, "flicker", Value::gauge(second % 2 * 10).unwrap());
            add(&mut history, "fixed", Value::gauge(3).unwrap());
            if second > HOUR {
                add(&mut history, "later", Value::gauge(1).unwrap());
            }
        }
        let all = history.last(u64::MAX);
        let gaps = Vec::from_iter(all.times().windows(2).map(|pair| pair[1] - pair[0]));
        assert!(all.times()[0] == 0 && gaps.len() <= MOST_MOMENTS);
        assert_eq!(gaps[gaps.len() - 60..], [1000; 60]);
        assert!(gaps.iter().all(|&gap| gap < 400_000), "{gaps:?}");
        assert!(all.rates(Owner::Operator(0), "count")[0].1[1..].iter().all(|&rate| rate == 7.0));
        assert!((line(&history, "flicker")[1] - 5.0).abs() < 0.1);
        assert!(line(&history, "fixed")[1..].iter().all(|&value| value == 3.0));
        let first = line(&history, "later").iter().position(|&value| value == 1.0).unwrap();
        assert!(all.times()[first - 1] <= HOUR * 1000 && all.times()[first] > HOUR * 1000);
    }

    #[test]
    fn a_flood_of_series_stays_within_the_bound_and_spares_the_plain_ones() {
        let mut history = History { most_bytes: 200_000, ..History::new(0) };
        for second in 1..=600 {
            history.begin(second * 1000, 0);
            for user in 0..300 {
                add(
                    &mut history,
                    &format!("user.{}.n", user + second / 200 * 300),
                    Value::Counter(second),
                );
            }
            if second > 300 {
                add(&mut history, "plain", Value::Counter(second));
            }
            assert!(history.bytes <= history.most_bytes);
        }
        assert_eq!(line(&history, "plain").last(), Some(&600.0));
        assert!(line(&history, "user.0.n").is_empty());
    }

    #[test]
    fn a_counter_that_starts_again_with_the_job_counts_from_zero() {
        let mut history = History::new(0);
        for (moment, (restarts, count)) in
            (1..).zip([(0, Some(5)), (0, Some(10)), (1, None), (1, Some(20)), (2, Some(25))])
        {
            history.begin(moment * 5000, restarts);
            count.into_iter().for_each(|count| add(&mut history, "n", Value::Counter(count)));
        }
        let rates = history.last(u64::MAX).rates(Owner::Operator(0), "n").remove(0).1;
        assert_eq!(format!("{rates:?}"), "[NaN, 1.0, 1.0, NaN, 4.0, 5.0]");
    }
}
