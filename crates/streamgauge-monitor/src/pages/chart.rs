//! Lines over time, as SVG. The style sheet colours them, and they stretch while their text does not.

use std::fmt::Write;

use maud::{Markup, html};
use serde_json::json;

use crate::format::{Unit, date, time};
use crate::history::combine;

/// Longer lines are averaged down to about this many points.
const MOST_POINTS: u64 = 150;
/// There are this many colours.
const MOST_LINES: usize = 8;
/// The side of the square that lines are drawn in.
const SIDE: f64 = 1000.0;
const SECOND_STEPS: [u64; 17] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800];

pub(super) struct Chart<'a> {
    title: String,
    unit: Unit,
    times: &'a [u64],
    lines: Vec<(String, Vec<f64>)>,
}

impl<'a> Chart<'a> {
    pub(super) fn new(title: impl Into<String>, unit: Unit, times: &'a [u64]) -> Self {
        Self { title: title.into(), unit, times, lines: Vec::new() }
    }

    pub(super) fn line(mut self, name: impl Into<String>, values: Vec<f64>) -> Self {
        if values.iter().any(|value| value.is_finite()) {
            self.lines.push((name.into(), values));
        }
        self
    }

    /// Where there are too many, those that have been highest.
    pub(super) fn lines(self, lines: impl IntoIterator<Item = (String, Vec<f64>)>) -> Self {
        let mut chart =
            lines.into_iter().fold(self, |chart, (name, values)| chart.line(name, values));
        let weight = |(_, values): &(String, Vec<f64>)| {
            values.iter().filter(|value| value.is_finite()).sum::<f64>()
        };
        let mut order = Vec::from_iter(chart.lines.iter().map(weight).enumerate());
        order.sort_by(|a, b| b.1.total_cmp(&a.1));
        let highest = Vec::from_iter(order.iter().take(MOST_LINES).map(|(place, _)| *place));
        if order.len() > MOST_LINES {
            let _ = write!(chart.title, ", the highest {MOST_LINES} of {}", order.len());
        }
        let lines = std::mem::take(&mut chart.lines).into_iter().enumerate();
        chart.lines =
            lines.filter(|(place, _)| highest.contains(place)).map(|(_, line)| line).collect();
        chart
    }

    /// A line for each, or where there are too many their bounds and their mean.
    pub(super) fn subtasks(self, lines: Vec<(usize, Vec<f64>)>) -> Self {
        if lines.len() <= MOST_LINES {
            return self.lines(
                lines.into_iter().map(|(subtask, values)| (format!("Subtask {subtask}"), values)),
            );
        }
        let mean = (0..self.times.len())
            .map(|index| mean(lines.iter().map(|(_, values)| values[index])))
            .collect();
        let (highest, lowest) = (combine(lines.clone(), f64::max), combine(lines, f64::min));
        self.line("Highest subtask", highest).line("Mean", mean).line("Lowest subtask", lowest)
    }

    /// The runs of moments that each become one point. They are cut by the clock, so that a line
    /// keeps its shape as it moves.
    fn runs(&self) -> Vec<std::ops::Range<usize>> {
        let width =
            ((self.times[self.times.len() - 1] - self.times[0]) / MOST_POINTS / 1000 * 1000).max(1);
        let runs = self.times.chunk_by(|a, b| a / width == b / width);
        runs.scan(0, |from, run| {
            *from += run.len();
            Some(*from - run.len()..*from)
        })
        .collect()
    }

    pub(super) fn draw(self) -> Markup {
        // A job that is over in a second has no course to show.
        if self.times.len() < 3 {
            return html! {};
        }
        if self.lines.is_empty() {
            return html! { figure.chart.card { figcaption { (self.title) } p.nothing { "No values in this time" } } };
        }
        let runs = self.runs();
        let times = Vec::from_iter(runs.iter().map(|run| self.times[run.end - 1]));
        let thinned = |values: &[f64]| {
            Vec::from_iter(runs.iter().map(|run| mean(values[run.clone()].iter().copied())))
        };
        let lines = Vec::from_iter(self.lines.iter().map(|(_, values)| thinned(values)));

        let ticks = value_ticks(self.unit, lines.iter().flatten().copied());
        let (low, high) = (ticks[0], ticks[ticks.len() - 1]);
        let (first, last) = (self.times[0], self.times[self.times.len() - 1]);
        let x = |time: u64| (time - first) as f64 / (last - first) as f64;
        let y = |value: f64| 1.0 - (value - low) / (high - low);
        let percent = |share: f64| format!("{:.2}%", share * 100.0);
        let xs = Vec::from_iter(times.iter().map(|&time| x(time)));
        let label = |value: f64| match self.unit {
            Unit::Time => clock(value as i64, (high - low) as u64),
            unit => unit.show(value),
        };
        let hover = json!({
            "x": Vec::from_iter(xs.iter().map(|x| (x * SIDE).round() as u32)),
            "times": Vec::from_iter(times.iter().map(|&time| date(time as i64))),
            "values": Vec::from_iter(lines.iter().map(|values| {
                Vec::from_iter(values.iter().map(|&value| self.unit.show(value))).join("|")
            })),
        });
        html! {
            figure.chart.card data-hover=(hover) {
                figcaption { (self.title) }
                svg.plot tabindex="0" role="img" aria-label={ (self.title) ". The arrow keys read its values." } {
                    @for &tick in &ticks {
                        line.grid x1="0" x2="100%" y1=(percent(y(tick))) y2=(percent(y(tick))) {}
                        text.y x="-8" y=(percent(y(tick))) { (label(tick)) }
                    }
                    @for tick in time_ticks(first, last) {
                        line.grid x1=(percent(x(tick))) x2=(percent(x(tick))) y1="100%" y2="103%" {}
                        text.x x=(percent(x(tick))) y="100%" dy="19" { (clock(tick as i64, last - first)) }
                    }
                    svg viewBox="0 0 1000 1000" preserveAspectRatio="none" {
                        @for (colour, values) in lines.iter().enumerate() {
                            path class={ "c" (colour) } d=(path(xs.iter().zip(values).map(|(&x, &value)| (x, y(value))))) {}
                        }
                    }
                }
                ul.legend {
                    @for (colour, (name, values)) in self.lines.iter().enumerate() {
                        li { i class={ "c" (colour) } {} span title=(name) { (name) } b { (self.unit.show(values[values.len() - 1])) } }
                    }
                }
            }
        }
    }
}

/// A line alone, as small as a word.
pub(super) fn sparkline(times: &[u64], values: &[f64]) -> Markup {
    // From zero, or the least wobble would fill it.
    let (low, high) = bounds(values.iter().copied().chain([0.0]));
    let x = |index: usize| {
        (times[index] - times[0]) as f64 / (times[times.len() - 1] - times[0]) as f64
    };
    let y = |value: f64| if value == low { 1.0 } else { (high - value) / (high - low) };
    let points = values.iter().enumerate().rev().step_by(values.len() / 30 + 1);
    html! {
        @if values.iter().any(|value| value.is_finite()) {
            svg.spark viewBox="0 0 1000 1000" preserveAspectRatio="none" aria-hidden="true" {
                path.c0 d=(path(points.map(|(index, &value)| (x(index), y(value))))) {}
            }
        }
    }
}

/// Through points from 0 to 1, with gaps where they are NaN.
fn path(points: impl Iterator<Item = (f64, f64)>) -> String {
    let (mut path, mut is_drawing) = (String::new(), false);
    for (x, y) in points {
        let (left, top) = ((x * SIDE) as i32, (y * SIDE) as i32);
        let _ = match (y.is_finite(), is_drawing) {
            (false, _) => Ok(()),
            (true, true) => write!(path, "L{left} {top}"),
            // A line of no length shows as a dot.
            (true, false) => write!(path, "M{left} {top}h0"),
        };
        is_drawing = y.is_finite();
    }
    path
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values
        .filter(|value| value.is_finite())
        .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

fn bounds(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| {
        (low.min(value), high.max(value))
    })
}

/// Two to six round values that enclose all `values`, and zero unless they are times.
fn value_ticks(unit: Unit, values: impl Iterator<Item = f64>) -> Vec<f64> {
    let (low, high) = match (unit, bounds(values)) {
        (Unit::PerMille, (_, high)) => (0.0, high.max(1000.0)),
        (Unit::Ratio, (_, high)) => (0.0, high.max(1.0)),
        (Unit::Time, (low, high)) => (low, high.max(low + 4000.0)),
        (_, (low, high)) if low == 0.0 && high == 0.0 => return vec![0.0, 1.0],
        (_, (low, high)) => (low.min(0.0), high.max(0.0)),
    };
    let rough = high / 4.0 - low / 4.0;
    let base = match unit {
        Unit::Millis | Unit::Time => {
            [8.64e7, 3.6e6, 6e4].into_iter().find(|&base| rough >= base / 2.0).unwrap_or(1.0)
        }
        _ => 1.0,
    };
    let power = base * 10_f64.powf((rough / base).log10().floor());
    let step = [1.0, 2.0, 2.5, 5.0]
        .map(|times| times * power)
        .into_iter()
        .find(|&step| step >= rough)
        .unwrap_or(10.0 * power);
    let steps = (low / step).floor() as i64..=(high / step).ceil() as i64;
    Some(Vec::from_iter(steps.take(8).map(|count| count as f64 * step)))
        .filter(|ticks| ticks.len() > 1)
        .unwrap_or(vec![low, high])
}

fn time_ticks(first: u64, last: u64) -> impl Iterator<Item = u64> {
    let least = (last - first) / 5;
    let step = SECOND_STEPS.map(|seconds| seconds * 1000).into_iter().find(|&step| step >= least);
    let step = step.unwrap_or(least.next_multiple_of(86_400_000));
    (first.div_ceil(step)..=last / step).map(move |count| count * step)
}

/// A time on an axis that covers `span` milliseconds.
fn clock(millis: i64, span: u64) -> String {
    let pattern = match span / 60_000 {
        0..5 => "%H:%M:%S",
        5..2880 => "%H:%M",
        _ => "%b %-d",
    };
    time(millis, pattern)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_enclose_any_values() {
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..2000 {
            let values = [(); 2].map(|()| (rng.f64() - 0.3) * 10_f64.powi(rng.i32(-12..20)));
            for unit in [Unit::Number, Unit::Millis] {
                let ticks = value_ticks(unit, values.into_iter());
                let within = |value: &f64| (ticks[0]..=ticks[ticks.len() - 1]).contains(value);
                assert!(
                    (2..=6).contains(&ticks.len()) && values.iter().all(within),
                    "{values:?} {ticks:?}"
                );
            }
        }
        assert_eq!(
            value_ticks(Unit::Number, [3.0, 870.0].into_iter()),
            [0.0, 250.0, 500.0, 750.0, 1000.0]
        );
    }

    #[test]
    fn a_gap_in_the_values_is_a_gap_in_the_line() {
        let points = [(0.0, 1.0), (0.25, 0.5), (0.5, f64::NAN), (1.0, 0.0)];
        assert_eq!(path(points.into_iter()), "M0 1000h0L250 500M1000 0h0");
    }
}
