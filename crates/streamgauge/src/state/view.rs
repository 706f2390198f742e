//! A look at an operator's state from outside, which changes nothing.

use std::any::{Any, type_name};

use super::key_group::group_of;
use super::list::List;
use super::ttl::{Aged, LastUse, ListUsage, MapUsage};
use super::{KeyTable, Store};
use crate::{Key, Result};

#[derive(Default)]
pub(crate) struct StateView<'a> {
    pub(crate) keyed: Option<KeyedView<'a>>,
    pub(crate) broadcast: Option<&'a dyn Any>,
}

pub(crate) struct KeyedView<'a> {
    table: &'a dyn Any,
    store: &'a Store,
    pub(crate) keys: usize,
}

impl<'a> KeyedView<'a> {
    pub(crate) fn new<K: Key>(table: &'a KeyTable<K>, store: &'a Store) -> Self {
        Self { table, store, keys: table.len() }
    }

    pub(crate) fn value<K: Key, T: 'static>(&self, key: &K, name: &str) -> Result<Option<&'a T>> {
        self.get::<K, T, LastUse>(key, name)
    }

    pub(crate) fn list<K: Key, T: 'static>(&self, key: &K, name: &str) -> Result<&'a [T]> {
        Ok(self.get::<K, _, ListUsage>(key, name)?.map_or(&[], List::as_slice))
    }

    pub(crate) fn map<K: Key, M: Key, V: 'static>(
        &self,
        key: &K,
        name: &str,
    ) -> Result<Option<&'a foldhash::HashMap<M, V>>> {
        self.get::<K, _, MapUsage<M>>(key, name)
    }

    fn get<K: Key, T: 'static, U: 'static>(&self, key: &K, name: &str) -> Result<Option<&'a T>> {
        let table = self.table.downcast_ref::<KeyTable<K>>();
        let table =
            table.ok_or_else(|| format!("the keys are not of type {}", type_name::<K>()))?;
        let (slot, store) = (table.find(group_of(key, table.groups())?, key), self.store);
        match (store.find_column::<T>(name), store.find_column::<Aged<T, U>>(name)) {
            (Some(column), _) => Ok(slot.and_then(|slot| store.get(column, slot))),
            (_, Some(column)) => Ok(slot
                .and_then(|slot| store.get::<Aged<T, U>>(column, slot))
                .map(|aged| &aged.value)),
            _ => Err(format!("there is no state {name:?} of type {}", type_name::<T>()).into()),
        }
    }
}
