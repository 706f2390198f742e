//! A map that waits for the outside world without holding up its worker.

use std::sync::Arc;
use std::time::Duration;

use crate::operators::AsyncMap;
use crate::{DataStream, Result, RuntimeContext};

/// How an [async map](DataStream::async_map) runs its calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AsyncOptions {
    pub(crate) capacity: usize,
    pub(crate) timeout: Duration,
    pub(crate) ordered: bool,
}

impl AsyncOptions {
    /// Results leave in the order of their records. A call that takes longer than `timeout` is
    /// dropped, and counts as an error of its record.
    pub fn ordered(timeout: Duration) -> Self {
        Self { capacity: 100, timeout, ordered: true }
    }

    /// Results leave as they come. A watermark still waits for the calls that began before it.
    pub fn unordered(timeout: Duration) -> Self {
        Self { ordered: false, ..Self::ordered(timeout) }
    }

    /// How many records each subtask may have begun and not yet passed on. The default is 100.
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }
}

impl<T: 'static> DataStream<T> {
    /// Turns each record into another by a future, with many under way at once.
    ///
    /// The worker polls them, so they must not block and need not be `Send`. It does so within a
    /// Tokio runtime, so clients that are built on Tokio work as they are.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use streamgauge::prelude::*;
    /// # fn main() -> Result<()> {
    /// let env = Environment::new();
    /// let doubled = env
    ///     .from_iter([30, 10, 20])
    ///     .async_map(AsyncOptions::ordered(Duration::from_secs(60)), |millis| async move {
    ///         tokio::time::sleep(Duration::from_millis(millis)).await;
    ///         Ok(2 * millis)
    ///     })
    ///     .collect();
    /// env.execute("lookups")?;
    /// assert_eq!(doubled.take(), [60, 20, 40]);
    /// # Ok(())
    /// # }
    /// ```
    pub fn async_map<U: 'static, Fut: Future<Output = Result<U>> + 'static>(
        self,
        options: AsyncOptions,
        f: impl Fn(T) -> Fut + Send + Sync + 'static,
    ) -> DataStream<U> {
        let f = Arc::new(f);
        self.rich_async_map(options, move |_| {
            let f = Arc::clone(&f);
            Ok(move |record| f(record))
        })
    }

    /// The same, with the closure that `open` builds for each subtask, such as around a client.
    pub fn rich_async_map<U: 'static, Fut, F>(
        self,
        options: AsyncOptions,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<U>
    where
        F: FnMut(T) -> Fut + 'static,
        Fut: Future<Output = Result<U>> + 'static,
    {
        if options.capacity == 0 || options.timeout.is_zero() {
            self.env.note_mistake("an async map's capacity and timeout are more than zero".into());
        }
        self.transform("async wait operator", move |ctx| AsyncMap::open(ctx, options, &open))
    }
}
