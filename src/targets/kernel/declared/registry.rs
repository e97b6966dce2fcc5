//! The folders in which a manifest's kernels are found by name.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, anyhow, bail};
use graphrun_cache::Digest;
use graphrun_graph::FactId;
use graphrun_kernels::{BuildOptions, Definition, Device, Index, Language, Program, WithBundled};

use crate::input::{Place, refusal, suggestion};
use crate::recipe::{Context, Files, need};
use crate::sweep::FileName;
use crate::targets::kernel::nodes::build::BuiltProgram;

#[derive(Default)]
pub struct RegistryFolders {
    folders: Vec<FileName>,
    /// The index is read once for all targets. The facts are the files that it was read from.
    index: OnceLock<Result<(Index, Vec<FactId>), String>>,
}

impl RegistryFolders {
    pub fn new(folders: Vec<FileName>) -> Self {
        Self { folders, index: OnceLock::new() }
    }

    /// The targets that publish any of its folders.
    pub fn needs(&self) -> impl Iterator<Item = (String, Place)> {
        self.folders.iter().filter_map(|folder| need(&folder.path, || folder.place.clone()))
    }

    /// Returns the index, and records every program in it as an input in `files`. An edit to any of
    /// them could add a second kernel of the same name.
    pub fn index(&self, files: &Files) -> Result<&Index> {
        let read = || self.read(&files.with_new_record()).map_err(|error| format!("{error:#}"));
        let (index, facts) = self.index.get_or_init(read).as_ref().map_err(refusal)?;
        files.depend_on(facts);
        Ok(index)
    }

    fn read(&self, files: &Files) -> Result<(Index, Vec<FactId>)> {
        let mut index = Index::bundled();
        for FileName { path, place } in &self.folders {
            let folder = Path::new(path);
            // A bundle has only the files that were used, so it may lack a whole folder.
            let names = files.files_under(folder)?.or(files.is_in_bundle().then(Vec::new));
            let names = names.ok_or_else(|| match folder.is_file() {
                true => place.error(format!("{path} is a file; name the folder that has it")),
                false => place.error(files.missing(folder)),
            })?;
            index.add(folder, &names, files)?;
        }
        Ok((index, files.seen()))
    }

    /// Builds programs without launching them, and returns the keys of the builds. Each request is
    /// a kernel's name followed by compiler options.
    pub fn build(&self, cx: &Context, requests: &[String]) -> Result<Vec<Digest>> {
        let (index, pool) = (self.index(&cx.files)?, cx.pool(Language::OpenCl)?);
        cx.scope.map(requests, usize::MAX, |request| {
            let (name, options) = request.trim().split_once(' ').unwrap_or((request.trim(), ""));
            let (options, device) = (BuildOptions::from_command_line(options), pool.device());
            let files = WithBundled(Some(&cx.files));
            let program =
                |definition: &Definition| options.program(index, definition, device, &files);
            let definition = index.resolve(name, device, &program)?.ok_or_else(|| {
                refusal(format!(
                    "the library has no kernel `{name}`{}",
                    suggestion(name, index.all().map(|(name, _)| name))
                ))
            })?;
            let (program, lease) = (program(definition)?, &mut pool.lease());
            let built = BuiltProgram::demand(cx, device, lease, request, &program, &[])?;
            let built = built.map_err(|fault| anyhow!("`{request}` does not compile:\n{fault}"))?;
            if built.kernels().iter().all(|kernel| kernel.name() != name) {
                let why = program.why_kernel_is_hidden(name, device);
                bail!(why.unwrap_or(format!("with these options, there is no kernel `{name}`")));
            }
            built.types(device, lease).map(|_| built.name())
        })
    }

    /// Finds the one file that defines all these kernels. Returns it with the folders in which its
    /// headers are searched for. `example` gives a file with the defines of one variant, in case a
    /// macro builds a kernel's name.
    pub fn program<'a>(
        &self,
        files: &Files,
        names: impl IntoIterator<Item = &'a str>,
        place: &Place,
        device: &Device,
        example: impl Fn(&FileName, &[PathBuf]) -> Result<Program>,
    ) -> Result<(FileName, Vec<PathBuf>)> {
        let index = self.index(files)?;
        let file = |definition: &Definition| FileName {
            path: definition.file.to_string_lossy().into_owned(),
            place: place.clone(),
        };
        let mut program: Option<(FileName, Vec<PathBuf>)> = None;
        for name in names {
            let clash =
                |error| place.error(format!("{error}; rename one, or choose with `source`"));
            let offer =
                index.resolve(name, device, &|found| example(&file(found), &index.include(found)));
            let offer = offer.map_err(clash)?.ok_or_else(|| {
                place.error(format!(
                    "the library has no kernel `{name}`{}\n\
                     Give `source`, its .cl file, or name its folder in `[registry] folders`; `graphrun kernels` lists the library.{}",
                    suggestion(name, index.all().map(|(name, _)| name)),
                    index.hint_at_macros()
                ))
            })?;
            let found = file(offer);
            if let Some((first, _)) = program.as_ref().filter(|(first, _)| first.path != found.path)
            {
                return Err(place.error(format!(
                    "a target's launches share one program, but `{name}` is in {} and not in {}",
                    found.path, first.path
                )));
            }
            program = Some((found, index.include(offer)));
        }
        program.ok_or_else(|| place.error("the target launches nothing"))
    }
}
