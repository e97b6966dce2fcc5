//! Brings the content of a URL into the store, and says what its checksum is.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use anyhow::Result;
use bytesize::ByteSize;
use graphrun_cache::{Digest, Store};
use url::Url;

use super::checksum::{Algorithm, Checksum, Hasher};
use super::location::Location;
use super::retry::{Failure, with_retries};
use super::web;

pub const OFFLINE: &str = "it is not in the store, and --offline forbids the network";
pub const LARGEST_DOWNLOAD: ByteSize = ByteSize::gib(64);

/// A callback that gets the bytes received so far, and the total if it is known.
pub type Progress<'a> = &'a dyn Fn(u64, Option<u64>);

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
        Ok((stored.map_err(|error| web::classify(error.into()))?, meter.hasher.finish()))
    })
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
    let body = web::get(url)?;
    let length = body.content_length();
    Ok((Box::new(body.into_reader()), length))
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
