//! Generates `NAME.h`. The templates hold what every header has, and all their names start with the
//! target's, so that any headers can be used together.

mod formulas;
mod function;
mod variant;

use std::fmt::Write;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::{Dispatcher, Language};

use self::function::FunctionWriter;
use self::variant::Tables;
use crate::input::refusal;
use crate::results::c_text::{array, fill, identifier, literal, remark};

/// Every header starts with this.
pub const TITLE: &str = "/* Written by `graphrun ship`";

/// The names whose `NAME_t` the system's headers define.
const TAKEN: &str = "clock dev div double float gid id ino key ldiv lldiv locale max_align mode off pid ptrdiff \
    register size ssize time timer uid wchar int8 int16 int32 int64 uint8 uint16 uint32 uint64";

pub fn header(dispatcher: &Dispatcher) -> Result<String> {
    let public = &identifier(&dispatcher.name);
    if TAKEN.split(' ').any(|taken| taken == public) {
        return Err(refusal(format!(
            "C has a type `{public}_t` already; give the header another name with --name"
        )));
    }
    let (prefix, mut tables) = (&format!("{public}_impl"), Tables::default());
    let writers = (0..dispatcher.devices[0].functions.len()).map(|position| FunctionWriter {
        dispatcher,
        public,
        prefix,
        position,
    });
    let (declarations, functions): (String, String) =
        writers.map(|writer| (writer.declarations(), writer.definitions(&mut tables))).unzip();
    let (queue, include, driver) = match dispatcher.language {
        Language::OpenCl => {
            ("cl_command_queue", include_str!("opencl_include.h.in"), include_str!("opencl.h.in"))
        }
        Language::Cuda => ("CUstream", "#include <cuda.h>\n", include_str!("cuda.h.in")),
    };
    let devices = Vec::from_iter(dispatcher.devices.iter().map(|device| remark(&device.name)));
    let programs: usize = dispatcher.devices.iter().map(|device| device.programs.len()).sum();
    let mut fields = vec![
        ("NAME", public.clone()),
        ("CAPITALS", public.to_uppercase()),
        ("P", prefix.clone()),
        ("DEVICES", devices.join(" and ")),
        ("QUEUE", queue.into()),
        ("INCLUDE", include.into()),
        ("DECLARATIONS", declarations),
        ("DATA", data(dispatcher, prefix, &tables)),
        ("PROGRAMS", programs.to_string()),
        ("KERNELS", tables.kernels.len().to_string()),
        ("SCRATCH", (tables.scratch.len() + 1).to_string()),
        ("FUNCTIONS", functions),
    ];
    fields.extend(
        [("ARITHMETIC", include_str!("arithmetic.h.in")), ("DRIVER", driver)]
            .map(|(name, text)| (name, fill(text, &fields))),
    );
    // Two different headers of one name then fail to compile together, and neither is silently dropped.
    fields.push(("DIGEST", format!("{:.16}", Digest::of_value(&fields))));
    Ok(TITLE.to_owned() + &fill(include_str!("header.h.in"), &fields))
}

/// The tables of devices, programs and kernels.
fn data(dispatcher: &Dispatcher, prefix: &str, tables: &Tables) -> String {
    let (mut arrays, mut count) = (String::new(), 0);
    let mut bytes = |bytes: &[u8]| {
        count += 1;
        arrays += &array(&format!("{prefix}_bytes_{count}"), bytes);
        format!("{{{prefix}_bytes_{count}, {}}}", bytes.len())
    };
    let (mut devices, mut programs, mut kernels) = (String::new(), String::new(), String::new());
    for (number, device) in dispatcher.devices.iter().enumerate() {
        let _ = writeln!(
            devices,
            "    {{{}, {}, {}}},",
            literal(&device.name),
            literal(&device.driver),
            u8::from(device.is_gpu)
        );
        // CUDA's driver has no compiler for the source, and takes the PTX among the binaries.
        let is_compiled = !dispatcher.language.features().compiles_without_device;
        let sources = Vec::from_iter(
            device.sources.iter().map(|source| bytes(if is_compiled { &source.0 } else { &[] })),
        );
        for program in &device.programs {
            let texts = [program.define_lines(), program.options.join(" ")]
                .map(|text| bytes(text.as_bytes()));
            let binaries =
                [0, 1].map(|at| bytes(program.binaries.get(at).map_or(&[], |binary| &binary.0)));
            let _ = writeln!(
                programs,
                "    {{{number}, {}, {}, {{{}}}}},",
                sources[program.source],
                texts.join(", "),
                binaries.join(", ")
            );
        }
    }
    for (program, symbol) in &tables.kernels {
        let _ = writeln!(kernels, "    {{{program}, {}}},", literal(symbol));
    }
    format!(
        "{arrays}static const {prefix}_device {prefix}_devices[] = {{\n{devices}}};\n\
         static const {prefix}_program {prefix}_programs[] = {{\n{programs}}};\n\
         static const {prefix}_kernel {prefix}_kernels[] = {{\n{kernels}}};\n"
    )
}
