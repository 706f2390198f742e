//! A sink to files of lines.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::line_writer::{Destination, Encode, LineWriter};
use super::print::{as_json, displayed};
use super::{Committer, Sink, Transactions};
use crate::durable::{create_folder, sync_folder};
use crate::{Error, Result, RuntimeContext};

/// Writes a line for each record into a folder, which is made if it is missing.
///
/// Each subtask writes files named `part-<run>-<subtask>-<number>`, so no run overwrites another.
/// With checkpoints, each record is in exactly one of them, however often the job fails: a file is
/// hidden until the next checkpoint, and never changes once it shows. Without, lines are in the file
/// within milliseconds, and on disk when the job has finished.
pub struct FileSink<T> {
    path: PathBuf,
    extension: &'static str,
    single_file: bool,
    encode: Encode<T>,
    /// Numbers the files of all subtasks and attempts.
    parts: Arc<AtomicU64>,
}

impl<T: 'static> FileSink<T> {
    /// Writes records as they display.
    pub fn lines(folder: impl Into<PathBuf>) -> Self
    where
        T: Display,
    {
        Self::with(folder, displayed)
    }

    /// Writes records as JSON, to files that end in `.jsonl`.
    pub fn json_lines(folder: impl Into<PathBuf>) -> Self
    where
        T: Serialize,
    {
        Self { extension: ".jsonl", ..Self::with(folder, as_json) }
    }

    /// Writes what `encode` appends for each record, and a line break.
    pub fn with(
        folder: impl Into<PathBuf>,
        encode: impl Fn(&T, &mut Vec<u8>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            path: folder.into(),
            extension: "",
            single_file: false,
            encode: Arc::new(encode),
            parts: Arc::default(),
        }
    }

    /// Takes the path for one file, to which all subtasks append whole lines. After a restart, those
    /// since the last checkpoint are in it twice.
    pub fn single_file(self) -> Self {
        Self { single_file: true, ..self }
    }
}

impl<T: 'static> Sink<T> for FileSink<T> {
    type Writer = LineWriter<T>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<LineWriter<T>> {
        let (path, encode) = (&self.path, Arc::clone(&self.encode));
        if self.single_file {
            let file = File::options().append(true).create(true).open(path);
            let part = Part { path: path.clone(), file: file.map_err(cannot_write(path))? };
            return LineWriter::new(ctx, String::new(), encode, part);
        }
        create_folder(path).map_err(cannot_write(path))?;
        let staging = Staging { folder: path.clone(), prefix: format!(".{}-", ctx.writer_id()) };
        let leftovers = staging.list().map_err(cannot_write(path))?;
        let parts = Parts {
            stem: format!("part-{}-{}", &ctx.job.run_id[..16], ctx.subtask),
            extension: self.extension,
            is_transactional: ctx.has_checkpoints(),
            transactions: ctx.two_phase_commit(Mover { folder: path.clone(), leftovers })?,
            staging,
            counter: Arc::clone(&self.parts),
            open: None,
        };
        LineWriter::new(ctx, String::new(), encode, parts)
    }

    fn name(&self) -> &str {
        "File"
    }
}

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::from(error).context(format!("cannot write {}", path.display()))
}

struct Part {
    path: PathBuf,
    file: File,
}

impl Destination for Part {
    fn write(&mut self, lines: &[u8]) -> Result<()> {
        self.file.write_all(lines).map_err(cannot_write(&self.path))
    }

    fn make_durable(&mut self) -> Result<()> {
        // Pipes and devices cannot be synced.
        let sync = |on_disk| if on_disk { self.file.sync_data() } else { Ok(()) };
        let synced = self.file.metadata().and_then(|metadata| sync(metadata.is_file()));
        synced.map_err(cannot_write(&self.path))
    }
}

/// Where a sink's parts wait to be committed: in its folder, hidden by a prefix of its own.
struct Staging {
    folder: PathBuf,
    prefix: String,
}

impl Staging {
    fn list(&self) -> io::Result<Vec<PathBuf>> {
        let is_staged =
            |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(&self.prefix);
        let entries =
            fs::read_dir(&self.folder)?.filter(|entry| entry.as_ref().map_or(true, is_staged));
        entries.map(|entry| Ok(entry?.path())).collect()
    }
}

struct Mover {
    folder: PathBuf,
    /// They are listed before the other processes are heard from. So one that was frozen as it
    /// started cannot take its successors' parts for leftovers.
    leftovers: Vec<PathBuf>,
}

/// A part's two names within the folder.
#[derive(Serialize, Deserialize)]
struct Rename {
    /// Where they were written. The job may be started again with another folder, or it be moved.
    folder: OsString,
    from: String,
    to: String,
}

impl Committer for Mover {
    type Transaction = Rename;

    fn commit(&self, Rename { folder, from, to }: Rename) -> Result<()> {
        let folder =
            if self.folder.join(&from).exists() { &self.folder } else { Path::new(&folder) };
        let to = folder.join(to);
        match fs::rename(folder.join(from), &to) {
            // It has been committed, and may since have been taken away by its reader.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            renamed => renamed.and_then(|()| sync_folder(folder)).map_err(cannot_write(&to)),
        }
    }

    fn discard_uncommitted(&self) -> Result<()> {
        self.leftovers.iter().try_for_each(|path| match fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(cannot_write(path)),
        })
    }
}

/// The part files of one subtask. Each is made when its first line comes.
struct Parts {
    staging: Staging,
    stem: String,
    extension: &'static str,
    counter: Arc<AtomicU64>,
    is_transactional: bool,
    transactions: Transactions<Rename>,
    open: Option<(Part, Rename)>,
}

impl Parts {
    fn create(&self) -> Result<(Part, Rename)> {
        let name = format!("{}-{:06}", self.stem, self.counter.fetch_add(1, Relaxed));
        let to = [&name, self.extension].concat();
        let from = if self.is_transactional {
            format!("{}{name}.inprogress", self.staging.prefix)
        } else {
            to.clone()
        };
        let path = self.staging.folder.join(&from);
        let file = File::create_new(&path).map_err(cannot_write(&path))?;
        let folder = std::path::absolute(&self.staging.folder)?.into();
        Ok((Part { path, file }, Rename { folder, from, to }))
    }
}

impl Destination for Parts {
    fn write(&mut self, lines: &[u8]) -> Result<()> {
        let open = self.open.take().map_or_else(|| self.create(), Ok)?;
        self.open.insert(open).0.write(lines)
    }

    fn make_durable(&mut self) -> Result<()> {
        let Some((part, rename)) = &mut self.open else { return Ok(()) };
        part.make_durable()?;
        sync_folder(&self.staging.folder).map_err(cannot_write(&part.path))?;
        if self.is_transactional {
            self.transactions.prepare(rename)?;
            self.open = None;
        }
        Ok(())
    }
}
