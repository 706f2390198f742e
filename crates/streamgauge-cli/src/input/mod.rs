//! From lines of JSON or CSV to events.

mod fields;
mod findings;
mod json;
mod origin;
mod shape;
mod time;
#[cfg(feature = "kafka")]
mod topic;

use std::sync::Arc;

use streamgauge::Result;
use streamgauge::connectors::{CsvRows, Decoder, Format, Head, Record, Start};

pub use fields::Fields;
pub use findings::Findings;
pub use origin::{OriginFlags, folders_above, identity};

use self::fields::{Columns, Values};
use self::findings::{Notes, Place};
use crate::event::{Event, Parsed, RawLine};

/// So many lines that look like neither format settle that no more will be learnt.
const LINES_SNIFFED: usize = 50;

#[derive(Clone)]
pub struct EventFormat {
    pub findings: Arc<Findings>,
    /// Whether lines that are rejected are wanted whole.
    pub keeps_lines: bool,
}

impl EventFormat {
    fn decoder(&self, csv: Option<(CsvRows, Columns)>) -> EventDecoder {
        EventDecoder { csv, reading: Reading::new(self) }
    }
}

impl Format for EventFormat {
    type Decoder = EventDecoder;

    /// Goes by the content. A file's name only decides what is said about one that fits neither.
    fn start(&self, head: &Head<'_>) -> Result<Option<Start<EventDecoder>>> {
        let json = || Ok(Some(Start::lines(self.decoder(None))));
        let lines = head.lines().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
        let lines: Vec<&[u8]> = lines.take(LINES_SNIFFED).collect();
        match lines.first() {
            Some([b'{', ..]) => return json(),
            Some([b'['] | [b'[', b'{', ..]) => {
                return Err("it is one JSON array, not JSON Lines; jq -c '.[]' converts it".into());
            }
            _ => {}
        }
        let fields = &self.findings.fields;
        let rows = CsvRows::find(head, &fields.names());
        let rows =
            rows.filter(|rows| !rows.header().first().is_some_and(|name| name.starts_with('{')));
        let known =
            |rows: &CsvRows| fields.names().iter().filter_map(|name| rows.column(name)).count();
        let extension = head.path().and_then(|path| path.extension()?.to_str()).unwrap_or_default();
        let named_json = extension.to_ascii_lowercase().contains("json");
        let seen_all = head.is_complete() || lines.len() == LINES_SNIFFED;
        match rows.map(|rows| (fields.columns(&rows), rows)) {
            Some((Ok(columns), rows)) => {
                self.findings.note_header();
                Ok(Some(Start::csv(rows, |rows| self.decoder(Some((rows, columns))))))
            }
            _ if lines.iter().any(|line| line.starts_with(b"{")) => json(),
            Some((Err(missing), rows)) if known(&rows) > 1 => Err(missing),
            _ if !seen_all => Ok(None),
            Some((Err(missing), rows)) if rows.header().len() > 1 && !named_json => Err(missing),
            _ => json(),
        }
    }
}

pub struct EventDecoder {
    /// `None` for JSON.
    csv: Option<(CsvRows, Columns)>,
    reading: Reading,
}

impl Decoder for EventDecoder {
    type Out = Parsed;

    fn decode(&mut self, record: &Record<'_>) -> Result<Option<Parsed>> {
        let event = match &mut self.csv {
            Some((rows, columns)) => self.reading.row(record, rows, *columns),
            None => record.text().and_then(|line| self.reading.json(line)),
        };
        self.reading.parsed(event, record.raw(), || {
            let position = record.position();
            Place { order: (position.input().into(), position.offset()), name: Box::new(position) }
        })
    }
}

/// One reader's way from a line to an event.
#[derive(Clone)]
struct Reading {
    format: EventFormat,
    notes: Notes,
    picker: json::Picker,
    time_pattern: String,
}

impl Reading {
    fn new(format: &EventFormat) -> Self {
        let (notes, picker, time_pattern) = Default::default();
        Self { format: format.clone(), notes, picker, time_pattern }
    }

    #[inline]
    fn row(
        &mut self,
        record: &Record<'_>,
        rows: &mut CsvRows,
        columns: Columns,
    ) -> Result<Option<Event>> {
        if !rows.split(record)? {
            return Ok(None);
        }
        self.event(self.format.findings.fields.in_row(rows, columns)?)
    }

    #[inline]
    fn json(&mut self, line: &str) -> Result<Option<Event>> {
        let (line, findings) = (line.trim_ascii(), &self.format.findings);
        if line.is_empty() {
            return Ok(None);
        }
        // Files that were joined with `cat` each bring their byte-order mark.
        let line = line.trim_start_matches('\u{feff}');
        let values = self.picker.pick(line, findings.fields.names())?;
        findings.note_names(&mut self.notes, &values, || json::names(line));
        self.event(values)
    }

    #[inline]
    fn event(&mut self, values: Values<'_>) -> Result<Option<Event>> {
        let findings = &self.format.findings;
        findings.note_values(&mut self.notes, &values);
        findings.fields.event(values, &mut self.time_pattern).map(Some)
    }

    #[inline]
    fn parsed(
        &mut self,
        event: Result<Option<Event>>,
        line: &[u8],
        place: impl FnOnce() -> Place,
    ) -> Result<Option<Parsed>> {
        let EventFormat { findings, keeps_lines } = &self.format;
        // A message may be JSON of several lines, and is kept as one.
        let is_broken = |byte: u8| byte == b'\n' && line.trim_ascii_start().starts_with(b"{");
        let kept = || {
            RawLine::from_iter(line.iter().map(|&byte| if is_broken(byte) { b' ' } else { byte }))
        };
        match event {
            Ok(None) => Ok(None),
            Ok(Some(mut event)) => {
                findings.note_event(&mut self.notes);
                event.line = (*keeps_lines && findings.is_live).then(kept);
                Ok(Some(Parsed::Event(event)))
            }
            Err(flaw) => {
                findings.note_malformed(&mut self.notes, line, place, &flaw)?;
                Ok(Some(Parsed::Malformed(keeps_lines.then(kept))))
            }
        }
    }
}
