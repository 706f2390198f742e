//! How parts travel from their threads to readers.
//!
//! A thread publishes copies of its parts when it chooses to. Readers merge the copies outside
//! the lock, so they hold up no thread, however slow a merge is.

use std::any::{Any, TypeId, type_name};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use super::parcel::{Packed, PackedPart, Parcel};
use super::results::{Merged, Outcome};
use super::{
    Acc, Accumulator, AccumulatorError, AccumulatorKey, AccumulatorValue, Accumulators, Part,
};

/// A part that serialises to more than this is not copied while its owner still runs.
const LIVE_BYTES: usize = 64 * 1024;

/// The operator's position in the job, and the subtask. Parts merge in this order.
pub(super) type Owner = (usize, usize);

#[derive(Clone)]
pub(super) enum Published {
    Whole(Arc<dyn Any + Send + Sync>, fn(&dyn Any) -> Option<PackedPart>),
    /// That of another process, or one that is too large to copy.
    Packed(PackedPart),
}

#[derive(Clone)]
struct Slot {
    type_id: TypeId,
    type_name: &'static str,
    first_operator: String,
    merge: fn(&[Published]) -> Outcome,
    parts: BTreeMap<Owner, Published>,
}

#[derive(Clone, Default)]
struct Board {
    slots: BTreeMap<String, Slot>,
    /// By the process that each came from.
    parcels: BTreeMap<usize, Arc<Parcel>>,
}

/// Where all the parts of a job's accumulators meet. Clones share it.
#[derive(Clone, Default)]
pub struct AccumulatorBoard(Arc<Mutex<Board>>);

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
        let gathered = self.gather(includes).into_iter();
        Accumulators::new(gathered.map(|(name, (merged, _))| (name, merged)).collect())
    }

    /// All the parts that it has.
    pub fn pack(&self) -> Parcel {
        let packed = self.gather(|_, _| true).into_iter().map(|(name, (merged, parts))| {
            let parts = parts.into_iter().filter_map(|(owner, part)| match part {
                Published::Whole(part, pack) => Some((owner, pack(&*part)?)),
                Published::Packed(part) => Some((owner, part)),
            });
            let value = merged.value(&name);
            (name, Packed { type_name: merged.type_name, parts: parts.collect(), value })
        });
        Parcel(packed.collect())
    }

    /// Takes the parts of another process, in place of the last from there. Its own count before them.
    pub fn absorb(&self, process: usize, parcel: Parcel) {
        self.0.lock().parcels.insert(process, Arc::new(parcel));
    }

    fn gather(
        &self,
        includes: impl Fn(usize, usize) -> bool,
    ) -> BTreeMap<String, (Merged, BTreeMap<Owner, Published>)> {
        let Board { slots, parcels } = self.0.lock().clone();
        let names = slots.keys().chain(parcels.values().flat_map(|parcel| parcel.0.keys()));
        let gather = |name: &String| {
            let (own, theirs) = (
                slots.get(name),
                Vec::from_iter(parcels.values().filter_map(|parcel| parcel.0.get(name))),
            );
            let foreign = theirs.iter().flat_map(|packed| &packed.parts);
            let mut parts = BTreeMap::from_iter(
                foreign.map(|(&owner, part)| (owner, Published::Packed(part.clone()))),
            );
            parts.extend(own.into_iter().flat_map(|slot| slot.parts.clone()));
            parts.retain(|&(operator, subtask), _| includes(operator, subtask));
            let type_name =
                own.map_or_else(|| theirs[0].type_name.clone(), |slot| slot.type_name.into());
            let all = Vec::from_iter(parts.values().cloned());
            let outcome = match (own, &theirs[..]) {
                _ if theirs.iter().any(|packed| packed.type_name != type_name) => {
                    Outcome::Unsent("it has another type in another process".into())
                }
                (Some(slot), _) => catch_unwind(AssertUnwindSafe(|| (slot.merge)(&all)))
                    .unwrap_or(Outcome::Panicked),
                (None, [only]) if only.parts.len() == all.len() => {
                    Outcome::Foreign(all, only.value.clone())
                }
                (None, _) => {
                    let advice = "to be shown, it must be registered in subtask 0 too";
                    Outcome::Foreign(all, AccumulatorValue::Error(advice.into()))
                }
            };
            (!parts.is_empty()).then(|| (name.clone(), (Merged { type_name, outcome }, parts)))
        };
        BTreeSet::from_iter(names).into_iter().filter_map(gather).collect()
    }
}

/// The parts as one, or else the outcome that says why not.
pub(super) fn merge<A: Accumulator>(parts: &[Published]) -> Result<A, Outcome> {
    let unpack = |part: &Published| match part {
        Published::Whole(part, _) => Ok(part.downcast_ref::<A>().cloned().ok_or(None)),
        Published::Packed(part) => part.unpack::<A>(),
    };
    let parts = parts.iter().map(unpack).collect::<Result<Vec<_>, _>>().map_err(Outcome::Unsent)?;
    if parts.iter().any(Result::is_err) {
        let entries =
            parts.iter().map(|part| part.as_ref().map_or_else(|large| *large, A::entries));
        return Err(Outcome::Large { entries: entries.sum() });
    }
    let merged = parts.into_iter().flatten().reduce(|mut all, part| {
        all.merge(part);
        all
    });
    merged.filter(|merged| !merged.overflowed()).ok_or(Outcome::Overflow)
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
            Published::Whole(Arc::new(accumulator.clone()), |any| {
                any.downcast_ref::<A>().map(PackedPart::of)
            })
        } else {
            Published::Packed(PackedPart::Large { entries: accumulator.entries() })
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
        let slot = board.slots.entry(name.into()).or_insert_with(|| Slot {
            type_id: TypeId::of::<A>(),
            type_name: type_name::<A>(),
            first_operator: self.operator.to_string(),
            merge: |parts| merge::<A>(parts).map_or_else(|why_not| why_not, Outcome::of),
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
                if let Some(slot) = self.board.0.lock().slots.get_mut(name) {
                    slot.parts.insert(self.owner, published);
                }
            }
        }
    }
}
