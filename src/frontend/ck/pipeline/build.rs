//! Builds a program: an object for each source and then a link, or the manifest's own script.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use graphrun_graph::Kind;

use super::environment::Environment;
use super::state::Pipeline;
use super::static_library::{compile_flags, without_sandbox_path};
use crate::frontend::ck::format::{Mark, Script, or, quoted, text, value_word};
use crate::frontend::ck::providers::Resolved;

const COMPILE: &str = "$#compiler#$ $#flags_before#$ $#source_file#$ $#flags_after#$";
const LINK: &str = "$#linker#$ $#flags_before#$ $#obj_files#$ $#flags_after#$";
const SYSTEM: [&str; 4] = [
    "CK_HOST_OS_NAME_LINUX",
    "CK_HOST_OS_NAME2_LINUX",
    "CK_TARGET_OS_NAME_LINUX",
    "CK_TARGET_OS_NAME2_LINUX",
];

/// The parts of CK's compile and link commands, as shell text.
struct Flags {
    /// The defines and the manifest's flags.
    variables: String,
    /// Everything between the compiler's name and the source file.
    compile: String,
    /// Everything between the linker's name and the object files.
    link_before: String,
    /// The dependencies' libraries.
    libraries: String,
    /// Everything after the object files, starting with `-o`.
    link_after: String,
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join(" ")
}

impl Pipeline<'_> {
    pub fn build(&mut self) -> Result<()> {
        let meta = &self.program.meta;
        self.add_providers(true)?;
        if meta.no_compile.0 {
            return Ok(());
        }
        let mut environment = self.environment(true)?;
        environment.extend(&meta.compile_vars)?;
        let has_commands = meta.compile_cmds.custom().or(meta.link_cmds.custom()).is_some();
        if meta.source_files.is_empty() && !has_commands && !environment.has(meta.compiler()) {
            return Ok(());
        }
        let script = &meta.use_preprocess_compilation_scripts;
        if *script != Script::default() {
            let path = self.script_path(script, "preprocess")?;
            let function = or(&script.script_func, "ck_preprocess");
            let answer = self.call(Kind::Post, &path, function, &[])?;
            environment.extend(&answer.variables("install_env"))?;
        }
        let flags = self.flags(&environment)?;
        let is_linked = meta.use_compile_script.0 || meta.link_cmds.custom() != Some("");
        let binary = meta.binary().filter(|_| is_linked);
        binary.iter().for_each(|binary| self.remove_leftover(binary));
        if meta.use_compile_script.0 {
            self.run_compile_script(environment, &flags)?;
        } else {
            let objects = self.compile(&environment, &flags)?;
            self.link(&environment, &flags, &objects)?;
        }
        if let Some(binary) = binary {
            let made = self.tree.files.contains_key(&self.locate(&binary));
            ensure!(made, "the build made no {binary}\n{}", self.log);
        }
        Ok(())
    }

    fn for_build(&self) -> impl Iterator<Item = &Resolved> {
        self.dependencies.iter().filter(|each| each.dependency.for_build)
    }

    fn defines(&self) -> Vec<String> {
        let (meta, set) = (&self.program.meta, &self.invocation.set);
        let mut all: BTreeMap<_, _> = SYSTEM.map(|name| (name, "1".to_owned())).into();
        for (name, value) in &meta.build_compiler_vars {
            let word = match set.iter().rfind(|(known, _)| known == name) {
                Some((_, given)) if !given.is_empty() => quoted(given),
                None if !value.is_null() => text(value),
                _ => String::new(),
            };
            all.insert(name, word);
        }
        let flag = |(name, value): (&str, String)| {
            format!("-D{name}{}{value}", if value.is_empty() { "" } else { "=" })
        };
        all.into_iter().filter(|_| !meta.skip_compiler_vars.0).map(flag).collect()
    }

    /// Turns a path in the manifest into shell text. The path is relative to the program's folder,
    /// unless it is absolute or starts with a substitution such as `$<<ROOT>>$`.
    fn path_word(&mut self, path: &str) -> Result<String> {
        match path.find('$') {
            Some(0) => self.expand(path),
            Some(_) => self.expand(&format!("{}{path}", self.up())),
            None if path.starts_with('/') => Ok(quoted(path)),
            None => Ok(quoted(&format!("{}{path}", self.up()))),
        }
    }

    fn flags(&mut self, environment: &Environment) -> Result<Flags> {
        let (meta, settings) = (&self.program.meta, &self.program.settings);
        let variables = self.expand(&joined(
            self.defines().into_iter().chain([meta.compiler_flags_as_env.clone()]),
        ))?;
        let mut compile = vec!["-c $CK_COMPILER_FLAGS_OBLIGATORY".to_owned()];
        compile.extend((!meta.skip_local_include.0).then(|| format!("-I{}", self.up())));
        compile.push(variables.clone());
        compile.extend(self.for_build().flat_map(|each| compile_flags(&each.provider)));
        for folder in &meta.include_dirs {
            compile.push(format!("-I{}", self.path_word(folder)?));
        }
        let named =
            meta.compiler_add_include_as_env_from_deps.iter().filter(|name| environment.has(name));
        compile
            .extend(named.map(|name| format!("-I${name}")).chain([self.invocation.flags.clone()]));

        let mut libraries = Vec::new();
        for Resolved { dependency, provider } in
            self.for_build().filter(|each| !each.dependency.query.skip_linking.0)
        {
            libraries.extend(
                provider.library_folders.iter().map(|folder| format!("-L{}", quoted(folder))),
            );
            libraries.extend(dependency.query.extra_libs.iter().map(|name| format!("-l{name}")));
            libraries.extend(provider.link_flags.iter().map(|flag| quoted(flag)));
            libraries.push(dependency.query.extra_ld_vars.clone());
        }
        let libraries = self.expand(&joined(libraries))?;
        let output = meta.binary().map(|name| format!("-o {}", quoted(&name))).unwrap_or_default();
        let first = self.expand(&meta.extra_ld_vars_first)?;
        let link_after = [output, first, libraries.clone(), self.expand(&meta.extra_ld_vars)?];
        let last = meta.linker_add_lib_as_env.iter().map(|name| format!("${{{name}}}"));
        Ok(Flags {
            variables,
            compile: joined(compile),
            link_before: joined([
                "$CK_COMPILER_FLAGS_OBLIGATORY".into(),
                settings.link_flags.clone(),
            ]),
            libraries,
            link_after: joined(link_after.into_iter().chain(last)),
        })
    }

    /// The line that starts every build command. It sources the program's `customize.sh`, if there
    /// is one.
    fn preamble(&self) -> String {
        let customised = self.tree.files.contains_key(&format!("{}/customize.sh", self.home));
        if customised { format!(". {}customize.sh\n", self.up()) } else { String::new() }
    }

    /// A reference to the variable that names the compiler or linker, such as `$CK_CC`. It is an
    /// error if nothing can have set that variable.
    fn tool(&self, environment: &Environment, key: &str, variable: &str) -> Result<String> {
        if !environment.has(variable) && self.preamble().is_empty() {
            return Err(self.program.place.at(key).error(format!(
                "no dependency sets {variable}; give the compiler's provider `env = {{ {variable} = \"...\" }}`"
            )));
        }
        Ok(format!("${variable}"))
    }

    /// Compiles each source file, and returns the names of the object files.
    fn compile(&mut self, environment: &Environment, flags: &Flags) -> Result<Vec<String>> {
        let meta = &self.program.meta;
        let custom = meta.compile_cmds.custom().filter(|template| !template.is_empty());
        let compiler = match custom.is_none_or(|template| template.contains("$#compiler#$")) {
            true => self.tool(environment, "compiler_env", meta.compiler())?,
            false => String::new(),
        };
        let is_ours = custom.is_none() && matches!(meta.compiler(), "CK_CC" | "CK_CXX");
        let before =
            joined([flags.compile.clone()].into_iter().chain(is_ours.then(without_sandbox_path)));
        let (mut objects, mut commands) = (Vec::new(), Vec::new());
        for (index, source) in meta.source_files.iter().enumerate() {
            let file = self.path_word(source)?;
            if !source.contains('$')
                && !source.starts_with(['/', '.'])
                && !self.tree.files.contains_key(&format!("{}/{source}", self.home))
            {
                let (place, entry) =
                    (self.program.place.at("source_files"), &self.entries[&self.home]);
                let cause = format!("{} does not exist", entry.folder.join(source).display());
                return Err(place.at(index).error(cause));
            }
            let name = source.rsplit(['/', '$']).next().unwrap_or_default();
            let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
            let mut object = quoted(&format!("{stem}.o"));
            if objects.contains(&object) {
                object = quoted(&format!("{stem}-{index}.o"));
            }
            let line = self.expand_with(custom.unwrap_or(COMPILE), |mark| match mark {
                Mark::Token("compiler") => Some(compiler.clone()),
                Mark::Token("flags_before") => Some(before.clone()),
                Mark::Token("source_file") => Some(file.clone()),
                Mark::Token("flags_after") => Some(format!("-o {object}")),
                _ => None,
            })?;
            commands.push((source, self.preamble() + &line));
            objects.push(object);
        }
        // Other compilers' sources are compiled in order, since one may need an earlier one's output,
        // such as a Fortran module.
        let (at_once, mut follows) = (if is_ours { usize::MAX } else { 1 }, self.latest.clone());
        for batch in commands.chunks(at_once) {
            self.latest.clear();
            let outcomes = self.cx.scope.map(batch, at_once, |(source, line)| {
                self.stage(Kind::Build, source, environment, line.clone())?.demand(self.cx)
            })?;
            self.advance(&outcomes);
            follows.extend(&self.latest);
        }
        self.latest = follows;
        Ok(objects)
    }

    fn link(&mut self, environment: &Environment, flags: &Flags, objects: &[String]) -> Result<()> {
        let meta = &self.program.meta;
        let custom = meta.link_cmds.custom();
        if custom == Some("") || (custom.is_none() && meta.no_target_file.0) {
            return Ok(());
        }
        if objects.is_empty() && custom.is_none() {
            let place = self.program.place.at("source_files");
            return Err(place.error("there are no `source_files` to build the program from"));
        }
        let variable = or(&meta.linker_env, meta.compiler());
        let linker = self.tool(environment, "linker_env", variable)?;
        let line = self.expand_with(custom.unwrap_or(LINK), |mark| match mark {
            Mark::Token("linker") => Some(linker.clone()),
            Mark::Token("flags_before") => Some(flags.link_before.clone()),
            Mark::Token("obj_files") => Some(objects.join(" ")),
            Mark::Token("flags_after") => Some(flags.link_after.clone()),
            _ => None,
        })?;
        self.run_stage(Kind::Post, "link", environment, self.preamble() + &line)
    }

    fn run_compile_script(&mut self, mut environment: Environment, flags: &Flags) -> Result<()> {
        let meta = &self.program.meta;
        let place = self.program.place.at("use_compile_script");
        let unnamed = || place.error("no `compile_cmds` names the script");
        let template = meta.compile_cmds.custom().ok_or_else(unnamed)?;
        for (name, value) in [
            ("COMPILER_FLAGS_BEFORE", &flags.compile),
            ("COMPILER_VARS", &flags.variables),
            ("COMPILER_FLAGS", &self.invocation.flags),
            ("LINKER_FLAGS_BEFORE", &flags.link_before),
            ("LINKER_FLAGS_AFTER", &flags.link_after),
            ("LINKER_LIBS", &flags.libraries),
            ("TARGET_EXE", &meta.binary().unwrap_or_default()),
        ] {
            environment.set_word(&format!("CK_PROG_{name}"), value_word(value))?;
        }
        environment.extend(&meta.extra_env_for_compilation)?;
        let line = self.expand(template)?;
        self.run_stage(Kind::Build, "compile script", &environment, self.preamble() + &line)
    }
}
