//! A shared cache in an S3 bucket.
//!
//! A signed URL is as good as a credential, so no message here quotes a URL, or any text of the
//! server's beyond its error code.

use std::io::{Read, Seek};
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body};

use super::{Backend, Content};
use crate::format::FORMAT_FILE;
use crate::store::variable;

const SIGNATURE_LIFE: Duration = Duration::from_secs(60 * 60);
/// How long the server may be silent. Every run pays this once if it has gone away.
const PATIENCE: Duration = Duration::from_secs(5);
/// The same during an upload, which a server may take its time to confirm.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(30);
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

pub(super) struct S3 {
    bucket: Bucket,
    /// Empty, or ending in a slash.
    prefix: String,
    /// Without any, requests are anonymous.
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
            crate::http::config(PATIENCE)
                .max_redirects(0)
                .max_idle_connections(super::UPLOADS_AT_ONCE)
                .max_idle_connections_per_host(super::UPLOADS_AT_ONCE)
                .timeout_per_write(Some(UPLOAD_PATIENCE))
                .build()
                .new_agent()
        })
    }

    fn object(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

impl Backend for S3 {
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
            // So S3 says "absent" to those who may not list the bucket. The format file is read
            // first, and shows that they may read at all.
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
            let request = request.timeout_per_read(Some(UPLOAD_PATIENCE)).build();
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

/// Makes a request, again if the server is busy or the connection breaks, but not after a silence.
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
    /// Such as `NoSuchBucket`, or empty.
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
