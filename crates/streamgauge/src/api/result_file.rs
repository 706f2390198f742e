//! A file that a job writes when it ends.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use streamgauge_metrics::ConfigError;

use crate::{Error, JobError};

/// It is made before the job starts, so that a long run cannot end without a place for its result,
/// and a killed one leaves no earlier run's result behind.
pub(super) struct ResultFile {
    path: PathBuf,
    file: File,
}

impl ResultFile {
    pub(super) fn create(flag: &str, path: PathBuf) -> Result<Self, ConfigError> {
        match File::create(&path) {
            Ok(file) => Ok(Self { path, file }),
            Err(error) => Err(ConfigError::new(format_args!("{flag} {}", path.display()), error)),
        }
    }

    pub(super) fn write(&self, text: &str) -> Result<(), JobError> {
        writeln!(&self.file, "{text}").map_err(|error| {
            JobError::System(Error::from(error).context(self.path.display().to_string()))
        })
    }

    /// Trouble with the file is only logged, since the job's own error matters more.
    pub(super) fn write_after_failure(&self, text: &str) {
        self.write(text).unwrap_or_else(|error| tracing::error!("{error}"));
    }
}
