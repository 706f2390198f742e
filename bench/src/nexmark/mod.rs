//! Nexmark's queries, as in `flink/Nexmark.java`. Each keeps only the fields that it needs before a shuffle.

pub mod events;

use std::time::Duration;

use nexmark::event::{Bid, Event};
use serde::{Deserialize, Serialize};
use streamgauge::prelude::*;

use crate::run::Run;

const WINDOW: Duration = Duration::from_secs(10);
const SLIDE: Duration = Duration::from_secs(2);
const OUT_OF_ORDER: Duration = Duration::from_secs(4);

pub fn build(env: &Environment, run: &Run, query: u8, file: &'static [u8]) -> Result<()> {
    let started = run.clone();
    let events = env.from_parallel_iter(move |subtask, subtasks| {
        started.begin();
        events::share(file, subtask, subtasks)
    });
    let timed = |events: DataStream<Event>| {
        events
            .assign_timestamps(|event| event.timestamp() as i64, Watermarks::bounded(OUT_OF_ORDER))
    };
    let bid = |event| if let Event::Bid(bid) = event { Some(bid) } else { None };
    let tally =
        |numbers: DataStream<i64>| run.tally(numbers, ["count", "sum"], |&number| [1, number]);
    let tally_bids = |bids| {
        run.tally(bids, ["count", "sum"], |bid: &Bid| [1, (bid.price + bid.url.len()) as i64])
    };
    match query {
        0 => tally_bids(events.flat_map(bid)),
        1 => {
            tally_bids(events.flat_map(bid).map(|bid| Bid { price: bid.price * 908 / 1000, ..bid }))
        }
        2 => {
            let chosen = events.flat_map(bid).filter(|bid| bid.auction % 123 == 0);
            tally(chosen.map(|bid| (bid.auction + bid.price) as i64));
        }
        3 => tally(local_sellers(events)),
        5 => {
            let auctions = timed(events).flat_map(move |event| Some(bid(event)?.auction as i64));
            let windows =
                auctions.key_by(|&auction| auction).window(Sliding::event_time(WINDOW, SLIDE));
            tally(greatest(windows.aggregate(LongCounter::default, |_| 1), SLIDE));
        }
        7 => {
            let prices = timed(events).flat_map(move |event| {
                bid(event).map(|bid| (bid.auction as i64, bid.price as i64))
            });
            let windows = prices.key_by(|bid| bid.0).window(Tumbling::event_time(WINDOW));
            tally(greatest(windows.reduce(Ord::max).map(|window| window.map(|bid| bid.1)), WINDOW));
        }
        8 => tally(new_sellers(timed(events))),
        11 => {
            let bidders = timed(events).flat_map(move |event| Some(bid(event)?.bidder as i64));
            let sessions = bidders.key_by(|&bidder| bidder).window(Session::event_time(WINDOW));
            tally(
                sessions
                    .aggregate(LongCounter::default, |_| 1)
                    .map(|session| session.key * session.value),
            );
        }
        _ => return Err("the queries are 0, 1, 2, 3, 5, 7, 8 and 11".into()),
    }
    Ok(())
}

/// Of the auctions of each window, the greatest figure plus its auction.
fn greatest(figures: DataStream<Windowed<i64, i64>>, apart: Duration) -> DataStream<i64> {
    let by_window = figures
        .map(|window| (window.end.as_millis(), window.value, window.key))
        .key_by(|figure| figure.0);
    by_window
        .window(Tumbling::event_time(apart))
        .reduce(Ord::max)
        .map(|best| best.value.1 + best.value.2)
}

/// An auction of the person with this id, or else the person's name, city and state.
#[derive(Serialize, Deserialize)]
enum Selling {
    Auction(usize),
    Person(String, String, String),
}

/// Who in three states sells in one category, whichever of the two is heard of first.
fn local_sellers(events: DataStream<Event>) -> DataStream<i64> {
    let sides = events.flat_map(|event| match event {
        Event::Auction(auction) if auction.category == 10 => {
            Some((auction.seller, Selling::Auction(auction.id)))
        }
        Event::Person(one) if ["or", "id", "ca"].contains(&&*one.state) => {
            Some((one.id, Selling::Person(one.name, one.city, one.state)))
        }
        _ => None,
    });
    sides
        .key_by(|side| side.0)
        .process(|ctx| Ok(Sellers(ctx.value_state("person")?, ctx.list_state("auctions")?)))
}

struct Sellers(ValueState<(String, String, String)>, ListState<usize>);

impl KeyedProcessFunction<usize, (usize, Selling)> for Sellers {
    type Out = i64;

    fn process_element(
        &mut self,
        (_, side): (usize, Selling),
        ctx: &mut KeyedContext<'_, usize>,
        out: &mut Collector<i64>,
    ) -> Result<()> {
        let Self(person, waiting) = *self;
        match (side, person.get(ctx)) {
            (Selling::Auction(auction), Some((name, ..))) => {
                out.collect((auction + name.len()) as i64)
            }
            (Selling::Auction(auction), None) => waiting.push(ctx, auction),
            (Selling::Person(name, city, state), _) => {
                out.extend(
                    waiting.take(ctx).into_iter().map(|auction| (auction + name.len()) as i64),
                );
                person.set(ctx, (name, city, state));
            }
        }
        Ok(())
    }
}

/// Who joins and sells within one window. Each record has an id, a name or none, and a number of auctions.
fn new_sellers(events: DataStream<Event>) -> DataStream<i64> {
    let sides = events.flat_map(|event| match event {
        Event::Person(person) => Some((person.id, person.name, 0)),
        Event::Auction(auction) => Some((auction.seller, String::new(), 1)),
        Event::Bid(_) => None,
    });
    let windows = sides.key_by(|side| side.0).window(Tumbling::event_time(WINDOW));
    let joined = windows.reduce(|a, b| (a.0, a.1.max(b.1), a.2 + b.2));
    joined.flat_map(|window| {
        let (id, name, auctions): (usize, String, u64) = window.value;
        (!name.is_empty() && auctions > 0).then_some((id + name.len()) as i64)
    })
}
