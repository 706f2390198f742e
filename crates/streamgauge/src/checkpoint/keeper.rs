//! The state of one subtask of one operator, on its way into checkpoints and back.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_bytes::ByteBuf;
use streamgauge_metrics::accumulators::{Acc, Accumulator};

use super::format::{SavedOperator, SavedSubtask};
use super::liaison::Commit;
use super::{Event, Restored, SavedKeyed};
use crate::chain::Barrier;
use crate::connectors::Committer;
use crate::runtime::Job;
use crate::state::DatabaseCopy;
use crate::{Data, Result, codec};

/// Encodes a copy of an accumulator. A large one is thus encoded off the worker, and only if needed.
type Deferred = Box<dyn Fn() -> Result<ByteBuf> + Send>;
type SaveList = Box<dyn Fn() -> Result<Vec<ByteBuf>>>;

/// What a subtask holds at a barrier, or at its end if there is none.
pub(crate) struct Report {
    pub(super) id: Option<u64>,
    pub(super) from: (usize, usize),
    pub(super) state: Result<SavedSubtask>,
    pub(super) accumulators: Vec<(String, Deferred)>,
    pub(super) transactions: Vec<ByteBuf>,
    pub(super) database: Option<DatabaseCopy>,
    /// Whether it is a source's, and has read something since it was opened.
    pub(super) has_read: bool,
}

pub(crate) struct Keeper {
    job: Arc<Job>,
    /// The operator's index, and the subtask's.
    from: (usize, usize),
    parallelism: usize,
    restored: Option<Arc<Restored>>,
    lists: RefCell<BTreeMap<String, SaveList>>,
    accumulators: RefCell<BTreeMap<String, Box<dyn Fn() -> Deferred>>>,
    transactions: Arc<Mutex<Vec<ByteBuf>>>,
    is_keyed: Cell<bool>,
    pub(crate) has_read: Cell<bool>,
}

impl Keeper {
    pub(crate) fn new(job: &Arc<Job>, from: (usize, usize), parallelism: usize) -> Rc<Self> {
        Rc::new(Self {
            job: Arc::clone(job),
            from,
            parallelism,
            restored: job.liaison.restored.lock().clone(),
            lists: RefCell::default(),
            accumulators: RefCell::default(),
            transactions: Arc::default(),
            is_keyed: Cell::new(false),
            has_read: Cell::new(false),
        })
    }

    fn saved(&self) -> Option<(&Restored, &SavedOperator)> {
        let restored = self.restored.as_deref()?;
        Some((restored, restored.operators[self.from.0].as_ref()?))
    }

    fn decode<T: Data>(&self, name: &str, bytes: &[u8]) -> Result<T> {
        codec::decode_saved(&mut &*bytes).map_err(|why| match self.saved() {
            Some((restored, _)) => restored.misfit(format_args!("{name:?}"), why),
            None => why,
        })
    }

    pub(crate) fn is_restored(&self) -> bool {
        self.saved().is_some()
    }

    /// Whether every subtask of the operator had come to its end in the restored checkpoint.
    pub(crate) fn had_ended(&self) -> bool {
        self.saved().is_some_and(|(_, saved)| saved.has_ended())
    }

    /// Whether the operator is restored with anything but keyed state.
    pub(crate) fn has_saved_items(&self) -> bool {
        let subtasks = self.saved().into_iter().flat_map(|(_, saved)| &saved.subtasks);
        subtasks.into_iter().any(|saved| !(saved.lists.is_empty() && saved.accumulators.is_empty()))
    }

    /// The items that each subtask saved in a list, or `None` if none had the list.
    pub(crate) fn saved_lists<T: Data>(&self, name: &str) -> Result<Option<Vec<Vec<T>>>> {
        let subtasks = self.saved().map_or(&[][..], |(_, saved)| &saved.subtasks);
        let items = |saved: &SavedSubtask| {
            saved
                .lists
                .get(name)
                .into_iter()
                .flatten()
                .map(|item| self.decode(name, item))
                .collect()
        };
        let is_saved = subtasks.iter().any(|saved| saved.lists.contains_key(name));
        is_saved.then(|| subtasks.iter().map(items).collect()).transpose()
    }

    /// This subtask's share of those: its own, or at another parallelism every so manyth.
    pub(crate) fn saved_share<T: Data>(&self, name: &str) -> Result<Option<Vec<T>>> {
        Ok(self.saved_lists(name)?.map(|mut lists| match lists.len() == self.parallelism {
            true => lists.swap_remove(self.from.1),
            false => {
                lists.into_iter().flatten().skip(self.from.1).step_by(self.parallelism).collect()
            }
        }))
    }

    pub(crate) fn keep_list<T: Data>(&self, name: &str, items: Rc<RefCell<Vec<T>>>) -> Result<()> {
        let context = format!("cannot save {name:?}");
        let save = move || {
            let encoded = items.borrow().iter().map(codec::to_bytes).collect::<Result<_>>();
            encoded.map_err(|error| error.context(context.clone()))
        };
        match self.lists.borrow_mut().insert(name.into(), Box::new(save)) {
            Some(_) => Err(format!("the operator state {name:?} is opened twice").into()),
            None => Ok(()),
        }
    }

    /// What an accumulator starts from. Each saved part goes to exactly one subtask.
    pub(crate) fn saved_accumulator<A: Accumulator>(&self, name: &str, empty: A) -> Result<A> {
        let subtasks = self.saved().map_or(&[][..], |(_, saved)| &saved.subtasks);
        let ours = subtasks.iter().skip(self.from.1).step_by(self.parallelism);
        let mut parts =
            ours.filter_map(|saved| Some(self.decode::<A>(name, saved.accumulators.get(name)?)));
        let first = parts.next().transpose()?.unwrap_or(empty);
        parts.try_fold(first, |mut all, part| {
            all.merge(part?);
            Ok(all)
        })
    }

    pub(crate) fn keep_accumulator<A: Accumulator>(&self, name: &str, part: Acc<A>) {
        let copy = move || -> Deferred {
            let copy = part.to_accumulator();
            Box::new(move || codec::to_bytes(&copy))
        };
        self.accumulators.borrow_mut().insert(name.into(), Box::new(copy));
    }

    /// The keyed state of all the operator's subtasks.
    pub(crate) fn saved_keyed(&self) -> impl Iterator<Item = (&Restored, &SavedKeyed)> {
        self.is_keyed.set(true);
        self.saved().into_iter().flat_map(|(restored, saved)| {
            saved
                .subtasks
                .iter()
                .filter_map(move |subtask| Some((restored, subtask.keyed.as_ref()?)))
        })
    }

    /// The first subtask of each process to come here finishes what the last run left, while the
    /// others wait. Each process does, since their outputs may be on different disks.
    pub(crate) fn commit_with<C: Committer>(
        &self,
        committer: C,
    ) -> Result<Arc<Mutex<Vec<ByteBuf>>>> {
        let (job, operator) = (&self.job, self.from.0);
        let cell = job.liaison.committer_cell(operator);
        if let vacant @ None = &mut *cell.lock() {
            let in_turn = |step: &str, work: &dyn Fn() -> Result<()>| match C::IS_IN_MEMORY {
                true => work(),
                false => job.cluster.in_turn(
                    job,
                    (&format!("{step} of {operator}"), self.parallelism),
                    work,
                ),
            };
            in_turn("commit", &|| {
                let mut saved = self.saved().into_iter().flat_map(|(_, saved)| &saved.transactions);
                saved.try_for_each(|bytes| committer.commit(self.decode("a transaction", bytes)?))
            })?;
            in_turn("discard", &|| committer.discard_uncommitted())?;
            let call = Arc::new(move |bytes: &[u8]| committer.commit(codec::decode(bytes)?));
            *vacant = Some(Commit { call, is_saved: !C::IS_IN_MEMORY });
        }
        Ok(Arc::clone(&self.transactions))
    }

    /// A source that keeps no operator state cannot go back to where a checkpoint was.
    pub(crate) fn note_source(&self, name: &str) {
        if self.lists.borrow().is_empty() {
            *self.job.liaison.forgetful_source.lock() = Some(name.into());
        }
    }

    /// Once the operator is open, makes sure that it has asked for all that was saved for it.
    pub(crate) fn check_claims(&self) -> Result<()> {
        let Some((restored, saved)) = self.saved().filter(|_| self.from.1 == 0) else {
            return Ok(());
        };
        let (lists, accumulators) = (self.lists.borrow(), self.accumulators.borrow());
        let mut unclaimed = std::collections::BTreeSet::new();
        for subtask in &saved.subtasks {
            let filled = subtask
                .lists
                .iter()
                .filter(|(name, items)| !items.is_empty() && !lists.contains_key(*name));
            unclaimed.extend(filled.map(|(name, _)| format!("the operator state {name:?}")));
            let others =
                subtask.accumulators.keys().filter(|name| !accumulators.contains_key(*name));
            unclaimed.extend(others.map(|name| format!("the accumulator {name:?}")));
            if !self.is_keyed.get()
                && subtask.keyed.as_ref().is_some_and(|keyed| keyed.extents().next().is_some())
            {
                unclaimed.insert("keyed state".into());
            }
        }
        if !saved.transactions.is_empty() && self.job.liaison.committer(self.from.0).is_none() {
            unclaimed.insert("transactions".into());
        }
        unclaimed.iter().try_for_each(|what| {
            restored.unclaimed(format_args!("{what}, which {:?} no longer asks for", saved.name))
        })
    }

    /// Takes all but keyed state, at a barrier or, if there is none, at the operator's end.
    pub(crate) fn snapshot(&self, barrier: Option<Barrier>) -> Snapshot {
        let (lists, accumulators) = (self.lists.borrow(), self.accumulators.borrow());
        let lists =
            lists.iter().map(|(name, save)| Ok((name.clone(), save()?))).collect::<Result<_>>();
        let report = Report {
            id: barrier.map(|barrier| barrier.id),
            from: self.from,
            state: lists.map(|lists| SavedSubtask {
                has_ended: barrier.is_none(),
                lists,
                ..SavedSubtask::default()
            }),
            accumulators: accumulators.iter().map(|(name, copy)| (name.clone(), copy())).collect(),
            transactions: std::mem::take(&mut self.transactions.lock()),
            database: None,
            has_read: self.has_read.get(),
        };
        Snapshot { job: Arc::clone(&self.job), report: Box::new(report) }
    }
}

/// A report that its operator may add to, over several turns, before it is sent.
#[must_use = "a checkpoint waits until it is sent"]
pub(crate) struct Snapshot {
    job: Arc<Job>,
    report: Box<Report>,
}

impl Snapshot {
    pub(crate) fn is_abandoned(&self) -> bool {
        self.report.id.is_some_and(|id| self.job.liaison.is_abandoned(id))
    }

    /// Adds to a list, for state that the operator holds itself.
    pub(crate) fn add_item(&mut self, list: &str, item: &impl Data) {
        match (codec::to_bytes(item), &mut self.report.state) {
            (Ok(bytes), Ok(state)) => state.lists.entry(list.into()).or_default().push(bytes),
            (Err(error), state) => *state = Err(error.context(format!("cannot save {list:?}"))),
            (Ok(_), Err(_)) => {}
        }
    }

    pub(crate) fn add_chunk(&self, group: u16, bytes: Vec<u8>) {
        if let Some(id) = self.report.id.filter(|_| !bytes.is_empty()) {
            self.job.liaison.send(Event::Chunk { id, from: self.report.from, group, bytes });
        }
    }

    /// State that cannot be encoded fails the checkpoint, and not the job.
    pub(crate) fn send_keyed(mut self, keyed: Result<(SavedKeyed, Option<DatabaseCopy>)>) {
        match (keyed, &mut self.report.state) {
            (Ok((keyed, database)), Ok(state)) => {
                (state.keyed, self.report.database) = (Some(keyed), database)
            }
            (Err(error), state) => *state = Err(error),
            (Ok(_), Err(_)) => {}
        }
        self.send();
    }

    pub(crate) fn send(self) {
        self.job.liaison.send(Event::Report(self.report));
    }
}
