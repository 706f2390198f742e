//! What a job shows of itself while it runs: history, web pages and Apache Flink's REST API.
//!
//! The monitor never touches a worker. It reads snapshots and sends commands through [`Job`].
//!
//! ```text
//! Job ──snapshot──► frame ──each second──► history
//!                     └────────┬──────────────┘
//!                         rest, pages ◄── http ◄── Client
//! ```

mod client;
mod format;
mod frame;
mod history;
mod http;
mod job;
mod monitor;
mod pages;
pub mod plan;
mod rest;
mod search;
mod secrets;
mod settings;
pub mod status;
mod watch;

pub use client::{Client, ClientError, JobSummary};
pub use job::{AfterSavepoint, Job};
pub use monitor::Monitor;
pub use pages::report_of_refusal;
pub use settings::Settings;
