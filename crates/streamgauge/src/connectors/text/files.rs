//! Files, shared out among subtasks by their bytes.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::Format;
use super::chunks::{Chunk, Chunker};
use super::feed::{Feed, Opened, Split};
use super::framing::Framing;
use super::layout::{Layout, Piece, Positions};
use super::pending::{Drawn, PendingBytes};
use super::reader::{Bookmark, TextReader};
use crate::connectors::{Csv, JsonLines, Lines, Source};
use crate::{Error, Result, RuntimeContext};

/// A file, or every file in a folder and its subfolders whose name does not begin with `.` or `_`.
///
/// Lines end in LF, CRLF or CR. Text is UTF-8, or UTF-16 with a byte-order mark. All subtasks read
/// a part of each large file; one in UTF-16, or a pipe, goes to a single subtask.
///
/// From a checkpoint it goes on with the files that it had listed. They may have been moved
/// together, but one whose content has changed is refused. A new file is not read, nor what is added
/// to one whose end has been reached; the log names them.
pub struct FileSource<F>(Arc<Shared<F>>);

struct Shared<F> {
    paths: Vec<PathBuf>,
    format: F,
    /// Made by the first subtask of each attempt, so that all go by the same sizes.
    work: Mutex<Option<(u64, Arc<Work>)>>,
}

struct Work {
    layout: Arc<Layout>,
    /// By file.
    scans: Vec<Mutex<Option<RowScan>>>,
}

impl<F: Format> FileSource<F> {
    /// Reads in any format.
    pub fn new(path: impl Into<PathBuf>, format: F) -> Self {
        Self::several([path], format)
    }

    /// Reads several files or folders, each in the format that its own beginning shows.
    pub fn several(paths: impl IntoIterator<Item: Into<PathBuf>>, format: F) -> Self {
        let paths = paths.into_iter().map(Into::into).collect();
        Self(Arc::new(Shared { paths, format, work: Mutex::new(None) }))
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
        let (shared, subtask) = (Arc::clone(&self.0), ctx.subtask);
        let work = shared.work(ctx)?;
        let is_pipe =
            |path| fs::metadata(path).is_ok_and(|found| !(found.is_file() || found.is_dir()));
        let positions: Option<Box<dyn Bookmark>> = match shared.paths.iter().any(is_pipe) {
            true => None,
            false => Some(Box::new(Positions::new(ctx, Arc::clone(&work.layout))?)),
        };
        TextReader::new(ctx, positions, move |feed| shared.deliver(feed, &work, subtask))
    }

    fn name(&self) -> &str {
        "File"
    }

    fn is_parallel(&self) -> bool {
        true
    }
}

impl<F: Format> Shared<F> {
    fn work(&self, ctx: &RuntimeContext) -> Result<Arc<Work>> {
        let (mut known, attempt) = (self.work.lock(), ctx.job.journal.restarts());
        if let Some((_, work)) = known.as_ref().filter(|(made_in, _)| *made_in == attempt) {
            return Ok(Arc::clone(work));
        }
        let layout = Arc::new(Layout::new(&self.paths, ctx)?);
        let scans = (0..layout.file_count()).map(|_| Mutex::new(None)).collect();
        Ok(Arc::clone(&known.insert((attempt, Arc::new(Work { layout, scans }))).1))
    }

    fn deliver(&self, feed: &mut Feed<'_, F::Decoder>, work: &Work, subtask: usize) -> Result<()> {
        let pieces = &work.layout.shares[subtask];
        let mut unread: u64 = pieces.iter().map(Piece::len).sum();
        for (index, piece) in pieces.iter().enumerate() {
            if feed.mailbox.is_abandoned() {
                break;
            }
            feed.pending.set_unread(unread);
            unread -= piece.len();
            let path = work.layout.path_of(piece);
            let name = path.display().to_string();
            let split = self.split(&path, piece, work, &feed.pending);
            let deliver = |split| feed.deliver(&name, split, (index, index + 1 == pieces.len()));
            let delivered = split.and_then(|split| split.map_or(Ok(()), deliver));
            delivered.map_err(|error: Error| error.context(format!("cannot read {name}")))?;
        }
        feed.pending.set_unread(0);
        Ok(())
    }

    fn split(
        &self,
        path: &Path,
        piece: &Piece,
        work: &Work,
        pending: &Arc<PendingBytes>,
    ) -> Result<Option<Split<'static, F::Decoder>>> {
        let file = Drawn(File::open(path)?, Arc::clone(pending));
        let opened = Opened::new(&self.format, Some(path), Box::new(file))?;
        let (framing, first) = (opened.framing, opened.first_record.0);
        let (start, end) = (piece.start, work.layout.end_of(piece));
        if !opened.verbatim {
            return Ok((start == 0).then(|| opened.split_until(u64::MAX)));
        }
        if start <= first {
            return Ok(Some(opened.split_until(end)));
        }
        let chunker = if framing.quoted_fields.is_none() {
            chunker_at(path, framing, start - 1, end)?.within_a_line()
        } else {
            let mut scan = work.scans[piece.file].lock();
            let scan = scan.get_or_insert_with(|| RowScan {
                ahead: work.layout.starts_in(piece.file),
                rows: vec![first],
            });
            let Some(row) = scan.first_row_from(start, path, framing)? else {
                return Ok(None);
            };
            chunker_at(path, framing, row, end)?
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
