//! Finds the devices, without loading a driver if nothing that decides them has changed.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use graphrun_graph::{Facts, Note, Snapshot, Subject};
use graphrun_kernels::Device;
use graphrun_kernels::worker::{Launcher, Pool, Worker};

use crate::error::refusal;
use crate::files::Files;

const NOTE: &str = "devices";
/// The beginnings of the variables that loaders and drivers read.
const VARIABLES: [&str; 13] = [
    "OCL_",
    "OPENCL_",
    "OCLGRIND_",
    "POCL_",
    "CUDA_",
    "NVIDIA_",
    "ROCR_",
    "HIP_",
    "GPU_",
    "AMD_",
    "RUSTICL_",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
];

/// Those of our variables that loaders and drivers read, for a program that must find what we found.
pub fn driver_variables() -> impl Iterator<Item = (std::ffi::OsString, std::ffi::OsString)> {
    let is_read = |name: &str| VARIABLES.iter().any(|start| name.starts_with(start));
    std::env::vars_os().filter(move |(name, _)| name.to_str().is_some_and(is_read))
}

/// Starts workers on this machine.
pub fn local_launcher() -> Result<Launcher> {
    let program = std::env::current_exe().context("cannot find graphrun's own executable")?;
    Ok(Launcher {
        command: vec![program.into(), "worker".into()],
        variables: Vec::new(),
        remote: false,
    })
}

/// The device of a run, which is chosen when a target first needs it.
pub struct Devices {
    launcher: Launcher,
    selector: Option<String>,
    remembered: Option<Note>,
    chosen: OnceLock<Result<(Pool, Note), String>>,
}

impl Devices {
    pub fn new(launcher: Launcher, selector: Option<String>, snapshot: &mut Snapshot) -> Self {
        let remembered = snapshot.note(NOTE).cloned().filter(|note| {
            snapshot.facts.check(note.facts.iter().copied());
            snapshot.facts.hold(&note.facts)
        });
        let selector = selector.filter(|selector| !selector.is_empty());
        Self { launcher, selector, remembered, chosen: OnceLock::new() }
    }

    /// The chosen device's workers. `files` then depends on all that decides the choice.
    pub fn pool(&self, files: &Files) -> Result<&Pool> {
        let chosen = self
            .chosen
            .get_or_init(|| self.choose(files.facts()).map_err(|error| format!("{error:#}")));
        let (pool, note) = chosen.as_ref().map_err(refusal)?;
        files.depend_on(&note.facts);
        Ok(pool)
    }

    /// What the next run should remember.
    pub fn note(&self) -> Option<Note> {
        Some(self.chosen.get()?.as_ref().ok()?.1.clone())
    }

    fn choose(&self, facts: &Facts) -> Result<(Pool, Note)> {
        let (note, worker) = match &self.remembered {
            Some(note) => (note.clone(), None),
            None => {
                let files = Files::new(facts);
                watch_loader(&files)?;
                let mut worker = Worker::start(&self.launcher)?;
                let inventory = worker.inventory()?;
                for library in inventory.libraries {
                    files.watch(Subject::Stat(library))?;
                }
                (
                    Note {
                        name: NOTE.into(),
                        facts: files.seen(),
                        answer: serde_json::to_string(&inventory.devices)?,
                    },
                    Some(worker),
                )
            }
        };
        let mut devices: Vec<Device> = serde_json::from_str(&note.answer)?;
        let device = devices.swap_remove(Device::select(&devices, self.selector.as_deref())?);
        let pool = Pool::new(self.launcher.clone(), self.selector.clone(), device);
        worker.into_iter().for_each(|worker| pool.adopt(worker));
        Ok((pool, note))
    }
}

/// Depends on whatever tells the OpenCL loader which drivers there are.
fn watch_loader(files: &Files) -> Result<()> {
    for prefix in VARIABLES {
        files.watch(Subject::Variables(prefix.into()))?;
    }
    // New hardware, and a driver's kernel module, take a restart.
    files.watch(Subject::File("/proc/sys/kernel/random/boot_id".into()))?;
    files.watch(Subject::Stat("/etc/ld.so.cache".into()))?;
    files.watch(Subject::Stat(std::env::current_exe()?))?;
    let named = ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH", "OCL_ICD_FILENAMES", "OPENCL_DYLIB_PATH"]
        .map(std::env::var);
    let named = named
        .iter()
        .flatten()
        .flat_map(|list| list.split([':', ';']))
        .filter(|path| !path.is_empty());
    for path in named.chain(["/etc/OpenCL/vendors"]).map(Path::new) {
        let inside = files.names_in(path)?.unwrap_or_default();
        for file in inside.iter().map(|name| path.join(name)).chain([PathBuf::from(path)]) {
            files.watch(Subject::Stat(file))?;
        }
    }
    Ok(())
}
