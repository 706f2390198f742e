//! A program or a checkpoint that is not what it was.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use streamgauge::prelude::*;
use streamgauge::{Data, Key};
use tempfile::{TempDir, tempdir};

use super::{checkpointed, expected_sums, run_to, running_sums};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct First {
    count: u64,
    note: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Grown {
    #[serde(default)]
    added: Vec<u8>,
    note: String,
    count: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Shrunk {
    count: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Retyped {
    count: String,
    note: String,
}

/// Gives what the state `name` held, and puts `new` there.
fn swapping<K: Key + Sync, T: Data + Clone + Sync>(
    key: K,
    name: &'static str,
    new: T,
) -> impl FnOnce(DataStream<u64>) -> DataStream<Option<T>> {
    move |numbers| {
        let swapped = numbers.key_by(move |_| key.clone()).rich_map(move |ctx| {
            let (state, new) = (ctx.value_state::<T>(name)?, new.clone());
            Ok(move |_, ctx: &mut KeyedContext<'_, K>| {
                Ok((state.take(ctx), state.set(ctx, new.clone())).0)
            })
        });
        swapped.name("Swap").uid("swap")
    }
}

fn saved<T: Send + 'static>(build: impl FnOnce(DataStream<u64>) -> DataStream<T>) -> TempDir {
    let folder = tempdir().unwrap();
    run_to(checkpointed(2, &folder), 1, 2, build).unwrap();
    folder
}

fn first() -> TempDir {
    saved(swapping(7_u32, "state", First { count: 5, note: "北京".into() }))
}

/// Why the job does not go on. It must not have been restarted for that.
fn refusal<T: Send + 'static>(
    folder: &Path,
    build: impl FnOnce(DataStream<u64>) -> DataStream<T>,
) -> String {
    let error = run_to(checkpointed(2, folder), 2, 2, build).err().unwrap().to_string();
    assert!(error.contains(folder.to_str().unwrap()) && !error.contains("gave up"), "{error}");
    error
}

#[test]
fn state_follows_its_uid_into_a_new_plan_and_a_field_with_a_default_can_be_added() -> Result<()> {
    let changed = |numbers: DataStream<u64>| {
        swapping(7_u64, "state", Grown::default())(numbers.filter(|_| true))
    };
    let folder = first();
    let (found, _) = run_to(checkpointed(3, &folder), 2, 2, changed)?;
    assert_eq!(found, [Some(Grown { added: Vec::new(), note: "北京".into(), count: 5 })]);
    Ok(())
}

#[test]
fn what_does_not_fit_is_refused_by_name_and_the_checkpoint_stays() -> Result<()> {
    let saved = first();
    let folder = saved.path();
    let as_list = |numbers: DataStream<u64>| {
        let open = |ctx: &mut KeyedRuntimeContext<u32>| {
            ctx.list_state::<u64>("state").map(|_| |n, _: &mut KeyedContext<'_, u32>| Ok(n))
        };
        numbers.key_by(|_| 7).rich_map(open).uid("swap")
    };
    for (error, expected) in [
        (
            refusal(folder, swapping(7_u32, "state", Shrunk::default())),
            "no longer has the field \"note\"",
        ),
        (
            refusal(folder, swapping(7_u32, "state", Retyped::default())),
            "cannot restore the state \"state\"",
        ),
        (
            refusal(folder, swapping("7".to_owned(), "state", First::default())),
            "cannot restore the keys",
        ),
        (
            refusal(folder, swapping(7_u32, "renamed", First::default())),
            "the state \"state\", which its operator no longer opens",
        ),
        (refusal(folder, as_list), "saved as a value, and is now a list"),
        (
            refusal(folder, |numbers| numbers),
            "the state of \"Swap\", and no operator has its uid \"swap\"",
        ),
        (
            refusal(folder, |numbers| numbers.map(|n| n).uid("swap")),
            "keyed state, which \"Swap\" no longer asks for",
        ),
    ] {
        assert!(error.contains(expected), "{error}");
    }
    let env = checkpointed(2, folder);
    env.set("pipeline.max-parallelism", 64).from_iter([1]);
    assert!(env.execute("groups").unwrap_err().to_string().contains("has 128 key groups"));

    let env = checkpointed(2, folder);
    env.set("execution.savepoint.ignore-unclaimed-state", true);
    assert_eq!(run_to(env, 2, 2, swapping(7_u32, "renamed", First::default()))?.0, [None]);
    Ok(())
}

#[test]
fn state_without_a_uid_restores_only_into_the_same_plan() -> Result<()> {
    let counts = |size| {
        move |numbers: DataStream<u64>| {
            let timed = numbers.assign_timestamps(|_| 0, Watermarks::monotonous()).key_by(|_| ());
            timed
                .window(Tumbling::event_time(Duration::from_secs(size)))
                .aggregate(LongCounter::default, |_| 1)
        }
    };
    let folder = saved(counts(1));
    assert!(
        refusal(folder.path(), |numbers| counts(1)(numbers.map(|n| n)))
            .contains("which had no uid")
    );
    assert!(refusal(folder.path(), counts(2)).contains("windows of 1000 ms"));
    let env = checkpointed(4, &folder);
    env.set("pipeline.operator-chaining.enabled", false);
    assert_eq!(run_to(env, 2, 2, counts(1))?.0[0].value, 2);
    Ok(())
}

#[test]
fn an_accumulator_that_is_no_longer_added_is_refused() {
    let folder = saved(|numbers| running_sums(numbers, 1));
    let error =
        refusal(folder.path(), |numbers| swapping(0_u64, "sum", 0_u64)(numbers).uid("sums"));
    assert!(error.contains("the accumulator \"seen\""), "{error}");
}

#[test]
fn a_shorter_time_to_live_applies_to_what_was_saved() -> Result<()> {
    let seen_before = |ttl: Duration| {
        move |numbers: DataStream<u64>| {
            numbers.key_by(|_| ()).rich_map(move |ctx| {
                let seen = ctx.value_state_with_ttl::<bool>("seen", ttl)?;
                Ok(move |_, ctx: &mut KeyedContext<'_, ()>| {
                    Ok(std::mem::replace(seen.or_default(ctx), true))
                })
            })
        }
    };
    for (ttl, is_kept) in [(Duration::from_secs(1800), true), (Duration::from_millis(1), false)] {
        let folder = saved(seen_before(Duration::from_secs(3600)));
        std::thread::sleep(Duration::from_millis(2));
        assert_eq!(run_to(checkpointed(1, &folder), 2, 2, seen_before(ttl))?.0, [is_kept]);
    }
    Ok(())
}

#[test]
fn any_damage_to_any_file_is_refused_by_name() -> Result<()> {
    let folder = tempdir()?;
    let sums = |numbers| running_sums(numbers, 50);
    run_to(checkpointed(2, &folder), 100, 200, sums)?;
    let checkpoint = std::fs::read_dir(&folder)?
        .flatten()
        .map(|entry| entry.path())
        .find(|path| path.is_dir())
        .unwrap();
    let mut rng = fastrand::Rng::with_seed(5);
    let attempt = || run_to(checkpointed(2, &folder), 200, 200, sums);
    for name in ["_metadata", "data-0"] {
        let path = checkpoint.join(name);
        let whole = std::fs::read(&path)?;
        for round in 0..12 {
            let (mut damaged, at) = (whole.clone(), rng.usize(..whole.len()));
            if round % 3 == 0 {
                damaged.truncate(at)
            } else {
                damaged[at] ^= 1 << rng.u8(..8)
            }
            std::fs::write(&path, damaged)?;
            let error = attempt().err().unwrap().to_string();
            assert!(error.contains(path.to_str().unwrap()) && error.contains("damaged"), "{error}");
        }
        std::fs::write(&path, whole)?;
    }
    assert_eq!(crate::sorted(attempt()?.0), expected_sums(100..200, 50));
    Ok(())
}
