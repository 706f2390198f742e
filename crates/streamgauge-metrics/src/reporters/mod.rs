//! Reporters carry snapshots to monitoring systems.
//!
//! Each runs on threads of its own, and reads the registry through a [`Feed`] that applies its
//! filters and keeps its health. [`Reporters`] sets them up from a configuration. For a reporter of
//! your own, implement [`Push`].

mod feed;
mod figures;
mod graphite;
mod health;
mod influxdb;
mod jmx;
mod log;
mod options;
mod otlp;
mod prometheus;
mod schedule;
mod setup;
mod statsd;
mod transport;
mod view;

use std::net::SocketAddr;

pub use feed::{Feed, Report};
pub use graphite::Graphite;
pub use health::{Dropped, Outage, ReporterHealth, Roster};
pub use prometheus::Prometheus;
pub use setup::{Reporters, Running};

use crate::ConfigError;

/// Why a report did not arrive.
pub type PushError = Box<dyn std::error::Error + Send + Sync>;

/// A reporter that sends the metrics somewhere at each interval, and once more when the job ends.
///
/// It has a thread to itself, so it may wait. An error or a panic is counted and logged, and the
/// next report is made all the same.
///
/// ```
/// use streamgauge_metrics::reporters::{Push, PushError, Report};
///
/// struct ToFile(std::path::PathBuf);
///
/// impl Push for ToFile {
///     fn push(&mut self, report: &Report) -> Result<(), PushError> {
///         let named = report.identified(&|part| part.replace(' ', "_"));
///         let lines = named.iter().filter_map(|(name, sample)| {
///             Some(format!("{name} {}\n", sample.value.number()?))
///         });
///         Ok(std::fs::write(&self.0, lines.collect::<String>())?)
///     }
/// }
/// ```
pub trait Push: Send + 'static {
    /// Sends one report.
    fn push(&mut self, report: &Report) -> Result<(), PushError>;

    /// Sends the last report, in place of [`push`](Self::push).
    fn finish(&mut self, report: &Report) -> Result<(), PushError> {
        self.push(report)
    }

    /// Says what it would do with `report`, without opening a connection.
    fn preview(&self, _report: &Report) -> Preview {
        Preview::default()
    }
}

/// Any reporter. One that is not a [`Push`], such as a server, implements this itself.
pub trait Reporter: Send + 'static {
    /// Starts reporting, on threads of its own.
    fn start(self: Box<Self>, feed: Feed) -> Result<Box<dyn RunningReporter>, ConfigError>;

    /// As [`Push::preview`].
    fn preview(&self, _report: &Report) -> Preview {
        Preview::default()
    }
}

/// A reporter at work. Dropping it stops it.
pub trait RunningReporter: Send {
    /// Where it listens, if it does.
    fn address(&self) -> Option<SocketAddr> {
        None
    }

    /// Called on all reporters before any is dropped, so that they can finish side by side.
    fn begin_stopping(&mut self) {}
}

/// What a reporter would do, for a person to read. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preview {
    /// Such as `sends to Graphite at localhost:2003 over TCP every 10s`.
    pub action: String,
    /// The name that it would give to the first metric of the report, if its filters leave one.
    pub sample: Option<String>,
    /// The host and port that it would have to get, if no other would do.
    pub needs: Option<(String, u16)>,
}
