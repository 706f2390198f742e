//! Iterators as sources.

use std::task::Poll;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::helper::{Helper, Mailbox};
use super::{Source, SourceOutput, SourceReader, SourceStatus};
use crate::chain::FULL_BATCH;
use crate::{Data, Error, OperatorState, Result, RuntimeContext};

const NAME: &str = "Collection Source";

/// How far one of a source's iterators has come. They stay as many as at the job's first start.
#[derive(Serialize, Deserialize)]
struct Share {
    index: usize,
    of: usize,
    taken: usize,
}

/// It takes from its iterators in turn. Each is a split, and is dropped when it has run out.
pub(crate) struct IterReader<I> {
    shares: OperatorState<Share>,
    iterators: Vec<I>,
    next: usize,
    has_begun: bool,
}

impl<I: Iterator> IterReader<I> {
    /// After a restore, the items that were taken before are made again and passed over.
    fn open(ctx: &RuntimeContext, make: impl Fn(usize, usize) -> I) -> Result<Self> {
        let shares = ctx.operator_state("positions")?;
        if !shares.is_restored() {
            shares.items().push(Share { index: ctx.subtask, of: ctx.parallelism, taken: 0 });
        }
        let resume = |&Share { index, of, taken }: &Share| {
            let mut items = make(index, of);
            match taken.checked_sub(1).map(|last| items.nth(last)) {
                Some(None) => Err(Error::refusal(format_args!(
                    "the iterator no longer has the {taken} items that were read from it"
                ))),
                _ => Ok(items),
            }
        };
        let iterators = shares.items().iter().map(resume).collect::<Result<_>>()?;
        Ok(Self { shares, iterators, next: 0, has_begun: false })
    }
}

impl<I: Iterator<Item: Data> + 'static> SourceReader for IterReader<I> {
    type Out = I::Item;

    fn read(&mut self, out: &mut SourceOutput<'_, I::Item>) -> Result<SourceStatus> {
        let mut shares = self.shares.items();
        if !std::mem::replace(&mut self.has_begun, true) {
            shares.iter().for_each(|share| out.open_split(share.index as u32));
        }
        let Some(at) = self.next.checked_rem(shares.len()) else { return Ok(SourceStatus::End) };
        let (split, room) = (shares[at].index as u32, out.room());
        out.switch_to_split(split);
        let ran_out = out.fill_from(&mut self.iterators[at]);
        (shares[at].taken, self.next) = (shares[at].taken + room - out.room(), at + 1);
        if ran_out {
            shares.remove(at);
            self.iterators.remove(at);
        }
        let left = self
            .iterators
            .iter()
            .map(|items| Some(items.size_hint()).filter(|&(least, most)| Some(least) == most));
        left.map(|left| Some(left?.0 as u64))
            .try_fold(0_u64, |all, left| all.checked_add(left?))
            .inspect(|&left| out.set_pending_records(left));
        if ran_out && !shares.is_empty() {
            out.close_split(split);
        }
        Ok(if shares.is_empty() { SourceStatus::End } else { SourceStatus::More })
    }
}

/// The lock only makes the items `Sync`.
pub(crate) struct SerialIter<I>(Mutex<I>);

impl<I> SerialIter<I> {
    pub(crate) fn new(items: I) -> Self {
        Self(Mutex::new(items))
    }
}

impl<I: IntoIterator<Item: Data> + Clone + Send + 'static> Source for SerialIter<I> {
    type Reader = IterReader<I::IntoIter>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<Self::Reader> {
        IterReader::open(ctx, |_, _| self.0.lock().clone().into_iter())
    }

    fn name(&self) -> &str {
        NAME
    }
}

pub(crate) struct ParallelIter<F>(pub(crate) F);

impl<I, F> Source for ParallelIter<F>
where
    I: IntoIterator<Item: Data> + 'static,
    F: Fn(usize, usize) -> I + Send + Sync + 'static,
{
    type Reader = IterReader<I::IntoIter>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<Self::Reader> {
        IterReader::open(ctx, |index, of| self.0(index, of).into_iter())
    }

    fn name(&self) -> &str {
        NAME
    }

    fn is_parallel(&self) -> bool {
        true
    }
}

pub(crate) struct BlockingIter<I>(Mutex<Option<I>>);

impl<I> BlockingIter<I> {
    pub(crate) fn new(items: I) -> Self {
        Self(Mutex::new(Some(items)))
    }
}

impl<I: IntoIterator<Item: Data> + Send + 'static> Source for BlockingIter<I> {
    type Reader = BlockingReader<I::Item>;

    fn open(&self, ctx: &mut RuntimeContext) -> Result<Self::Reader> {
        let items = self.0.lock().take().ok_or("the iterator has been read already")?;
        let helper = Helper::spawn(ctx, "iter", |mailbox: &Mailbox<usize, _>| {
            let mut items = items.into_iter();
            while let Some(allowed) = mailbox.receive() {
                for _ in 0..allowed {
                    let item = (!mailbox.is_abandoned()).then(|| items.next()).flatten();
                    let Some(item) = item else { return Ok(()) };
                    mailbox.send(item);
                }
            }
            Ok(())
        })?;
        Ok(BlockingReader { helper, allowed: 0 })
    }

    fn name(&self) -> &str {
        NAME
    }
}

/// Allows the thread to run two steps ahead, which is few items where the job is slow.
pub(crate) struct BlockingReader<T> {
    helper: Helper<usize, T>,
    allowed: usize,
}

impl<T: Data> BlockingReader<T> {
    fn take(&mut self, out: &mut SourceOutput<'_, T>) -> Result<SourceStatus> {
        while out.room() > 0 {
            match self.helper.poll()? {
                Poll::Ready(Some(item)) => out.emit(item),
                Poll::Ready(None) => return Ok(SourceStatus::End),
                Poll::Pending => return Ok(SourceStatus::Pending),
            }
            self.allowed -= 1;
        }
        Ok(SourceStatus::More)
    }
}

impl<T: Data> SourceReader for BlockingReader<T> {
    type Out = T;

    fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<SourceStatus> {
        let wanted = 2 * out.room().min(FULL_BATCH);
        let status = self.take(out)?;
        if self.allowed <= wanted / 2 {
            self.helper.send(wanted - self.allowed);
            self.allowed = wanted;
        }
        Ok(status)
    }

    fn drain(&mut self, out: &mut SourceOutput<'_, T>) -> Result<SourceStatus> {
        Ok(if self.take(out)? == SourceStatus::More {
            SourceStatus::More
        } else {
            SourceStatus::End
        })
    }
}
