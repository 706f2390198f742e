//! The file in which a job leaves the token that it made up, for its owner's commands to find.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use streamgauge_metrics::host_name;

/// It is removed when this is dropped.
pub(super) struct TokenFile(PathBuf);

fn folder() -> Option<PathBuf> {
    let state =
        std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("streamgauge"))
}

/// Machines may share a home folder.
fn name(address: SocketAddr) -> String {
    format!("{}-{}-{}.token", host_name(), address.ip(), address.port())
}

impl TokenFile {
    pub(super) fn create(address: SocketAddr, token: &str) -> Result<Self, String> {
        let folder = folder().ok_or("there is no home folder to keep it in")?;
        let path = folder.join(name(address));
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            // It is its owner's alone from the start.
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            writeln!(file, "{token}")?;
            file.persist(&path).map_err(io::Error::from)
        };
        write().map_err(|error| format!("{} cannot be written: {error}", path.display()))?;
        Ok(Self(path))
    }
}

impl std::fmt::Display for TokenFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.display().fmt(f)
    }
}

impl Drop for TokenFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// The token of this user's job at `address`. There is never one for another machine.
pub(crate) fn find(address: SocketAddr) -> Option<String> {
    let is_here =
        address.ip().is_loopback() || std::net::UdpSocket::bind((address.ip(), 0)).is_ok();
    let anywhere = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
    let (folder, bound) =
        (folder().filter(|_| is_here)?, [address.ip()].into_iter().chain(anywhere));
    let paths = bound.map(|ip| folder.join(name(SocketAddr::new(ip, address.port()))));
    // An older one is of a job that was killed.
    let (_, newest) =
        paths.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).max()?;
    Some(std::fs::read_to_string(newest).ok()?.trim().into())
}
