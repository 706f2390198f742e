//! Who may ask.
//!
//! A web page from elsewhere can have a browser send requests here, also under a name of its own
//! that it has pointed at this address. The `Origin` and `Host` headers give those away.

use std::io;
use std::net::{IpAddr, SocketAddr};

use hyper::http::uri::Authority;
use hyper::{StatusCode, header};
use subtle::ConstantTimeEq;

use super::{Refusal, Request};
use crate::settings::{ALLOWED_HOSTS, Rest};

pub(super) struct Guard {
    token: String,
    /// Browsers send a host's cookies to all its ports, so the cookie is not the token. It only
    /// lets its holder read.
    cookie: String,
    protects_reads: bool,
    is_loopback: bool,
    /// The names from the settings, which may be a proxy's.
    allowed: Vec<String>,
    machine: String,
}

pub(crate) fn random_hex() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}

fn is_same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

/// Without its port, and an IPv6 address without its brackets.
fn host_of(authority: &str) -> Option<String> {
    let authority: Authority = authority.parse().ok().filter(|_| !authority.contains('@'))?;
    Some(authority.host().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase())
}

impl Guard {
    pub(super) fn new(rest: Rest, address: SocketAddr) -> io::Result<Self> {
        Ok(Self {
            token: rest.token.map_or_else(random_hex, Ok)?,
            cookie: format!("streamgauge-{}={}", address.port(), random_hex()?),
            protects_reads: rest.protects_reads || !address.ip().is_loopback(),
            is_loopback: address.ip().is_loopback(),
            allowed: rest.hosts.iter().filter_map(|host| host_of(host)).collect(),
            machine: streamgauge_metrics::host_name().to_ascii_lowercase(),
        })
    }

    pub(super) fn token(&self) -> &str {
        &self.token
    }

    /// An address cannot be pointed anywhere. Off loopback, ours may be reached through any.
    fn is_ours(&self, host: &str) -> bool {
        let is_address = |address: IpAddr| address.is_loopback() || !self.is_loopback;
        ["localhost", &self.machine].contains(&host)
            || self.allowed.iter().any(|allowed| allowed == host)
            || host.parse().is_ok_and(is_address)
    }

    pub(super) fn check_names(&self, request: &Request) -> Result<(), Refusal> {
        let foreign = |what: &str, name: &str| {
            let why =
                format!("if the {what} {name:?} is this server's, add its name to {ALLOWED_HOSTS}");
            Err(Refusal(StatusCode::FORBIDDEN, why))
        };
        let host = request.header(header::HOST).unwrap_or_default();
        if !host_of(host).is_some_and(|host| self.is_ours(&host)) {
            return foreign("host", host);
        }
        let Some(origin) = request.header(header::ORIGIN) else { return Ok(()) };
        let from = origin.split_once("://").map_or("", |(_, authority)| authority);
        // Another port of this machine is another site, even if the settings name the machine.
        let is_proxy = |name: String| {
            self.allowed.contains(&name) && name != "localhost" && name.parse::<IpAddr>().is_err()
        };
        if from.eq_ignore_ascii_case(host) || host_of(from).is_some_and(is_proxy) {
            return Ok(());
        }
        foreign("origin", origin)
    }

    pub(super) fn check_token(&self, request: &Request) -> Result<(), Refusal> {
        let why =
            match request.header(header::AUTHORIZATION).and_then(|value| value.split_once(' ')) {
                Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                    if is_same(token.trim(), &self.token) {
                        return Ok(());
                    }
                    "that is not the job's token"
                }
                _ => "this takes the job's token, in the header Authorization: Bearer TOKEN",
            };
        Err(Refusal(StatusCode::UNAUTHORIZED, why.into()))
    }

    pub(super) fn check_reader(&self, request: &Request) -> Result<(), Refusal> {
        let mut cookies = request.header(header::COOKIE).unwrap_or_default().split(';');
        if !self.protects_reads || cookies.any(|cookie| is_same(cookie.trim(), &self.cookie)) {
            return Ok(());
        }
        self.check_token(request)
    }

    /// The cookie to set, if the token is right.
    pub(super) fn log_in(&self, token: &str) -> Option<String> {
        is_same(token, &self.token).then(|| format!("{}; HttpOnly; SameSite=Lax", self.cookie))
    }
}
