//! A TCP connection between two holders of the secret, which notices silence.
//!
//! The Noise protocol's pattern `NNpsk0` proves the secret without sending it, and gives each
//! connection keys of its own. A frame is a length in two bytes and so many sealed ones. An empty
//! frame only shows that its sender is alive.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use snow::params::HashChoice;
use snow::resolvers::{CryptoResolver, DefaultResolver};
use snow::{Builder, StatelessTransportState};

use super::settings::SECRET_VARIABLE;
use crate::{Result, codec};

const PATTERN: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
const PROLOGUE: &[u8] = b"streamgauge cluster";
/// Each side's half of the handshake: a public key and a tag.
const GREETING: usize = 32 + TAG;
const TAG: usize = 16;
const MOST_IN_A_FRAME: usize = u16::MAX as usize - TAG;
const BEATS_PER_TIMEOUT: u32 = 5;

pub(super) type Key = [u8; 32];

pub(super) fn key_of(secret: &str) -> Key {
    let mut hash = DefaultResolver.resolve_hash(&HashChoice::SHA256).expect("it is built in");
    let mut key = Key::default();
    hash.input(secret.as_bytes());
    hash.result(&mut key);
    key
}

#[derive(Debug, thiserror::Error)]
#[error("it has another {SECRET_VARIABLE}")]
pub(super) struct WrongSecret;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Caller,
    Called,
}

pub(crate) struct Link {
    pub(crate) sender: Arc<Sender>,
    pub(crate) receiver: Receiver,
}

impl Link {
    pub(super) fn new(
        mut socket: TcpStream,
        side: Side,
        key: &Key,
        timeout: Duration,
    ) -> Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        let cipher = Arc::new(shake_hands(&mut socket, side, key, timeout)?);
        let (alive, dropped) = mpsc::channel();
        let sender = Arc::new(Sender {
            socket: socket.try_clone()?,
            cipher: Arc::clone(&cipher),
            sending: Mutex::new(Sending { nonce: 0, frame: Vec::new(), is_over: false }),
            _alive: alive,
        });
        let beating = Arc::downgrade(&sender);
        let beat = move || beat(&beating, &dropped, timeout / BEATS_PER_TIMEOUT);
        std::thread::Builder::new().name("heartbeat".into()).spawn(beat)?;
        let socket = BufReader::new(socket);
        Ok(Self {
            sender,
            receiver: Receiver { socket, cipher, nonce: 0, sealed: Vec::new(), timeout },
        })
    }
}

/// The called side answers a greeting that it cannot open with zeros, so that the caller can say why.
fn shake_hands(
    socket: &mut TcpStream,
    side: Side,
    key: &Key,
    timeout: Duration,
) -> Result<StatelessTransportState> {
    let builder = Builder::new(PATTERN.parse()?).prologue(PROLOGUE)?.psk(0, key)?;
    let mut state = match side {
        Side::Caller => builder.build_initiator()?,
        Side::Called => builder.build_responder()?,
    };
    let mut greeting = [0; GREETING + TAG];
    while !state.is_handshake_finished() {
        if state.is_my_turn() {
            let length = state.write_message(&[], &mut greeting)?;
            socket.write_all(&greeting[..length])?;
            continue;
        }
        socket.read_exact(&mut greeting[..GREETING]).map_err(in_words(timeout))?;
        if state.read_message(&greeting[..GREETING], &mut []).is_err() {
            if side == Side::Caller && greeting[..GREETING] != [0; GREETING] {
                return Err("what answers there is no Streamgauge job".into());
            }
            let _ = socket.write_all(&[0; GREETING]);
            return Err(WrongSecret.into());
        }
    }
    Ok(state.into_stateless_transport_mode()?)
}

fn in_words(timeout: Duration) -> impl Fn(io::Error) -> io::Error {
    move |error| match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            io::Error::other(format!("it has been silent for {timeout:?}"))
        }
        ErrorKind::UnexpectedEof => io::Error::other("it closed the connection"),
        _ => error,
    }
}

fn beat(sender: &Weak<Sender>, dropped: &mpsc::Receiver<()>, pause: Duration) {
    while dropped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
        && sender
            .upgrade()
            .is_some_and(|sender| sender.seal(&mut sender.sending.lock(), &[]).is_ok())
    {}
}

pub(crate) struct Sender {
    socket: TcpStream,
    cipher: Arc<StatelessTransportState>,
    sending: Mutex<Sending>,
    _alive: mpsc::Sender<()>,
}

struct Sending {
    nonce: u64,
    frame: Vec<u8>,
    /// Whether nothing more is to be sent, as after a frame that went only in part.
    is_over: bool,
}

impl Sender {
    pub(crate) fn write(&self, bytes: &[u8]) -> Result<()> {
        let mut sending = self.sending.lock();
        bytes.chunks(MOST_IN_A_FRAME).try_for_each(|chunk| self.seal(&mut sending, chunk))
    }

    /// If it cannot be sent, the link is closed, which its receiver then reports.
    pub(super) fn send(&self, message: &impl Serialize) {
        let mut bytes = vec![0; size_of::<u64>()];
        let sent = codec::encode(message, &mut bytes).and_then(|()| {
            let length = (bytes.len() as u64).to_be_bytes();
            bytes[..length.len()].copy_from_slice(&length);
            self.write(&bytes)
        });
        if sent.is_err() {
            self.close();
        }
    }

    /// Ends the heartbeat, for a peer that has stopped listening.
    pub(crate) fn fall_silent(&self) {
        self.sending.lock().is_over = true;
    }

    /// Both directions, at once.
    pub(crate) fn close(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    fn seal(&self, sending: &mut Sending, bytes: &[u8]) -> Result<()> {
        let Sending { nonce, frame, is_over } = sending;
        if std::mem::replace(is_over, true) {
            return Err("it takes no more".into());
        }
        frame.resize(frame.len().max(2 + bytes.len() + TAG), 0);
        let length = self.cipher.write_message(*nonce, bytes, &mut frame[2..])?;
        frame[..2].copy_from_slice(&(length as u16).to_be_bytes());
        (&self.socket).write_all(&frame[..2 + length])?;
        (*nonce, *is_over) = (*nonce + 1, false);
        Ok(())
    }
}

pub(crate) struct Receiver {
    socket: BufReader<TcpStream>,
    cipher: Arc<StatelessTransportState>,
    nonce: u64,
    sealed: Vec<u8>,
    timeout: Duration,
}

impl Receiver {
    /// Waits for a frame, which may be empty.
    pub(crate) fn append_frame(&mut self, to: &mut Vec<u8>) -> Result<()> {
        let mut length = [0; 2];
        self.socket.read_exact(&mut length).map_err(in_words(self.timeout))?;
        self.sealed.resize(u16::from_be_bytes(length).into(), 0);
        self.socket.read_exact(&mut self.sealed).map_err(in_words(self.timeout))?;
        let start = to.len();
        to.resize(start + self.sealed.len(), 0);
        let opened = self.cipher.read_message(self.nonce, &self.sealed, &mut to[start..]);
        to.truncate(start + opened.as_ref().map_or(0, |&length| length));
        self.nonce += 1;
        opened.map(drop).map_err(|_| "what it sent was changed on the way".into())
    }

    /// A message begins and ends with a frame.
    pub(super) fn receive<M: DeserializeOwned>(&mut self) -> Result<M> {
        let mut bytes = Vec::new();
        loop {
            self.append_frame(&mut bytes)?;
            if let Some((&length, message)) = bytes.split_first_chunk()
                && u64::from_be_bytes(length) == bytes.len() as u64
            {
                return codec::decode(message);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(20);

    /// The caller's end and the called one's, with `relay` given all that the caller sends.
    fn through(
        secret: &str,
        mut relay: impl FnMut(&mut [u8]) + Send + 'static,
    ) -> [Result<Link>; 2] {
        let pair = || {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            (
                TcpStream::connect(listener.local_addr().unwrap()).unwrap(),
                listener.accept().unwrap().0,
            )
        };
        let ((caller, mut near), (mut far, called)) = (pair(), pair());
        let (mut back_from, mut back_to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
        std::thread::spawn(move || io::copy(&mut back_from, &mut back_to));
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = near.read(&mut buffer) {
                relay(&mut buffer[..length]);
                far.write_all(&buffer[..length]).unwrap();
            }
        });
        let answering =
            std::thread::spawn(|| Link::new(called, Side::Called, &key_of("ours"), TIMEOUT));
        [Link::new(caller, Side::Caller, &key_of(secret), TIMEOUT), answering.join().unwrap()]
    }

    #[test]
    fn messages_of_any_size_arrive_and_the_wire_shows_none_of_them() {
        let wire = Arc::new(Mutex::new(Vec::new()));
        let tap = Arc::clone(&wire);
        let [caller, mut called] =
            through("ours", move |bytes| tap.lock().extend_from_slice(bytes)).map(Result::unwrap);
        for repeats in [0, 1, MOST_IN_A_FRAME / 6, 30_000] {
            let (message, sender) = ("salary".repeat(repeats), Arc::clone(&caller.sender));
            std::thread::scope(|scope| {
                scope.spawn(|| sender.send(&message));
                assert_eq!(called.receiver.receive::<String>().unwrap(), message);
            });
        }
        let wire = wire.lock();
        assert!(wire.len() > 200_000 && memchr::memmem::find(&wire, b"salary").is_none());
    }

    #[test]
    fn another_secret_is_named_on_both_sides() {
        for end in through("theirs", |_| {}) {
            assert!(end.err().unwrap().downcast_ref::<WrongSecret>().is_some());
        }
    }

    #[test]
    fn a_changed_byte_is_noticed() {
        let flip =
            |bytes: &mut [u8]| bytes.iter_mut().skip(100).take(1).for_each(|byte| *byte ^= 1);
        let [caller, mut called] = through("ours", flip).map(Result::unwrap);
        caller.sender.send(&"x".repeat(200));
        assert!(called.receiver.receive::<String>().unwrap_err().to_string().contains("changed"));
    }
}
