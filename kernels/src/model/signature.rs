//! The parameters of a compiled kernel, and whether a job fits them and the device's limits.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::argument::{Access, Argument, Storage};
use super::data_type::DataType;
use super::device::Device;
use super::element::Element;
use super::fault::{Fault, Status};
use super::job::{Job, Launch};
use super::tensor_map::TensorMap;
use super::type_layout::{DeclaredType, DeclaredTypes, TypeLayout};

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
        Some(&*self.parameters.get(position)?.as_ref()?.name).filter(|name| !name.is_empty())
    }

    /// The names of the parameters' types that a program declares itself, in alphabetical order.
    pub(crate) fn own_type_names(kernels: &[Self]) -> Vec<String> {
        let parameters = kernels.iter().flat_map(|kernel| kernel.parameters.iter().flatten());
        let names: BTreeSet<_> = parameters.map(Parameter::base_type).collect();
        // A struct without a name is described in words, which no probe could use.
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_$ ".contains(c));
        let is_own = |name: &&str| is_name(name) && DeclaredType::built_in(name).is_none();
        names.into_iter().filter(is_own).map(String::from).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parameter {
    pub name: String,
    pub type_name: String,
    pub passing: Passing,
}

impl Parameter {
    /// The name of the parameter's type, or of the type that it points to.
    fn base_type(&self) -> &str {
        self.type_name.trim_end_matches(['*', ' '])
    }

    /// Checks that the parameter can take an argument. If it cannot, the error describes both.
    fn check(&self, given: &Given, types: &DeclaredTypes) -> Result<(), String> {
        let Self { name, type_name, passing } = self;
        let base = self.base_type();
        let built_in = DeclaredType::built_in(base);
        let declared = built_in.as_ref().or(types.get(base)).unwrap_or(&DeclaredType::Unknown);
        let passed_alike = given.passing == *passing
            || (given.passing, *passing) == (Passing::Buffer, Passing::ConstBuffer);
        let fits = match (declared, &given.what) {
            (DeclaredType::Data(wanted), DeclaredType::Data(layout)) => match passing {
                Passing::Value => passed_alike && wanted.takes_value(layout),
                _ if given.is_composite && wanted.numbers.len() != 1 => {
                    passed_alike && wanted.takes_value(layout)
                }
                _ => passed_alike && wanted.takes_buffer(layout),
            },
            (DeclaredType::Unknown, _) | (DeclaredType::Data(_), DeclaredType::Unknown) => {
                passed_alike
            }
            (wanted, other) => wanted == other,
        };
        let meaning = match declared {
            _ if fits => return Ok(()),
            DeclaredType::Data(layout) if built_in.is_none() => format!(" (`{base}` is {layout})"),
            DeclaredType::Image(image) if built_in.is_none() => {
                format!(" (`{base}` is an {image})")
            }
            DeclaredType::Sampler if built_in.is_none() => format!(" (`{base}` is a sampler_t)"),
            _ => String::new(),
        };
        let space = if *passing == Passing::Local { "__local " } else { "" };
        let declaration = format!("{space}{type_name} {name}");
        Err(format!("`{}`{meaning}, but `args` gives {}", declaration.trim_end(), given.words))
    }
}

/// An argument in the terms in which a parameter is known.
struct Given {
    passing: Passing,
    /// The type of the value, or of the buffer's elements.
    what: DeclaredType,
    /// Whether that type is more than a plain number.
    is_composite: bool,
    /// What messages call the argument.
    words: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Passing {
    Value,
    Buffer,
    Local,
    ConstBuffer,
}

/// What the compiler has said about one program.
#[derive(Default)]
pub struct ProgramTypes {
    /// The program's kernels.
    pub kernels: Vec<Signature>,
    /// What the program's own names of types stand for.
    pub types: DeclaredTypes,
}

impl ProgramTypes {
    /// The kernel of this name.
    pub fn kernel(&self, entry: &str) -> Option<&Signature> {
        self.kernels.iter().find(|kernel| kernel.name == entry)
    }
}

impl Job {
    /// Marks the inputs that some kernel takes without `const` as [`Access::Writable`].
    pub fn mark_writable(&mut self, programs: &[ProgramTypes]) {
        for launch in &self.launches {
            let Some(kernel) = programs[launch.program].kernel(&launch.entry) else { continue };
            for (parameter, argument) in kernel.parameters.iter().zip(&launch.arguments) {
                if let Argument::Buffer(name) = argument
                    && parameter
                        .as_ref()
                        .is_none_or(|parameter| parameter.passing != Passing::ConstBuffer)
                    && let Some(buffer) =
                        self.buffers.iter_mut().find(|buffer| buffer.name == *name)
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
            for argument in &launch.arguments {
                let Argument::TensorMap(map) = argument else { continue };
                if device.compute_capability < 90 {
                    return skip(
                        "a tensor map needs a card of compute capability 9.0 or more".into(),
                    );
                }
                map.broken_rule().map_or(Ok(()), skip)?;
            }
        }
        for buffer in &self.buffers {
            if buffer.size() as u64 > device.max_allocation {
                let (name, size, most) = (&buffer.name, buffer.size(), device.max_allocation);
                return skip(format!(
                    "{name} has {size} bytes, and the device's largest buffer {most}"
                ));
            }
        }
        let sizes = self.buffers.iter().map(|buffer| buffer.size() as u64);
        let (total, most) = (sizes.fold(0, u64::saturating_add), device.global_memory);
        if total > most {
            return skip(format!("the buffers have {total} bytes in all, and the device {most}"));
        }
        Ok(())
    }

    /// Refuses launches that do not fit the built kernels. A driver would crash on some of them.
    pub fn check_signatures(
        &self,
        programs: &[ProgramTypes],
        device: &Device,
    ) -> Result<(), Fault> {
        let refuse = |reason| Err(Fault::new(Status::Launch, reason));
        for launch in &self.launches {
            let (entry, ProgramTypes { kernels, types }) =
                (&launch.entry, &programs[launch.program]);
            let is_passed = |argument: &&Argument| {
                device.language.features().passes_local_memory
                    || !matches!(argument, Argument::Local(_))
            };
            let arguments = Vec::from_iter(launch.arguments.iter().filter(is_passed));
            let Some(kernel) = kernels.iter().find(|kernel| kernel.name == *entry) else {
                let names: Vec<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
                let names = if names.is_empty() { "none".into() } else { names.join(", ") };
                return refuse(format!(
                    "the program has no kernel `{entry}` (it has: {names}); set `entry`"
                ));
            };
            let (takes, given) = (kernel.parameters.len(), arguments.len());
            if takes != given {
                let list: Vec<_> = kernel
                    .parameters
                    .iter()
                    .flatten()
                    .map(|p| format!("{} {}", p.type_name, p.name).trim_end().to_owned())
                    .collect();
                let list = list.join(", ");
                return refuse(format!(
                    "kernel `{entry}({list})` takes {takes} arguments, but `args` gives {given}"
                ));
            }
            for (position, (parameter, argument)) in
                kernel.parameters.iter().zip(arguments).enumerate()
            {
                if let Some(parameter) = parameter
                    && let Err(mismatch) = parameter.check(&self.given(argument), types)
                {
                    let number = position + 1;
                    return refuse(format!("argument {number} of kernel `{entry}` is {mismatch}"));
                }
            }
            check_local_memory(launch, kernel.local_memory, device)?;
        }
        Ok(())
    }

    fn given(&self, argument: &Argument) -> Given {
        let data = |passing, kind: &DataType, noun| Given {
            passing,
            what: DeclaredType::Data(TypeLayout::of(kind)),
            is_composite: kind.as_number().is_none(),
            words: format!("{noun} of type {kind}"),
        };
        let other = |passing, what, words: &str| Given {
            passing,
            what,
            is_composite: false,
            words: words.into(),
        };
        match argument {
            Argument::Scalar(scalar) => data(Passing::Value, &scalar.element().into(), "a scalar"),
            Argument::Value(kind, _) => data(Passing::Value, kind, "a value"),
            Argument::TensorMap(_) => {
                let bytes = DataType::Array(Box::new(Element::U8.into()), TensorMap::BYTES);
                data(Passing::Value, &bytes, "a tensor map")
            }
            Argument::Sampler(_) => other(Passing::Value, DeclaredType::Sampler, "a sampler"),
            Argument::Null => other(Passing::Buffer, DeclaredType::Unknown, "a null pointer"),
            Argument::Pointers(_) => {
                other(Passing::Buffer, DeclaredType::Unknown, "an array of pointers")
            }
            Argument::Local(_) => other(Passing::Local, DeclaredType::Unknown, "local memory"),
            Argument::Buffer(name) => match self.buffer(name) {
                Some(buffer) if !matches!(buffer.storage, Storage::Image(_)) => {
                    data(Passing::Buffer, &buffer.element, "a buffer")
                }
                _ => other(Passing::Buffer, DeclaredType::Image("image2d_t".into()), "an image"),
            },
        }
    }
}

fn check_local_memory(launch: &Launch, declared: u64, device: &Device) -> Result<(), Fault> {
    let (needed, most) = (launch.local_bytes().saturating_add(declared), device.local_memory);
    if needed > most {
        let reason = format!("it needs {needed} bytes of local memory, and the device has {most}");
        return Err(Fault::new(Status::Skipped, reason));
    }
    Ok(())
}
