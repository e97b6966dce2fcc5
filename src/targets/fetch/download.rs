//! Brings the content of a URL into the store, and says what its checksum is.

use std::fs::File;
use std::io::{self, ErrorKind, Read};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use graphrun_cache::http::{Failure, with_retries};
use graphrun_cache::{Digest, Store};
use indicatif::ProgressBar;
use sha2::{Digest as _, Sha256};

use super::checksum::{Algorithm, Checksum};
use super::location::Location;
use super::web;

pub const OFFLINE: &str = "it is not in the store, and --offline forbids the network";
pub const LARGEST_DOWNLOAD: ByteSize = ByteSize::gib(64);

/// Stores what is at `location` as a blob.
pub fn download(
    location: &Location,
    algorithm: Algorithm,
    store: &Store,
    bar: &ProgressBar,
) -> Result<(Digest, Checksum)> {
    with_retries(web::PAUSES, || {
        let (body, total): (Box<dyn Read>, _) = match location {
            Location::File(path) => {
                // The file's type is checked first, since opening a pipe could wait for ever.
                let open = || {
                    let metadata = path.metadata()?;
                    ensure!(metadata.is_file(), "it is not a regular file");
                    Ok((Box::new(File::open(path)?) as _, Some(metadata.len())))
                };
                open().map_err(Failure::permanent)?
            }
            Location::Web(url) => {
                let body = web::get(url)?;
                let length = body.content_length();
                (Box::new(body.into_reader()), length)
            }
        };
        bar.set_position(0);
        total.inspect(|&total| bar.set_length(total));
        let sha256 = (algorithm == Algorithm::Sha256).then(Sha256::new);
        let mut meter = Meter { body: bar.wrap_read(body), sha256, received: 0, total };
        let stored = store.put_stream(&mut meter).map_err(Failure::permanent)?;
        let digest = stored.map_err(|error| web::classify(error.into()))?;
        // The store's own digest is BLAKE3.
        let sum = meter.sha256.map_or(*digest.as_bytes(), |sha256| sha256.finalize().into());
        let hex = sum.iter().map(|byte| format!("{byte:02x}")).collect();
        Ok((digest, Checksum { algorithm, hex }))
    })
}

/// Hashes and limits what is read through it.
struct Meter<R> {
    body: R,
    sha256: Option<Sha256>,
    received: u64,
    total: Option<u64>,
}

impl<R: Read> Read for Meter<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.total.unwrap_or(0).max(self.received) > LARGEST_DOWNLOAD.as_u64() {
            let message = format!("it is larger than the limit of {LARGEST_DOWNLOAD}");
            return Err(io::Error::new(ErrorKind::FileTooLarge, message));
        }
        let count = self.body.read(buffer)?;
        self.sha256.iter_mut().for_each(|sha256| sha256.update(&buffer[..count]));
        self.received += count as u64;
        Ok(count)
    }
}
