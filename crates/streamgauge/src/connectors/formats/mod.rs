//! The text formats that are built in.

mod csv;
mod csv_rows;
mod json;
mod loose;

pub use self::csv::Csv;
pub use csv_rows::CsvRows;
pub use json::JsonLines;

use super::{Decoder, Format, Head, Record, Start};
use crate::Result;

/// Each line as a `String`, empty ones too.
#[derive(Clone, Copy, Debug)]
pub struct Lines;

impl Format for Lines {
    type Decoder = Self;

    fn start(&self, _: &Head<'_>) -> Result<Option<Start<Self>>> {
        Ok(Some(Start::lines(Self)))
    }
}

impl Decoder for Lines {
    type Out = String;

    #[inline]
    fn decode(&mut self, record: &Record<'_>) -> Result<Option<String>> {
        Ok(Some(record.text()?.into()))
    }
}
