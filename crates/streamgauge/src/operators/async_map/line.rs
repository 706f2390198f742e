//! The order in which results and control may leave an async map.
//!
//! Control never overtakes a call that began before it. Where results are unordered, one may leave
//! ahead of its turn, unless it is late for a watermark that still waits: whether a record is late
//! must not depend on how long a call takes.

use std::collections::BTreeMap;

use crate::Timestamp;
use crate::chain::{Control, Origin};

/// What a result takes over from its input.
#[derive(Clone, Copy)]
pub(super) struct Heritage {
    pub(super) time: Option<Timestamp>,
    pub(super) origin: Origin,
}

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) place: usize,
    /// Both by the monotonic clock.
    pub(super) began: u64,
    pub(super) deadline: u64,
    pub(super) heritage: Heritage,
    pub(super) keeps_its_turn: bool,
}

pub(super) enum Entry<T> {
    Running(Call),
    Done(T, Heritage),
    Control(Control),
}

pub(super) struct Line<T> {
    /// By their numbers, which rise. The first is always a running call, once it has been advanced.
    entries: BTreeMap<u64, Entry<T>>,
    next: u64,
    /// How many of the entries are not control.
    records: usize,
    ordered: bool,
    /// The last watermark to be queued and its number, and the number of the last other control that
    /// nothing may overtake.
    watermark: Option<(u64, Timestamp)>,
    fence: Option<u64>,
}

impl<T> Line<T> {
    pub(super) fn new(ordered: bool) -> Self {
        Self {
            entries: BTreeMap::new(),
            next: 0,
            records: 0,
            ordered,
            watermark: None,
            fence: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn records(&self) -> usize {
        self.records
    }

    /// Whether the result of a record that comes now must wait for all that is in line.
    #[inline]
    pub(super) fn must_keep_its_turn(&self, time: Option<Timestamp>) -> bool {
        let Some((&first, _)) = self.entries.first_key_value() else { return false };
        let is_late =
            |(number, watermark)| number >= first && time.is_some_and(|time| time <= watermark);
        self.ordered || self.fence >= Some(first) || self.watermark.is_some_and(is_late)
    }

    /// Returns the entry's number.
    pub(super) fn push(&mut self, entry: Entry<T>) -> u64 {
        let number = self.next;
        self.next += 1;
        match entry {
            Entry::Control(Control::Watermark(time)) => self.watermark = Some((number, time)),
            Entry::Control(Control::Marker(_)) => {}
            Entry::Control(_) => self.fence = Some(number),
            _ => self.records += 1,
        }
        self.entries.insert(number, entry);
        self.join_watermarks(number);
        number
    }

    /// Drops a watermark just before `number` if another comes next, so that they do not pile up
    /// behind a slow call.
    fn join_watermarks(&mut self, number: u64) {
        let is_watermark =
            |(_, entry): &(&u64, &Entry<T>)| matches!(entry, Entry::Control(Control::Watermark(_)));
        if self.watermark.is_some_and(|(last, _)| last >= number)
            && self.entries.range(number..).next().filter(is_watermark).is_some()
            && let Some((&earlier, _)) =
                self.entries.range(..number).next_back().filter(is_watermark)
        {
            self.entries.remove(&earlier);
        }
    }

    /// The call that has run longest, if the line has been advanced.
    pub(super) fn oldest(&self) -> Option<(u64, Call)> {
        let (&number, Entry::Running(call)) = self.entries.first_key_value()? else { return None };
        Some((number, *call))
    }

    pub(super) fn extend_deadline(&mut self, number: u64, by: u64) {
        if let Some(Entry::Running(call)) = self.entries.get_mut(&number) {
            call.deadline = call.deadline.saturating_add(by);
        }
    }

    /// Ends a call at the time `now`. Returns its result if that may leave at once.
    pub(super) fn finish(
        &mut self,
        number: u64,
        result: Option<T>,
        now: u64,
    ) -> Option<(T, Heritage)> {
        let entry = self.entries.get_mut(&number)?;
        let Entry::Running(Call { began, mut heritage, keeps_its_turn, .. }) = *entry else {
            return None;
        };
        heritage.origin.processing += now.saturating_sub(began);
        match result {
            Some(result) if keeps_its_turn => {
                *entry = Entry::Done(result, heritage);
                None
            }
            result => {
                self.entries.remove(&number);
                self.records -= 1;
                self.join_watermarks(number);
                Some((result?, heritage))
            }
        }
    }

    /// Takes the first entry, unless it is still running.
    pub(super) fn advance(&mut self) -> Option<Entry<T>> {
        let first =
            self.entries.first_entry().filter(|first| !matches!(first.get(), Entry::Running(_)))?;
        self.records -= usize::from(matches!(first.get(), Entry::Done(..)));
        Some(first.remove())
    }
}
