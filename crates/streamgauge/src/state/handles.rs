//! Handles to keyed state. They are plain tokens: the data lives behind the [`KeyedContext`].

use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::HashMap;

use super::list::List;
use super::token::Token;
use super::ttl::{LastUse, ListUsage, MapUsage};
use super::{KeyedContext, Store};
use crate::{Data, Key, Result, Ttl};

/// One value per key.
pub struct ValueState<T>(Token<T, LastUse>);

/// A list per key.
pub struct ListState<T>(Token<List<T>, ListUsage>);

/// A map per key. Its entries have no set order.
pub struct MapState<M, V>(Token<HashMap<M, V>, MapUsage<M>>);

macro_rules! copy {
    ($($handle:ident<$($param:ident),*>),*) => {$(
        impl<$($param),*> Clone for $handle<$($param),*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($param),*> Copy for $handle<$($param),*> {}
    )*};
}
copy!(ValueState<T>, ListState<T>, MapState<M, V>);

impl<T: Data> ValueState<T> {
    pub(crate) fn open(store: &mut Store, name: &str, ttl: Option<Ttl>) -> Result<Self> {
        Token::open(store, name, ttl).map(Self)
    }

    /// For a state without a time-to-live whose functions are long; see [`Store::warm`].
    pub(crate) fn warm_with(self, store: &mut Store, look: impl Fn(&T) -> usize + 'static) -> Self {
        self.0.warm_with(store, look);
        self
    }

    /// The current key's value.
    #[inline]
    pub fn get<'c, K>(self, ctx: &'c KeyedContext<'_, K>) -> Option<&'c T> {
        self.0.read(ctx.store, ctx.slot, LastUse::touch)
    }

    /// A copy of it, which leaves `ctx` free for other states.
    #[inline]
    pub fn get_copied<K>(self, ctx: &KeyedContext<'_, K>) -> Option<T>
    where
        T: Copy,
    {
        self.get(ctx).copied()
    }

    /// The value, to change in place.
    #[inline]
    pub fn get_mut<'c, K>(self, ctx: &'c mut KeyedContext<'_, K>) -> Option<&'c mut T> {
        self.0.change(ctx.store, ctx.slot, |used, now| used.touch(now))
    }

    /// The value, to change in place, after storing `make()` if there was none.
    #[inline]
    pub fn or_insert_with<'c, K>(
        self,
        ctx: &'c mut KeyedContext<'_, K>,
        make: impl FnOnce() -> T,
    ) -> &'c mut T {
        self.0.write(ctx.store, ctx.slot, make, |used, now| used.touch(now))
    }

    /// The value, to change in place, after storing the default if there was none.
    #[inline]
    pub fn or_default<'c, K>(self, ctx: &'c mut KeyedContext<'_, K>) -> &'c mut T
    where
        T: Default,
    {
        self.or_insert_with(ctx, T::default)
    }

    /// Stores a value.
    #[inline]
    pub fn set<K>(self, ctx: &mut KeyedContext<'_, K>, value: T) {
        self.0.set(ctx.store, ctx.slot, value, |used, now| used.touch(now));
    }

    /// Removes the value and returns it.
    #[inline]
    pub fn take<K>(self, ctx: &mut KeyedContext<'_, K>) -> Option<T> {
        self.0.take(ctx.store, ctx.slot)
    }

    /// Removes the value. A key without state or timers takes no memory.
    #[inline]
    pub fn clear<K>(self, ctx: &mut KeyedContext<'_, K>) {
        self.take(ctx);
    }
}

impl<T: Data> ListState<T> {
    pub(crate) fn open(store: &mut Store, name: &str, ttl: Option<Ttl>) -> Result<Self> {
        Token::open(store, name, ttl).map(Self)
    }

    /// The current key's items, in the order they were added.
    pub fn get<'c, K>(self, ctx: &'c KeyedContext<'_, K>) -> &'c [T] {
        let items = self.0.read(ctx.store, ctx.slot, |usage, now| usage.read.touch(now));
        items.map_or(&[], List::as_slice)
    }

    /// Appends an item.
    pub fn push<K>(self, ctx: &mut KeyedContext<'_, K>, item: T) {
        let written = |usage: &mut ListUsage, now| usage.written.push_back(now);
        self.0.write(ctx.store, ctx.slot, || List::new(Vec::new()), written).push(item);
    }

    /// Replaces the items.
    pub fn set<K>(self, ctx: &mut KeyedContext<'_, K>, items: Vec<T>) {
        let count = items.len();
        let written = |usage: &mut ListUsage, now| usage.written = vec![now; count].into();
        if count == 0 {
            self.clear(ctx)
        } else {
            self.0.set(ctx.store, ctx.slot, List::new(items), written)
        }
    }

    /// Removes the items and returns them.
    pub fn take<K>(self, ctx: &mut KeyedContext<'_, K>) -> Vec<T> {
        self.0.take(ctx.store, ctx.slot).map_or_else(Vec::new, List::into_vec)
    }

    /// Removes the items.
    pub fn clear<K>(self, ctx: &mut KeyedContext<'_, K>) {
        self.0.take(ctx.store, ctx.slot);
    }
}

impl<M: Key, V: Data> MapState<M, V> {
    pub(crate) fn open(store: &mut Store, name: &str, ttl: Option<Ttl>) -> Result<Self> {
        Token::open(store, name, ttl).map(Self)
    }

    /// The value of `entry` in the current key's map.
    pub fn get<'c, K, Q>(self, ctx: &'c KeyedContext<'_, K>, entry: &Q) -> Option<&'c V>
    where
        M: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.0.read(ctx.store, ctx.slot, |usage, now| usage.read(entry, now))?.get(entry)
    }

    /// The value of `entry`, to change in place, after storing the default if there was none.
    pub fn or_default<'c, K>(self, ctx: &'c mut KeyedContext<'_, K>, entry: M) -> &'c mut V
    where
        V: Default,
    {
        self.written(ctx, &entry).entry(entry).or_default()
    }

    /// Stores a value, and returns the one that it replaces.
    pub fn insert<K>(self, ctx: &mut KeyedContext<'_, K>, entry: M, value: V) -> Option<V> {
        self.written(ctx, &entry).insert(entry, value)
    }

    fn written<'c, K>(self, ctx: &'c mut KeyedContext<'_, K>, entry: &M) -> &'c mut HashMap<M, V> {
        self.0.write(ctx.store, ctx.slot, HashMap::default, |usage, now| usage.write(entry, now))
    }

    /// Removes an entry, and returns its value.
    pub fn remove<K, Q>(self, ctx: &mut KeyedContext<'_, K>, entry: &Q) -> Option<V>
    where
        M: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let map = self.0.change(ctx.store, ctx.slot, |usage, _| usage.remove(entry))?;
        let value = map.remove(entry);
        if map.is_empty() {
            self.clear(ctx);
        }
        value
    }

    /// The entries and their values.
    pub fn iter<'c, K>(self, ctx: &'c KeyedContext<'_, K>) -> impl Iterator<Item = (&'c M, &'c V)> {
        self.0.read(ctx.store, ctx.slot, MapUsage::read_all).into_iter().flatten()
    }

    /// How many entries there are.
    pub fn len<K>(self, ctx: &KeyedContext<'_, K>) -> usize {
        self.0.read(ctx.store, ctx.slot, |_, _| {}).map_or(0, HashMap::len)
    }

    /// Whether there are none.
    pub fn is_empty<K>(self, ctx: &KeyedContext<'_, K>) -> bool {
        self.len(ctx) == 0
    }

    /// Removes all entries.
    pub fn clear<K>(self, ctx: &mut KeyedContext<'_, K>) {
        self.0.take(ctx.store, ctx.slot);
    }
}
