//! The HTTP client that S3 requests and graphrun's downloads share. It chooses a proxy as curl does.
//!
//! libcurl and the clients that are built on hyper know these rules, but each of them would
//! lengthen the first build.

mod message;
mod proxy;
mod retry;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Body, Error, Proxy};

pub use message::{is_temporary, retry_after};
pub use retry::{Failure, with_retries};

/// How many connections stay open for later requests. It matches the parallel uploads to S3.
const CONNECTIONS: usize = 16;

/// A client that trusts the system's certificates, and follows no redirect.
pub struct Client(Agent);

impl Client {
    /// A client that waits at most `timeout` for a connection.
    pub fn new(timeout: Duration) -> Self {
        // The ring crate has no post-quantum key exchange, but aws-lc, which has, takes a minute to
        // build.
        #[expect(deprecated, reason = "rustls would rather have aws-lc")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("graphrun/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .max_idle_connections(CONNECTIONS)
            .max_idle_connections_per_host(CONNECTIONS)
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout))
            .build();
        Self(config.into())
    }

    /// Sends one request, and gives up if the server is silent for `timeout`. An error status is
    /// returned as a response.
    pub fn send(
        &self,
        request: Request<impl AsSendBody>,
        timeout: Duration,
    ) -> Result<Response<Body>, Error> {
        let (variable, address) = proxy::choose(request.uri()).unzip();
        // Neither error quotes the proxy's address, since that may hold a password.
        let variable = variable.unwrap_or_default();
        let proxy = address.map(|address| Proxy::new(&address)).transpose().map_err(|_| {
            let forms = "write http://HOST:PORT, https://HOST:PORT or socks5h://HOST:PORT";
            let message = format!("{variable} is not the address of a proxy; {forms}");
            io::Error::new(ErrorKind::InvalidData, message)
        })?;
        let is_proxied = proxy.is_some();
        let request = (self.0.configure_request(request).proxy(proxy))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout));
        self.0.run(request.build()).map_err(|error| match error {
            Error::Io(error) if is_proxied => {
                let message = format!("{error}, through the proxy in {variable}");
                Error::Io(io::Error::new(error.kind(), message))
            }
            other => other,
        })
    }
}
