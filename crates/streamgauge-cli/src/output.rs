//! Where alerts go, and in what form.

use std::fs;
use std::path::{Path, PathBuf};

use compact_str::CompactString;
use serde::{Serialize, Serializer};
use streamgauge::DataSink;
use streamgauge::connectors::{ElasticsearchSink, FileSink, Print, RedisCommands, RedisSink};
use streamgauge::prelude::*;

use crate::address::Address;

/// Elasticsearch takes ids of up to 512 bytes, of which the window needs some.
const LONGEST_KEY_IN_ID: usize = 400;

/// A line of output.
#[derive(Serialize)]
pub struct Printed {
    pub alert: Option<&'static str>,
    pub key: CompactString,
    #[serde(serialize_with = "as_text")]
    pub window_start: Timestamp,
    #[serde(serialize_with = "as_text")]
    pub window_end: Timestamp,
    pub total: u64,
    pub errors: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

fn as_text<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

impl Printed {
    /// The same in a replay, so that a store can overwrite it.
    fn id(&self) -> String {
        let Self { key, window_start, .. } = self;
        if key.len() <= LONGEST_KEY_IN_ID {
            return format!("{key}:{window_start}");
        }
        let digest = murmur3::murmur3_x64_128(&mut key.as_bytes(), 0).unwrap_or_default();
        let start = &key[..key.floor_char_boundary(LONGEST_KEY_IN_ID)];
        format!("{start}~{digest:032x}:{window_start}")
    }

    /// Every field is set, since `HSET` would leave one from before.
    fn set_hash(&self, prefix: &str, commands: &mut RedisCommands<'_>) {
        let fields: [(&str, &dyn ToString); 7] = [
            ("alert", &self.alert.unwrap_or_default()),
            ("key", &self.key),
            ("window_start", &self.window_start),
            ("window_end", &self.window_end),
            ("total", &self.total),
            ("errors", &self.errors),
            ("partial", &self.partial),
        ];
        let fields = fields.into_iter().flat_map(|(name, value)| [name.into(), value.to_string()]);
        commands.add(["HSET".into(), format!("{prefix}:{}", self.id())].into_iter().chain(fields));
    }
}

pub enum Output {
    Print,
    Folder(PathBuf),
    /// The brokers and the topic.
    Kafka(String, String),
    /// The server's URL and the index.
    Elasticsearch(String, String),
    /// The database's URL and the prefix.
    Redis(String, String),
}

impl Output {
    pub fn parse(output: Option<PathBuf>) -> Result<Self> {
        let Some(output) = output else { return Ok(Self::Print) };
        let Some(address) = output.to_str().and_then(Address::parse) else {
            return Ok(Self::Folder(output));
        };
        let Address { scheme, server, path } = address;
        let (store, protocol) = scheme.split_once('+').unwrap_or((scheme, "http"));
        Ok(match (store, protocol) {
            ("kafka", "http") => {
                address.kafka().map(|(brokers, topic)| Self::Kafka(brokers, topic))?
            }
            ("elasticsearch" | "opensearch", "http" | "https") => {
                Self::Elasticsearch(format!("{protocol}://{server}"), address.name("INDEX")?.into())
            }
            ("redis", "http") => {
                let is_number = |text: &str| text.parse::<u32>().is_ok();
                if is_number(path) {
                    return Err(format!("the database {path} needs a prefix after it: redis://HOST:PORT/{path}/PREFIX").into());
                }
                let numbered = path.split_once('/').filter(|(database, _)| is_number(database));
                let (database, path) = numbered.unwrap_or(("0", path));
                let prefix = Address { path, ..address }.name("PREFIX")?.trim_end_matches(':');
                Self::Redis(format!("redis://{server}/{database}"), prefix.into())
            }
            _ => {
                return Err(format!("cannot write to {scheme}://; --output is a folder, kafka://, elasticsearch://, elasticsearch+https:// or redis://").into());
            }
        })
    }

    pub fn folder(&self) -> Option<&Path> {
        if let Self::Folder(folder) = self { Some(folder) } else { None }
    }

    /// For a file that is read again from its start.
    pub fn refuse_repeating(&self) -> Result<()> {
        let Some(folder) = self.folder() else { return Ok(()) };
        let mut files = fs::read_dir(folder).into_iter().flatten().flatten();
        if files.any(|file| file.path().extension().is_some_and(|end| end == "jsonl")) {
            let folder = folder.display();
            return Err(format!("--fresh would repeat the alerts that {folder} holds; empty it, or name another --output").into());
        }
        Ok(())
    }

    pub fn write(self, lines: DataStream<Printed>) -> Result<DataSink> {
        Ok(match self {
            Self::Print => lines.add_sink(Print::json_lines()),
            Self::Folder(folder) => lines.add_sink(FileSink::json_lines(folder)),
            #[cfg(feature = "kafka")]
            Self::Kafka(brokers, topic) => lines.add_sink(
                streamgauge::connectors::KafkaSink::json(&brokers, &topic)
                    .key(|line: &Printed| line.key.to_string()),
            ),
            #[cfg(not(feature = "kafka"))]
            Self::Kafka(_brokers, _topic) => return Err(crate::address::without_kafka()),
            Self::Elasticsearch(url, index) => {
                lines.add_sink(ElasticsearchSink::new(&url, &index).id(Printed::id))
            }
            Self::Redis(url, prefix) => {
                lines.add_sink(RedisSink::new(&url, move |line: &Printed, to| {
                    line.set_hash(&prefix, to);
                    Ok(())
                }))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_damaged_an_address_is_read_or_refused_without_its_password() {
        let samples = [
            "redis://:hunter2@a:1/3/p:",
            "opensearch+https://me:hunter2@[::1]:9/i",
            "kafka://a:1,b/t",
        ];
        let mut verdicts = [0; 2];
        for text in crate::fuzz::damaged(&samples, 3000) {
            let text = String::from_utf8_lossy(&text).into_owned();
            let has_strayed =
                text.split_once("://").is_some_and(|(scheme, _)| scheme.contains("hunter2"));
            let parsed = Output::parse(Some(text.into()));
            verdicts[usize::from(parsed.is_ok())] += 1;
            let said = parsed.err().map(|error| error.to_string()).unwrap_or_default();
            assert!(has_strayed || !said.contains("hunter2"), "{said}");
        }
        assert!(verdicts.iter().all(|&count| count > 100), "{verdicts:?}");
    }
}
