//! Accumulators on their way to another process.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::board::Owner;
use super::{Accumulator, AccumulatorValue};

/// The parts of a board's accumulators, unmerged, for another board to take in.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Parcel(pub(super) BTreeMap<String, Packed>);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Packed {
    pub(super) type_name: String,
    pub(super) parts: BTreeMap<Owner, PackedPart>,
    /// Of all those parts, for a process where no operator has told what type to merge them as.
    pub(super) value: AccumulatorValue,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum PackedPart {
    Whole(ByteBuf),
    Large { entries: Option<usize> },
    Unsent(String),
}

impl PackedPart {
    pub(super) fn of(accumulator: &impl Serialize) -> Self {
        let bytes = rmp_serde::to_vec_named(accumulator);
        bytes
            .map_or_else(|error| Self::Unsent(error.to_string()), |bytes| Self::Whole(bytes.into()))
    }

    /// The accumulator, or else its entries if it is large.
    pub(super) fn unpack<A: Accumulator>(&self) -> Result<Result<A, Option<usize>>, String> {
        match self {
            Self::Whole(bytes) => {
                rmp_serde::from_slice(bytes).map(Ok).map_err(|error| error.to_string())
            }
            Self::Large { entries } => Ok(Err(*entries)),
            Self::Unsent(why) => Err(why.clone()),
        }
    }
}
