//! Triton functions as CUDA programs. The caller runs Triton's compiler, and this turns what that has
//! made into a build and its launches.
//!
//! A function is compiled for the types of its arguments, so those are among its program's options.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::compile::Listing;
use crate::backend::nvidia::cubin;
use crate::model::argument::{Argument, Buffer};
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::job::Launch;
use crate::model::program::{Binary, Built, Program};
use crate::model::signature::{Parameter, Passing, Signature};

const ARGUMENT: &str = "--argument=";
/// The parameters that Triton takes as options, and that its source therefore never names.
pub const OPTIONS: [&str; 4] = ["num_warps", "num_stages", "num_ctas", "maxnreg"];

/// How the machine code wants to be launched. It follows the [`Listing`] in a binary.
#[derive(Serialize, Deserialize)]
struct Convention {
    symbol: String,
    /// The name of each of the function's parameters, and whether it is still passed.
    parameters: Vec<(String, bool)>,
    /// How many pointers of Triton's own follow.
    hidden: usize,
    threads: usize,
    cluster: usize,
    shared_bytes: usize,
}

/// Makes a program that of one function with these arguments. The error names one that Triton cannot take.
pub fn specialise<'a>(
    program: &mut Program,
    entry: &str,
    arguments: &[Argument],
    buffer: impl Fn(&str) -> Option<&'a Buffer>,
) -> Result<(), String> {
    program.options.push(format!("--entry={entry}"));
    for (number, argument) in (1..).zip(arguments) {
        let kind = match argument {
            Argument::Null => Some("null".into()),
            Argument::Buffer(name) => buffer(name)
                .and_then(|buffer| buffer.element.as_number())
                .map(|element| format!("*{}:16", type_name(element))),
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
                "argument {number} is no buffer of numbers, integer, f32, f64 or null, so Triton cannot take it"
            )
        };
        program.options.push(format!("{ARGUMENT}{}", kind.ok_or_else(cause)?));
    }
    Ok(())
}

fn type_name(element: Element) -> String {
    let name = element.to_string();
    name.strip_prefix('f').map_or(name.clone(), |bits| format!("fp{bits}"))
}

fn arguments(program: &Program) -> impl Iterator<Item = &str> {
    program.options.iter().filter_map(|word| word.strip_prefix(ARGUMENT))
}

/// The program's Python source.
pub fn text(program: &Program) -> Vec<u8> {
    program.source.texts().last().map(|(_, text)| text.to_vec()).unwrap_or_default()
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

/// Turns a launch of programs, as Triton counts them, into the launch that its machine code wants.
pub fn complete(launch: &mut Launch, binary: &Binary) -> Result<()> {
    let (_, Convention { parameters, hidden, threads, cluster, shared_bytes, .. }) =
        postcard::from_bytes::<(Listing, Convention)>(&binary.0[0])?;
    let mut is_passed = parameters.iter().map(|(_, is_passed)| *is_passed);
    launch.arguments.retain(|_| is_passed.next() == Some(true));
    launch
        .arguments
        .extend(std::iter::repeat_n(Argument::Null, hidden).chain([Argument::Local(shared_bytes)]));
    let along_x = |size: usize| Vec::from_iter([size, 1, 1].into_iter().take(launch.global.len()));
    (launch.local, launch.cluster) =
        (Some(along_x(threads)), (cluster > 1).then(|| along_x(cluster)));
    launch.global[0] = launch.global[0].saturating_mul(threads * cluster);
    Ok(())
}
