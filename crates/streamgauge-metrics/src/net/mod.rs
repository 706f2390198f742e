//! Listening and sending, as settings describe it. Reporters share this with a job's other parts.

mod http;
mod listen;
pub(crate) mod tls;

pub(crate) use http::LONGEST_REPLY;
pub use http::{Endpoint, Http, Reply, shown_url};
pub use listen::Listen;
pub use ureq::http::{Method, StatusCode};
