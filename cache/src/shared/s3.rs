//! A shared cache in an S3 bucket.
//!
//! Anyone who has a signed URL can use it, so no message here quotes a URL, or any text from the
//! server except its error code.

use std::io::{self, ErrorKind, Read, Seek};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::Body;
use ureq::http::{Request, Response, StatusCode, header};

use super::storage::{Content, Storage};
use crate::environment::variable;
use crate::http::{self, Client, Failure};

const SIGNATURE_LIFE: Duration = Duration::from_secs(60 * 60);
/// How long the server may be silent. If the server is down, every run waits this long once.
const TIMEOUT: Duration = Duration::from_secs(5);
/// How long the server may be silent during an upload, which can take a while to confirm.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(30);
/// The pause before the second attempt at a request. It doubles with each further attempt.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const BUSY_ATTEMPTS: u32 = 6;
/// A failed connection gets fewer attempts, since every run waits for them while a server is down.
const CONNECTION_ATTEMPTS: u32 = 3;
/// A larger file is offered before it is sent, so that the server can refuse it with a reason.
const LARGEST_SENT_AT_ONCE: u64 = 1 << 20;

pub(super) struct S3 {
    bucket: Bucket,
    /// The start of every object's name. It is empty or ends in a slash.
    prefix: String,
    /// Without credentials, requests are anonymous.
    credentials: Option<Credentials>,
    client: OnceLock<Client>,
}

impl S3 {
    /// `place` is what follows `s3://`.
    pub fn from_env(place: &str) -> Result<Self> {
        let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        ensure!(
            !name.is_empty() && name.chars().all(is_plain),
            "GRAPHRUN_SHARED_CACHE must be s3://bucket/prefix, with a plain bucket name; \
             credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        );
        let prefix = prefix.split('/').filter(|part| !part.is_empty());
        let prefix = prefix.flat_map(|part| [part, "/"]).collect();

        let region = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"));
        let region = region.unwrap_or_else(|| "us-east-1".into());
        let endpoint = variable("AWS_ENDPOINT_URL_S3").or_else(|| variable("AWS_ENDPOINT_URL"));
        // Amazon's certificates do not cover a host name made from a bucket name with dots.
        let by_path = endpoint.is_some() || name.contains('.');
        let style = if by_path { UrlStyle::Path } else { UrlStyle::VirtualHost };
        let endpoint = endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let bucket = (endpoint.parse().ok())
            .and_then(|endpoint| Bucket::new(endpoint, style, name.to_owned(), region).ok())
            .context(
                "the shared cache has no valid address; check the bucket's name, AWS_REGION, \
                 and that AWS_ENDPOINT_URL starts with https:// or http://",
            )?;

        let pair = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY"));
        let credentials = pair.map(|(key, secret)| match variable("AWS_SESSION_TOKEN") {
            Some(token) => Credentials::new_with_token(key, secret, token),
            None => Credentials::new(key, secret),
        });
        Ok(Self { bucket, prefix, credentials, client: OnceLock::new() })
    }

    fn client(&self) -> &Client {
        self.client.get_or_init(|| Client::new(TIMEOUT))
    }

    fn object(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

impl Storage for S3 {
    fn identity(&self) -> String {
        format!("{}{}", self.bucket.base_url(), self.prefix)
    }

    /// Nothing is ever deleted from a bucket, so other objects are safe beside a cache.
    fn check_unused(&self) -> Result<()> {
        Ok(())
    }

    fn get(&self, name: &str) -> Result<Option<Box<dyn Read>>> {
        let object = self.object(name);
        let url = self.bucket.get_object(self.credentials.as_ref(), &object).sign(SIGNATURE_LIFE);
        let request = || self.client().send(Request::get(url.as_str()).body(())?, TIMEOUT);
        let refusal = match with_retries("read", request)? {
            Ok(body) => return Ok(Some(Box::new(body.into_reader()))),
            Err(refusal) => refusal,
        };
        match (refusal.status, refusal.code.as_str()) {
            (StatusCode::NOT_FOUND, code) if code != "NoSuchBucket" => Ok(None),
            // S3 gives this answer for a missing object to a user who may not list the bucket.
            (StatusCode::FORBIDDEN, "AccessDenied") => Ok(None),
            _ => Err(refusal.into_error("read")),
        }
    }

    fn has(&self, name: &str) -> Result<bool> {
        let object = self.object(name);
        let url = self.bucket.head_object(self.credentials.as_ref(), &object).sign(SIGNATURE_LIFE);
        let request = || self.client().send(Request::head(url.as_str()).body(())?, TIMEOUT);
        match with_retries("read", request)? {
            Ok(_) => Ok(true),
            Err(Refusal { status: StatusCode::NOT_FOUND | StatusCode::FORBIDDEN, .. }) => Ok(false),
            // The answer to a HEAD request has no body, so only a GET can tell the error's code.
            Err(_) => Ok(self.get(name)?.is_some()),
        }
    }

    fn put(&self, name: &str, content: Content) -> Result<()> {
        let object = self.object(name);
        let url = self.bucket.put_object(self.credentials.as_ref(), &object).sign(SIGNATURE_LIFE);
        let answer = with_retries("write", || {
            let mut request = Request::put(url.as_str());
            match content {
                Content::Bytes(bytes) => self.client().send(request.body(bytes)?, UPLOAD_TIMEOUT),
                Content::File(mut file) => {
                    file.rewind()?;
                    if file.metadata()?.len() > LARGEST_SENT_AT_ONCE {
                        request = request.header(header::EXPECT, "100-continue");
                    }
                    self.client().send(request.body(file)?, UPLOAD_TIMEOUT)
                }
            }
        })?;
        answer.map(drop).map_err(|refusal| refusal.into_error("write"))
    }
}

/// Makes a request, and repeats it if the server is busy or the connection breaks. A request that
/// timed out is not repeated. The outer error means that the server gave no final answer.
fn with_retries(
    action: &str,
    request: impl Fn() -> Result<Response<Body>, ureq::Error>,
) -> Result<Result<Body, Refusal>> {
    http::with_retries(FIRST_PAUSE..=TIMEOUT, || match request() {
        Ok(response) if response.status().is_success() => Ok(Ok(response.into_body())),
        Ok(response) => match (http::retry_after(response.headers()), Refusal::from(response)) {
            (pause, busy) if busy.is_temporary() => {
                Err(Failure::temporary(busy.into_error(action), BUSY_ATTEMPTS).after(pause))
            }
            (_, refusal) => Ok(Err(refusal)),
        },
        Err(ureq::Error::Io(error)) => Err(Failure::temporary(error, CONNECTION_ATTEMPTS)),
        Err(error) => Err(Failure::permanent(without_url(error))),
    })
}

/// Describes a failed connection in words that cannot hold the signed URL.
fn without_url(error: ureq::Error) -> anyhow::Error {
    match error {
        ureq::Error::Timeout(_) => anyhow!("the server does not answer"),
        ureq::Error::HostNotFound => anyhow!("the server's name is unknown"),
        ureq::Error::Rustls(error) => anyhow!("TLS failed: {error}"),
        ureq::Error::Protocol(_) => anyhow!("the server does not speak HTTP"),
        ureq::Error::ConnectProxyFailed(reason) => anyhow!(reason),
        _ => anyhow!("the connection failed"),
    }
}

/// An answer with an error status.
struct Refusal {
    status: StatusCode,
    /// The server's error code, such as `NoSuchBucket`. It is empty if the server gave none.
    code: String,
}

impl Refusal {
    fn from(response: Response<Body>) -> Self {
        let status = response.status();
        let mut bytes = Vec::new();
        let _ = response.into_body().into_reader().take(4096).read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let code = text.split_once("<Code>").map_or("", |(_, rest)| rest).trim_start();
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || "._-".contains(*c);
        Self { status, code: code.chars().take_while(is_plain).collect() }
    }

    fn is_temporary(&self) -> bool {
        http::is_temporary(self.status) || self.code == "RequestTimeout"
    }

    fn into_error(self, action: &str) -> anyhow::Error {
        let advice = match (self.status.as_u16(), self.code.as_str()) {
            (_, "ExpiredToken" | "InvalidToken") => "; renew AWS_SESSION_TOKEN",
            (_, "RequestTimeTooSkewed") => "; check this machine's clock",
            (301 | 307, _)
            | (_, "AuthorizationQueryParametersError" | "AuthorizationHeaderMalformed")
            | (_, "IllegalLocationConstraintException" | "InvalidRegion") => "; check AWS_REGION",
            (403, "AccessDenied" | "") if action == "write" => {
                "; check AWS_ACCESS_KEY_ID, or if you may only read, set \
                 GRAPHRUN_SHARED_CACHE_MODE=read-only"
            }
            (401, _)
            | (403, "AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "") => {
                "; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            }
            _ => "",
        };
        let answer = format!("{} {}", self.status, self.code);
        let message = format!("a {action} was answered with {}{advice}", answer.trim_end());
        match self.status == StatusCode::PAYLOAD_TOO_LARGE || self.code == "EntityTooLarge" {
            true => io::Error::new(ErrorKind::FileTooLarge, message).into(),
            false => anyhow!(message),
        }
    }
}
