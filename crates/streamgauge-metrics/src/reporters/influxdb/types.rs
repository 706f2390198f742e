//! The types of fields.
//!
//! A field keeps the type of its first value, which may have come from Flink or from another job.
//! The server refuses any other, and refuses a whole batch that has two types for a new field.

use foldhash::HashMap;

use crate::reporters::figures::Number;

const MOST_LEARNT: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Field {
    Int(i64),
    Float(f64),
    Text(String),
}

impl From<Number> for Field {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(value) => Self::Int(value),
            Number::Float(value) => Self::Float(value),
        }
    }
}

impl Field {
    /// The server's word for its type, after an underscore.
    fn suffix(&self) -> &'static str {
        match self {
            Self::Int(_) => "_integer",
            Self::Float(_) => "_float",
            Self::Text(_) => "_string",
        }
    }
}

/// By measurement and field.
#[derive(Default)]
pub(super) struct StoredTypes {
    /// From the server's refusals.
    learnt: HashMap<(String, String), &'static str>,
    /// From the first value of this report.
    guessed: HashMap<(String, String), &'static str>,
}

impl StoredTypes {
    pub(super) fn forget_guesses(&mut self) {
        self.guessed.clear();
    }

    /// The value as the field's type if it can be that. If not, it goes to a field beside it, whose
    /// name has the suffix that is returned.
    pub(super) fn fit(
        &mut self,
        measurement: &str,
        field: &str,
        value: &Field,
    ) -> (&'static str, Field) {
        let key = (measurement.to_owned(), field.to_owned());
        let stored = self
            .learnt
            .get(&key)
            .copied()
            .unwrap_or_else(|| self.guessed.entry(key).or_insert(value.suffix()));
        match (stored, value) {
            ("_float", Field::Int(value)) if value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => {
                ("", Field::Float(*value as f64))
            }
            ("_integer", Field::Float(value)) if (*value as i64) as f64 == *value => {
                ("", Field::Int(*value as i64))
            }
            _ => (if stored == value.suffix() { "" } else { value.suffix() }, value.clone()),
        }
    }

    /// Takes note of a refusal that names a field's type, and says whether that was news.
    pub(super) fn learn(&mut self, refusal: &str) -> bool {
        let conflict = || {
            let (field, rest) =
                refusal.split_once("input field \"")?.1.split_once("\" on measurement \"")?;
            let (measurement, rest) = rest.rsplit_once("\" is type ")?;
            let stored = rest.split_once("already exists as type ")?.1;
            let mut known = ["_integer", "_float", "_string", "_boolean", "_unsigned"].into_iter();
            Some((
                (measurement.to_owned(), field.to_owned()),
                known.find(|known| stored.starts_with(&known[1..]))?,
            ))
        };
        let Some((key, stored)) = conflict().filter(|_| self.learnt.len() < MOST_LEARNT) else {
            return false;
        };
        self.learnt.insert(key, stored) != Some(stored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_damaged_a_refusal_is_news_only_once() {
        let sample = r#"input field "value" on measurement "a b" is type float, already exists as type integer"#;
        let mut lessons = 0;
        for refusal in crate::fuzz::damaged(&[sample], 2000) {
            let (mut types, refusal) = (StoredTypes::default(), String::from_utf8_lossy(&refusal));
            lessons += usize::from(types.learn(&refusal));
            assert!(!types.learn(&refusal), "{refusal}");
        }
        assert!(lessons > 20, "{lessons}");
    }
}
