//! Event times as logs and exports write them.

use std::borrow::Cow;

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use streamgauge::Timestamp;

/// It completes a sentence that begins with the field's name.
type Flaw = Cow<'static, str>;

const UNKNOWN: &str = "is no epoch time, nor a date in a known form; see --time-format";
const OUT_OF_RANGE: &str = "is out of range";
/// 9999-01-01, so that the window around any accepted time can be printed as a date.
const LATEST_MS: i64 = 253_370_764_800_000;
const EARLIEST_MS: i64 = -62_135_596_800_000;
const DAY_MS: f64 = 86_400_000.0;
/// In a spreadsheet's days: 1970, and the years from 2000 to 2099.
const EPOCH_DAY: f64 = 25_569.0;
const LIKELY_DAYS: std::ops::Range<f64> = 36_526.0..73_051.0;
/// With how many nanoseconds each has.
const UNITS: [(&str, i128); 4] =
    [("seconds", 1_000_000_000), ("millis", 1_000_000), ("micros", 1_000), ("nanos", 1)];

/// Dates that can mean only one day. No text fits two of them with different results.
const DATES: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%b/%Y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%a, %d %b %Y",
    "%b %d, %Y",
    "%B %d, %Y",
];
const TIMES: [&str; 9] = [
    " %H:%M:%S%.f",
    " %H:%M:%S%.f %z",
    " %H:%M:%S%.f %:z",
    ":%H:%M:%S%.f %z",
    ":%H:%M:%S%.f",
    " %H:%M",
    " %I:%M:%S%.f %p",
    " %I:%M %p",
    "",
];
const CTIME: &str = "%a %b %d %H:%M:%S%.f %Y";

#[derive(clap::Args, Default)]
pub struct Times {
    /// How times are written: a pattern such as "%m/%d/%Y %H:%M", or seconds, millis, micros, nanos or spreadsheet
    #[arg(long, value_name = "FORMAT", value_parser = format)]
    time_format: Option<String>,
    /// The zone of times that name none, such as Europe/Berlin, +08:00 or local [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = zone, allow_hyphen_values = true)]
    timezone: Option<(String, TimeZone)>,
}

fn format(text: &str) -> Result<String, &'static str> {
    let is_named = text == "spreadsheet" || UNITS.iter().any(|(name, _)| *name == text);
    let tried = jiff::fmt::strtime::format(text, &jiff::ZonedDateTime::default());
    let is_whole = |parts: BrokenDownTime| parts.to_date().is_ok() || parts.timestamp().is_some();
    if is_named || tried.and_then(|tried| BrokenDownTime::parse(text, tried)).is_ok_and(is_whole) {
        return Ok(text.into());
    }
    Err(
        "expected a pattern with a year, a month and a day, such as \"%m/%d/%Y %H:%M:%S\", or else seconds, millis, micros, nanos or spreadsheet",
    )
}

fn zone(text: &str) -> Result<(String, TimeZone), &'static str> {
    let zone = match text {
        "local" => TimeZone::try_system(),
        _ => DateTimeParser::new().parse_time_zone(text),
    };
    Ok((
        text.into(),
        zone.map_err(
            |_| "expected a name such as Europe/Berlin, an offset such as +08:00, or local",
        )?,
    ))
}

impl Times {
    /// As they are given on the command line.
    pub fn describe(&self) -> String {
        let format = self.time_format.iter().map(|format| format!(" --time-format {format:?}"));
        format.chain(self.timezone.iter().map(|(name, _)| format!(" --timezone {name}"))).collect()
    }

    /// `pattern` is the one that last fitted, which is tried first.
    #[inline]
    pub fn parse(&self, text: &str, pattern: &mut String) -> Result<Timestamp, Flaw> {
        let text = text.trim_ascii();
        let millis = match &self.time_format {
            Some(format) => self.in_format(text, format),
            None => self.guessed(text, pattern),
        }?;
        (EARLIEST_MS..LATEST_MS)
            .contains(&millis)
            .then_some(millis.into())
            .ok_or(OUT_OF_RANGE.into())
    }

    /// For a time that is not the input's.
    #[cfg(any(test, feature = "kafka"))]
    pub fn any_form(&self, text: &str) -> Result<Timestamp, Flaw> {
        Self { time_format: None, timezone: self.timezone.clone() }.parse(text, &mut String::new())
    }

    fn in_format(&self, text: &str, format: &str) -> Result<i64, Flaw> {
        let unfit = |why: &dyn std::fmt::Display| format!("does not fit --time-format ({why})");
        let number =
            || text.replace(',', ".").parse::<f64>().ok().filter(|number| number.is_finite());
        let number = || number().ok_or_else(|| unfit(&"it is no number"));
        if let Some(&(_, nanos)) = UNITS.iter().find(|(name, _)| *name == format) {
            return Ok(match text.parse::<i64>() {
                Ok(whole) => {
                    (i128::from(whole) * nanos).div_euclid(1_000_000).try_into().unwrap_or(i64::MAX)
                }
                Err(_) => (number()? * nanos as f64 / 1e6 + 5e-4).floor() as i64,
            });
        }
        if format == "spreadsheet" {
            // Days have no exact form for most seconds.
            let wall = jiff::Timestamp::from_millisecond(
                ((number()? - EPOCH_DAY) * DAY_MS).round() as i64,
            );
            return self.placed(Offset::UTC.to_datetime(wall.map_err(|_| OUT_OF_RANGE)?), None);
        }
        let parts = BrokenDownTime::parse(format, text).map_err(|error| unfit(&error))?;
        self.of_parts(&parts, None).map_err(|error| unfit(&error))?
    }

    fn guessed(&self, text: &str, pattern: &mut String) -> Result<i64, Flaw> {
        if let Ok(number) = text.parse() {
            if LIKELY_DAYS.contains(&(number as f64)) {
                // Made-up data often counts from 0, so it cannot be refused as one with a fraction is.
                static WARNING: std::sync::Once = std::sync::Once::new();
                WARNING.call_once(|| tracing::warn!("the time {number} is read as seconds, so as 1970; if it is a spreadsheet's day, say --time-format spreadsheet"));
            }
            let date = matches!(text.len(), 8 | 12 | 14).then(|| self.compact_date(text)).flatten();
            return date.unwrap_or_else(|| from_epoch(number, 0.0).ok_or(UNKNOWN.into()));
        }
        let by_last = || self.by_pattern(text, (!pattern.is_empty()).then_some(&*pattern)?);
        by_last().or_else(|| self.iso(text)).or_else(|| decimal(text)).unwrap_or_else(|| {
            let dated = DATES.iter().flat_map(|date| TIMES.map(|time| format!("{date}{time}")));
            let mut all = dated.chain([CTIME.into()]);
            let found = all.find_map(|one| Some((self.by_pattern(text, &one)?, one)));
            let Some((millis, found)) = found else { return Err(why_unknown(text).into()) };
            *pattern = found;
            millis
        })
    }

    /// `20270102`, `202701020304` or `20270102030405`, which as epoch times would be decades away.
    fn compact_date(&self, digits: &str) -> Option<Result<i64, Flaw>> {
        let is_recent = digits.starts_with("19") || digits.starts_with("20");
        is_recent.then(|| self.iso(&format!("{}T{:0<6}", &digits[..8], &digits[8..])))?
    }

    fn iso(&self, text: &str) -> Option<Result<i64, Flaw>> {
        let pieces = Pieces::parse(text).ok()?;
        let offset = pieces.to_numeric_offset();
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or(Time::MIN));
        (offset.is_some() || pieces.time_zone_annotation().is_none())
            .then(|| self.placed(civil, offset))
    }

    fn by_pattern(&self, text: &str, pattern: &str) -> Option<Result<i64, Flaw>> {
        let text = text.trim_matches(['[', ']']);
        let in_utc = [" UTC", " GMT", "Z"].iter().find_map(|zone| text.strip_suffix(zone));
        let bare = in_utc.unwrap_or(text).trim_ascii_end();
        // Python and Log4j put a comma before milliseconds.
        let bare = match bare.rsplit_once(',').filter(|(before, _)| before.contains(':')) {
            Some((before, after)) => Cow::from(format!("{before}.{after}")),
            None => bare.into(),
        };
        // A year in two digits could be a day.
        let parts =
            BrokenDownTime::parse(pattern, &*bare).ok().filter(|parts| parts.year() > Some(999))?;
        self.of_parts(&parts, in_utc.map(|_| Offset::UTC)).ok()
    }

    fn of_parts(
        &self,
        parts: &BrokenDownTime,
        offset: Option<Offset>,
    ) -> Result<Result<i64, Flaw>, jiff::Error> {
        if parts.timestamp().is_some() || parts.iana_time_zone().is_some() {
            let instant = parts
                .timestamp()
                .map_or_else(|| parts.to_zoned_datetime().map(|it| it.timestamp()), Ok);
            return instant.map(|instant| Ok(millis_of(instant)));
        }
        Ok(self.placed(parts.to_datetime()?, parts.offset().or(offset)))
    }

    /// A time on the wall, at its own offset or else in the zone.
    fn placed(&self, civil: DateTime, offset: Option<Offset>) -> Result<i64, Flaw> {
        let offset = match (offset, &self.timezone) {
            (None, Some((name, zone))) => {
                match zone.to_ambiguous_timestamp(civil).offset() {
                    AmbiguousOffset::Unambiguous { offset } => offset,
                    AmbiguousOffset::Gap { .. } => {
                        return Err(
                            format!("never was in {name}, where the clocks went forward").into()
                        );
                    }
                    AmbiguousOffset::Fold { before, after } => {
                        return Err(format!("came twice in {name}, at {before} and at {after}, as the clocks went back").into());
                    }
                }
            }
            _ => offset.unwrap_or(Offset::UTC),
        };
        offset.to_timestamp(civil).map(millis_of).map_err(|_| OUT_OF_RANGE.into())
    }
}

fn millis_of(instant: jiff::Timestamp) -> i64 {
    instant.as_second() * 1000 + i64::from(instant.subsec_nanosecond().div_euclid(1_000_000))
}

/// The size of the number tells its unit: 10^11 is the year 5138 in seconds, 1973 in milliseconds.
fn from_epoch(whole: i64, fraction: f64) -> Option<i64> {
    match whole.unsigned_abs().checked_ilog10().unwrap_or(0) {
        // The nudge makes up for a fraction such as .001 having no exact binary form.
        ..11 => Some(whole * 1000 + (fraction * 1000.0 + 5e-4) as i64),
        11..15 => Some(whole),
        15 => Some(whole.div_euclid(1_000)),
        18 => Some(whole.div_euclid(1_000_000)),
        _ => None,
    }
}

fn decimal(text: &str) -> Option<Result<i64, Flaw>> {
    let number = text.parse::<f64>().ok().filter(|number| number.abs() < 9e18)?;
    if text.contains("E+") {
        return Some(Err("has lost digits, as in a spreadsheet's 1.79E+12".into()));
    }
    if LIKELY_DAYS.contains(&number) {
        return Some(Err(
            "may be a spreadsheet's days; say --time-format spreadsheet, or seconds".into()
        ));
    }
    from_epoch(number.floor() as i64, number - number.floor()).map(Ok)
}

fn why_unknown(text: &str) -> &'static str {
    let fits = |pattern| BrokenDownTime::parse_prefix(pattern, text).is_ok();
    if ["%m/%d/%y", "%d/%m/%y", "%m-%d-%y", "%d-%m-%y"].into_iter().any(fits) {
        "may have its day or its month first; say which, as in --time-format \"%d/%m/%Y %H:%M:%S\" or \"%m/%d/%Y %H:%M\""
    } else if fits("%b %d %H:%M") {
        "has no year"
    } else {
        UNKNOWN
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Timestamp, Flaw> {
        Times::default().any_form(text)
    }

    fn told(text: &str, time_format: &str, timezone: &str) -> Result<Timestamp, Flaw> {
        let time_format = (!time_format.is_empty()).then(|| format(time_format).unwrap());
        Times { time_format, timezone: Some(zone(timezone).unwrap()) }
            .parse(text, &mut String::new())
    }

    #[test]
    fn a_format_and_a_zone_say_what_the_text_does_not() {
        for (text, format, zone) in [
            ("1/2/2027 3:04:05 AM", "%m/%d/%Y %I:%M:%S %p", "UTC"),
            ("02/01/27 04:04:05", "%d/%m/%y %T", "Europe/Berlin"),
            ("2027-01-01 22:04:05", "", "-05:00"),
            ("2027-01-02T03:04:05Z", "", "Asia/Tokyo"),
            ("02 Jan 2027 03:04:05 GMT", "", "Asia/Tokyo"),
            ("1798859045", "", "Asia/Tokyo"),
            ("1798859045", "%s", "Asia/Tokyo"),
            ("1798859045000000", "micros", "UTC"),
            ("1798859045.0", "seconds", "UTC"),
            ("46389,4611689815", "spreadsheet", "Asia/Shanghai"),
        ] {
            assert_eq!(told(text, format, zone), Ok(1_798_859_045_000.into()), "{text}");
        }
        assert!(told("2027-10-31 02:30", "", "Europe/Berlin").unwrap_err().contains("came twice"));
        assert!(told("2027-03-28 02:30", "", "Europe/Berlin").unwrap_err().contains("never was"));
        assert!(told("13/01/2027", "%m/%d/%Y", "UTC").unwrap_err().contains("does not fit"));
        assert!(["yyyy-MM-dd", "%b %d %T", "%"].into_iter().all(|text| format(text).is_err()));
    }

    #[test]
    fn every_spelling_of_one_instant() {
        for text in [
            "1798859045",
            "1798859045.0",
            "1.798859045e9",
            "1798859045000",
            "1798859045000999",
            "1798859045000000001",
            "20270102030405",
            "2027-01-02T03:04:05Z",
            "2027-01-02t03:04:05z",
            "2027-01-02T03:04:05",
            " 2027-01-02 03:04:05.0009 ",
            "2027-01-02 03:04:05,000",
            "2027-01-02T11:04:05+08:00",
            "2027-01-01 22:04:05-05",
            "2027/01/02 04:04:05 +0100",
            "2027-01-02 03:04:05 UTC",
            "2027-01-02 04:04:05 +0100 UTC",
            "20270102T030405Z",
            "2027/1/2 3:04:05",
            "2027/01/02 03:04:05,000",
            "02.01.2027 03:04:05",
            "[02/Jan/2027:04:04:05 +0100]",
            "Sat, 02 Jan 2027 03:04:05 GMT",
            "Sat Jan  2 03:04:05 2027",
            "02-Jan-2027 03:04:05.000",
            "January 2, 2027 3:04:05 AM",
        ] {
            assert_eq!(parse(text), Ok(1_798_859_045_000.into()), "{text}");
        }
    }

    #[test]
    fn coarse_times_begin_their_span_and_fractions_round_down() {
        for (text, millis) in [
            ("1798859045.001", 1_798_859_045_001),
            ("1798859045.9999", 1_798_859_045_999),
            ("-0.5", -500),
            ("20270102", 1_798_848_000_000),
            ("202701020304", 1_798_859_040_000),
            ("1969-12-31T23:59:59.9995Z", -1),
        ] {
            assert_eq!(parse(text), Ok(millis.into()), "{text}");
        }
    }

    #[test]
    fn however_damaged_a_time_is_refused_or_can_be_printed() {
        let samples = [
            "1798859045.25",
            "20270102030405",
            "2027-01-02T11:04:05.250+08:00",
            "[02/Jan/2027:04:04:05 +0100]",
            "Jan 2, 2027 3:04 AM",
            "46389,46",
        ];
        let readers =
            [None, Some("%d/%b/%Y:%T %z"), Some("spreadsheet"), Some("seconds")].map(|format| {
                Times {
                    time_format: format.map(String::from),
                    timezone: zone("Europe/Berlin").ok(),
                }
            });
        let mut read = 0;
        for text in crate::fuzz::damaged(&samples, 1500) {
            let text = String::from_utf8_lossy(&text);
            for time in readers.iter().flat_map(|times| times.parse(&text, &mut String::new())) {
                assert_eq!(parse(&time.to_string()), Ok(time), "{text}");
                read += 1;
            }
        }
        assert!(read > 50, "{read}");
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for text in [
            "01/02/2027 03:04",
            "02.01.27 03:04",
            "Jan  2 03:04:05",
            "46389.12783",
            "1.79886E+12",
            "2027-01-02 03:04:05 CST",
            "2027-02-30T00:00:00Z",
            "NaN",
            "1e400",
            "true",
            "2027-01-02T03:04:05[Asia/Tokyo]",
            "9223372036854775807000",
            "9999-12-31T23:59:59Z",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
