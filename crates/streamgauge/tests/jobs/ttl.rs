//! State with a time-to-live, against a model that keeps the time of each item's last use.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use streamgauge::prelude::*;
use streamgauge::testing::Harness;

const TTL: i64 = 50;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Op {
    Set(u8),
    Get,
    Push(u8),
    Replace(u8),
    Items,
    Insert(u8),
    Remove(u8),
    Entry(u8),
    Entries,
    Clear,
}

/// Returns what each operation reads.
fn harness(ttl: Ttl) -> Result<Harness<(u8, Op), Vec<u8>>> {
    Harness::of(|ops: DataStream<(u8, Op)>| {
        ops.key_by(|&(key, _)| key).rich_map(move |ctx| {
            let value = ctx.value_state_with_ttl::<u8>("value", ttl)?;
            let list = ctx.list_state_with_ttl::<u8>("list", ttl)?;
            let map = ctx.map_state_with_ttl::<u8, u8>("map", ttl)?;
            Ok(move |(_, op), ctx: &mut KeyedContext<'_, u8>| {
                match op {
                    Op::Get => return Ok(Vec::from_iter(value.get_copied(ctx))),
                    Op::Items => return Ok(list.get(ctx).to_vec()),
                    Op::Entry(n) => return Ok(Vec::from_iter(map.get(ctx, &n).copied())),
                    Op::Entries => {
                        return Ok(crate::sorted(map.iter(ctx).map(|(&n, _)| n).collect()));
                    }
                    Op::Set(n) => value.set(ctx, n),
                    Op::Push(n) => list.push(ctx, n),
                    Op::Replace(n) => list.set(ctx, vec![n, n]),
                    Op::Insert(n) => drop(map.insert(ctx, n, n)),
                    Op::Remove(n) => drop(map.remove(ctx, &n)),
                    Op::Clear => (value.clear(ctx), list.clear(ctx), map.clear(ctx)).0,
                }
                Ok(Vec::new())
            })
        })
    })
}

/// The items of the value, the list and the map, each with its last use.
type Model = [Vec<(u8, i64)>; 3];

fn apply(model: &mut Model, op: Op, now: i64, refreshes_on_read: bool) -> Vec<u8> {
    let [value, list, map] = model;
    let read = |items: &mut Vec<(u8, i64)>, only: Option<u8>| {
        let wanted = items.iter_mut().filter(|(n, _)| only.is_none_or(|only| only == *n));
        Vec::from_iter(wanted.map(|(n, used)| {
            *used = if refreshes_on_read { now } else { *used };
            *n
        }))
    };
    match op {
        Op::Get => return read(value, None),
        Op::Items => return read(list, None),
        Op::Entry(n) => return read(map, Some(n)),
        Op::Entries => return crate::sorted(read(map, None)),
        Op::Set(n) => *value = vec![(n, now)],
        Op::Push(n) => list.push((n, now)),
        Op::Replace(n) => *list = vec![(n, now); 2],
        Op::Insert(n) | Op::Remove(n) => {
            map.retain(|(other, _)| *other != n);
            map.extend(matches!(op, Op::Insert(_)).then_some((n, now)));
        }
        Op::Clear => *model = Model::default(),
    }
    Vec::new()
}

#[test]
fn each_value_item_and_entry_lives_for_exactly_its_time_and_then_takes_no_memory() -> Result<()> {
    for seed in 0..20 {
        let (mut rng, refreshes_on_read) = (fastrand::Rng::with_seed(seed), seed % 2 == 1);
        let ttl = if refreshes_on_read { Ttl::since_use } else { Ttl::since_write };
        let (mut harness, mut models) =
            (harness(ttl(Duration::from_millis(TTL as u64)))?, BTreeMap::<u8, Model>::new());
        for _ in 0..1500 {
            let pause = if rng.u8(..100) == 0 { 60 } else { rng.u64(0..4) };
            harness.advance_processing_time(Duration::from_millis(pause))?;
            let (now, key, n) = (harness.processing_time().as_millis(), rng.u8(..3), rng.u8(..5));
            models
                .values_mut()
                .flatten()
                .for_each(|items| items.retain(|(_, used)| used + TTL > now));
            models.retain(|_, model| *model != Model::default());
            assert_eq!(harness.key_count(), models.len(), "seed {seed} at {now}");

            let common = [Op::Set(n), Op::Get, Op::Push(n), Op::Items, Op::Insert(n), Op::Entry(n)];
            let rare = [Op::Replace(n), Op::Remove(n), Op::Entries, Op::Clear];
            let op =
                rng.choice(common.repeat(3).into_iter().chain(rare).collect::<Vec<_>>()).unwrap();
            harness.push((key, op))?;
            let expected = apply(models.entry(key).or_default(), op, now, refreshes_on_read);
            assert_eq!(harness.take_output(), [expected], "seed {seed} at {now}: {op:?}");
        }
    }
    Ok(())
}

#[test]
fn looking_at_state_from_a_test_does_not_keep_it_alive() -> Result<()> {
    let day = Duration::from_secs(86_400);
    let mut harness = harness(Ttl::since_use(30 * day))?;
    [Op::Set(1), Op::Push(2), Op::Insert(3)]
        .into_iter()
        .try_for_each(|op| harness.push((0, op)))?;
    harness.advance_processing_time(29 * day)?;
    assert_eq!(harness.value_state("value", &0_u8)?, Some(&1_u8));
    assert_eq!(harness.list_state::<u8>("list", &0_u8)?, [2]);
    assert_eq!(harness.map_state::<u8, u8>("map", &0_u8)?, [(3, &3)].into());
    harness.advance_processing_time(day)?;
    assert_eq!((harness.value_state::<u8>("value", &0_u8)?, harness.key_count()), (None, 0));
    Ok(())
}
