//! Finds the devices, without loading a driver if nothing that decides them has changed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use anyhow::{Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Facts, Note, Snapshot, Subject};
use graphrun_kernels::worker::{Launcher, Pool, Worker};
use graphrun_kernels::{
    Device, Language, driver_settings, driver_variable_prefixes, is_card_in_use,
    is_harmless_variable, power_settings,
};

use crate::input::refusal;
use crate::recipe::executor::Executor;
use crate::recipe::files::Files;
use crate::recipe::progress::Progress;

/// The name of the note that lists each language's devices.
const NOTES: [&str; Language::ALL.len()] = ["devices", "CUDA devices"];

/// Returns the variables that a program's command inherits, so that it finds the same drivers and
/// devices. Harmless variables are among them, and secrets never are.
pub fn driver_variables() -> impl Iterator<Item = (OsString, OsString)> {
    graphrun_kernels::driver_variables().map(|(name, value)| (name.into(), value))
}

/// Returns those of the [`driver_variables`] that count for a key, each with a digest of its value.
/// Call [`depend_on_machine`] too.
///
/// The path of a CUDA toolkit is harmless, but its release is not. So such a path counts through
/// the header that names the release.
pub fn keyed_driver_variables() -> &'static BTreeMap<String, Digest> {
    static KEYED: LazyLock<BTreeMap<String, Digest>> = LazyLock::new(|| {
        let keyed = |(name, value): (String, OsString)| match is_harmless_variable(&name) {
            true => Some((name, Digest::of_file(&Path::new(&value).join("include/cuda.h")).ok()?)),
            false => Some((name, Digest::of(value.as_encoded_bytes()))),
        };
        graphrun_kernels::driver_variables().filter_map(keyed).collect()
    });
    &KEYED
}

/// The workers of each language, where a run has used any.
pub type Pools = [Option<Arc<Pool>>; Language::ALL.len()];

/// The devices of a run. Each language's is chosen when a target first needs it.
pub struct Devices {
    launcher: Launcher,
    selector: Option<String>,
    workers: usize,
    /// The compute capability to compile CUDA for, in place of that of a card.
    pub architecture: Option<u32>,
    choices: [DeviceChoice; Language::ALL.len()],
}

struct DeviceChoice {
    /// The list of devices from an earlier run, if it still holds.
    remembered: Option<Note>,
    /// The workers of an earlier run, if their device is still the right one.
    standby: Option<Arc<Pool>>,
    chosen: OnceLock<Result<(Arc<Pool>, Note), String>>,
}

impl Devices {
    pub fn new(executor: &Executor, selector: Option<String>, snapshot: &Snapshot) -> Result<Self> {
        // Another executable, such as an older release, may describe devices in another way.
        let executable = Subject::Stat(std::env::current_exe()?);
        let choices = NOTES.map(|name| {
            // No file here tells whether another machine's driver has changed.
            let remembered = snapshot.note(name).cloned().filter(|note| {
                snapshot.facts.check(note.facts.iter().copied());
                let is_ours =
                    note.facts.iter().any(|&fact| snapshot.facts.get(fact).0 == executable);
                is_ours && snapshot.facts.hold(note.facts.iter().copied()) && !executor.is_remote()
            });
            DeviceChoice { remembered, standby: None, chosen: OnceLock::new() }
        });
        let selector = selector.filter(|selector| !selector.is_empty());
        Ok(Self {
            launcher: executor.launcher()?,
            selector,
            workers: executor.workers(),
            architecture: None,
            choices,
        })
    }

    /// Reuses the workers of an earlier run, unless this machine's drivers have changed since.
    pub fn resuming(mut self, pools: Pools) -> Self {
        for (choice, pool) in self.choices.iter_mut().zip(pools) {
            let listed = choice.remembered.as_ref().and_then(devices_in).unwrap_or_default();
            let listed = Vec::from_iter(listed.iter().map(Device::identity));
            choice.standby = pool
                .filter(|pool| self.launcher.remote || listed.contains(&pool.device().identity()));
        }
        self
    }

    /// Returns the chosen device's workers, and makes `files` depend on everything that decides
    /// which device is chosen.
    pub fn pool(&self, language: Language, files: &Files, progress: &Progress) -> Result<&Pool> {
        let chosen = self.choices[language as usize].chosen.get_or_init(|| {
            self.choose(language, files.facts(), progress).map_err(|error| format!("{error:#}"))
        });
        let (pool, note) = chosen.as_ref().map_err(refusal)?;
        files.depend_on(&note.facts);
        if let Some(card) = pool.device().card_id().filter(|_| !self.launcher.remote) {
            files.observe(Subject::Setting(card))?;
        }
        Ok(pool)
    }

    /// Returns each list of devices as a note, which saves the next run from asking the drivers. A
    /// list that has proved wrong gives an empty note, which takes the place of the remembered one.
    pub fn notes(&self) -> impl Iterator<Item = Note> {
        let chosen = self.choices.iter().filter_map(|choice| choice.chosen.get()?.as_ref().ok());
        chosen.filter(|_| !self.launcher.remote).map(|(pool, note)| {
            match pool.has_device_changed() {
                true => Note { name: note.name.clone(), facts: Vec::new(), answer: Vec::new() },
                false => note.clone(),
            }
        })
    }

    /// Whether a worker has found that a list from an earlier run no longer holds. The run is then
    /// worth repeating with a new list.
    pub fn are_outdated(&self) -> bool {
        let remembered = self.choices.iter().filter(|choice| choice.remembered.is_some());
        let mut chosen = remembered.filter_map(|choice| choice.chosen.get()?.as_ref().ok());
        chosen.any(|(pool, _)| pool.has_device_changed())
    }

    /// Returns the workers, so that a later run of this process can reuse them.
    pub fn standby(&self) -> Pools {
        self.choices.each_ref().map(|DeviceChoice { standby, chosen, .. }| {
            let chosen = chosen.get().and_then(|chosen| chosen.as_ref().ok());
            chosen.map(|(pool, _)| pool).or(standby.as_ref()).cloned()
        })
    }

    pub fn are_remote(&self) -> bool {
        self.launcher.remote
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.standby().iter().flatten().flat_map(|pool| pool.take_warnings()).collect()
    }

    fn choose(
        &self,
        language: Language,
        facts: &Facts,
        progress: &Progress,
    ) -> Result<(Arc<Pool>, Note)> {
        let (files, DeviceChoice { remembered, standby, .. }) =
            (Files::new(facts), &self.choices[language as usize]);
        let note =
            |answer| Note { name: NOTES[language as usize].into(), facts: files.seen(), answer };
        if let Some(capability) = self.architecture {
            ensure!(
                language.features().compiles_without_device,
                "--arch is for CUDA kernels, and this one is in {language}"
            );
            let device =
                Worker::start(&self.launcher)?.architecture(capability)?.devices.swap_remove(0);
            return Ok((Pool::new(self.launcher.clone(), None, device).into(), note(Vec::new())));
        }
        let is_unchanged = |pool: &&Arc<Pool>| {
            let now = || pool.device().card_id().and_then(|card| power_settings(&card));
            self.launcher.remote || now() == pool.device().power_settings
        };
        if let Some(pool) = standby.as_ref().filter(is_unchanged) {
            return Ok((Arc::clone(pool), remembered.clone().unwrap_or(note(Vec::new()))));
        }
        let remembered = remembered.as_ref().and_then(|note| Some((note, devices_in(note)?)));
        let (note, devices, worker) = match remembered {
            Some((note, devices)) => (note.clone(), devices, None),
            None => {
                let Launcher { command, remote, .. } = &self.launcher;
                match remote {
                    true => {
                        progress.note(format!("waiting for a worker from {}", command[0].display()))
                    }
                    false => depend_on_loader(&files, language)?,
                }
                let mut worker = Worker::start(&self.launcher)?;
                let inventory = worker.inventory(language)?;
                for library in inventory.libraries.into_iter().filter(|_| !remote) {
                    files.observe(Subject::Stat(library))?;
                }
                (note(masked_list(&inventory.devices)?), inventory.devices, Some(worker))
            }
        };
        let equals = self.equal_devices(devices)?;
        let pool =
            Pool::of_equals(self.workers, self.launcher.clone(), self.selector.clone(), equals);
        worker.into_iter().for_each(|worker| pool.adopt(worker));
        Ok((Arc::new(pool), note))
    }

    /// The chosen device, and then this machine's idle ones that equal it, unless its number was given.
    fn equal_devices(&self, mut all: Vec<Device>) -> Result<Vec<Device>> {
        let position = Device::select(&all, self.selector.as_deref())?;
        let mut chosen = all.remove(position);
        if self.launcher.remote {
            return Ok(vec![chosen]);
        }
        let is_by_number = |word: &str| word.trim().parse() == Ok(position);
        let is_single = self.selector.iter().any(|selector| selector.split(',').any(is_by_number));
        all.retain(|other| !is_single && other.identity() == chosen.identity());
        // A list from an earlier run may have other settings than the cards have now.
        for device in all.iter_mut().chain([&mut chosen]) {
            device.power_settings = device.card_id().and_then(|card| power_settings(&card));
        }
        all.retain(|other| {
            other.power_settings == chosen.power_settings
                && !other.card_id().is_some_and(|card| is_card_in_use(&card))
        });
        Ok([chosen].into_iter().chain(all).collect())
    }
}

/// Lists devices for a note, without the values of any variables.
fn masked_list(devices: &[Device]) -> Result<Vec<u8>> {
    let mut devices = devices.to_vec();
    devices.iter_mut().for_each(|device| device.driver_settings = device.masked_settings());
    Ok(serde_json::to_vec(&devices)?)
}

/// Reads the devices of a note, and takes the variables' values from this process. Returns `None`
/// if those are not the values that the note was made with.
fn devices_in(note: &Note) -> Option<Vec<Device>> {
    let unmask = |mut device: Device| {
        let masked =
            std::mem::replace(&mut device.driver_settings, driver_settings(&device.platform));
        (device.masked_settings() == masked).then_some(device)
    };
    serde_json::from_slice::<Vec<Device>>(&note.answer).ok()?.into_iter().map(unmask).collect()
}

/// Depends on the machine's hardware, and on the variables that drivers read.
pub fn depend_on_machine(files: &Files) -> Result<()> {
    for prefix in driver_variable_prefixes() {
        files.observe(Subject::Variables(prefix.into()))?;
    }
    // New hardware and a new kernel module for a driver both need a reboot, which changes this id.
    files.observe(Subject::File("/proc/sys/kernel/random/boot_id".into()))?;
    Ok(())
}

/// Depends on which of NVIDIA's cards and MIG devices this process may open. Slurm and containers
/// change that from one job to the next, and number the first card that is left 0.
fn depend_on_card_access(files: &Files) -> Result<()> {
    const MOST_CARDS: u32 = 32;
    if files.observe(Subject::Entry("/dev/nvidiactl".into()))?.is_none() {
        return Ok(());
    }
    let cards = (0..MOST_CARDS).map(|number| PathBuf::from(format!("/dev/nvidia{number}")));
    let folder = Path::new("/dev/nvidia-caps");
    let parts = files.names_in(folder).ok().flatten().unwrap_or_default();
    for path in cards.chain(parts.iter().map(|name| folder.join(name))) {
        // A file that cannot even be looked at is no device of ours.
        let _ = files.observe(Subject::Entry(path));
    }
    Ok(())
}

/// Depends on whatever decides which drivers and compilers are found.
fn depend_on_loader(files: &Files, language: Language) -> Result<()> {
    depend_on_machine(files)?;
    depend_on_card_access(files)?;
    files.observe(Subject::Stat("/etc/ld.so.cache".into()))?;
    files.observe(Subject::Stat(std::env::current_exe()?))?;
    if language.features().compiles_without_device {
        return ["PATH", "VIRTUAL_ENV", "CONDA_PREFIX"]
            .iter()
            .try_for_each(|name| files.variable(name).map(drop));
    }
    let named = ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH", "OCL_ICD_FILENAMES", "OPENCL_DYLIB_PATH"]
        .map(std::env::var);
    let named = named.iter().flatten().flat_map(|list| list.split([':', ';']));
    let named = named.filter(|path| !path.is_empty());
    for path in named.chain(["/etc/OpenCL/vendors"]).map(Path::new) {
        let inside = files.names_in(path)?.unwrap_or_default();
        for file in inside.iter().map(|name| path.join(name)).chain([PathBuf::from(path)]) {
            files.observe(Subject::Stat(file))?;
        }
    }
    Ok(())
}
