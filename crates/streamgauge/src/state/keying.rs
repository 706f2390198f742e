//! A key selector, applied a batch at a time so that its type can be forgotten.

use std::borrow::Cow;
use std::hash::Hash;
use std::io::Write;
use std::marker::PhantomData;
use std::slice::from_ref;
use std::sync::Arc;

use either::Either;
use serde::Serialize;

use super::key_group::group_of;
use super::{KeyTable, Slot};
use crate::{Key, Result};

/// The first two methods append one result per record.
pub(crate) trait Keying<K, T>: Send + Sync {
    fn groups(&self, records: &[T], key_groups: u16, groups: &mut Vec<u16>) -> Result<()>;

    fn slots(&self, records: &[T], table: &mut KeyTable<K>, slots: &mut Vec<Slot>) -> Result<()>;

    /// Writes one record's key for a person to read, as far as that can be done.
    fn describe(&self, record: &T, to: &mut dyn Write);
}

/// Selects a key that is either made or borrowed. A borrowed one is copied only to be stored.
pub(crate) struct Selector<F, Q: ?Sized>(F, PhantomData<fn(&Q)>);

impl<F, Q: ToOwned<Owned: Key> + Hash + Eq + Serialize + ?Sized> Selector<F, Q> {
    pub(crate) fn new<T>(select: F) -> Self
    where
        F: Fn(&T) -> Cow<'_, Q>,
    {
        Self(select, PhantomData)
    }
}

impl<T, Q, F> Keying<Q::Owned, T> for Selector<F, Q>
where
    Q: ToOwned<Owned: Key> + Hash + Eq + Serialize + ?Sized,
    F: Fn(&T) -> Cow<'_, Q> + Send + Sync,
{
    fn groups(&self, records: &[T], key_groups: u16, groups: &mut Vec<u16>) -> Result<()> {
        for record in records {
            groups.push(group_of(&*self.0(record), key_groups)?);
        }
        Ok(())
    }

    /// Looking all keys up before any is used lets the processor overlap their cache misses.
    fn slots(
        &self,
        records: &[T],
        table: &mut KeyTable<Q::Owned>,
        slots: &mut Vec<Slot>,
    ) -> Result<()> {
        for record in records {
            slots.push(table.slot_of(self.0(record))?);
        }
        Ok(())
    }

    fn describe(&self, record: &T, to: &mut dyn Write) {
        let _ = serde_json::to_writer(to, &*self.0(record));
    }
}

/// The keys of an operator with two inputs.
pub(crate) struct BothKeys<K, A, B>(
    pub(crate) Arc<dyn Keying<K, A>>,
    pub(crate) Arc<dyn Keying<K, B>>,
);

impl<K, A, B> Keying<K, Either<A, B>> for BothKeys<K, A, B> {
    fn groups(
        &self,
        records: &[Either<A, B>],
        key_groups: u16,
        groups: &mut Vec<u16>,
    ) -> Result<()> {
        records.iter().try_for_each(|record| match record {
            Either::Left(record) => self.0.groups(from_ref(record), key_groups, groups),
            Either::Right(record) => self.1.groups(from_ref(record), key_groups, groups),
        })
    }

    fn slots(
        &self,
        records: &[Either<A, B>],
        table: &mut KeyTable<K>,
        slots: &mut Vec<Slot>,
    ) -> Result<()> {
        records.iter().try_for_each(|record| match record {
            Either::Left(record) => self.0.slots(from_ref(record), table, slots),
            Either::Right(record) => self.1.slots(from_ref(record), table, slots),
        })
    }

    fn describe(&self, record: &Either<A, B>, to: &mut dyn Write) {
        match record {
            Either::Left(record) => self.0.describe(record, to),
            Either::Right(record) => self.1.describe(record, to),
        }
    }
}
