//! TLS for each `sslmode`, with the meanings that PostgreSQL's own client gives them.

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{Settings, malformed};
use crate::error::Error;

pub(super) struct Tls {
    /// The ways to try to connect, in order.
    pub attempts: &'static [SslMode],
    pub connector: MakeRustlsConnect,
}

impl Tls {
    pub(super) fn new(settings: &Settings) -> Result<Self, Error> {
        let get = |name| settings.get(name).map(String::as_str);
        let is_system = get("sslrootcert") == Some("system");
        let mode = get("sslmode").unwrap_or(if is_system { "verify-full" } else { "prefer" });
        let attempts: &[_] = match mode {
            "disable" => &[SslMode::Disable],
            "allow" => &[SslMode::Disable, SslMode::Require],
            "prefer" => &[SslMode::Prefer, SslMode::Disable],
            "require" | "verify-ca" | "verify-full" => &[SslMode::Require],
            _ => {
                let modes = "disable, allow, prefer, require, verify-ca or verify-full";
                return Err(malformed(&format!("sslmode must be {modes}")));
            }
        };
        let file = |name, usual: &str| {
            let usual = std::env::home_dir().map(|home| home.join(".postgresql").join(usual));
            let file = settings.get(name).map(PathBuf::from).or(usual.filter(|it| it.exists()));
            file.filter(|_| mode != "disable")
        };
        let trusted = match (file("sslrootcert", "root.crt").filter(|_| !is_system), mode) {
            (Some(file), _) => Some(certificates("sslrootcert", &file)?),
            (None, "verify-full") => Some(rustls_native_certs::load_native_certs().certs),
            // Anyone can get a certificate for some name from one of the system's authorities.
            (None, _) if is_system || mode == "verify-ca" => {
                let why = "give the authority's file in sslrootcert, or use sslmode=verify-full";
                return Err(malformed(why));
            }
            (None, _) => None,
        };
        let provider = provider();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().flatten().cloned());
        let verifier = Verifier {
            checks_signatures: trusted.is_some() || get("channel_binding") == Some("require"),
            checks_name: mode == "verify-full",
            algorithms: provider.signature_verification_algorithms,
            trusted,
            roots,
        };
        let unusable = |why| Error::Usage(format!("the store's sslcert cannot be used: {why}"));
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match (file("sslcert", "postgresql.crt"), file("sslkey", "postgresql.key")) {
            (Some(chain), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(&key)
                    .map_err(|why| unreadable("sslkey", &key, &why))?;
                let chain = certificates("sslcert", &chain)?;
                builder.with_client_auth_cert(chain, key).map_err(unusable)?
            }
            (Some(_), None) => return Err(malformed("sslcert needs an sslkey")),
            (None, _) => builder.with_no_client_auth(),
        };
        Ok(Self { attempts, connector: MakeRustlsConnect::new(config) })
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is light to build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

fn certificates(name: &str, file: &std::path::Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(name, file, &"it has no certificate")),
        found => found.map_err(|why| unreadable(name, file, &why)),
    }
}

fn unreadable(name: &str, file: &std::path::Path, why: &dyn std::fmt::Display) -> Error {
    let file = file.display();
    Error::Usage(format!("cannot read the store's {name} {file}: {why}; name a file in PEM form"))
}

#[derive(Debug)]
struct Verifier {
    /// `None` if any certificate will do.
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    checks_name: bool,
    /// A signature by a key that nothing vouches for proves nothing, and checking it would refuse
    /// the old form of certificate that PostgreSQL's manual shows how to make.
    checks_signatures: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let (parsed, all) = (ParsedCertificate::try_from(own)?, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            all,
        ) {
            // A server's self-signed certificate often calls itself an authority, which rustls
            // refuses once it has checked the dates. It will do if it is the very one that is trusted.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if trusted.iter().any(|it| it == own) => {}
            verified => verified?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.checks_signatures {
            true => crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms),
            false => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.checks_signatures {
            true => crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms),
            false => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
