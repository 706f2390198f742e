//! Where a server listens.

use std::fmt;
use std::io::ErrorKind;
use std::net::{IpAddr, TcpListener};
use std::ops::RangeInclusive;

use crate::config::Section;
use crate::{Config, ConfigError};

/// How many ports after a default one are tried.
const SPARE_PORTS: u16 = 100;

/// A host, and the ports to try on it in order.
#[derive(Clone, Debug)]
pub struct Listen {
    host: String,
    ports: Vec<RangeInclusive<u16>>,
    /// The setting that the ports came from, if any.
    ports_key: Option<String>,
}

impl Listen {
    /// Loopback, on `port` or the next free one.
    pub fn near(port: u16) -> Self {
        let ports = port..=port + SPARE_PORTS;
        Self { host: "127.0.0.1".into(), ports: vec![ports], ports_key: None }
    }

    /// Reads `host:ports`.
    pub(crate) fn parse(address: &str) -> Option<Self> {
        let (host, ports) = address.rsplit_once(':')?;
        Some(Self { host: host.into(), ports: parse_ports(ports)?, ports_key: None })
    }

    /// Applies the options `bind-address` and `port`.
    pub fn configured(mut self, options: Section<'_>) -> Result<Self, ConfigError> {
        let is_host = |text: &str| {
            let is_address = text.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
            (is_address || !(text.is_empty() || text.contains([':', '/', ' '])))
                .then(|| text.to_owned())
        };
        let host = options.config.read(
            &options.key("bind-address"),
            "an address without a port",
            is_host,
        )?;
        self.host = host.unwrap_or(self.host);
        self.with_ports_from(options.config, &options.key("port"))
    }

    /// Takes the ports from the setting `key`, if it is there.
    pub fn with_ports_from(self, config: &Config, key: &str) -> Result<Self, ConfigError> {
        let ports = config.read(key, "a port, or a range such as 9249-9260", parse_ports)?;
        Ok(ports.map_or(self.clone(), |ports| Self { ports, ports_key: Some(key.into()), ..self }))
    }

    /// Whether only this machine can reach it.
    pub fn is_loopback(&self) -> bool {
        let address = self.host.trim_matches(['[', ']']).parse::<IpAddr>();
        self.host == "localhost" || address.is_ok_and(|address| address.is_loopback())
    }

    /// The address, if there is just one that will do.
    pub(crate) fn fixed(&self) -> Option<(String, u16)> {
        let mut ports = self.ports.iter().cloned().flatten();
        ports
            .next()
            .filter(|&port| port != 0 && ports.next().is_none())
            .map(|port| (self.host.clone(), port))
    }

    fn ports(&self) -> String {
        let ports = self.ports.iter().map(|ports| match (ports.start(), ports.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        ports.collect::<Vec<_>>().join(",")
    }

    /// Takes the first free port. Errors name the setting to change, among those below `section`.
    pub fn bind(&self, section: &str) -> Result<TcpListener, ConfigError> {
        let host = self.host.trim_matches(['[', ']']);
        let ports_key = self.ports_key.clone().unwrap_or(format!("{section}.port"));
        for port in self.ports.iter().cloned().flatten() {
            match TcpListener::bind((host, port)) {
                Ok(listener) => return Ok(listener),
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                Err(error) => {
                    let denied = error.kind() == ErrorKind::PermissionDenied;
                    let key = if denied { ports_key } else { format!("{section}.bind-address") };
                    return Err(ConfigError::new(
                        key,
                        format_args!("cannot listen on {host}:{port}: {error}"),
                    ));
                }
            }
        }
        let first = self.ports.first().map_or(0, |ports| *ports.start());
        let fix =
            format!("choose another, or a range such as {first}-{}", first.saturating_add(11));
        Err(ConfigError::new(
            ports_key,
            format_args!("port {} on {host} is taken; {fix}", self.ports()),
        ))
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self.ports.first().map_or(0, |ports| *ports.start());
        write!(f, "{}:{first}", self.host)?;
        if !matches!(&self.ports[..], [only] if *only.end() == first) {
            write!(f, ", or the next free port of {}", self.ports())?;
        }
        Ok(())
    }
}

/// Reads ports and ranges of ports, with commas between them.
fn parse_ports(text: &str) -> Option<Vec<RangeInclusive<u16>>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
        (!range.is_empty()).then_some(range)
    };
    text.split([',', ';']).map(range).collect()
}
