//! Sends a plain HTTP request to an HTTP proxy, with the whole URL in the request line.
//!
//! ureq itself would ask the proxy for a tunnel, with `CONNECT`, which most proxies allow only to
//! port 443.

use ureq::config::Config;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};
use ureq::{Error, Proxy, ProxyProtocol};

use super::message::basic_authorization;

/// Makes the connections for such requests, and leaves all other connections to ureq.
#[derive(Debug)]
pub(super) struct ForwardingConnector {
    connector: DefaultConnector,
    /// The client's settings without a proxy, for the connection to the proxy itself.
    direct: Config,
}

impl ForwardingConnector {
    pub fn new(direct: Config) -> Self {
        Self { connector: DefaultConnector::new(), direct }
    }
}

impl Connector for ForwardingConnector {
    type Out = Box<dyn Transport>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        chained: Option<()>,
    ) -> Result<Option<Self::Out>, Error> {
        let forwards = |proxy: &&Proxy| {
            matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https)
                && !details.needs_tls()
        };
        let Some(proxy) = details.config.proxy().filter(forwards) else {
            return self.connector.connect(details, chained);
        };
        let to_proxy = ConnectionDetails {
            uri: proxy.uri(),
            addrs: details.resolver.resolve(proxy.uri(), &self.direct, details.timeout)?,
            config: &self.direct,
            current_time: details.current_time.clone(),
            run_connector: details.run_connector.clone(),
            register_shutdown: details.register_shutdown.clone(),
            ..*details
        };
        let Some(connection) = self.connector.connect(&to_proxy, None)? else { return Ok(None) };

        let port = details.uri.port().map(|port| format!(":{port}")).unwrap_or_default();
        let origin = format!("http://{}{port}", details.uri.host().unwrap_or_default());
        let header = proxy.username().map(|user| {
            let password = proxy.password().unwrap_or_default();
            let value = basic_authorization(user.as_bytes(), password.as_bytes());
            format!("Proxy-Authorization: {value}\r\n")
        });
        let additions = Some((origin, header.unwrap_or_default()));
        Ok(Some(Box::new(ForwardedRequest { connection, additions })))
    }
}

/// A connection to a proxy that carries one request.
#[derive(Debug)]
struct ForwardedRequest {
    connection: Box<dyn Transport>,
    /// The text to put before the request's path, and the header line with the proxy's credentials.
    /// This is `None` once the request line has been sent.
    additions: Option<(String, String)>,
}

impl Transport for ForwardedRequest {
    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let Some((origin, header)) = self.additions.take() else {
            return self.connection.transmit_output(amount, timeout);
        };
        // The first output has the whole request line, since ureq never writes a part of a line.
        let output = self.buffers().output();
        let head = String::from_utf8_lossy(&output[..amount])
            .replacen(' ', &format!(" {origin}"), 1)
            .replacen('\n', &format!("\n{header}"), 1);
        for part in head.as_bytes().chunks(output.len()) {
            self.buffers().output()[..part.len()].copy_from_slice(part);
            self.connection.transmit_output(part.len(), timeout)?;
        }
        Ok(())
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        self.connection.buffers()
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.connection.await_input(timeout)
    }

    /// Keeps ureq from sending a second request on this connection.
    fn is_open(&mut self) -> bool {
        false
    }
}
