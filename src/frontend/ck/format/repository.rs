//! Finds entries in CK repositories. graphrun never writes to a repository.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use graphrun_kernels::tidy_path;
use indexmap::IndexMap;
use serde::Deserialize;

use super::meta::Reference;
use crate::input::refusal;
use crate::recipe::Files;

/// The aliases and UIDs of the modules that are the same in every CK installation.
pub const MODULES: [(&str, &str); 4] = [
    ("program", "b0ac08fe1d3c2615"),
    ("script", "84e27ad9dd12e734"),
    ("dataset", "8a7141c59cd335f5"),
    ("module", "032630d041b4fd8a"),
];
const MARK: &str = ".ckr.json";

/// An entry is a folder `module/name/` in a repository, such as a program or a dataset.
#[derive(Clone, Debug)]
pub struct Entry {
    pub module: String,
    pub name: String,
    pub folder: PathBuf,
}

impl Entry {
    /// The entry of the program that a manifest describes. If the manifest is not in a `.cm`
    /// folder, the program is named after the manifest's file.
    pub fn of_manifest(path: &Path) -> Result<Self> {
        let parent = path.parent().unwrap_or(Path::new(""));
        let (folder, name) =
            match parent.parent().filter(|_| parent.file_name() == Some(".cm".as_ref())) {
                Some(folder) if folder.file_name().is_some() => (folder, folder.to_owned()),
                Some(folder) => (folder, folder.join(".").canonicalize()?),
                None => (parent, path.with_extension("")),
            };
        let name = name.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { module: "program".into(), name, folder: folder.into() })
    }

    pub fn manifest(&self) -> PathBuf {
        self.folder.join(".cm/meta.json")
    }

    /// The entry's UID, if its repository records one.
    pub fn uid(&self, files: &Files) -> Result<Option<String>> {
        if is_uid(&self.name) {
            return Ok(Some(self.name.clone()));
        }
        line_of(files, &tidy_path(&self.folder.join(format!("../.cm/alias-a-{}", self.name))))
    }
}

pub fn is_uid(name: &str) -> bool {
    name.len() == 16 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn line_of(files: &Files, path: &Path) -> Result<Option<String>> {
    Ok(files.text(path)?.map(|text| text.trim().into()))
}

/// The repositories, in the order in which they are searched.
pub struct Repositories<'a> {
    pub files: &'a Files<'a>,
    pub roots: Vec<PathBuf>,
}

impl<'a> Repositories<'a> {
    /// Lists the program's own repository, the declared ones, and those of the user's CK
    /// installation.
    pub fn open(files: &'a Files<'a>, program: &Entry, declared: &[PathBuf]) -> Result<Self> {
        let mut roots = Vec::new();
        // If the entry is a symbolic link, its repository is above the link's target.
        let above = program.folder.join("../..");
        for root in [tidy_path(&above), above.canonicalize().unwrap_or_default()] {
            if roots.is_empty() && files.names_in(&root.join("program"))?.is_some() {
                roots.push(root);
            }
        }
        roots.extend_from_slice(declared);
        // A bundle brings the entries that it used from the original machine, so this machine's
        // installation is not searched.
        let Some(brought) = files.bundled_outside_paths() else {
            roots.extend(installed(files)?);
            return Ok(Self { files, roots });
        };
        let modules = || MODULES.iter().map(|(name, _)| *name).chain(["program.output"]);
        let folders = brought.iter().filter(|path| modules().any(|name| path.ends_with(name)));
        roots.extend(folders.filter_map(|folder| Some(folder.parent()?.into())));
        Ok(Self { files, roots })
    }

    pub fn find(&self, reference: &Reference) -> Result<Option<Entry>> {
        for root in &self.roots {
            let module = match MODULES.iter().find(|(_, uid)| *uid == reference.module) {
                Some((alias, _)) => (*alias).into(),
                None => self.alias(root, &reference.module)?,
            };
            let name = self.alias(&root.join(&module), &reference.name)?;
            let plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('/');
            let folder = root.join(&module).join(&name);
            if plain(&module) && plain(&name) && self.files.names_in(&folder)?.is_some() {
                return Ok(Some(Entry { module, name, folder }));
            }
        }
        Ok(None)
    }

    pub fn require(&self, reference: &Reference) -> Result<Entry> {
        self.find(reference)?
            .ok_or_else(|| refusal(format!("there is no entry {reference} {}", self.searched())))
    }

    /// The entries of a module. If several repositories have an entry of one name, the first
    /// counts.
    pub fn all(&self, module: &str) -> Result<Vec<Entry>> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        for folder in self.roots.iter().map(|root| root.join(module)) {
            for name in self.files.names_in(&folder)?.unwrap_or_default() {
                if !name.starts_with('.') && seen.insert(name.clone()) {
                    entries.push(Entry { module: module.into(), folder: folder.join(&name), name });
                }
            }
        }
        Ok(entries)
    }

    /// Ends a "not found" message with the repositories that were searched, and how to add another.
    pub fn searched(&self) -> String {
        let shown = |root: &PathBuf| root.join("").join(".").display().to_string();
        let roots: Vec<_> = self.roots.iter().map(shown).collect();
        let roots = if roots.is_empty() { "none".into() } else { roots.join(", ") };
        format!(
            "in the CK repositories ({roots}); add the one that has it to graphrun.toml:\n  [ck]\n  repositories = [\"path/to/repository\"]"
        )
    }

    fn alias(&self, folder: &Path, name: &str) -> Result<String> {
        let alias = match is_uid(name) {
            true => line_of(self.files, &folder.join(format!(".cm/alias-u-{name}")))?,
            false => None,
        };
        Ok(alias.unwrap_or_else(|| name.into()))
    }
}

/// The repositories in `$CK_REPOS` or `~/CK`, and those that are registered there.
fn installed(files: &Files) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Registration {
        dict: Location,
    }
    #[derive(Deserialize)]
    struct Location {
        path: Option<PathBuf>,
    }
    let named = files.variable("CK_REPOS")?.filter(|folder| !folder.is_empty());
    let usual = files.variable("HOME")?.map(|home| Path::new(&home).join("CK"));
    let Some(folder) = named.map(PathBuf::from).or(usual) else { return Ok(Vec::new()) };
    let mut roots = indexmap::IndexSet::new();
    for root in files.names_in(&folder)?.unwrap_or_default().iter().map(|name| folder.join(name)) {
        if files.observe(graphrun_graph::Subject::File(root.join(MARK)))?.is_some() {
            roots.insert(root);
        }
    }
    let register = folder.join("local/.ck.cache_repo_info.json");
    if files.observe(graphrun_graph::Subject::File(register.clone()))?.is_some() {
        let separate = files.with_new_record();
        let all: IndexMap<String, Registration> = separate.document(&register)?.parse_json()?;
        roots.extend(all.into_values().filter_map(|registration| registration.dict.path));
    }
    Ok(roots.into_iter().filter(|root| !root.as_os_str().is_empty()).collect())
}
