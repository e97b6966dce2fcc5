//! Asks the compiler what a program's own types are. OpenCL tells only the name of a parameter's
//! type, which says nothing if it is a typedef or a struct.
//!
//! A *probe* is the program with a few constants and one more kernel, which copies the constants
//! out. For each type, one constant is initialised with a long list of 1s, and another with -2s.
//! (It is not -1, because LLVM fills the padding of a vector whose bytes are all equal.) C
//! hands these to the fields, lanes and array elements in order, and converts each to its type. So
//! the bytes show where every number lies, how wide it is and whether it is a float, and graphrun
//! needs to know no field's name.

use std::fmt::Write;
use std::sync::Arc;

use crate::model::element::Element;
use crate::model::program::Program;
use crate::model::source::{Source, mark};
use crate::model::type_layout::{DeclaredType, Number, TypeLayout};

/// The probe's kernel. Its only argument is the output, and it needs one work-item for each byte.
pub(crate) const ENTRY: &str = "graphrun_probe";
/// The length of the two lists.
const NUMBERS: usize = 512;
/// How many bytes of a constant are copied out.
const BYTES: usize = 4096;
/// The output for one type: a row of facts, and a row for each of the two constants.
pub(crate) const BYTES_FOR_TYPE: usize = 3 * BYTES;
/// What `__builtin_classify_type` gives for a union.
const UNION_CLASS: u64 = 13;
/// The types of which no constant can be declared.
const OPAQUE: [&str; 14] = [
    "half",
    "sampler_t",
    "image1d_t",
    "image1d_array_t",
    "image1d_buffer_t",
    "image2d_t",
    "image2d_array_t",
    "image3d_t",
    "__write_only image1d_t",
    "__write_only image1d_array_t",
    "__write_only image1d_buffer_t",
    "__write_only image2d_t",
    "__write_only image2d_array_t",
    "void",
];

/// What a probe asks about each of its types.
#[derive(Clone, Copy)]
pub(crate) enum Question {
    /// Where the type's numbers lie. The probe does not compile if the type is not plain data.
    Layout,
    /// Which of the opaque types it is.
    Opaque,
}

/// The probe for these types of a program.
pub(crate) fn program(program: &Program, names: &[String], question: Question) -> Program {
    let (mut text, mut copies) = (String::new(), String::new());
    // The names are the compiler's, so a macro of the same name must not be expanded in them.
    for word in names.iter().flat_map(|name| name.split(' ')) {
        let _ = writeln!(text, "#undef {word}");
    }
    for (index, name) in names.iter().enumerate() {
        let [facts, ones, minus_twos] =
            [0, 1, 2].map(|row| format!("graphrun_{}", 3 * index + row));
        let (values, rows) = match question {
            Question::Layout => {
                let list = |value| vec![value; NUMBERS].join(",");
                let _ = writeln!(
                    text,
                    "__constant struct {{ {name} graphrun_value; char graphrun_rest[{NUMBERS}]; }}\n\
                     {ones} = {{{}}}, {minus_twos} = {{{}}};",
                    list("1"),
                    list("-2")
                );
                (format!("sizeof({name}), __builtin_classify_type({ones}.graphrun_value)"), 3)
            }
            Question::Opaque => {
                let is = |other| format!("__builtin_types_compatible_p({name}, {other})");
                (OPAQUE.map(is).join(", "), 1)
            }
        };
        let _ = writeln!(text, "__constant ulong {facts}[] = {{{values}}};");
        for (row, constant) in [facts, ones, minus_twos].iter().take(rows).enumerate() {
            let _ = writeln!(
                copies,
                "if (graphrun_at / {BYTES} == {} && graphrun_at % {BYTES} < sizeof({constant}))\n\
                 graphrun_byte = ((__constant uchar *)&{constant})[graphrun_at % {BYTES}];",
                3 * index + row
            );
        }
    }
    let _ = writeln!(
        text,
        "__kernel void {ENTRY}(__global uchar *graphrun_out) {{\n\
         size_t graphrun_at = get_global_id(0);\nuchar graphrun_byte = 0;\n\
         {copies}graphrun_out[graphrun_at] = graphrun_byte;\n}}"
    );
    let main = format!("{}\n{}{text}\n", program.source.main, mark("<type probe>"));
    let mut options = program.options.clone();
    options.retain(|option| !option.starts_with("-Werror"));
    options.push("-w".into());
    let source = Arc::new(Source { main, ..Source::clone(&program.source) });
    Program { source, options, ..program.clone() }
}

/// Reads the [`BYTES_FOR_TYPE`] bytes that a probe has written about one type.
pub(crate) fn answer(output: &[u8], question: Question) -> DeclaredType {
    let (facts, constants) = output.split_at(BYTES);
    let fact = |index: usize| u64::from_le_bytes(facts.as_chunks().0[index]);
    match question {
        Question::Layout if fact(1) == UNION_CLASS => {
            let size = fact(0) as usize;
            DeclaredType::Data(TypeLayout { size, numbers: Vec::new(), described: 0 })
        }
        Question::Layout => {
            let (ones, minus_twos) = constants.split_at(BYTES);
            layout(fact(0) as usize, ones, minus_twos)
                .map_or(DeclaredType::Unknown, DeclaredType::Data)
        }
        Question::Opaque => (OPAQUE.iter().enumerate().find(|(index, _)| fact(*index) != 0))
            .and_then(|(_, name)| DeclaredType::built_in(name.trim_start_matches("__write_only ")))
            .unwrap_or(DeclaredType::Unknown),
    }
}

/// Finds the numbers in the two constants. Returns `None` if some bytes are no number.
fn layout(size: usize, ones: &[u8], minus_twos: &[u8]) -> Option<TypeLayout> {
    use Element::*;
    // Wider types come first, since the start of a wide integer looks like a narrow one. The last
    // pattern is that of a `bool`.
    let patterns = [F64, I64, F32, I32, F16, I16, I8].map(|element| (element, -2.0));
    let patterns: Vec<_> = (patterns.into_iter().chain([(U8, 1.0)]))
        .map(|(element, second)| (element, element.encode([1.0]), element.encode([second])))
        .collect();
    let (mut numbers, mut offset, mut described) = (Vec::new(), 0, 0);
    while offset < size.min(BYTES - 8) {
        let found = patterns.iter().find(|(_, one, minus_two)| {
            ones[offset..].starts_with(one) && minus_twos[offset..].starts_with(minus_two)
        });
        match found {
            Some((element, ..)) => {
                numbers.push(Number { offset, size: element.size(), is_float: element.is_float() });
                offset += element.size();
                described = offset;
            }
            None if minus_twos[offset] == 0 => offset += 1,
            None => return None,
        }
    }
    // The lists were long enough if some of their values were left for the bytes after the type.
    let is_whole = size < BYTES - 8 && ones[size] == 1;
    Some(TypeLayout { size, numbers, described: if is_whole { size } else { described } })
}
