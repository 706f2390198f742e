//! CSV rows as serde types.

use std::marker::PhantomData;

use csv::ByteRecord;
use serde_json::Map;

use super::CsvRows;
use super::loose::{Loose, fields_of, respelt};
use crate::connectors::{Decoder, Format, Head, Record, Start};
use crate::{Data, Result};

/// CSV with a header, whose names pick the fields of a `T`. [`CsvRows`] says what it accepts.
///
/// A column `user.id` fills the `id` of a field `user`. Numbers may have spaces around them, and a
/// decimal comma unless three digits follow it.
pub struct Csv<T>(PhantomData<fn() -> T>);

impl<T> Default for Csv<T> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Data> Format for Csv<T> {
    type Decoder = CsvDecoder<T>;

    fn start(&self, head: &Head<'_>) -> Result<Option<Start<CsvDecoder<T>>>> {
        let fields = fields_of::<T>();
        let decoder = |rows: CsvRows| {
            let spelt = |(column, name): (usize, &String)| {
                let field = fields.iter().find(|field| rows.column(field) == Some(column));
                let within = || name.contains('.').then(|| respelt(name.clone(), fields));
                field.map(ToString::to_string).or_else(within).unwrap_or_else(|| name.clone())
            };
            let names = Vec::from_iter(rows.header().iter().enumerate().map(spelt));
            let mut outer = names.iter().filter_map(|name| Some(name.split_once('.')?.0));
            let is_nested = outer.any(|name| fields.contains(&name));
            let (header, row) = (ByteRecord::from(&names[..]), ByteRecord::new());
            CsvDecoder { rows, names, header, row, is_nested, out: PhantomData }
        };
        Ok(CsvRows::find(head, fields).map(|rows| Start::csv(rows, decoder)))
    }
}

pub struct CsvDecoder<T> {
    rows: CsvRows,
    /// Those of the columns, as the fields spell them.
    names: Vec<String>,
    header: ByteRecord,
    row: ByteRecord,
    is_nested: bool,
    out: PhantomData<fn() -> T>,
}

impl<T: Data> CsvDecoder<T> {
    fn loosely(&self) -> Result<T> {
        let cells = self.names.iter().zip(&self.row);
        let cells = cells
            .filter_map(|(name, cell)| Some((name.clone(), str::from_utf8(cell).ok()?.into())));
        T::deserialize(Loose::row(Map::from_iter(cells))).map_err(|error| {
            let is_missing = error.to_string().starts_with("missing field");
            match self.row.iter().position(|cell| str::from_utf8(cell).is_err()) {
                _ if !is_missing => error.into(),
                Some(column) => {
                    format!("{} is not UTF-8 text; save the file as UTF-8", self.names[column])
                        .into()
                }
                None => {
                    format!("{error}; the columns are {}", self.rows.header().join(", ")).into()
                }
            }
        })
    }
}

impl<T: Data> Decoder for CsvDecoder<T> {
    type Out = T;

    fn decode(&mut self, record: &Record<'_>) -> Result<Option<T>> {
        if !self.rows.split(record)? {
            return Ok(None);
        }
        self.row.clear();
        (0..self.header.len()).for_each(|column| self.row.push_field(self.rows.field(column)));
        let strictly = (!self.is_nested).then(|| self.row.deserialize(Some(&self.header)).ok());
        strictly.flatten().map_or_else(|| self.loosely(), Ok).map(Some)
    }
}
