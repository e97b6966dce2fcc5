//! The bundled operations: for each, a kernel source, a tuning space and a host reference.

mod dilate;
pub mod gemm;
mod parameters;
mod softmax;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use crate::{Access, Device, Element, Launch, Layout, Tolerance};
pub use dilate::{Dilate, Shape};
pub use gemm::{Gemm, Strides};
pub use parameters::MOST_EXTENT;
pub use softmax::Softmax;

/// The values of an operation's tuning parameters. One that is absent takes its default.
pub type Params = BTreeMap<String, i64>;

/// One problem of a bundled operation, such as a GEMM of given sizes and types.
pub trait Operation: Send + Sync {
    /// The problem in words. Problems with equal descriptions have equal references on equal inputs.
    fn describe(&self) -> String;

    /// The inputs, then the one output.
    fn operands(&self) -> Vec<Operand>;

    /// The variants that suit a device.
    fn tuning(&self, device: &Device) -> Tuning;

    /// How a variant runs, or why it cannot on this device.
    fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String>;

    /// Every `step`-th element of the right answer in row-major order, as bytes of the returned type.
    /// `inputs` holds the whole buffer of each operand that is read, in order.
    fn reference(&self, inputs: &[&[u8]], step: usize) -> (Element, Vec<u8>);

    /// The rounding error to allow, given the largest finite magnitude in each input.
    fn tolerance(&self, magnitudes: &[f64]) -> Tolerance;

    /// The name of the operation's rate, such as `GFLOP/s`, and its value for a time of one second.
    fn rate(&self) -> (&'static str, f64);
}

/// An input or output array of an operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    /// The buffer's name in a plan's launches.
    pub name: &'static str,
    /// The type of its elements.
    pub element: Element,
    /// Where they lie.
    pub layout: Layout,
    /// How it is used.
    pub access: Access,
}

/// A tuning space.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    /// Each parameter and its values.
    pub params: Vec<(&'static str, Vec<i64>)>,
    /// Conditions on the parameters, in Python's syntax.
    pub constraints: Vec<String>,
    /// Points of the space to try first, the most promising first.
    pub starts: Vec<Params>,
    /// How many evaluations a search gets unless the user says otherwise.
    pub budget: usize,
}

/// Everything needed to run one variant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The name of the bundled source file.
    pub source: &'static str,
    /// The macros that select the variant. They hold no problem size.
    pub defines: Vec<(String, String)>,
    /// Further buffers: name, type and length.
    pub scratch: Vec<(&'static str, Element, usize)>,
    /// The launches, in order. All of them are timed.
    pub launches: Vec<Launch>,
}

impl Plan {
    fn new(source: &'static str, defines: Vec<(String, String)>) -> Self {
        Self { source, defines, scratch: Vec::new(), launches: Vec::new() }
    }
}

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../cl/", $name)))),*]
    };
}

/// The bundled `.cl` files and their headers: name and text.
pub const SOURCES: &[(&str, &str)] = embed![
    "dilate.cl",
    "dilate_strip.h",
    "gemm.cl",
    "gemm_operand.h",
    "gemm_pack.h",
    "gemm_scalar.h",
    "gemm_store.h",
    "gemm_tensor.h",
    "gemm_tile.h",
    "ptx.h",
    "softmax.cl",
    "vector.h"
];
