//! A second store that a team shares. Nothing from it is trusted until it is checked, and no
//! trouble with it costs more than a warning.

mod folder;
#[cfg(feature = "s3")]
mod s3;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fmt, mem, thread};

use anyhow::{Result, bail};
use parking_lot::Mutex;

use crate::journal::Use;
use crate::run::Run;
use crate::shelf::{Found, Shelf, Sort};
use crate::store::variable;
use crate::warnings::Warnings;
use crate::{Digest, Record, format};

const UPLOADS_AT_ONCE: usize = 16;
/// Records are read into memory, so a stray huge file must not be.
const LARGEST_RECORD: u64 = 256 << 20;

/// A place that holds files by name, laid out like a local store.
trait Backend: Send + Sync {
    /// Everything that tells this place from another. It may hold secrets, so it is only hashed.
    fn identity(&self) -> String;
    fn get(&self, name: &str) -> Result<Option<Box<dyn Read>>>;
    fn has(&self, name: &str) -> Result<bool>;
    /// Stores a file so that readers see all of it or none.
    fn put(&self, name: &str, content: Content) -> Result<()>;
}

#[derive(Clone, Copy)]
enum Content<'a> {
    Bytes(&'a [u8]),
    File(&'a File),
}

pub(crate) struct Shared {
    backend: Box<dyn Backend>,
    /// As the user wrote it.
    address: String,
    writable: bool,
    /// Whether it answers and has our format. Unknown until it is first needed in a run.
    usable: Mutex<Option<bool>>,
    state: Mutex<State>,
}

/// What one run has learnt about the shared cache, and owes it.
#[derive(Default)]
struct State {
    /// Keys that it was asked for, so that it is not asked twice.
    asked: HashSet<Digest>,
    /// Records to upload, and whether to do so even if it has one.
    pending: HashMap<Digest, bool>,
    /// Blobs that it has in a damaged form.
    damaged: HashSet<Digest>,
}

impl Shared {
    pub fn from_env(offline: bool) -> Result<Option<Self>> {
        const VARIABLE: &str = "GRAPHRUN_SHARED_CACHE";
        let Some(address) = variable(VARIABLE) else { return Ok(None) };
        let writable = match variable("GRAPHRUN_SHARED_CACHE_MODE").as_deref() {
            None | Some("read-write") => true,
            Some("read-only") => false,
            Some(other) => {
                bail!("GRAPHRUN_SHARED_CACHE_MODE is `{other}`; use read-write or read-only")
            }
        };
        let backend: Box<dyn Backend> = match address.split_once("://") {
            Some(("s3", _)) if offline => return Ok(None),
            #[cfg(feature = "s3")]
            Some(("s3", place)) => Box::new(s3::S3::from_env(place)?),
            #[cfg(not(feature = "s3"))]
            Some(("s3", _)) => bail!(
                "{VARIABLE} names an S3 bucket, but this program was built without graphrun's \
                 `s3` feature; turn the feature on, or give a folder"
            ),
            Some((scheme, _)) => {
                bail!("{VARIABLE} starts with {scheme}://; give a folder or s3://bucket/prefix")
            }
            None => {
                let path = std::path::absolute(env::var_os(VARIABLE).unwrap_or_default())?;
                Box::new(folder::Folder(path))
            }
        };
        let (usable, state) = Default::default();
        Ok(Some(Self { backend, address, writable, usable, state }))
    }

    pub fn identity(&self) -> (String, bool) {
        (self.backend.identity(), self.writable)
    }

    /// Downloads a record, but not its blobs.
    pub fn record(&self, key: Digest, warnings: &Warnings) -> Option<Record> {
        if self.state.lock().asked.contains(&key) {
            return None;
        }
        let record = self.attempt(warnings, || {
            let Some(bytes) = self.read(&Sort::Record.name(key))? else { return Ok(None) };
            let record = Record::decode(key, &bytes);
            if record.is_none() {
                self.warn_damaged(warnings);
            }
            Ok(record)
        });
        self.state.lock().asked.insert(key);
        record.flatten()
    }

    /// Downloads a blob into the local store.
    pub fn blob(&self, digest: Digest, run: &Run, warnings: &Warnings) -> bool {
        let arrived = self.attempt(warnings, || {
            if let Some(mut body) = self.backend.get(&Sort::Blob.name(digest))? {
                let mut aside = run.aside()?;
                let (found, added) =
                    Digest::of_copy(&mut body, &mut aside.file).map_err(io::Error::from)?;
                if found == digest {
                    aside.admit(Use { sort: Sort::Blob, digest, added })?;
                    return Ok(true);
                }
            }
            self.state.lock().damaged.insert(digest);
            self.warn_damaged(warnings);
            Ok(false)
        });
        arrived == Some(true)
    }

    /// Has a local record uploaded if the shared cache lacks it.
    pub fn offer(&self, key: Digest) {
        let mut state = self.state.lock();
        if !state.asked.contains(&key) {
            state.pending.entry(key).or_insert(false);
        }
    }

    /// Has a new record uploaded.
    pub fn replace(&self, key: Digest) {
        self.state.lock().pending.insert(key, true);
    }

    /// Makes the run's uploads, which wait until now so that they disturb no timing. False if some
    /// could not be made.
    pub fn finish(&self, shelves: &[&Shelf], warnings: &Warnings) -> bool {
        let State { pending, damaged, .. } = mem::take(&mut *self.state.lock());
        let complete = AtomicBool::new(true);
        if self.writable {
            let threads = pending.len().min(UPLOADS_AT_ONCE);
            let queue = Mutex::new(pending.into_iter());
            let upload =
                Upload { backend: &*self.backend, shelves, damaged, sent: Mutex::default() };
            let next = || queue.lock().next();
            let work = || {
                while let Some((key, replace)) = next() {
                    if self.attempt(warnings, || upload.record(key, replace)).is_none() {
                        return complete.store(false, Ordering::Relaxed);
                    }
                }
            };
            thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
        }
        *self.usable.lock() = None;
        complete.into_inner()
    }

    /// Does something with the shared cache, unless it has failed in this run.
    fn attempt<T>(&self, warnings: &Warnings, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let warn = |error: anyhow::Error| {
            warnings.add(format!("going on without the shared cache {}: {error:#}", self.address));
        };
        if !*self.usable.lock().get_or_insert_with(|| self.greet(warnings).map_err(warn).is_ok()) {
            return None;
        }
        let give_up = |error| {
            if self.usable.lock().replace(false) == Some(true) {
                warn(error);
            }
        };
        work().map_err(give_up).ok()
    }

    /// Checks the format, and marks a new shared cache with ours.
    fn greet(&self, warnings: &Warnings) -> Result<()> {
        let found = self.read(format::FORMAT_FILE)?;
        if format::is_current(found.as_deref().unwrap_or_default())? {
            return Ok(());
        }
        if found.is_some() {
            self.warn_damaged(warnings);
        }
        if self.writable {
            self.backend.put(format::FORMAT_FILE, Content::Bytes(format::text().as_bytes()))?;
        } else if found.is_none() {
            bail!("there is no store there");
        }
        Ok(())
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(body) = self.backend.get(name)? else { return Ok(None) };
        let mut bytes = Vec::new();
        body.take(LARGEST_RECORD).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    fn warn_damaged(&self, warnings: &Warnings) {
        let address = &self.address;
        warnings.add(format!("the shared cache {address} has damaged files, which are not used"));
    }
}

impl fmt::Display for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.address, if self.writable { "read-write" } else { "read-only" })
    }
}

/// The uploads at the end of one run.
struct Upload<'a> {
    backend: &'a dyn Backend,
    shelves: &'a [&'a Shelf],
    damaged: HashSet<Digest>,
    /// Blobs that the shared cache is known to have now.
    sent: Mutex<HashSet<Digest>>,
}

impl Upload<'_> {
    /// Sends a record after its blobs, so that whoever finds it finds them.
    fn record(&self, key: Digest, replace: bool) -> Result<()> {
        let name = Sort::Record.name(key);
        if !replace && self.backend.has(&name)? {
            return Ok(());
        }
        let record = self.shelves.iter().find_map(|shelf| match shelf.record(key) {
            Ok(Found::Intact(record)) => Some(record),
            _ => None,
        });
        let Some(record) = record else { return Ok(()) };
        for &blob in &record.blobs {
            if !self.blob(blob)? {
                return Ok(());
            }
        }
        self.backend.put(&name, Content::Bytes(&record.encode(key)))
    }

    /// False if the local blob has been lost or damaged since the run used it.
    fn blob(&self, digest: Digest) -> Result<bool> {
        let name = Sort::Blob.name(digest);
        if self.sent.lock().contains(&digest) {
            return Ok(true);
        }
        if self.damaged.contains(&digest) || !self.backend.has(&name)? {
            let open = |shelf: &&Shelf| File::open(shelf.path(Sort::Blob, digest)).ok();
            let Some(mut file) = self.shelves.iter().find_map(open) else { return Ok(false) };
            if !Digest::of_copy(&mut file, &mut io::sink()).is_ok_and(|(found, _)| found == digest)
            {
                return Ok(false);
            }
            file.rewind()?;
            self.backend.put(&name, Content::File(&file))?;
        }
        self.sent.lock().insert(digest);
        Ok(true)
    }
}
