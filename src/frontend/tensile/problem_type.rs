//! Reads a config's ProblemType, which says what kind of product to run.

use graphrun_kernels::library::NumberFormat;
use serde_json::{Value as Json, json};

use super::convolution::Convolution;
use super::data_types::DataTypes;
use super::indices::Indices;
use super::notes::Notes;
use super::yaml::{Node, Result};

const OPERATIONS: [&str; 4] =
    ["GEMM", "TensorContraction", "ConvolutionForward", "ConvolutionBackwardData"];
const KEYS: &str = "OperationType DataType DestDataType ComputeDataType HighPrecisionAccumulate \
    SilentHighPrecisionAccumulate TransposeA TransposeB Batched StridedBatched UseBeta \
    ComplexConjugateA ComplexConjugateB UseInitialStridesAB UseInitialStridesCD SetConstStrideA \
    SetConstStrideB ZeroPadA ZeroPadB MirrorDimsA MirrorDimsB IndexAssignmentsA IndexAssignmentsB \
    IndexAssignmentsLD NumIndicesC NumIndicesLD ConvolutionConfig F32XdlMathOp TileAwareSelection \
    Fp16AltImpl Fp16AltImplRound DataTypeA DataTypeB AllowNoFreeDims \
    StochasticRounding";

/// A kind of GEMM, contraction or convolution.
#[derive(Clone, Debug)]
pub struct ProblemType {
    /// Tensile's name for the problem type, such as `Cijk_Ailk_Bljk_DB`.
    pub name: String,
    operation: &'static str,
    pub types: DataTypes,
    pub indices: Indices,
    pub convolution: Option<Convolution>,
    pub use_beta: bool,
    /// Whether the first stride of A and B, and of C and D, may be other than 1.
    pub initial_strides: [bool; 2],
    strided_batched: bool,
}

impl ProblemType {
    pub fn read(node: &Node, notes: &mut Notes) -> Result<Self> {
        let map = &*node.map("a ProblemType")?;
        for (key, words) in [
            ("Activation", "a fused activation"),
            ("UseBias", "a fused bias"),
            ("GroupedGemm", "a grouped GEMM"),
            ("Sparse", "a sparse operand"),
        ] {
            if let Some(node) = map.get(key).filter(|node| node.is_set()) {
                return Err(node.error(format!("{key} ({words}) is not supported; remove it")));
            }
        }
        notes.check_keys(map, "ProblemType key", KEYS);
        let operation = map.word("OperationType", OPERATIONS[0], &OPERATIONS)?;
        let (mut indices, convolution) = match operation {
            "GEMM" => (Indices::of_gemm(map)?, None),
            "TensorContraction" => (Indices::of_contraction(node, map)?, None),
            _ => {
                let convolution = Convolution::read(map, operation != "ConvolutionForward", notes)?;
                (convolution.indices.clone(), Some(convolution))
            }
        };
        indices.read_access(map, convolution.is_some())?;
        let types = DataTypes::read(node, map)?;
        let use_beta = map.flag("UseBeta", convolution.is_none())?
            && convolution.as_ref().is_none_or(Convolution::is_pointwise);
        let a = &indices.factors[0];
        let is_strided = convolution.is_some() && !a.fixed_strides.contains(&(a.indices[0], 1));
        let initial_strides = [
            map.flag("UseInitialStridesAB", false)? || is_strided,
            map.flag("UseInitialStridesCD", false)?,
        ];
        let strided_batched = map.flag("StridedBatched", true)?;
        let marks = [
            (use_beta, "B"),
            (
                map.flag("HighPrecisionAccumulate", false)?
                    && !map.flag("SilentHighPrecisionAccumulate", false)?,
                "H",
            ),
            (initial_strides[0], "I"),
            (initial_strides[1], "Ic"),
            (!strided_batched, "_GB"),
            (types.inputs[0] == NumberFormat::XF32, "_MX"),
            (map.flag("StochasticRounding", false)?, "_SR"),
        ];
        if marks[6].0 {
            notes.no_effect("entries", "StochasticRounding");
        }
        let marks: String = marks.iter().filter(|mark| mark.0).map(|mark| mark.1).collect();
        let name = format!("{}_{}{marks}", indices.letters(), types.letters());
        Ok(Self {
            name,
            operation,
            types,
            indices,
            convolution,
            use_beta,
            initial_strides,
            strided_batched,
        })
    }

    pub fn is_gemm(&self) -> bool {
        self.operation == "GEMM"
    }

    /// How many sizes a problem has.
    pub fn rank(&self) -> usize {
        self.indices.rank()
    }

    /// How many leading dimensions may follow a problem's sizes.
    pub fn leading_dimensions(&self) -> usize {
        if self.is_gemm() { 4 } else { 0 }
    }

    /// For A and B, whether the fastest axis is summed over.
    pub fn along_k(&self) -> [bool; 2] {
        self.indices.factors.each_ref().map(|factor| factor.indices[0] >= self.indices.kept)
    }

    /// The problem type as a logic file holds it, with each data type as its number.
    pub fn to_json(&self) -> Json {
        let ([input, output, compute], [a, b]) = (self.types.numbers, &self.indices.factors);
        let mut object = json!({
            "OperationType": self.operation,
            "DataType": input,
            "DestDataType": output,
            "ComputeDataType": compute,
            "HighPrecisionAccumulate": input != compute,
            "TransposeA": self.along_k()[0],
            "TransposeB": !self.along_k()[1],
            "Batched": self.is_gemm() && self.indices.kept == 3,
            "StridedBatched": self.strided_batched,
            "UseBeta": self.use_beta,
            "IndexAssignmentsA": a.indices,
            "IndexAssignmentsB": b.indices,
            "NumIndicesC": self.indices.kept,
        });
        for (factor, letter) in [(a, "A"), (b, "B")] {
            let end = |end: Option<usize>| end.map_or(-1, |end| end as i64);
            let pads = factor
                .pads
                .iter()
                .map(|pad| json!([pad.free, pad.bound, end(pad.ends[0]), end(pad.ends[1])]));
            for (key, value, is_set) in [
                ("ZeroPad", pads.collect(), !factor.pads.is_empty()),
                ("MirrorDims", json!(factor.mirrored), !factor.mirrored.is_empty()),
                ("ComplexConjugate", json!(true), factor.is_conjugated),
            ] {
                if is_set {
                    object[format!("{key}{letter}")] = value;
                }
            }
        }
        object
    }
}
