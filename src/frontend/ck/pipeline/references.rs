//! Finds the references of a run, in a repository or among those that graphrun has recorded.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use walkdir::WalkDir;

use super::inputs::REFERENCES;
use super::state::Pipeline;
use crate::frontend::ck::format::{Entry, Reference, is_uid, or, text};
use crate::frontend::ck::program::{Invocation, REPEAT, THRESHOLD};
use crate::input::paths::STATE;

/// A file beside recorded references, which identifies the execution that they came from. It is
/// written last, so a folder that has it holds all its references.
pub const RECORDED_FROM: &str = ".recorded-from";

#[derive(Clone, Default)]
pub struct References {
    pub folder: PathBuf,
    /// Whether they belong to a repository.
    pub are_shipped: bool,
}

impl References {
    pub fn exist(&self) -> bool {
        self.are_shipped || self.folder.join(RECORDED_FROM).exists()
    }
}

impl Pipeline<'_> {
    /// A variant that no repository has references for gets those of the `plain` program. With its
    /// own, it could win by doing less work.
    pub fn references(&self, plain: Option<&References>) -> Result<References> {
        let name = self.reference_folder()?;
        for folder in self.repositories.roots.iter().map(|root| root.join(&name)) {
            if self.cx.files.names_in(&folder)?.is_some() {
                return Ok(References { folder, are_shipped: true });
            }
        }
        let folder = Path::new(REFERENCES).join(self.with_overrides(&name));
        Ok(plain.cloned().unwrap_or(References { folder, are_shipped: false }))
    }

    /// The folder in which CK keeps this run's references, relative to a repository's root.
    fn reference_folder(&self) -> Result<PathBuf> {
        let (program, run_time) = (self.program, &self.invocation.command.run_time);
        let uid_or = |entry: &Entry, name: &str| {
            anyhow::Ok(entry.uid(&self.cx.files)?.unwrap_or(name.into()))
        };
        let uid = match &*run_time.program_output_uoa {
            "" => uid_or(&program.entry, or(&program.meta.backup_data_uid, &program.entry.name))?,
            other if is_uid(other) => other.into(),
            other => uid_or(&self.repositories.require(&Reference::parse(other))?, other)?,
        };
        let dataset = self.invocation.dataset.as_ref();
        let entry = dataset.and_then(|dataset| dataset.entry.as_ref());
        let dataset_uid = entry.map(|entry| uid_or(entry, &entry.name)).transpose()?;
        let mut parts = vec![self.invocation.name.into(), dataset_uid.unwrap_or_default()];
        if let Some(dataset) = dataset.filter(|dataset| !dataset.file.is_empty()) {
            let by_name = BTreeMap::from_iter(&dataset.variables);
            match run_time.run_correctness_extra_keys_from_dataset_file_json.0
                && !by_name.is_empty()
            {
                true => parts.extend(by_name.into_values().map(text)),
                false => parts.push(dataset.file.clone()),
            }
        }
        let value = |name: &str| self.variables.get(name).map(text);
        parts.extend(
            (!run_time.output_invariant_of_repeat.0).then(|| value(REPEAT).unwrap_or("1".into())),
        );
        parts.extend(run_time.run_correctness_vars.iter().filter_map(|name| value(name)));
        let plain = |name: String| name.replace(['/', '\0'], "_");
        Ok(Path::new("program.output")
            .join(plain(format!("program-uid-{uid}")))
            .join(plain(parts.join("-"))))
    }

    /// The values of `--set` that differ from the manifest's, and that CK's name for the references
    /// leaves out.
    pub fn overrides(&self) -> BTreeMap<String, String> {
        let Invocation { command, dataset, set, .. } = &self.invocation;
        let usual = self.program.variables(&Default::default(), Some(command), dataset.as_ref());
        // Of several values for one name, the last counts.
        let mut overrides = BTreeMap::from_iter(set.iter().cloned());
        overrides.retain(|name, given| {
            let usual = usual.get(name).or(self.program.meta.build_compiler_vars.get(name));
            ![THRESHOLD, REPEAT].contains(&name.as_str())
                && !command.run_time.run_correctness_vars.contains(name)
                && usual.is_none_or(|usual| text(usual) != *given)
        });
        overrides
    }

    /// The folder for references that graphrun records. Overrides may change the right answer, so
    /// what `--record` keeps for them has a folder of its own.
    fn with_overrides(&self, folder: &Path) -> PathBuf {
        let overrides = self.overrides();
        let mut name = folder.as_os_str().to_owned();
        if !overrides.is_empty() {
            name.push(format!("-set-{}", &Digest::of_value(&overrides).to_string()[..12]));
        }
        name.into()
    }
}

/// Writes a file of recorded references, so that it never appears in part.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let write = || {
        fs::create_dir_all(folder)?;
        let readable = Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
        file.write_all(bytes)?;
        anyhow::Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Copies, once, the references that release 0.1.0 recorded in the state folder. The originals stay,
/// since that release's results list them among their inputs.
pub fn copy_old_references() -> Result<()> {
    static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let (_turn, old) = (ONE_AT_A_TIME.lock(), Path::new(STATE).join("ck"));
    let done = old.join("copied");
    if !old.exists() || done.exists() {
        return Ok(());
    }
    for folder in WalkDir::new(&old).min_depth(3).max_depth(3) {
        let folder = folder?.into_path();
        let new = Path::new(REFERENCES).join(folder.strip_prefix(&old)?);
        if new.join(RECORDED_FROM).exists() {
            continue;
        }
        for file in WalkDir::new(&folder).sort_by_key(|file| file.file_name() == RECORDED_FROM) {
            let file = file?.into_path();
            if file.is_file() {
                write(&new.join(file.strip_prefix(&folder)?), &fs::read(&file)?)?;
            }
        }
    }
    write(&done, format!("These references are now in {REFERENCES}/.\n").as_bytes())
}
