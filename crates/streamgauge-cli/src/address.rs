//! The URLs that name an input or an output.

use streamgauge::{Error, Result};

/// `scheme://server/path`. The server may have a login, so errors never repeat it.
pub struct Address<'a> {
    pub scheme: &'a str,
    pub server: &'a str,
    pub path: &'a str,
}

impl<'a> Address<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let (server, path) = rest.split_once('/').unwrap_or((rest, ""));
        Some(Self { scheme, server, path: path.trim_end_matches('/') })
    }

    /// Its path, which is one name such as `TOPIC`.
    pub fn name(&self, what: &str) -> Result<&'a str> {
        if self.server.is_empty() || self.path.is_empty() || self.path.contains(['/', '?']) {
            return Err(format!("expected {}://HOST:PORT/{what}", self.scheme).into());
        }
        Ok(self.path)
    }

    /// Its brokers and its topic.
    pub fn kafka(&self) -> Result<(String, String)> {
        if !cfg!(feature = "kafka") {
            return Err(without_kafka());
        }
        if self.server.contains('@') {
            return Err(
                "a login to Kafka goes in the settings kafka.sasl.username and kafka.sasl.password"
                    .into(),
            );
        }
        Ok((self.server.into(), self.name("TOPIC")?.into()))
    }
}

pub fn without_kafka() -> Error {
    "this build has no Kafka; add --features kafka to the cargo command that built it".into()
}
