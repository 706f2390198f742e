//! The thread that finds a subtask's partitions, where to start in them, and where they end.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::StartFrom;
use super::client::{Consumer, hear_errors};
use super::partition::{Saved, Share, list};
use crate::connectors::helper::Mailbox;
use crate::{Error, Result};

const EVERY: Duration = Duration::from_secs(1);
/// An answer that is overdue may take all of the timeout to fail.
pub(super) const OVERDUE: Duration = Duration::from_millis(1500);
const TIMEOUT: Duration = Duration::from_secs(5);

type Place = (String, i32);

/// The subtask that reads a partition. A topic's partitions go to one after the other.
pub(super) fn owner(topic: &str, partition: i32, subtasks: usize) -> usize {
    (crc32fast::hash(topic.as_bytes()) as usize + partition as usize) % subtasks
}

pub(super) struct Survey {
    pub(super) consumer: Consumer,
    pub(super) share: Arc<Share>,
    pub(super) topics: Vec<String>,
    /// The topics that the checkpoint has, for any subtask.
    pub(super) resumed: HashSet<String>,
    /// Its index, and how many there are.
    pub(super) subtask: (usize, usize),
    /// For the partitions that are found first. Later ones are read from their beginning.
    pub(super) start: StartFrom,
    pub(super) is_bounded: bool,
    pub(super) discovery: Duration,
}

impl Survey {
    /// Tells the subtask of each round.
    pub(super) fn run(mut self, mailbox: &Mailbox<(), ()>) -> Result<()> {
        let (mut listed_at, mut failures) = (None::<Instant>, 0_u32);
        while !mailbox.is_abandoned() {
            let is_due =
                listed_at.is_none_or(|at| !self.is_bounded && at.elapsed() >= self.discovery);
            let outcome = if is_due {
                self.discover().map(|()| listed_at = Some(Instant::now()))
            } else {
                Ok(())
            };
            let outcome = outcome.and_then(|()| self.find_ends());
            *self.share.answered_at.lock() = outcome.is_ok().then(Instant::now);
            hear_errors(&self.consumer);
            self.consumer.context().check_login()?;
            match outcome {
                Err(error) if error.is_refusal() => return Err(error),
                Err(error) => {
                    failures += 1;
                    if failures.is_power_of_two() {
                        tracing::warn!(
                            "Kafka has not answered ({failures} in a row), and is asked again: {error}"
                        );
                    }
                }
                Ok(()) => failures = 0,
            }
            mailbox.send(());
            mailbox.rest(if listed_at.is_some() { EVERY } else { EVERY / 5 });
        }
        Ok(())
    }

    fn discover(&mut self) -> Result<()> {
        let (known, mut new) = (self.share.from(0), Vec::<Place>::new());
        for topic in &self.topics {
            let metadata = self.consumer.fetch_metadata(Some(topic), TIMEOUT)?;
            let found = metadata.topics().first().ok_or("it named no topic")?;
            match found.error().map(RDKafkaErrorCode::from) {
                None => {}
                // A broker that has just started may not know of a topic that is being read.
                Some(RDKafkaErrorCode::UnknownTopicOrPartition)
                    if self.resumed.contains(topic) || self.share.is_listed.load(Relaxed) =>
                {
                    return Err(format!("it knows no topic {topic:?}").into());
                }
                Some(
                    code @ (RDKafkaErrorCode::UnknownTopicOrPartition
                    | RDKafkaErrorCode::TopicAuthorizationFailed
                    | RDKafkaErrorCode::InvalidTopic),
                ) => {
                    return Err(Error::refusal(format_args!(
                        "cannot read the Kafka topic {topic:?}: {code}"
                    )));
                }
                Some(code) => return Err(format!("{topic}: {code}").into()),
            }
            let is_new = |&number: &i32| {
                owner(topic, number, self.subtask.1) == self.subtask.0
                    && !known.iter().any(|one| one.number == number && one.topic == *topic)
            };
            new.extend(
                found
                    .partitions()
                    .iter()
                    .map(|one| one.id())
                    .filter(is_new)
                    .map(|number| (topic.clone(), number)),
            );
        }
        let (firsts, ends) =
            (self.offsets(&new, Offset::Beginning)?, self.offsets(&new, Offset::End)?);
        let chosen = match self.start {
            StartFrom::Earliest => firsts.clone(),
            StartFrom::Latest => ends.clone(),
            StartFrom::Time(time) => self.offsets(&new, Offset::Offset(time.as_millis().max(0)))?,
            StartFrom::Committed => self.committed(&new)?,
        };
        let otherwise = if self.start == StartFrom::Committed { &firsts } else { &ends };
        let saved = new.into_iter().enumerate().map(|(at, (topic, partition))| {
            let (next, end) = chosen[at].or(otherwise[at]).zip(ends[at])?;
            Some(Saved { topic, partition, next, stop: self.is_bounded.then_some(end) })
        });
        self.share.add(saved.collect::<Option<Vec<_>>>().ok_or("a partition has no offsets yet")?);
        self.start = StartFrom::Earliest;
        // Without its end, a partition with a backlog would seem idle.
        self.find_ends()?;
        self.share.is_listed.store(true, Release);
        Ok(())
    }

    fn find_ends(&self) -> Result<()> {
        let partitions = self.share.from(0);
        let ends = self.offsets(
            &Vec::from_iter(partitions.iter().map(|one| (one.topic.clone(), one.number))),
            Offset::End,
        )?;
        partitions.iter().zip(ends).for_each(|(partition, end)| {
            end.into_iter().for_each(|end| partition.end.store(end, Relaxed))
        });
        Ok(())
    }

    /// The offset of each at a time, or at its beginning or its end.
    fn offsets(&self, places: &[Place], at: Offset) -> Result<Vec<Option<i64>>> {
        self.ask(places, at, |list| self.consumer.offsets_for_times(list, TIMEOUT))
    }

    fn committed(&self, places: &[Place]) -> Result<Vec<Option<i64>>> {
        let asked = self
            .ask(places, Offset::Invalid, |list| self.consumer.committed_offsets(list, TIMEOUT));
        asked.map_err(|error| match error.downcast_ref().and_then(KafkaError::rdkafka_error_code) {
            Some(code @ RDKafkaErrorCode::GroupAuthorizationFailed) => {
                Error::refusal(format_args!("cannot read the offsets of the Kafka group: {code}"))
            }
            _ => error,
        })
    }

    fn ask(
        &self,
        places: &[Place],
        at: Offset,
        ask: impl FnOnce(
            rdkafka::TopicPartitionList,
        ) -> rdkafka::error::KafkaResult<rdkafka::TopicPartitionList>,
    ) -> Result<Vec<Option<i64>>> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let answers =
            ask(list(places.iter().map(|(topic, number)| (topic.as_str(), *number, at)))?)?;
        let offset = |(topic, number): &Place| {
            let answer = answers
                .find_partition(topic, *number)
                .ok_or("a partition is missing from its answer")?;
            answer.error()?;
            Ok(answer.offset().to_raw().filter(|&offset| offset >= 0))
        };
        places.iter().map(offset).collect()
    }
}
