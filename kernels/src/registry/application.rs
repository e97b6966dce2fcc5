//! The registry that an application uses. It takes a program from memory, the store or a pack, and
//! compiles it only if none of those has it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use graphrun_cache::Store;
use graphrun_graph::{recall, remember};
use opencl3::context::Context;
use opencl3::device::Device as ClDevice;
use opencl3::kernel::Kernel;
use opencl3::program::Program as ClProgram;
use parking_lot::Mutex;

use super::first_release::{inherited_identity, note_recompiled};
use super::index::{Definition, Index};
use super::options::BuildOptions;
use super::pack::{Pack, Packs};
use super::stored::{Compilation, Compiled, build_node};
use crate::backend::opencl::compile::Compiler;
use crate::backend::opencl::devices;
use crate::model::device::Device;
use crate::model::program::Program;
use crate::source::bundled::WithBundled;
use crate::source::disk::Disk;
use crate::source::files::SourceFiles;

/// A context for the device that the `graphrun` command would use: the one that `GRAPHRUN_DEVICE`
/// selects, else the first GPU, else the first device.
pub fn default_context() -> Result<Context> {
    let (devices, handles): (Vec<_>, Vec<_>) = devices::list().into_iter().unzip();
    let selector = std::env::var("GRAPHRUN_DEVICE").ok().filter(|selector| !selector.is_empty());
    let chosen = Device::select(&devices, selector.as_deref())?;
    Context::from_device(&handles[chosen])
        .with_context(|| format!("cannot open {}", devices[chosen].name))
}

/// Says where a [`Registry`] finds its kernels.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RegistryBuilder {
    folders: Vec<PathBuf>,
    packs: Vec<PathBuf>,
    store: Option<PathBuf>,
}

impl RegistryBuilder {
    /// Offers the kernels of every `.cl` file in and below a folder, and searches it for headers.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push(folder.into());
        self
    }

    /// Uses the programs in a file that `graphrun pack` wrote. A pack that is missing, damaged, or
    /// built for another device or driver only causes a warning.
    pub fn pack(mut self, file: impl Into<PathBuf>) -> Self {
        self.packs.push(file.into());
        self
    }

    /// Keeps binaries in this folder. By default they are where the `graphrun` command keeps them,
    /// as `GRAPHRUN_CACHE` and `GRAPHRUN_SHARED_CACHE` say.
    pub fn store(mut self, folder: impl Into<PathBuf>) -> Self {
        self.store = Some(folder.into());
        self
    }

    /// Reads the folders and the packs. Nothing is compiled yet.
    ///
    /// # Errors
    /// If the context has more than one device, or a folder or the store cannot be read.
    pub fn open(self, context: impl Into<Arc<Context>>) -> Result<Registry> {
        let context: Arc<Context> = context.into();
        let &[id] = context.devices() else {
            bail!("a registry needs a context with one device; make a context for each");
        };
        let handle = ClDevice::new(id);
        let device = devices::describe(&handle, Default::default())
            .context("cannot ask the device what it is")?;
        let mut index = Index::bundled();
        for folder in &self.folders {
            index.add(folder, &Disk::files_under(folder, usize::MAX)?, &Disk)?;
        }
        let store =
            self.store.map_or_else(|| Store::from_env(false), |folder| Store::open(&folder))?;
        let paths = self.packs.iter().map(PathBuf::as_path);
        let (packs, warnings) = Packs::open(paths, |path| Disk.read(path), &device);
        let state = Mutex::new(State { warnings, ..State::default() });
        Ok(Registry { context, handle, device, index, packs, store, state })
    }
}

/// Gives kernels by name, and compiles a program only if no process has done so before.
///
/// A program is identified by its text, every header that it includes, its options, the device and
/// the driver, so a stale binary is never used. Threads may share a registry, and their builds then
/// run one at a time. Dropping the registry uploads its builds to the shared cache, if there is
/// one.
pub struct Registry {
    pub(super) context: Arc<Context>,
    handle: ClDevice,
    pub(super) device: Device,
    index: Index,
    packs: Packs,
    store: Store,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The file that defines each kernel that has been asked for.
    definitions: HashMap<(String, BuildOptions), Definition>,
    programs: HashMap<(PathBuf, BuildOptions), (Program, ClProgram)>,
    compilations: usize,
    warnings: Vec<String>,
}

impl Registry {
    /// Starts describing a registry. Until folders are added, it has only the bundled kernels.
    pub fn builder() -> RegistryBuilder {
        RegistryBuilder::default()
    }

    /// The context that the registry's kernels belong to.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The names of the registry's kernels, in alphabetical order. Names that macros build are not
    /// among them, but [`Registry::kernel`] finds those too.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.index.all().map(|(name, _)| name)
    }

    /// Creates a kernel object. The program's files are read only the first time that it is asked
    /// for with these options.
    ///
    /// # Errors
    /// If no file or several define the name, or the program does not compile: the error then has
    /// the compiler's log.
    pub fn kernel(&self, name: &str, options: &BuildOptions) -> Result<Kernel> {
        let (mut state, wanted) = (self.state.lock(), (name.to_owned(), options.clone()));
        if !state.definitions.contains_key(&wanted) {
            let found = self
                .index
                .resolve(name, &self.device, &|definition| self.program(definition, options))?;
            let found = found.with_context(|| {
                let hint = self.index.hint_at_macros();
                format!("no folder of the registry has a kernel `{name}`{hint}")
            })?;
            state.definitions.insert(wanted.clone(), found.clone());
        }
        let definition = state.definitions[&wanted].clone();
        let (file, key) = (definition.file.display(), (definition.file.clone(), options.clone()));
        if !state.programs.contains_key(&key) {
            let loaded = self
                .program(&definition, options)
                .and_then(|program| Ok((self.build(&program, &mut state)?, program)));
            let (loaded, program) = loaded.with_context(|| format!("cannot build {file}"))?;
            state.programs.insert(key.clone(), (program, loaded));
        }
        let (program, loaded) = &state.programs[&key];
        Kernel::create(loaded, name).with_context(|| {
            let hidden = program.why_kernel_is_hidden(name, &self.device);
            hidden.unwrap_or_else(|| format!("with these options, {file} has no kernel `{name}`"))
        })
    }

    /// The bytes of a pack with the programs of all kernels that have been asked for so far. Write
    /// them to a file, and give that to [`RegistryBuilder::pack`] on a machine with the same device
    /// and driver.
    ///
    /// # Errors
    /// If the store cannot keep a program.
    pub fn to_pack(&self) -> Result<Vec<u8>> {
        let mut pack = Pack::new(&self.device);
        for (program, _) in self.state.lock().programs.values() {
            let node = build_node("", program, &self.device);
            self.packs.unpack(&self.store, &node, program)?;
            pack.add(&self.store, node.digest())?;
        }
        Ok(pack.encode())
    }

    /// How many programs the registry has had to compile from source.
    pub fn compilations(&self) -> usize {
        self.state.lock().compilations
    }

    /// Returns the problems that the registry has worked around since the last call, such as a
    /// damaged pack. The registry prints nothing itself.
    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings = std::mem::take(&mut self.state.lock().warnings);
        warnings.extend(self.store.take_warnings());
        warnings
    }

    /// Creates a kernel of a program that is not among the registry's files.
    pub(super) fn kernel_of(&self, program: &Program, name: &str) -> Result<Kernel> {
        Kernel::create(&self.built(program)?, name)
            .with_context(|| format!("the program has no kernel `{name}`"))
    }

    pub(super) fn built(&self, program: &Program) -> Result<ClProgram> {
        self.build(program, &mut self.state.lock())
    }

    fn compiler(&self) -> Compiler<'_> {
        Compiler { context: &self.context, handle: self.handle, device: &self.device }
    }

    fn program(&self, definition: &Definition, options: &BuildOptions) -> Result<Program> {
        options.program(&self.index, definition, &self.device, &WithBundled(Some(&Disk)))
    }

    fn build(&self, program: &Program, state: &mut State) -> Result<ClProgram> {
        let node = build_node("", program, &self.device);
        // If the claim fails, as on a full disk, the worst outcome is that two processes compile
        // the same program.
        let _claim = self.store.claim(node.digest());
        let is_trusted =
            inherited_identity(&self.store, (node.digest(), program), &self.device).is_some();
        let stored = recall(&self.store, node.digest())
            .filter(|_| is_trusted)
            .and_then(|Compilation(compiled)| compiled.ok()?.load(&self.store));
        for binary in stored.iter().chain(self.packs.find(program).map(|built| &built.binary)) {
            if let Some(program) = self.compiler().load(binary) {
                return Ok(program);
            }
            let file = &program.source.files()[0].0;
            state.warnings.push(format!("the driver refuses a binary of {file}"));
        }
        state.compilations += 1;
        let (compiled, built) = self.compiler().build(program, staging_folder()?.path())?;
        let kept = Compiled::new(&self.store, program, built)
            .and_then(|stored| remember(&self.store, &node, &Compilation(Ok(stored))))
            .and_then(|()| note_recompiled(&self.store, node.digest()));
        state.warnings.extend(kept.err().map(|error| format!("{error:#}")));
        Ok(compiled)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.store.finish();
    }
}

/// A temporary folder for headers, with no space in its path. Drivers split their options at every
/// space, even between quotes.
fn staging_folder() -> Result<tempfile::TempDir> {
    let usual = std::env::temp_dir();
    let has_space = usual.to_string_lossy().contains(char::is_whitespace);
    let parent = if has_space { Path::new("/tmp") } else { &usual };
    tempfile::tempdir_in(parent).context("cannot write headers for the compiler")
}
