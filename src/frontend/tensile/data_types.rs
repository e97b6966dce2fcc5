//! Reads a ProblemType's data types.

use graphrun_kernels::library::NumberFormat::{self, *};

use super::yaml::{Map, Node, Result};

/// Tensile's data types, in the order of their numbers. Each has its short name, its long name, and
/// its formats in A and in B.
const TYPES: [(&str, &str, [NumberFormat; 2]); 14] = [
    ("S", "single", [F32; 2]),
    ("D", "double", [F64; 2]),
    ("C", "complexsingle", [Complex64; 2]),
    ("Z", "complexdouble", [Complex128; 2]),
    ("H", "half", [F16; 2]),
    ("4xi8", "int8x4", [I8x4; 2]),
    ("I", "int32", [I32; 2]),
    ("B", "bfloat16", [BF16; 2]),
    ("I8", "int8", [I8; 2]),
    ("X", "xfloat32", [XF32; 2]),
    ("F8", "float8", [F8; 2]),
    ("B8", "bfloat8", [BF8; 2]),
    ("F8B8", "float8bfloat8", [F8, BF8]),
    ("B8F8", "bfloat8float8", [BF8, F8]),
];

#[derive(Clone, Copy, Debug)]
pub struct DataTypes {
    /// Tensile's numbers for the input, the destination and the compute type.
    pub numbers: [usize; 3],
    /// The formats of A and B.
    pub inputs: [NumberFormat; 2],
    pub output: NumberFormat,
    /// The format of alpha and beta.
    pub compute: NumberFormat,
}

impl DataTypes {
    pub fn read(node: &Node, map: &Map) -> Result<Self> {
        let input = number(map, "DataType")?
            .ok_or_else(|| node.error("this ProblemType has no DataType; add `DataType: s`"))?;
        let mut inputs = TYPES[input].2;
        for (key, format) in ["DataTypeA", "DataTypeB"].into_iter().zip(inputs) {
            if let Some(node) = map.get(key)
                && number(map, key)?
                    .is_some_and(|given| given != input && TYPES[given].2 != [format; 2])
            {
                return Err(node.error(format!("a {key} other than the DataType is not supported")));
            }
        }
        let of =
            |format| TYPES.iter().position(|(.., pair)| *pair == [format; 2]).unwrap_or_default();
        let output = number(map, "DestDataType")?.unwrap_or(match inputs {
            [I8 | I8x4, _] => of(I32),
            [a, b] if a != b => of(BF8),
            _ => input,
        });
        let mut compute = number(map, "ComputeDataType")?.unwrap_or(output);
        let is_widened =
            map.flag("HighPrecisionAccumulate", false)? || matches!(inputs[0], F8 | BF8);
        if is_widened && matches!(TYPES[compute].2[0], F16 | BF16 | F8 | BF8) {
            compute = of(F32);
        }
        let numbers = [input, output, compute];
        // The destination of mixed 8-bit floats may be given as that mixed type.
        let [output, compute] = [output, compute].map(|number| match TYPES[number].2 {
            [a, b] if a != b => BF8,
            [format, _] => format,
        });
        let is_supported = match inputs[0] {
            F16 | BF16 => [output, compute].iter().all(|format| [inputs[0], F32].contains(format)),
            F8 | BF8 => [F8, BF8, F16, F32].contains(&output) && compute == F32,
            I8 | I8x4 => [output, compute] == [I32; 2],
            I32 | XF32 => false,
            format => [output, compute] == [format; 2],
        };
        if !is_supported {
            let [input, output, compute] = numbers.map(|number| TYPES[number].1);
            return Err(node.error(format!(
                "the input, destination and compute types {input}, {output} and {compute} are not \
                 supported together; leave out DestDataType and ComputeDataType to get the usual ones"
            )));
        }
        if inputs == [F32; 2] && number(map, "F32XdlMathOp")? == Some(of(XF32)) {
            inputs = [XF32; 2];
        }
        Ok(Self { numbers, inputs, output, compute })
    }

    /// The types as they appear in a problem type's name.
    pub fn letters(&self) -> String {
        let [input, output, compute] = self.numbers.map(|number| TYPES[number].0);
        if input == output && input == compute {
            input.into()
        } else {
            format!("{input}{output}{compute}_")
        }
    }
}

fn number(map: &Map, key: &str) -> Result<Option<usize>> {
    let Some(node) = map.get(key) else { return Ok(None) };
    let given = node.text(key)?;
    let by_name = || {
        TYPES.iter().position(|(short, long, _)| {
            [short, long].iter().any(|name| given.eq_ignore_ascii_case(name))
        })
    };
    let number = given.parse().ok().filter(|number| *number < TYPES.len()).or_else(by_name);
    let names = || TYPES.map(|(name, ..)| name.to_lowercase()).join(", ");
    number.map(Some).ok_or_else(|| {
        node.error(format!("{key} {given} is not supported; the types are {}", names()))
    })
}
