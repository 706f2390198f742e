//! Finds the header and delimiter of CSV, and splits its rows.

use std::cmp::Reverse;
use std::ops::Range;

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};

use crate::Result;
use crate::connectors::{Head, Record};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is among this many first lines.
const LINES_SEARCHED: usize = 50;

/// The rows of one CSV input, for a [`Decoder`](crate::connectors::Decoder).
///
/// The delimiter is a comma, semicolon, tab or bar. Titles and comments above the header are passed
/// over, and so are empty rows and repeats of the header. If the header has spaces around its
/// names, fields lose theirs too.
pub struct CsvRows {
    splitter: Splitter,
    header: Vec<String>,
    header_text: Vec<u8>,
    header_index: usize,
    header_lines: usize,
    /// Whether the header's quotes are.
    is_closed: bool,
    padded: bool,
}

impl CsvRows {
    /// Takes for the header the line that has the most of the `wanted` names, in any case, or else
    /// the first that is not blank. `None` if that takes a longer head.
    pub fn find(head: &Head<'_>, wanted: &[&str]) -> Option<Self> {
        let lines: Vec<&[u8]> = head.lines().take(LINES_SEARCHED).collect();
        let filled = lines.iter().enumerate().filter(|(_, line)| !line.trim_ascii().is_empty());
        let readings = filled
            .flat_map(|(index, _)| DELIMITERS.map(|by| Self::new(index, &lines[index..], by)));
        let known = |rows: &Self| {
            let has_within = |name: &str| {
                rows.header
                    .iter()
                    .any(|known| known.split_once('.').is_some_and(|it| bare(it.0) == bare(name)))
            };
            wanted.iter().filter(|name| rows.column(name).is_some() || has_within(name)).count()
        };
        let best = readings.min_by_key(|rows| {
            (Reverse(known(rows)), rows.header_index, Reverse(rows.header.len()))
        });
        let sure = best
            .as_ref()
            .is_some_and(|rows| rows.is_closed && (wanted.is_empty() || known(rows) > 0));
        let seen_all = head.is_complete() || lines.len() == LINES_SEARCHED;
        (sure || seen_all).then(|| best.unwrap_or_else(|| Self::new(0, &[b""], b',')))
    }

    /// Reads the first of `lines` as the header, with as many more as its quoted names span.
    fn new(header_index: usize, lines: &[&[u8]], delimiter: u8) -> Self {
        let mut splitter = Splitter::new(delimiter);
        let spanned = (1..=lines.len()).find(|&count| splitter.split(&lines[..count].join(&b'\n')));
        let (is_closed, header_lines) = (spanned.is_some(), spanned.unwrap_or(1));
        let header_text = lines[..header_lines].join(&b'\n');
        splitter.split(&header_text);
        let names = (0..splitter.fields.len()).map(|column| splitter.field(column));
        let padded = names.clone().any(|name| name.trim_ascii() != name);
        let header = names.map(|name| String::from_utf8_lossy(name.trim_ascii()).into()).collect();
        Self { splitter, header, header_text, header_index, header_lines, is_closed, padded }
    }

    pub(crate) fn lines_to_skip(&self) -> usize {
        self.header_index + self.header_lines
    }

    pub(crate) fn delimiter(&self) -> u8 {
        self.splitter.delimiter
    }

    /// The names of the columns.
    pub fn header(&self) -> &[String] {
        &self.header
    }

    /// The index of the column with this name, or else with one that differs in case, spaces, `_` and `-`.
    pub fn column(&self, name: &str) -> Option<usize> {
        let exact = self.header.iter().position(|known| known == name);
        exact.or_else(|| self.header.iter().position(|known| bare(known) == bare(name)))
    }

    /// Splits a row into its [fields](Self::field), and says whether it holds data. It is an error
    /// if a quote is left open, or if the fields do not line up with the header.
    pub fn split(&mut self, record: &Record<'_>) -> Result<bool> {
        let row = record.bytes()?;
        if !self.splitter.split(row) {
            return Err("a quote is not closed".into());
        }
        let (found, expected) = (self.splitter.fields.len(), self.header.len());
        let blank = |column: usize| self.splitter.field(column).trim_ascii().is_empty();
        if (0..found).all(blank) || row == self.header_text {
            return Ok(false);
        }
        // Spreadsheets leave delimiters at the ends of rows, and of headers.
        let named = |column: usize| !self.header[column].is_empty();
        if (found..expected).any(named) || !(expected..found).all(blank) {
            return Err(format!("it has {found} fields, and the header has {expected}").into());
        }
        Ok(true)
    }

    /// A field of the row that was last split, without its quotes.
    #[inline]
    pub fn field(&self, column: usize) -> &[u8] {
        let field = self.splitter.field(column);
        if self.padded { field.trim_ascii() } else { field }
    }
}

/// What counts of a column's name.
pub(super) fn bare(name: &str) -> String {
    name.replace([' ', '_', '-'], "").to_lowercase()
}

struct Splitter {
    delimiter: u8,
    /// Built for the first quote, since that takes far longer than a row does.
    unquoter: Option<Box<csv_core::Reader>>,
    text: Vec<u8>,
    ends: Vec<usize>,
    fields: Vec<Range<usize>>,
}

impl Splitter {
    fn new(delimiter: u8) -> Self {
        Self { delimiter, unquoter: None, text: Vec::new(), ends: Vec::new(), fields: Vec::new() }
    }

    #[inline]
    fn field(&self, column: usize) -> &[u8] {
        self.fields.get(column).map_or(&[], |range| &self.text[range.clone()])
    }

    /// Says whether every quote was closed.
    fn split(&mut self, row: &[u8]) -> bool {
        self.text.clear();
        self.text.extend_from_slice(row);
        self.fields.clear();
        let mut start = 0;
        for at in memchr::memchr2_iter(self.delimiter, b'"', row) {
            if row[at] == b'"' {
                return self.split_quoted(row);
            }
            self.fields.push(start..at);
            start = at + 1;
        }
        self.fields.push(start..row.len());
        true
    }

    fn split_quoted(&mut self, row: &[u8]) -> bool {
        let Self { delimiter, text, ends, fields, .. } = self;
        let reader = self.unquoter.get_or_insert_with(|| {
            Box::new(
                ReaderBuilder::new()
                    .delimiter(*delimiter)
                    .terminator(Terminator::Any(b'\n'))
                    .build(),
            )
        });
        reader.reset();
        text.push(0);
        ends.resize(ends.len().max(row.len() + 2), 0);
        let (_, _, written, ended) = reader.read_record(row, text, ends);
        let (result, _, _, last) =
            reader.read_record(b"\n", &mut text[written..], &mut ends[ended..]);
        let starts = std::iter::once(&0).chain(ends.iter());
        fields.clear();
        fields.extend(starts.zip(&ends[..ended + last]).map(|(&start, &end)| start..end));
        result == ReadRecordResult::Record
    }
}
