//! Numbers and times, as people read them.

/// What is shown for a value that is unknown.
pub(crate) const UNKNOWN: &str = "–";

/// What a number measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    Number,
    PerSecond,
    Bytes,
    BytesPerSecond,
    Millis,
    Nanos,
    /// Milliseconds in each second.
    PerMille,
    /// From 0 to 1.
    Ratio,
    /// Milliseconds since the epoch.
    Time,
}

impl Unit {
    /// By the conventions of Flink's names and of ours.
    pub(crate) fn of(id: &str) -> Self {
        let name = id.rsplit('.').next().unwrap_or_default();
        let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let is_bytes = name.contains("Bytes")
            || id.contains(".Memory.")
            || ends(&["CheckpointSize", "FullSize", "stateSize", "putQueueSize"]);
        match name {
            _ if ends(&["MsPerSecond"]) => Self::PerMille,
            _ if ends(&["PerSecond"]) && is_bytes => Self::BytesPerSecond,
            _ if ends(&["PerSecond"]) => Self::PerSecond,
            _ if is_bytes => Self::Bytes,
            _ if ends(&["Watermark", "Timestamp"]) => Self::Time,
            _ if ends(&["Nanos", "AlignmentTime"]) || id.ends_with("CPU.Time") => Self::Nanos,
            _ if ends(&["Ms", "Time", "Duration", "Lag"]) => Self::Millis,
            "uptime" | "downtime" => Self::Millis,
            "Load" | "utilization" | "inPoolUsage" | "outPoolUsage" => Self::Ratio,
            _ => Self::Number,
        }
    }

    /// To three digits.
    pub(crate) fn show(self, value: impl Into<Option<f64>>) -> String {
        let Some(value) = value.into().filter(|value| value.is_finite()) else {
            return UNKNOWN.into();
        };
        const COUNTS: [(f64, &str); 5] =
            [(1.0, ""), (1e3, "k"), (1e6, "M"), (1e9, "G"), (1e12, "T")];
        const BYTES: [(f64, &str); 5] =
            [(1.0, " B"), (1e3, " kB"), (1e6, " MB"), (1e9, " GB"), (1e12, " TB")];
        const TIMES: [(f64, &str); 6] = [
            (1e-3, " µs"),
            (1.0, " ms"),
            (1e3, " s"),
            (6e4, " min"),
            (3.6e6, " h"),
            (8.64e7, " d"),
        ];
        match self {
            Self::Number if value.abs() < 1e4 && value.fract() == 0.0 => whole(value),
            Self::Number => scaled(value, &COUNTS),
            Self::PerSecond => scaled(value, &COUNTS) + "/s",
            Self::Bytes => scaled(value, &BYTES),
            Self::BytesPerSecond => scaled(value, &BYTES) + "/s",
            Self::Millis if value == 0.0 => "0 ms".into(),
            Self::Millis => scaled(value, &TIMES),
            Self::Nanos => Self::Millis.show(value / 1e6),
            Self::PerMille => format!("{}%", value.round() / 10.0),
            Self::Ratio => Self::PerMille.show(value * 1e3),
            Self::Time => date(value as i64),
        }
    }
}

/// In the largest of `units` that it comes to once it is rounded.
fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let (size, name) =
        units.iter().rfind(|(size, _)| value.abs() >= size * 0.9995).unwrap_or(&units[0]);
    let rounded: f64 = format!("{:.2e}", value / size).parse().unwrap_or(value);
    if rounded != 0.0 && !(1e-4..1e6).contains(&rounded.abs()) {
        format!("{rounded:e}{name}")
    } else {
        format!("{rounded}{name}")
    }
}

/// Every digit, in groups of three.
pub(crate) fn whole(value: impl Into<Option<f64>>) -> String {
    let Some(value) = value.into().filter(|value| value.is_finite()) else { return UNKNOWN.into() };
    let mut text = format!("{:.0}", value.abs());
    (1..text.len().div_ceil(3)).fold(text.len(), |end, _| {
        text.insert(end - 3, ',');
        end - 3
    });
    if value <= -0.5 { format!("-{text}") } else { text }
}

/// In UTC, by a pattern for `strftime`. A time beyond the calendar is shown as its number.
pub(crate) fn time(millis: i64, pattern: &str) -> String {
    jiff::Timestamp::from_millisecond(millis)
        .map_or_else(|_| millis.to_string(), |time| time.strftime(pattern).to_string())
}

pub(crate) fn date(millis: i64) -> String {
    time(millis, "%Y-%m-%d %H:%M:%S")
}

/// In its two largest units, such as `3 h 5 min`.
pub(crate) fn period(millis: u64) -> String {
    let both = |many: u64, large: &str, few: u64, small: &str| match few {
        0 => format!("{many} {large}"),
        _ => format!("{many} {large} {few} {small}"),
    };
    match millis / 1000 {
        0..10 => Unit::Millis.show(millis as f64),
        seconds @ 10..60 => format!("{seconds} s"),
        seconds @ 60..3600 => both(seconds / 60, "min", seconds % 60, "s"),
        seconds @ 3600..86_400 => both(seconds / 3600, "h", seconds / 60 % 60, "min"),
        seconds => both(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_is_shown_in_the_unit_that_its_name_implies() {
        for (id, value, shown) in [
            ("numRecordsInPerSecond", 999_700.0, "1M/s"),
            ("numBytesInPerSecond", 12_345.0, "12.3 kB/s"),
            ("busyTimeMsPerSecond", 987.0, "98.7%"),
            ("recordLatencyMs", 0.0421, "42.1 µs"),
            ("checkpointStartDelayNanos", 2.5e9, "2.5 s"),
            ("Status.Process.Memory.RSS", 2e7, "20 MB"),
            ("Status.Process.CPU.Load", 0.5, "50%"),
            ("currentInputWatermark", 1_800_000_000_000.0, "2027-01-15 08:00:00"),
            ("orders", -1234.0, "-1,234"),
            ("tiny", 0.000_012_34, "1.23e-5"),
            ("queueSize", f64::NAN, UNKNOWN),
        ] {
            assert_eq!(Unit::of(id).show(value), shown);
        }
        assert_eq!([0.0, 999.0, 1e6].map(whole), ["0", "999", "1,000,000"]);
    }
}
