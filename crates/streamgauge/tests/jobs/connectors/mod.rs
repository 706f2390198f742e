//! The connectors, each against its real server.

#[cfg(feature = "kafka")]
mod blacklist;
#[cfg(feature = "kafka")]
mod broker;
mod elasticsearch;
#[cfg(feature = "kafka")]
mod kafka;
mod redis;

use streamgauge::JobHandle;

fn total(job: &JobHandle, metric: &str) -> f64 {
    job.metrics().named(metric).numbers().sum()
}
