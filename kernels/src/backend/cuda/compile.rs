//! Builds a program with NVRTC.
//!
//! The first part of a [`Binary`] of this back end is its [`Listing`], and the second its cubin.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::nvrtc::{Nvrtc, Output};
use super::toolkit::Toolkit;
use super::{c_library, signature};
use crate::backend::nvidia::cubin;
use crate::model::device::Device;
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::measurement::LOCAL_BYTES;
use crate::model::options::USE_NVRTC;
use crate::model::program::{Binary, Built, Program};
use crate::model::signature::Signature;
use crate::source::stage::{NESTING, STAGING_FOLDER};

/// The options whose operand goes to the assembler.
const FOR_ASSEMBLER: [&str; 2] = ["-Xptxas", "--ptxas-options"];

/// What is kept of a build besides its machine code.
#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    /// The symbol of each kernel and variable, by the name that the user gave.
    pub symbols: BTreeMap<String, String>,
    pub ptx: String,
}

impl Listing {
    pub fn of(binary: &Binary) -> Option<Self> {
        postcard::from_bytes(&binary.0[0]).ok()
    }

    /// Whether nvcc or Triton has made a binary. Only they put something after the listing.
    pub fn is_followed_in(binary: &Binary) -> bool {
        postcard::take_from_bytes::<Self>(&binary.0[0]).is_ok_and(|(_, rest)| !rest.is_empty())
    }
}

/// The architecture to compile for. From Hopper on, the suffix `a` adds the card's own instructions.
pub(super) fn architecture(compute_capability: u32) -> String {
    format!("sm_{compute_capability}{}", if compute_capability >= 90 { "a" } else { "" })
}

pub(crate) struct Compiler {
    nvrtc: Nvrtc,
    /// The options that precede the user's in every build.
    options: Vec<String>,
    architecture: String,
}

impl Compiler {
    pub fn new(toolkit: &Toolkit, nvrtc: Nvrtc, device: &Device) -> Result<Self> {
        let staged = [Path::new(STAGING_FOLDER).join(NESTING), c_library::write()?];
        let folders = staged.iter().chain(&toolkit.include);
        let mut options = Vec::from_iter(folders.map(|folder| format!("-I{}", folder.display())));
        options.push("--ptxas-options=-v".into());
        // NVRTC's own cache would start the driver, and answer without the assembler's report.
        options.extend((nvrtc.version >= (12, 9)).then(|| "--no-cache".into()));
        Ok(Self { nvrtc, options, architecture: architecture(device.compute_capability) })
    }

    /// graphrun's options come first, so that none can become the operand of one of the user's.
    fn options_for(&self, program: &Program) -> Vec<String> {
        let mut options = self.options.clone();
        let mut words = program.options.iter().cloned();
        while let Some(word) = words.next() {
            let operand = FOR_ASSEMBLER.contains(&&*word).then(|| words.next()).flatten();
            // NVRTC always optimises fully, and refuses nvcc's way of asking for that.
            if !matches!(&*word, "-O2" | "-O3" | USE_NVRTC) {
                options.extend([word].into_iter().chain(operand));
            }
        }
        with_architecture(options, &self.architecture)
    }

    pub fn build(&self, program: &Program) -> Result<Built, DeviceError> {
        program
            .source
            .stage(Path::new(STAGING_FOLDER))
            .context("cannot write headers for the compiler")?;
        let text = program.text()? + &signature::templates();
        let mut output =
            self.nvrtc.compile(&text, &self.options_for(program), &names_of(program))?;
        output.log = c_library::without_redefinitions(&output.log);
        Ok(built(program, output)?)
    }
}

/// Adds the architecture to options that name none.
pub(super) fn with_architecture(mut options: Vec<String>, architecture: &str) -> Vec<String> {
    if !options
        .iter()
        .any(|word| ["-arch", "--gpu-arch", "-gencode"].iter().any(|start| word.starts_with(start)))
    {
        options.insert(0, format!("-arch={architecture}"));
    }
    options
}

/// The C++ expressions whose symbols a build needs: each kernel's signature, each kernel, and each variable.
pub(super) fn names_of(Program { entries, variables, .. }: &Program) -> Vec<String> {
    let questions = entries.iter().map(|entry| signature::question(entry));
    questions.chain(entries.iter().chain(variables).map(|name| format!("&{name}"))).collect()
}

pub(super) fn built(
    Program { entries, variables, .. }: &Program,
    Output { log, mut cubin, ptx, symbols }: Output,
) -> Result<Built, Fault> {
    let (log, report) = cubin::take_report(&log);
    if cubin.is_empty() {
        return Err(refusal(log));
    }
    let (answers, symbols) = symbols.split_at(entries.len());
    let describe = |((entry, answer), symbol): ((&String, &String), &String)| Signature {
        name: entry.clone(),
        parameters: signature::answer(answer),
        local_memory: cubin::resources(&report, symbol).get(LOCAL_BYTES).map_or(0, |n| *n as u64),
    };
    let kernels = entries.iter().zip(answers).zip(symbols).map(describe).collect();
    let symbols = entries.iter().chain(variables).cloned().zip(symbols.to_vec()).collect();
    let listing = postcard::to_stdvec(&Listing { symbols, ptx }).expect("a listing is plain data");
    cubin.extend(report.bytes());
    Ok(Built { binary: Binary([listing.into(), cubin.into()]), log, kernels })
}

fn refusal(log: String) -> Fault {
    if log.contains("uses too much shared data") {
        let cause =
            "it declares more than 48 KiB of shared memory, which only `shared_bytes` can give";
        return Fault::new(Status::Skipped, format!("{cause}\n{log}"));
    }
    let hint = match () {
        () if log.is_empty() => {
            "the options make NVRTC give no machine code; name an sm_ architecture"
        }
        () if log.contains("No such file or directory") => {
            "\nadd the header's folder to the target's `include`"
        }
        () if ["__nv_name_map", "graphrun_p"].iter().any(|name| log.contains(name)) => {
            "\ncheck that `entry` and each `symbol` name something in the source, and that a template's arguments fit"
        }
        () => "",
    };
    Fault::new(Status::Compile, log + hint)
}
