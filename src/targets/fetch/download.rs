//! Brings the content of a URL into the store, and says what its checksum is.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use graphrun_cache::{Digest, Store};
use ureq::Agent;
use ureq::http::{HeaderMap, StatusCode, header};
use url::Url;

use super::checksum::{Algorithm, Checksum, Hasher};
use super::location::Location;

pub const OFFLINE: &str = "it is not in the store, and --offline forbids the network";
pub const LARGEST_DOWNLOAD: ByteSize = ByteSize::gib(64);
/// How long a server may be silent.
pub const TIMEOUT: Duration = Duration::from_secs(20);
const ATTEMPTS: u32 = 5;
/// A silent server gets fewer attempts, since each one takes so long.
const TIMEOUT_ATTEMPTS: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    graphrun_cache::http::config(TIMEOUT)
        .user_agent(concat!("graphrun/", env!("CARGO_PKG_VERSION")))
        .accept_encoding("identity")
        .build()
        .new_agent()
});

/// A callback that gets the bytes received so far, and the total if it is known.
pub type Progress<'a> = &'a dyn Fn(u64, Option<u64>);

/// Why one attempt failed.
pub enum Failure {
    /// Another attempt would fail in the same way.
    Permanent(anyhow::Error),
    /// Another attempt may succeed; the server may have said when.
    Temporary(anyhow::Error, Option<Duration>),
    Timeout,
}

/// Stores what is at `location` as a blob.
pub fn download(
    location: &Location,
    algorithm: Algorithm,
    store: &Store,
    progress: Progress,
) -> Result<(Digest, Checksum)> {
    with_retries(|| {
        let (body, total) = match location {
            Location::File(path) => open_file(path),
            Location::Web(url) => open_http(url),
        }?;
        let mut meter =
            Meter { body, hasher: Hasher::new(algorithm), received: 0, total, progress };
        let stored = store.put_stream(&mut meter).map_err(Failure::Permanent)?;
        Ok((stored.map_err(|error| classify(error.into()))?, meter.hasher.finish()))
    })
}

/// Repeats `attempt` after a temporary failure, with growing pauses.
pub fn with_retries<T>(attempt: impl Fn() -> Result<T, Failure>) -> Result<T> {
    let mut attempts = 1;
    loop {
        let (error, allowed, asked) = match attempt() {
            Ok(value) => return Ok(value),
            Err(Failure::Permanent(error)) => return Err(error),
            Err(Failure::Temporary(error, asked)) => (error, ATTEMPTS, asked),
            Err(Failure::Timeout) => {
                (anyhow!("the server was silent for {TIMEOUT:?}"), TIMEOUT_ATTEMPTS, None)
            }
        };
        if attempts >= allowed {
            return Err(error.context(format!("gave up after {attempts} attempts")));
        }
        thread::sleep(asked.unwrap_or(FIRST_PAUSE * (1 << (attempts - 1))).min(TIMEOUT));
        attempts += 1;
    }
}

/// A stream, and its length if that is known.
type Opened = (Box<dyn Read>, Option<u64>);

fn open_file(path: &Path) -> Result<Opened, Failure> {
    let open = || {
        // The file's type is checked first, since opening a pipe could wait for ever.
        let metadata = path.metadata()?;
        anyhow::ensure!(metadata.is_file(), "it is not a regular file");
        Ok((Box::new(File::open(path)?) as _, Some(metadata.len())))
    };
    open().map_err(Failure::Permanent)
}

fn open_http(url: &Url) -> Result<Opened, Failure> {
    let response = AGENT.get(url.as_str()).call().map_err(classify)?;
    let status = response.status();
    if status.is_success() {
        let length = response.body().content_length();
        return Ok((Box::new(response.into_body().into_reader()), length));
    }
    let error = anyhow!("the server answered {status}");
    let is_busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
    Err(if is_busy || status.is_server_error() {
        Failure::Temporary(error, retry_after(response.headers()))
    } else {
        Failure::Permanent(error)
    })
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

fn classify(error: ureq::Error) -> Failure {
    let untrusted = |error: &dyn std::fmt::Display| {
        Failure::Permanent(anyhow!(
            "{error}; to trust a private authority, name its certificate in SSL_CERT_FILE"
        ))
    };
    match error {
        ureq::Error::Timeout(_) => Failure::Timeout,
        ureq::Error::Rustls(error) => untrusted(&error),
        ureq::Error::Io(error) => match error.kind() {
            ErrorKind::InvalidData if error.to_string().contains("certificate") => {
                untrusted(&error)
            }
            ErrorKind::InvalidData | ErrorKind::FileTooLarge => Failure::Permanent(error.into()),
            _ => Failure::Temporary(error.into(), None),
        },
        ureq::Error::HostNotFound | ureq::Error::ConnectionFailed | ureq::Error::Protocol(_) => {
            Failure::Temporary(error.into(), None)
        }
        // This error's own text quotes the URL, which may hold secrets.
        ureq::Error::BadUri(_) => {
            Failure::Permanent(anyhow!("it leads to an address that is not HTTP"))
        }
        _ => Failure::Permanent(error.into()),
    }
}

/// Hashes, counts and limits what is read through it.
struct Meter<'a> {
    body: Box<dyn Read>,
    hasher: Hasher,
    received: u64,
    total: Option<u64>,
    progress: Progress<'a>,
}

impl Read for Meter<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.total.unwrap_or(0).max(self.received) > LARGEST_DOWNLOAD.as_u64() {
            let message = format!("it is larger than the limit of {LARGEST_DOWNLOAD}");
            return Err(io::Error::new(ErrorKind::FileTooLarge, message));
        }
        let count = self.body.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        self.received += count as u64;
        (self.progress)(self.received, self.total);
        Ok(count)
    }
}
