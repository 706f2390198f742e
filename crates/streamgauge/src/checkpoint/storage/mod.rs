//! Where checkpoints are kept: a folder, or a prefix in S3.

mod folder;
#[cfg(feature = "s3")]
mod s3;

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use streamgauge_metrics::Config;

use crate::Result;

/// Files by paths that are relative to one place, with `/` between their parts.
pub(crate) trait Storage: Send + Sync {
    /// The file appears whole or not at all, and is durable when this returns.
    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()>;

    /// `None` if there is no such file. A range that goes past its end gives less.
    fn get(&self, path: &str, range: Option<Range<u64>>) -> Result<Option<Vec<u8>>>;

    /// The files in `folder`, and the folders if there are any.
    fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// Removes a file, or a folder with the files in it, if it is there.
    fn remove(&self, path: &str) -> Result<()>;

    /// Keeps other jobs out until `unlock`, or until the process dies. `false` if one is in.
    fn lock(&self) -> Result<bool>;

    fn unlock(&self);
}

#[derive(Clone)]
pub(crate) enum Location {
    Folder(PathBuf),
    #[cfg(feature = "s3")]
    S3(s3::Address),
}

impl Location {
    pub(super) const KEYS: [&str; 4] =
        ["s3.endpoint", "s3.access-key", "s3.secret-key", "s3.region"];

    #[cfg_attr(not(feature = "s3"), expect(unused_variables))]
    pub(crate) fn parse(text: &str, config: &Config) -> Result<Self, String> {
        let text = text.trim();
        let text = text
            .strip_suffix(super::format::METADATA)
            .filter(|folder| folder.ends_with('/'))
            .unwrap_or(text);
        let folder = match text.split_once("://") {
            None => text.strip_prefix("file:").unwrap_or(text),
            Some(("file", path)) => path,
            #[cfg(feature = "s3")]
            Some(("s3" | "s3a" | "s3p", path)) => {
                return s3::Address::parse(path, config).map(Self::S3);
            }
            #[cfg(not(feature = "s3"))]
            Some(("s3" | "s3a" | "s3p", _)) => {
                return Err("this build has no S3; build it with the cargo feature s3".into());
            }
            Some((scheme, _)) => {
                return Err(format!("expected a folder, file:// or s3://, not {scheme}://"));
            }
        };
        let absolute = std::path::absolute(folder).map_err(|error| error.to_string())?;
        Ok(Self::Folder(absolute.components().collect()))
    }

    pub(super) fn join(&self, name: &str) -> Self {
        match self {
            Self::Folder(path) => Self::Folder(path.join(name)),
            #[cfg(feature = "s3")]
            Self::S3(address) => Self::S3(address.join(name)),
        }
    }

    /// The place above it, and its name there.
    pub(super) fn split(&self) -> Option<(Self, String)> {
        match self {
            Self::Folder(path) => {
                Some((Self::Folder(path.parent()?.into()), path.file_name()?.to_str()?.into()))
            }
            #[cfg(feature = "s3")]
            Self::S3(address) => address.split().map(|(above, name)| (Self::S3(above), name)),
        }
    }

    pub(super) fn open(&self) -> Result<Arc<dyn Storage>> {
        Ok(match self {
            Self::Folder(path) => Arc::new(folder::Folder::new(path.clone())),
            #[cfg(feature = "s3")]
            Self::S3(address) => Arc::new(s3::Bucket::connect(address)?),
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            #[cfg(feature = "s3")]
            Self::S3(address) => address.fmt(f),
        }
    }
}
