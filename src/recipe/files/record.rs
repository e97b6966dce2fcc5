//! [`Files`], and its record of everything that was looked at.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Content, FactId, Facts, Subject};
use graphrun_kernels::tidy_path;
use parking_lot::Mutex;

use crate::input::error::refusal;

/// A target's published files, by their paths in its folder.
pub type Listing = BTreeMap<String, Content>;

/// One front end's or one recipe's view of the files, with a record of what it has looked at.
pub struct Files<'a> {
    pub(super) facts: &'a Facts,
    /// The targets that may be read under `results/`, and the store that has their files too.
    pub(super) needs: HashMap<String, Listing>,
    pub(super) store: Option<&'a Store>,
    /// Whether the project is an unpacked bundle, which has its own copies of files outside it.
    pub(super) bundled: bool,
    seen: Mutex<BTreeSet<FactId>>,
    inputs: Mutex<BTreeMap<String, Digest>>,
}

impl<'a> Files<'a> {
    /// For a front end, which cannot read what targets publish.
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

    /// For a recipe.
    pub fn with_needs(facts: &'a Facts, needs: HashMap<String, Listing>, store: &'a Store) -> Self {
        Self { needs, store: Some(store), ..Self::new(facts) }
    }

    /// Sees the same files, but keeps its own record of them.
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

    /// All that has been looked at.
    pub fn seen(&self) -> Vec<FactId> {
        self.seen.lock().iter().copied().collect()
    }

    /// The files that have been used, with their digests.
    pub fn inputs(&self) -> BTreeMap<String, Digest> {
        self.inputs.lock().clone()
    }

    /// Depends on facts that were established elsewhere.
    pub fn depend_on(&self, facts: &[FactId]) {
        self.seen.lock().extend(facts);
    }

    /// Depends on something without making it an input in the provenance.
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
        Ok(std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    pub(super) fn note_input(&self, path: &Path, digest: Digest) {
        self.inputs.lock().insert(tidy_path(path).to_string_lossy().into_owned(), digest);
    }
}

pub(super) fn unreadable(path: &Path, error: &std::io::Error) -> anyhow::Error {
    refusal(format!("cannot read {}: {error}", path.display()))
}
