//! Metrics, accumulators, configuration and reporters under Apache Flink's names.
//!
//! Data flows one way. A thread updates the cells it owns, a [`Registry`] reads them into an
//! immutable [`Snapshot`], and reporters read snapshots. Updating a cell takes no lock, so a
//! reader cannot slow the writer.
//!
//! ```
//! use streamgauge_metrics::{Registry, Scope};
//!
//! let registry = Registry::default();
//! let group = registry.group(Scope::task_manager("localhost", "tm-1"));
//! group.add_label("table", "users").counter("rows").inc_by(3);
//!
//! assert_eq!(registry.snapshot().named("rows").with("table", "users").sum(), Some(3.0));
//! ```

pub mod accumulators;
mod callback;
mod clock;
pub mod config;
#[cfg(test)]
#[path = "../../streamgauge/tests/support/fuzz.rs"]
mod fuzz;
mod group;
mod instruments;
pub mod net;
mod process;
mod registry;
pub mod reporters;
mod sampler;
mod scope;
mod snapshot;
mod trail;

pub use clock::Clock;
pub use config::{Config, ConfigError};
pub use group::{MetricGroup, OVERFLOW};
pub use instruments::{
    Counter, Distribution, FractionalHistogram, Gauge, Histogram, Meter, Peak, Probe, QUANTILES,
    SharedCounter, Statistics,
};
pub use process::host_name;
pub use registry::{DEFAULT_SERIES_LIMIT, Registry};
pub use sampler::Sampler;
pub use scope::{GroupPath, Level, Part, Scope};
pub use snapshot::{Reading, Sample, Selection, Snapshot, Value};
pub use trail::Trail;
