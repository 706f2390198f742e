//! The past values of one series, by the index of each moment. NaN stands for no value.

/// Room for values is taken this many at a time.
pub(super) const STEP: usize = 20;

/// What stands for several values once their moments have become one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// The last, so that rates stay exact.
    Total,
    /// The mean over time.
    Level,
    /// The greatest.
    Peak,
}

pub(super) struct Line {
    from: usize,
    values: Values,
}

enum Values {
    /// Most series never change, and take no more room than this.
    Same {
        value: f64,
        count: usize,
    },
    Each(Vec<f64>),
}

fn is_same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits()
}

impl Line {
    pub(super) fn new(from: usize, value: f64) -> Self {
        Self { from, values: Values::Same { value, count: 1 } }
    }

    /// The index after that of its last value.
    pub(super) fn end(&self) -> usize {
        self.from
            + match &self.values {
                Values::Same { count, .. } => *count,
                Values::Each(values) => values.len(),
            }
    }

    pub(super) fn get(&self, index: usize) -> f64 {
        match &self.values {
            _ if !(self.from..self.end()).contains(&index) => f64::NAN,
            Values::Same { value, .. } => *value,
            Values::Each(values) => values[index - self.from],
        }
    }

    pub(super) fn bytes(&self) -> usize {
        match &self.values {
            Values::Same { .. } => 0,
            Values::Each(values) => values.capacity() * size_of::<f64>(),
        }
    }

    /// A line that varies for the first time takes `room` for that many values, or goes without.
    pub(super) fn push(&mut self, index: usize, new: f64, room: Option<usize>) {
        let place = index - self.from;
        match &mut self.values {
            Values::Same { value, count } if *count == place && is_same(*value, new) => *count += 1,
            &mut Values::Same { value, count } => {
                let Some(room) = room else { return };
                let mut values = Vec::with_capacity(room);
                values.resize(count, value);
                self.values = Values::Each(values);
                self.push(index, new, None);
            }
            Values::Each(values) => {
                if place >= values.capacity() {
                    values.reserve_exact(place + STEP - values.len());
                }
                values.resize(place, f64::NAN);
                values.push(new);
            }
        }
    }

    /// Makes one moment of each run of `times` that ends at an index in `kept`.
    pub(super) fn thin(&mut self, kind: Kind, times: &[u64], kept: &[usize], room: usize) {
        let run_of = |index: usize| kept.partition_point(|&last| last < index);
        let runs = run_of(self.from)..run_of(self.end() - 1) + 1;
        let merge = |run: usize| {
            let first = run.checked_sub(1).map_or(0, |before| kept[before] + 1);
            if first == kept[run] {
                return self.get(first);
            }
            let known = (first..=kept[run]).map(|index| (index, self.get(index)));
            let mut known = known.filter(|(_, value)| !value.is_nan());
            match kind {
                Kind::Total => known.next_back().map_or(f64::NAN, |(_, value)| value),
                Kind::Peak => known.map(|(_, value)| value).fold(f64::NAN, f64::max),
                Kind::Level => {
                    let (sum, time) = known.fold((0.0, 0.0), |(sum, time), (index, value)| {
                        let span = (times[index] - times[index - 1]) as f64;
                        (sum + value * span, time + span)
                    });
                    sum / time
                }
            }
        };
        self.values = match self.values {
            Values::Same { value, .. } => Values::Same { value, count: runs.len() },
            Values::Each(_) => {
                let mut values = Vec::with_capacity(room);
                values.extend(runs.clone().map(merge));
                Values::Each(values)
            }
        };
        self.from = runs.start;
    }
}
