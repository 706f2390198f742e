//! Reads visits from Kafka, leaves out those of blocked users, and indexes the rest.
//!
//! ```text
//! cargo run --features kafka --example blacklist -- \
//!     --brokers localhost:9092 --elasticsearch http://localhost:9200 --blacklist blocked.txt
//! ```
//!
//! A message of the topic `visits` is `{"user": "ann", "url": "/"}`. The blacklist has a user on each line.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use streamgauge::connectors::{ElasticsearchSink, FileSource, KafkaSource, OnFailure};
use streamgauge::prelude::*;

#[global_allocator]
static ALLOCATOR: streamgauge::MiMalloc = streamgauge::MiMalloc;

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    user: String,
    url: String,
}

/// A job of its own, so that the list may be saved in any way that a source can read.
fn read_blacklist(path: &str) -> Result<HashSet<String>> {
    let env = Environment::new();
    let users = env.add_source(FileSource::lines(path)).map(|line| line.trim().into()).collect();
    env.execute("blacklist")?;
    Ok(users.take().into_iter().filter(|user: &String| !user.is_empty()).collect())
}

/// A visit with its place in the topic. As its id, that makes a replay overwrite it.
#[derive(Clone, Serialize, Deserialize)]
struct Document {
    place: String,
    #[serde(flatten)]
    visit: Visit,
}

fn main() -> Result<()> {
    let env = Environment::from_args()?;
    let parameter = |name| env.parameters().required::<String>(name);
    let blacklist = Arc::new(read_blacklist(&parameter("blacklist")?)?);

    let visits = KafkaSource::new(&parameter("brokers")?, ["visits"], |message| {
        let place = format!("{}-{}", message.partition(), message.offset());
        let visit = message.value().map(serde_json::from_slice).transpose()?;
        Ok(visit.map(|visit| Document { place, visit }))
    });
    let index = ElasticsearchSink::new(&parameter("elasticsearch")?, "visits")
        .id(|document: &Document| document.place.clone())
        .on_failure(|failed| match failed.kind {
            // Neither another try nor a restart would mend this one. `numRecordsOutErrors` counts it.
            "mapper_parsing_exception" | "document_parsing_exception" => Ok(OnFailure::Drop),
            _ => Err(failed.reason.into()),
        });

    env.add_source(visits.group("blacklist"))
        .rich_flat_map(move |ctx| {
            let (blocked, blacklist) =
                (ctx.metric_group().counter("blocked"), Arc::clone(&blacklist));
            Ok(move |document: Document| {
                let is_blocked = blacklist.contains(&document.visit.user);
                blocked.inc_by(is_blocked.into());
                Ok((!is_blocked).then_some(document))
            })
        })
        .name("My Map")
        .add_sink(index)
        .name("es");
    env.execute("MyFlinkJobs")?;
    Ok(())
}
