//! [`Files`], and its record of everything that was looked at.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Content, FactId, Facts, Subject};
use parking_lot::Mutex;

use crate::input::{name_to_text, on_disk, refusal};

/// A target's published files, by their paths in its folder.
pub type Listing = BTreeMap<String, Content>;

/// One front end's or one recipe's view of the files, with a record of what it has looked at.
pub struct Files<'a> {
    pub(super) facts: &'a Facts,
    /// The files of the targets that may be read under `results/`.
    pub(super) needs: HashMap<String, Listing>,
    /// The store, which has a copy of each of those files.
    pub(super) store: Option<&'a Store>,
    /// Whether the project is an unpacked bundle, which has its own copies of files outside it.
    pub(super) bundled: bool,
    seen: Mutex<BTreeSet<FactId>>,
    inputs: Mutex<BTreeMap<String, Digest>>,
}

impl<'a> Files<'a> {
    /// Creates the view of a front end, which cannot read what targets publish.
    pub fn new(facts: &'a Facts) -> Self {
        Self {
            facts,
            needs: HashMap::new(),
            store: None,
            bundled: false,
            seen: Mutex::default(),
            inputs: Mutex::default(),
        }
    }

    /// Creates the view of a recipe, which can read the files of the targets that it needs.
    pub fn with_needs(facts: &'a Facts, needs: HashMap<String, Listing>, store: &'a Store) -> Self {
        Self { needs, store: Some(store), ..Self::new(facts) }
    }

    /// Returns a view of the same files that starts with an empty record.
    pub fn with_new_record(&self) -> Self {
        Self {
            needs: self.needs.clone(),
            store: self.store,
            bundled: self.bundled,
            ..Self::new(self.facts)
        }
    }

    pub fn facts(&self) -> &'a Facts {
        self.facts
    }

    /// Returns the facts about everything that has been looked at.
    pub fn seen(&self) -> Vec<FactId> {
        self.seen.lock().iter().copied().collect()
    }

    /// Returns the files that have been read or hashed, with their digests.
    pub fn inputs(&self) -> BTreeMap<String, Digest> {
        self.inputs.lock().clone()
    }

    /// Adds facts to the record that another view has established.
    pub fn depend_on(&self, facts: &[FactId]) {
        self.seen.lock().extend(facts);
    }

    /// Looks at a subject and records it, without listing it among the inputs in the provenance.
    pub fn observe(&self, subject: Subject) -> Result<Option<Content>> {
        let (id, content) =
            self.facts.observe(subject.clone()).map_err(|error| match &subject {
                Subject::File(path) | Subject::Stat(path) | Subject::Folder(path) => {
                    unreadable(path, &error)
                }
                _ => error.into(),
            })?;
        self.depend_on(&[id]);
        Ok(content)
    }

    pub fn variable(&self, name: &str) -> Result<Option<String>> {
        self.observe(Subject::Variable(name.into()))?;
        Ok(std::env::var_os(name).map(name_to_text))
    }

    pub(super) fn note_input(&self, path: &Path, digest: Digest) {
        self.inputs.lock().insert(name_to_text(self.recorded_path(&on_disk(path))), digest);
    }
}

pub(super) fn unreadable(path: &Path, error: &std::io::Error) -> anyhow::Error {
    refusal(format!("cannot read {}: {error}", path.display()))
}
