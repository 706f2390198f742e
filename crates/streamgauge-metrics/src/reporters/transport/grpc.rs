//! Unary gRPC calls to one server: a length-prefixed message each way, over HTTP/2.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use h2::client::SendRequest;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use ureq::http::{HeaderMap, Request};

use crate::net::{Endpoint, LONGEST_REPLY, tls};
use crate::reporters::PushError;

/// A flag for compression, and the length.
const PREFIX_BYTES: usize = 5;

pub(crate) struct Grpc {
    pub(crate) endpoint: Endpoint,
    pub(crate) timeout: Duration,
}

impl Grpc {
    /// Calls `method` with each message in turn, on one connection, and passes on each answer.
    pub(crate) fn call_each(
        &self,
        method: &str,
        gzipped: bool,
        messages: impl Iterator<Item = Vec<u8>>,
        mut answered: impl FnMut(&[u8]),
    ) -> Result<(), PushError> {
        let calls = async {
            let client = tokio::time::timeout(self.timeout, self.connect()).await??;
            for message in messages {
                let call = self.call(client.clone(), method, gzipped, &message);
                answered(&tokio::time::timeout(self.timeout, call).await??);
            }
            Ok::<_, PushError>(())
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(calls);
        // Dropping it would wait for a name lookup that hangs.
        runtime.shutdown_background();
        outcome.map_err(|error| {
            format!("cannot send to {} by gRPC: {error}", self.endpoint.url).into()
        })
    }

    async fn connect(&self) -> Result<SendRequest<Bytes>, PushError> {
        let Endpoint { uri, roots, .. } = &self.endpoint;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = uri.port_u16().unwrap_or(if roots.is_empty() { 80 } else { 443 });
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        if roots.is_empty() {
            return handshake(stream).await;
        }
        let mut trusted = rustls::RootCertStore::empty();
        trusted.add_parsable_certificates(roots.iter().cloned());
        let config = rustls::ClientConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()?;
        let mut config = config.with_root_certificates(trusted).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into()];
        let name = ServerName::try_from(host)?.to_owned();
        handshake(TlsConnector::from(Arc::new(config)).connect(name, stream).await?).await
    }

    async fn call(
        &self,
        client: SendRequest<Bytes>,
        method: &str,
        gzipped: bool,
        message: &[u8],
    ) -> Result<Vec<u8>, PushError> {
        let mut request = Request::post(format!("{}{method}", self.endpoint.base))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("grpc-encoding", if gzipped { "gzip" } else { "identity" })
            .body(())?;
        request.headers_mut().extend(self.endpoint.headers.clone());
        let (reply, mut outgoing) = client.ready().await?.send_request(request, false)?;
        let length = u32::try_from(message.len())?.to_be_bytes();
        outgoing.send_data([&[u8::from(gzipped)], &length[..], message].concat().into(), true)?;

        let (head, mut incoming) = reply.await?.into_parts();
        if !head.status.is_success() {
            return Err(format!("the server answered {}", head.status).into());
        }
        let mut answer = Vec::new();
        while let Some(data) = incoming.data().await.transpose()? {
            incoming.flow_control().release_capacity(data.len())?;
            answer.extend(data);
            if answer.len() > LONGEST_REPLY {
                return Err("the answer is too long".into());
            }
        }
        // A refusal may come in the headers, with nothing after them.
        check_status(&incoming.trailers().await?.unwrap_or(head.headers))?;
        Ok(answer.split_off(answer.len().min(PREFIX_BYTES)))
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<SendRequest<Bytes>, PushError> {
    let (client, connection) = h2::client::handshake(stream).await?;
    tokio::spawn(connection);
    Ok(client)
}

fn check_status(fields: &HeaderMap) -> Result<(), PushError> {
    let field = |name| fields.get(name).and_then(|value| value.to_str().ok());
    match field("grpc-status") {
        Some("0") => Ok(()),
        Some(status) => {
            let message =
                percent_encoding::percent_decode_str(field("grpc-message").unwrap_or_default());
            Err(format!(
                "status {status}: {:.400}",
                message.decode_utf8_lossy().replace(char::is_control, " ")
            )
            .into())
        }
        None => Err("the server does not speak gRPC".into()),
    }
}
