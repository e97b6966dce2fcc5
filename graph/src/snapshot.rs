//! What a project's last runs looked at and published, in one checksummed file.
//!
//! It only saves time and remembers which files are ours: a damaged or foreign one is dropped.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use crate::facts::Fact;
use crate::{FactId, Facts};

const MAGIC: &[u8] = b"graphrun snapshot 1\n";

/// The last attempt to make one target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memo {
    /// The target's name.
    pub name: String,
    /// The name of the note about the file that defined the target.
    pub origin: String,
    /// All that the target depended on besides its facts and needs; `None` if it failed.
    pub setting: Option<Digest>,
    /// The targets that it needed, each with the `product` that it had then.
    pub needs: Vec<(String, Digest)>,
    /// What it looked at.
    pub inputs: Vec<FactId>,
    /// The files that it published.
    pub outputs: Vec<FactId>,
    /// The digest of all those files.
    pub product: Digest,
    /// How many nodes of each kind it has.
    pub nodes: [u32; 5],
    /// What to tell the user of it.
    pub summary: String,
    /// Its encoded [`History`](crate::History).
    #[serde(with = "serde_bytes")]
    pub history: Vec<u8>,
}

impl Memo {
    /// The memo of a target that is not up to date and has published nothing.
    pub fn unfinished(name: &str, origin: &str) -> Self {
        Self {
            name: name.into(),
            origin: origin.into(),
            setting: None,
            needs: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            product: Digest::of(""),
            nodes: [0; 5],
            summary: String::new(),
            history: Vec::new(),
        }
    }
}

/// An answer that stands as long as some facts hold, such as the list of devices.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    /// The question.
    pub name: String,
    /// What the answer rests on.
    pub facts: Vec<FactId>,
    /// The answer.
    pub answer: String,
}

/// A project's memory.
#[derive(Default)]
pub struct Snapshot {
    /// All that the memos and notes refer to.
    pub facts: Facts,
    /// One for each target.
    pub memos: Vec<Memo>,
    /// One for each question.
    pub notes: Vec<Note>,
}

impl Snapshot {
    /// The snapshot in a file, or an empty one.
    pub fn load(path: &Path) -> Self {
        fs::read(path).ok().and_then(|bytes| Self::decode(&bytes)).unwrap_or_default()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (checksum, body) = bytes.strip_prefix(MAGIC)?.split_first_chunk::<32>()?;
        if Digest::of(body).as_bytes() != checksum {
            return None;
        }
        let (facts, memos, notes) = postcard::from_bytes(body).ok()?;
        Some(Self { facts: Facts::from_stored(facts), memos, notes })
    }

    /// The note on a question.
    pub fn note(&self, name: &str) -> Option<&Note> {
        self.notes.iter().find(|note| note.name == name)
    }

    /// Adds a note, in place of any earlier one on its question.
    pub fn set_note(&mut self, note: Note) {
        self.notes.retain(|earlier| earlier.name != note.name);
        self.notes.push(note);
    }

    /// Replaces the file. The caller holds the project's lock.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        self.forget_unused_facts();
        let body = postcard::to_stdvec(&(&*self.facts.stored(), &self.memos, &self.notes))?;
        let aside = path.with_extension("new");
        let write = || {
            let mut file = fs::File::create(&aside)?;
            file.write_all(&[MAGIC, Digest::of(&body).as_bytes()].concat())?;
            file.write_all(&body)?;
            fs::rename(&aside, path)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    fn forget_unused_facts(&mut self) {
        let facts = self.facts.stored();
        let mut old: Vec<Option<Fact>> = facts.drain(..).map(Some).collect();
        let mut renamed = vec![FactId(0); old.len()];
        let of_memos =
            self.memos.iter_mut().flat_map(|memo| memo.inputs.iter_mut().chain(&mut memo.outputs));
        for id in of_memos.chain(self.notes.iter_mut().flat_map(|note| &mut note.facts)) {
            if let Some(fact) = old[id.0 as usize].take() {
                renamed[id.0 as usize] = FactId(facts.len() as u32);
                facts.push(fact);
            }
            *id = renamed[id.0 as usize];
        }
    }
}
