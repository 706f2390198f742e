//! The end of a chain that feeds another task.

use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;

use timely::communication::{Pull, Push};

use super::Edge;
use super::backlog::{Backlog, Codec};
use super::channel::{Channel, Receiver};
use super::credit::{Allowance, Credit};
use super::packet::{Message, Packet};
use crate::chain::{Batch, Control, Element, Flow, Fork, Link, Origin, Run, Turn};
use crate::runtime::metrics::{QueueLevel, Sent};
use crate::runtime::task::Subtask;
use crate::state::subtask_of_group;
use crate::{Result, Timestamp};

/// Batches whose ages differ by no more than this many nanoseconds are gathered into one.
const GATHERED_WITHIN: u64 = 2_000_000;
const FREE_CUTS: usize = 16;
const FAIR_PACKET: usize = 64;

/// Appends the key group of each record, given the number of groups.
type KeyGroups<T> = dyn Fn(&[T], u16, &mut Vec<u16>) -> Result<()> + Send + Sync;

pub(super) enum Route<T> {
    InTurn,
    ByKey(Arc<KeyGroups<T>>),
    ToAll(Fork<T>),
}

impl<T> Clone for Route<T> {
    fn clone(&self) -> Self {
        match self {
            Self::InTurn => Self::InTurn,
            Self::ByKey(groups) => Self::ByKey(Arc::clone(groups)),
            Self::ToAll(fork) => Self::ToAll(*fork),
        }
    }
}

/// Gathers small batches into larger ones, until the end of the turn at the latest. A gathered batch
/// has the origin of its first.
///
/// So that watermarks do not cut them up, a watermark waits for the open batches while the records
/// that come after it are also later than it. No record can tell the difference by being late.
pub(super) struct Writer<T> {
    pushed: Vec<Element<T>>,
    route: Route<T>,
    channel_of_group: Vec<u16>,
    next_in_turn: usize,
    next_for_marker: usize,
    /// The channel of each record of the batch at hand.
    targets: Vec<u16>,
    channels: Vec<Channel<T>>,
    /// Whether splits are still apart on the other side.
    keeps_splits: bool,
    /// Whether the open batches have event times.
    timed: bool,
    /// About that of the open batches.
    origin: Origin,
    /// How often they have been sealed in this turn for their ages.
    cuts: usize,
    /// The latest watermark, if some channel may still hold it.
    held_watermark: Option<Timestamp>,
    credit: Box<dyn Pull<Message<Credit>>>,
    sent: Sent,
    level: Arc<QueueLevel>,
    turn: Rc<Turn>,
}

impl<T> Writer<T> {
    pub(super) fn new(
        edge: &Edge<'_>,
        subtask: &Subtask,
        route: Route<T>,
        codec: Option<Codec<T>>,
        packets: Vec<Box<dyn Push<Message<Packet<T>>>>>,
        credit: Box<dyn Pull<Message<Credit>>>,
    ) -> Self {
        let (receivers, key_groups) =
            (edge.peers(&edge.from, &edge.to), edge.deployment.job.settings.key_groups);
        let channels = packets.into_iter().zip(receivers.clone()).map(|(packets, to)| {
            let here = || Receiver::Here(Arc::clone(&edge.to.times[to]));
            let receiver = edge.offset_to(to).map_or_else(here, Receiver::Elsewhere);
            let (allowance, backlog) =
                (Allowance::new(edge.senders()), Backlog::new(codec, receivers.len()));
            let known_as = edge.channel_of(subtask);
            Channel::new(packets, receiver, known_as, allowance, backlog, codec)
        });
        let owner = |group| subtask_of_group(group, key_groups, receivers.len()) as u16;
        let (sent, level) = subtask.metrics.output(edge.target_id);
        Self {
            pushed: Vec::new(),
            route,
            channel_of_group: (0..key_groups).map(owner).collect(),
            next_in_turn: subtask.index % receivers.len(),
            next_for_marker: subtask.index,
            targets: Vec::new(),
            channels: channels.collect(),
            keeps_splits: edge.keeps_splits,
            timed: false,
            origin: Origin::default(),
            cuts: 0,
            held_watermark: None,
            credit,
            sent,
            level,
            turn: Rc::clone(&subtask.turn),
        }
    }

    fn seal_all(&mut self) -> Result<()> {
        self.held_watermark = None;
        self.channels.iter_mut().try_for_each(|channel| channel.seal(&self.turn))
    }

    fn accept_control(&mut self, control: Control) -> Result<()> {
        match control {
            Control::Watermark(time) => {
                self.held_watermark = Some(time);
                self.channels.iter_mut().for_each(|channel| channel.watermark = Some(time));
                Ok(())
            }
            Control::Marker(_) => {
                self.next_for_marker = (self.next_for_marker + 1) % self.channels.len();
                let channel = &mut self.channels[self.next_for_marker];
                if !channel.allowance.spend_on_marker() {
                    return Ok(());
                }
                channel.seal(&self.turn)?;
                channel.queue(control)
            }
            Control::SplitOpened(_) | Control::SplitClosed(_) if !self.keeps_splits => Ok(()),
            _ => {
                self.seal_all()?;
                self.channels.iter_mut().try_for_each(|channel| channel.queue(control))
            }
        }
    }

    fn accept_batch(&mut self, mut batch: Batch<T>) -> Result<()> {
        if !self.keeps_splits {
            batch.origin.split = 0;
        }
        let timed = !batch.times.is_empty();
        let behind = |held| batch.times.iter().fold(!timed, |any, &time| any | (time <= held));
        if std::mem::replace(&mut self.timed, timed) != timed
            || self.held_watermark.is_some_and(behind)
            || self.origin.split != batch.origin.split
            || self.is_worth_a_cut(batch.origin)
        {
            self.origin = batch.origin;
            self.seal_all()?;
        }
        self.route(batch)?;
        let mut full = self.channels.iter_mut().filter(|channel| channel.has_enough());
        full.try_for_each(|channel| channel.seal(&self.turn))
    }

    /// After a few in one turn, a cut must leave packets of a fair size, as in
    /// a collector.
    fn is_worth_a_cut(&mut self, origin: Origin) -> bool {
        let gathered = || self.channels.iter().map(|channel| channel.open.len()).sum::<usize>();
        let is_worth = !self.origin.resembles(origin, self.turn.now(), GATHERED_WITHIN)
            && (self.cuts < FREE_CUTS
                || !(1..FAIR_PACKET * self.channels.len()).contains(&gathered()));
        self.cuts += usize::from(is_worth);
        is_worth
    }

    fn route(&mut self, batch: Batch<T>) -> Result<()> {
        let Self { targets, channel_of_group, channels, .. } = self;
        targets.clear();
        match (&self.route, &mut channels[..]) {
            (_, [only]) => only.open.append(batch),
            (Route::ToAll(fork), all) => all.iter_mut().for_each(|to| to.open.append(fork(&batch))),
            (Route::InTurn, all) => {
                let in_turn = (0..all.len() as u16).cycle().skip(self.next_in_turn);
                targets.extend(in_turn.take(batch.len()));
                self.next_in_turn = (self.next_in_turn + batch.len()) % all.len();
                self.scatter(batch);
            }
            (Route::ByKey(groups), _) => {
                groups(&batch.records, channel_of_group.len() as u16, targets)?;
                targets.iter_mut().for_each(|group| *group = channel_of_group[usize::from(*group)]);
                self.scatter(batch);
            }
        }
        Ok(())
    }

    fn scatter(&mut self, batch: Batch<T>) {
        let Self { channels, targets, .. } = self;
        let share = batch.len() / channels.len();
        let room = share + share / 8 + 1;
        for Channel { open, .. } in channels.iter_mut() {
            if open.records.is_empty() {
                open.origin = batch.origin;
            }
            open.records.reserve(room);
            open.times.reserve(room.min(batch.times.len()));
        }
        // With `zip` or `push`, each record takes a slow way over the stack; see `Collector::collect`.
        batch.records.into_iter().enumerate().for_each(|(index, record)| {
            let record = std::iter::once(ManuallyDrop::new(record));
            let open = &mut channels[usize::from(targets[index])].open;
            open.records.extend(record.map(ManuallyDrop::into_inner));
        });
        for (&time, &target) in batch.times.iter().zip(targets.iter()) {
            channels[usize::from(target)].open.times.push(time);
        }
    }

    fn send(&mut self) -> Result<Flow> {
        while let Some(Message { content: credit, .. }) = self.credit.recv() {
            self.channels[credit.channel].allowance.receive(credit);
        }
        let mut flow = Flow::Drained;
        for channel in self.channels.iter_mut().filter(|channel| !channel.backlog.is_empty()) {
            channel.send(&self.turn, &self.sent)?;
            if !channel.backlog.is_empty() {
                flow = Flow::Blocked;
            }
        }
        Ok(flow)
    }
}

impl<T> Link<T> for Writer<T> {
    fn push(&mut self, element: Element<T>) {
        self.pushed.push(element);
    }
}

impl<T> Run for Writer<T> {
    fn run(&mut self) -> Result<Flow> {
        let mut pushed = std::mem::take(&mut self.pushed);
        pushed.drain(..).try_for_each(|element| match element {
            Element::Batch(batch) => self.accept_batch(batch),
            Element::Control(control) => self.accept_control(control),
        })?;
        self.pushed = pushed;
        let flow = self.send()?;
        // The operator that emitted the records pays for routing them.
        self.turn.tick();
        Ok(flow)
    }

    fn end_turn(&mut self) -> Result<()> {
        self.cuts = 0;
        self.seal_all()?;
        self.send()?;
        let levels = self.channels.iter().map(|channel| channel.backlog.level());
        let (elements, bytes) =
            levels.fold((0, 0), |sum, level| (sum.0 + level.0, sum.1 + level.1));
        let usages = self.channels.iter().map(|channel| channel.allowance.usage());
        self.level.set(elements, bytes, usages.fold(0.0, f64::max));
        Ok(())
    }
}
