//! A shared cache in an S3 bucket.
//!
//! Anyone who has a signed URL can use it, so no message here quotes a URL, or any text from the
//! server except its error code.

use std::io::{Read, Seek};
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body};

use super::storage::{Content, Storage, UPLOADS_AT_ONCE};
use crate::environment::variable;
use crate::format::FORMAT_FILE;

const SIGNATURE_LIFE: Duration = Duration::from_secs(60 * 60);
/// How long the server may be silent. If the server is down, every run waits this long once.
const TIMEOUT: Duration = Duration::from_secs(5);
/// How long the server may be silent during an upload, which can take a while to confirm.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

pub(super) struct S3 {
    bucket: Bucket,
    /// The start of every object's name. It is empty or ends in a slash.
    prefix: String,
    /// Without credentials, requests are anonymous.
    credentials: Option<Credentials>,
    agent: OnceLock<Agent>,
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
        Ok(Self { bucket, prefix, credentials, agent: OnceLock::new() })
    }

    fn agent(&self) -> &Agent {
        self.agent.get_or_init(|| {
            crate::http::config(TIMEOUT)
                .max_redirects(0)
                .max_idle_connections(UPLOADS_AT_ONCE)
                .max_idle_connections_per_host(UPLOADS_AT_ONCE)
                .timeout_per_write(Some(UPLOAD_TIMEOUT))
                .build()
                .new_agent()
        })
    }

    fn object(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

impl Storage for S3 {
    fn identity(&self) -> String {
        format!("{}{}", self.bucket.base_url(), self.prefix)
    }

    fn get(&self, name: &str) -> Result<Option<Box<dyn Read>>> {
        let object = self.object(name);
        let url = self.bucket.get_object(self.credentials.as_ref(), &object).sign(SIGNATURE_LIFE);
        let response = send(|| self.agent().get(url.as_str()).call())?;
        if response.status().is_success() {
            return Ok(Some(Box::new(response.into_body().into_reader())));
        }
        let refusal = Refusal::from(response);
        match (refusal.status, refusal.code.as_str()) {
            (StatusCode::NOT_FOUND, code) if code != "NoSuchBucket" => Ok(None),
            // S3 gives this answer for a missing object to a user who may not list the bucket. The
            // format file was read before, which shows that the user may read objects.
            (StatusCode::FORBIDDEN, "AccessDenied") if name != FORMAT_FILE => Ok(None),
            _ => Err(refusal.into_error("read")),
        }
    }

    fn has(&self, name: &str) -> Result<bool> {
        let object = self.object(name);
        let url = self.bucket.head_object(self.credentials.as_ref(), &object).sign(SIGNATURE_LIFE);
        let response = send(|| self.agent().head(url.as_str()).call())?;
        match response.status() {
            StatusCode::NOT_FOUND | StatusCode::FORBIDDEN => Ok(false),
            status if status.is_success() => Ok(true),
            _ => Err(Refusal::from(response).into_error("read")),
        }
    }

    fn put(&self, name: &str, content: Content) -> Result<()> {
        let object = self.object(name);
        let url = self.bucket.put_object(self.credentials.as_ref(), &object).sign(SIGNATURE_LIFE);
        let response = send(|| {
            let request = self.agent().put(url.as_str()).config();
            let request = request.timeout_per_read(Some(UPLOAD_TIMEOUT)).build();
            match content {
                Content::Bytes(bytes) => request.send(bytes),
                Content::File(mut file) => {
                    file.rewind()?;
                    request.send(file)
                }
            }
        })?;
        if response.status().is_success() {
            return Ok(());
        }
        Err(Refusal::from(response).into_error("write"))
    }
}

/// Makes a request, and repeats it if the server is busy or the connection breaks. A request that
/// timed out is not repeated.
fn send(request: impl Fn() -> Result<Response<Body>, ureq::Error>) -> Result<Response<Body>> {
    let mut outcome = request();
    for pause in PAUSES {
        match &outcome {
            Ok(response) if response.status().is_server_error() => {}
            Err(ureq::Error::Io(_)) => {}
            _ => break,
        }
        thread::sleep(pause);
        outcome = request();
    }
    match outcome {
        Ok(response) => Ok(response),
        Err(ureq::Error::Io(error)) => Err(error.into()),
        Err(ureq::Error::Timeout(_)) => bail!("the server does not answer"),
        Err(ureq::Error::HostNotFound) => bail!("the server's name is unknown"),
        Err(ureq::Error::Rustls(error)) => bail!("TLS failed: {error}"),
        Err(ureq::Error::Protocol(_)) => bail!("the server does not speak HTTP"),
        Err(_) => bail!("the connection failed"),
    }
}

struct Refusal {
    status: StatusCode,
    /// The server's error code, such as `NoSuchBucket`. It is empty if the server gave none.
    code: String,
}

impl Refusal {
    fn from(response: Response<Body>) -> Self {
        let status = response.status();
        let mut text = String::new();
        let _ = response.into_body().into_reader().take(4096).read_to_string(&mut text);
        let code = text.split_once("<Code>").map_or("", |(_, rest)| rest);
        Self { status, code: code.chars().take_while(char::is_ascii_alphabetic).collect() }
    }

    fn into_error(self, action: &str) -> anyhow::Error {
        let advice = match (self.status.as_u16(), action) {
            (403, "write") => "; if you may only read, set GRAPHRUN_SHARED_CACHE_MODE=read-only",
            (401 | 403, _) => "; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            (301 | 307 | 400, _) => "; check AWS_REGION",
            _ => "",
        };
        let answer = format!("{} {}", self.status, self.code);
        anyhow!("a {action} was answered with {}{advice}", answer.trim_end())
    }
}
