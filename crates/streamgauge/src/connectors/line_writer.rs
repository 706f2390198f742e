//! Writes records as lines, from a thread of its own.

use std::sync::Arc;
use std::task::Poll;

use streamgauge_metrics::Counter;

use super::SinkWriter;
use super::helper::{Helper, Mailbox};
use crate::chain::counter_with_rate;
use crate::{Result, RuntimeContext};

/// The writer takes no more while this many bytes wait for the thread.
const FULL: usize = 128 << 10;

/// Appends a record's text, without a line break.
pub(super) type Encode<T> = Arc<dyn Fn(&T, &mut Vec<u8>) -> Result<()> + Send + Sync>;

/// Where whole lines go.
pub(super) trait Destination: Send + 'static {
    fn write(&mut self, lines: &[u8]) -> Result<()>;

    /// Called at each checkpoint, and at the end.
    fn make_durable(&mut self) -> Result<()> {
        Ok(())
    }
}

/// There are two buffers: one fills while the thread writes the other.
pub struct LineWriter<T> {
    prefix: String,
    encode: Encode<T>,
    filling: Vec<u8>,
    spare: Option<Vec<u8>>,
    /// Whether the buffer should leave as soon as it can, full or not.
    due: bool,
    /// An empty buffer asks the thread to make its lines durable.
    helper: Helper<Vec<u8>, Vec<u8>>,
    /// How many buffers the thread has, and whether the last is an empty one.
    away: usize,
    is_saving: bool,
    ended: bool,
    bytes: Counter,
}

impl<T> LineWriter<T> {
    pub(super) fn new(
        ctx: &RuntimeContext,
        prefix: String,
        encode: Encode<T>,
        mut destination: impl Destination,
    ) -> Result<Self> {
        let helper = Helper::spawn(ctx, "write", move |mailbox: &Mailbox<Vec<u8>, _>| {
            while let Some(mut lines) = mailbox.receive() {
                if lines.is_empty() {
                    destination.make_durable()
                } else {
                    destination.write(&lines)
                }?;
                lines.clear();
                mailbox.send(lines);
            }
            destination.make_durable()
        })?;
        let bytes = counter_with_rate(&ctx.built_in(), "numBytesOut");
        ctx.built_in().counter_of("numBytesSend", &bytes);
        let (filling, spare) = (Vec::new(), Some(Vec::new()));
        Ok(Self {
            prefix,
            encode,
            filling,
            spare,
            due: false,
            helper,
            away: 0,
            is_saving: false,
            ended: false,
            bytes,
        })
    }

    fn hand_over(&mut self, fresh: Vec<u8>) {
        self.due = false;
        if !self.filling.is_empty() {
            self.bytes.inc_by(self.filling.len() as u64);
            self.helper.send(std::mem::replace(&mut self.filling, fresh));
            self.away += 1;
        }
    }

    fn exchange_buffers(&mut self) -> Result<()> {
        while let Poll::Ready(returned) = self.helper.poll()? {
            self.ended = returned.is_none();
            let Some(returned) = returned else { break };
            self.spare = Some(returned);
            self.away -= 1;
        }
        let wanted = self.filling.len() >= if self.due { 1 } else { FULL / 2 };
        if let Some(spare) = self.spare.take_if(|_| wanted) {
            self.hand_over(spare);
        }
        Ok(())
    }
}

impl<T: 'static> SinkWriter<T> for LineWriter<T> {
    #[inline]
    fn write(&mut self, record: T) -> Result<()> {
        let whole_lines = self.filling.len();
        self.filling.extend_from_slice(self.prefix.as_bytes());
        (self.encode)(&record, &mut self.filling)
            .inspect_err(|_| self.filling.truncate(whole_lines))?;
        self.filling.push(b'\n');
        Ok(())
    }

    fn poll_ready(&mut self) -> Result<bool> {
        self.exchange_buffers()?;
        Ok(self.filling.len() < FULL)
    }

    fn flush(&mut self) -> Result<()> {
        self.due = true;
        self.exchange_buffers()
    }

    fn poll_checkpoint(&mut self) -> Result<bool> {
        if !self.is_saving {
            self.hand_over(Vec::new());
            self.helper.send(Vec::new());
            self.away += 1;
        }
        self.exchange_buffers()?;
        self.is_saving = self.away > 0;
        Ok(!self.is_saving)
    }

    fn poll_close(&mut self) -> Result<bool> {
        self.hand_over(Vec::new());
        self.helper.hang_up();
        self.exchange_buffers()?;
        Ok(self.ended)
    }
}

/// What a job wrote before it failed still comes out.
impl<T> Drop for LineWriter<T> {
    fn drop(&mut self) {
        self.filling.truncate(memchr::memrchr(b'\n', &self.filling).map_or(0, |last| last + 1));
        self.hand_over(Vec::new());
        self.helper.join();
    }
}
