//! The snapshot: what a project's last runs read and published, as the project's log tells it.
//!
//! A run appends only what it has changed. The log is written anew once much of it is out of date.
//! It only saves time and remembers which files graphrun wrote, so a damaged part is ignored.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::log::Log;
use crate::memo::encode_all;
use crate::{Content, FactId, Facts, Memo, Memos};

/// The kinds of entry in the log.
const FACTS: u8 = b'f';
const MEMOS: u8 = b'm';
const NOTE: u8 = b'n';
const ANNOUNCEMENT: u8 = b'a';
/// The log may grow by this many bytes, and by half its first size, before it is written anew.
const SLACK: u64 = 64 << 10;

/// Some entries of the log, each with its kind.
type Entries = Vec<(u8, Vec<u8>)>;

/// A remembered answer, such as the list of devices, which is valid as long as some facts hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    /// The name of the question that the note answers.
    pub name: String,
    /// The facts that the answer depends on.
    pub facts: Vec<FactId>,
    /// The answer.
    pub answer: Vec<u8>,
}

impl Note {
    /// The answer may be large. It comes first, so that decoding can keep its bytes where they are.
    fn encode(&self) -> postcard::Result<Vec<u8>> {
        let mut bytes = postcard::to_extend(&(&self.name, &self.facts), self.answer.clone())?;
        bytes.extend((self.answer.len() as u64).to_le_bytes());
        Ok(bytes)
    }

    fn decode(mut answer: Vec<u8>) -> Option<Self> {
        let length = u64::from_le_bytes(*answer.last_chunk()?) as usize;
        let (name, facts) = postcard::from_bytes(answer.get(length..)?).ok()?;
        answer.truncate(length);
        Some(Self { name, facts, answer })
    }
}

/// Says which files a target is about to publish, so that they are known even after a kill.
#[derive(Serialize, Deserialize)]
pub struct Announcement {
    /// The file that defines the target.
    pub origin: String,
    /// The target's name.
    pub target: String,
    /// The files, by their paths in the target's folder.
    pub files: BTreeMap<String, Content>,
}

/// What graphrun remembers about a project from one run to the next.
#[derive(Default)]
pub struct Snapshot {
    /// The facts that the memos and notes refer to.
    pub facts: Facts,
    /// A memo for each target.
    pub memos: Memos,
    /// What runs have announced that were killed before they saved their memos.
    pub announced: Vec<Announcement>,
    notes: BTreeMap<String, Note>,
    unsaved_notes: BTreeSet<String>,
    log: Log,
    /// The bytes that the log had when it was last written anew.
    first_size: u64,
}

impl Snapshot {
    /// Reads a project's log. A missing file gives an empty snapshot.
    pub fn load(path: &Path) -> Self {
        let (mut snapshot, mut is_first) = (Self::default(), true);
        let log = Log::read(path, |kind, bytes| {
            snapshot.first_size +=
                if is_first && kind != ANNOUNCEMENT { bytes.len() as u64 } else { 0 };
            match kind {
                FACTS => snapshot.facts.add_saved(&bytes)?,
                NOTE => {
                    let note = Note::decode(bytes)?;
                    snapshot.notes.insert(note.name.clone(), note);
                }
                // The memos end each run's entries.
                MEMOS => {
                    snapshot.memos.add_saved(bytes);
                    snapshot.announced.clear();
                    is_first = false;
                }
                _ => snapshot.announced.push(postcard::from_bytes(&bytes).ok()?),
            }
            Some(())
        });
        Self { log, ..snapshot }
    }

    /// The memo of a target whose last attempt succeeded.
    pub fn made(&self, target: &str) -> Option<Memo<'_>> {
        self.memos.get(target).filter(|memo| memo.setting.is_some())
    }

    /// The note with this name.
    pub fn note(&self, name: &str) -> Option<&Note> {
        self.notes.get(name)
    }

    /// All the notes.
    pub fn notes(&self) -> impl Iterator<Item = &Note> {
        self.notes.values()
    }

    /// Adds a note, in place of any earlier one with its name.
    pub fn set_note(&mut self, note: Note) {
        if self.note(&note.name) != Some(&note) {
            self.unsaved_notes.insert(note.name.clone());
            self.notes.insert(note.name.clone(), note);
        }
    }

    /// Forgets a note.
    pub fn remove_note(&mut self, name: &str) {
        self.unsaved_notes.extend(self.notes.remove(name).map(|note| note.name));
    }

    /// Logs an announcement at once. The caller must hold the project's lock.
    pub fn announce(&self, announcement: &Announcement) -> io::Result<()> {
        self.log.append(ANNOUNCEMENT, &postcard::to_stdvec(announcement).map_err(io::Error::other)?)
    }

    /// Logs what this run has changed, if anything. The caller must hold the project's lock.
    pub fn save(mut self) -> Result<()> {
        let saved = match self.changes()? {
            Some(entries) => {
                entries.iter().try_for_each(|(kind, bytes)| self.log.append(*kind, bytes))
            }
            None => {
                let entries = self.everything()?;
                self.log.replace(&entries)
            }
        };
        let saved = saved.with_context(|| format!("cannot write {}", self.log.path().display()));
        // Freeing a large project's facts one by one would take longer than checking them did.
        std::thread::spawn(move || drop(self));
        saved
    }

    /// The entries to append. Returns `None` if the log must be written anew.
    fn changes(&mut self) -> Result<Option<Entries>> {
        let Some(memos) = self.memos.unsaved() else { return Ok(None) };
        if memos.is_empty() && self.unsaved_notes.is_empty() && !self.facts.has_new_stamps() {
            return Ok(Some(Vec::new()));
        }
        let mut entries = vec![(FACTS, self.facts.unsaved()?)];
        for name in &self.unsaved_notes {
            let Some(note) = self.notes.get(name) else { return Ok(None) };
            entries.push((NOTE, note.encode()?));
        }
        entries.push((MEMOS, memos));
        let size =
            self.log.len() + entries.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>();
        Ok((size <= self.first_size + self.first_size / 2 + SLACK).then_some(entries))
    }

    /// The entries of a new log, which has only the facts that are still referred to.
    fn everything(&mut self) -> Result<Entries> {
        let (mut used, mut renamed) = (Vec::new(), vec![None; self.facts.len()]);
        let mut rename = |id: FactId| {
            *renamed[id.0 as usize].get_or_insert_with(|| {
                used.push(id);
                FactId(used.len() as u32 - 1)
            })
        };
        let memos = encode_all(self.memos.iter().map(|memo| {
            let [inputs, outputs] =
                [&memo.inputs, &memo.outputs].map(|ids| ids.iter().map(&mut rename).collect());
            Memo { inputs, outputs, ..memo }
        }))?;
        let mut entries = Vec::new();
        for note in self.notes.values_mut() {
            note.facts.iter_mut().for_each(|id| *id = rename(*id));
            entries.push((NOTE, note.encode()?));
        }
        entries.insert(0, (FACTS, self.facts.encode(used.into_iter().zip(0..))?));
        entries.push((MEMOS, memos));
        Ok(entries)
    }
}
