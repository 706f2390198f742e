//! Where events come from.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use streamgauge::Error;
use streamgauge::connectors::{FileSource, FollowSource, SocketSource, StdinSource};
use streamgauge::prelude::*;

use super::EventFormat;
use crate::address::Address;
use crate::event::Parsed;

const STDIN: &str = "/dev/stdin";

#[derive(clap::Args)]
pub struct OriginFlags {
    /// JSON Lines or CSV: files, - for standard input, tcp://HOST:PORT or kafka://HOST:PORT/TOPIC
    #[arg(required = true)]
    input: Vec<PathBuf>,
    /// Go on reading as the files grow, and as they are rotated
    #[arg(short, long)]
    follow: bool,
    /// Where to begin in a topic: earliest, latest or a time [default: where the group is, or earliest]
    #[arg(long, value_name = "WHERE")]
    from: Option<String>,
    /// Read a topic like a file: as far as it goes now, with nothing late
    #[arg(long, conflicts_with = "follow")]
    bounded: bool,
}

pub enum Origin {
    /// With their size, unless one is a folder.
    Files(Vec<PathBuf>, Option<u64>),
    Followed(Vec<PathBuf>),
    Pipe(PathBuf),
    /// With its size, if it is redirected from a file.
    Stdin(Option<u64>),
    Socket(String, u16),
    Topic(Topic),
}

#[cfg_attr(not(feature = "kafka"), expect(dead_code))]
pub struct Topic {
    pub brokers: String,
    pub name: String,
    pub from: Option<String>,
    pub is_bounded: bool,
}

impl OriginFlags {
    pub fn origin(self) -> Result<Origin> {
        let Self { input, follow, from, bounded } = self;
        let address = |path: &'_ Path| !path.exists() && path.to_string_lossy().contains("://");
        if input.len() > 1 && input.iter().any(|path| path == "-" || address(path)) {
            return Err("only files and folders can be watched together".into());
        }
        let text = input[0].to_string_lossy().into_owned();
        match Address::parse(&text).filter(|_| address(&input[0])) {
            Some(address) if address.scheme == "kafka" => {
                let (brokers, name) = address.kafka()?;
                Ok(Origin::Topic(Topic { brokers, name, from, is_bounded: bounded }))
            }
            _ if from.is_some() || bounded => Err("--from and --bounded are for kafka://".into()),
            Some(Address { scheme: "tcp", server, path }) => {
                let parts = server.rsplit_once(':').filter(|_| path.is_empty());
                let parts = parts.and_then(|(host, port)| Some((host, port.parse().ok()?)));
                let (host, port) =
                    parts.ok_or_else(|| format!("expected tcp://HOST:PORT, not {text}"))?;
                Ok(Origin::Socket(host.trim_matches(['[', ']']).into(), port))
            }
            Some(Address { scheme, .. }) => Err(format!(
                "cannot read {scheme}://; INPUT is a file, -, tcp://HOST:PORT or kafka://HOST:PORT/TOPIC"
            )
            .into()),
            None if text == "-" => {
                let file = fs::metadata(STDIN).ok().filter(fs::Metadata::is_file);
                if follow && file.is_some() {
                    return Err("--follow needs the file's name, to see it being rotated".into());
                }
                Ok(Origin::Stdin(file.map(|file| file.len())))
            }
            None => Origin::on_disk(input, follow),
        }
    }
}

impl Origin {
    fn on_disk(mut paths: Vec<PathBuf>, follow: bool) -> Result<Self> {
        let look = |path: &PathBuf| {
            let context = format!("cannot read {}", path.display());
            fs::metadata(path).map_err(|error| Error::from(error).context(context))
        };
        let found = paths.iter().map(look).collect::<Result<Vec<_>>>()?;
        let mut named = std::collections::HashMap::new();
        for (path, found) in paths.iter().zip(&found) {
            if named.insert((found.dev(), found.ino()), path).is_some() {
                return Err(format!("{} is named twice", path.display()).into());
            }
        }
        for path in &paths {
            if let Some(folder) = folders_above(path).find_map(|folder| named.get(&folder)) {
                return Err(format!(
                    "{} is within {}, and would be read twice",
                    path.display(),
                    folder.display()
                )
                .into());
            }
        }
        let are_files = found.iter().all(fs::Metadata::is_file);
        match found.iter().position(|found| !found.is_file() && !found.is_dir()) {
            Some(_) if paths.len() == 1 => Ok(Self::Pipe(paths.remove(0))),
            Some(pipe) => {
                Err(format!("{} is a pipe, and can only be watched alone", paths[pipe].display())
                    .into())
            }
            None if follow && !are_files => Err("--follow takes files, and no folder".into()),
            None if follow => Ok(Self::Followed(paths)),
            None => {
                Ok(Self::Files(paths, are_files.then(|| found.iter().map(fs::Metadata::len).sum())))
            }
        }
    }

    /// Whether events come as time passes, and not all at once.
    pub fn is_live(&self) -> bool {
        match self {
            Self::Files(..) | Self::Stdin(Some(_)) => false,
            Self::Topic(topic) => !topic.is_bounded,
            _ => true,
        }
    }

    /// Whether it has parts that go on independently, of which some may fall silent.
    pub fn has_parts(&self) -> bool {
        matches!(self, Self::Topic(_)) || self.paths().len() > 1
    }

    /// What a checkpoint must have been made with, beside the files that it knows itself.
    pub fn describe(&self) -> String {
        if let Self::Topic(topic) = self {
            format!("the topic {:?} and ", topic.name)
        } else {
            String::new()
        }
    }

    pub fn size(&self) -> Option<u64> {
        if let Self::Files(_, size) | Self::Stdin(size) = self { *size } else { None }
    }

    pub fn paths(&self) -> Vec<&Path> {
        match self {
            Self::Files(paths, _) | Self::Followed(paths) => {
                paths.iter().map(AsRef::as_ref).collect()
            }
            Self::Pipe(path) => vec![path],
            Self::Stdin(_) => vec![Path::new(STDIN)],
            Self::Socket(..) | Self::Topic(_) => Vec::new(),
        }
    }

    /// Its sources, each with what tells it from the others.
    pub fn read(
        self,
        env: &Environment,
        format: EventFormat,
    ) -> Result<Vec<(String, DataStream<Parsed>)>> {
        let only = match self {
            Self::Followed(paths) if paths.len() > 1 => {
                let follow = |path: &PathBuf| {
                    let source = FollowSource::new(path, format.clone());
                    if let Some(old) = paths.iter().find(|other| source.rotates_to(other)) {
                        let (old, log) = (old.display(), path.display());
                        return Err(format!("{old} is a rotation of {log}, whose lines would be read twice; follow {log} without it").into());
                    }
                    Ok((format!(" {}", path.display()), env.add_source(source)))
                };
                return paths.iter().map(follow).collect();
            }
            Self::Followed(paths) => env.add_source(FollowSource::new(&paths[0], format)),
            Self::Files(paths, _) => env.add_source(FileSource::several(paths, format)),
            Self::Pipe(path) => env.add_source(FileSource::new(path, format)).set_parallelism(1),
            Self::Stdin(Some(_)) if env.has_checkpoints() => {
                env.add_source(FileSource::new(STDIN, format))
            }
            Self::Stdin(_) => env.add_source(StdinSource::new(format)),
            Self::Socket(host, port) => env.add_source(SocketSource::new(&host, port, format)),
            #[cfg(feature = "kafka")]
            Self::Topic(topic) => super::topic::read(env, topic, &format)?,
            #[cfg(not(feature = "kafka"))]
            Self::Topic(_) => return Err(crate::address::without_kafka()),
        };
        Ok(vec![(String::new(), only)])
    }
}

/// The device and inode of a file or a folder.
pub fn identity(path: &Path) -> Option<(u64, u64)> {
    let found = fs::metadata(path).ok().filter(|found| found.is_file() || found.is_dir())?;
    Some((found.dev(), found.ino()))
}

/// The identity of each folder that `path` is within.
pub fn folders_above(path: &Path) -> impl Iterator<Item = (u64, u64)> {
    let whole = path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_default();
    Vec::from_iter(whole.ancestors().skip(1).filter_map(identity)).into_iter()
}
