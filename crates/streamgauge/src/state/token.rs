//! The way from a handle to its data, whether or not that expires.

use std::marker::PhantomData;

use super::store::Lifetime;
use super::ttl::{Aged, Usage};
use super::{Slot, Store};
use crate::{Data, Result, Timestamp, Ttl};

/// A state of type `T`. With a time-to-live it is stored with a `U`, which each access must keep up
/// to date in its closure. Without one the closures are not called.
pub(super) struct Token<T, U> {
    column: usize,
    /// Its index among the store's lifetimes.
    lifetime: Option<u32>,
    types: PhantomData<*const (T, U)>,
}

impl<T, U> Clone for Token<T, U> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, U> Copy for Token<T, U> {}

impl<T: Data, U: Usage<T>> Token<T, U> {
    pub(super) fn open(store: &mut Store, name: &str, ttl: Option<Ttl>) -> Result<Self> {
        let Some(ttl) = ttl else {
            return Ok(Self {
                column: store.column::<T>(name, U::KIND)?,
                lifetime: None,
                types: PhantomData,
            });
        };
        if ttl.duration.as_millis() == 0 {
            return Err(format!("the state {name:?} needs a time-to-live of 1 ms or more").into());
        }
        let column =
            store.column::<Aged<T, U>>(name, &format!("{} with a time-to-live", U::KIND))?;
        let lifetime = store.lifetime(Lifetime {
            ttl,
            column,
            expire: Self::expire,
            restart: Self::restart,
        })?;
        Ok(Self { column, lifetime: Some(lifetime), types: PhantomData })
    }

    pub(super) fn warm_with(self, store: &mut Store, look: impl Fn(&T) -> usize + 'static) {
        store.warm_with(self.column, look);
    }

    /// The time-to-live may have been changed, so the saved time of the timer means nothing.
    fn restart(store: &mut Store, lifetime: u32, slot: Slot) {
        let column = store.lifetime_at(lifetime).column;
        store.get_mut::<Aged<T, U>>(column, slot).expect("it has just been restored").due =
            Timestamp::MIN;
        store.add_expiry(lifetime, Timestamp::MIN, slot);
    }

    fn expire(store: &mut Store, lifetime: u32, slot: Slot) {
        let (Lifetime { ttl, column, .. }, now) =
            (store.lifetime_at(lifetime), store.expired_until);
        let aged = store.get_mut::<Aged<T, U>>(column, slot).expect("a state has the timer");
        match aged.usage.expire(&mut aged.value, now - ttl.duration) {
            Some(oldest) => {
                aged.due = oldest + ttl.duration;
                store.add_expiry(lifetime, oldest + ttl.duration, slot);
            }
            None => drop(store.take::<Aged<T, U>>(column, slot)),
        }
    }

    #[inline]
    pub(super) fn read(
        self,
        store: &Store,
        slot: Slot,
        used: impl FnOnce(&U, Timestamp),
    ) -> Option<&T> {
        let Some(lifetime) = self.lifetime else { return store.get(self.column, slot) };
        let aged = store.get::<Aged<T, U>>(self.column, slot)?;
        if store.lifetime_at(lifetime).ttl.refreshes_on_read {
            used(&aged.usage, store.now);
        }
        Some(&aged.value)
    }

    #[inline]
    pub(super) fn change(
        self,
        store: &mut Store,
        slot: Slot,
        used: impl FnOnce(&mut U, Timestamp),
    ) -> Option<&mut T> {
        if self.lifetime.is_none() {
            return store.get_mut(self.column, slot);
        }
        let now = store.now;
        let aged = store.get_mut::<Aged<T, U>>(self.column, slot)?;
        used(&mut aged.usage, now);
        Some(&mut aged.value)
    }

    /// Stores `make()` first if there is no value.
    #[inline(always)]
    pub(super) fn write(
        self,
        store: &mut Store,
        slot: Slot,
        make: impl FnOnce() -> T,
        used: impl FnOnce(&mut U, Timestamp),
    ) -> &mut T {
        match self.lifetime {
            None => store.or_insert_with(self.column, slot, make),
            Some(lifetime) => {
                let now = store.now;
                let aged = self.aged(store, lifetime, slot, make);
                used(&mut aged.usage, now);
                &mut aged.value
            }
        }
    }

    #[inline(never)]
    fn aged(
        self,
        store: &mut Store,
        lifetime: u32,
        slot: Slot,
        make: impl FnOnce() -> T,
    ) -> &mut Aged<T, U> {
        let due = store.now + store.lifetime_at(lifetime).ttl.duration;
        if store.get::<Aged<T, U>>(self.column, slot).is_none() {
            store.add_expiry(lifetime, due, slot);
        }
        store.or_insert_with(self.column, slot, || Aged { value: make(), usage: U::default(), due })
    }

    #[inline]
    pub(super) fn set(
        self,
        store: &mut Store,
        slot: Slot,
        value: T,
        used: impl FnOnce(&mut U, Timestamp),
    ) {
        let mut value = Some(value);
        let stored = self.write(store, slot, || value.take().expect("it is made once"), used);
        value.into_iter().for_each(|value| *stored = value);
    }

    #[inline]
    pub(super) fn take(self, store: &mut Store, slot: Slot) -> Option<T> {
        let Some(lifetime) = self.lifetime else { return store.take(self.column, slot) };
        let aged = store.take::<Aged<T, U>>(self.column, slot)?;
        store.remove_expiry(lifetime, aged.due, slot);
        Some(aged.value)
    }
}
