//! A T1 kernel's arguments and references.

use anyhow::{Context, Result};
use graphrun_kernels::{Access, Element, Expectation, Scaling, Tolerance};
use graphrun_tune::Value;

use super::fill::DataReader;
use super::schema::{AccessType, Argument, Kernel, MemoryType, Reference, ValidationMethod};
use crate::input::{Formula, Place, suggestion};
use crate::sweep::Check;
use crate::targets::kernel::{
    Arg, ArgKind, BufferSpec, Fill, Initial, MOST_ELEMENTS, StorageSpec, TypeSpec,
};

/// The threshold that KTT uses when a reference states none.
const DEFAULT_THRESHOLD: f64 = 1e-4;
/// KTT counts a relative error only where the absolute error exceeds this.
const RELATIVE_FLOOR: f64 = 1e-4;

/// Reads a kernel's arguments, and the checks of its `ReferenceArguments`.
pub fn read(kernel: &Kernel, reader: &DataReader, place: &Place) -> Result<(Vec<Arg>, Vec<Check>)> {
    let mut args: Vec<Arg> = Vec::new();
    for (index, argument) in kernel.arguments.iter().enumerate() {
        let (place, name) = (place.at("Arguments").at(index), name(argument, index));
        let (element, width) = element(argument, &place)?;
        let kind = match argument.memory_type {
            MemoryType::Symbol
                if !kernel.language().unwrap_or_default().features().has_variables =>
            {
                let cause = "OpenCL has no symbols; pass this as a Vector or a Scalar";
                return Err(place.at("MemoryType").error(cause));
            }
            MemoryType::Scalar if argument.r#type == "custom" => {
                return Err(place.at("Type").error(
                    "a `FillValue` cannot describe a custom type; pass it as a Vector of size 1",
                ));
            }
            MemoryType::Scalar => {
                let name =
                    if width > 1 { format!("{element}x{width}") } else { element.to_string() };
                let lanes = reader.lanes(&argument.fill, &place)?;
                ArgKind::Value(TypeSpec::Named(name), Fill::Constant(lanes, place.at("FillValue")))
            }
            MemoryType::Local => {
                // A size that makes no sense with the lists of values is meant for each variant.
                let size = size(argument, reader, &place)?;
                let size =
                    size.size(&reader.scope).map_or(Ok(size), |count| constant(count, &place))?;
                ArgKind::Local(
                    TypeSpec::Named(element.to_string()),
                    vec![size, constant(width, &place)?],
                )
            }
            _ if args
                .iter()
                .any(|earlier| earlier.name == name && earlier.as_buffer().is_some()) =>
            {
                return Err(place.at("Name").error(format!("two arguments are named `{name}`")));
            }
            _ => ArgKind::Buffer(buffer(kernel, argument, &name, reader, &place)?.into()),
        };
        args.push(Arg { name, place, kind });
    }
    let buffers =
        || kernel.arguments.iter().zip(&args).filter(|(_, arg)| arg.as_buffer().is_some());
    let mut checks = Vec::new();
    for (index, reference) in kernel.reference_arguments.iter().enumerate() {
        let (place, target) = (place.at("ReferenceArguments").at(index), &reference.target_name);
        let found = buffers().find(|(argument, _)| argument.name.as_ref() == Some(target));
        let (argument, arg) = found.ok_or_else(|| {
            let hint = suggestion(target, buffers().filter_map(|(other, _)| other.name.as_deref()));
            place.at("TargetName").error(format!("no Vector argument is named `{target}`{hint}"))
        })?;
        let (element, [count, width]) = shape(argument, reader, &arg.place)?;
        let data = reader.data(&reference.fill, &arg.name, element, count * width, &place)?;
        let data = data.ok_or_else(|| place.error("a reference needs a `FillType`"))?;
        let tolerance = tolerance(reference, element, &place)?;
        let rule = match reference.validation_threshold {
            Some(_) => Expectation::new(&arg.name, tolerance, Scaling::Fixed),
            None => Expectation::with_foreign_default(&arg.name, tolerance),
        };
        checks.push(Check { rule, reference: data });
    }
    Ok((args, checks))
}

fn constant(size: usize, place: &Place) -> Result<Formula> {
    Formula::of(&Value::Int(size as i64), place.at("Size"))
}

fn size(argument: &Argument, reader: &DataReader, place: &Place) -> Result<Formula> {
    let size = argument.size.as_ref();
    let size =
        size.ok_or_else(|| place.error("this argument needs `Size`, its number of elements"))?;
    reader.formula(size, place.at("Size"))
}

/// A buffer's element type, its number of items, and the elements in each item.
fn shape(argument: &Argument, reader: &DataReader, place: &Place) -> Result<(Element, [usize; 2])> {
    const HINT: &str =
        "in `Size`, a parameter's name means the list of its values, as in max(NAME)";
    let (element, width) = element(argument, place)?;
    let count = match (&argument.size, reader.raw_bytes(&argument.fill, place)?) {
        (None, Some(bytes)) => bytes / (width * element.size()),
        (None, None) if argument.memory_type == MemoryType::Symbol => 1,
        _ => size(argument, reader, place)?.size(&reader.scope).context(HINT)?,
    };
    if count.saturating_mul(width) > MOST_ELEMENTS {
        let cause = "this makes more than 2^48 elements, which no device holds";
        return Err(place.at("Size").error(cause));
    }
    Ok((element, [count, width]))
}

/// Reads a `Vector` or a `Symbol`.
fn buffer(
    kernel: &Kernel,
    argument: &Argument,
    name: &str,
    reader: &DataReader,
    place: &Place,
) -> Result<BufferSpec> {
    let (element, [count, width]) = shape(argument, reader, place)?;
    let data = reader.data(&argument.fill, name, element, count * width, place)?;
    let mut targets = kernel.reference_arguments.iter().map(|reference| &reference.target_name);
    let checked = targets.any(|target| Some(target) == argument.name.as_ref());
    let access = access(argument, checked, data.is_some())
        .ok_or_else(|| place.error("an argument that is read needs a `FillType`"))?;
    let is_variable = argument.memory_type == MemoryType::Symbol
        || argument.mem_type.as_deref() == Some("Constant");
    let shape = [count].into_iter().chain((width > 1).then_some(width));
    Ok(BufferSpec {
        element: TypeSpec::Named(element.to_string()),
        shape: Some(shape.map(|size| constant(size, place)).collect::<Result<_>>()?),
        initial: data.map_or(Initial::Poison, Initial::Given),
        access,
        is_cleared: false,
        storage: if is_variable { StorageSpec::Variable } else { StorageSpec::Global },
    })
}

/// The argument's name, reduced to characters that are safe in the name of its output file.
fn name(argument: &Argument, index: usize) -> String {
    match argument.name.as_deref() {
        None | Some("") => format!("arg{index}"),
        Some(name) => name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_"),
    }
}

/// Returns the argument's element type, and the number of elements in one item, such as 4 for
/// `float4`.
fn element(argument: &Argument, place: &Place) -> Result<(Element, usize)> {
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
            let cause = format!("a custom type needs `TypeSize`, from 1 to {MOST_BYTES} bytes");
            return Ok((Element::U8, bytes.ok_or_else(|| place.at("TypeSize").error(cause))?));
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
fn access(argument: &Argument, checked: bool, filled: bool) -> Option<Access> {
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
