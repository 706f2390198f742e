//! Flink's two config formats.
//!
//! `config.yaml` is YAML. `flink-conf.yaml` only looks like it: a value is the rest of its line,
//! even where YAML would refuse it, as in `metrics.scope.task: *.<task_name>`. So a file is read as
//! YAML, and as flat lines if that fails and nothing in it is nested.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::Path;

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use super::ConfigError;

const MOST_BYTES: usize = 1 << 20;
const MOST_DEPTH: usize = 32;
/// Nesting and aliases multiply text, so the result has a limit of its own.
const MOST_EXPANDED_BYTES: usize = 16 * MOST_BYTES;

type Settings = BTreeMap<String, String>;
/// A line number and what is wrong there.
type Fault = (usize, String);

/// Reads a settings file of up to 1 MiB as UTF-8, without its byte-order mark.
pub fn read_text(path: &Path) -> Result<String, ConfigError> {
    let fault = |problem: &dyn std::fmt::Display| ConfigError::new(path.display(), problem);
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| fault(&error))?;
    if bytes.len() > MOST_BYTES {
        return Err(fault(&"a settings file may hold at most 1 MiB"));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| fault(&"the file is not UTF-8 text; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub(super) fn parse(text: &str) -> Result<Settings, Fault> {
    if is_nested(text) {
        return Yaml::parse(text);
    }
    let flat = parse_flat(text);
    let Ok(mut settings) = Yaml::parse(text) else { return flat };
    // YAML would silently make a tag, an anchor, a list or a map of these.
    for (key, value) in flat.into_iter().flatten() {
        if value.starts_with('!')
            || (key.contains("password") && value.starts_with(['&', '[', '{']))
        {
            settings.retain(|other, _| !other.starts_with(&format!("{key}.")));
            settings.insert(key, value);
        }
    }
    Ok(settings)
}

/// Whether a key without a value is followed by a line that belongs to it.
fn is_nested(text: &str) -> bool {
    let indents: Vec<usize> =
        text.lines().map(|line| line.len() - line.trim_start().len()).collect();
    let mut pairs = setting_lines(text).zip(setting_lines(text).skip(1));
    pairs.any(|((number, line), (next_number, next))| {
        let before_anchor = line.split_once(" &").map_or(line, |(before, _)| before);
        before_anchor.ends_with(':')
            && (indents[next_number - 1] > indents[number - 1] || next.starts_with("- "))
    })
}

/// The numbered lines that hold something, without comments.
fn setting_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().map(|line| line.split(" #").next().unwrap_or(line).trim());
    (1..).zip(lines).filter(|(_, line)| !(line.is_empty() || line.starts_with('#')))
}

fn parse_flat(text: &str) -> Result<Settings, Fault> {
    let setting = |(number, line): (usize, &str)| {
        let pair = line.split_once(": ").or_else(|| line.split_once(":\t"));
        let (key, value) = pair.ok_or_else(|| {
            let cause = match line {
                _ if line.contains(":\u{a0}") => ", and not a no-break space",
                _ if line.starts_with("```") => ", and not Markdown's ```",
                _ => "",
            };
            (number, format!("expected `key: value`, with a space after the colon{cause}"))
        })?;
        let value = value.trim();
        let unquoted = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
        Ok((key.trim().into(), unquoted('"').or_else(|| unquoted('\'')).unwrap_or(value).into()))
    };
    let is_empty_key = |line: &str| line.ends_with(':') && !line.contains(char::is_whitespace);
    setting_lines(text).filter(|(_, line)| !is_empty_key(line)).map(setting).collect()
}

/// Flattens YAML events to dotted keys. Scalars keep their text, so `010` and `1.10` stay as typed.
struct Yaml<'a> {
    parser: Parser<std::str::Chars<'a>>,
    line: usize,
    anchors: HashMap<usize, Vec<(String, String)>>,
    expanded_bytes: usize,
}

impl<'a> Yaml<'a> {
    fn parse(text: &'a str) -> Result<Settings, Fault> {
        let parser = Parser::new_from_str(text);
        let mut yaml = Self { parser, line: 1, anchors: HashMap::new(), expanded_bytes: 0 };
        let mut settings = Settings::new();
        loop {
            match yaml.next()? {
                Event::StreamEnd => return Ok(settings),
                Event::StreamStart | Event::DocumentStart | Event::DocumentEnd => {}
                event => {
                    for (key, value) in yaml.node(event, 0)? {
                        if key.is_empty() {
                            return Err((yaml.line, "expected `key: value`".into()));
                        }
                        settings.insert(key, value);
                    }
                }
            }
        }
    }

    fn next(&mut self) -> Result<Event, Fault> {
        let token = self.parser.next_token();
        let (event, mark) = token.map_err(|error| (error.marker().line(), error.info().into()))?;
        self.line = mark.line();
        Ok(event)
    }

    /// The settings below the node that `event` starts. A scalar or list has the empty key.
    fn node(&mut self, event: Event, depth: usize) -> Result<Vec<(String, String)>, Fault> {
        if depth > MOST_DEPTH {
            return Err((self.line, format!("nested more than {MOST_DEPTH} deep")));
        }
        let (anchor, settings) = match event {
            Event::Scalar(text, TScalarStyle::Plain, anchor, _)
                if matches!(text.as_str(), "" | "~" | "null") =>
            {
                (anchor, Vec::new())
            }
            Event::Scalar(text, _, anchor, _) => (anchor, vec![(String::new(), text)]),
            Event::Alias(anchor) => (0, self.anchors.get(&anchor).cloned().unwrap_or_default()),
            Event::SequenceStart(anchor, _) => (anchor, self.sequence(depth)?),
            Event::MappingStart(anchor, _) => (anchor, self.mapping(depth)?),
            _ => return Err((self.line, "expected a value".into())),
        };
        self.spend(settings.iter().map(|(key, value)| key.len() + value.len() + 1).sum())?;
        if anchor != 0 {
            self.anchors.insert(anchor, settings.clone());
        }
        Ok(settings)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.expanded_bytes += bytes;
        if self.expanded_bytes > MOST_EXPANDED_BYTES {
            return Err((self.line, "expands to more than 16 MiB of settings".into()));
        }
        Ok(())
    }

    /// Joins the items with `;`, as Flink's flat form does.
    fn sequence(&mut self, depth: usize) -> Result<Vec<(String, String)>, Fault> {
        let mut items = Vec::new();
        loop {
            let event = self.next()?;
            if event == Event::SequenceEnd {
                return Ok(vec![(String::new(), items.join(";"))]);
            }
            for (key, value) in self.node(event, depth + 1)? {
                items.push(if key.is_empty() { value } else { format!("{key}:{value}") });
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Vec<(String, String)>, Fault> {
        let mut settings = Vec::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(settings),
                Event::Scalar(key, ..) => key,
                _ => return Err((self.line, "a key must be plain text".into())),
            };
            let event = self.next()?;
            let below = self.node(event, depth + 1)?;
            self.spend(below.len() * key.len())?;
            if key == "<<" {
                settings.splice(0..0, below);
                continue;
            }
            settings.extend(below.into_iter().map(|(rest, value)| {
                (if rest.is_empty() { key.clone() } else { format!("{key}.{rest}") }, value)
            }));
        }
    }
}
