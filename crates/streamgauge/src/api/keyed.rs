//! A stream whose records meet at the subtask that owns their key.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

use serde::Serialize;

use crate::operators::{KeyedMap, KeyedProcess, Timing};
use crate::plan::Routing;
use crate::runtime::keyed_wire;
use crate::state::{Keying, Selector};
use crate::{
    Data, DataStream, Key, KeyedMapFunction, KeyedProcessFunction, KeyedRuntimeContext, Result,
};

/// A stream with a key, on which functions have state and timers for each key.
///
/// A keyed function does not fit a stream without a key:
///
/// ```compile_fail,E0631
/// # use streamgauge::prelude::*;
/// # struct Alerting;
/// # impl ProcessFunction<u64> for Alerting {
/// #     type Out = u64;
/// #     fn process_element(&mut self, _: u64, _: &mut Collector<u64>) -> Result<()> { Ok(()) }
/// # }
/// fn open(ctx: &mut KeyedRuntimeContext<u64>) -> Result<Alerting> {
///     Ok(Alerting)
/// }
///
/// Environment::new().from_iter(0..9_u64).process(open);
/// ```
#[must_use = "a key does nothing until a function or a window uses it"]
pub struct KeyedStream<K, T> {
    pub(super) stream: DataStream<T>,
    pub(super) keying: Arc<dyn Keying<K, T>>,
}

impl<T: Data> DataStream<T> {
    /// Keys the stream. `key` is called more than once for a record, and must give the same key
    /// each time.
    pub fn key_by<K: Key>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> KeyedStream<K, T> {
        self.keyed(Arc::new(Selector::<_, K>::new(move |record: &T| Cow::Owned(key(record)))))
    }

    /// Keys the stream by a part of each record, which is copied only when a key is first stored.
    pub fn key_by_ref<Q>(
        self,
        key: impl Fn(&T) -> &Q + Send + Sync + 'static,
    ) -> KeyedStream<Q::Owned, T>
    where
        Q: ToOwned<Owned: Key> + Eq + Hash + Serialize + ?Sized + 'static,
    {
        self.keyed(Arc::new(Selector::new(move |record: &T| Cow::Borrowed(key(record)))))
    }

    fn keyed<K: Key>(self, keying: Arc<dyn Keying<K, T>>) -> KeyedStream<K, T> {
        KeyedStream { stream: self.routed(Routing::Keyed, keyed_wire(Arc::clone(&keying))), keying }
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Runs the function that `open` builds for each subtask.
    pub fn process<F: KeyedProcessFunction<K, T>>(
        self,
        open: impl Fn(&mut KeyedRuntimeContext<K>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        self.built_in("KeyedProcess", Timing::default(), open)
    }

    /// The same, for a function that gives one result for each record.
    ///
    /// ```
    /// # use streamgauge::prelude::*;
    /// # fn main() -> Result<()> {
    /// let env = Environment::new();
    /// let counts = env
    ///     .from_iter(["a", "a", "a"].map(String::from))
    ///     .key_by_ref(|word| word.as_str())
    ///     .rich_map(|ctx| {
    ///         let seen = ctx.value_state::<u64>("seen")?;
    ///         Ok(move |_, ctx: &mut KeyedContext<'_, String>| {
    ///             let seen = seen.or_default(ctx);
    ///             *seen += 1;
    ///             Ok(*seen)
    ///         })
    ///     })
    ///     .collect();
    /// env.execute("counts")?;
    /// assert_eq!(counts.take(), [1, 2, 3]);
    /// # Ok(())
    /// # }
    /// ```
    pub fn rich_map<F: KeyedMapFunction<K, T>>(
        self,
        open: impl Fn(&mut KeyedRuntimeContext<K>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        self.process(move |ctx| open(ctx).map(KeyedMap)).name("Map")
    }
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Every keyed operator is a keyed function, so that state, timers and their metrics are
    /// written once.
    pub(super) fn built_in<F: KeyedProcessFunction<K, T>>(
        self,
        name: &str,
        timing: Timing,
        open: impl Fn(&mut KeyedRuntimeContext<K>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        let Self { stream, keying } = self;
        stream.transform(name, move |ctx| KeyedProcess::open(ctx, keying.clone(), timing, &open))
    }
}

impl<K, T: Clone + 'static> Clone for KeyedStream<K, T> {
    fn clone(&self) -> Self {
        Self { stream: self.stream.clone(), keying: Arc::clone(&self.keying) }
    }
}
