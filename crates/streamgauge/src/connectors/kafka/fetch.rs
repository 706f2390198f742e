//! The thread that fetches a subtask's partitions, as long as the worker hands back empty chunks.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset};

use super::chunk::Chunk;
use super::client::Consumer;
use super::partition::{Partition, Share, list};
use crate::connectors::helper::Mailbox;
use crate::{Error, Result};

const CHUNK: (usize, usize) = (2048, 256 << 10);
/// How often it looks for new partitions, and for wishes to pause.
const TICK: Duration = Duration::from_millis(50);

struct Assigned {
    partition: Arc<Partition>,
    is_paused: bool,
    /// What the worker has been told.
    reached: i64,
    /// Its end before any of it was fetched.
    first_end: i64,
}

pub(super) fn fetch(
    consumer: &Consumer,
    share: &Share,
    mailbox: &Mailbox<Chunk, Chunk>,
) -> Result<()> {
    let (mut assigned, mut next_tick) = (Vec::<Assigned>::new(), Instant::now());
    while let Some(mut chunk) = mailbox.receive() {
        chunk.clear();
        while chunk.entries.is_empty() && chunk.reached.is_empty() && !mailbox.is_abandoned() {
            fill(consumer, &mut assigned, &mut chunk)?;
            if assigned.is_empty() {
                std::thread::sleep(TICK / 10);
            }
            if (assigned.is_empty() || Instant::now() >= next_tick) && share.is_listed.load(Acquire)
            {
                next_tick = Instant::now() + TICK;
                steer(consumer, share, &mut assigned, &mut chunk)?;
            }
        }
        chunk.read_at = Some(Instant::now());
        mailbox.send(chunk);
    }
    Ok(())
}

/// Waits a tick for one message, and takes those that are there with it.
fn fill(consumer: &Consumer, assigned: &mut [Assigned], chunk: &mut Chunk) -> Result<()> {
    let (mut wait, mut last) = (if assigned.is_empty() { Duration::ZERO } else { TICK }, 0);
    while chunk.entries.len() < CHUNK.0 && chunk.bytes.len() < CHUNK.1 {
        let message = match consumer.poll(std::mem::take(&mut wait)) {
            Some(Ok(message)) => message,
            Some(Err(KafkaError::PartitionEOF(number))) => {
                note_end(assigned, number, chunk);
                break;
            }
            Some(Err(error)) => return check(error),
            None => break,
        };
        let is_its = |Assigned { partition, .. }: &Assigned| {
            partition.number == message.partition() && partition.topic == message.topic()
        };
        if !is_its(&assigned[last]) {
            last = assigned
                .iter()
                .position(is_its)
                .ok_or("Kafka gave a message that was not asked for")?;
        }
        match assigned[last].partition.stop {
            // Of messages past the end, only the position counts.
            Some(stop) if message.offset() >= stop => break,
            _ => chunk.push(last, &message),
        }
    }
    Ok(())
}

/// The position stays behind the end if the last messages have been compacted away. The client names no
/// topic and no offset here, so this holds only for a number that one partition has.
fn note_end(assigned: &mut [Assigned], number: i32, chunk: &mut Chunk) {
    let mut all = assigned.iter_mut().enumerate().filter(|(_, one)| one.partition.number == number);
    if let (Some((index, one)), None) = (all.next(), all.next())
        && one.first_end > one.reached
    {
        one.reached = one.first_end;
        chunk.reached.push((index, one.reached));
    }
}

/// librdkafka gets over most errors by itself.
fn check(error: KafkaError) -> Result<()> {
    use RDKafkaErrorCode::*;
    match error.rdkafka_error_code() {
        Some(AutoOffsetReset | OffsetOutOfRange) => Err(Error::refusal(
            "Kafka no longer has the messages that were to be read next; set kafka.auto.offset.reset to earliest to go on without them",
        )),
        Some(
            TopicAuthorizationFailed
            | MessageSizeTooLarge
            | BadCompression
            | BadMessage
            | NotImplemented,
        ) => Err(error.into()),
        _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => Err(error.into()),
        _ => Ok(()),
    }
}

/// Takes on new partitions, pauses and resumes, and notes in `chunk` how far each has come.
fn steer(
    consumer: &Consumer,
    share: &Share,
    assigned: &mut Vec<Assigned>,
    chunk: &mut Chunk,
) -> Result<()> {
    let new = share.from(assigned.len());
    let wanted = new
        .iter()
        .filter(|one| !one.is_done())
        .map(|one| (&*one.topic, one.number, Offset::Offset(one.next.load(Relaxed))));
    consumer.incremental_assign(&list(wanted)?)?;
    assigned.extend(new.into_iter().map(|partition| Assigned {
        reached: partition.next.load(Relaxed),
        first_end: partition.stop.unwrap_or(partition.end.load(Relaxed)),
        is_paused: partition.is_done(),
        partition,
    }));

    let positions = consumer.position()?;
    for (index, Assigned { partition, is_paused, reached, .. }) in assigned.iter_mut().enumerate() {
        if let Some(Offset::Offset(position)) =
            positions.find_partition(&partition.topic, partition.number).map(|found| found.offset())
        {
            let position = position.min(partition.stop.unwrap_or(i64::MAX)).max(*reached);
            chunk.reached.extend(
                (std::mem::replace(reached, position) != position).then_some((index, position)),
            );
        }
        let should_pause =
            partition.is_ahead.load(Relaxed) || partition.stop.is_some_and(|stop| *reached >= stop);
        if std::mem::replace(is_paused, should_pause) != should_pause {
            let one = list([(&*partition.topic, partition.number, Offset::Invalid)])?;
            if should_pause { consumer.pause(&one) } else { consumer.resume(&one) }?;
        }
    }
    Ok(())
}
