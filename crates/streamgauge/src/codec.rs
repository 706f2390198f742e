//! The bytes of a record that leaves memory.
//!
//! MessagePack with field names describes itself, so any serde type comes back, including
//! `serde_json::Value` and flattened or untagged types, which positional formats cannot read.

use std::io::{self, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use crate::Result;

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, mut to: impl Write) -> Result<()> {
    Ok(rmp_serde::encode::write_named(&mut to, value)?)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(rmp_serde::from_slice(bytes)?)
}

pub(crate) fn to_bytes<T: Serialize>(value: &T) -> Result<ByteBuf> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes)?;
    Ok(bytes.into())
}

/// Takes one value off the front of `bytes`.
pub(crate) fn decode_next<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    Ok(rmp_serde::from_read(bytes)?)
}

/// The same, for a value that an earlier version of the program may have saved. It is an error if
/// the type has no place for some field.
pub(crate) fn decode_saved<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    let (mut source, mut ignored) = (rmp_serde::Deserializer::new(bytes), None);
    let value = serde_ignored::deserialize(&mut source, |path| ignored = Some(path.to_string()))?;
    ignored
        .map_or(Ok(value), |path| Err(format!("its type no longer has the field {path:?}").into()))
}

/// How many bytes [`encode`] writes, up to the point where it fails if it does.
pub(crate) fn encoded_len<T: Serialize + ?Sized>(value: &T) -> usize {
    let mut count = Count(0);
    let _ = encode(value, &mut count);
    count.0
}

struct Count(usize);

impl Write for Count {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
