//! Requests to one HTTP server.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use ureq::http::uri::Scheme;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::tls;
use crate::ConfigError;
use crate::config::Section;
use crate::reporters::PushError;

pub(crate) const LONGEST_REPLY: usize = 1 << 20;

/// A URL with `***` for each part of its path that is not a plain word, since that may be a token.
pub fn shown_url(url: &str) -> String {
    let is_plain = |part: &str| {
        let word = part.strip_suffix(|last: char| last.is_ascii_digit()).unwrap_or(part);
        word.len() <= 15 && word.chars().all(|one| one.is_ascii_lowercase() || "-_".contains(one))
    };
    let shown = url
        .split('/')
        .enumerate()
        .map(|(at, part)| if at < 3 || is_plain(part) { part } else { "***" });
    Vec::from_iter(shown).join("/")
}

/// A server, and what it takes to be let in.
pub struct Endpoint {
    /// With no slash at its end, and [nothing secret](shown_url) in it.
    pub url: String,
    /// The same, whole.
    pub(crate) base: String,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    /// Empty without TLS.
    pub(crate) roots: Vec<CertificateDer<'static>>,
}

impl Endpoint {
    /// The options that it reads, besides the one with the URL.
    pub const OPTIONS: [&str; 4] = ["username", "password", "headers", tls::CA_FILE];

    /// `url` comes from `option`. It is not repeated in errors, since it may have a password in it.
    pub fn configured(options: Section<'_>, option: &str, url: &str) -> Result<Self, ConfigError> {
        let mut endpoint = Self::parse(url).map_err(|problem| match url.contains('@') {
            true => options
                .error(option, format_args!("{problem}; use the options username and password")),
            false => options.error(option, problem),
        })?;
        let headers = &mut endpoint.headers;
        for pair in options.text("headers").into_iter().flat_map(|pairs| pairs.split([',', ';'])) {
            let parsed = pair.split_once(['=', ':']).and_then(|(name, value)| {
                Some((
                    HeaderName::try_from(name.trim()).ok()?,
                    HeaderValue::try_from(value.trim()).ok()?,
                ))
            });
            let (name, value) = parsed.ok_or_else(|| {
                options.error("headers", "expected name=value, with commas between")
            })?;
            headers.append(name, value);
        }
        if let Some((user, password)) = options.login()? {
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
            headers.insert(header::AUTHORIZATION, basic.try_into().expect("Base64 suits a header"));
        }
        if endpoint.has_tls() {
            endpoint.roots = tls::roots(options)?;
        }
        Ok(endpoint)
    }

    /// With no login, and trusting the system's certificates.
    pub fn at(url: &str) -> Result<Self, ConfigError> {
        let mut endpoint =
            Self::parse(url).map_err(|problem| ConfigError::new("the URL", problem))?;
        if endpoint.has_tls() {
            endpoint.roots = rustls_native_certs::load_native_certs().certs;
        }
        Ok(endpoint)
    }

    fn parse(url: &str) -> Result<Self, &'static str> {
        let url = url.trim().trim_end_matches('/');
        if url.contains('@') {
            return Err("it cannot hold a login");
        }
        let is_usable = |uri: &Uri| {
            let port_is_sound =
                uri.port().is_some() || uri.authority().map(|all| all.as_str()) == uri.host();
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.query().is_none()
                && port_is_sound
        };
        let uri = url
            .parse()
            .ok()
            .filter(is_usable)
            .ok_or("expected a URL such as http://localhost:1234")?;
        Ok(Self {
            url: shown_url(url),
            base: url.into(),
            uri,
            headers: HeaderMap::new(),
            roots: Vec::new(),
        })
    }

    fn has_tls(&self) -> bool {
        self.uri.scheme() == Some(&Scheme::HTTPS)
    }

    /// As `host:port`.
    pub fn authority(&self) -> String {
        let port = self.uri.port_u16().unwrap_or(if self.has_tls() { 443 } else { 80 });
        format!("{}:{port}", self.uri.host().unwrap_or_default())
    }

    pub(crate) fn has_path(&self) -> bool {
        self.uri.path() != "/"
    }
}

/// A client for one server. It follows no redirect and uses no proxy.
pub struct Http {
    /// The server.
    pub endpoint: Endpoint,
    agent: ureq::Agent,
    longest_reply: usize,
}

/// What a server answered.
pub struct Reply {
    /// Its status.
    pub status: StatusCode,
    /// Its body.
    pub body: Vec<u8>,
}

impl Reply {
    /// The body, if the request succeeded.
    pub fn into_success(self) -> Result<Vec<u8>, PushError> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        let words = String::from_utf8_lossy(&self.body[..self.body.len().min(400)])
            .replace(char::is_control, " ");
        Err(format!("the server answered {}: {}", self.status, words.trim()).into())
    }
}

impl Http {
    /// Once connected, a request has `timeout` to be sent and as long again to be answered.
    pub fn new(endpoint: Endpoint, connect_timeout: Duration, timeout: Duration) -> Self {
        let roots = endpoint.roots.iter().map(|root| Certificate::from_der(root).to_owned());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::from(roots))
            .unversioned_rustls_crypto_provider(tls::provider());
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_connect(Some(connect_timeout))
            .timeout_global(Some(connect_timeout + 2 * timeout))
            .http_status_as_error(false)
            // A redirect could take the metrics and the login anywhere.
            .max_redirects(0)
            .proxy(None)
            .user_agent(concat!("streamgauge/", env!("CARGO_PKG_VERSION")));
        Self { endpoint, agent: config.build().into(), longest_reply: LONGEST_REPLY }
    }

    /// Takes replies of up to so many bytes, and not just 1 MiB.
    pub fn taking(self, longest_reply: usize) -> Self {
        Self { longest_reply, ..self }
    }

    /// `path` follows the endpoint's URL.
    pub fn send(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Reply, PushError> {
        let request =
            Request::builder().method(method).uri(format!("{}{path}", self.endpoint.base));
        let mut request = headers
            .iter()
            .fold(request, |request, &(name, value)| request.header(name, value))
            .body(body)?;
        request.headers_mut().extend(self.endpoint.headers.clone());
        let reply = self.agent.run(request).and_then(|mut reply| {
            let body =
                reply.body_mut().with_config().limit(self.longest_reply as u64).read_to_vec()?;
            Ok(Reply { status: reply.status(), body })
        });
        reply.map_err(|error| format!("cannot send to {}: {error}", self.endpoint.url).into())
    }
}
