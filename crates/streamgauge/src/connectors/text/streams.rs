//! Text that arrives as time passes, and can be read only once.

use std::io::{self, ErrorKind, Read};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use super::Format;
use super::feed::{Feed, Opened};
use super::reader::TextReader;
use crate::connectors::Source;
use crate::{Error, Result, RuntimeContext};

/// A quiet connection is closed this long after its job has ended, at the latest.
const PATIENCE: Duration = Duration::from_millis(500);

fn deliver_all<F: Format>(
    feed: &mut Feed<'_, F::Decoder>,
    format: &F,
    name: &str,
    input: impl Read,
) -> Result<()> {
    let opened = Opened::new(format, None, Box::new(input));
    let delivered =
        opened.and_then(|opened| feed.deliver(name, opened.split_until(u64::MAX), (0, true)));
    delivered.map_err(|error| error.context(format!("cannot read {name}")))
}

/// Standard input, until it ends. It has one subtask.
pub struct StdinSource<F>(Arc<F>);

impl<F: Format> StdinSource<F> {
    /// Reads it in this format.
    pub fn new(format: F) -> Self {
        Self(Arc::new(format))
    }
}

impl<F: Format> Source for StdinSource<F> {
    type Reader = TextReader<F::Decoder>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<Self::Reader> {
        if ctx.has_checkpoints() && std::fs::metadata("/dev/stdin").is_ok_and(|it| it.is_file()) {
            return Err(Error::refusal(
                "standard input is a file, which a resumed job would read twice; use a FileSource",
            ));
        }
        let format = Arc::clone(&self.0);
        TextReader::new(ctx, None, move |feed| {
            deliver_all(feed, &*format, "standard input", io::stdin())
        })
    }

    fn name(&self) -> &str {
        "Standard Input"
    }
}

/// What a TCP server sends, until it closes the connection. It has one subtask.
pub struct SocketSource<F> {
    host: String,
    port: u16,
    format: Arc<F>,
}

impl<F: Format> SocketSource<F> {
    /// Connects when the job starts. The job fails if nothing listens there. If the connection is
    /// reset, the job [stops](crate::JobHandle::stop) first and then fails.
    pub fn new(host: &str, port: u16, format: F) -> Self {
        Self { host: host.into(), port, format: Arc::new(format) }
    }
}

impl<F: Format> Source for SocketSource<F> {
    type Reader = TextReader<F::Decoder>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<Self::Reader> {
        let (host, port, format) = (self.host.clone(), self.port, Arc::clone(&self.format));
        TextReader::new(ctx, None, move |feed| {
            let name = format!("{host}:{port}");
            let stream = TcpStream::connect((host, port))
                .map_err(|error| Error::from(error).context(format!("cannot connect to {name}")))?;
            stream.set_read_timeout(Some(PATIENCE))?;
            let mailbox = feed.mailbox;
            deliver_all(feed, &*format, &name, WhileWanted(stream, || !mailbox.is_abandoned()))
        })
    }

    fn name(&self) -> &str {
        "Socket Stream"
    }
}

/// Waits for data for as long as the closure says that it is wanted.
struct WhileWanted<F>(TcpStream, F);

impl<F: Fn() -> bool> Read for WhileWanted<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let timed_out =
            |error: &io::Error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
        loop {
            match self.0.read(buffer) {
                Err(error) if timed_out(&error) && self.1() => {}
                read => return read,
            }
        }
    }
}
