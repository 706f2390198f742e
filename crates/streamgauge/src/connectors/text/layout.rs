//! Which bytes of which files each subtask has yet to read.
//!
//! What is left of the files is laid end to end, and each subtask takes an equal stretch. A record
//! belongs to the stretch in which it begins.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::reader::Bookmark;
use crate::{Error, OperatorState, Result, RuntimeContext};

const FILES: &str = "files";
const PIECES: &str = "pieces";
/// A file is known again by so many blocks of so many bytes, spread evenly from its start to its end.
const SAMPLES: (u64, u64) = (17, 4096);

#[derive(Clone, Serialize, Deserialize)]
struct Listed {
    /// Within the source's folder, or empty if the source is this file. It need not be UTF-8.
    name: std::ffi::OsString,
    size: u64,
    checksum: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Piece {
    pub(super) file: usize,
    pub(super) start: u64,
    end: u64,
    /// A file that is transcoded is read from its start. This many bytes of the result are done.
    pub(super) transcoded: u64,
}

impl Piece {
    pub(super) fn len(&self) -> u64 {
        self.end - self.start
    }
}

pub(super) struct Layout {
    /// The one file or folder, or else empty.
    root: PathBuf,
    /// The names in it that were asked for.
    wanted: Vec<PathBuf>,
    files: Vec<Listed>,
    /// The same with their checksums, which take a look at every file.
    checked: OnceLock<Result<Vec<Listed>, String>>,
    /// By subtask.
    pub(super) shares: Vec<Vec<Piece>>,
}

fn cannot_read(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot read {}: {error}", path.display())
}

impl Layout {
    pub(super) fn new(paths: &[PathBuf], ctx: &RuntimeContext) -> Result<Self> {
        let (root, wanted) = match paths {
            [only] => (only.clone(), vec![PathBuf::new()]),
            several => (PathBuf::new(), several.into()),
        };
        let mut layout =
            Self { root, wanted, files: Vec::new(), checked: OnceLock::new(), shares: Vec::new() };
        if let Some((files, shares)) =
            ctx.keeper.saved_lists(FILES)?.zip(ctx.keeper.saved_lists(PIECES)?)
        {
            (layout.files, layout.shares) = (files.concat(), shares);
            layout.verify(|path| {
                format!("{path} is not the file that the checkpoint was reading; put that back, or start over with --fresh")
            })?;
            layout.warn_of_additions();
            layout.checked = Ok(layout.files.clone()).into();
        } else {
            let (job, cluster) = (&ctx.job, &ctx.job.settings.cluster);
            let is_spread = ctx.subtasks_here() < ctx.parallelism;
            let list = || {
                layout.files = layout.list_all()?;
                Ok(if is_spread { layout.checked()?.into() } else { layout.files.clone() })
            };
            layout.files = job.cluster.leaders(job, &format!("files of {}", ctx.operator), list)?;
            // No piece is empty, since a pipe has no size.
            let whole = |(file, listed): (usize, &Listed)| Piece {
                file,
                start: 0,
                end: listed.size.max(1),
                transcoded: 0,
            };
            layout.shares = vec![layout.files.iter().enumerate().map(whole).collect()];
            if !cluster.leads() {
                let process = cluster.process();
                layout.verify(|path| {
                    format!("{path} is another file in process {process} than in process 0")
                })?;
            }
        }
        if layout.shares.len() != ctx.parallelism {
            layout.shares = share_out(layout.shares.concat(), ctx.parallelism);
        }
        Ok(layout)
    }

    fn path(&self, name: &Path) -> PathBuf {
        if name.as_os_str().is_empty() { self.root.clone() } else { self.root.join(name) }
    }

    fn list_all(&self) -> Result<Vec<Listed>, String> {
        Ok(self.wanted.iter().map(|name| self.list(name)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn list(&self, name: &Path) -> Result<Vec<Listed>, String> {
        let path = self.path(name);
        let metadata = fs::metadata(&path).map_err(cannot_read(&path))?;
        if !metadata.is_dir() {
            let size = if metadata.is_file() { metadata.len() } else { 0 };
            return Ok(vec![Listed { name: name.into(), size, checksum: 0 }]);
        }
        let names = fs::read_dir(&path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<std::ffi::OsString> = names.map_err(cannot_read(&path))?;
        names.retain(|name| !matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]));
        names.sort();
        let within = names.iter().map(|inner| self.list(&name.join(inner)));
        Ok(within.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// A source reads the files that it listed, each to the end that it finds, and follows none.
    fn warn_of_additions(&self) {
        let mut covered =
            foldhash::HashMap::from_iter(self.files.iter().map(|file| (&file.name, file.size)));
        for piece in self.shares.iter().flatten().filter(|piece| self.end_of(piece) == u64::MAX) {
            covered.insert(&self.files[piece.file].name, u64::MAX);
        }
        let now = self.list_all().unwrap_or_default();
        let mut added =
            now.iter().filter(|file| file.size > covered.get(&file.name).copied().unwrap_or(0));
        if let Some(first) = added.next() {
            let others = Some(added.count()).filter(|&count| count > 0);
            let others = others.map(|count| format!(" and {count} more files")).unwrap_or_default();
            tracing::warn!(
                "what has been added since the job began is not read, in {}{others}; --fresh reads all again",
                self.path(first.name.as_ref()).display()
            );
        }
    }

    /// A file that has been read to its end may be gone.
    fn verify(&self, differs: impl Fn(std::path::Display<'_>) -> String) -> Result<()> {
        let unread =
            foldhash::HashSet::from_iter(self.shares.iter().flatten().map(|piece| piece.file));
        for (index, file) in self.files.iter().enumerate() {
            let path = self.path(file.name.as_ref());
            match checksum(&path, file.size) {
                Ok(checksum) if checksum == file.checksum => {}
                Ok(_) => return Err(Error::refusal(differs(path.display()))),
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound && !unread.contains(&index) => {}
                Err(error) => return Err(cannot_read(&path)(error).into()),
            }
        }
        Ok(())
    }

    fn checked(&self) -> Result<&[Listed]> {
        let check = |file: &Listed| {
            let path = self.path(file.name.as_ref());
            Ok(Listed {
                checksum: checksum(&path, file.size).map_err(cannot_read(&path))?,
                ..file.clone()
            })
        };
        Ok(self
            .checked
            .get_or_init(|| self.files.iter().map(check).collect())
            .as_ref()
            .map_err(String::clone)?)
    }

    pub(super) fn file_count(&self) -> usize {
        self.files.len()
    }

    pub(super) fn path_of(&self, piece: &Piece) -> PathBuf {
        self.path(self.files[piece.file].name.as_ref())
    }

    /// The last piece of a file also has whatever is added to it.
    pub(super) fn end_of(&self, piece: &Piece) -> u64 {
        if piece.end >= self.files[piece.file].size { u64::MAX } else { piece.end }
    }

    /// Where the pieces of a file start, the first last.
    pub(super) fn starts_in(&self, file: usize) -> Vec<u64> {
        self.shares
            .iter()
            .flatten()
            .rev()
            .filter(|piece| piece.file == file)
            .map(|piece| piece.start)
            .collect()
    }
}

fn checksum(path: &Path, size: u64) -> io::Result<u32> {
    let (mut hasher, mut block) = (crc32fast::Hasher::new(), Vec::new());
    // Opening a pipe would wait for its writer.
    let Some(mut file) = (size > 0).then(|| File::open(path)).transpose()? else { return Ok(0) };
    let (count, length) = if size <= SAMPLES.0 * SAMPLES.1 { (1, size) } else { SAMPLES };
    for sample in 0..count {
        file.seek(SeekFrom::Start((size - length) * sample / (SAMPLES.0 - 1)))?;
        block.clear();
        (&mut file).take(length).read_to_end(&mut block)?;
        hasher.update(&block);
    }
    Ok(hasher.finalize())
}

fn share_out(pieces: Vec<Piece>, subtasks: usize) -> Vec<Vec<Piece>> {
    let total: u64 = pieces.iter().map(Piece::len).sum();
    let (mut shares, mut given) = (vec![Vec::new(); subtasks], 0);
    for mut rest in pieces {
        while rest.len() > 0 {
            let subtask = given * subtasks as u64 / total;
            let room = (total * (subtask + 1)).div_ceil(subtasks as u64) - given;
            let piece = Piece { end: rest.start + room.min(rest.len()), ..rest };
            shares[subtask as usize].push(piece);
            (rest.start, given) = (piece.end, given + piece.len());
        }
    }
    shares
}

/// How far one subtask has come in its share.
pub(super) struct Positions {
    layout: Arc<Layout>,
    subtask: usize,
    files: OperatorState<Listed>,
    pieces: OperatorState<Piece>,
    /// The index of the piece at hand, and what is left of it.
    current: usize,
    rest: Option<Piece>,
}

impl Positions {
    pub(super) fn new(ctx: &RuntimeContext, layout: Arc<Layout>) -> Result<Self> {
        if ctx.has_checkpoints() {
            layout.checked()?;
        }
        let (files, pieces) = (ctx.keep(FILES, None)?, ctx.keep(PIECES, None)?);
        let rest = layout.shares[ctx.subtask].first().copied();
        Ok(Self { layout, subtask: ctx.subtask, files, pieces, current: 0, rest })
    }
}

impl Bookmark for Positions {
    fn begin(&mut self, index: usize) -> u64 {
        (self.current, self.rest) = (index, self.layout.shares[self.subtask].get(index).copied());
        self.rest.map_or(0, |rest| rest.transcoded)
    }

    fn advance(&mut self, offset: u64, is_verbatim: bool) {
        let Some(rest) = &mut self.rest else { return };
        if !is_verbatim {
            rest.transcoded = offset;
        } else if offset < self.layout.end_of(rest) {
            (rest.start, rest.end) = (offset, rest.end.max(offset + 1));
        } else {
            self.rest = None;
        }
    }

    fn save(&self) -> Result<()> {
        if self.subtask == 0 && self.files.items().is_empty() {
            self.files.items().extend_from_slice(self.layout.checked()?);
        }
        let later = self.layout.shares[self.subtask].iter().skip(self.current.saturating_add(1));
        *self.pieces.items() = self.rest.iter().chain(later).copied().collect();
        Ok(())
    }
}
