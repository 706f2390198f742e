//! How fast a server takes records from its sink, and from a bare client that has them encoded already.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use serde_json::{Value, json};
use streamgauge::connectors::{ElasticsearchSink, RedisSink};
use streamgauge::prelude::*;

use crate::event::{Event, LiteralEvent};

/// As many as the sinks put in a request.
const BULK: usize = 5000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Store {
    #[cfg(feature = "kafka")]
    Kafka,
    Opensearch,
    Redis,
}

/// Each run writes to a topic, an index or keys of its own.
fn place() -> String {
    format!("bench{}", std::process::id())
}

fn report(events: u64, began: Instant) -> Value {
    json!({"workload": "sink", "events_per_s": events as f64 / began.elapsed().as_secs_f64()})
}

pub fn by_sink(env: Environment, store: Store, server: &str, events: u64) -> Result<Value> {
    let stream = crate::workloads::events(&env, &Default::default(), events);
    let place = place();
    match store {
        #[cfg(feature = "kafka")]
        Store::Kafka => stream.add_sink(streamgauge::connectors::KafkaSink::json(server, &place)),
        Store::Opensearch => {
            stream.add_sink(ElasticsearchSink::new(&format!("http://{server}"), &place))
        }
        Store::Redis => stream.add_sink(RedisSink::new(
            &format!("redis://{server}"),
            move |event: &LiteralEvent, commands| {
                commands.add([
                    "HSET",
                    &place,
                    &event.user_id.to_string(),
                    &event.amount.to_string(),
                ]);
                Ok(())
            },
        )),
    };
    let began = Instant::now();
    env.execute("sink")?;
    Ok(report(events, began))
}

pub fn by_bare_client(store: Store, server: &str, events: u64, clients: usize) -> Result<Value> {
    let place = place();
    let encode = |i| {
        let event: LiteralEvent = Event::number(i);
        let json = serde_json::to_string(&event).unwrap_or_default();
        match store {
            #[cfg(feature = "kafka")]
            Store::Kafka => json,
            Store::Opensearch => format!("{{\"index\":{{\"_index\":\"{place}\"}}}}\n{json}\n"),
            Store::Redis => {
                let words = ["HSET", &place, &event.user_id.to_string(), &event.amount.to_string()];
                format!(
                    "*4\r\n{}",
                    words.map(|word| format!("${}\r\n{word}\r\n", word.len())).concat()
                )
            }
        }
    };
    let share = |client| Vec::from_iter((client as u64..events).step_by(clients).map(encode));
    let (shares, began) = (Vec::from_iter((0..clients).map(share)), Instant::now());
    let send = |items: &[String]| match store {
        #[cfg(feature = "kafka")]
        Store::Kafka => {
            crate::kafka::produce(server, &place, items.iter().map(|item| (None, item)))
        }
        Store::Opensearch => post(server, items),
        Store::Redis => pipeline(server, items),
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(shares.iter().map(|items| scope.spawn(|| send(items))));
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a client panicked")?)
    })?;
    Ok(report(events, began))
}

fn post(server: &str, items: &[String]) -> Result<()> {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    for bulk in items.chunks(BULK) {
        let request = agent.post(format!("http://{server}/_bulk?filter_path=errors"));
        let mut reply = request.content_type("application/x-ndjson").send(bulk.concat())?;
        if reply.body_mut().read_to_string()? != r#"{"errors":false}"# {
            return Err("the server refused a document".into());
        }
    }
    Ok(())
}

fn pipeline(server: &str, items: &[String]) -> Result<()> {
    let mut connection = TcpStream::connect(server)?;
    for bulk in items.chunks(BULK) {
        // Each reply is `:0` or `:1`, and a line break.
        let mut replies = vec![0; 4 * bulk.len()];
        connection.write_all(bulk.concat().as_bytes())?;
        connection.read_exact(&mut replies)?;
        if replies.contains(&b'-') {
            return Err("the server refused a command".into());
        }
    }
    Ok(())
}
