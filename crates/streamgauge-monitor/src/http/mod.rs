//! The server of the pages and the REST API: who may ask, and which part answers.

mod connection;
mod guard;
mod message;
pub(crate) mod token_file;

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use hyper::{Method, StatusCode, header};
pub(crate) use message::{Hold, Refusal, Reply, Request};
use parking_lot::Mutex;
use streamgauge_accept::Acceptor;
use streamgauge_metrics::ConfigError;

use self::guard::Guard;
pub(crate) use self::guard::random_hex;
use self::token_file::TokenFile;
use crate::pages;
use crate::rest::{self, Control};
use crate::settings::{Rest, TOKEN};
use crate::watch::Watch;

const MOST_CONNECTIONS: usize = 64;
/// How long the end of a job waits for a client to learn what came of its command. Flink's client
/// asks at least every 2 s.
pub(crate) const LINGER: Duration = Duration::from_secs(5);

pub(crate) struct Server {
    /// It goes before the port does, which the next job may take at once.
    _token_file: Option<TokenFile>,
    acceptor: Acceptor,
    site: Arc<Site>,
    /// Hangs up once no [`Hold`] is left.
    released: Mutex<mpsc::Receiver<()>>,
}

struct Site {
    watch: Arc<Watch>,
    guard: Guard,
    control: Control,
}

impl Server {
    pub(crate) fn start(mut rest: Rest, watch: &Arc<Watch>) -> Result<Self, ConfigError> {
        let refused = |error| ConfigError::new("the web server", error);
        let listener = rest.listen.bind("rest")?;
        let address = listener.local_addr().map_err(refused)?;
        let (hold, released) = mpsc::channel();
        let control = Control::new(rest.savepoint_folder.take(), hold);
        let (is_generated, protects_reads) = (rest.token.is_none(), rest.protects_reads);
        let guard = Guard::new(rest, address).map_err(refused)?;

        let token_file =
            is_generated.then(|| TokenFile::create(address, guard.token())).transpose();
        let token_file = token_file.unwrap_or_else(|error| {
            tracing::warn!("nobody can know this job's token, since {error}; set {TOKEN}");
            None
        });
        let site = Arc::new(Site { watch: Arc::clone(watch), guard, control });
        let theirs = Arc::clone(&site);
        let acceptor = Acceptor::start(listener, "web", MOST_CONNECTIONS, move |connection| {
            drop(connection::serve(connection, |request| theirs.answer(request)))
        });
        match token_file.as_ref().filter(|_| protects_reads) {
            Some(file) => {
                tracing::info!("the web UI is at http://{address}, and its token in {file}")
            }
            None => tracing::info!("the web UI is at http://{address}"),
        }
        Ok(Self {
            acceptor: acceptor.map_err(refused)?,
            site,
            released: released.into(),
            _token_file: token_file,
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.acceptor.address()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.site.control.close();
        let _ = self.released.lock().recv_timeout(LINGER);
    }
}

impl Site {
    fn answer(&self, request: &Request) -> Result<Reply, Refusal> {
        let path = Vec::from_iter(request.path.iter().map(String::as_str));
        let is_read = matches!(request.method, Method::GET | Method::HEAD);
        // Probes come by any name and with no token, and learn nothing but this.
        if is_read
            && let ["streamgauge", "v1", name] = path[..]
            && let Some(reply) = rest::probe(&self.watch, name)
        {
            return Ok(reply);
        }
        self.guard.check_names(request)?;
        if is_read && let Some(asset) = pages::asset(&path) {
            return Ok(asset);
        }
        if path == ["login"] {
            return Ok(self.login(request, is_read));
        }
        if !is_read {
            self.guard.check_token(request)?;
            return rest::change(&self.watch, &self.control, request, &path);
        }
        match (pages::is_page(&path), self.guard.check_reader(request)) {
            (true, Ok(())) => Ok(pages::serve(&self.watch, request)),
            (true, Err(_)) => Ok(pages::login(&request.relative_url(), false)),
            (false, allowed) => {
                allowed.and_then(|()| rest::read(&self.watch, &self.control, request, &path))
            }
        }
    }

    fn login(&self, request: &Request, is_read: bool) -> Reply {
        let next = pages::own_url(&request.form_field("next").unwrap_or_default());
        match request.form_field("token").and_then(|token| self.guard.log_in(token.trim())) {
            Some(cookie) if !is_read => Reply::html(String::new())
                .with_status(StatusCode::SEE_OTHER)
                .with_header(header::SET_COOKIE, cookie)
                .with_header(header::LOCATION, next),
            _ => pages::login(&next, !is_read),
        }
    }
}
