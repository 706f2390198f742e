//! The sending end of the channel to one receiver.

use std::sync::Arc;

use timely::communication::Push;

use super::backlog::{Backlog, Codec, Waiting};
use super::credit::{Allowance, Amount};
use super::packet::{Message, Packet};
use crate::chain::{Batch, Control, Element, FULL_BATCH, Origin, TaskTimes, Turn};
use crate::cluster::Offset;
use crate::runtime::metrics::Sent;
use crate::{Result, Timestamp};

/// A batch leaves before the end of the turn once it has this many records. That is a little under
/// half of a full one, so that both halves of one usually go at once.
const ENOUGH: usize = FULL_BATCH * 7 / 16;
/// One record in so many is serialised, to no buffer, to estimate the size of a batch.
const SAMPLE_EVERY: usize = 256;

pub(super) struct Channel<T> {
    /// The records that have been routed here since the last batch was sealed.
    pub(super) open: Batch<T>,
    /// A watermark that is due, and follows the open batch.
    pub(super) watermark: Option<Timestamp>,
    pub(super) allowance: Allowance,
    pub(super) backlog: Backlog<T>,
    /// The receiver's index for this channel.
    known_as: usize,
    size_of: fn(&T) -> usize,
    sampled: usize,
    packets: Box<dyn Push<Message<Packet<T>>>>,
    receiver: Receiver,
}

pub(super) enum Receiver {
    Here(Arc<TaskTimes>),
    Elsewhere(Arc<Offset>),
}

impl<T> Channel<T> {
    pub(super) fn new(
        packets: Box<dyn Push<Message<Packet<T>>>>,
        receiver: Receiver,
        known_as: usize,
        allowance: Allowance,
        backlog: Backlog<T>,
        codec: Option<Codec<T>>,
    ) -> Self {
        Self {
            open: Batch::empty(Origin::default()),
            watermark: None,
            allowance,
            backlog,
            known_as,
            size_of: codec.map_or(size_of_val, |codec| codec.size),
            sampled: 0,
            packets,
            receiver,
        }
    }

    pub(super) fn has_enough(&self) -> bool {
        self.open.len() >= ENOUGH.min(self.allowance.packet_limit())
    }

    /// Queues the open batch and the watermark that is due.
    pub(super) fn seal(&mut self, turn: &Turn) -> Result<()> {
        if !self.open.records.is_empty() {
            let batch = std::mem::replace(&mut self.open, Batch::empty(Origin::default()));
            // The sample moves on, or it would keep in step with a pattern in the records.
            self.sampled = self.sampled.wrapping_add(1);
            let first = self.sampled % batch.len().min(SAMPLE_EVERY);
            let sample = batch.records[first..].iter().step_by(SAMPLE_EVERY);
            let record_size =
                (sample.clone().map(self.size_of).sum::<usize>() / sample.len()) as u64;
            let waiting = Waiting { element: Element::Batch(batch), record_size };
            self.backlog.push(waiting, turn.is_forced())?;
        }
        self.watermark.take().map_or(Ok(()), |time| self.queue(Control::Watermark(time)))
    }

    pub(super) fn queue(&mut self, control: Control) -> Result<()> {
        self.backlog.push(Waiting { element: Element::Control(control), record_size: 0 }, false)
    }

    /// Sends as much of the backlog as credit allows. Control needs none.
    pub(super) fn send(&mut self, turn: &Turn, sent: &Sent) -> Result<()> {
        let mut pushed = false;
        while let Some(Waiting { mut element, record_size }) = self.backlog.pop()? {
            let mut amount = Amount::default();
            if let Element::Batch(batch) = &mut element {
                let Some(allowed) = self.allowance.spend(batch.len(), record_size) else {
                    self.backlog.put_back(Waiting { element, record_size });
                    break;
                };
                amount = allowed;
                if (amount.records as usize) < batch.len() {
                    let front = Element::Batch(batch.split_front(amount.records as usize));
                    let element = std::mem::replace(&mut element, front);
                    self.backlog.put_back(Waiting { element, record_size });
                }
                sent.count(amount.records, amount.bytes);
                turn.times.unblocked();
            }
            match &self.receiver {
                Receiver::Here(times) => times.mark_ready(turn.now()),
                Receiver::Elsewhere(offset) => {
                    element.convert_clock(|time| offset.to_leaders(time))
                }
            }
            let packet = Packet { channel: self.known_as, bytes: amount.bytes, element };
            self.packets.send(Message::new(packet));
            pushed = true;
        }
        if pushed {
            self.packets.done();
        }
        Ok(())
    }
}
