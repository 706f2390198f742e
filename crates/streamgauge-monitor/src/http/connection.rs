//! HTTP/1.1 on one connection, within limits of size and time.
//!
//! Each connection has a thread, and a runtime on it for hyper alone. So answering may block.

use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use streamgauge_accept::Connection;
use tokio::time::timeout;

use super::{Refusal, Reply, Request};

/// Of a request's head, and of its body.
const MOST_BYTES: usize = 64 << 10;
/// For a head to arrive, and again for a body.
const PATIENCE: Duration = Duration::from_secs(10);
/// A connection takes no new request after this long, and is cut off after twice that.
const LIFETIME: Duration = Duration::from_secs(60);

const HEADERS: [(&str, &str); 4] = [
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
];

pub(super) fn serve(
    connection: &Connection,
    answer: impl Fn(&Request) -> Result<Reply, Refusal>,
) -> io::Result<()> {
    let (socket, held) = (connection.socket.try_clone()?, Cell::new(None));
    socket.set_nonblocking(true)?;
    let respond = async |request: hyper::Request<Incoming>| {
        let failed = |_| Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, "internal error".into()));
        let answer =
            |request| catch_unwind(AssertUnwindSafe(|| answer(&request))).unwrap_or_else(failed);
        let mut reply = receive(request).await.and_then(answer).unwrap_or_else(Reply::from);
        if let Some(hold) = reply.hold.take() {
            // Only the end of the connection shows that the reply has gone out.
            held.set(Some(hold));
            reply = reply.with_header(header::CONNECTION, "close");
        }
        let response = Response::builder().status(reply.status);
        let response =
            HEADERS.iter().fold(response, |all, (name, value)| all.header(*name, *value));
        let response =
            reply.headers.into_iter().fold(response, |all, (name, value)| all.header(name, value));
        response.body(Full::new(reply.body))
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let socket = TokioIo::new(tokio::net::TcpStream::from_std(socket)?);
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .max_buf_size(MOST_BYTES)
            .half_close(true);
        let mut serving = pin!(http.serve_connection(socket, service_fn(&respond)));
        if timeout(LIFETIME, &mut serving).await.is_err() {
            serving.as_mut().graceful_shutdown();
            let _ = timeout(LIFETIME, serving).await;
        }
        Ok(())
    })
}

async fn receive(request: hyper::Request<Incoming>) -> Result<Request, Refusal> {
    let (head, body) = request.into_parts();
    let body: Bytes = match timeout(PATIENCE, Limited::new(body, MOST_BYTES).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            let why = format!("a request may have {MOST_BYTES} bytes");
            return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
        Ok(Err(error)) => return Err(Refusal::bad(error)),
        Err(_) => {
            return Err(Refusal(StatusCode::REQUEST_TIMEOUT, "the request took too long".into()));
        }
    };
    Ok(Request::new(head, body))
}
