//! Facts: what a run saw in files and environment variables, kept so that a later run can check
//! whether anything has changed.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashMap;
use graphrun_cache::Digest;
use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::fs::Access;
use serde::{Deserialize, Serialize};

use crate::stamp::Stamp;

/// The size of the largest file whose bytes a run keeps in memory.
const MOST_KEPT_BYTES: usize = 256 << 10;

/// Something outside the store that work can depend on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Subject {
    /// The content of a regular file. Symbolic links are followed.
    File(#[serde(with = "any_path")] PathBuf),
    /// A file's inode, size and times. This is for a file that is too large to read, such as a
    /// driver.
    Stat(#[serde(with = "any_path")] PathBuf),
    /// The names in a folder.
    Folder(#[serde(with = "any_path")] PathBuf),
    /// An environment variable.
    Variable(String),
    /// All environment variables whose names start with this prefix.
    Variables(String),
    /// What is at a path, without its content: a folder, or a file of some size and permissions.
    /// Symbolic links are followed.
    Entry(#[serde(with = "any_path")] PathBuf),
    /// The target of a symbolic link.
    Link(#[serde(with = "any_path")] PathBuf),
    /// The present moment. Work that depends on it is never up to date in a later run.
    Now,
    /// A device's setting of this name, which the function of [`read_settings_with`] tells.
    Setting(String),
}

type SettingReader = fn(&str) -> Option<String>;
static SETTING_READER: std::sync::OnceLock<SettingReader> = std::sync::OnceLock::new();

/// Says how to read a [`Subject::Setting`], for the whole process.
pub fn read_settings_with(read: SettingReader) {
    SETTING_READER.get_or_init(|| read);
}

/// Serialises a path even if it is not UTF-8. postcard writes text and bytes alike.
mod any_path {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.serialize_bytes(path.as_os_str().as_bytes()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        serde_bytes::deserialize(deserializer).map(|bytes| OsString::from_vec(bytes).into())
    }
}

impl Subject {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path)
            | Self::Stat(path)
            | Self::Folder(path)
            | Self::Entry(path)
            | Self::Link(path) => Some(path),
            Self::Variable(_) | Self::Variables(_) | Self::Now | Self::Setting(_) => None,
        }
    }

    /// Looks at the subject without making a record of it.
    pub fn glance(self) -> Option<Content> {
        Fact::observe(self).ok()?.content
    }
}

/// The state in which a [`Subject`] was found. A subject that does not exist has no content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    /// The digest of a file's bytes, or of whatever else the subject is.
    pub digest: Digest,
    /// Whether a file may be executed.
    pub executable: bool,
}

impl From<Digest> for Content {
    fn from(digest: Digest) -> Self {
        Self { digest, executable: false }
    }
}

/// Identifies one fact within a [`Facts`] table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FactId(pub(crate) u32);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Fact {
    subject: Subject,
    content: Option<Content>,
    /// While the file has this stamp, it need not be read again.
    stamp: Option<Stamp>,
    #[serde(skip)]
    validity: Validity,
    /// Whether this run had to look at more than the stamp to see that the fact holds.
    #[serde(skip)]
    is_reread: bool,
    /// Whether the log has the fact with another stamp.
    #[serde(skip)]
    has_new_stamp: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Validity {
    #[default]
    Unchecked,
    Queued,
    Holds,
    Broken,
}

/// A path's metadata, or `None` if nothing is there.
fn stat(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

impl Fact {
    fn new(subject: Subject, content: Option<Content>, stamp: Option<Stamp>) -> Self {
        Self {
            subject,
            content,
            stamp,
            validity: Validity::Holds,
            is_reread: false,
            has_new_stamp: false,
        }
    }

    /// `metadata` and `stamp` must be taken before the content is read, so that the next run
    /// notices an edit made during the reading.
    fn of_file(path: &Path, metadata: &Metadata, stamp: Option<Stamp>, digest: Digest) -> Self {
        let content = Content { digest, executable: is_executable(metadata) };
        Self::new(Subject::File(path.into()), Some(content), stamp)
    }

    fn observe(subject: Subject) -> io::Result<Self> {
        let digest = match &subject {
            Subject::File(path) => match stat(path)?.filter(Metadata::is_file) {
                Some(metadata) => {
                    let stamp = Stamp::reliable(path, &metadata);
                    return Ok(Self::of_file(path, &metadata, stamp, Digest::of_file(path)?));
                }
                None => None,
            },
            Subject::Stat(path) => {
                stat(path)?.map(|metadata| Digest::of_value(&Stamp::of(&metadata)))
            }
            Subject::Folder(path) => match stat(path)?.filter(Metadata::is_dir) {
                Some(_) => {
                    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name()));
                    let mut names = entries.collect::<io::Result<Vec<_>>>()?;
                    names.sort();
                    Some(Digest::of_value(&names))
                }
                None => None,
            },
            Subject::Variable(name) => {
                std::env::var_os(name).map(|value| Digest::of(value.as_bytes()))
            }
            Subject::Variables(prefix) => {
                let mut all: Vec<_> = std::env::vars_os().collect();
                all.retain(|(name, _)| name.as_bytes().starts_with(prefix.as_bytes()));
                all.sort();
                Some(Digest::of_value(&all))
            }
            Subject::Entry(path) => {
                let content = stat(path)?.map(|metadata| {
                    let is_readable = rustix::fs::access(path, Access::READ_OK).is_ok();
                    let size = metadata.is_file().then_some(metadata.len());
                    Content {
                        digest: Digest::of_value(&(metadata.is_dir(), size, is_readable)),
                        executable: metadata.is_file() && is_executable(&metadata),
                    }
                });
                return Ok(Self::new(subject, content, None));
            }
            Subject::Link(path) => {
                fs::read_link(path).ok().map(|target| Digest::of(target.as_os_str().as_bytes()))
            }
            Subject::Setting(name) => {
                SETTING_READER.get().and_then(|read| read(name)).map(Digest::of)
            }
            Subject::Now => Some(Digest::of_value(&SystemTime::now())),
        };
        Ok(Self::new(subject, digest.map(Content::from), None))
    }

    fn has_same_stamp(&self) -> bool {
        let (Subject::File(path), Some(stamp)) = (&self.subject, self.stamp) else { return false };
        fs::metadata(path).is_ok_and(|metadata| Stamp::of(&metadata) == stamp)
    }

    /// Checks whether the fact still holds.
    fn check(&mut self) {
        if self.has_same_stamp() {
            self.validity = Validity::Holds;
            return;
        }
        match Self::observe(self.subject.clone()) {
            Ok(now) if now.content == self.content => {
                *self = Self { is_reread: true, has_new_stamp: now.stamp != self.stamp, ..now };
            }
            _ => self.validity = Validity::Broken,
        }
    }
}

/// The facts of earlier runs and of this one.
#[derive(Default)]
pub struct Facts {
    table: Mutex<Table>,
    /// The project's small files as this run has read them, since the user may edit them meanwhile.
    texts: Mutex<HashMap<Digest, Vec<u8>>>,
}

#[derive(Default)]
struct Table {
    facts: Vec<Fact>,
    /// The facts from this one on are not in the log.
    saved: usize,
    queued: usize,
    /// Finds the facts that may hold by their subject. It is built at first use, which a run with
    /// nothing to do never reaches.
    index: Option<HashMap<Subject, FactId>>,
}

impl Table {
    fn index(&mut self) -> &mut HashMap<Subject, FactId> {
        self.index.get_or_insert_with(|| {
            let with = |validity| {
                self.facts.iter().zip(0..).filter(move |(fact, _)| fact.validity == validity)
            };
            let known = with(Validity::Unchecked).chain(with(Validity::Holds));
            known.map(|(fact, id)| (fact.subject.clone(), FactId(id))).collect()
        })
    }

    fn find(&mut self, subject: &Subject) -> Option<(FactId, &mut Fact)> {
        let id = *self.index().get(subject)?;
        Some((id, &mut self.facts[id.0 as usize]))
    }

    fn add(&mut self, fact: Fact) -> FactId {
        if let Some((id, known)) = self.find(&fact.subject)
            && known.content == fact.content
        {
            let stamp = fact.stamp.or(known.stamp);
            let has_new_stamp = known.has_new_stamp || stamp != known.stamp;
            *known = Fact { stamp, has_new_stamp, ..fact };
            return id;
        }
        let id = FactId(self.facts.len() as u32);
        self.index().insert(fact.subject.clone(), id);
        self.facts.push(fact);
        id
    }
}

impl Facts {
    pub(crate) fn len(&mut self) -> usize {
        self.table.get_mut().facts.len()
    }

    /// Encodes facts, each with the position that it is to have.
    pub(crate) fn encode(
        &mut self,
        ids: impl Iterator<Item = (FactId, usize)>,
    ) -> postcard::Result<Vec<u8>> {
        let (facts, mut bytes) = (&self.table.get_mut().facts, Vec::new());
        for (id, position) in ids {
            postcard::to_io(&(position, &facts[id.0 as usize]), &mut bytes)?;
        }
        Ok(bytes)
    }

    /// Encodes the facts that the log lacks, or has with another stamp.
    pub(crate) fn unsaved(&mut self) -> postcard::Result<Vec<u8>> {
        let Table { facts, saved, .. } = self.table.get_mut();
        let positions =
            Vec::from_iter((0..facts.len()).filter(|at| at >= saved || facts[*at].has_new_stamp));
        self.encode(positions.into_iter().map(|at| (FactId(at as u32), at)))
    }

    pub(crate) fn has_new_stamps(&mut self) -> bool {
        self.table.get_mut().facts.iter().any(|fact| fact.has_new_stamp)
    }

    /// Adds what [`Facts::encode`] gave in an earlier run.
    pub(crate) fn add_saved(&mut self, mut bytes: &[u8]) -> Option<()> {
        let Table { facts, saved, .. } = self.table.get_mut();
        // This is a little more room than most facts need, and unused room costs no memory.
        facts.reserve(bytes.len() / 48);
        while !bytes.is_empty() {
            let (position, fact): (usize, _);
            ((position, fact), bytes) = postcard::take_from_bytes(bytes).ok()?;
            match position == facts.len() {
                true => facts.push(fact),
                false => *facts.get_mut(position)? = fact,
            }
        }
        *saved = facts.len();
        Some(())
    }

    /// Adds facts from an earlier run to those that the next [`Facts::check`] looks at.
    pub fn queue(&self, ids: impl IntoIterator<Item = FactId>) {
        let Table { facts, queued, .. } = &mut *self.table.lock();
        for id in ids {
            let validity = &mut facts[id.0 as usize].validity;
            if *validity == Validity::Unchecked {
                *validity = Validity::Queued;
                *queued += 1;
            }
        }
    }

    /// Checks whether these facts from an earlier run, and those in the queue, still hold.
    pub fn check(&self, ids: impl IntoIterator<Item = FactId>) {
        self.queue(ids);
        let Table { facts, queued, .. } = &mut *self.table.lock();
        let is_queued = |fact: &&mut Fact| fact.validity == Validity::Queued;
        // Starting threads costs more than a few hundred `stat` calls.
        match std::mem::take(queued) {
            0 => {}
            1..500 => facts.iter_mut().filter(is_queued).for_each(Fact::check),
            _ => facts.par_iter_mut().filter(is_queued).for_each(Fact::check),
        }
    }

    /// Whether all these facts were checked or made in this run, and hold.
    pub fn hold(&self, mut ids: impl Iterator<Item = FactId>) -> bool {
        let table = self.table.lock();
        ids.all(|id| table.facts[id.0 as usize].validity == Validity::Holds)
    }

    /// The files among these facts that have their old content, but may be other files than before.
    pub fn reread_files(&self, ids: impl Iterator<Item = FactId>) -> Vec<PathBuf> {
        let table = self.table.lock();
        let reread = |id: FactId| match &table.facts[id.0 as usize] {
            Fact { subject: Subject::File(path), is_reread: true, .. } => Some(path.clone()),
            _ => None,
        };
        ids.filter_map(reread).collect()
    }

    /// A copy of what this run knows of the files and folders that `wanted` accepts.
    pub fn of_paths(&self, wanted: impl Fn(&Path) -> bool) -> Self {
        let is_wanted = |fact: &&Fact| {
            fact.validity == Validity::Holds && fact.subject.path().is_some_and(&wanted)
        };
        let facts = self.table.lock().facts.iter().filter(is_wanted).cloned().collect();
        Self { table: Table { facts, ..Table::default() }.into(), ..Self::default() }
    }

    /// Brings every fact up to date, and returns the paths that have changed.
    pub fn refresh(&mut self) -> Vec<PathBuf> {
        let refresh = |fact: &mut Fact| {
            fact.check();
            if fact.validity == Validity::Holds {
                return None;
            }
            let unreadable = Fact::new(fact.subject.clone(), None, None);
            let before =
                std::mem::replace(fact, Fact::observe(fact.subject.clone()).unwrap_or(unreadable));
            before.subject.path().filter(|_| before.content != fact.content).map(PathBuf::from)
        };
        self.table.get_mut().facts.iter_mut().filter_map(refresh).collect()
    }

    /// The subject of a fact, and the content that it was found with.
    pub fn get(&self, id: FactId) -> (Subject, Option<Content>) {
        let fact = &self.table.lock().facts[id.0 as usize];
        (fact.subject.clone(), fact.content)
    }

    /// The current state of a subject. Each subject is looked at only once in a run.
    pub fn observe(&self, subject: Subject) -> io::Result<(FactId, Option<Content>)> {
        if let Some((id, fact)) = self.table.lock().find(&subject)
            && fact.validity == Validity::Holds
        {
            return Ok((id, fact.content));
        }
        self.observe_again(subject)
    }

    /// Looks at a subject even if this run has done so before. A file is read only if its stamp has
    /// changed.
    pub fn observe_again(&self, subject: Subject) -> io::Result<(FactId, Option<Content>)> {
        let known = self.table.lock().find(&subject).map(|(_, fact)| fact.clone());
        let fact = match known.filter(Fact::has_same_stamp) {
            Some(fact) => Fact { validity: Validity::Holds, ..fact },
            None => Fact::observe(subject)?,
        };
        let content = fact.content;
        Ok((self.table.lock().add(fact), content))
    }

    /// Reads a file of at most `limit` bytes. The fact describes exactly the bytes that are
    /// returned.
    pub fn read(&self, path: &Path, limit: u64) -> io::Result<(FactId, Option<Vec<u8>>)> {
        let Some(metadata) = stat(path)?.filter(Metadata::is_file) else {
            let absent = Fact::new(Subject::File(path.into()), None, None);
            return Ok((self.table.lock().add(absent), None));
        };
        if metadata.len() > limit {
            let message = format!("it has {} bytes, and the limit is {limit}", metadata.len());
            return Err(io::Error::new(ErrorKind::FileTooLarge, message));
        }
        let stamp = Stamp::reliable(path, &metadata);
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(metadata.len() as usize)?;
        fs::File::open(path)?.take(limit).read_to_end(&mut bytes)?;
        let digest = Digest::of(&bytes);
        if path.is_relative() && bytes.len() <= MOST_KEPT_BYTES {
            self.texts.lock().entry(digest).or_insert_with(|| bytes.clone());
        }
        Ok((self.table.lock().add(Fact::of_file(path, &metadata, stamp, digest)), Some(bytes)))
    }

    /// The bytes of a small file that this run has [read](Self::read), even if it has changed since.
    pub fn bytes_read(&self, digest: Digest) -> Option<Vec<u8>> {
        self.texts.lock().get(&digest).cloned()
    }

    /// Records that a file has just been written with this content.
    pub fn written(&self, path: PathBuf, content: Content) -> FactId {
        self.table.lock().add(Fact::new(Subject::File(path), Some(content), None))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Whether a fact about a file still holds after `change`. The file is `rest` old when it is
    /// first observed.
    fn survives(rest: Duration, change: impl Fn(&Path)) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.h");
        fs::write(&path, "one").unwrap();
        std::thread::sleep(rest);
        let mut fact = Fact::observe(Subject::File(path.clone())).unwrap();
        change(&path);
        fact.check();
        fact.validity == Validity::Holds
    }

    #[test]
    fn an_edit_that_keeps_size_and_mtime_is_noticed() {
        let disguised_edit = |path: &Path| {
            let modified = fs::metadata(path).unwrap().modified().unwrap();
            fs::write(path, "two").unwrap();
            fs::File::open(path).unwrap().set_modified(modified).unwrap();
        };
        assert!(!survives(Duration::ZERO, disguised_edit));
        assert!(!survives(Duration::from_millis(60), disguised_edit));
    }

    #[test]
    fn rewriting_the_same_content_is_no_change() {
        assert!(survives(Duration::from_millis(60), |path| fs::write(path, "one").unwrap()));
        assert!(!survives(Duration::ZERO, |path| fs::remove_file(path).unwrap()));
    }
}
