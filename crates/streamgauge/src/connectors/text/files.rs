//! Files, shared out among subtasks by their bytes.
//!
//! The files are laid end to end, and each subtask takes an equal stretch. A record belongs to the
//! stretch in which it begins.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::Format;
use super::chunks::{Chunk, Chunker};
use super::feed::{Feed, Opened, Split};
use super::framing::Framing;
use super::reader::TextReader;
use crate::connectors::{Csv, JsonLines, Lines, Source};
use crate::{Error, Result, RuntimeContext};

/// A file, or every file in a folder and its subfolders whose name does not begin with `.` or `_`.
///
/// Lines end in LF, CRLF or CR. Text is UTF-8, or UTF-16 with a byte-order mark. All subtasks read
/// a part of each large file; one in UTF-16, or a pipe, goes to a single subtask.
pub struct FileSource<F>(Arc<Shared<F>>);

struct Shared<F> {
    path: PathBuf,
    format: F,
    /// Made by the first subtask to need it, so that all go by the same sizes.
    listing: OnceLock<io::Result<Vec<Listed>>>,
}

struct Listed {
    path: PathBuf,
    /// Its stretch of all the files' bytes. It is never empty, since a pipe has no size.
    span: Range<u64>,
    scan: Mutex<Option<RowScan>>,
}

impl<F: Format> FileSource<F> {
    /// Reads in any format.
    pub fn new(path: impl Into<PathBuf>, format: F) -> Self {
        Self(Arc::new(Shared { path: path.into(), format, listing: OnceLock::new() }))
    }
}

impl FileSource<Lines> {
    /// Reads [`Lines`].
    pub fn lines(path: impl Into<PathBuf>) -> Self {
        Self::new(path, Lines)
    }
}

impl<T: DeserializeOwned> FileSource<JsonLines<T>>
where
    JsonLines<T>: Format,
{
    /// Reads [`JsonLines`].
    pub fn json_lines(path: impl Into<PathBuf>) -> Self {
        Self::new(path, JsonLines::default())
    }
}

impl<T: DeserializeOwned> FileSource<Csv<T>>
where
    Csv<T>: Format,
{
    /// Reads [`Csv`].
    pub fn csv(path: impl Into<PathBuf>) -> Self {
        Self::new(path, Csv::default())
    }
}

impl<F: Format> Source for FileSource<F> {
    type Reader = TextReader<F::Decoder>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<Self::Reader> {
        let (shared, subtask, parallelism) = (Arc::clone(&self.0), ctx.subtask, ctx.parallelism);
        let is_pipe =
            fs::metadata(&shared.path).is_ok_and(|found| !(found.is_file() || found.is_dir()));
        TextReader::new(ctx, is_pipe, move |feed| shared.deliver(feed, subtask, parallelism))
    }

    fn name(&self) -> &str {
        "File"
    }

    fn is_parallel(&self) -> bool {
        true
    }
}

impl<F: Format> Shared<F> {
    fn deliver(
        &self,
        feed: &mut Feed<'_, F::Decoder>,
        subtask: usize,
        subtasks: usize,
    ) -> Result<()> {
        let listing = self.listing.get_or_init(|| {
            let mut listing = Vec::new();
            list(&self.path, &mut listing).map(|()| listing)
        });
        let listing = listing.as_ref().map_err(ToString::to_string)?;
        let total = listing.last().map_or(0, |last| last.span.end);
        let cut = |subtask: usize| (total * subtask as u64).div_ceil(subtasks as u64);
        let (cuts, ours): (Vec<u64>, _) =
            ((0..subtasks).map(cut).collect(), cut(subtask)..cut(subtask + 1));

        for file in listing {
            let (from, to) = (ours.start.max(file.span.start), ours.end.min(file.span.end));
            if from >= to || feed.mailbox.is_abandoned() {
                continue;
            }
            feed.pending.set_unread(ours.end - from);
            let name = file.path.display().to_string();
            let until = if to == file.span.end { u64::MAX } else { to - file.span.start };
            let split = self.split(file, from - file.span.start..until, &cuts);
            let deliver = |split| feed.deliver(&name, split, to == ours.end);
            let delivered = split.and_then(|split| split.map_or(Ok(()), deliver));
            delivered.map_err(|error: Error| error.context(format!("cannot read {name}")))?;
        }
        feed.pending.set_unread(0);
        Ok(())
    }

    /// The records of `file` that begin within `range`.
    fn split(
        &self,
        file: &Listed,
        range: Range<u64>,
        cuts: &[u64],
    ) -> Result<Option<Split<'static, F::Decoder>>> {
        let path = &file.path;
        let opened = Opened::new(&self.format, Some(path), Box::new(File::open(path)?))?;
        let (framing, first) = (opened.framing, opened.first_record.0);
        if !opened.verbatim {
            return Ok((range.start == 0).then(|| opened.split_until(u64::MAX)));
        }
        if range.start <= first {
            return Ok(Some(opened.split_until(range.end)));
        }
        let chunker = if framing.quoted_fields.is_none() {
            chunker_at(path, framing, range.start - 1, range.end)?.within_a_line()
        } else {
            let mut scan = file.scan.lock();
            let scan = scan.get_or_insert_with(|| RowScan::new(file, cuts, first));
            let Some(row) = scan.first_row_from(range.start, path, framing)? else {
                return Ok(None);
            };
            chunker_at(path, framing, row, range.end)?
        };
        Ok(Some(opened.split_within(path, chunker)))
    }
}

fn chunker_at(
    path: &Path,
    framing: Framing,
    offset: u64,
    until: u64,
) -> io::Result<Chunker<'static>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    Ok(Chunker::new(file, framing, offset, until))
}

/// Whether a line break is inside quotes shows only from the top of the file. So the subtasks share
/// one pass over it, which goes as far as any of them has needed, and parses nothing.
struct RowScan {
    /// The cuts that it has yet to pass, the next one last.
    ahead: Vec<u64>,
    /// The rows that were found at cuts. The last is where the pass goes on.
    rows: Vec<u64>,
}

impl RowScan {
    fn new(file: &Listed, cuts: &[u64], first_row: u64) -> Self {
        let within = cuts.iter().rev().filter(|cut| file.span.contains(cut));
        Self { ahead: within.map(|cut| cut - file.span.start).collect(), rows: vec![first_row] }
    }

    fn first_row_from(
        &mut self,
        cut: u64,
        path: &Path,
        framing: Framing,
    ) -> io::Result<Option<u64>> {
        let found = |rows: &[u64]| rows.iter().copied().find(|&row| row >= cut);
        let mut chunker = chunker_at(path, framing, self.rows[self.rows.len() - 1], u64::MAX)?;
        let mut chunk = Chunk::default();
        while found(&self.rows).is_none() && chunker.fill(&mut chunk)? {
            while let Some(&next) = self.ahead.last()
                && let Some(row) = chunk.starts().find(|&row| row >= next)
            {
                self.ahead.pop();
                self.rows.push(row);
            }
        }
        Ok(found(&self.rows))
    }
}

fn list(path: &Path, listing: &mut Vec<Listed>) -> io::Result<()> {
    let named =
        |error: io::Error| io::Error::other(format!("cannot read {}: {error}", path.display()));
    let metadata = fs::metadata(path).map_err(named)?;
    if !metadata.is_dir() {
        let start = listing.last().map_or(0, |last| last.span.end);
        let span = start..start + if metadata.is_file() { metadata.len().max(1) } else { 1 };
        listing.push(Listed { path: path.into(), span, scan: Mutex::new(None) });
        return Ok(());
    }
    let names = fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<std::ffi::OsString> = names.map_err(named)?;
    names.retain(|name| !matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]));
    names.sort();
    names.iter().try_for_each(|name| list(&path.join(name), listing))
}
