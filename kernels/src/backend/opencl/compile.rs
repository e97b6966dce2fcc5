//! Builds programs from source and from binaries.
//!
//! A [`Binary`] of this back end has two forms of the program. The first is what the driver hands
//! out; NVIDIA's is PTX, which the driver compiles again on loading. The second is machine code that
//! loads without compiling, and is empty where there is none to be had.

use std::path::Path;

use anyhow::{Context, anyhow};
use opencl3::context::Context as ClContext;
use opencl3::device::Device as ClDevice;
use opencl3::error_codes::{
    CL_BUILD_PROGRAM_FAILURE, CL_COMPILE_PROGRAM_FAILURE, CL_INVALID_BUILD_OPTIONS,
    CL_LINK_PROGRAM_FAILURE, ClError,
};
use opencl3::kernel::{
    CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_LOCAL, CL_KERNEL_ARG_ADDRESS_PRIVATE,
    CL_KERNEL_ARG_TYPE_CONST, Kernel, create_program_kernels,
};
use opencl3::program::Program as ClProgram;

use super::driver::{Driver, driver_error};
use super::log::{self, Cause};
use super::{nvidia, oclgrind, pocl};
use crate::backend::nvidia::cubin;
use crate::model::device::Device;
use crate::model::fault::{DeviceError, Fault, Status};
use crate::model::program::{Binary, Built, Program};
use crate::model::signature::{Parameter, Passing, Signature};
use crate::source::stage::NESTING;

/// Makes NVIDIA's assembler report each kernel's registers and spills.
const VERBOSE: &str = " -cl-nv-verbose";

/// Builds programs in a context that has one device.
pub(crate) struct Compiler<'a> {
    pub context: &'a ClContext,
    pub handle: ClDevice,
    pub device: &'a Device,
}

impl Compiler<'_> {
    /// Compiles a program. `stage` is a folder for its headers, which is emptied first. Its path
    /// must contain no space.
    pub fn build(
        &self,
        program: &Program,
        stage: &Path,
    ) -> Result<(ClProgram, Built), DeviceError> {
        let mut options = program.options.join(" ") + " -cl-kernel-arg-info";
        if !program.source.staged.is_empty() {
            program.source.stage(stage).context("cannot write headers for the compiler")?;
            options += &format!(" -I {}", stage.join(NESTING).display());
        }
        let text = program.text()?;
        let cubin = nvidia::CubinCapture::begin(self.device);
        options += if cubin.is_some() { VERBOSE } else { "" };
        let placeholders = pocl::Placeholders::begin(self.device);
        let mut built = ClProgram::create_from_source(self.context, &text)
            .map_err(driver_error("take a source"))?;
        let result = built.build(&[self.handle.id()], &options);
        let mut log = log::tidy(&built.get_build_log(self.handle.id()).unwrap_or_default());
        if Driver::of(self.device) == Driver::Oclgrind {
            log = oclgrind::relocate(program, &log);
        }
        let (messages, report) = cubin::take_report(&log);
        if !program.options.iter().any(|option| option == VERBOSE.trim()) {
            log = messages;
        }
        result.map_err(|error| self.blame(error, log.clone(), &options))?;

        let kernels = match built.get_num_kernels() {
            Ok(0) => Vec::new(),
            _ => {
                create_program_kernels(&built).map_err(driver_error("list a program's kernels"))?
            }
        };
        let kernels =
            kernels.iter().map(|kernel| self.signature(kernel)).collect::<Result<Vec<_>, _>>();
        let kernels = kernels.map_err(driver_error("describe a kernel"))?;
        let native = cubin.and_then(|cubin| cubin.finish(&kernels));
        let native = native.map(|cubin| [cubin, report.into()].concat()).unwrap_or_default();
        let official = match placeholders {
            Some(placeholders) => placeholders.export(&kernels, || export(&built)),
            None => export(&built),
        }?;
        Ok((built, Built { binary: Binary([official.into(), native.into()]), log, kernels }))
    }

    /// Loads a binary, trying its machine code first. Returns `None` if the driver refuses both
    /// forms.
    pub fn load(&self, binary: &Binary) -> Option<ClProgram> {
        let Binary([official, native]) = binary;
        let native = cubin::split(native).unwrap_or_default().0;
        let mut forms = [native, official].into_iter().filter(|code| !code.is_empty());
        forms.find_map(|code| {
            ClProgram::create_and_build_from_binary(self.context, &[code], "").ok()
        })
    }

    /// Tells whether a failed build is the variant's fault.
    fn blame(&self, error: ClError, log: String, options: &str) -> DeviceError {
        let is_refusal = matches!(
            error.0,
            CL_BUILD_PROGRAM_FAILURE | CL_COMPILE_PROGRAM_FAILURE | CL_LINK_PROGRAM_FAILURE
        );
        let fault = match log::cause(&log) {
            _ if error.0 == CL_INVALID_BUILD_OPTIONS => Fault::new(
                Status::Compile,
                format!("the compiler refuses the options `{}`\n{log}", options.trim()),
            ),
            Cause::LocalMemory => Fault::new(
                Status::Skipped,
                format!("it needs more local memory than the device has\n{log}"),
            ),
            Cause::Program if is_refusal => Fault::new(Status::Compile, log),
            // Drivers word their link errors in many ways, so a trivial program decides.
            Cause::Unclear if is_refusal && self.builds_trivial_program() => {
                Fault::new(Status::Compile, log)
            }
            _ => {
                let question = "is the temporary folder full?";
                return anyhow!("the driver failed to compile ({error}); {question}\n{log}").into();
            }
        };
        fault.into()
    }

    fn builds_trivial_program(&self) -> bool {
        let text = "__kernel void trivial(__global int *out) { *out = 1; }";
        ClProgram::create_and_build_from_source(self.context, text, "").is_ok()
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
        // NVIDIA reports a few bytes more than the kernel declares, which can exceed the limit even
        // though its compiler has found that the kernel fits.
        let is_nvidia = Driver::of(self.device) == Driver::Nvidia;
        let most = if is_nvidia { self.device.local_memory } else { u64::MAX };
        Ok(Signature {
            name: kernel.function_name()?,
            parameters: (0..kernel.num_args()?).map(parameter).collect(),
            local_memory: kernel.get_local_mem_size(self.handle.id())?.min(most),
        })
    }
}

fn export(program: &ClProgram) -> Result<Vec<u8>, DeviceError> {
    let binaries = program.get_binaries().map_err(driver_error("export a program"))?;
    Ok(binaries.into_iter().next().unwrap_or_default())
}
