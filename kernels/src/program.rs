//! A program to compile, what compiling it gives, and whether a launch fits the result.

use std::fmt::Write;
use std::sync::Arc;

use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

use crate::{Access, Argument, Device, Element, Fault, Job, Launch, Source, Status};

/// A source with the options and defines of one variant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// The text.
    pub source: Arc<Source>,
    /// The compiler's options, in order.
    pub options: Vec<String>,
    /// Macros and their values.
    pub defines: Vec<(String, String)>,
}

/// Whether an option makes the compiler read files that no key would cover.
pub fn reads_files(option: &str) -> bool {
    let starts = ["-I", "-include", "--include", "-imacros", "-isystem", "-iquote", "-idirafter"];
    starts.iter().any(|start| option.starts_with(start))
}

impl Program {
    /// Names what is compiled, wherever its files lie and in whatever order its macros are given.
    pub(crate) fn fingerprint(&self) -> Digest {
        let texts: Vec<_> = self.source.files().iter().map(|(_, digest)| digest).collect();
        let mut defines: Vec<_> = self.defines.iter().collect();
        defines.sort_by_key(|(name, _)| name);
        Digest::of_value(&(texts, self.source.resolution(), &self.options, defines))
    }

    /// The text for the driver. Defines go here, where a space or a quote needs no escaping.
    pub(crate) fn text(&self) -> String {
        // A driver that caches on this text alone must see a header's edit too.
        let headers = Digest::of_value(&self.source.staged);
        let mut text = format!("#define GRAPHRUN_HEADERS_{headers:.32}\n#line 1 \"<defines>\"\n");
        for (name, value) in &self.defines {
            let _ = writeln!(text, "#define {name} {}", value.replace('\n', " "));
        }
        text + &self.source.main
    }

    /// The log of Oclgrind's compiler, which ignores `#line`, with the user's files and lines.
    pub(crate) fn relocate(&self, log: &str) -> String {
        let place = regex::Regex::new(r"(\S+?):(\d+):").expect("the pattern is valid");
        let main = self.text();
        let relocated = |parts: &regex::Captures| {
            let mut headers = self.source.staged.iter();
            let header = headers.find(|(name, _)| parts[1].ends_with(*name)).map(|(_, text)| text);
            let text = header.or((&parts[1] == "input.cl").then_some(&main))?;
            let before: Vec<_> = text.lines().take(parts[2].parse().ok()?).collect();
            before.iter().rev().enumerate().find_map(|(line, text)| {
                Some(format!("{}:{line}:", text.strip_prefix("#line 1 \"")?.strip_suffix('"')?))
            })
        };
        let replacement =
            |parts: &regex::Captures| relocated(parts).unwrap_or_else(|| parts[0].to_owned());
        place.replace_all(log, replacement).into_owned()
    }
}

/// A compiled program, for one device and driver.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binary {
    /// What the driver hands out. NVIDIA's is PTX, which it compiles again on loading.
    #[serde(with = "serde_bytes")]
    pub(crate) official: Vec<u8>,
    /// Machine code that loads without compiling, where we could get it; else empty.
    #[serde(with = "serde_bytes")]
    pub(crate) native: Vec<u8>,
}

impl Binary {
    /// The form that is stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a binary is plain data")
    }

    /// The binary that [`Binary::to_bytes`] wrote. Verify a digest first: damaged code crashes drivers.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// A successful compilation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Built {
    /// The code.
    pub binary: Binary,
    /// The compiler's warnings.
    pub log: String,
    /// The program's kernels. Only a build from source can tell, so they are stored with it.
    pub kernels: Vec<Signature>,
}

/// A kernel's name and needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub(crate) name: String,
    /// `None` for one that the driver does not describe.
    pub(crate) parameters: Vec<Option<Parameter>>,
    pub(crate) local_memory: u64,
}

impl Signature {
    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.name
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

    /// Refuses launches that the device's limits rule out, which needs no build.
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

    /// The error describes the argument.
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
            // Kernels take halves as `ushort` where there is no fp16, and address any buffer by bytes.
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

/// The number type in `float`, `uint4*` and the like; `None` for a typedef or a structure.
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
    let passed = launch.arguments.iter().map(|argument| match argument {
        Argument::Local(bytes) => *bytes as u64,
        _ => 0,
    });
    let (needed, most) = (passed.fold(declared, u64::saturating_add), device.local_memory);
    if needed > most {
        let reason = format!("it needs {needed} bytes of local memory, and the device has {most}");
        return Err(Fault::new(Status::Skipped, reason));
    }
    Ok(())
}
