//! As much of Redis's protocol, RESP2, as it takes to send commands and to tell which of them failed.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use percent_encoding::percent_decode_str;

const TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_PORT: u16 = 6379;
const LONGEST_LINE: u64 = 64 << 10;

pub(super) enum Fault {
    Unreachable(io::Error),
    /// The server's words, which begin with a code such as `WRONGTYPE`.
    Refused(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Target {
    /// With its port.
    pub(super) server: String,
    pub(super) username: Option<String>,
    pub(super) password: Option<String>,
    database: u32,
}

impl Target {
    /// Of `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`.
    pub(super) fn parse(url: &str) -> Option<Self> {
        let rest = url.strip_prefix("redis://")?;
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (server, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (username, password) = login.split_once(':').unwrap_or((login, ""));
        let decoded = |text: &str| {
            (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into())
        };
        let (host, port) = match server.rsplit_once(':').filter(|_| !server.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()?),
            None => (server, DEFAULT_PORT),
        };
        Some(Self {
            server: (!host.is_empty()).then(|| format!("{host}:{port}"))?,
            username: decoded(username),
            password: decoded(password),
            database: if database.is_empty() { 0 } else { database.parse().ok()? },
        })
    }
}

/// Appends a command, and says whether it has any word.
pub(super) fn encode(words: impl IntoIterator<Item: AsRef<[u8]>>, to: &mut Vec<u8>) -> bool {
    let (start, mut count, mut digits) = (to.len(), 0_usize, itoa::Buffer::new());
    for word in words {
        let word = word.as_ref();
        for part in [b"$", digits.format(word.len()).as_bytes(), b"\r\n", word, b"\r\n"] {
            to.extend_from_slice(part);
        }
        count += 1;
    }
    if count > 0 {
        let head = b"*".iter().chain(digits.format(count).as_bytes()).chain(b"\r\n");
        to.splice(start..start, head.copied());
    }
    count > 0
}

pub(super) struct Connection(BufReader<TcpStream>);

impl Connection {
    pub(super) fn open(
        Target { server, username, password, database }: &Target,
    ) -> Result<Self, Fault> {
        let mut socket = Err(io::Error::other("its name has no address"));
        for address in server.to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let mut connection = Self(BufReader::new(socket));
        match password.as_deref().or(username.as_ref().map(|_| "")) {
            Some(password) => connection
                .call(["AUTH"].into_iter().chain(username.as_deref()).chain([password]))?,
            // Without a login, a long command makes the server hang up, which would pass for an outage.
            None => match connection.call(["PING"]) {
                Err(Fault::Refused(words)) if words.starts_with("NOPERM") => {}
                answered => answered?,
            },
        }
        if *database > 0 {
            connection.call(["SELECT", &database.to_string()])?;
        }
        Ok(connection)
    }

    fn call<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) -> Result<(), Fault> {
        let mut command = Vec::new();
        encode(words, &mut command);
        self.send(&command)?;
        self.await_reply()
    }

    pub(super) fn send(&mut self, commands: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(commands)
    }

    pub(super) fn await_reply(&mut self) -> Result<(), Fault> {
        pass_reply(&mut self.0)
    }
}

/// Reads past one reply, however large. An error within an array is a value like any other.
fn pass_reply(from: &mut impl BufRead) -> Result<(), Fault> {
    let garbled = || io::Error::other("it hung up, or does not answer as Redis does");
    let (mut line, mut left, mut is_first) = (Vec::new(), 1_u64, true);
    while left > 0 {
        line.clear();
        from.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
        let (kind, rest) =
            line.strip_suffix(b"\r\n").and_then(<[u8]>::split_first).ok_or_else(garbled)?;
        let count = || {
            str::from_utf8(rest).ok().and_then(|digits| digits.parse::<u32>().ok()).map(u64::from)
        };
        match (kind, rest) {
            (b'-', _) if is_first => {
                return Err(Fault::Refused(String::from_utf8_lossy(rest).into()));
            }
            (b'+' | b'-' | b':', _) | (b'$' | b'*', b"-1") => {}
            (b'*', _) => left = left.saturating_add(count().ok_or_else(garbled)?),
            (b'$', _) => {
                let length = count().ok_or_else(garbled)? + 2;
                if io::copy(&mut from.take(length), &mut io::sink())? < length {
                    return Err(garbled().into());
                }
            }
            _ => return Err(Fault::Refused("its answer is not that of a Redis server".into())),
        }
        (left, is_first) = (left - 1, false);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLIES: [&str; 5] = [
        "+OK\r\n",
        ":-3\r\n",
        "$-1\r\n",
        "$4\r\n-\r\nx\r\n",
        "*3\r\n-ERR inner\r\n*0\r\n*1\r\n$0\r\n\r\n",
    ];

    #[test]
    fn each_reply_is_passed_exactly_and_one_that_is_cut_short_is_no_success() {
        for reply in REPLIES {
            let text = format!("{reply}-WRONGTYPE next\r\n");
            let mut rest = text.as_bytes();
            assert!(pass_reply(&mut rest).is_ok());
            assert!(
                matches!(pass_reply(&mut rest), Err(Fault::Refused(words)) if words == "WRONGTYPE next")
            );
            let is_lost = |cut| {
                matches!(pass_reply(&mut &reply.as_bytes()[..cut]), Err(Fault::Unreachable(_)))
            };
            assert!((0..reply.len()).all(is_lost));
        }
    }

    #[test]
    fn however_damaged_a_reply_that_is_passed_has_come_whole() {
        let mut passed = 0;
        for text in crate::fuzz::damaged(&REPLIES, 3000) {
            let mut rest = &text[..];
            if pass_reply(&mut rest).is_ok() {
                assert!(
                    pass_reply(&mut &text[..text.len() - rest.len() - 1]).is_err(),
                    "{}",
                    text.escape_ascii()
                );
                passed += 1;
            }
        }
        assert!(passed > 100, "{passed}");
    }

    #[test]
    fn however_damaged_a_url_is_refused_or_names_a_port() {
        let urls = crate::fuzz::damaged(&["redis://ann:p%40s@[::1]:7000/3", "redis://a"], 3000);
        let targets =
            Vec::from_iter(urls.filter_map(|url| Target::parse(&String::from_utf8_lossy(&url))));
        let has_port =
            |target: &Target| target.server.rsplit_once(':').unwrap().1.parse::<u16>().is_ok();
        assert!(targets.len() > 100 && targets.iter().all(has_port));
    }

    #[test]
    fn a_url_may_leave_out_all_but_the_host() {
        let whole = Target::parse("redis://ann:p%40ss/w@rd@[::1]:7000/3").unwrap();
        assert_eq!(
            (&*whole.server, whole.username.as_deref(), whole.password.as_deref(), whole.database),
            ("[::1]:7000", Some("ann"), Some("p@ss/w@rd"), 3)
        );
        let bare =
            Target { server: "[::1]:6379".into(), username: None, password: None, database: 0 };
        assert_eq!(Target::parse("redis://[::1]/"), Some(bare));
        assert!(
            ["rediss://a", "redis://", "redis://a:x", "redis://a/b"]
                .iter()
                .all(|url| Target::parse(url).is_none())
        );
    }
}
