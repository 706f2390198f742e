//! Has timely's network threads use our links.
//!
//! Those threads panic at any error, and take the workers with them. So they never see one: a broken
//! link is reported to the cluster, and looks to them like a peer that has said goodbye.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

use parking_lot::Mutex;
use timely::communication::Hooks;
use timely::communication::allocator::zero_copy::initialize::{
    CommsGuard, initialize_networking_from_sockets,
};
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::allocator::{AllocatorBuilder, ProcessBuilder};
use timely::communication::networking::MessageHeader;

use super::Job;
use crate::cluster::{Link, Receiver, Sender};
use crate::{Error, Result};

/// A header whose length is zero.
const GOODBYE: [u8; size_of::<MessageHeader>()] = [0; _];

/// The links of one attempt, and their threads.
pub(super) struct Mesh {
    senders: Vec<Arc<Sender>>,
    _threads: CommsGuard,
}

impl Mesh {
    /// Also returns what each of so many `threads` here makes its channels with.
    pub(super) fn new(
        job: &Arc<Job>,
        attempt: u64,
        links: Vec<Option<Link>>,
        threads: usize,
    ) -> Result<(Self, Vec<AllocatorBuilder>)> {
        let senders = links.iter().flatten().map(|link| Arc::clone(&link.sender)).collect();
        let pipe = |(process, link): (usize, Option<Link>)| {
            let Link { sender, receiver } = link?;
            let reading =
                Reading { receiver, bytes: Vec::new(), given: 0, whole: 0, is_over: false };
            Some(Pipe {
                job: Arc::clone(job),
                attempt,
                process,
                sender,
                reading: Arc::new(reading.into()),
            })
        };
        let (pipes, hooks) = (links.into_iter().enumerate().map(pipe).collect(), Hooks::default());
        let within =
            ProcessBuilder::new_typed_vector(threads, hooks.refill.clone(), hooks.spill.clone());
        let own = job.settings.cluster.process();
        let (builders, guard) =
            initialize_networking_from_sockets(within, pipes, own, threads, hooks)?;
        Ok((
            Self { senders, _threads: guard },
            builders.into_iter().map(AllocatorBuilder::Tcp).collect(),
        ))
    }

    /// Not before the attempt is over everywhere: a peer may have yet to read what was sent.
    pub(super) fn close(&self) {
        self.senders.iter().for_each(|sender| sender.close());
    }
}

#[derive(Clone)]
struct Pipe {
    job: Arc<Job>,
    attempt: u64,
    process: usize,
    sender: Arc<Sender>,
    reading: Arc<Mutex<Reading>>,
}

/// Timely is given only whole messages, so that a goodbye can follow at any time.
struct Reading {
    receiver: Receiver,
    bytes: Vec<u8>,
    given: usize,
    whole: usize,
    is_over: bool,
}

impl Pipe {
    fn lose(&self, error: &Error) {
        self.job.cluster.lose_link(&self.job, self.attempt, self.process, error);
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Reading { receiver, bytes, given, whole, is_over } = &mut *self.reading.lock();
        while given == whole && !*is_over {
            bytes.drain(..*whole);
            (*given, *whole) = (0, 0);
            if let Err(error) = receiver.append_frame(bytes) {
                self.lose(&error);
                *bytes = GOODBYE.into();
            }
            while let Some(header) = MessageHeader::try_read(&bytes[*whole..]) {
                *whole += header.required_bytes();
                *is_over = header.length == 0;
            }
        }
        let length = (&bytes[*given..*whole]).read(buffer)?;
        *given += length;
        Ok(length)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sender.write(bytes).unwrap_or_else(|error| self.lose(&error));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Pipe {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        self.sender.fall_silent();
        Ok(())
    }
}
