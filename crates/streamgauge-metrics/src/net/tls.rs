//! Whom to trust over TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::ConfigError;
use crate::config::Section;

pub(crate) const CA_FILE: &str = "ca-file";

pub(crate) fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

/// The certificates in the option `ca-file`, or else the system's.
pub(crate) fn roots(options: Section<'_>) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
    let (roots, none) = match options.text(CA_FILE) {
        Some(path) => {
            let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
            let roots = read.map_err(|error| {
                options.error(CA_FILE, format_args!("cannot read {path}: {error}"))
            })?;
            (roots, "the file has no certificate in PEM form")
        }
        None => (
            rustls_native_certs::load_native_certs().certs,
            "missing, and the system trusts no certificates",
        ),
    };
    if roots.is_empty() { Err(options.error(CA_FILE, none)) } else { Ok(roots) }
}
