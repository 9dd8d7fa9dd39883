//! A certificate is public, so only the handshake's signature shows that a server owns it.
//! PostgreSQL will not start with another key than its certificate's, so the server here is our own.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::KeyPair;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, ServerConnection, Stream, SupportedProtocolVersion};

use crate::Store;

fn server(
    certificate: &CertificateDer<'static>,
    key: &KeyPair,
    version: &'static SupportedProtocolVersion,
) -> ServerConnection {
    let provider = super::provider();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let key = provider.key_provider.load_private_key(key).unwrap();
    let shown = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.clone()], key));
    let builder = ServerConfig::builder_with_provider(provider);
    let builder = builder.with_protocol_versions(&[version]).unwrap().with_no_client_auth();
    ServerConnection::new(Arc::new(builder.with_cert_resolver(Arc::new(shown)))).unwrap()
}

/// Opens a store at the server. Returns whether the client began to log in, and its error.
fn connect(mut server: ServerConnection, parameters: &str) -> (bool, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let serving = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept()?;
        socket.set_read_timeout(Some(Duration::from_secs(60)))?;
        // The client asks for TLS in eight bytes, and the server agrees in one.
        socket.read_exact(&mut [0; 8])?;
        socket.write_all(b"S")?;
        Stream::new(&mut server, &mut socket).read_exact(&mut [0])
    });
    let url = format!("postgresql://ann@{address}/db?connect_timeout=60&{parameters}");
    let error = Store::open(Path::new(&url), true).unwrap_err().to_string();
    // This ends the server's wait, should the client not have connected at all.
    drop(TcpStream::connect(address));
    (serving.join().unwrap().is_ok(), error)
}

#[test]
fn a_server_that_shows_the_right_certificate_but_holds_another_key_is_refused() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, other_key) = (made.cert.der(), KeyPair::generate().unwrap());
    let (mut file, text) =
        (tempfile::NamedTempFile::new().unwrap(), BASE64_STANDARD.encode(certificate));
    writeln!(file, "-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----").unwrap();
    let trusting = |mode| format!("sslmode={mode}&sslrootcert={}", file.path().display());
    let binding = "sslmode=require&channel_binding=require".to_owned();

    for parameters in
        ["require", "verify-ca", "verify-full"].map(trusting).into_iter().chain([binding])
    {
        for version in [&TLS12, &TLS13] {
            let honest = server(certificate, &made.signing_key, version);
            let (began_login, error) = connect(honest, &parameters);
            assert!(began_login, "{parameters}, {version:?}: {error}");

            let (began_login, error) =
                connect(server(certificate, &other_key, version), &parameters);
            assert!(
                !began_login && error.contains("BadSignature"),
                "{parameters}, {version:?}: {error}"
            );
        }
    }
}
