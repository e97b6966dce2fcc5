//! The parameters of a compiled kernel, and whether a job fits them and the device's limits.

use serde::{Deserialize, Serialize};

use super::argument::{Access, Argument};
use super::device::Device;
use super::element::Element;
use super::fault::{Fault, Status};
use super::job::{Job, Launch};

/// A kernel's name, its parameters and the local memory that it declares.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub(crate) name: String,
    /// An entry is `None` if the driver does not describe that parameter.
    pub(crate) parameters: Vec<Option<Parameter>>,
    pub(crate) local_memory: u64,
}

impl Signature {
    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The bytes of local memory that the kernel declares.
    pub fn local_memory(&self) -> u64 {
        self.local_memory
    }

    /// The name of the parameter at this position, if the driver tells.
    pub fn parameter_name(&self, position: usize) -> Option<&str> {
        Some(&self.parameters.get(position)?.as_ref()?.name)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parameter {
    pub name: String,
    pub type_name: String,
    pub passing: Passing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Passing {
    Value,
    Buffer,
    Local,
    ConstBuffer,
}

impl Job {
    /// Marks the inputs that some kernel takes without `const` as [`Access::Writable`].
    pub fn mark_writable(&mut self, kernels: &[Signature]) {
        for launch in &self.launches {
            let Some(kernel) = kernels.iter().find(|kernel| kernel.name == launch.entry) else {
                continue;
            };
            for (parameter, argument) in kernel.parameters.iter().zip(&launch.arguments) {
                if let Argument::Buffer(name) = argument
                    && parameter.as_ref().is_none_or(|own| own.passing != Passing::ConstBuffer)
                    && let Some(buffer) = self.buffers.iter_mut().find(|own| own.name == *name)
                    && buffer.access == Access::In
                {
                    buffer.access = Access::Writable;
                }
            }
        }
    }

    /// Refuses launches that exceed the device's limits. This check needs no build.
    pub fn check_limits(&self, device: &Device) -> Result<(), Fault> {
        let skip = |reason| Err(Fault::new(Status::Skipped, reason));
        for launch in &self.launches {
            let local = launch.local.as_deref().unwrap_or_default();
            let items = local.iter().fold(1, |all: usize, side| all.saturating_mul(*side));
            if items > device.max_work_group_size {
                let most = device.max_work_group_size;
                return skip(format!(
                    "a work-group of {items} exceeds the device's {most} work-items"
                ));
            }
            if local.iter().zip(&device.max_work_item_sizes).any(|(side, most)| side > most) {
                let most = &device.max_work_item_sizes;
                return skip(format!("a work-group of {local:?} exceeds the device's {most:?}"));
            }
            check_local_memory(launch, 0, device)?;
        }
        for buffer in &self.buffers {
            if buffer.size() as u64 > device.max_allocation {
                let (name, size, most) = (&buffer.name, buffer.size(), device.max_allocation);
                return skip(format!(
                    "{name} has {size} bytes, and the device's largest buffer {most}"
                ));
            }
        }
        Ok(())
    }

    /// Refuses launches that do not fit the built kernels. A driver would crash on some of them.
    pub fn check_signatures(&self, kernels: &[Signature], device: &Device) -> Result<(), Fault> {
        let refuse = |reason| Err(Fault::new(Status::Launch, reason));
        for launch in &self.launches {
            let entry = &launch.entry;
            let Some(kernel) = kernels.iter().find(|kernel| kernel.name == *entry) else {
                let names: Vec<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
                let names = if names.is_empty() { "none".into() } else { names.join(", ") };
                return refuse(format!(
                    "the program has no kernel `{entry}` (it has: {names}); set `entry`"
                ));
            };
            let (takes, given) = (kernel.parameters.len(), launch.arguments.len());
            if takes != given {
                let list: Vec<_> = kernel
                    .parameters
                    .iter()
                    .flatten()
                    .map(|p| format!("{} {}", p.type_name, p.name))
                    .collect();
                let list = list.join(", ");
                return refuse(format!(
                    "kernel `{entry}({list})` takes {takes} arguments, but `args` gives {given}"
                ));
            }
            for (position, (parameter, argument)) in
                kernel.parameters.iter().zip(&launch.arguments).enumerate()
            {
                if let Some(parameter) = parameter
                    && let Err(given) = self.fits(parameter, argument)
                {
                    let Parameter { name, type_name, passing } = parameter;
                    let space = if *passing == Passing::Local { "__local " } else { "" };
                    let number = position + 1;
                    return refuse(format!(
                        "argument {number} of kernel `{entry}` is `{space}{type_name} {name}`, but `args` gives {given}"
                    ));
                }
            }
            check_local_memory(launch, kernel.local_memory, device)?;
        }
        Ok(())
    }

    /// Checks that an argument suits a parameter. If it does not, the error says what kind of
    /// argument it is.
    fn fits(&self, parameter: &Parameter, argument: &Argument) -> Result<(), String> {
        let (passing, element, what) = match argument {
            Argument::Scalar(scalar) => (Passing::Value, Some(scalar.element()), "a scalar"),
            Argument::Buffer(name) => {
                (Passing::Buffer, self.buffer(name).map(|b| b.element), "a buffer")
            }
            Argument::Local(_) => (Passing::Local, None, "local memory"),
        };
        let declared = declared_element(&parameter.type_name);
        let types_agree = element.zip(declared).is_none_or(|(given, declared)| {
            let same_bits =
                given.size() == declared.size() && given.is_float() == declared.is_float();
            // Without fp16 support, kernels take halves as `ushort`. They may also address any
            // buffer as bytes.
            let halves = given == Element::F16 && declared.size() == 2;
            same_bits || halves || (passing == Passing::Buffer && declared.size() == 1)
        });
        let passed_alike = passing == parameter.passing
            || (passing, parameter.passing) == (Passing::Buffer, Passing::ConstBuffer);
        match (passed_alike && types_agree, element) {
            (true, _) => Ok(()),
            (false, Some(element)) => Err(format!("{what} of type {element}")),
            (false, None) => Err(what.into()),
        }
    }
}

/// The element type in a type name such as `float` or `uint4*`. Returns `None` for a typedef or a
/// structure.
fn declared_element(type_name: &str) -> Option<Element> {
    use Element::*;
    let name =
        type_name.trim_end_matches(['*', ' ']).trim_end_matches(|c: char| c.is_ascii_digit());
    let name = name.replace("unsigned ", "u");
    [I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64]
        .into_iter()
        .find(|element| element.opencl_name() == name)
}

fn check_local_memory(launch: &Launch, declared: u64, device: &Device) -> Result<(), Fault> {
    let (needed, most) = (launch.local_bytes().saturating_add(declared), device.local_memory);
    if needed > most {
        let reason = format!("it needs {needed} bytes of local memory, and the device has {most}");
        return Err(Fault::new(Status::Skipped, reason));
    }
    Ok(())
}
