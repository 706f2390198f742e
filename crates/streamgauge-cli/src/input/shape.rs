//! A shortcut through JSON lines that differ from an earlier one only in their values, as most do.
//!
//! What stands between the values is compared with that line's, and only the values are scanned. A
//! line that does not fit in every byte is left to the parser, so this decides nothing.

use std::ops::Range;

/// The text around the strings, numbers, booleans and nulls of a line that is known to be JSON.
#[derive(Clone)]
pub struct Shape {
    /// What comes before each value, and which of the fields that value is.
    steps: Vec<(Literal, [bool; 3])>,
    end: Vec<u8>,
}

#[derive(Clone)]
struct Literal {
    bytes: Vec<u8>,
    /// Its first bytes as one word, and which bits of that count.
    head: (u128, u128),
}

impl Literal {
    fn new(bytes: &[u8]) -> Self {
        let word = |byte: fn(u8) -> u8| {
            u128::from_le_bytes(std::array::from_fn(|at| bytes.get(at).copied().map_or(0, byte)))
        };
        Self { bytes: bytes.into(), head: (word(|byte| byte), word(|_| u8::MAX)) }
    }

    #[inline]
    fn begins(&self, text: &[u8]) -> bool {
        match text.first_chunk().filter(|_| self.bytes.len() <= size_of::<u128>()) {
            Some(&word) => u128::from_le_bytes(word) & self.head.1 == self.head.0,
            None => text.starts_with(&self.bytes),
        }
    }
}

impl Shape {
    /// Of a line whose fields have their values at `places`. There is none if one is an object or an array.
    pub fn of(line: &[u8], places: [Option<usize>; 3]) -> Option<Self> {
        let (mut steps, mut since, mut at) = (Vec::new(), 0, 0);
        while at < line.len() {
            let Some(length) = value_length(&line[at..]) else {
                at += 1;
                continue;
            };
            if !line[at + length..].trim_ascii_start().starts_with(b":") {
                steps.push((Literal::new(&line[since..at]), places.map(|place| place == Some(at))));
                since = at + length;
            }
            at += length;
        }
        let is_placed =
            |field: usize| places[field].is_none() || steps.iter().any(|(_, is)| is[field]);
        (0..3).all(is_placed).then(|| Self { end: line[since..].into(), steps })
    }

    /// Where the fields' values are, if the line has this shape.
    #[inline]
    pub fn fit(&self, line: &[u8]) -> Option<[Option<Range<usize>>; 3]> {
        let (mut found, mut at) = ([None, None, None], 0);
        for (literal, fields) in &self.steps {
            let start = literal.begins(&line[at..]).then_some(at + literal.bytes.len())?;
            at = start + value_length(&line[start..])?;
            for (found, _) in found.iter_mut().zip(fields).filter(|(_, is_its)| **is_its) {
                *found = Some(start..at);
            }
        }
        line[at..].iter().eq(&self.end).then_some(found)
    }
}

/// Of the string, number, boolean or null that `text` begins with.
#[inline(always)]
fn value_length(text: &[u8]) -> Option<usize> {
    match text.first()? {
        b'"' => string_length(text),
        b'-' | b'0'..=b'9' => number_length(text),
        _ => ["true", "false", "null"]
            .into_iter()
            .find(|word| text.starts_with(word.as_bytes()))
            .map(str::len),
    }
}

const ONES: u64 = u64::MAX / 0xff;

/// The high bit of each byte that is below `limit`. Those after the first may be wrong.
#[inline]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES * 0x80)
}

/// The first place from `at` on whose byte `marks` finds, eight at a time. It must find a zero.
#[inline]
fn next_marked(text: &[u8], mut at: usize, marks: impl Fn(u64) -> u64) -> usize {
    loop {
        let word = match text[at..].first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => text[at..].iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        match marks(word) {
            0 => at += 8,
            marked => return at + marked.trailing_zeros() as usize / 8,
        }
    }
}

#[inline(always)]
fn string_length(text: &[u8]) -> Option<usize> {
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let mut at = 1;
    loop {
        at = next_marked(text, at, |word| {
            equal(word, b'"') | equal(word, b'\\') | below(word, b' ')
        });
        at += match &text[at..] {
            [b'"', ..] => return Some(at + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
    }
}

#[inline(always)]
fn number_length(text: &[u8]) -> Option<usize> {
    let others = |word: u64| {
        let value = word ^ (ONES * u64::from(b'0'));
        (value.wrapping_add(ONES * (0x80 - 10)) | value) & (ONES * 0x80)
    };
    let digits = |from: usize| Some(next_marked(text, from, others)).filter(|&end| end > from);
    let first = usize::from(text[0] == b'-');
    let mut at = digits(first).filter(|&end| end == first + 1 || text[first] != b'0')?;
    if text.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = text.get(at) {
        at = digits(at + 1 + usize::from(matches!(text.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}
