//! What the readers of a kernel's arguments, launches and checks have in common.

use std::cell::RefCell;
use std::collections::BTreeSet;

use anyhow::Result;
use graphrun_kernels::Language;
use graphrun_tune::Value;

use super::schema::{KernelTable, Paths};
use crate::input::{Formula, Place, suggestion};
use crate::sweep::FileName;

#[derive(Clone)]
pub struct KernelReader<'a> {
    pub table: &'a KernelTable,
    pub place: &'a Place,
    pub language: Language,
    /// The names that formulas may use.
    pub known: Vec<String>,
    /// Collects the names that they do use.
    pub names_read: &'a RefCell<BTreeSet<String>>,
}

impl KernelReader<'_> {
    /// A reader whose formulas may use these names too.
    pub fn knowing<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Self {
        let known = self.known.iter().cloned().chain(names.into_iter().map(String::from));
        Self { known: known.collect(), ..*self }
    }

    pub fn formula(&self, value: &Value, place: Place) -> Result<Formula> {
        let formula = Formula::of(value, place)?.knowing(&self.known)?;
        self.names_read.borrow_mut().extend(formula.names().into_iter().map(String::from));
        Ok(formula)
    }

    /// Reads a list of formulas. A single formula counts as a list of one.
    pub fn formulas(&self, value: &Value, place: Place) -> Result<Vec<Formula>> {
        match value {
            Value::List(items) => {
                place.items(items).map(|(item, at)| self.formula(item, at)).collect()
            }
            _ => Ok(vec![self.formula(value, place)?]),
        }
    }

    /// Like [`Self::formulas`], for a key that may be left out.
    pub fn formulas_if_given(
        &self,
        value: &Option<Value>,
        place: Place,
    ) -> Result<Option<Vec<Formula>>> {
        value.as_ref().map(|value| self.formulas(value, place)).transpose()
    }

    /// The position of the target's argument with this name.
    pub fn position(&self, name: &str, place: &Place) -> Result<usize> {
        let mut names = self.table.args.iter().map(|arg| arg.name.as_str());
        let hint = suggestion(name, names.clone());
        names
            .position(|known| known == name)
            .ok_or_else(|| place.error(format!("the target's `args` have no `{name}`{hint}")))
    }

    /// Refuses the first of these keys that is given, unless the kernel is in `language`.
    pub fn only_in(&self, language: Language, keys: &[(&str, bool)], place: &Place) -> Result<()> {
        let cause = format!("is for {language} kernels, and this one is in {}", self.language);
        refuse_given(if self.language == language { &[] } else { keys }, place, &cause)
    }
}

/// Lists optional keys of a table, each with whether the user has given it.
macro_rules! given {
    ($table:ident: $($key:ident),+) => {
        [$((stringify!($key), $table.$key.iter().next().is_some())),+]
    };
}
pub(super) use given;

/// Refuses the first of these keys that is given. `cause` goes on after the key's name.
pub fn refuse_given(keys: &[(&str, bool)], place: &Place, cause: &str) -> Result<()> {
    match keys.iter().find(|(_, is_given)| *is_given) {
        Some((key, _)) => Err(place.at(key).error(format!("`{key}` {cause}"))),
        None => Ok(()),
    }
}

/// The file that the manifest names at `place`.
pub fn file_name(written: &str, place: Place) -> FileName {
    FileName { path: place.path(written), place }
}

/// The files in the list that is at `place`.
pub fn listed_files(paths: &[String], place: Place) -> Vec<FileName> {
    place.items(paths).map(|(path, place)| file_name(path, place)).collect()
}

/// The files of the key `source` in the table at `place`.
pub fn source_files(paths: Option<&Paths>, place: &Place) -> Result<Vec<FileName>> {
    let place = place.at("source");
    match paths {
        None => Ok(Vec::new()),
        Some(Paths::One(path)) => Ok(vec![file_name(path, place)]),
        Some(Paths::Several(paths)) if paths.is_empty() => {
            Err(place.error("list at least one file"))
        }
        Some(Paths::Several(paths)) => Ok(listed_files(paths, place)),
    }
}

/// The language that a table states, or else the one that its last source file's name shows.
pub fn language_of(stated: Option<Language>, files: &[FileName]) -> Option<Language> {
    stated.or_else(|| files.iter().rev().find_map(|file| Language::of_file(&file.path)))
}

/// Checks a duration that the manifest gives in seconds.
pub fn seconds(seconds: f64, place: Place) -> Result<f64> {
    /// A year.
    const MOST: f64 = 3.2e7;
    if seconds > 0.0 && seconds <= MOST {
        Ok(seconds)
    } else {
        Err(place.error("this is a number of seconds, above 0 and at most a year"))
    }
}
