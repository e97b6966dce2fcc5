//! Builds programs from source and from binaries.

use std::path::Path;

use anyhow::{Context, anyhow};
use opencl3::context::Context as ClContext;
use opencl3::device::Device as ClDevice;
use opencl3::error_codes::{CL_BUILD_PROGRAM_FAILURE, CL_INVALID_BUILD_OPTIONS, ClError};
use opencl3::kernel::{
    CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_LOCAL, CL_KERNEL_ARG_ADDRESS_PRIVATE,
    CL_KERNEL_ARG_TYPE_CONST, Kernel, create_program_kernels,
};
use opencl3::program::Program as ClProgram;

use super::{driver_trouble, nvidia, pocl};
use crate::program::{Parameter, Passing};
use crate::source::NESTING;
use crate::{Binary, Built, Device, Fault, Program, Signature, Status, Trouble};

/// What PoCL says of every failed build, and NVIDIA of every kernel.
const BOILERPLATE: [&str; 2] = ["failed to build the program", "so overriding noinline attribute"];

/// A context and its one device.
pub(crate) struct Compiler<'a> {
    pub context: &'a ClContext,
    pub handle: ClDevice,
    pub device: &'a Device,
}

impl Compiler<'_> {
    /// Compiles. `stage` is a folder for headers, which is emptied; its path must have no space.
    pub fn build(&self, program: &Program, stage: &Path) -> Result<(ClProgram, Built), Trouble> {
        let mut options = program.options.join(" ") + " -cl-kernel-arg-info";
        if !program.source.staged.is_empty() {
            program.source.stage(stage).context("cannot write headers for the compiler")?;
            options += &format!(" -I {}", stage.join(NESTING).display());
        }
        let text = program.text();
        if text.contains('\0') || options.contains('\0') {
            return Err(Fault::new(
                Status::Compile,
                "the source or an option holds a NUL character",
            )
            .into());
        }
        let machine_code = nvidia::Harvest::begin(self.device);
        let shortcut = pocl::Shortcut::begin(self.device);
        let mut built = ClProgram::create_from_source(self.context, &text)
            .map_err(driver_trouble("take a source"))?;
        let result = built.build(&[self.handle.id()], &options);
        let mut log = tidy_log(&built.get_build_log(self.handle.id()).unwrap_or_default());
        if self.device.is_simulator() {
            log = program.relocate(&log);
        }
        result.map_err(|error| blame(error, log.clone(), &options))?;

        let kernels = match built.get_num_kernels() {
            Ok(0) => Vec::new(),
            _ => create_program_kernels(&built)
                .map_err(driver_trouble("list a program's kernels"))?,
        };
        let kernels =
            kernels.iter().map(|kernel| self.signature(kernel)).collect::<Result<Vec<_>, _>>();
        let kernels = kernels.map_err(driver_trouble("describe a kernel"))?;
        let native = machine_code.and_then(|harvest| harvest.finish(&kernels)).unwrap_or_default();
        let official = match shortcut {
            Some(shortcut) => shortcut.export(&kernels, || export(&built)),
            None => export(&built),
        }?;
        Ok((built, Built { binary: Binary { official, native }, log, kernels }))
    }

    /// The program in a binary, unless the driver refuses it.
    pub fn load(&self, binary: &Binary) -> Option<ClProgram> {
        let mut forms =
            [&binary.native, &binary.official].into_iter().filter(|code| !code.is_empty());
        forms.find_map(|code| {
            ClProgram::create_and_build_from_binary(self.context, &[code], "").ok()
        })
    }

    fn signature(&self, kernel: &Kernel) -> Result<Signature, ClError> {
        let is_const = |index| {
            let qualifiers = kernel.get_arg_type_qualifier(index);
            qualifiers.is_ok_and(|bits| bits & u64::from(CL_KERNEL_ARG_TYPE_CONST) != 0)
        };
        let parameter = |index| {
            let passing = match kernel.get_arg_address_qualifier(index).ok()? {
                CL_KERNEL_ARG_ADDRESS_PRIVATE => Passing::Value,
                CL_KERNEL_ARG_ADDRESS_LOCAL => Passing::Local,
                CL_KERNEL_ARG_ADDRESS_CONSTANT => Passing::ConstBuffer,
                _ if is_const(index) => Passing::ConstBuffer,
                _ => Passing::Buffer,
            };
            let (name, type_name) =
                (kernel.get_arg_name(index).ok()?, kernel.get_arg_type_name(index).ok()?);
            Some(Parameter { name, type_name, passing })
        };
        // NVIDIA adds a few bytes of its own to a kernel that its compiler has found to fit.
        let most =
            if self.device.compute_capability > 0 { self.device.local_memory } else { u64::MAX };
        Ok(Signature {
            name: kernel.function_name()?,
            parameters: (0..kernel.num_args()?).map(parameter).collect(),
            local_memory: kernel.get_local_mem_size(self.handle.id())?.min(most),
        })
    }
}

fn export(program: &ClProgram) -> Result<Vec<u8>, Trouble> {
    let binaries = program.get_binaries().map_err(driver_trouble("export a program"))?;
    Ok(binaries.into_iter().next().unwrap_or_default())
}

/// A failed build is the variant's fault only if the compiler says what is wrong with it.
fn blame(error: ClError, log: String, options: &str) -> Trouble {
    let says = |words: &str| log.to_lowercase().contains(words);
    match error.0 {
        CL_INVALID_BUILD_OPTIONS => Fault::new(
            Status::Compile,
            format!("the compiler refuses the options `{}`\n{log}", options.trim()),
        )
        .into(),
        _ if says("uses too much shared data") || says("local memory limit exceeded") => {
            Fault::new(
                Status::Skipped,
                format!("it needs more local memory than the device has\n{log}"),
            )
            .into()
        }
        CL_BUILD_PROGRAM_FAILURE
            if (says("error") || says("cannot find symbol") || says("ptxas"))
                && !says("no space left") =>
        {
            Fault::new(Status::Compile, log).into()
        }
        _ => {
            anyhow!("the driver failed to compile ({error}); is the temporary folder full?\n{log}")
                .into()
        }
    }
}

/// The log without what names the driver's temporary files, which differ from run to run.
fn tidy_log(log: &str) -> String {
    let temporary = regex::Regex::new(r"\S*tempfile\S*?\.cl").expect("the pattern is valid");
    let lines = log.lines().filter(|line| {
        !line.trim().is_empty() && !BOILERPLATE.iter().any(|words| line.contains(words))
    });
    temporary.replace_all(&lines.collect::<Vec<_>>().join("\n"), "<program>").into_owned()
}
