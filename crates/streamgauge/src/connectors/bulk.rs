//! Gathers records into requests, which a thread sends one after another until each has been taken.
//!
//! One request at a time keeps a subtask's writes in order, while its worker encodes the next.

use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use streamgauge_metrics::{Counter, SharedCounter};

use super::SinkWriter;
use super::sink::send_counters;
use crate::{Error, Result, RuntimeContext};

/// The first wait before another try, and the longest.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(5));

/// Encoded items, end to end.
#[derive(Default)]
pub(super) struct Bulk {
    pub(super) bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Bulk {
    /// What has been added to its bytes since the last item is one more.
    pub(super) fn end_item(&mut self) {
        self.ends.push(self.bytes.len());
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn items(&self, items: Range<usize>) -> &[u8] {
        let start = |item: usize| item.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start(items.start)..start(items.end)]
    }

    pub(super) fn push(&mut self, item: &[u8]) {
        self.bytes.extend_from_slice(item);
        self.end_item();
    }

    fn truncate(&mut self, items: usize) {
        self.ends.truncate(items);
        self.bytes.truncate(self.ends.last().copied().unwrap_or(0));
    }

    fn append(&mut self, other: &mut Self) {
        self.ends.extend(other.ends.drain(..).map(|end| end + self.bytes.len()));
        self.bytes.append(&mut other.bytes);
    }
}

/// A request goes once it has so many items or bytes, or its first item has waited so long.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) items: usize,
    pub(super) bytes: usize,
    pub(super) linger: Duration,
}

impl Limits {
    fn are_reached_by(self, bulk: &Bulk) -> bool {
        bulk.len() >= self.items || bulk.bytes.len() >= self.bytes
    }
}

/// Items that have to be sent again, in their order, and why.
pub(super) struct Again(pub(super) Bulk, pub(super) String);

impl Again {
    pub(super) fn all(bulk: &Bulk, items: Range<usize>, why: impl ToString) -> Option<Self> {
        let mut again = Bulk::default();
        items.for_each(|item| again.push(bulk.items(item..item + 1)));
        Some(Self(again, why.to_string()))
    }
}

pub(super) trait Server: Send + 'static {
    /// Makes one request. An error is one that no further try would mend. It counts in `refused`
    /// the items that it gives up on.
    fn send(
        &mut self,
        bulk: &Bulk,
        items: Range<usize>,
        refused: &SharedCounter,
    ) -> Result<Option<Again>>;
}

#[derive(Default)]
struct Queue {
    waiting: Bulk,
    since: Option<Instant>,
    is_urgent: bool,
    is_sending: bool,
    failure: Option<Error>,
    is_abandoned: bool,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

pub(super) type Encode<T> = Arc<dyn Fn(&T, &mut Bulk) -> Result<()> + Send + Sync>;

/// The writer of the sinks for Elasticsearch and Redis.
pub struct BulkWriter<T> {
    encode: Encode<T>,
    limits: Limits,
    encoded: Bulk,
    shared: Arc<Shared>,
    bytes: Counter,
}

impl<T> BulkWriter<T> {
    pub(super) fn new(
        ctx: &RuntimeContext,
        encode: Encode<T>,
        limits: Limits,
        server: impl Server,
    ) -> Result<Self> {
        let (group, shared) = (ctx.built_in(), Arc::<Shared>::default());
        let (bytes, refused) = send_counters(&group);
        let send_time = Arc::<Mutex<Option<u64>>>::default();
        let last = Arc::clone(&send_time);
        group.probe(
            "currentSendTime",
            Arc::new(move |_| streamgauge_metrics::Value::gauge(*last.lock())),
        );
        let sender = Sender {
            server,
            limits,
            shared: Arc::clone(&shared),
            waker: ctx.waker(),
            name: ctx.operator_name().into(),
            refused,
            retries: group.shared_counter("numRetries"),
            send_time,
        };
        std::thread::Builder::new().name(format!("send-{}", ctx.subtask)).spawn(|| sender.run())?;
        Ok(Self { encode, limits, encoded: Bulk::default(), shared, bytes })
    }

    fn hand_over(&mut self, is_urgent: bool) -> Result<MutexGuard<'_, Queue>> {
        let mut queue = self.shared.queue.lock();
        queue.failure.take().map_or(Ok(()), Err)?;
        let is_first = queue.since.is_none() && self.encoded.len() > 0;
        queue.since = queue.since.or(is_first.then(Instant::now));
        self.bytes.inc_by(self.encoded.bytes.len() as u64);
        queue.waiting.append(&mut self.encoded);
        queue.is_urgent = is_urgent;
        if is_first || is_urgent || self.limits.are_reached_by(&queue.waiting) {
            self.shared.changed.notify_one();
        }
        Ok(queue)
    }
}

impl<T: 'static> SinkWriter<T> for BulkWriter<T> {
    #[inline]
    fn write(&mut self, record: T) -> Result<()> {
        let whole = self.encoded.len();
        (self.encode)(&record, &mut self.encoded).inspect_err(|_| self.encoded.truncate(whole))
    }

    fn poll_ready(&mut self) -> Result<bool> {
        let limits = self.limits;
        Ok(!limits.are_reached_by(&self.hand_over(false)?.waiting))
    }

    fn flush(&mut self) -> Result<()> {
        self.hand_over(false).map(drop)
    }

    fn poll_checkpoint(&mut self) -> Result<bool> {
        let queue = self.hand_over(true)?;
        Ok(queue.waiting.len() == 0 && !queue.is_sending)
    }

    fn poll_close(&mut self) -> Result<bool> {
        self.poll_checkpoint()
    }
}

/// It waits for a request that is under way, which could otherwise land on top of the next attempt's.
impl<T> Drop for BulkWriter<T> {
    fn drop(&mut self) {
        let mut queue = self.shared.queue.lock();
        queue.is_abandoned = true;
        self.shared.changed.notify_all();
        self.shared.changed.wait_while(&mut queue, |queue| queue.is_sending);
    }
}

struct Sender<S> {
    server: S,
    limits: Limits,
    shared: Arc<Shared>,
    waker: Waker,
    name: String,
    refused: SharedCounter,
    retries: SharedCounter,
    /// Milliseconds that the last request took.
    send_time: Arc<Mutex<Option<u64>>>,
}

impl<S: Server> Sender<S> {
    fn run(mut self) {
        let (shared, mut bulk) = (Arc::clone(&self.shared), Bulk::default());
        let mut queue = shared.queue.lock();
        while !queue.is_abandoned && queue.failure.is_none() {
            let Some(since) = queue.since else {
                shared.changed.wait(&mut queue);
                continue;
            };
            let left = self.limits.linger.saturating_sub(since.elapsed());
            if !(left.is_zero() || queue.is_urgent || self.limits.are_reached_by(&queue.waiting)) {
                shared.changed.wait_for(&mut queue, left);
                continue;
            }
            bulk.truncate(0);
            std::mem::swap(&mut bulk, &mut queue.waiting);
            (queue.since, queue.is_sending) = (None, true);
            self.waker.wake_by_ref();
            queue.failure =
                MutexGuard::unlocked(&mut queue, || Error::catch(|| self.send_all(&bulk)).err());
            queue.is_sending = false;
            shared.changed.notify_all();
            self.waker.wake_by_ref();
        }
    }

    fn send_all(&mut self, bulk: &Bulk) -> Result<()> {
        let mut from = 0;
        while from < bulk.len() && !self.shared.queue.lock().is_abandoned {
            let fits = |to: &usize| bulk.items(from..*to).len() <= self.limits.bytes;
            let to = (from + 2..=bulk.len().min(from.saturating_add(self.limits.items)))
                .take_while(fits)
                .last()
                .unwrap_or(from + 1);
            self.send_until_taken(bulk, from..to)?;
            from = to;
        }
        Ok(())
    }

    fn send_until_taken(&mut self, bulk: &Bulk, items: Range<usize>) -> Result<()> {
        let began = Instant::now();
        let (mut rest, mut tries) = (self.server.send(bulk, items, &self.refused)?, 0_u32);
        while let Some(Again(bulk, why)) = rest {
            tries += 1;
            self.retries.inc();
            if tries.is_power_of_two() && (tries > 1 || self.retries.count().is_power_of_two()) {
                tracing::warn!("{} will try again ({tries} in a row): {why}", self.name);
            }
            // Subtasks that were turned away together should not come back together.
            let wait = (BACKOFF.0 * (1 << (tries - 1).min(10)))
                .min(BACKOFF.1)
                .mul_f64(0.5 + fastrand::f64() / 2.0);
            let mut queue = self.shared.queue.lock();
            self.shared.changed.wait_while_for(&mut queue, |queue| !queue.is_abandoned, wait);
            if queue.is_abandoned {
                return Ok(());
            }
            drop(queue);
            rest = self.server.send(&bulk, 0..bulk.len(), &self.refused)?;
        }
        *self.send_time.lock() = Some(began.elapsed().as_millis() as u64);
        Ok(())
    }
}
