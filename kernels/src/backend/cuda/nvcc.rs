//! Says how nvcc is to compile a program, and reads what it has made. Unlike NVRTC, it takes host code
//! and the host's headers. The caller runs it, since only a trace of that run shows all that it reads.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::compile::{architecture, built, names_of, with_architecture};
use super::nvrtc::Output;
use super::{signature, toolkit};
use crate::model::device::Device;
use crate::model::fault::{Fault, Status};
use crate::model::language::Language;
use crate::model::options::{USE_NVCC, USE_NVRTC};
use crate::model::program::{Built, Program};
use crate::source::files::tidy_path;
use crate::source::stage::{NESTING, STAGING_FOLDER};

const MAIN: &str = "program.cu";
/// The start of the names of the variables that point to what the host must find in the cubin.
const POINTER: &str = "graphrun_pointer_";

/// One run of nvcc, in a folder of its own.
pub struct NvccRun {
    /// The files to put in the folder, and the folders that must exist even if they are empty.
    pub files: Vec<(String, Vec<u8>)>,
    /// See [`Self::files`].
    pub folders: Vec<String>,
    /// The words that follow nvcc's own name.
    pub arguments: Vec<String>,
}

impl NvccRun {
    /// The files that a run writes: the machine code and the PTX.
    pub const OUTPUTS: [&str; 2] = ["program.cubin", "program.ptx"];

    /// The environment variables that nvcc takes options from.
    pub const VARIABLES: [&str; 3] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"];

    /// The files that may be nvcc, the likeliest first.
    pub fn candidates() -> impl Iterator<Item = PathBuf> {
        toolkit::library_folders_everywhere()
            .filter_map(|folder| Some(folder.parent()?.join("bin/nvcc")))
    }

    /// Whether NVRTC has refused a program for something that nvcc takes.
    pub fn could_mend(program: &Program, fault: &Fault) -> bool {
        let is_free = program.language == Language::Cuda
            && !program.options.iter().any(|word| word == USE_NVRTC);
        is_free
            && fault.status == Status::Compile
            && ["open source file", "in JIT mode", "unrecognized option"]
                .iter()
                .any(|words| fault.log.contains(words))
    }

    /// Plans the compilation of a program's device code.
    pub fn new(program: &Program, device: &Device) -> Result<Self, Fault> {
        // nvcc tells no symbols, so the PTX of these pointers does. They also instantiate templates.
        let mut text = program.text()? + "\n" + &signature::templates();
        for (number, name) in names_of(program).iter().enumerate() {
            let address = name.trim_start_matches('&');
            let _ = writeln!(
                text,
                "extern \"C\" {{ __device__ void *{POINTER}{number} = (void *)&{address}; }}"
            );
        }
        let staged = |path: &Path| format!("{STAGING_FOLDER}/{}", tidy_path(path).display());
        let headers = Vec::from_iter(program.source.staged_files());
        let folders = headers
            .iter()
            .flat_map(|(path, _)| path.ancestors().skip(1))
            .chain([Path::new(NESTING)])
            .map(staged)
            .collect();
        let headers = headers.iter().map(|(path, text)| (staged(path), text.to_vec()));
        let own = [
            "-cubin",
            "--keep",
            "--ptxas-options=-v",
            &format!("-I{STAGING_FOLDER}/{NESTING}"),
            MAIN,
        ]
        .map(String::from);
        let users = program.options.iter().filter(|word| *word != USE_NVCC);
        // nvcc would take a comma for the start of another define.
        let users =
            users.map(
                |word| if word.starts_with("-D") { word.replace(',', r"\,") } else { word.clone() },
            );
        let arguments = with_architecture(
            own.into_iter().chain(users).collect(),
            &architecture(device.compute_capability),
        );
        Ok(Self {
            files: headers.chain([(MAIN.into(), text.into())]).collect(),
            folders,
            arguments,
        })
    }

    /// Turns a run's messages, and its [`Self::OUTPUTS`] if it has succeeded, into a build.
    pub fn read(
        program: &Program,
        log: String,
        outputs: Option<[Vec<u8>; 2]>,
    ) -> Result<Built, Fault> {
        static POINTERS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(&format!(r" {POINTER}(\d+) = (?:generic\()?([\w$]+)"))
                .expect("the pattern is valid")
        });
        let [cubin, ptx] = outputs.unwrap_or_default();
        let (ptx, mut symbols) = (
            String::from_utf8_lossy(&ptx).into_owned(),
            vec![String::new(); names_of(program).len()],
        );
        for (_, [number, symbol]) in POINTERS.captures_iter(&ptx).map(|found| found.extract()) {
            number
                .parse()
                .ok()
                .and_then(|at: usize| symbols.get_mut(at))
                .into_iter()
                .for_each(|slot| *slot = symbol.into());
        }
        let mut built = built(program, Output { log, cubin, ptx, symbols })?;
        built.binary.0[0].extend(b"nvcc");
        Ok(built)
    }
}
