//! Requests a URL over HTTP: sends its credentials, follows redirects, and explains failures.

use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use graphrun_cache::http::{self, Client, Failure};
use percent_encoding::{CONTROLS, percent_decode_str, percent_encode};
use ureq::Body;
use ureq::http::{HeaderValue, Request, Response, header};
use url::{Position, Url};

/// How long a server may be silent.
pub const TIMEOUT: Duration = Duration::from_secs(20);
/// The first and the longest pause between two attempts.
pub const PAUSES: RangeInclusive<Duration> = Duration::from_millis(200)..=TIMEOUT;
pub const ATTEMPTS: u32 = 5;
/// A silent server gets fewer attempts, since each one takes so long.
const TIMEOUT_ATTEMPTS: u32 = 2;
const MOST_REDIRECTS: usize = 50;

static CLIENT: LazyLock<Client> = LazyLock::new(|| Client::new(TIMEOUT));

/// Returns the body of a successful answer.
pub fn get(first: &Url) -> Result<Body, Failure> {
    let mut url = first.clone();
    for _ in 0..=MOST_REDIRECTS {
        let inherited = || authorization(first).filter(|_| is_same_server(first, &url));
        let response = send(&url, authorization(&url).or_else(inherited)).map_err(classify)?;
        let (status, headers) = (response.status(), response.headers());
        if status.is_success() {
            return Ok(response.into_body());
        }
        let error = anyhow!("the server answered {status}");
        url = match headers.get(header::LOCATION) {
            Some(location) if status.is_redirection() => {
                redirect_target(&url, location).map_err(Failure::permanent)?
            }
            _ if http::is_temporary(status) => {
                return Err(Failure::temporary(error, ATTEMPTS).after(http::retry_after(headers)));
            }
            _ => return Err(Failure::permanent(error)),
        };
    }
    Err(Failure::permanent(anyhow!("the server redirects more than {MOST_REDIRECTS} times")))
}

fn send(url: &Url, authorization: Option<String>) -> Result<Response<Body>, ureq::Error> {
    let without_user = &url[Position::BeforeHost..Position::AfterQuery];
    let mut request = Request::get(format!("{}://{without_user}", url.scheme()));
    if let Some(value) = authorization {
        request = request.header(header::AUTHORIZATION, value);
    }
    CLIENT.send(request.body(())?, TIMEOUT)
}

/// The `Authorization` header for the user and password in a URL, if it has any.
fn authorization(url: &Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let encoded = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)));
    (pair != ":").then(|| format!("Basic {encoded}"))
}

/// Whether the credentials for one URL may be sent to another: both have the same scheme, host and
/// port, or the second only moves to HTTPS on the default ports.
fn is_same_server(from: &Url, to: &Url) -> bool {
    from.host() == to.host()
        && from.port() == to.port()
        && (from.scheme() == to.scheme() || (to.scheme() == "https" && to.port().is_none()))
}

/// Resolves a `Location` header. Servers also send spaces and other bytes that no URL may hold.
fn redirect_target(from: &Url, location: &HeaderValue) -> Result<Url> {
    let location = percent_encode(location.as_bytes(), CONTROLS).to_string();
    let url = from.join(&location).context("the server redirects to an invalid address")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "it leads to an address that is not HTTP");
    Ok(url)
}

/// Says whether a failed request, or a failed read of its body, is worth another attempt.
pub fn classify(error: ureq::Error) -> Failure {
    let untrusted = |error: &dyn std::fmt::Display| {
        Failure::permanent(anyhow!(
            "{error}; to trust a private authority, name its certificate in SSL_CERT_FILE"
        ))
    };
    match error {
        ureq::Error::Timeout(_) => {
            Failure::temporary(anyhow!("the server was silent for {TIMEOUT:?}"), TIMEOUT_ATTEMPTS)
        }
        ureq::Error::Rustls(error) => untrusted(&error),
        ureq::Error::Io(error) => match error.kind() {
            ErrorKind::InvalidData if error.to_string().contains("certificate") => {
                untrusted(&error)
            }
            ErrorKind::InvalidData | ErrorKind::FileTooLarge => Failure::permanent(error),
            _ => Failure::temporary(error, ATTEMPTS),
        },
        ureq::Error::HostNotFound | ureq::Error::ConnectionFailed | ureq::Error::Protocol(_) => {
            Failure::temporary(error, ATTEMPTS)
        }
        // This error's own text quotes the URL, which may hold secrets.
        ureq::Error::BadUri(_) => Failure::permanent(anyhow!("it leads to an invalid address")),
        _ => Failure::permanent(error),
    }
}
