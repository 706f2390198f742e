//! The head of a chain that other tasks feed.

use std::any::Any;
use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use timely::communication::{Pull, Push};

use super::Edge;
use super::alignment::Alignment;
use super::credit::{Amount, Credit, Windows};
use super::input_time::InputTime;
use super::packet::{Message, Packet};
use crate::chain::{AnyLink, Control, Element, Flow, Run, Turn};
use crate::plan::Feed;
use crate::runtime::metrics::Received;
use crate::runtime::task::Subtask;
use crate::{Result, Timestamp};

/// In nanoseconds.
const SMALL_CREDIT_DELAY: u64 = 2_000_000;

/// The receiving end of one edge, whose type of record is forgotten.
pub(crate) struct Inlet {
    pull: Box<dyn FnMut() -> Option<(usize, Content)>>,
    /// A way back to each sender.
    credit: Vec<Box<dyn Push<Message<Credit>>>>,
    /// Whether each is in another process.
    is_remote: Vec<bool>,
    /// The senders' index for the channel to this subtask.
    known_as: usize,
    feed: Arc<Feed>,
    has_watermarks: bool,
}

enum Content {
    Batch(Box<dyn Any>, Amount),
    Control(Control),
    /// It moves on while it waits, for as long as nothing else follows it on its channel.
    Watermark(Rc<Cell<Timestamp>>),
}

impl Inlet {
    pub(super) fn new<T: 'static>(
        edge: &Edge<'_>,
        subtask: &Subtask,
        mut packets: Box<dyn Pull<Message<Packet<T>>>>,
        credit: Vec<Box<dyn Push<Message<Credit>>>>,
    ) -> Self {
        let offsets =
            Vec::from_iter(edge.peers(&edge.to, &edge.from).map(|from| edge.offset_to(from)));
        let is_remote = offsets.iter().map(Option::is_some).collect();
        let clock = edge.deployment.job.clocks.monotonic.clone();
        let pull = Box::new(move || {
            let Packet { channel, bytes, mut element } = packets.recv()?.content;
            if let Some(offset) = &offsets[channel] {
                element.convert_clock(|time| offset.to_own(time, clock.now()));
            }
            let content = match element {
                Element::Control(control) => Content::Control(control),
                Element::Batch(batch) => {
                    let amount = Amount { records: batch.len() as u64, bytes };
                    Content::Batch(Box::new(batch), amount)
                }
            };
            Some((channel, content))
        });
        let (known_as, feed) = (edge.channel_of(subtask), Arc::clone(edge.feed));
        Self { pull, credit, is_remote, known_as, feed, has_watermarks: edge.has_watermarks }
    }
}

/// Hands the chain one packet at a time, in order of arrival, and merges its senders' watermarks.
///
/// It never prefers one input to another, so a diamond in the job cannot deadlock.
pub(crate) struct Gate {
    chain: AnyLink,
    inlets: Vec<Inlet>,
    /// The inlet of each channel, and its sender there.
    channels: Vec<(usize, usize)>,
    queue: VecDeque<(usize, Content)>,
    queued: Amount,
    /// Of each channel, if that is the last of it in the queue.
    last_watermarks: Vec<Weak<Cell<Timestamp>>>,
    /// The batch in the chain: its channel, its size, and the service time when it went in.
    in_chain: Option<(usize, Amount, u64)>,
    time: InputTime,
    alignment: Alignment<(usize, Content)>,
    open_channels: usize,
    windows: Windows,
    credit_due: Option<u64>,
    received: Received,
    turn: Rc<Turn>,
}

impl Gate {
    pub(in crate::runtime) fn new(inlets: Vec<Inlet>, chain: AnyLink, subtask: &Subtask) -> Self {
        let senders = Vec::from_iter(inlets.iter().map(|inlet| inlet.credit.len()));
        let channels = senders.iter().enumerate();
        let channels: Vec<_> =
            channels.flat_map(|(inlet, &count)| (0..count).map(move |at| (inlet, at))).collect();
        let timed = inlets.iter().map(|inlet| inlet.has_watermarks);
        Self {
            chain,
            queue: VecDeque::new(),
            queued: Amount::default(),
            last_watermarks: channels.iter().map(|_| Weak::new()).collect(),
            in_chain: None,
            time: InputTime::new(senders.into_iter().zip(timed), subtask.metrics.group()),
            alignment: Alignment::new(
                &subtask.deployment.job,
                channels.len(),
                subtask.metrics.group(),
            ),
            open_channels: channels.len(),
            windows: Windows::new(channels.len()),
            credit_due: None,
            received: subtask.metrics.input(),
            turn: Rc::clone(&subtask.turn),
            inlets,
            channels,
        }
    }

    fn receive(&mut self) {
        let mut first_channel = 0;
        for inlet in &mut self.inlets {
            while let Some((sender, content)) = (inlet.pull)() {
                let channel = first_channel + sender;
                let last = std::mem::take(&mut self.last_watermarks[channel]).upgrade();
                if let Content::Control(Control::Watermark(time)) = content {
                    let waiting = last.unwrap_or_else(|| {
                        let waiting = Rc::new(Cell::new(time));
                        self.queue.push_back((channel, Content::Watermark(Rc::clone(&waiting))));
                        waiting
                    });
                    waiting.set(time);
                    self.last_watermarks[channel] = Rc::downgrade(&waiting);
                    continue;
                }
                if let Content::Batch(_, amount) = content {
                    self.queued += amount;
                }
                self.queue.push_back((channel, content));
            }
            first_channel += inlet.credit.len();
        }
    }

    fn return_credit(&mut self, channel: usize) {
        let (inlet, sender) = self.channels[channel];
        let Inlet { credit: ways_back, known_as, .. } = &mut self.inlets[inlet];
        if let Some(credit) = self.windows.settle(channel, *known_as) {
            ways_back[sender].send(Message::new(credit));
            ways_back[sender].done();
        }
    }

    /// Credit that is worth a sender's while has gone back already. The rest is gathered for a
    /// moment, or a trickle of records would wake each sender twice.
    fn return_small_credit(&mut self) {
        if !self.windows.owes_credit() {
            self.credit_due = None;
            return;
        }
        let now = self.turn.now();
        let due = *self.credit_due.get_or_insert(now + SMALL_CREDIT_DELAY);
        if due > now {
            return self.turn.wake_after(Duration::from_nanos(due - now));
        }
        self.credit_due = None;
        (0..self.channels.len()).for_each(|channel| self.return_credit(channel));
    }

    fn admit_batch(&mut self, channel: usize, batch: Box<dyn Any>, amount: Amount) {
        self.queued = self.queued - amount;
        let (inlet, sender) = self.channels[channel];
        self.received.count(amount.records, amount.bytes, self.inlets[inlet].is_remote[sender]);
        self.in_chain = Some((channel, amount, self.turn.service_time()));
        self.time.note_records(channel);
        (self.inlets[inlet].feed)(batch, &mut self.chain);
    }

    fn admit_control(&mut self, channel: usize, control: Control) {
        if control == Control::End {
            self.open_channels -= 1;
        }
        match control {
            Control::End if self.open_channels == 0 => {
                self.time.before_end().inspect(|&limit| self.chain.push_control(limit));
                self.turn.end_input();
            }
            Control::CutShort(until) => {
                return self.chain.push_control(self.time.cut_short(channel, until));
            }
            Control::End | Control::Watermark(_) | Control::Idle => {
                return self.time.note(channel, control, |merged| self.chain.push_control(merged));
            }
            Control::Barrier(barrier) => {
                return self.alignment.note(channel, barrier, self.turn.now(), &mut self.queue);
            }
            Control::Marker(_) => self.windows.handled_marker(channel),
            _ => {}
        }
        self.chain.push_control(control);
    }
}

impl Run for Gate {
    fn run(&mut self) -> Result<Flow> {
        loop {
            let flow = self.chain.run()?;
            if flow != Flow::Drained {
                return Ok(flow);
            }
            if let Some((channel, amount, began)) = self.in_chain.take()
                && self.windows.handled(channel, amount, self.turn.service_time() - began)
            {
                self.return_credit(channel);
            }
            self.receive();
            if let Some(barrier) =
                self.alignment.settle(self.open_channels, self.turn.now(), &mut self.queue)
            {
                self.chain.push_control(Control::Barrier(barrier));
                continue;
            }
            let Some(next) = self.queue.pop_front() else { return Ok(Flow::Drained) };
            match self.alignment.admit(next.0, next) {
                Some((channel, Content::Batch(batch, amount))) => {
                    self.admit_batch(channel, batch, amount)
                }
                Some((channel, Content::Control(control))) => self.admit_control(channel, control),
                Some((channel, Content::Watermark(time))) => {
                    self.admit_control(channel, Control::Watermark(time.get()))
                }
                None => {}
            }
        }
    }

    fn end_turn(&mut self) -> Result<()> {
        self.return_small_credit();
        self.receive();
        let taken = self.queued.records + self.in_chain.map_or(0, |(_, amount, _)| amount.records);
        let usage = (taken as f64 / self.windows.total() as f64).min(1.0);
        self.received.level.set(self.queue.len() as u64, self.queued.bytes, usage);
        self.chain.end_turn()
    }
}
