//! How parts travel from their threads to readers.
//!
//! A thread publishes copies of its parts when it chooses to. Readers merge the copies outside
//! the lock, so they hold up no thread, however slow a merge is.

use std::any::{Any, TypeId, type_name};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use super::results::{Merged, Outcome};
use super::{Acc, Accumulator, AccumulatorError, AccumulatorKey, Accumulators, Part};

/// A part that serialises to more than this is not copied while its owner still runs.
const LIVE_BYTES: usize = 64 * 1024;

/// The operator's position in the job, and the subtask. Parts merge in this order.
type Owner = (usize, usize);

#[derive(Clone)]
enum Published {
    Whole(Arc<dyn Any + Send + Sync>),
    Large { entries: Option<usize> },
}

#[derive(Clone)]
struct Slot {
    type_id: TypeId,
    type_name: &'static str,
    first_operator: String,
    merge: fn(&[&Published]) -> Outcome,
    parts: BTreeMap<Owner, Published>,
}

/// Where all the parts of a job's accumulators meet. Clones share it.
#[derive(Clone, Default)]
pub struct AccumulatorBoard(Arc<Mutex<BTreeMap<String, Slot>>>);

impl AccumulatorBoard {
    /// The accumulators of one subtask of the operator at `position`.
    pub fn local(&self, operator: &str, position: usize, subtask: usize) -> LocalAccumulators {
        LocalAccumulators {
            board: self.clone(),
            operator: operator.into(),
            owner: (position, subtask),
            parts: Rc::default(),
        }
    }

    /// Merges the parts as they were last published.
    pub fn merged(&self) -> Accumulators {
        self.merged_of(|_, _| true)
    }

    /// The same, for the operators' positions and subtasks that `includes` holds for.
    pub fn merged_of(&self, includes: impl Fn(usize, usize) -> bool) -> Accumulators {
        let mut slots = self.0.lock().clone();
        slots.retain(|_, slot| {
            slot.parts.retain(|&(operator, subtask), _| includes(operator, subtask));
            !slot.parts.is_empty()
        });
        let merged = slots.into_iter().map(|(name, slot)| {
            let parts: Vec<&Published> = slot.parts.values().collect();
            let outcome = catch_unwind(AssertUnwindSafe(|| (slot.merge)(&parts)));
            let outcome = outcome.unwrap_or(Outcome::Panicked);
            (name, Merged { type_name: slot.type_name, outcome })
        });
        Accumulators::new(merged.collect())
    }
}

fn merge<A: Accumulator<Out: Serialize>>(parts: &[&Published]) -> Outcome {
    let whole = |part: &&Published| match part {
        Published::Whole(part) => part.downcast_ref::<A>().cloned(),
        Published::Large { .. } => None,
    };
    let merged = parts.iter().map(whole).reduce(|all, part| {
        let mut all = all?;
        all.merge(part?);
        Some(all)
    });
    merged.flatten().map(Outcome::of).unwrap_or_else(|| {
        let entries = parts.iter().map(|part| match part {
            Published::Whole(part) => part.downcast_ref::<A>()?.entries(),
            Published::Large { entries } => *entries,
        });
        Outcome::Large { entries: entries.sum() }
    })
}

trait LocalPart: Any {
    fn changed(&self) -> &Cell<bool>;
    fn copy(&self, last: bool) -> Published;
}

impl<A: Accumulator> LocalPart for Part<A> {
    fn changed(&self) -> &Cell<bool> {
        &self.changed
    }

    fn copy(&self, last: bool) -> Published {
        let accumulator = self.accumulator.borrow();
        if last || rmp_serde::encode::write(&mut Allowance(LIVE_BYTES), &*accumulator).is_ok() {
            Published::Whole(Arc::new(accumulator.clone()))
        } else {
            Published::Large { entries: accumulator.entries() }
        }
    }
}

/// Discards so many bytes and then refuses more, which sizes a value in bounded time.
struct Allowance(usize);

impl std::io::Write for Allowance {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len()).ok_or(std::io::ErrorKind::FileTooLarge)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The accumulators that one subtask of one operator adds to. Clones share them.
#[derive(Clone)]
pub struct LocalAccumulators {
    board: AccumulatorBoard,
    operator: Rc<str>,
    owner: Owner,
    parts: Rc<RefCell<BTreeMap<String, Rc<dyn LocalPart>>>>,
}

impl LocalAccumulators {
    /// This subtask's part of the accumulator `key`, which starts as `empty` the first time.
    pub fn add<A: Accumulator<Out: Serialize>>(
        &self,
        key: &AccumulatorKey<A>,
        empty: A,
    ) -> Result<Acc<A>, AccumulatorError> {
        let name = key.name();
        let mut parts = self.parts.borrow_mut();
        if let Some(Ok(part)) = parts.get(name).map(|part| (part.clone() as Rc<dyn Any>).downcast())
        {
            return Ok(Acc(part));
        }
        let part = Rc::new(Part { accumulator: RefCell::new(empty), changed: Cell::new(false) });
        let published = part.copy(false);

        let mut board = self.board.0.lock();
        let slot = board.entry(name.into()).or_insert_with(|| Slot {
            type_id: TypeId::of::<A>(),
            type_name: type_name::<A>(),
            first_operator: self.operator.to_string(),
            merge: merge::<A>,
            parts: BTreeMap::new(),
        });
        if slot.type_id != TypeId::of::<A>() {
            return Err(AccumulatorError::TwoTypes {
                name: name.into(),
                first: (slot.first_operator.clone(), slot.type_name),
                second: (self.operator.to_string(), type_name::<A>()),
            });
        }
        slot.parts.insert(self.owner, published);
        parts.insert(name.into(), part.clone());
        Ok(Acc(part))
    }

    /// Whether anything was added since the last publication.
    pub fn changed(&self) -> bool {
        self.parts.borrow().values().any(|part| part.changed().get())
    }

    /// Shows readers the parts that have changed. A large part shows only its size.
    pub fn publish(&self) {
        self.publish_parts(false);
    }

    /// Shows readers every part whole, whatever its size.
    pub fn publish_final(&self) {
        self.publish_parts(true);
    }

    fn publish_parts(&self, last: bool) {
        for (name, part) in self.parts.borrow().iter() {
            if part.changed().replace(false) || last {
                let published = part.copy(last);
                if let Some(slot) = self.board.0.lock().get_mut(name) {
                    slot.parts.insert(self.owner, published);
                }
            }
        }
    }
}
