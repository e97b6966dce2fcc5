//! The providers that the user declares in `graphrun.toml`.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexSet;

use super::machine::{ask, first_program};
use super::provider::{Found, Provider};
use crate::action::ROOT;
use crate::frontend::ck::format::{Query, split};
use crate::frontend::ck::table::ProviderTable;
use crate::input::Place;
use crate::input::paths::confined;
use crate::recipe::{Context, Files, need};

/// A `[ck.provider.NAME]` table.
pub struct DeclaredProvider {
    place: Place,
    name: String,
    tags: Vec<String>,
    table: ProviderTable,
}

impl DeclaredProvider {
    pub fn new(place: Place, name: String, table: ProviderTable) -> Result<Self> {
        let plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '+' | '.');
        if !name.starts_with(char::is_alphanumeric) || !name.chars().all(plain) {
            return Err(place.error("name a provider with letters, digits, `-` and `_`"));
        }
        for (key, paths) in [("sources", &table.sources), ("include", &table.include)] {
            if !paths.is_empty() && table.folder.is_none() {
                return Err(place
                    .at(key)
                    .error("these paths are inside `folder`, so give that too"));
            }
            if let Some(index) =
                paths.iter().position(|path| path != "." && confined(path).is_none())
            {
                return Err(place.at(key).at(index).error("this must be a path inside `folder`"));
            }
        }
        if !table.flags.is_empty() && table.sources.is_empty() {
            return Err(place
                .at("flags")
                .error("these are for compiling `sources`, and there are none"));
        }
        Ok(Self { place, name, tags: split(&table.tags).map(Into::into).collect(), table })
    }

    pub fn answers(&self, query: &Query) -> bool {
        query.matches(&self.tags, &self.table.version)
    }

    /// The target that publishes the provider's folder, if that folder is under `results/`.
    pub fn need(&self) -> Option<(String, Place)> {
        need(self.table.folder.as_ref()?, || self.place.at("folder"))
    }

    fn is_arm(&self) -> bool {
        self.tags.iter().any(|tag| tag == "armcl" || tag.starts_with("arm-compute-lib"))
    }

    fn prefix(&self) -> String {
        let words = if self.is_arm() { "lib_armcl".into() } else { self.tags.join("_") };
        let usual = words.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        self.table.prefix.clone().unwrap_or(format!("CK_ENV_{usual}"))
    }

    /// Looks for the provider's programs, folder and package on this machine.
    pub fn find(&self, cx: &Context) -> Result<Found> {
        let (files, table) = (&cx.files, &self.table);
        let absent = |cause: String| Ok(Err(format!("{}: {cause}", self.place.line())));
        let mut provider = Provider {
            name: self.name.clone(),
            version: table.version.clone(),
            sources: table.sources.iter().filter_map(|path| confined(path)).collect(),
            source_flags: table.flags.clone(),
            library: self.name.clone(),
            link_flags: table.libs.iter().flatten().map(|name| format!("-l{name}")).collect(),
            ..Provider::default()
        };
        for name in &table.programs {
            if first_program(files, &[name])?.is_none() {
                return absent(format!("there is no program `{name}` on PATH"));
            }
        }
        let mut root = String::new();
        if let Some(folder) = table.folder.as_ref().map(Path::new) {
            let Some(names) = files.names_in(folder)? else { return absent(files.missing(folder)) };
            for source in provider.sources.iter().map(|source| folder.join(source)) {
                if files.content(&source)?.is_none() {
                    return absent(files.missing(&source));
                }
            }
            root = format!("{ROOT}/{}", provider.home());
            let inside = |name: &str| {
                names.iter().any(|found| found == name).then(|| format!("{root}/{name}"))
            };
            provider.includes = match &table.include[..] {
                [] => vec![inside("include").unwrap_or(root.clone())],
                given => given.iter().map(|path| format!("{root}/{path}")).collect(),
            };
            provider.binaries = inside("bin");
            let lib = ["lib", "lib64"].into_iter().find(|name| inside(name).is_some());
            provider.library_folders.push(lib.and_then(inside).unwrap_or(root.clone()));
            if table.libs.is_none() {
                provider.link_flags = libraries_in(files, &folder.join(lib.unwrap_or_default()))?;
            }
            provider.folder = Some(folder.into());
        }
        if let Some(package) = &table.pkg_config
            && let Some(cause) = add_package(cx, package, &mut provider)?
        {
            return absent(cause);
        }
        let mut provider = provider.export(&self.prefix(), &root);
        if self.is_arm() {
            provider.variables.insert(self.prefix() + "_LFLAG_CORE", "-larm_compute_core".into());
            provider.variables.insert(self.prefix() + "_SRC", root);
        }
        provider.variables.extend(table.env.clone());
        Ok(Ok(provider))
    }
}

/// Returns a `-l` flag for each library in a folder.
fn libraries_in(files: &Files, folder: &Path) -> Result<Vec<String>> {
    let flag = |file: &String| {
        let name = file.strip_suffix(".so").or(file.strip_suffix(".a"))?.strip_prefix("lib")?;
        Some(format!("-l{name}"))
    };
    let flags: IndexSet<_> = files.names_in(folder)?.iter().flatten().filter_map(flag).collect();
    Ok(flags.into_iter().collect())
}

/// Adds the flags of a pkg-config package to a provider, or returns why the package is missing.
fn add_package(cx: &Context, package: &str, provider: &mut Provider) -> Result<Option<String>> {
    if first_program(&cx.files, &["pkg-config"])?.is_none() {
        return Ok(Some("there is no pkg-config on PATH".into()));
    }
    let words = |question| {
        let said = ask(cx, &["pkg-config", question, "--", package])?;
        anyhow::Ok(said.as_deref().and_then(shlex::split))
    };
    let (Some(compile), Some(link)) = (words("--cflags")?, words("--libs")?) else {
        return Ok(Some(format!(
            "pkg-config does not know `{package}`, or a package that it needs"
        )));
    };
    for (words, option, folders, flags) in [
        (compile, "-I", &mut provider.includes, &mut provider.compile_flags),
        (link, "-L", &mut provider.library_folders, &mut provider.link_flags),
    ] {
        for word in words {
            match word.strip_prefix(option) {
                Some(folder) => folders.push(std::path::absolute(folder)?.to_string_lossy().into()),
                None => flags.push(word),
            }
        }
    }
    Ok(None)
}
