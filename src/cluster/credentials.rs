//! The cluster's credential: one certificate that all its processes present and accept.

use anyhow::{Context, Result, ensure};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ECDSA_P256_SHA256};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};

/// The host name in the certificate. Members are known by their certificate and not by their address, so one name
/// serves them all.
const SERVER_NAME: &str = "framelake";
const FILES: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];
/// The interval between pings. A peer that is silent for two intervals is taken to be gone.
const KEEP_ALIVE: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The certificate authority and the identity for mutual TLS.
#[derive(Clone)]
pub struct Credentials {
    authority: Certificate,
    identity: Identity,
}

impl Credentials {
    /// Reads `folder`, or else this user's own credentials, which are made on first use.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let own;
        let folder = match folder {
            Some(folder) => folder,
            None => {
                own = dirs::config_dir()
                    .context("there is no home folder for the cluster's credentials: pass --credentials")?
                    .join("framelake/credentials");
                if !own.exists() {
                    generate(&own).with_context(|| format!("cannot make credentials in {}", own.display()))?;
                }
                &own
            }
        };
        let [authority, certificate, key] = FILES
            .map(|name| folder.join(name))
            .map(|file| std::fs::read(&file).with_context(|| format!("cannot read the credential {}", file.display())));
        Ok(Self { authority: Certificate::from_pem(authority?), identity: Identity::from_pem(certificate?, key?) })
    }

    /// Makes a new cluster's credentials in `folder`, which must be absent or empty.
    pub fn create(folder: &Path) -> Result<()> {
        let is_taken = folder.read_dir().map_or(folder.exists(), |mut entries| entries.next().is_some());
        ensure!(!is_taken, "{} exists, and credentials are never overwritten: name a new folder", folder.display());
        generate(&std::path::absolute(folder)?)
            .with_context(|| format!("cannot make credentials in {}", folder.display()))
    }

    /// A gRPC server that accepts only clients with these credentials.
    pub(super) fn server(&self) -> Result<Server> {
        let tls = ServerTlsConfig::new().identity(self.identity.clone()).client_ca_root(self.authority.clone());
        Server::builder()
            // Prometheus reads /metrics over HTTP/1.
            .accept_http1(true)
            .http2_keepalive_interval(Some(KEEP_ALIVE))
            .tls_config(tls.timeout(KEEP_ALIVE))
            .context("the credentials are not valid")
    }

    /// Adds these credentials and the timeouts to a client's endpoint.
    pub(super) fn with_tls(&self, endpoint: Endpoint) -> Result<Endpoint, tonic::transport::Error> {
        let tls = ClientTlsConfig::new()
            .identity(self.identity.clone())
            .ca_certificate(self.authority.clone())
            .domain_name(SERVER_NAME)
            .timeout(CONNECT_TIMEOUT);
        endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE)
            .tls_config(tls)
    }

    /// The endpoint of a scheduler given as `HOST:PORT`.
    pub(super) fn endpoint(&self, address: &str) -> Result<Endpoint> {
        let endpoint = Endpoint::from_shared(format!("https://{address}")).ok();
        let endpoint = endpoint.filter(|endpoint| endpoint.uri().port().is_some() && !address.contains('/'));
        self.with_tls(endpoint.with_context(|| format!("'{address}' is not HOST:PORT"))?)
            .context("the credentials are not valid")
    }
}

/// Writes a new authority and certificate. The authority's key is not kept, so it can never sign anything else.
fn generate(folder: &Path) -> Result<()> {
    // Ballista connects anew for each task's result, and a handshake on the default curve takes 7 ms.
    let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.distinguished_name.push(DnType::CommonName, "framelake cluster authority");
    let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;
    let key = new_key()?;
    let certificate = CertificateParams::new([SERVER_NAME.to_string()])?.signed_by(&key, &authority)?;

    let parent = folder.parent().context("it has no parent folder")?;
    std::fs::create_dir_all(parent)?;
    let staged = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
    for (name, text) in FILES.into_iter().zip([authority.pem(), certificate.pem(), key.serialize_pem()]) {
        let file = staged.path().join(name);
        std::fs::write(&file, text)?;
        std::fs::set_permissions(file, Permissions::from_mode(0o600))?;
    }
    // Among processes that start together, one wins the rename, and all use its credentials.
    std::fs::rename(staged.path(), folder)
        .or_else(|error| if folder.join(FILES[0]).exists() { Ok(()) } else { Err(error.into()) })
}
