//! Picks three fields out of a JSON object, without building the rest of it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use streamgauge::Result;

use super::fields::Values;
use super::shape::Shape;

/// A log has a few kinds of line.
const MOST_SHAPES: usize = 4;
/// Once that many are known, one in so many lines that fit none is learnt.
const RELEARN_EVERY: u32 = 64;

/// One reader's way to the fields, which are the same in every call.
#[derive(Clone, Default)]
pub struct Picker {
    /// The newest first.
    shapes: Vec<Shape>,
    misses: u32,
}

impl Picker {
    /// The text of each field. A number keeps its digits, so `7` and `"7"` are one key. In `a.b` the
    /// dot is either part of a name or a step into an object.
    #[inline]
    pub fn pick<'a>(&mut self, line: &'a str, paths: [&str; 3]) -> Result<Values<'a>> {
        let [key, time, error] =
            match self.shapes.iter().find_map(|shape| shape.fit(line.as_bytes())) {
                Some(places) => places.map(|place| line.get(place?)),
                None => self.parse(line, paths)?,
            };
        Ok([text(key, Some(paths[0]))?, text(time, Some(paths[1]))?, text(error, None)?])
    }

    fn parse<'a>(&mut self, line: &'a str, paths: [&str; 3]) -> Result<Found<'a>> {
        let mut found = [None; 3];
        search(line, paths.map(Some), &mut found).map_err(|error| {
            let cause = error.to_string().replace(" at line 1 column ", " at column ");
            if error.is_data() {
                "it is not a JSON object".into()
            } else {
                format!("it is not JSON ({cause})")
            }
        })?;
        self.misses = self.misses.wrapping_add(1);
        if self.misses <= MOST_SHAPES as u32 || self.misses.is_multiple_of(RELEARN_EVERY) {
            let places = found.map(|value| Some(value?.as_ptr().addr() - line.as_ptr().addr()));
            self.shapes.splice(..0, Shape::of(line.as_bytes(), places));
            self.shapes.truncate(MOST_SHAPES);
        }
        Ok(found)
    }
}

/// A field whose `path` is given must not be an object or an array.
#[inline(always)]
fn text<'a>(json: Option<&'a str>, path: Option<&str>) -> Result<Option<Cow<'a, str>>> {
    let Some(json) = json else { return Ok(None) };
    Ok(Some(match (json.as_bytes()[0], path) {
        (b'n', _) => "".into(),
        (b'"', _) if json.bytes().all(|byte| byte != b'\\') => json[1..json.len() - 1].into(),
        (b'"', _) => serde_json::from_str::<String>(json)?.into(),
        (b'{' | b'[', Some(path)) => return Err(format!("{path} is not text or a number").into()),
        _ => json.into(),
    }))
}

/// The JSON of each field.
type Found<'a> = [Option<&'a str>; 3];

fn search<'a>(
    object: &'a str,
    paths: [Option<&str>; 3],
    found: &mut Found<'a>,
) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_str(object);
    parser.deserialize_map(Search { paths, found })?;
    parser.end()
}

struct Search<'s, 'a> {
    /// What is left of each path, if it leads into this object.
    paths: [Option<&'s str>; 3],
    found: &'s mut Found<'a>,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Visitor<'a> for Search<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut object: M) -> Result<(), M::Error> {
        while let Some(Name(name)) = object.next_key()? {
            let rests = self.paths.map(|path| {
                let rest = path?.as_bytes().get(name.len()).is_none_or(|&next| next == b'.');
                path.filter(|_| rest)?.strip_prefix(&*name)
            });
            if rests.iter().all(Option::is_none) {
                object.next_value::<IgnoredAny>()?;
                continue;
            }
            let value: &RawValue = object.next_value()?;
            for (found, rest) in self.found.iter_mut().zip(rests) {
                if rest.is_some_and(str::is_empty) {
                    *found = Some(value.get());
                }
            }
            if value.get().starts_with('{') {
                let deeper = rests.map(|rest| rest?.strip_prefix('.'));
                search(value.get(), deeper, self.found).map_err(serde::de::Error::custom)?;
            }
        }
        Ok(())
    }
}

/// The path of every field of a line.
pub fn names(line: &str) -> Vec<String> {
    fn paths(value: Value, prefix: &str) -> Vec<String> {
        let Value::Object(object) = value else { return vec![prefix.trim_end_matches('.').into()] };
        object
            .into_iter()
            .flat_map(|(name, value)| paths(value, &format!("{prefix}{name}.")))
            .take(100)
            .collect()
    }
    serde_json::from_str(line).map(|value| paths(value, "")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(line: &str, paths: [&str; 3]) -> [Option<String>; 3] {
        Picker::default().pick(line, paths).unwrap().map(|value| value.map(String::from))
    }

    #[test]
    fn values_keep_their_text() {
        let line =
            r#"{"id": 12345678901234567890123, "n\u0061me": "\u5317\"", "ok": null, "idx": 1}"#;
        let expected = ["12345678901234567890123", "北\"", ""].map(|text| Some(text.into()));
        assert_eq!(picked(line, ["id", "name", "ok"]), expected);
    }

    #[test]
    fn a_known_shape_changes_no_result() {
        let lines = [
            r#"{"id":"u-1","at":1798859045000,"kind":"error","a rather long name of a field":-0.5e+3}"#,
            r#"{ "in": {"id": "北\"\u4eac", "at": 10}, "list": [true, null, "a:"], "id": 0, "kind": false }"#,
            r#"{"at":1,"at":"again","kind":{"x":1},"id":null}"#,
        ];
        let pieces = Vec::from_iter(
            "\" \\ \\u \\ud83d \\n \t 0 19 - + . e , : { } [ ] null true é kind 12345678"
                .split(' ')
                .chain([" ", ""]),
        );
        let (mut rng, mut fitted) = (fastrand::Rng::with_seed(1), 0);
        for round in 0..30_000 {
            let (line, paths) =
                (lines[round % 3], [["id", "at", "kind"], ["in.id", "in.at", "id"]][round % 2]);
            let (mut taught, mut changed) = (Picker::default(), line.to_owned());
            taught.pick(line, paths).unwrap();
            for _ in 0..rng.usize(1..3) {
                let start = changed.floor_char_boundary(rng.usize(..changed.len()));
                let end = changed.ceil_char_boundary(start + rng.usize(..3));
                changed.replace_range(start..end, pieces[rng.usize(..pieces.len())]);
            }
            let [quick, parsed] = [&mut taught, &mut Picker::default()]
                .map(|picker| picker.pick(&changed, paths).map_err(|error| error.to_string()));
            assert_eq!(quick, parsed, "{changed}");
            fitted += usize::from(quick.is_ok() && taught.misses == 1);
        }
        assert!(fitted > 1000, "{fitted}");
    }

    #[test]
    fn a_dot_is_part_of_a_name_or_a_step() {
        let line = r#"{"a.b": 1, "c": {"d.e": {"f": 2}, "g": 3}, "x": {"g": 4}}"#;
        assert_eq!(
            picked(line, ["a.b", "c.d.e.f", "g"]),
            [Some("1".into()), Some("2".into()), None]
        );
        assert_eq!(names(line), ["a.b", "c.d.e.f", "c.g", "x.g"]);
    }
}
