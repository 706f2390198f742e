//! Requests and replies, whole and in memory.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::mpsc;

use bytes::Bytes;
use hyper::header::{self, HeaderName};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

pub(crate) struct Request {
    pub(crate) method: Method,
    /// Its segments, decoded.
    pub(crate) path: Vec<String>,
    pub(crate) query: String,
    pub(super) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Request {
    pub(super) fn new(head: Parts, body: Bytes) -> Self {
        let segments = head.uri.path().split('/').filter(|segment| !segment.is_empty());
        Self {
            method: head.method,
            path: segments
                .map(|segment| percent_decode_str(segment).decode_utf8_lossy().into())
                .collect(),
            query: head.uri.query().unwrap_or_default().into(),
            headers: head.headers,
            body,
        }
    }

    /// Each value that the query has for `name`.
    pub(crate) fn parameters(&self, name: &str) -> impl Iterator<Item = Cow<'_, str>> {
        fields(self.query.as_bytes(), name)
    }

    pub(crate) fn parameter(&self, name: &str) -> Option<Cow<'_, str>> {
        self.parameters(name).next()
    }

    /// The items of a parameter that is a list with commas.
    pub(crate) fn list(&self, name: &str) -> Option<Vec<String>> {
        let items =
            |list: Cow<'_, str>| Vec::from_iter(list.split(',').map(|item| item.trim().to_owned()));
        let items = self.parameters(name).flat_map(items).filter(|item| !item.is_empty());
        Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
    }

    pub(super) fn form_field(&self, name: &str) -> Option<Cow<'_, str>> {
        fields(&self.body, name).next()
    }

    pub(super) fn relative_url(&self) -> String {
        format!("{}?{}", self.path.join("/"), self.query)
    }

    pub(super) fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap_or_default())
    }
}

fn fields<'a>(encoded: &'a [u8], name: &str) -> impl Iterator<Item = Cow<'a, str>> {
    form_urlencoded::parse(encoded).filter(move |(key, _)| key == name).map(|(_, value)| value)
}

/// While one exists, the server outlives its job, for up to [`LINGER`](super::LINGER).
pub(crate) type Hold = mpsc::Sender<()>;

pub(crate) struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: Vec<(HeaderName, String)>,
    pub(super) body: Bytes,
    /// Let go once the reply has been sent.
    pub(super) hold: Option<Hold>,
}

impl Reply {
    pub(crate) fn new(content_type: &str, body: impl Into<Bytes>) -> Self {
        let headers = vec![(header::CONTENT_TYPE, format!("{content_type}; charset=UTF-8"))];
        Self { status: StatusCode::OK, headers, body: body.into(), hold: None }
    }

    pub(crate) fn json(value: &Value) -> Self {
        Self::new("application/json", value.to_string())
    }

    pub(crate) fn html(page: String) -> Self {
        Self::new("text/html", page)
    }

    /// A page to save. It has its script within it, which the server's own policy would not run.
    pub(crate) fn download(page: String) -> Self {
        Self::html(page)
            .with_header(header::CONTENT_DISPOSITION, "attachment; filename=report.html")
    }

    pub(crate) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn with_header(mut self, name: HeaderName, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(crate) fn holding(self, hold: Option<Hold>) -> Self {
        Self { hold, ..self }
    }
}

/// Why a request is not granted.
#[derive(Debug)]
pub(crate) struct Refusal(pub(crate) StatusCode, pub(crate) String);

impl Refusal {
    pub(crate) fn bad(why: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, why.to_string())
    }

    pub(crate) fn not_found(what: impl Display) -> Self {
        Self(StatusCode::NOT_FOUND, format!("there is no {what}"))
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal(status, why): Refusal) -> Self {
        // It may repeat a part of the request, which can be long.
        let why: String = why.chars().take(300).collect();
        let reply = Self::json(&json!({"errors": [why]})).with_status(status);
        match status {
            StatusCode::UNAUTHORIZED => reply.with_header(header::WWW_AUTHENTICATE, "Bearer"),
            _ => reply,
        }
    }
}
