//! Stands in for `rocks.rs` in a build without RocksDB, where no database can exist.

use std::ops::RangeInclusive;
use std::path::Path;

use super::{DatabaseCopy, EachEntry, NOT_BUILT};
use crate::{Error, Result, RuntimeContext};

pub(crate) enum Database {}

impl Database {
    pub(crate) fn open(_: &RuntimeContext, _memory: usize) -> Result<Self> {
        Err(NOT_BUILT.into())
    }

    pub(crate) fn get(&self, _key: &[u8], _: impl FnOnce(&[u8]) -> Result<()>) -> Result<bool> {
        match *self {}
    }

    pub(crate) fn write(&mut self, _key: &[u8], _value: Option<&[u8]>) -> Result<()> {
        match *self {}
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        match *self {}
    }

    pub(crate) fn copy(&self) -> Result<DatabaseCopy> {
        match *self {}
    }
}

pub(super) fn has_metric(_: &str) -> bool {
    false
}

pub(super) fn scan(_: &Path, _: RangeInclusive<u16>, _: EachEntry<'_>) -> Result<()> {
    Err(Error::refusal(format_args!("the checkpoint holds RocksDB's files, and {NOT_BUILT}")))
}
