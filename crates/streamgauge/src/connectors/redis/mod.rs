//! A sink for Redis, which sends its commands in pipelines.

mod connection;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use streamgauge_metrics::SharedCounter;

use self::connection::{Connection, Fault, Target, encode};
use super::Sink;
use super::bulk::{Again, Bulk, BulkWriter, Encode, Limits, Server};
use crate::{Error, Result, RuntimeContext};

pub(crate) const KEYS: [&str; 2] = ["redis.username", "redis.password"];
const LIMITS: Limits = Limits { items: 5000, bytes: 1 << 20, linger: Duration::ZERO };
/// How the errors begin of a server that is starting, busy, full, or no longer the primary.
const PASSING: [&str; 10] = [
    "ERR max number of clients",
    "LOADING",
    "BUSY ",
    "OOM",
    "READONLY",
    "MASTERDOWN",
    "TRYAGAIN",
    "CLUSTERDOWN",
    "NOREPLICAS",
    "MISCONF",
];

/// These change the connection, which may be lost and made anew between any two commands.
const STATEFUL: [&str; 16] = [
    "MULTI",
    "EXEC",
    "WATCH",
    "SELECT",
    "AUTH",
    "HELLO",
    "CLIENT",
    "RESET",
    "QUIT",
    "MONITOR",
    "SUBSCRIBE",
    "PSUBSCRIBE",
    "SSUBSCRIBE",
    "UNSUBSCRIBE",
    "PUNSUBSCRIBE",
    "SUNSUBSCRIBE",
];

/// Sends commands for each record, in order and at least once.
///
/// After a lost connection it sends again those that were not answered, for as long as that takes,
/// while the job is backpressured. A checkpoint waits until all before it have been answered. So
/// prefer commands that can be repeated, such as `SET` and `HSET`, to `INCR` and `RPUSH`.
pub struct RedisSink<T> {
    url: String,
    encode: Encode<T>,
}

/// Takes the commands of one record.
pub struct RedisCommands<'a> {
    bulk: &'a mut Bulk,
    stateful: Option<&'static str>,
}

impl RedisCommands<'_> {
    /// Adds one that has one reply, such as `["HSET", key, "total", "7"]`. Each word is sent as it is.
    pub fn add(&mut self, words: impl IntoIterator<Item: AsRef<[u8]>>) {
        let mut words = words.into_iter().peekable();
        let is_it = |name: &&str| {
            words.peek().is_some_and(|first| name.as_bytes().eq_ignore_ascii_case(first.as_ref()))
        };
        self.stateful = self.stateful.or(STATEFUL.into_iter().find(is_it));
        if encode(words, &mut self.bulk.bytes) {
            self.bulk.end_item();
        }
    }
}

impl<T> RedisSink<T> {
    /// Takes a URL such as `redis://localhost:6379/0`. A login may be in it, or in the settings
    /// `redis.username` and `redis.password`.
    pub fn new(
        url: &str,
        commands: impl Fn(&T, &mut RedisCommands<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let encode = move |record: &T, bulk: &mut Bulk| {
            let mut added = RedisCommands { bulk, stateful: None };
            commands(record, &mut added)?;
            added.stateful.map_or(Ok(()), |name| {
                Err(format!("{name} would not outlast a lost connection; use EVAL for a transaction, and the URL for a database").into())
            })
        };
        Self { url: url.into(), encode: Arc::new(encode) }
    }
}

impl<T: 'static> Sink<T> for RedisSink<T> {
    type Writer = BulkWriter<T>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<BulkWriter<T>> {
        let unusable = || Error::refusal("the URL of Redis must be like redis://localhost:6379/0");
        let mut target = Target::parse(&self.url).ok_or_else(unusable)?;
        let [username, password] = KEYS.map(|key| ctx.config().get(key).map(String::from));
        (target.username, target.password) =
            (username.or(target.username), password.or(target.password));
        let server = Redis { target, connection: None };
        BulkWriter::new(ctx, Arc::clone(&self.encode), LIMITS, server)
    }

    fn name(&self) -> &str {
        "Redis"
    }
}

struct Redis {
    target: Target,
    connection: Option<Connection>,
}

impl Redis {
    /// Moves the start of `items` past those that succeed.
    fn pipeline(&mut self, bulk: &Bulk, items: &mut Range<usize>) -> Result<(), Fault> {
        // After an error it is dropped, with the replies that are still on their way.
        let mut connection =
            self.connection.take().map_or_else(|| Connection::open(&self.target), Ok)?;
        connection.send(bulk.items(items.clone()))?;
        while items.start < items.end {
            connection.await_reply()?;
            items.start += 1;
        }
        self.connection = Some(connection);
        Ok(())
    }
}

impl Server for Redis {
    fn send(
        &mut self,
        bulk: &Bulk,
        mut items: Range<usize>,
        refused: &SharedCounter,
    ) -> Result<Option<Again>> {
        let why = match self.pipeline(bulk, &mut items) {
            Ok(()) => return Ok(None),
            Err(Fault::Unreachable(error)) => error.to_string(),
            Err(Fault::Refused(words)) if PASSING.iter().any(|start| words.starts_with(start)) => {
                words
            }
            Err(Fault::Refused(words)) => {
                refused.inc();
                return Err(format!("Redis at {} refused: {words}", self.target.server).into());
            }
        };
        Ok(Again::all(bulk, items, format_args!("Redis at {}: {why}", self.target.server)))
    }
}
