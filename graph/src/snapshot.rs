//! The snapshot: one checksummed file that says what a project's last runs read and published.
//!
//! The snapshot only saves time and remembers which files graphrun wrote. One that is damaged or
//! has another format is therefore ignored.

use std::fs;
use std::io::{Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use graphrun_cache::Digest;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::facts::Fact;
use crate::{FactId, Facts};

const MAGIC: &[u8] = b"graphrun snapshot 2\n";
/// The header holds the magic string, the length of the first part (the facts), and a checksum each
/// for that part and the second (the memos and notes). Two threads read the two parts.
const HEADER: usize = MAGIC.len() + 8 + 2 * 32;

/// The last attempt to make one target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memo {
    /// The target's name.
    pub name: String,
    /// The name of the note about the file that defined the target.
    pub origin: String,
    /// A digest of everything that the target depended on besides its inputs and needs. It is
    /// `None` if the target failed.
    pub setting: Option<Digest>,
    /// The targets that it needed, each with the `product` that it had then.
    pub needs: Vec<(String, Digest)>,
    /// The files and variables that the target read.
    pub inputs: Vec<FactId>,
    /// The files that the target published.
    pub outputs: Vec<FactId>,
    /// One digest of all the published files.
    pub product: Digest,
    /// How many nodes of each kind the target has.
    pub nodes: [u32; crate::Kind::ALL.len()],
    /// The target's summary, as it is shown to the user.
    pub summary: String,
    /// The target's [`History`](crate::History), encoded.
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
            nodes: Default::default(),
            summary: String::new(),
            history: Vec::new(),
        }
    }
}

/// The memos by their targets' names, in the order in which the targets were first attempted.
pub type Memos = IndexMap<String, Memo>;

/// A remembered answer, such as the list of devices, which is valid as long as some facts hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    /// The name of the question that the note answers.
    pub name: String,
    /// The facts that the answer depends on.
    pub facts: Vec<FactId>,
    /// The answer.
    pub answer: String,
}

/// What graphrun remembers about a project from one run to the next.
#[derive(Default)]
pub struct Snapshot {
    /// The facts that the memos and notes refer to.
    pub facts: Facts,
    /// A memo for each target.
    pub memos: Memos,
    /// A note for each remembered answer.
    pub notes: Vec<Note>,
}

impl Snapshot {
    /// Reads a snapshot. A missing or damaged file gives an empty one.
    pub fn load(path: &Path) -> Self {
        Self::read(path).unwrap_or_default()
    }

    fn read(path: &Path) -> Option<Self> {
        let mut file = fs::File::open(path).ok()?;
        let mut header = [0; HEADER];
        file.read_exact(&mut header).ok()?;
        let (length, checksums) = header.strip_prefix(MAGIC)?.split_first_chunk::<8>()?;
        let (of_facts, of_rest) = checksums.split_at(32);
        let (start, end) = (HEADER as u64, file.metadata().ok()?.len());
        let middle = start.checked_add(u64::from_le_bytes(*length)).filter(|&at| at <= end)?;
        std::thread::scope(|scope| {
            let facts = scope.spawn(|| read_part(&file, start..middle, of_facts));
            let (memos, notes): (Vec<Memo>, _) = read_part(&file, middle..end, of_rest)?;
            let memos = memos.into_iter().map(|memo| (memo.name.clone(), memo)).collect();
            Some(Self { facts: Facts::from_stored(facts.join().ok()??), memos, notes })
        })
    }

    /// The memo of a target whose last attempt succeeded.
    pub fn made(&self, target: &str) -> Option<&Memo> {
        self.memos.get(target).filter(|memo| memo.setting.is_some())
    }

    /// The note with this name.
    pub fn note(&self, name: &str) -> Option<&Note> {
        self.notes.iter().find(|note| note.name == name)
    }

    /// Adds a note, in place of any earlier one with its name.
    pub fn set_note(&mut self, note: Note) {
        self.notes.retain(|earlier| earlier.name != note.name);
        self.notes.push(note);
    }

    /// Writes the snapshot in place of the old file. The caller must hold the project's lock.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        self.forget_unused_facts();
        let facts = postcard::to_stdvec(self.facts.stored())?;
        let rest = postcard::to_stdvec(&(Vec::from_iter(self.memos.values()), &self.notes))?;
        let length = (facts.len() as u64).to_le_bytes();
        let header =
            [MAGIC, &length, Digest::of(&facts).as_bytes(), Digest::of(&rest).as_bytes()].concat();
        let temporary = path.with_extension("new");
        let write = || {
            let mut file = fs::File::create(&temporary)?;
            [header, facts, rest].iter().try_for_each(|part| file.write_all(part))?;
            fs::rename(&temporary, path)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    fn forget_unused_facts(&mut self) {
        let facts = self.facts.stored();
        let mut old: Vec<Option<Fact>> = facts.drain(..).map(Some).collect();
        let mut renamed = vec![FactId(0); old.len()];
        let of_memos = self
            .memos
            .values_mut()
            .flat_map(|memo| memo.inputs.iter_mut().chain(&mut memo.outputs));
        for id in of_memos.chain(self.notes.iter_mut().flat_map(|note| &mut note.facts)) {
            if let Some(fact) = old[id.0 as usize].take() {
                renamed[id.0 as usize] = FactId(facts.len() as u32);
                facts.push(fact);
            }
            *id = renamed[id.0 as usize];
        }
    }
}

fn read_part<T: DeserializeOwned>(file: &fs::File, at: Range<u64>, checksum: &[u8]) -> Option<T> {
    let mut bytes = vec![0; usize::try_from(at.end - at.start).ok()?];
    file.read_exact_at(&mut bytes, at.start).ok()?;
    (Digest::of(&bytes).as_bytes() == checksum).then(|| postcard::from_bytes(&bytes).ok())?
}
