//! A sink for Redis, which sends its commands in pipelines.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use redis::{Client, Connection, ErrorKind, IntoConnectionInfo, RedisResult, Value};
use streamgauge_metrics::SharedCounter;

use super::Sink;
use super::bulk::{Again, Bulk, BulkWriter, Encode, Limits, Server};
use crate::{Error, Result, RuntimeContext};

pub(crate) const KEYS: [&str; 2] = ["redis.username", "redis.password"];
const LIMITS: Limits = Limits { items: 5000, bytes: 1 << 20, linger: Duration::ZERO };
const TIMEOUT: Duration = Duration::from_secs(30);
/// The errors of a server that is starting, busy, full, or no longer the primary.
const PASSING: [&str; 9] = [
    "LOADING",
    "BUSY",
    "OOM",
    "READONLY",
    "MASTERDOWN",
    "TRYAGAIN",
    "CLUSTERDOWN",
    "NOREPLICAS",
    "MISCONF",
];

/// The same where the code is `ERR`, or where the client drops it, as it does on choosing a database.
const PASSING_WORDS: [&str; 2] = ["max number of clients", "Redis is busy"];

/// These change the connection, which may be lost and made anew between any two commands.
const STATEFUL: [&str; 9] =
    ["MULTI", "EXEC", "WATCH", "SELECT", "AUTH", "HELLO", "CLIENT", "SUBSCRIBE", "MONITOR"];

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
        let command = words.into_iter().fold(redis::Cmd::new(), |mut command, word| {
            if command.args_iter().len() == 0 {
                let is_it = |name: &&str| name.as_bytes().eq_ignore_ascii_case(word.as_ref());
                self.stateful = self.stateful.or(STATEFUL.into_iter().find(is_it));
            }
            command.arg(word.as_ref());
            command
        });
        if command.args_iter().len() > 0 {
            command.write_packed_command(&mut self.bulk.bytes);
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
        let info = self.url.as_str().into_connection_info().map_err(|error| {
            Error::refusal(format_args!("the URL of Redis cannot be used: {error}"))
        })?;
        let login = ctx
            .config()
            .get(KEYS[0])
            .into_iter()
            .fold(info.redis_settings().clone(), |login, name| login.set_username(name));
        let login = ctx
            .config()
            .get(KEYS[1])
            .into_iter()
            .fold(login, |login, password| login.set_password(password));
        let server =
            Redis { client: Client::open(info.set_redis_settings(login))?, connection: None };
        BulkWriter::new(ctx, Arc::clone(&self.encode), LIMITS, server)
    }

    fn name(&self) -> &str {
        "Redis"
    }
}

struct Redis {
    client: Client,
    connection: Option<Connection>,
}

impl Redis {
    fn connect(&self) -> RedisResult<Connection> {
        let mut connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        // Without a login, a long command makes the server hang up, which would pass for an outage.
        match redis::cmd("PING").exec(&mut connection) {
            Err(error) if error.code() != Some("NOPERM") => Err(error),
            _ => Ok(connection),
        }
    }

    /// Moves the start of `items` past those that succeed.
    fn pipeline(&mut self, bulk: &Bulk, items: &mut Range<usize>) -> RedisResult<()> {
        // After an error it is dropped, with the replies that are still on their way.
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        connection.send_packed_command(bulk.items(items.clone()))?;
        while items.start < items.end {
            if let Value::ServerError(error) = connection.recv_response()? {
                return Err(error.into());
            }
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
        let Err(error) = self.pipeline(bulk, &mut items) else { return Ok(None) };
        let address = self.client.get_connection_info().addr();
        if matches!(error.kind(), ErrorKind::Io | ErrorKind::Parse)
            || error.code().is_some_and(|code| PASSING.contains(&code))
            || error
                .detail()
                .is_some_and(|detail| PASSING_WORDS.iter().any(|words| detail.contains(words)))
        {
            return Ok(Again::all(bulk, items, format_args!("Redis at {address}: {error}")));
        }
        refused.inc();
        Err(format!("Redis at {address} refused: {error}").into())
    }
}
