//! A file that grows, and is rotated.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Format;
use super::feed::{Feed, Opened};
use super::pending::PendingBytes;
use super::reader::{Bookmark, TextReader};
use super::rotation::{Fingerprint, Generation, KNOWN_BY, REMEMBERED, is_rotation_of};
use crate::connectors::Source;
use crate::{Error, OperatorState, Result, RuntimeContext};

const POLL: Duration = Duration::from_millis(50);
/// Some writers go on with the old file for a moment after others have begun the new one.
const GRACE: Duration = Duration::from_secs(1);

/// A log file from its beginning, and then whatever is added to it, with no end. It has one subtask.
///
/// When the file is renamed and made anew, or copied and emptied, the rest of the old one is read
/// first. That holds across a restart too, if the old one is still in the folder under a name such as
/// `app.log.1`, `app.log-20270102.gz` or `app.2027-01-02.log`. A line waits for its line break.
pub struct FollowSource<F> {
    path: PathBuf,
    format: Arc<F>,
}

impl<F: Format> FollowSource<F> {
    /// Reads it in this format.
    pub fn new(path: impl Into<PathBuf>, format: F) -> Self {
        Self { path: path.into(), format: Arc::new(format) }
    }

    /// Whether its log may be rotated to `other`, so that following both would read lines twice.
    pub fn rotates_to(&self, other: &Path) -> bool {
        let parts = |path: &Path| {
            let whole = std::path::absolute(path).ok()?;
            Some((
                whole.parent()?.canonicalize().ok()?,
                whole.file_name()?.to_string_lossy().into_owned(),
            ))
        };
        let both = parts(&self.path).zip(parts(other));
        both.is_some_and(|(log, other)| log.0 == other.0 && is_rotation_of(&log.1, &other.1))
    }
}

impl<F: Format> Source for FollowSource<F> {
    type Reader = TextReader<F::Decoder>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<Self::Reader> {
        let state = ctx.operator_state::<Mark>("followed")?;
        let (saved, marks) = (state.items().first().cloned(), Marks::default());
        let (log, format, theirs) = (self.path.clone(), Arc::clone(&self.format), marks.clone());
        let cannot_read = format!("cannot read {}", log.display());
        let first = Mark::first(&log, saved).map_err(|error| error.context(cannot_read.clone()))?;
        // The log may be empty, and be rotated before any line has come.
        *state.items() = vec![first.1.clone()];
        let place = Place { state, marks, current: None };
        TextReader::new(ctx, Some(Box::new(place)), move |feed| {
            follow(feed, &*format, &log, first, &theirs).map_err(|error| error.context(cannot_read))
        })
    }

    fn name(&self) -> &str {
        "Followed File"
    }
}

/// What a checkpoint holds: which generation is being read, and how far.
#[derive(Clone, Serialize, Deserialize)]
struct Mark {
    inode: u64,
    fingerprint: Fingerprint,
    modified: SystemTime,
    /// All before this offset has been emitted.
    offset: u64,
    /// Whether there is no more to be had from it.
    is_finished: bool,
    /// The generations before it, whose times may be as late as its own.
    earlier: VecDeque<Fingerprint>,
}

/// Those of the splits that the worker has yet to begin.
type Marks = Arc<Mutex<VecDeque<Arc<Mutex<Mark>>>>>;

impl Mark {
    fn at_start_of(generation: &Generation, mut earlier: VecDeque<Fingerprint>) -> Self {
        earlier.drain(..earlier.len().saturating_sub(REMEMBERED));
        let (&Generation { inode, modified, .. }, fingerprint) = (generation, Default::default());
        Self { inode, fingerprint, modified, offset: 0, is_finished: false, earlier }
    }

    /// Where to begin. There is no generation if the last one is finished and gone.
    fn first(log: &Path, saved: Option<Self>) -> Result<(Option<Generation>, Self)> {
        let Some(saved) = saved else {
            let live = Generation::open(log)?;
            let rotated = Generation::rotated(log, live.modified)?;
            let earlier = rotated.iter().filter_map(|one| one.fingerprint(KNOWN_BY).ok());
            let mark = Self::at_start_of(&live, earlier.collect());
            return Ok((Some(live), mark));
        };
        match saved.find(Generation::open(log).ok(), log)? {
            None if !saved.is_finished => Err(Error::refusal(
                "the file that the checkpoint was reading is no longer in its folder; put that back, or start over with --fresh",
            )),
            found => Ok((found, saved)),
        }
    }

    /// Its generation, or else a copy of that.
    fn find(&self, live: Option<Generation>, log: &Path) -> io::Result<Option<Generation>> {
        let mut alike = Generation::rotated(log, self.modified)?;
        alike.retain(|one| one.begins_with(self.fingerprint));
        let is_later = |one: &Generation| {
            one.modified >= self.modified
                && one.fingerprint(KNOWN_BY).is_ok_and(|print| !self.earlier.contains(&print))
        };
        // A short beginning, such as a header, is also that of the log once it has been copied and emptied.
        let has_moved_on = |live: &Generation| {
            let mut copies = alike.iter().filter(|one| is_later(one));
            copies
                .any(|copy| copy.fingerprint(KNOWN_BY).is_ok_and(|print| !live.begins_with(print)))
        };
        let live = live.filter(|live| live.begins_with(self.fingerprint) && !has_moved_on(live));
        Ok(alike
            .into_iter()
            .chain(live)
            .min_by_key(|one| (one.inode != self.inode, !is_later(one))))
    }

    /// The generation after it, once that has something in it.
    fn next(&self, log: &Path) -> io::Result<Option<Generation>> {
        // It is opened first, so that a rotation in between shows among the others.
        let live = Generation::open(log).ok();
        let is_unread = |one: &Generation| {
            one.modified >= self.modified
                && !(one.inode == self.inode && one.begins_with(self.fingerprint))
                && one.fingerprint(KNOWN_BY).is_ok_and(|print| {
                    print.length() > 0
                        && print != self.fingerprint
                        && !self.earlier.contains(&print)
                })
        };
        let rotated = Generation::rotated(log, self.modified)?.into_iter().find(is_unread);
        Ok(rotated.or(live.filter(|live| !live.is_empty)))
    }
}

fn follow<F: Format>(
    feed: &mut Feed<'_, F::Decoder>,
    format: &F,
    log: &Path,
    (mut generation, mut mark): (Option<Generation>, Mark),
    marks: &Marks,
) -> Result<()> {
    let mailbox = feed.mailbox;
    let wait = || {
        std::thread::sleep(POLL);
        !mailbox.is_abandoned()
    };
    while !mailbox.is_abandoned() {
        if let Some(generation) = generation {
            let (name, shared) =
                (generation.path.display().to_string(), Arc::new(Mutex::new(mark)));
            let tail = Tail {
                text: generation.text()?,
                generation,
                log,
                mark: &shared,
                beginning: Vec::new(),
                position: 0,
                pending: Arc::clone(&feed.pending),
                wait: &wait,
            };
            let opened = Opened::new(format, None, Box::new(tail))?;
            marks.lock().push_back(Arc::clone(&shared));
            feed.deliver(&name, opened.split_until(u64::MAX), (0, true))?;
            mark = shared.lock().clone();
        }
        generation = mark.next(log)?;
        match &generation {
            Some(next) => {
                mark.earlier.push_back(mark.fingerprint);
                mark = Mark::at_start_of(next, mark.earlier);
            }
            None => _ = wait(),
        }
    }
    Ok(())
}

/// The text of one generation. It ends once the next has taken over.
struct Tail<'a> {
    generation: Generation,
    text: Box<dyn Read>,
    log: &'a Path,
    mark: &'a Mutex<Mark>,
    beginning: Vec<u8>,
    position: u64,
    pending: Arc<PendingBytes>,
    /// Sleeps, and says whether more is still wanted.
    wait: &'a dyn Fn() -> bool,
}

impl Tail<'_> {
    /// Whether the file no longer holds what has been read from it. It may have grown again since.
    fn was_emptied(&self, length: u64) -> bool {
        let mut now = vec![0; self.beginning.len()];
        !self.generation.is_packed()
            && (length < self.position
                || self.generation.file.read_exact_at(&mut now, 0).is_err()
                || now != self.beginning)
    }

    /// Says whether there is one.
    fn go_on_in_copy(&mut self) -> io::Result<bool> {
        let mut mark = self.mark.lock();
        let Some(copy) = mark.find(None, self.log)? else {
            tracing::warn!("{} was emptied, and is read from its start", self.log.display());
            return Ok(false);
        };
        (self.text, mark.inode, mark.modified) = (copy.text()?, copy.inode, copy.modified);
        self.generation = copy;
        Ok(io::copy(&mut self.text.by_ref().take(self.position), &mut io::sink())? == self.position)
    }

    fn is_superseded(&self, modified: SystemTime) -> io::Result<bool> {
        let is_live = fs::metadata(self.log).is_ok_and(|log| log.ino() == self.generation.inode);
        let is_settled = modified.elapsed().unwrap_or(GRACE) >= GRACE;
        Ok(!is_live && is_settled && self.mark.lock().next(self.log)?.is_some())
    }

    fn note(&mut self, read: &[u8]) {
        self.position += read.len() as u64;
        if self.beginning.len() < KNOWN_BY {
            self.beginning.extend(read.iter().take(KNOWN_BY - self.beginning.len()));
            let mut mark = self.mark.lock();
            if self.beginning.len() >= mark.fingerprint.length() {
                mark.fingerprint = Fingerprint::of(&self.beginning);
            }
        }
    }
}

impl Read for Tail<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // What is written just before the next generation shows takes one more read.
        let mut is_last = false;
        loop {
            let read = self.text.read(buffer)?;
            let found = self.generation.file.metadata()?;
            if self.was_emptied(found.len()) {
                if self.go_on_in_copy()? {
                    continue;
                }
                break;
            }
            self.mark.lock().modified = found.modified()?;
            self.pending.set_unread(found.len().saturating_sub(self.position));
            if read > 0 {
                self.note(&buffer[..read]);
                return Ok(read);
            }
            if is_last {
                break;
            }
            is_last = self.is_superseded(found.modified()?)?;
            if !is_last && !(self.wait)() {
                return Ok(0);
            }
        }
        self.mark.lock().is_finished = true;
        Ok(0)
    }
}

/// The worker's side of the marks.
struct Place {
    state: OperatorState<Mark>,
    marks: Marks,
    current: Option<(Arc<Mutex<Mark>>, u64)>,
}

impl Bookmark for Place {
    fn begin(&mut self, _: usize) -> u64 {
        let Some(mark) = self.marks.lock().pop_front() else { return 0 };
        let offset = mark.lock().offset;
        self.current.insert((mark, offset)).1
    }

    fn advance(&mut self, offset: u64, _: bool) {
        self.current.iter_mut().for_each(|current| current.1 = offset);
    }

    fn save(&self) -> Result<()> {
        if let Some((mark, offset)) = &self.current {
            *self.state.items() = vec![Mark { offset: *offset, ..mark.lock().clone() }];
        }
        Ok(())
    }
}
