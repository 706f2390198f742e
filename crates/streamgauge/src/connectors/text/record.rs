//! One record's text, and where it stands in its input.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::chunks::Chunk;
use super::framing::LONGEST_RECORD;
use crate::Result;

/// A line or a CSV row, without its line break.
pub struct Record<'a> {
    pub(super) chunk: &'a Chunk,
    pub(super) range: Range<usize>,
    pub(super) input: &'a Arc<Input>,
    /// How many lines of the split come before it.
    pub(super) lines_before: u64,
}

impl<'a> Record<'a> {
    /// Its bytes. It is an error if there were more than [`LONGEST_RECORD`].
    #[inline]
    pub fn bytes(&self) -> Result<&'a [u8]> {
        if self.chunk.too_long {
            return Err(format!("the line is longer than {} MiB", LONGEST_RECORD >> 20).into());
        }
        Ok(self.raw())
    }

    /// The same as text. It is also an error if that is not UTF-8.
    #[inline]
    pub fn text(&self) -> Result<&'a str> {
        match &self.chunk.content {
            Ok(text) if !self.chunk.too_long => Ok(&text[self.range.clone()]),
            _ => Ok(str::from_utf8(self.bytes()?).map_err(|_| "the line is not UTF-8 text")?),
        }
    }

    /// Its bytes, or the first KiB of a record that is too long.
    #[inline]
    pub fn raw(&self) -> &'a [u8] {
        &self.chunk.bytes()[self.range.clone()]
    }

    /// Where it is.
    pub fn position(&self) -> Position {
        let offset = self.chunk.offset + self.range.start as u64;
        Position { input: Arc::clone(self.input), offset, lines_before: self.lines_before }
    }
}

/// The input of one split.
pub(super) struct Input {
    pub(super) name: String,
    pub(super) terminator: u8,
    pub(super) above: Mutex<LinesAbove>,
}

/// How many lines lie above the split. In the middle of a file they are counted only if asked for.
pub(super) enum LinesAbove {
    Known(u64),
    Uncounted(PathBuf),
}

/// Where a record is. It displays as `events.csv, line 7`.
#[derive(Clone)]
pub struct Position {
    input: Arc<Input>,
    offset: u64,
    lines_before: u64,
}

impl Position {
    /// The name of its input.
    pub fn input(&self) -> &str {
        &self.input.name
    }

    /// How many bytes of the input come before the record.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The number of its first line, from 1. Where several subtasks share a file, the first call
    /// may have to read the file up to the record.
    pub fn line(&self) -> io::Result<u64> {
        let mut above = self.input.above.lock();
        let lines = match &*above {
            LinesAbove::Known(lines) => *lines,
            LinesAbove::Uncounted(path) => {
                let lines = count(File::open(path)?, self.offset, self.input.terminator)?;
                lines.saturating_sub(self.lines_before)
            }
        };
        *above = LinesAbove::Known(lines);
        Ok(lines + self.lines_before + 1)
    }
}

fn count(file: File, until: u64, terminator: u8) -> io::Result<u64> {
    let (mut above, mut lines) = (BufReader::with_capacity(128 << 10, file.take(until)), 0);
    while let bytes @ [_, ..] = above.fill_buf()? {
        lines += memchr::memchr_iter(terminator, bytes).count() as u64;
        let length = bytes.len();
        above.consume(length);
    }
    Ok(lines)
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line() {
            Ok(line) => write!(f, "{}, line {line}", self.input.name),
            Err(_) => write!(f, "{}, byte {}", self.input.name, self.offset),
        }
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
