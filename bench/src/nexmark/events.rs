//! Nexmark's events, in a file that Flink's side reads too.
//!
//! An event is its length in two bytes, a letter for its kind, its numbers in eight bytes each, and
//! its texts, each after its length in two. All are big-endian.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Auction, Bid, Event, Person};
use streamgauge::Result;

const FIRST_MS: u64 = 1_800_000_000_000;

pub fn write(path: &Path, count: u64) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let mut put = |kind: u8, time: u64, numbers: &[usize], texts: &[String]| {
        let mut bytes = [&[kind][..], &time.to_be_bytes()].concat();
        bytes.extend(numbers.iter().flat_map(|&number| (number as u64).to_be_bytes()));
        for text in texts {
            bytes.extend((text.len() as u16).to_be_bytes().into_iter().chain(text.bytes()));
        }
        file.write_all(&(bytes.len() as u16).to_be_bytes()).and_then(|()| file.write_all(&bytes))
    };
    let config = NexmarkConfig { base_time: FIRST_MS, ..NexmarkConfig::default() };
    for event in EventGenerator::new(config).take(count as usize) {
        match event {
            Event::Person(Person {
                id,
                name,
                email_address,
                credit_card,
                city,
                state,
                date_time,
                extra,
            }) => {
                put(b'P', date_time, &[id], &[name, email_address, credit_card, city, state, extra])
            }
            Event::Auction(one) => {
                let numbers = [
                    one.id,
                    one.initial_bid,
                    one.reserve,
                    one.expires as usize,
                    one.seller,
                    one.category,
                ];
                put(b'A', one.date_time, &numbers, &[one.item_name, one.description, one.extra])
            }
            Event::Bid(Bid { auction, bidder, price, channel, url, date_time, extra }) => {
                put(b'B', date_time, &[auction, bidder, price], &[channel, url, extra])
            }
        }?;
    }
    Ok(file.flush()?)
}

/// Every `subtasks`th event of a file that `write` has made, with every field decoded.
pub fn share(mut file: &[u8], subtask: usize, subtasks: usize) -> impl Iterator<Item = Event> {
    let all = std::iter::from_fn(move || {
        (!file.is_empty()).then(|| Fields(Fields::take_sized(&mut file)))
    });
    all.skip(subtask).step_by(subtasks).map(Fields::event)
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    const CUT_SHORT: &'static str = "the file is cut short";

    #[inline]
    fn take_sized(bytes: &mut &'a [u8]) -> &'a [u8] {
        let (&length, rest) = bytes.split_first_chunk().expect(Self::CUT_SHORT);
        let taken;
        (taken, *bytes) = rest.split_at(u16::from_be_bytes(length).into());
        taken
    }

    #[inline]
    fn number(&mut self) -> usize {
        let (&number, rest) = self.0.split_first_chunk().expect(Self::CUT_SHORT);
        self.0 = rest;
        u64::from_be_bytes(number) as usize
    }

    #[inline]
    fn text(&mut self) -> String {
        str::from_utf8(Self::take_sized(&mut self.0)).expect("the generator makes text").into()
    }

    #[inline]
    fn event(mut self) -> Event {
        let kind = *self.0.split_off_first().expect(Self::CUT_SHORT);
        let date_time = self.number() as u64;
        match kind {
            b'P' => Event::Person(Person {
                date_time,
                id: self.number(),
                name: self.text(),
                email_address: self.text(),
                credit_card: self.text(),
                city: self.text(),
                state: self.text(),
                extra: self.text(),
            }),
            b'A' => Event::Auction(Auction {
                date_time,
                id: self.number(),
                initial_bid: self.number(),
                reserve: self.number(),
                expires: self.number() as u64,
                seller: self.number(),
                category: self.number(),
                item_name: self.text(),
                description: self.text(),
                extra: self.text(),
            }),
            _ => Event::Bid(Bid {
                date_time,
                auction: self.number(),
                bidder: self.number(),
                price: self.number(),
                channel: self.text(),
                url: self.text(),
                extra: self.text(),
            }),
        }
    }
}
