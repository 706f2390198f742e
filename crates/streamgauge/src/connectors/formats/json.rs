//! JSON as serde types.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::loose::{Loose, fields_of};
use crate::connectors::{Decoder, Format, Head, Record, Start};
use crate::{Data, Result};

/// One JSON value on each line. Blank lines are passed over.
///
/// A number or a boolean may be in quotes, and a whole number may stand for text. A field that is
/// renamed to `user.id` also finds the `id` within `user`.
pub struct JsonLines<T> {
    fields: &'static [&'static str],
    /// Whether a field's name has a dot, which a strict reading would take for a missing option.
    has_paths: bool,
    out: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Default for JsonLines<T> {
    fn default() -> Self {
        let fields = fields_of::<T>();
        Self { fields, has_paths: fields.iter().any(|name| name.contains('.')), out: PhantomData }
    }
}

impl<T: DeserializeOwned> JsonLines<T> {
    /// Whether it may have a name such as `user.id`, which a strict reading would pass over.
    fn may_reach_into_a_field(&self, text: &str) -> bool {
        memchr::memchr_iter(b'.', text.as_bytes()).any(|dot| {
            let is_before =
                |field| text[..dot].strip_suffix(field).is_some_and(|rest| rest.ends_with('"'));
            self.fields.iter().any(is_before)
        })
    }

    pub(crate) fn parse(&self, text: &str) -> Result<T> {
        // Files that were joined with `cat` each bring their byte-order mark.
        let text = text.trim_start_matches('\u{feff}');
        if !self.has_paths
            && !self.may_reach_into_a_field(text)
            && let Ok(value) = serde_json::from_str(text)
        {
            return Ok(value);
        }
        let parsed =
            serde_json::from_str(text).and_then(|value| T::deserialize(Loose::json(value)));
        // Serde sees one line at a time, so its line number would mislead.
        Ok(parsed
            .map_err(|error| error.to_string().replace(" at line 1 column ", " at column "))?)
    }
}

impl<T: Data> Format for JsonLines<T> {
    type Decoder = Self;

    fn start(&self, _: &Head<'_>) -> Result<Option<Start<Self>>> {
        Ok(Some(Start::lines(Self::default())))
    }
}

impl<T: Data> Decoder for JsonLines<T> {
    type Out = T;

    fn decode(&mut self, record: &Record<'_>) -> Result<Option<T>> {
        let text = record.text()?;
        (!text.trim_ascii().is_empty()).then(|| self.parse(text)).transpose()
    }
}
