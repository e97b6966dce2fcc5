//! Finds NVRTC and CUDA's headers: in a toolkit, a conda environment or NVIDIA's Python wheels.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail};
use graphrun_cache::Digest;

use super::nvrtc::Nvrtc;

/// CUDA 13 no longer compiles for the cards before Turing.
const OLDEST_CARD_OF_CUDA_13: u32 = 75;

/// The headers that hold the versions of all the others.
const VERSION_HEADERS: [&str; 4] =
    ["cuda_runtime_api.h", "cuda/std/__cccl/version.h", "cub/version.cuh", "crt/host_config.h"];

pub(crate) struct Toolkit {
    /// The file of NVRTC's library.
    pub nvrtc: PathBuf,
    /// The folders of CUDA's headers, of which there may be none.
    pub include: Vec<PathBuf>,
}

impl Toolkit {
    /// Finds the first NVRTC that compiles for a card, and whose code a driver for this major
    /// version of CUDA can load.
    pub fn find(driver_major: u32, compute_capability: u32) -> Result<(Self, Nvrtc)> {
        let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let folders = library_folders_everywhere().chain(env::split_paths(&search_path));
        let files = folders.flat_map(|folder| {
            (12..=driver_major).rev().map(move |major| folder.join(format!("libnvrtc.so.{major}")))
        });
        let (mut seen, mut passed_over) = (HashSet::new(), String::new());
        for file in files.filter(|file| file.is_file() && seen.insert(file.canonicalize().ok())) {
            let toolkit = Self { include: header_folders(&file), nvrtc: file };
            let reason = match Nvrtc::open(&toolkit.nvrtc) {
                Ok(nvrtc) if nvrtc.supports(compute_capability) => return Ok((toolkit, nvrtc)),
                Ok(_) => {
                    format!("{} does not know sm_{compute_capability}", toolkit.nvrtc.display())
                }
                Err(error) => format!("{error:#}"),
            };
            passed_over += &format!("\n{reason}");
        }
        let suffix = match driver_major <= 12 || compute_capability < OLDEST_CARD_OF_CUDA_13 {
            true => "-cu12",
            false => "==13.*",
        };
        bail!(
            "CUDA kernels need the compiler NVRTC, version 12 to {driver_major}, and none was found \
             for this card (sm_{compute_capability}). Set CUDA_HOME to a CUDA toolkit, or install \
             NVIDIA's wheels in the active Python environment:\n  pip install \
             'nvidia-cuda-nvrtc{suffix}' 'nvidia-cuda-runtime{suffix}' 'nvidia-cuda-cccl{suffix}' \
             --upgrade{passed_over}"
        )
    }

    /// The files that change whenever the headers do.
    pub fn version_files(&self) -> Vec<PathBuf> {
        self.include
            .iter()
            .flat_map(|folder| VERSION_HEADERS.map(|name| folder.join(name)))
            .collect()
    }

    pub fn headers_digest(&self) -> Digest {
        let files = self.version_files().into_iter().filter_map(|file| Digest::of_file(&file).ok());
        Digest::of_value(&Vec::from_iter(files))
    }
}

pub(super) fn library_folders_everywhere() -> impl Iterator<Item = PathBuf> {
    roots().flat_map(library_folders)
}

/// The folders that a toolkit or an environment may be installed in, the likeliest first.
fn roots() -> impl Iterator<Item = PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].map(env::var_os);
    let own = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let programs =
        Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()).chain(own));
    let above = programs.into_iter().filter_map(|folder| Some(folder.parent()?.to_owned()));
    let usual = ["/usr/local/cuda", "/opt/cuda", "/usr"].map(PathBuf::from);
    let all = named.into_iter().flatten().map(PathBuf::from).chain(above).chain(usual);
    all.filter(|root| root.is_absolute())
}

fn library_folders(root: PathBuf) -> Vec<PathBuf> {
    let system = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let mut folders = Vec::from(["lib64", "lib", &system].map(|name| root.join(name)));
    for python in children(&root.join("lib"), "python3") {
        for packages in ["site-packages", "dist-packages"] {
            let wheels = children(&python.join(packages).join("nvidia"), "cu");
            folders.extend(wheels.iter().map(|wheel| wheel.join("lib")));
        }
    }
    folders
}

fn header_folders(nvrtc: &Path) -> Vec<PathBuf> {
    let root = nvrtc.ancestors().nth(2).unwrap_or(nvrtc);
    let homes = match root.file_name().and_then(|name| name.to_str()) {
        // Before CUDA 13, each wheel has a folder of its own.
        Some("cuda_nvrtc") => children(root.parent().unwrap_or(root), "cuda_"),
        // Debian's libraries lie one folder deeper.
        Some("lib") => vec![root.with_file_name("")],
        _ => [children(&root.join("targets"), ""), vec![root.into()]].concat(),
    };
    let folders = homes.iter().flat_map(|home| [home.join("include"), home.join("include/cccl")]);
    folders
        .filter(|folder| VERSION_HEADERS.iter().any(|name| folder.join(name).is_file()))
        .collect()
}

fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths = Vec::from_iter(wanted.map(|entry| entry.path()));
    paths.sort();
    paths
}
