//! Iterators as sources.

use std::task::Poll;

use parking_lot::Mutex;

use super::helper::{Helper, Mailbox};
use super::{Source, SourceOutput, SourceReader, SourceStatus};
use crate::chain::FULL_BATCH;
use crate::{Data, Result, RuntimeContext};

const NAME: &str = "Collection Source";

pub(crate) struct IterReader<I>(I);

impl<I: Iterator<Item: Data> + 'static> SourceReader for IterReader<I> {
    type Out = I::Item;

    fn read(&mut self, out: &mut SourceOutput<'_, I::Item>) -> Result<SourceStatus> {
        let ran_out = out.fill_from(&mut self.0);
        if let (least, Some(most)) = self.0.size_hint()
            && least == most
        {
            out.set_pending_records(least as u64);
        }
        Ok(if ran_out { SourceStatus::End } else { SourceStatus::More })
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

    fn open(&self, _: &mut RuntimeContext) -> Result<Self::Reader> {
        Ok(IterReader(self.0.lock().clone().into_iter()))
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
        Ok(IterReader(self.0(ctx.subtask, ctx.parallelism).into_iter()))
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
