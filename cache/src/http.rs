//! The HTTP client that S3 requests and graphrun's downloads share.

use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// The settings of a client that trusts the system's certificates, and gives up on a server that is
/// silent for `timeout`. An error status is returned as a response.
pub fn config(timeout: Duration) -> ConfigBuilder<AgentScope> {
    // The ring crate has no post-quantum key exchange, but aws-lc, which has, takes a minute to build.
    #[expect(deprecated, reason = "rustls would rather have aws-lc")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(provider));
    Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .timeout_resolve(Some(timeout))
        .timeout_connect(Some(timeout))
        .timeout_per_read(Some(timeout))
        .timeout_per_write(Some(timeout))
}
