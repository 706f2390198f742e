//! The traits of a sink that writes each record exactly once.

use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_bytes::ByteBuf;

use crate::{Data, Result, RuntimeContext, codec};

/// The second phase of a two-phase commit.
///
/// In the first, a [`SinkWriter`](super::SinkWriter) writes where nobody sees it. In
/// [`poll_checkpoint`](super::SinkWriter::poll_checkpoint) and `poll_close` it makes that durable, and
/// [prepares](Transactions::prepare) a transaction that says where it is. The transaction is saved in
/// the checkpoint, and committed once that has been published. Without checkpoints it is committed
/// when the job finishes.
pub trait Committer: Send + Sync + 'static {
    /// What it takes to make some output visible, such as a file's name.
    type Transaction: Data;

    /// Whether the output ends with this process, and a commit cannot fail. Checkpoints then leave
    /// the transactions out, so the sink needs no uid.
    const IS_IN_MEMORY: bool = false;

    /// Makes it visible. This may block, and is called in the order of each subtask's transactions.
    /// After a crash it is called again for those of the last checkpoint, so it must do nothing for
    /// one that is committed already.
    fn commit(&self, transaction: Self::Transaction) -> Result<()>;

    /// Drops all that this sink has written and not committed, in any subtask and in any earlier run.
    /// It is called at each start, after those commits and before anything new is written.
    /// [`RuntimeContext::writer_id`] tells this sink's output from that of others.
    fn discard_uncommitted(&self) -> Result<()>;
}

/// Takes the transactions of one subtask, from any thread.
pub struct Transactions<T>(Arc<Mutex<Vec<ByteBuf>>>, PhantomData<fn(T)>);

impl<T: Data> Transactions<T> {
    /// Has it committed after the next checkpoint.
    pub fn prepare(&self, transaction: &T) -> Result<()> {
        self.0.lock().push(codec::to_bytes(transaction)?);
        Ok(())
    }
}

impl RuntimeContext {
    /// Makes this sink transactional. Each subtask calls it as it opens, before it writes. In each
    /// process, the first one's `committer` serves them all.
    pub fn two_phase_commit<C: Committer>(
        &self,
        committer: C,
    ) -> Result<Transactions<C::Transaction>> {
        Ok(Transactions(self.keeper.commit_with(committer)?, PhantomData))
    }
}
