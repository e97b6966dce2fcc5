//! Looks up files in the shared cache during a run, and uploads the new ones at its end.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fmt, mem, thread};

use anyhow::{Result, bail};
use parking_lot::Mutex;

use super::folder::Folder;
use super::storage::{Content, Storage, UPLOADS_AT_ONCE};
use crate::environment::variable;
use crate::journal::JournalEntry;
use crate::layout::{FileKind, Found, StoreLayout};
use crate::run_folder::RunFolder;
use crate::warnings::Warnings;
use crate::{Digest, Record, format};

/// Records are read into memory, so their size is limited in case of a stray huge file.
const LARGEST_RECORD: u64 = 256 << 20;

pub(crate) struct SharedCache {
    storage: Box<dyn Storage>,
    /// The folder or the `s3://` address, as the user wrote it.
    address: String,
    writable: bool,
    /// Whether the cache answers and has the current format. This is `None` until a run first needs
    /// it.
    usable: Mutex<Option<bool>>,
    state: Mutex<State>,
}

/// What one run has learnt about the shared cache, and what it has yet to upload.
#[derive(Default)]
struct State {
    /// The keys that were looked up, so that none is looked up twice.
    asked: HashSet<Digest>,
    /// The records to upload, each with whether to replace a record that is already there.
    pending: HashMap<Digest, bool>,
    /// The blobs that are damaged or missing in the shared cache.
    damaged: HashSet<Digest>,
    /// Whether a reader has found neither the format file nor any record, as at a wrong address.
    seems_empty: bool,
}

impl SharedCache {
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
        let storage: Box<dyn Storage> = match address.split_once("://") {
            Some(("s3", _)) if offline => return Ok(None),
            #[cfg(feature = "s3")]
            Some(("s3", place)) => Box::new(super::s3::S3::from_env(place)?),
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
                Box::new(Folder(path))
            }
        };
        let (usable, state) = Default::default();
        Ok(Some(Self { storage, address, writable, usable, state }))
    }

    pub fn identity(&self) -> (String, bool) {
        (self.storage.identity(), self.writable)
    }

    /// Downloads a record, but not its blobs.
    pub fn record(&self, key: Digest, warnings: &Warnings) -> Option<Record> {
        if self.state.lock().asked.contains(&key) {
            return None;
        }
        let record = self.attempt(warnings, || {
            let Some(bytes) = read(&*self.storage, &FileKind::Record.name(key))? else {
                return Ok(None);
            };
            let record = Record::decode(key, &bytes);
            if record.is_none() {
                self.warn_damaged(warnings);
            }
            Ok(record)
        });
        let (record, mut state) = (record.flatten(), self.state.lock());
        state.asked.insert(key);
        state.seems_empty &= record.is_none();
        record
    }

    /// Downloads a blob into the local store.
    pub fn blob(&self, digest: Digest, run: &RunFolder, warnings: &Warnings) -> bool {
        let arrived = self.attempt(warnings, || {
            if let Some(mut body) = self.storage.get(&FileKind::Blob.name(digest))? {
                let mut pending = run.create_file()?;
                let (found, added) =
                    Digest::of_copy(&mut body, &mut pending.file).map_err(io::Error::from)?;
                if found == digest {
                    pending.commit(JournalEntry { kind: FileKind::Blob, digest, added })?;
                    return Ok(true);
                }
                self.warn_damaged(warnings);
            }
            // A missing blob is no damage, since it may expire before the records that need it.
            self.state.lock().damaged.insert(digest);
            Ok(false)
        });
        arrived == Some(true)
    }

    /// Queues a local record, to be uploaded if the shared cache lacks it.
    pub fn offer(&self, key: Digest) {
        let mut state = self.state.lock();
        if !state.asked.contains(&key) {
            state.pending.entry(key).or_insert(false);
        }
    }

    /// Queues a new record, to be uploaded in place of any earlier one.
    pub fn replace(&self, key: Digest) {
        self.state.lock().pending.insert(key, true);
    }

    /// Makes the queued uploads. They wait for the end of the run, so that they disturb no timing.
    /// Returns false if the next run should try some of them again.
    pub fn finish(&self, layouts: &[&StoreLayout], warnings: &Warnings) -> bool {
        let State { pending, damaged, seems_empty, .. } = mem::take(&mut *self.state.lock());
        if seems_empty {
            warnings.add(format!(
                "the shared cache {} seems empty; check its address, and that you may read it",
                self.address
            ));
        }
        let complete = AtomicBool::new(true);
        if self.writable {
            let threads = pending.len().min(UPLOADS_AT_ONCE);
            let queue = Mutex::new(pending.into_iter());
            let upload =
                Upload { storage: &*self.storage, layouts, damaged, sent: Mutex::default() };
            let next = || queue.lock().next();
            let work = || {
                while let Some((key, replace)) = next() {
                    let is_settled = self.attempt(warnings, || {
                        let sent = upload.record(key, replace);
                        sent.map(|()| true).or_else(|error| self.leave_out(error, warnings))
                    });
                    if is_settled != Some(true) {
                        complete.store(false, Ordering::Relaxed);
                    }
                }
            };
            thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
        }
        *self.usable.lock() = None;
        complete.into_inner()
    }

    /// Turns the failure of an upload into a warning if it concerns only that file, and returns any
    /// other error. Returns true if another attempt would fail too.
    fn leave_out(&self, error: anyhow::Error, warnings: &Warnings) -> Result<bool> {
        let (cause, is_final) = match error.downcast_ref().map(io::Error::kind) {
            Some(ErrorKind::FileTooLarge) => {
                (format!("are too large: {}", error.root_cause()), true)
            }
            // Some servers refuse a large file by closing the connection.
            Some(ErrorKind::BrokenPipe | ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof) => {
                ("broke the connection, perhaps by their size".into(), false)
            }
            _ => return Err(error),
        };
        let address = &self.address;
        warnings.add(format!(
            "some results were left out of the shared cache {address}, since their files {cause}"
        ));
        Ok(is_final)
    }

    /// Runs `work`, unless the shared cache has already failed in this run. The first failure gives
    /// a warning.
    fn attempt<T>(&self, warnings: &Warnings, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let warn = |error: anyhow::Error| {
            warnings.add(format!("going on without the shared cache {}: {error:#}", self.address));
        };
        if !*self
            .usable
            .lock()
            .get_or_insert_with(|| self.check_format(warnings).map_err(warn).is_ok())
        {
            return None;
        }
        let give_up = |error| {
            if self.usable.lock().replace(false) == Some(true) {
                warn(error);
            }
        };
        work().map_err(give_up).ok()
    }

    /// Checks the shared cache's format, and writes the format file if there is none. A rule that
    /// expires old files takes that file first, so the cache is used without it.
    fn check_format(&self, warnings: &Warnings) -> Result<()> {
        let found = read(&*self.storage, format::FORMAT_FILE)?;
        if format::is_current(found.as_deref().unwrap_or_default())? {
            return Ok(());
        }
        match found {
            // A power failure can leave the file cut short. Any other content may be the user's.
            Some(text) if format::text().as_bytes().starts_with(&text) => {
                self.warn_damaged(warnings)
            }
            Some(_) => bail!(
                "its file `format` is not graphrun's; name a new or empty folder, or delete that \
                 file if it is only damaged"
            ),
            None if self.writable => self.storage.check_unused()?,
            None => self.state.lock().seems_empty = true,
        }
        if self.writable {
            self.storage.put(format::FORMAT_FILE, Content::Bytes(format::text().as_bytes()))?;
        }
        Ok(())
    }

    fn warn_damaged(&self, warnings: &Warnings) {
        let address = &self.address;
        warnings.add(format!("the shared cache {address} has damaged files, which are not used"));
    }
}

impl fmt::Display for SharedCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.address, if self.writable { "read-write" } else { "read-only" })
    }
}

fn read(storage: &dyn Storage, name: &str) -> Result<Option<Vec<u8>>> {
    let Some(body) = storage.get(name)? else { return Ok(None) };
    let mut bytes = Vec::new();
    body.take(LARGEST_RECORD).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// The uploads at the end of one run.
struct Upload<'a> {
    storage: &'a dyn Storage,
    layouts: &'a [&'a StoreLayout],
    damaged: HashSet<Digest>,
    /// Blobs that the shared cache is known to have now.
    sent: Mutex<HashSet<Digest>>,
}

impl Upload<'_> {
    /// Uploads a record after its blobs, so that whoever finds the record also finds the blobs.
    fn record(&self, key: Digest, replace: bool) -> Result<()> {
        let name = FileKind::Record.name(key);
        if !replace && self.is_shared_whole(key)? {
            return Ok(());
        }
        let record = self.layouts.iter().find_map(|layout| match layout.record(key) {
            Ok(Found::Intact(record)) => Some(record),
            _ => None,
        });
        let Some(record) = record.filter(|record| !record.is_local()) else { return Ok(()) };
        for &blob in &record.blobs {
            if !self.blob(blob)? {
                return Ok(());
            }
        }
        self.storage.put(&name, Content::Bytes(&record.encode(key)))
    }

    /// Whether the shared cache has a record with all its blobs, which may have expired before it.
    fn is_shared_whole(&self, key: Digest) -> Result<bool> {
        let bytes = read(self.storage, &FileKind::Record.name(key))?;
        let Some(record) = bytes.and_then(|bytes| Record::decode(key, &bytes)) else {
            return Ok(false);
        };
        for &blob in &record.blobs {
            if !self.storage.has(&FileKind::Blob.name(blob))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Uploads a blob. Returns false if the local file was lost or damaged after the run used it.
    fn blob(&self, digest: Digest) -> Result<bool> {
        let name = FileKind::Blob.name(digest);
        if self.sent.lock().contains(&digest) {
            return Ok(true);
        }
        if self.damaged.contains(&digest) || !self.storage.has(&name)? {
            let open = |layout: &&StoreLayout| File::open(layout.path(FileKind::Blob, digest)).ok();
            let Some(mut file) = self.layouts.iter().find_map(open) else { return Ok(false) };
            if !Digest::of_copy(&mut file, &mut io::sink()).is_ok_and(|(found, _)| found == digest)
            {
                return Ok(false);
            }
            file.rewind()?;
            self.storage.put(&name, Content::File(&file))?;
        }
        self.sent.lock().insert(digest);
        Ok(true)
    }
}
