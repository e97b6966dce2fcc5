//! A T1 kernel's arguments and references.

use anyhow::Result;
use graphrun_kernels::{
    Access, Argument, Buffer, DataType, Element, Language, Layout, Storage, Tolerance,
};

use super::fill::DataReader;
use super::schema::{self, AccessType, Kernel, MemoryType, Reference, ValidationMethod};
use crate::input::document::Place;
use crate::input::error::suggestion;
use crate::input::formula::{Formula, Scope};
use crate::sweep::{Check, Data};
use crate::targets::kernel::{ScriptInput, WorkBuffer};

/// The threshold that KTT uses when a reference states none.
const DEFAULT_THRESHOLD: f64 = 1e-4;
/// KTT counts a relative error only where the absolute error exceeds this.
const RELATIVE_FLOOR: f64 = 1e-4;
/// A limit on a buffer's elements, which is beyond any device and keeps sizes in bytes from
/// overflowing.
const MOST_ELEMENTS: usize = 1 << 48;

/// A kernel's arguments. All its variants share the buffers and the checks.
#[derive(Default)]
pub struct Arguments {
    passed: Vec<Passed>,
    pub buffers: Vec<WorkBuffer>,
    pub checks: Vec<Check>,
    pub script_inputs: Vec<ScriptInput>,
}

enum Passed {
    Fixed(Argument),
    /// Local memory whose size depends on the variant: the number of items, and the bytes in each.
    Local(Formula, usize),
}

impl Arguments {
    pub fn new(kernel: &Kernel, reader: &DataReader, place: &Place) -> Result<Self> {
        let (mut arguments, language) = (Self::default(), kernel.language().unwrap_or_default());
        let mut buffers: Vec<(_, Buffer)> = Vec::new();
        for (index, argument) in kernel.arguments.iter().enumerate() {
            let (place, name) = (place.at("Arguments").at(index), name(argument, index));
            let (element, width) = element(argument, &place)?;
            let passed = match argument.memory_type {
                MemoryType::Symbol if language == Language::OpenCl => {
                    return Err(place
                        .at("MemoryType")
                        .error("OpenCL has no symbols; pass this as a Vector or a Scalar"));
                }
                MemoryType::Scalar if argument.r#type == "custom" => {
                    return Err(place.at("Type").error("a `FillValue` cannot describe a custom type; pass it as a Vector of size 1"));
                }
                MemoryType::Scalar => {
                    let bytes = reader.vector(&argument.fill, element, width, &place)?;
                    let kind = if width > 1 {
                        DataType::Vector(element, width, language)
                    } else {
                        element.into()
                    };
                    let data = Data::copies(kind.clone(), bytes.clone(), 1);
                    arguments.script_inputs.push(ScriptInput {
                        name,
                        shape: Vec::new(),
                        data,
                        is_tuned: false,
                    });
                    Passed::Fixed(match width {
                        1 => Argument::Scalar(reader.scalar(&argument.fill, element, &place)?),
                        _ => Argument::Value(kind, bytes),
                    })
                }
                MemoryType::Local => match size(argument, reader, &place)?.size(&reader.scope) {
                    Ok(count) => {
                        Passed::Fixed(Argument::Local(count.saturating_mul(width * element.size())))
                    }
                    Err(_) => {
                        Passed::Local(size(argument, reader, &place)?, width * element.size())
                    }
                },
                MemoryType::Vector | MemoryType::Symbol => {
                    if buffers.iter().any(|(_, earlier)| earlier.name == name) {
                        return Err(place
                            .at("Name")
                            .error(format!("two arguments are named `{name}`")));
                    }
                    let slot = buffer(kernel, argument, &name, reader, &place)?;
                    let shape = slot.buffer.layout.shape();
                    let input =
                        |data| ScriptInput { name: name.clone(), shape, data, is_tuned: false };
                    arguments.script_inputs.extend(slot.data.clone().map(input));
                    buffers.push((argument.name.as_deref(), slot.buffer.clone()));
                    arguments.buffers.push(slot);
                    Passed::Fixed(Argument::Buffer(name))
                }
            };
            arguments.passed.extend((argument.memory_type != MemoryType::Symbol).then_some(passed));
        }
        let shared =
            kernel.shared_memory.filter(|bytes| *bytes > 0.0 && language == Language::Cuda);
        arguments.passed.extend(shared.map(|bytes| Passed::Fixed(Argument::Local(bytes as usize))));
        for (index, reference) in kernel.reference_arguments.iter().enumerate() {
            let (place, target) =
                (place.at("ReferenceArguments").at(index), reference.target_name.as_str());
            let (_, buffer) =
                buffers.iter().find(|(name, _)| *name == Some(target)).ok_or_else(|| {
                    place.at("TargetName").error(format!(
                        "no Vector argument is named `{target}`{}",
                        suggestion(target, buffers.iter().filter_map(|(name, _)| *name))
                    ))
                })?;
            let element = buffer.element.parts()[0].element;
            let data = reader.data(
                &reference.fill,
                &buffer.name,
                element,
                buffer.layout.count(),
                &place,
            )?;
            let data = data.ok_or_else(|| place.error("a reference needs a `FillType`"))?;
            let check = Check::whole(&buffer.name, data, tolerance(reference, element, &place)?);
            let is_default = reference.validation_threshold.is_none();
            arguments.checks.push(if is_default { check.scaled_to_reference() } else { check });
        }
        Ok(arguments)
    }

    pub fn for_variant(&self, scope: &Scope) -> Result<Vec<Argument>> {
        let argument = |passed: &Passed| match passed {
            Passed::Fixed(argument) => Ok(argument.clone()),
            Passed::Local(count, bytes) => {
                Ok(Argument::Local(count.size(scope)?.saturating_mul(*bytes)))
            }
        };
        self.passed.iter().map(argument).collect()
    }
}

fn size(argument: &schema::Argument, reader: &DataReader, place: &Place) -> Result<Formula> {
    let size = argument.size.as_ref();
    let size =
        size.ok_or_else(|| place.error("this argument needs `Size`, its number of elements"))?;
    reader.formula(size, place.at("Size"))
}

/// Reads a `Vector` or a `Symbol`.
fn buffer(
    kernel: &Kernel,
    argument: &schema::Argument,
    name: &str,
    reader: &DataReader,
    place: &Place,
) -> Result<WorkBuffer> {
    let ((element, width), is_symbol) =
        (element(argument, place)?, argument.memory_type == MemoryType::Symbol);
    let count = match (&argument.size, reader.raw_bytes(&argument.fill, place)?) {
        (None, Some(bytes)) => bytes / (width * element.size()),
        (None, None) if is_symbol => 1,
        _ => size(argument, reader, place)?.size(&reader.scope).map_err(|error| {
            error.context(
                "in `Size`, a parameter's name means the list of its values, as in max(NAME)",
            )
        })?,
    };
    if count.saturating_mul(width) > MOST_ELEMENTS {
        return Err(place
            .at("Size")
            .error("this makes more than 2^48 elements, which no device holds"));
    }
    let data = reader.data(&argument.fill, name, element, count * width, place)?;
    let checked = kernel
        .reference_arguments
        .iter()
        .any(|own| Some(&own.target_name) == argument.name.as_ref());
    let access = access(argument, checked, data.is_some());
    let access =
        access.ok_or_else(|| place.error("an argument that is read needs a `FillType`"))?;
    let is_constant = argument.mem_type.as_deref() == Some("Constant")
        && kernel.language() == Some(Language::Cuda);
    let storage = if is_symbol || is_constant { Storage::Variable } else { Storage::Global };
    let layout = Layout::dense(&[count, width][..if width > 1 { 2 } else { 1 }]);
    Ok(WorkBuffer::new(Buffer { storage, ..Buffer::new(name, element, layout, access) }, data))
}

/// The argument's name, reduced to characters that are safe in the name of its output file.
fn name(argument: &schema::Argument, index: usize) -> String {
    match argument.name.as_deref() {
        None | Some("") => format!("arg{index}"),
        Some(name) => name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_"),
    }
}

/// Returns the argument's element type, and the number of elements in one item, such as 4 for
/// `float4`.
fn element(argument: &schema::Argument, place: &Place) -> Result<(Element, usize)> {
    /// The size limit for a `custom` type.
    const MOST_BYTES: usize = 1 << 20;
    let word = argument.r#type.as_str();
    let single = match word {
        "int8" => Element::I8,
        "int16" => Element::I16,
        "int32" | "int" => Element::I32,
        "int64" => Element::I64,
        "uint8" | "bool" => Element::U8,
        "uint16" => Element::U16,
        "uint32" | "uint" => Element::U32,
        "uint64" => Element::U64,
        "custom" => {
            let bytes = argument.type_size.filter(|bytes| (1..=MOST_BYTES).contains(bytes));
            return Ok((
                Element::U8,
                bytes.ok_or_else(|| {
                    place.at("TypeSize").error(format!(
                        "a custom type needs `TypeSize`, from 1 to {MOST_BYTES} bytes"
                    ))
                })?,
            ));
        }
        _ => {
            let real = |(stem, element)| {
                let width = ["", "2", "4", "8", "16"]
                    .iter()
                    .position(|width| word.strip_prefix(stem) == Some(width))?;
                Some((element, 1 << width))
            };
            let found = [("half", Element::F16), ("float", Element::F32), ("double", Element::F64)]
                .into_iter()
                .find_map(real);
            return found.ok_or_else(|| place.at("Type").error("expected bool, int8 to int64, uint8 to uint64, custom, or half, float or double with an optional width"));
        }
    };
    Ok((single, 1))
}

/// How the kernel uses a buffer. Returns `None` if the kernel reads a buffer that has no content.
fn access(argument: &schema::Argument, checked: bool, filled: bool) -> Option<Access> {
    let output = checked || argument.output.as_ref().is_some_and(|mark| mark.is_true());
    match (argument.access_type, filled) {
        (Some(AccessType::ReadOnly), true) if !output => Some(Access::In),
        (None, true) if !output && argument.memory_type == MemoryType::Symbol => Some(Access::In),
        // An output with initial content is treated as `InOut`, so that the content is restored
        // before every launch.
        (_, true) => Some(Access::InOut),
        (Some(AccessType::WriteOnly), false) => Some(Access::Out),
        _ => None,
    }
}

fn tolerance(reference: &Reference, element: Element, place: &Place) -> Result<Tolerance> {
    let threshold = reference.validation_threshold.unwrap_or(DEFAULT_THRESHOLD);
    if threshold < 0.0 {
        return Err(place.at("ValidationThreshold").error("a threshold is 0 or more"));
    }
    Ok(match reference.validation_method {
        _ if !element.is_float() => Tolerance::Close { atol: 0.0, rtol: 0.0 },
        Some(ValidationMethod::AbsoluteDifference) => Tolerance::Summed(threshold),
        Some(ValidationMethod::SideBySideRelativeComparison) => {
            Tolerance::Relative { rtol: threshold, floor: RELATIVE_FLOOR }
        }
        Some(ValidationMethod::SideBySideComparison) | None => {
            Tolerance::Close { atol: threshold, rtol: 0.0 }
        }
    })
}
