//! Reads a value whose fields are not quite as a type has them: a number in quotes, a whole number
//! where text is wanted, or `user.id` for an `id` within `user`, and the other way round.

use std::str::FromStr;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Error, Map, Value};

use super::csv_rows::bare;

/// The names of the fields of a struct. Any other type has none.
pub(super) fn fields_of<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut fields: &[&str] = &[];
    let _ = T::deserialize(FieldNames(&mut fields));
    fields
}

/// Notes the names of the fields that a struct asks for, and gives it nothing.
struct FieldNames<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for FieldNames<'_> {
    type Error = de::value::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom(""))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

pub(super) struct Loose {
    value: Value,
    /// Whether it is from CSV, where an empty field is no value, and decimals may follow a comma.
    is_cell: bool,
    /// Its field, for errors.
    name: String,
}

impl Loose {
    pub(super) fn json(value: Value) -> Self {
        Self { value, is_cell: false, name: String::new() }
    }

    pub(super) fn row(cells: Map<String, Value>) -> Self {
        Self { value: cells.into(), is_cell: true, name: String::new() }
    }

    fn parsed<T: FromStr>(&self, text: &str, wanted: &str) -> Result<T, Error> {
        let name = if self.name.is_empty() { "it" } else { &self.name };
        let shown = &text[..text.floor_char_boundary(60)];
        let refuse = |why: &str| Error::custom(format_args!("{name} is {shown:?}, {why}"));
        let mut text = text.trim().to_ascii_lowercase();
        if let Some((_, decimals)) = text.rsplit_once(',').filter(|_| self.is_cell) {
            if decimals.len() == 3 || text.contains('.') {
                return Err(refuse("where the comma may set off thousands; save it without those"));
            }
            text = text.replace(',', ".");
        }
        // Spreadsheets and JavaScript make no difference between 7 and 7.0.
        let whole =
            text.split_once('.').filter(|(_, rest)| rest.bytes().all(|digit| digit == b'0'));
        if self.is_cell
            && whole.is_some_and(|(_, zeros)| zeros.len() == 3)
            && text.parse::<T>().is_err()
        {
            return Err(refuse("where the dot may set off thousands; save it without those"));
        }
        let number = text.parse().ok().or_else(|| whole?.0.parse().ok());
        number.ok_or_else(|| refuse(&format!("which is not {wanted}")))
    }
}

/// The name of a column as one of `fields` spells it, or spells its part before a dot.
pub(super) fn respelt(name: String, fields: &[&str]) -> String {
    let (outer, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
    if fields.contains(&outer) || fields.contains(&&*name) {
        return name;
    }
    let field = fields.iter().find(|field| bare(field) == bare(outer));
    field.map(|field| [field, rest].concat()).unwrap_or(name)
}

/// What `object` has for a field of another shape than its own.
fn reshaped(object: &Map<String, Value>, field: &str) -> Option<Value> {
    if field.contains('.') {
        let (first, rest) = field.split_once('.')?;
        return rest
            .split('.')
            .try_fold(object.get(first)?, |within, step| within.get(step))
            .cloned();
    }
    let inner = object.iter().filter_map(|(name, value)| {
        Some((name.strip_prefix(field)?.strip_prefix('.')?.to_owned(), value.clone()))
    });
    Some(Map::from_iter(inner)).filter(|inner| !inner.is_empty()).map(Value::from)
}

macro_rules! from_text {
    ($($method:ident $visit:ident $wanted:literal)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match &self.value {
                Value::String(text) => visitor.$visit(self.parsed(text, $wanted)?),
                // Beyond 2^53 it may have lost digits.
                Value::Number(number) if number.is_f64() && number.as_f64() < Some(9e15) => {
                    visitor.$visit(self.parsed(&number.to_string(), $wanted)?)
                }
                _ => self.value.$method(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Loose {
    type Error = Error;

    from_text! {
        deserialize_bool visit_bool "true or false"
        deserialize_i8 visit_i8 "a whole number that fits an i8"
        deserialize_i16 visit_i16 "a whole number that fits an i16"
        deserialize_i32 visit_i32 "a whole number that fits an i32"
        deserialize_i64 visit_i64 "a whole number that fits an i64"
        deserialize_i128 visit_i128 "a whole number that fits an i128"
        deserialize_u8 visit_u8 "a whole number that fits a u8"
        deserialize_u16 visit_u16 "a whole number that fits a u16"
        deserialize_u32 visit_u32 "a whole number that fits a u32"
        deserialize_u64 visit_u64 "a whole number that fits a u64"
        deserialize_u128 visit_u128 "a whole number that fits a u128"
        deserialize_f32 visit_f32 "a number"
        deserialize_f64 visit_f64 "a number"
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self { value, is_cell, name } = self;
        match value {
            Value::Object(object) => {
                let entries = object.into_iter().map(|(name, value)| {
                    let key = Self { value: name.as_str().into(), is_cell, name: "a key".into() };
                    (key, Self { value, is_cell, name })
                });
                MapDeserializer::new(entries).deserialize_any(visitor)
            }
            Value::Array(items) => {
                let items =
                    items.into_iter().map(|value| Self { value, is_cell, name: name.clone() });
                SeqDeserializer::new(items).deserialize_any(visitor)
            }
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Number(number) if !number.is_f64() => visitor.visit_string(number.to_string()),
            other => other.deserialize_string(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() || (self.is_cell && self.value == "") {
            return visitor.visit_none();
        }
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let Value::Object(object) = &mut self.value {
            // The outermost names have been matched with the header already.
            if self.is_cell && !self.name.is_empty() {
                let cells = std::mem::take(object).into_iter();
                *object = Map::from_iter(cells.map(|(name, cell)| (respelt(name, fields), cell)));
            }
            for &field in fields {
                if !object.contains_key(field) {
                    let value = reshaped(object, field);
                    object.extend(value.map(|value| (field.into(), value)));
                }
            }
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.value.deserialize_enum(name, variants, visitor)
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for Loose {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
