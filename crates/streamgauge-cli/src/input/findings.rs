//! What the readers of an input learn about it together: which fields it has, and its first flaws.

use std::collections::BTreeSet;
use std::fmt::Display;

use parking_lot::Mutex;
use streamgauge::{Error, Result};

use super::fields::{Fields, Values};

const MALFORMED_SHOWN: usize = 5;
const EXCERPT_BYTES: usize = 100;
/// The names of fields are taken from this many of a reader's lines.
const LINES_SURVEYED: usize = 100;
/// A live input with no event in this many first lines is given up on.
const LIVE_PATIENCE: usize = 1000;

/// Where a line is. Its name may take work to find.
pub struct Place {
    pub order: (String, u64),
    pub name: Box<dyn Display + Send>,
}

pub struct Findings {
    pub fields: Fields,
    pub is_live: bool,
    shared: Mutex<Shared>,
}

#[derive(Default)]
struct Shared {
    has_lines: bool,
    has_events: bool,
    seen: [bool; 3],
    names: BTreeSet<String>,
    malformed: Vec<(Place, String)>,
    ended_readers: usize,
    doubt: Option<Error>,
}

/// What one reader has passed on already, so that it seldom takes the lock.
#[derive(Clone, Default)]
pub struct Notes {
    has_events: bool,
    seen: [bool; 3],
    surveyed: usize,
    malformed: usize,
    saw_other_case: bool,
}

impl Findings {
    pub fn new(fields: Fields, is_live: bool) -> Self {
        Self { fields, is_live, shared: Mutex::default() }
    }

    pub fn note_header(&self) {
        self.shared.lock().seen = [true; 3];
    }

    #[inline]
    pub fn note_names(
        &self,
        notes: &mut Notes,
        values: &Values<'_>,
        names: impl FnOnce() -> Vec<String>,
    ) {
        if notes.surveyed < LINES_SURVEYED && notes.seen != [true; 3] && values.contains(&None) {
            notes.surveyed += 1;
            let mut shared = self.shared.lock();
            shared.names.extend(names());
            // Such a monitor would run for ever without an alert.
            if self.is_live && notes.surveyed == LINES_SURVEYED && notes.seen == [true, true, false]
            {
                tracing::warn!("so far, {}", self.missing(&shared));
            }
        }
    }

    #[inline]
    pub fn note_values(&self, notes: &mut Notes, values: &Values<'_>) {
        if (0..3).any(|field| !notes.seen[field] && values[field].is_some()) {
            let mut shared = self.shared.lock();
            (0..3).for_each(|field| shared.seen[field] |= values[field].is_some());
            (notes.seen, shared.has_lines) = (shared.seen, true);
        }
        let wanted = self.fields.error_value();
        if let Some(value) = &values[2]
            && value.eq_ignore_ascii_case(wanted)
            && value != wanted
            && !std::mem::replace(&mut notes.saw_other_case, true)
        {
            tracing::warn!(
                "{value:?} is not counted as an error, since --error asks for {wanted:?}"
            );
        }
    }

    #[inline]
    pub fn note_event(&self, notes: &mut Notes) {
        if !std::mem::replace(&mut notes.has_events, true) {
            self.shared.lock().has_events = true;
        }
    }

    pub fn note_malformed(
        &self,
        notes: &mut Notes,
        line: &[u8],
        place: impl FnOnce() -> Place,
        flaw: &Error,
    ) -> Result<()> {
        notes.malformed += 1;
        if notes.malformed <= MALFORMED_SHOWN {
            let excerpt = String::from_utf8_lossy(&line[..line.len().min(EXCERPT_BYTES)]);
            let excerpt = excerpt.replace(char::is_control, " ");
            let more = if line.len() > EXCERPT_BYTES { "..." } else { "" };
            let mut shared = self.shared.lock();
            shared.has_lines = true;
            shared.malformed.push((place(), format!("{flaw}: {excerpt}{more}")));
        }
        if self.is_live && notes.malformed <= MALFORMED_SHOWN {
            self.show();
        }
        if self.is_live
            && notes.malformed == LIVE_PATIENCE
            && let shared = self.shared.lock()
            && !shared.has_events
        {
            return Err(self.missing(&shared));
        }
        Ok(())
    }

    /// The last of the readers to end checks that every field was there, if all lines were read.
    /// Where this process has read only a share, what is missing is a [doubt](Self::take_doubt).
    pub fn reader_ended(&self, readers: usize, stopped: bool, is_share: bool) -> Result<()> {
        let mut shared = self.shared.lock();
        shared.ended_readers += 1;
        let is_sound = shared.seen == [true; 3] && shared.has_events;
        if shared.ended_readers < readers || !shared.has_lines || is_sound {
            return Ok(());
        }
        let missing = self.missing(&shared);
        if stopped {
            tracing::warn!("so far, {missing}");
        } else if is_share {
            shared.doubt = Some(missing);
        } else {
            return Err(missing);
        }
        Ok(())
    }

    pub fn take_doubt(&self) -> Option<Error> {
        self.shared.lock().doubt.take()
    }

    fn missing(&self, shared: &Shared) -> Error {
        if shared.seen == [true; 3] {
            return "every line is malformed".into();
        }
        self.fields.missing(shared.seen, &Vec::from_iter(shared.names.iter().cloned()))
    }

    /// Logs the first malformed lines that have not been shown yet.
    pub fn show(&self) {
        let mut malformed = std::mem::take(&mut self.shared.lock().malformed);
        malformed.sort_by(|(one, _), (other, _)| one.order.cmp(&other.order));
        for (Place { name, .. }, flaw) in malformed.iter().take(MALFORMED_SHOWN) {
            tracing::warn!("{name} is malformed: {flaw}");
        }
    }
}
