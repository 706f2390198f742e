//! The benchmark's input. Event `i` is a pure function of `i`, as in `flink/Event.java`.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

static KINDS: [&str; 3] = ["error", "click", "view"];

/// The type of an event's `kind`.
pub trait Text:
    Serialize + DeserializeOwned + Send + 'static + Clone + From<&'static str> + AsRef<str>
{
}

/// Its literals do not allocate, as Java's do not.
impl Text for Cow<'static, str> {}
impl Text for String {}
impl Text for compact_str::CompactString {}

#[derive(Clone, Serialize, Deserialize)]
pub struct Event<S> {
    pub user_id: u64,
    pub kind: S,
    pub amount: i64,
    pub event_time: i64,
}

pub type LiteralEvent = Event<Cow<'static, str>>;

impl<S: Text> Event<S> {
    #[inline]
    pub fn number(i: u64) -> Self {
        let hash = splitmix64(i);
        let roll = ((hash >> 32) & 0xFFFF) % 100;
        Self {
            user_id: (hash & 0xFFFF_FFFF) % 100_000,
            kind: KINDS[usize::from(roll >= 3) + usize::from(roll >= 50)].into(),
            amount: ((hash >> 48) % 1000) as i64,
            event_time: (i / 100) as i64,
        }
    }
}

#[inline]
pub fn splitmix64(i: u64) -> u64 {
    let z = i.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

pub fn write_sensor_file(path: &Path, lines: u64) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for i in 0..lines {
        let hash = splitmix64(i);
        let (sensor, tenths) = ((hash & 0xFFFF_FFFF) % 100, 330 + (hash >> 32) % 60);
        let (time, whole, tenth) = (1_587_778_747_108 + i, tenths / 10, tenths % 10);
        writeln!(file, "1001,sensorreading{sensor:02},{time},{whole}.{tenth}")?;
    }
    file.flush()
}
