//! What a job shows of itself while it runs: history, diagnosis, alerts, web pages and Apache Flink's REST API.
//!
//! The monitor never touches a worker. It reads snapshots and sends commands through [`Job`].
//!
//! ```text
//! Job ──snapshot──► frame ──► history ──► diagnosis ◄── flink ◄── a Flink cluster
//!                     ├───────► alerts ──► the log, a webhook, Alertmanager
//!                     └───────► rest, pages ◄── http ◄── Client
//! ```

mod alerts;
mod client;
mod diagnosis;
mod flink;
mod format;
mod frame;
mod history;
mod http;
mod job;
mod monitor;
mod pages;
pub mod plan;
mod recorder;
mod rest;
mod search;
mod secrets;
mod settings;
pub mod status;
mod watch;

pub use alerts::{Alert, AlertRule, Alerts, Statistic};
pub use client::{Client, ClientError, JobSummary};
pub use diagnosis::{Diagnosis, Finding, FindingKind, Names};
pub use job::{AfterSavepoint, Job};
pub use monitor::Monitor;
pub use pages::report_of_refusal;
pub use settings::Settings;
