//! Triton functions as CUDA programs. The caller runs Triton's compiler, and this turns what that has
//! made into a build and its launches.
//!
//! A function is compiled for the types of its arguments, so those are among its program's options.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use graphrun_tune::{Operator, Term};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::compile::Listing;
use crate::backend::nvidia::cubin;
use crate::model::argument::{Access, Argument, Buffer, Layout};
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::job::Launch;
use crate::model::program::{Binary, Built, Program};
use crate::model::signature::{Parameter, Passing, Signature};
use crate::model::steps::{ArgumentTerms, LaunchTerms, Step};
use crate::model::tensor_map::TensorMap;

const SCRATCH: &str = "Triton's scratch";
const ARGUMENT: &str = "--argument=";
/// The parameters that Triton takes as options, and that its source therefore never names.
pub const OPTIONS: [&str; 5] =
    ["num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion"];

/// How the machine code wants to be launched. It follows the [`Listing`] in a binary.
#[derive(Serialize, Deserialize)]
struct Convention {
    symbol: String,
    /// The name of each of the function's parameters, and whether it is still passed.
    parameters: Vec<(String, bool)>,
    /// The tile and the swizzle that the code expects of each tensor map. Its tile may be a part of the given one.
    tiles: Vec<(Vec<u32>, u32)>,
    /// How many pointers of Triton's own follow.
    hidden: usize,
    threads: usize,
    cluster: usize,
    shared_bytes: usize,
    /// The global memory that each of Triton's programs needs, as for the tensor maps that it makes.
    scratch_bytes: usize,
}

/// Makes a program that of one function with these arguments. The error names one that Triton cannot take.
pub fn specialise<'a>(
    program: &mut Program,
    entry: &str,
    arguments: &[Argument],
    buffer: impl Fn(&str) -> Option<&'a Buffer>,
) -> Result<(), String> {
    program.options.push(format!("--entry={entry}"));
    let element_of = |name: &str| buffer(name)?.element.as_number().map(type_name);
    for (number, argument) in (1..).zip(arguments) {
        let kind = match argument {
            Argument::Null => Some("null".into()),
            Argument::Buffer(name) => element_of(name).map(|name| format!("*{name}:16")),
            Argument::TensorMap(map) if map.swizzle > 0 => {
                return Err(format!(
                    "Triton chooses the swizzle of argument {number}; remove `swizzle`"
                ));
            }
            Argument::TensorMap(map) => {
                let sides = Vec::from_iter(map.tile.iter().rev().map(u32::to_string)).join(",");
                element_of(&map.buffer).map(|name| format!("tensordesc<{name}[{sides}]>"))
            }
            Argument::Scalar(scalar) => {
                let (element, bytes) = (scalar.element(), scalar.bytes());
                let is_one = bytes[0] == 1 && bytes[1..].iter().all(|byte| *byte == 0);
                let hint = match element.integer_range() {
                    Some(_) if is_one => ":1",
                    Some(_) if bytes[0] % 16 == 0 => ":16",
                    _ => "",
                };
                // Triton passes a 16-bit float in a way that differs between its releases.
                (element.integer_range().is_some() || bytes.len() >= 4)
                    .then(|| type_name(element) + hint)
            }
            _ => None,
        };
        let cause = || {
            format!(
                "argument {number} is no buffer of numbers, tensor map, integer, f32, f64 or null, so Triton cannot take it"
            )
        };
        program.options.push(format!("{ARGUMENT}{}", kind.ok_or_else(cause)?));
    }
    Ok(())
}

fn type_name(element: Element) -> String {
    let name = element.to_string().replace("e4m3", "e4nv").replace("e5m2", "e5");
    name.strip_prefix('f').map_or(name.clone(), |bits| format!("fp{bits}"))
}

fn arguments(program: &Program) -> impl Iterator<Item = &str> {
    program.options.iter().filter_map(|word| word.strip_prefix(ARGUMENT))
}

/// Describes a variant to the compiler, as JSON.
pub fn request(program: &Program, device: &Device) -> String {
    let (entry, arguments) = (program.entries.first(), Vec::from_iter(arguments(program)));
    json!({ "entry": entry, "arguments": arguments, "defines": program.defines, "capability": device.compute_capability }).to_string()
}

/// Takes the compiler's messages, and its machine code, its PTX and its [`Convention`] as JSON.
pub fn built(
    program: &Program,
    log: &str,
    [mut cubin, ptx, convention]: [Vec<u8>; 3],
) -> Result<Built> {
    let (convention, (log, report)) =
        (serde_json::from_slice::<Convention>(&convention)?, cubin::take_report(log));
    let parameter = |((name, _), kind): (&(String, bool), &str)| {
        let passing =
            if kind.starts_with('*') || kind == "null" { Passing::Buffer } else { Passing::Value };
        // No type has such a name, so nothing is checked but the way of passing.
        Some(Parameter { name: name.clone(), type_name: format!("({kind})"), passing })
    };
    let (name, parameters) = (
        program.entries[0].clone(),
        convention.parameters.iter().zip(arguments(program)).map(parameter).collect(),
    );
    let listing = Listing {
        symbols: BTreeMap::from([(name.clone(), convention.symbol.clone())]),
        ptx: String::from_utf8(ptx)?,
    };
    let kernels =
        vec![Signature { name, parameters, local_memory: convention.shared_bytes as u64 }];
    cubin.extend(report.bytes());
    Ok(Built {
        binary: Binary([postcard::to_stdvec(&(listing, convention))?.into(), cubin.into()]),
        log,
        kernels,
    })
}

impl Convention {
    fn of(binary: &Binary) -> Result<Self> {
        Ok(postcard::from_bytes::<(Listing, Self)>(&binary.0[0])?.1)
    }

    /// Drops the arguments that have become constants, and adds Triton's own.
    fn adapt<A: Clone>(&self, arguments: &mut Vec<A>, [scratch, null, shared]: [A; 3]) {
        let mut is_passed = self.parameters.iter().map(|(_, is_passed)| *is_passed);
        arguments.retain(|_| is_passed.next() == Some(true));
        let scratch = (self.scratch_bytes > 0).then_some(scratch).into_iter();
        arguments.extend(scratch.chain(std::iter::repeat(null)).take(self.hidden).chain([shared]));
    }

    /// What is passed for the tensor map with this number: the map that the code expects, and then
    /// the array's shape and its strides in elements.
    fn descriptor(&self, number: usize, map: &TensorMap<Term>) -> Vec<ArgumentTerms> {
        let (tile, swizzle) = self.tiles[number].clone();
        let shape = map.extents.iter().rev().map(|extent| (Element::I32, extent.clone()));
        let strides = map
            .strides
            .iter()
            .rev()
            .map(|bytes| bytes.clone().with(Operator::FloorDivide, map.element_size));
        let strides = strides.chain([Term::Integer(1)]).map(|stride| (Element::I64, stride));
        let numbers = shape
            .chain(strides)
            .map(|(element, term)| ArgumentTerms::Number(element, term).folded());
        let map = ArgumentTerms::TensorMap(TensorMap { tile, swizzle, ..map.clone() }.into());
        [map].into_iter().chain(numbers).collect()
    }

    /// The block and the cluster of a launch with this many axes.
    fn sizes<N: From<usize>>(&self, axes: usize) -> (Option<Vec<N>>, Option<Vec<N>>) {
        let along_x = |size: usize| [size, 1, 1].into_iter().take(axes).map(N::from).collect();
        (Some(along_x(self.threads)), (self.cluster > 1).then(|| along_x(self.cluster)))
    }
}

/// Turns a launch of programs, as Triton counts them, into the launch that its machine code wants.
/// Adds the scratch buffer that this needs, if any, to `buffers`.
pub fn complete(launch: &mut Launch, binary: &Binary, buffers: &mut Vec<Buffer>) -> Result<()> {
    let wanted = Convention::of(binary)?;
    let bytes =
        launch.global.iter().fold(wanted.scratch_bytes, |all, size| all.saturating_mul(*size));
    let name = format!("{SCRATCH} of {bytes} bytes");
    if wanted.scratch_bytes > 0 && buffers.iter().all(|buffer| buffer.name != name) {
        buffers.push(Buffer::new(&name, Element::U8, Layout::dense(&[bytes]), Access::Scratch));
    }
    wanted.adapt(
        &mut launch.arguments,
        [Argument::Buffer(name), Argument::Null, Argument::Local(wanted.shared_bytes)],
    );
    let mut numbers = 0..;
    for argument in std::mem::take(&mut launch.arguments) {
        let Argument::TensorMap(map) = &argument else {
            launch.arguments.push(argument);
            continue;
        };
        let map = map.try_map(|size| Some(Term::Integer((*size).try_into().ok()?)));
        let passed = map.zip(numbers.next()).and_then(|(map, number)| {
            wanted.descriptor(number, &map).iter().map(|part| part.eval(&|_| None)).collect()
        });
        launch
            .arguments
            .extend::<Vec<_>>(passed.context("Triton takes no axis of 2^31 elements or more")?);
    }
    (launch.local, launch.cluster) = wanted.sizes(launch.global.len());
    launch.global[0] = launch.global[0].saturating_mul(wanted.threads * wanted.cluster);
    Ok(())
}

/// Like [`complete`], for formulas. Returns the steps that must come first, which require
/// what the program was specialised on.
pub fn complete_terms(
    launch: &mut LaunchTerms,
    program: &Program,
    binary: &Binary,
) -> Result<Vec<Step>> {
    let mut conditions = Vec::new();
    for (argument, kind) in launch.arguments.iter().zip(arguments(program)) {
        for (_, number) in argument.numbers() {
            conditions.extend(match kind.split_once(':') {
                Some((_, "1")) => Some(number.clone().with(Operator::Equal, 1_i64)),
                Some(_) => Some((number.clone() % Term::Integer(16)).with(Operator::Equal, 0_i64)),
                None => None,
            });
        }
    }
    let wanted = Convention::of(binary)?;
    let shared = ArgumentTerms::Local(wanted.shared_bytes.into());
    let mut steps =
        Vec::from_iter(conditions.into_iter().map(|condition| Step::Require { condition }));
    let bytes =
        launch.global.iter().fold(Term::from(wanted.scratch_bytes), |all, size| all * size.clone());
    steps.extend(
        (wanted.scratch_bytes > 0).then(|| Step::Scratch { buffer: SCRATCH.into(), bytes }),
    );
    wanted.adapt(
        &mut launch.arguments,
        [ArgumentTerms::Buffer(SCRATCH.into()), ArgumentTerms::null(), shared],
    );
    let mut number = 0;
    for argument in std::mem::take(&mut launch.arguments) {
        let ArgumentTerms::TensorMap(map) = &argument else {
            launch.arguments.push(argument);
            continue;
        };
        let fits = |extent: &Term| extent.clone().with(Operator::AtMost, i64::from(i32::MAX));
        steps.extend(map.extents.iter().map(|extent| Step::Require { condition: fits(extent) }));
        launch.arguments.extend(wanted.descriptor(number, map));
        number += 1;
    }
    (launch.local, launch.cluster) = wanted.sizes(launch.global.len());
    launch.global[0] = launch.global[0].clone() * (wanted.threads * wanted.cluster);
    Ok(steps)
}
