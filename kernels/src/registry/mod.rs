//! Kernels by name, for an application: from memory, the store, a pack, or else from source.

mod disk;
mod index;
mod options;
mod pack;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use graphrun_cache::Store;
use graphrun_graph::{recall, remember};
use opencl3::context::Context;
use opencl3::device::Device as ClDevice;
use opencl3::kernel::Kernel;
use opencl3::program::Program as ClProgram;
use parking_lot::Mutex;

pub(crate) use disk::Disk;
pub use index::{Index, Offer};
pub use options::BuildOptions;
pub use pack::{Pack, Packs};

use crate::driver::{self, Compiler};
use crate::{
    Compilation, Compiled, Device, Program, Source, SourceFiles, WithLibrary, build_node,
    reads_files,
};

/// A context for the device that the `graphrun` command would use: the one that `GRAPHRUN_DEVICE`
/// selects, else the first GPU, else the first device.
pub fn default_context() -> Result<Context> {
    let (devices, handles): (Vec<_>, Vec<_>) = driver::devices().into_iter().unzip();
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

    /// Uses the programs in a file that `graphrun pack` wrote. One that is missing, damaged or for
    /// another device or driver costs only a warning.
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
        let device = driver::describe(&handle, Default::default())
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
/// A program is known by its text, every header that it includes, its options, the device and the
/// driver, so a stale binary is never used. Threads may share a registry; they build in turn.
/// Dropping it uploads its builds to the shared cache, if there is one.
pub struct Registry {
    context: Arc<Context>,
    handle: ClDevice,
    device: Device,
    index: Index,
    packs: Packs,
    store: Store,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    programs: HashMap<(PathBuf, BuildOptions), ClProgram>,
    compilations: usize,
    warnings: Vec<String>,
}

impl Registry {
    /// One that has only the bundled library.
    pub fn builder() -> RegistryBuilder {
        RegistryBuilder::default()
    }

    /// The context that its kernels belong to.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The names of its kernels, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.index.all().map(|(name, _)| name)
    }

    /// A new kernel object. Its program's files are read at the first call with these options.
    ///
    /// # Errors
    /// If no file or several offer the name, or the program does not compile: the error then has
    /// the compiler's log.
    pub fn kernel(&self, name: &str, options: &BuildOptions) -> Result<Kernel> {
        let offer = self.index.find(name)?;
        let offer =
            offer.with_context(|| format!("no folder of the registry has a kernel `{name}`"))?;
        let (mut state, key) = (self.state.lock(), (offer.file.clone(), options.clone()));
        if !state.programs.contains_key(&key) {
            let loaded = self
                .program(offer, options)
                .and_then(|program| self.load(&program, &mut state))
                .with_context(|| format!("cannot build {}", offer.file.display()))?;
            state.programs.insert(key.clone(), loaded);
        }
        Kernel::create(&state.programs[&key], name).with_context(|| {
            format!("with these options, {} has no kernel `{name}`", offer.file.display())
        })
    }

    /// How many programs it has had to compile from source.
    pub fn compilations(&self) -> usize {
        self.state.lock().compilations
    }

    /// The trouble that it has worked around since the last call, such as a damaged pack. It prints
    /// nothing itself.
    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings = std::mem::take(&mut self.state.lock().warnings);
        warnings.extend(self.store.take_warnings());
        warnings
    }

    fn compiler(&self) -> Compiler<'_> {
        Compiler { context: &self.context, handle: self.handle, device: &self.device }
    }

    fn program(&self, offer: &Offer, options: &BuildOptions) -> Result<Program> {
        let BuildOptions { defines, flags } = options.clone();
        for flag in &flags {
            ensure!(
                !reads_files(flag),
                "with `{flag}`, a header's edit would go unnoticed; give the registry the folder, and #include the file"
            );
        }
        let in_flags =
            flags.iter().filter_map(|flag| Some(flag.split_once('=')?.1.replace('\\', "")));
        let values: Vec<_> =
            defines.iter().map(|(_, value)| value.clone()).chain(in_flags).collect();
        let mut include = self.index.include(offer);
        include.push(disk::WORKING_DIRECTORY.into());
        let source = Source::gather(&offer.file, &include, &values, &WithLibrary(Some(&Disk)))?;
        Ok(Program { source: Arc::new(source), options: flags, defines })
    }

    fn load(&self, program: &Program, state: &mut State) -> Result<ClProgram> {
        let node = build_node("", program, &self.device);
        // Without a claim, as on a full disk, the worst is that two processes compile the same.
        let _claim = self.store.claim(node.digest());
        let stored = recall(&self.store, node.digest())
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
            .and_then(|stored| remember(&self.store, &node, &Compilation(Ok(stored))));
        state.warnings.extend(kept.err().map(|error| format!("{error:#}")));
        Ok(compiled)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.store.finish();
    }
}

/// Drivers split their options at every space, even between quotes.
fn staging_folder() -> Result<tempfile::TempDir> {
    let usual = std::env::temp_dir();
    let has_space = usual.to_string_lossy().contains(char::is_whitespace);
    let parent = if has_space { Path::new("/tmp") } else { &usual };
    tempfile::tempdir_in(parent).context("cannot write headers for the compiler")
}
