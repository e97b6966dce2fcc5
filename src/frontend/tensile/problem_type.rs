//! Reads a config's ProblemType, which says what kind of GEMM to run, and refuses other operations.

use graphrun_kernels::Element;
use serde_json::{Value as Json, json};

use super::notes::Notes;
use super::yaml::{Map, Node, Result};

/// The largest stride or offset that a config may give, in elements.
pub const MOST_STRIDE: i64 = 1 << 40;

const SUPPORTED: &str = "graphrun runs GEMM in single (s), double (d) and half (h) precision";

/// Tensile's data types, in the order of their numbers. Each has its letter, its long name, and a
/// description for messages.
const TYPES: [(&str, &str, &str); 14] = [
    ("s", "single", "single"),
    ("d", "double", "double"),
    ("c", "complexsingle", "complex single"),
    ("z", "complexdouble", "complex double"),
    ("h", "half", "half"),
    ("4xi8", "int8x4", "packed 8-bit integer, int8x4"),
    ("i", "int32", "integer, int32"),
    ("b", "bfloat16", "bfloat16, bf16"),
    ("i8", "int8", "8-bit integer, int8"),
    ("x", "xfloat32", "xfloat32"),
    ("f8", "float8", "8-bit float"),
    ("b8", "bfloat8", "8-bit float"),
    ("f8b8", "float8bfloat8", "8-bit float"),
    ("b8f8", "bfloat8float8", "8-bit float"),
];

const KEYS: &str = "OperationType DataType DestDataType ComputeDataType HighPrecisionAccumulate \
    SilentHighPrecisionAccumulate TransposeA TransposeB Batched StridedBatched UseBeta \
    ComplexConjugateA ComplexConjugateB UseInitialStridesAB UseInitialStridesCD SetConstStrideA \
    SetConstStrideB ZeroPadA ZeroPadB MirrorDimsA MirrorDimsB IndexAssignmentsA IndexAssignmentsB \
    IndexAssignmentsLD NumIndicesC NumIndicesLD ConvolutionConfig F32XdlMathOp TileAwareSelection \
    Fp16AltImpl Fp16AltImplRound DataTypeA DataTypeB";

/// A kind of GEMM.
#[derive(Clone, Debug)]
pub struct ProblemType {
    /// Tensile's name for the problem type, such as `Cijk_Ailk_Bljk_DB`.
    pub name: String,
    pub input: Element,
    pub output: Element,
    /// The type of alpha and beta.
    pub compute: Element,
    pub transpose_a: bool,
    pub transpose_b: bool,
    pub batched: bool,
    pub use_beta: bool,
    /// For A and B, the strides that SetConstStride fixes: element, leading and batch.
    pub fixed_strides: [[Option<usize>; 3]; 2],
    strided_batched: bool,
}

impl ProblemType {
    pub fn read(node: &Node, notes: &mut Notes) -> Result<Self> {
        let map = &*node.map("a ProblemType")?;
        refuse_other_operations(map)?;
        notes.check_keys(map, "ProblemType key", KEYS);
        let input = element(map, "DataType")?
            .ok_or_else(|| node.error("this ProblemType has no DataType; add `DataType: s`"))?;
        for key in ["DataTypeA", "DataTypeB"] {
            if let Some(node) = map.get(key)
                && element(map, key)? != Some(input)
            {
                return Err(node.error(format!("a {key} other than the DataType is not supported")));
            }
        }
        let output = element(map, "DestDataType")?.unwrap_or(input);
        let mut compute = element(map, "ComputeDataType")?.unwrap_or(output);
        let high_precision = map.flag("HighPrecisionAccumulate", false)?;
        if high_precision && compute == Element::F16 {
            compute = Element::F32;
        }
        let letters: String = [input, output, compute].map(letter).iter().collect();
        if !["SSS", "DDD", "HHH", "HHS", "HSS"].contains(&&*letters) {
            return Err(node.error(format!(
                "the input, destination and compute types {} are not supported together; \
                 use sss, ddd, hhh, hhs or hss",
                letters.to_lowercase()
            )));
        }
        let mut kind = Self {
            name: String::new(),
            input,
            output,
            compute,
            transpose_a: map.flag("TransposeA", false)?,
            transpose_b: map.flag("TransposeB", true)?,
            batched: map.flag("Batched", false)?,
            use_beta: map.flag("UseBeta", true)?,
            fixed_strides: Default::default(),
            strided_batched: map.flag("StridedBatched", true)?,
        };
        for (operand, key) in ["SetConstStrideA", "SetConstStrideB"].into_iter().enumerate() {
            for pair in map.list(key)? {
                let (axis, stride) = kind.fixed_stride(operand, key, pair)?;
                kind.fixed_strides[operand][axis] = Some(stride);
            }
        }

        let spell = |indices: &[usize]| -> String {
            indices.iter().map(|&index| ['i', 'j', 'k', 'l'][index]).collect()
        };
        let (a, b) = (spell(&kind.indices(0)), spell(&kind.indices(1)));
        let c = if kind.batched { "ijk" } else { "ij" };
        let types = if input == compute { letter(input).to_string() } else { letters + "_" };
        let marks = [
            (kind.use_beta, "B"),
            (high_precision && !map.flag("SilentHighPrecisionAccumulate", false)?, "H"),
            (map.flag("UseInitialStridesAB", false)?, "I"),
            (map.flag("UseInitialStridesCD", false)?, "Ic"),
            (!kind.strided_batched, "_GB"),
        ];
        let marks: String = marks.iter().filter(|mark| mark.0).map(|mark| mark.1).collect();
        kind.name = format!("C{c}_A{a}_B{b}_{types}{marks}");
        Ok(kind)
    }

    /// How many sizes a problem has.
    pub fn rank(&self) -> usize {
        3 + usize::from(self.batched)
    }

    /// For A (operand 0) or B (operand 1), the index of the problem's size along each axis, fastest
    /// axis first.
    fn indices(&self, operand: usize) -> Vec<usize> {
        let k = self.rank() - 1;
        let along_k = [self.transpose_a, !self.transpose_b][operand];
        let mut indices = if along_k { vec![k, operand] } else { vec![operand, k] };
        indices.extend(self.batched.then_some(2));
        indices
    }

    fn fixed_stride(&self, operand: usize, key: &str, pair: &Node) -> Result<(usize, usize)> {
        let indices = self.indices(operand);
        if let [index, stride] = pair.ints(key, 0..=MOST_STRIDE)?[..]
            && let Some(axis) = indices.iter().position(|&own| own as i64 == index)
        {
            return Ok((axis, stride as usize));
        }
        Err(pair
            .error(format!("{key} takes [index, stride] pairs, with an index from {indices:?}")))
    }

    /// The problem type as a logic file holds it, with each data type as its number.
    pub fn to_json(&self) -> Json {
        let number =
            |of| TYPES.iter().position(|kind| kind.0.to_uppercase() == letter(of).to_string());
        json!({
            "OperationType": "GEMM",
            "DataType": number(self.input),
            "DestDataType": number(self.output),
            "ComputeDataType": number(self.compute),
            "HighPrecisionAccumulate": self.input != self.compute,
            "TransposeA": self.transpose_a,
            "TransposeB": self.transpose_b,
            "Batched": self.batched,
            "StridedBatched": self.strided_batched,
            "UseBeta": self.use_beta,
            "IndexAssignmentsA": self.indices(0),
            "IndexAssignmentsB": self.indices(1),
            "NumIndicesC": self.rank() - 1,
        })
    }
}

fn refuse_other_operations(map: &Map) -> Result<()> {
    if let Some(node) = map.get("OperationType") {
        let operation = node.text("OperationType")?;
        let words = match &*operation {
            "GEMM" => None,
            "TensorContraction" => Some(" (a tensor contraction)"),
            other if other.starts_with("Convolution") => Some(" (a convolution)"),
            _ => Some(""),
        };
        if let Some(words) = words {
            let message = format!("OperationType {operation}{words} is not supported: {SUPPORTED}");
            return Err(node.error(message));
        }
    }
    for (key, words) in [
        ("ZeroPadA", "a convolution feature"),
        ("ZeroPadB", "a convolution feature"),
        ("MirrorDimsA", "a convolution feature"),
        ("MirrorDimsB", "a convolution feature"),
        ("F32XdlMathOp", "xfloat32 arithmetic"),
        ("Activation", "a fused activation"),
        ("UseBias", "a fused bias"),
        ("GroupedGemm", "a grouped GEMM"),
        ("Sparse", "a sparse operand"),
    ] {
        if let Some(node) = map.get(key).filter(|node| node.is_set()) {
            return Err(node.error(format!("{key} ({words}) is not supported: {SUPPORTED}")));
        }
    }
    Ok(())
}

fn element(map: &Map, key: &str) -> Result<Option<Element>> {
    let Some(node) = map.get(key) else { return Ok(None) };
    let given = node.text(key)?;
    let word = given.to_lowercase();
    let by_name = || TYPES.iter().find(|(short, long, _)| word == *short || word == *long);
    match word.parse().ok().and_then(|number: usize| TYPES.get(number)).or_else(by_name) {
        Some(("s", ..)) => Ok(Some(Element::F32)),
        Some(("d", ..)) => Ok(Some(Element::F64)),
        Some(("h", ..)) => Ok(Some(Element::F16)),
        Some((.., words)) => {
            Err(node.error(format!("{key} {given} ({words}) is not supported: {SUPPORTED}")))
        }
        None => Err(node.error(format!("{key} {given} is not supported: {SUPPORTED}"))),
    }
}

fn letter(element: Element) -> char {
    match element {
        Element::F16 => 'H',
        Element::F64 => 'D',
        _ => 'S',
    }
}
