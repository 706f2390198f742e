//! The three fields that make an event.

use std::borrow::Cow;

use streamgauge::connectors::CsvRows;
use streamgauge::{Error, Result};

use super::time::Times;
use crate::event::Event;

/// The flags that name the fields, in the order of every array of three here.
pub const FLAGS: [&str; 3] = ["--key", "--time", "--error"];

/// The text of each field that a line has. That of a JSON `null` is empty.
pub type Values<'a> = [Option<Cow<'a, str>>; 3];
pub type Columns = [usize; 3];

#[derive(clap::Args)]
pub struct Fields {
    /// The field to group by; user.id reaches into nested JSON
    #[arg(long, value_name = "FIELD", default_value = "user_id")]
    key: String,
    /// The field with the time: since the epoch, in ISO 8601, or as loggers write it
    #[arg(long, value_name = "FIELD", default_value = "event_time")]
    time: String,
    #[command(flatten)]
    pub(super) times: Times,
    /// What makes an event an error
    #[arg(long, value_name = "FIELD=VALUE", default_value = "type=error", value_parser = condition)]
    error: (String, String),
}

fn condition(text: &str) -> Result<(String, String), &'static str> {
    let (field, value) = text.split_once('=').ok_or("expected FIELD=VALUE, such as status=500")?;
    Ok((field.trim().into(), value.trim_start_matches('=').trim().into()))
}

impl Fields {
    /// As they are given on the command line.
    pub fn describe(&self) -> String {
        let [key, time, error] = self.names();
        let times = self.times.describe();
        format!("--key {key} --time {time}{times} --error {error}={}", self.error_value())
    }

    pub fn names(&self) -> [&str; 3] {
        [&self.key, &self.time, &self.error.0]
    }

    pub fn error_value(&self) -> &str {
        &self.error.1
    }

    pub fn columns(&self, rows: &CsvRows) -> Result<Columns> {
        match self.names().map(|name| rows.column(name)) {
            [Some(key), Some(time), Some(error)] => Ok([key, time, error]),
            found => Err(self.missing(found.map(|column| column.is_some()), rows.header())),
        }
    }

    /// The error for fields that no line has.
    pub fn missing(&self, seen: [bool; 3], present: &[String]) -> Error {
        let missing = (0..3).filter(|&field| !seen[field]);
        let missing: Vec<_> =
            missing.map(|field| format!("{:?} ({})", self.names()[field], FLAGS[field])).collect();
        let present = match present {
            [] => "expected a JSON object on each line, or CSV with a header".into(),
            names => format!("the fields present are {}", listed(names)),
        };
        format!("no line has the field {}; {present}", missing.join(" or ")).into()
    }

    pub fn in_row<'a>(&self, rows: &'a CsvRows, columns: Columns) -> Result<Values<'a>> {
        let [key, time, error] = columns.map(|column| rows.field(column));
        // Replacing what cannot be read would run different keys together.
        let key = str::from_utf8(key)
            .map_err(|_| format!("{} is not UTF-8 text; save the file as UTF-8", self.key))?;
        let lossy = |field: &'a [u8]| {
            str::from_utf8(field).map_or_else(|_| String::from_utf8_lossy(field), Cow::from)
        };
        Ok([Some(key.into()), Some(lossy(time)), Some(lossy(error.trim_ascii()))])
    }

    /// `pattern` is the reader's memory of how times are written.
    pub fn event(&self, [key, time, error]: Values<'_>, pattern: &mut String) -> Result<Event> {
        let filled = |value: &Cow<'_, str>| !value.is_empty();
        let key = key.filter(filled).ok_or_else(|| format!("it has no {}", self.key))?;
        let text = time.filter(filled).ok_or_else(|| format!("it has no {}", self.time))?;
        let time =
            self.times.parse(&text, pattern).map_err(|flaw| format!("{} {flaw}", self.time))?;
        let is_error = error.is_some_and(|value| value == self.error.1);
        Ok(Event { key: key.as_ref().into(), time, is_error, line: None })
    }
}

/// Names come from the input, so they are quoted and cut to size.
fn listed(names: &[String]) -> String {
    const MOST: usize = 40;
    let shown =
        names.iter().take(MOST).map(|name| format!("{:?}", &name[..name.floor_char_boundary(60)]));
    shown.chain((names.len() > MOST).then(|| "and more".into())).collect::<Vec<_>>().join(", ")
}
