//! What answers a dependency: a provider that the user declared, or a built-in one.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::Subject;
use indexmap::{IndexMap, IndexSet};

use super::query::{Dependency, Query, split};
use super::{ROOT, builtin};
use crate::frontend::manifest::ProviderTable;
use crate::input::document::Place;
use crate::input::error::refusal;
use crate::input::paths::confined;
use crate::recipe::files::Files;
use crate::recipe::target::need;

/// A provider that is present. Its folders are as commands see them.
#[derive(Clone, Default)]
pub struct Provider {
    pub name: String,
    pub version: String,
    pub variables: IndexMap<String, String>,
    /// The user's folder, which commands see at [`Self::home`].
    pub folder: Option<PathBuf>,
    /// Files that graphrun brings, which commands see there too.
    pub embedded: &'static [(&'static str, &'static str)],
    /// The programs on `PATH` that it stands for.
    pub programs: Vec<(String, Digest)>,
    pub binaries: Option<String>,
    pub includes: Vec<String>,
    pub compile_flags: Vec<String>,
    pub library_folders: Vec<String>,
    pub link_flags: Vec<String>,
    /// Its files that make a static library, and the flags that they are compiled with.
    pub sources: Vec<String>,
    pub source_flags: String,
    /// That library's name, as after `-l`.
    pub library: String,
}

impl Provider {
    /// Its folder in a sandbox.
    pub fn home(&self) -> String {
        format!("env/{}", self.name)
    }

    /// The sandbox's folder for the library that its sources make.
    pub fn built(&self) -> String {
        format!("lib/{}", self.name)
    }

    /// Adds the library that its sources make, and the variables by which CK describes a library.
    pub fn export(mut self, prefix: &str, root: &str) -> Self {
        if !self.sources.is_empty() {
            self.library_folders.insert(0, format!("{ROOT}/{}", self.built()));
            self.link_flags.insert(0, format!("-l{}", self.library));
        }
        let library = self.link_flags.iter().find_map(|flag| flag.strip_prefix("-l"));
        let described = [
            ("", Some(root.to_owned()).filter(|root| !root.is_empty())),
            ("_INCLUDE", self.includes.first().cloned()),
            ("_LIB", self.library_folders.first().cloned()),
            ("_BIN", self.binaries.clone()),
            ("_STATIC_NAME", library.map(|name| format!("lib{name}.a"))),
            ("_DYNAMIC_NAME", library.map(|name| format!("lib{name}.so"))),
        ];
        let known =
            |(suffix, value): (&str, Option<String>)| Some((format!("{prefix}{suffix}"), value?));
        self.variables.extend(described.into_iter().filter_map(known));
        self
    }
}

/// A provider, or why there is none.
pub type Found = Result<Provider, String>;

/// A `[ck.provider.NAME]` table.
pub struct Declared {
    place: Place,
    name: String,
    tags: Vec<String>,
    table: ProviderTable,
}

impl Declared {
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

    /// The target that publishes its folder.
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

    fn find(&self, files: &Files) -> Result<Found> {
        let table = &self.table;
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
            let Some((_, content)) = files.program(name)? else {
                return absent(format!("there is no program `{name}` on PATH"));
            };
            provider.programs.push((name.clone(), content.digest));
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
            let inside =
                |name: &str| names.iter().any(|own| own == name).then(|| format!("{root}/{name}"));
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
            && let Err(cause) = add_package(files, package, &mut provider)?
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

/// A `-l` for each library in a folder.
fn libraries_in(files: &Files, folder: &Path) -> Result<Vec<String>> {
    let flag = |file: &String| {
        let name = file.strip_suffix(".so").or(file.strip_suffix(".a"))?.strip_prefix("lib")?;
        Some(format!("-l{name}"))
    };
    let flags: IndexSet<_> = files.names_in(folder)?.iter().flatten().filter_map(flag).collect();
    Ok(flags.into_iter().collect())
}

/// Adds the flags of a pkg-config package.
fn add_package(
    files: &Files,
    package: &str,
    provider: &mut Provider,
) -> Result<Result<(), String>> {
    let Some((program, _)) = files.program("pkg-config")? else {
        return Ok(Err("there is no pkg-config on PATH".into()));
    };
    files.observe(Subject::Variables("PKG_CONFIG_".into()))?;
    let ask = |question: &str| {
        let output = Command::new(&program).args([question, "--", package]).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let words = |question| shlex::split(&ask(question)?);
    let (Some(compile), Some(link)) = (words("--cflags"), words("--libs")) else {
        return Ok(Err(format!(
            "pkg-config does not know `{package}`, or a package that it needs"
        )));
    };
    // Any description on the search path may be one that this package requires.
    let search = files.variable("PKG_CONFIG_PATH")?.unwrap_or_default();
    let own = words("--variable=pcfiledir").map(|words| PathBuf::from(words.join(" ")));
    for folder in std::env::split_paths(&search).filter(|_| !search.is_empty()).chain(own) {
        for name in files.names_in(&folder)?.unwrap_or_default() {
            files.observe(Subject::Stat(folder.join(name)))?;
        }
    }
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
    Ok(Ok(()))
}

/// The first declared provider that answers a query, or else a built-in one. `None` if none is meant.
fn find(files: &Files, declared: &[Declared], query: &Query) -> Result<Option<Found>> {
    match declared.iter().find(|provider| provider.answers(query)) {
        Some(provider) => provider.find(files).map(Some),
        None => builtin::find(files, query),
    }
}

/// For `plan`, where a folder that a target will publish counts as present.
pub fn is_present(files: &Files, declared: &[Declared], query: &Query) -> Result<bool> {
    let answering = declared.iter().find(|provider| provider.answers(query));
    Ok(answering.and_then(Declared::need).is_some()
        || matches!(find(files, declared, query)?, Some(Ok(_))))
}

/// A dependency with what answers it.
pub struct Resolved {
    pub dependency: Dependency,
    pub provider: Provider,
}

/// The error names all that are missing.
pub fn resolve(
    files: &Files,
    declared: &[Declared],
    wanted: Vec<Dependency>,
) -> Result<Vec<Resolved>> {
    let (mut resolved, mut missing, mut tables) = (Vec::new(), IndexSet::new(), IndexMap::new());
    for dependency in wanted {
        let Dependency { name, query, .. } = &dependency;
        let label =
            if query.name.is_empty() { String::new() } else { format!(" ({})", query.name) };
        match find(files, declared, query)? {
            Some(Ok(provider)) => resolved.push(Resolved { dependency, provider }),
            Some(Err(cause)) => drop(missing.insert(format!("\n  {name}{label}: {cause}"))),
            None => {
                let tags = query.sufficient_tags().join(",");
                missing.insert(format!("\n  {name}{label}: no provider has the tags {tags}"));
                tables.insert(name.clone(), table_for(name, query));
            }
        }
    }
    if missing.is_empty() {
        return Ok(resolved);
    }
    let mut message =
        String::from_iter(["these dependencies are missing:".into()].into_iter().chain(missing));
    if !tables.is_empty() {
        message += "\nSay in graphrun.toml where they are. A folder may be a fetch target's results/NAME and have `sources` to compile, or `pkg_config` may replace it:\n";
        message.extend(tables.into_values());
    }
    Err(refusal(
        message
            + "\nA GEMM, softmax or dilation can run on graphrun's own kernels instead: --with gemm|softmax|dilate",
    ))
}

/// The lines that would declare a provider for a query.
fn table_for(name: &str, query: &Query) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let quoted = |text: String| toml::Value::from(text);
    let version =
        query.sufficient_version().map(|version| format!("version = {}\n", quoted(version)));
    format!(
        "\n[ck.provider.{name}]\ntags = {}\n{}folder = \"path/to/{name}\"\n",
        quoted(query.sufficient_tags().join(",")),
        version.unwrap_or_default()
    )
}
