//! The HTTP client of a webhook. The URL is a secret, so no message contains any part of it.

use anyhow::{Context, Result, anyhow, ensure};
use std::io::Read;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use ureq::http::Uri;
use ureq::tls::{Certificate, TlsConfig};
use ureq::{Agent, Error, Proxy};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The number of bytes that are read from the file of `file:PATH`.
const MAX_URL_FILE_BYTES: u64 = 16 << 10;

pub struct Client {
    agent: Agent,
    url: Uri,
}

/// A failed request.
pub struct Failure {
    pub cause: String,
    /// The minimum delay before a retry, or `None` if a retry would fail again.
    pub retry_after: Option<Duration>,
}

impl Client {
    /// Creates a client from the value of `--webhook`.
    pub fn new(argument: &str) -> Result<Self> {
        let url = resolve_url(argument)?.trim().parse::<Uri>().ok();
        let url = url
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|host| !host.is_empty()))
            .context("--webhook: expected an http:// or https:// URL, or env:NAME or file:PATH that holds one")?;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost"
            || host
                .parse()
                .is_ok_and(|address: IpAddr| address.is_loopback());
        let mut config = Agent::config_builder()
            .timeout_global(Some(REQUEST_TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("densight/", env!("CARGO_PKG_VERSION")))
            .proxy(Proxy::try_from_env().filter(|_| !is_loopback));
        if url.scheme_str() == Some("https") {
            config = config.tls_config(build_tls_config()?);
        }
        Ok(Self {
            agent: config.build().into(),
            url,
        })
    }

    pub fn post_json(&self, body: &[u8]) -> Result<(), Failure> {
        let request = self.agent.post(&self.url).content_type("application/json");
        let response = request.send(body).map_err(|error| Failure {
            cause: describe_error(&error),
            retry_after: Some(Duration::ZERO),
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let is_transient = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        let seconds = (response.headers().get("retry-after"))
            .and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Failure {
            cause: format!("HTTP status {status}"),
            retry_after: is_transient.then(|| Duration::from_secs(seconds.unwrap_or(0))),
        })
    }
}

/// The errors omit NAME and PATH, which may be the URL by mistake.
fn resolve_url(argument: &str) -> Result<String> {
    if let Some(name) = argument.strip_prefix("env:") {
        return std::env::var(name)
            .map_err(|_| anyhow!("--webhook: the environment variable is not set"));
    }
    let Some(path) = argument.strip_prefix("file:") else {
        return Ok(argument.into());
    };
    let mut bytes = Vec::new();
    (std::fs::File::open(path)
        .and_then(|file| file.take(MAX_URL_FILE_BYTES).read_to_end(&mut bytes)))
    .context("--webhook: cannot read the file")?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}

#[allow(
    deprecated,
    reason = "MQTT links ring too, and the alternative needs a larger C build"
)]
fn build_tls_config() -> Result<TlsConfig> {
    let roots = rustls_native_certs::load_native_certs().certs;
    ensure!(
        !roots.is_empty(),
        "--webhook: cannot load the system's certificates; set SSL_CERT_FILE"
    );
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(
            roots
                .iter()
                .map(|der| Certificate::from_der(der).to_owned())
                .into(),
        )
        .build())
}

/// The `Display` of an error may quote the URL or its host.
fn describe_error(error: &Error) -> String {
    match error {
        Error::Timeout(_) => format!("no response within {REQUEST_TIMEOUT:?}"),
        Error::HostNotFound => "the host was not found".into(),
        Error::Io(error)
            if error
                .get_ref()
                .is_some_and(|cause| cause.is::<rustls::Error>()) =>
        {
            "the TLS handshake failed; is the certificate trusted?".into()
        }
        Error::Io(error) if error.raw_os_error().is_some() => error.to_string(),
        Error::Io(error) => format!("the connection failed ({})", error.kind()),
        Error::Tls(_) | Error::Rustls(_) => "the TLS handshake failed".into(),
        Error::ConnectProxyFailed(_) => "the proxy refused the connection".into(),
        _ => "the connection failed".into(),
    }
}
