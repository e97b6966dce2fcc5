//! GEMM as an [`Operation`].

use super::problem::{Gemm, SCALES, ScaleFactors, Strides};
use super::variant::Variant;
use super::{cuda, plan, reference, space};
use crate::library::extent::Extent;
use crate::library::operation::{Operand, Operation, Params, Plan, Tuning, USUAL_ERROR_SHARE};
use crate::model::argument::{Access, Layout};
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::language::Language;
use crate::model::tolerance::Tolerance;

impl Gemm {
    /// The names of all tuning parameters. A problem's space may have only some of them.
    pub fn parameter_names(language: Language) -> Vec<String> {
        match language {
            Language::OpenCl => Variant::names(),
            Language::Cuda => cuda::parameter_names(),
        }
    }

    /// The bytes of local memory that a variant needs; 0 if a parameter is unknown or out of range.
    pub fn local_memory(&self, params: &Params) -> u64 {
        Variant::resolve(params).map_or(0, |variant| variant.local_memory(self))
    }
}

impl<S: Extent> Gemm<S> {
    /// [`Operation::plan`], for plain or traced sizes.
    pub fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
        match device.language {
            Language::OpenCl => plan::plan(self, device, &Variant::choose(self, device, params)?),
            Language::Cuda => cuda::plan(self, device, params),
        }
    }
}

impl Operation for Gemm {
    fn describe(&self) -> String {
        let Self { input, output, m, n, k, batch, alpha, beta, .. } = *self;
        let letter = |transpose| if transpose { 'T' } else { 'N' };
        let (a, b) = (letter(self.transpose_a), letter(self.transpose_b));
        let mut words = format!(
            "gemm {input} to {output}, {a}{b}, m {m}, n {n}, k {k}, batch {batch}, \
             alpha {alpha:?}, beta {beta:?}"
        );
        for Operand { name, layout, .. } in self.operands() {
            if !layout.is_dense() {
                let strides: Vec<_> = layout.axes.iter().map(|&(_, stride)| stride).collect();
                words += &format!(", {name} at {} with strides {strides:?}", layout.offset);
            }
        }
        for factor in self.scaled_factors() {
            words += &format!(", {} as {:?}", SCALES[factor], self.scaling[factor]);
        }
        words
            + if self.in_place { ", in place" } else { "" }
            + if self.fast_sums { ", fast sums" } else { "" }
    }

    fn operands(&self) -> Vec<Operand> {
        let Self { input, output, m, n, k, .. } = *self;
        let operand = |name, element, at: Strides, (rows, columns), access| {
            let axes = vec![(self.batch, at.batch), (columns, at.leading), (rows, at.element)];
            Operand { name, element, layout: Layout { offset: at.offset, axes }, access }
        };
        let mut operands = vec![
            operand("a", input, self.a, if self.transpose_a { (k, m) } else { (m, k) }, Access::In),
            operand("b", input, self.b, if self.transpose_b { (n, k) } else { (k, n) }, Access::In),
        ];
        operands.extend(self.scaled_factors().map(|factor| {
            let shape = match self.scaling[factor] {
                ScaleFactors::Vector => vec![self.batch, [m, n][factor]],
                _ => vec![1],
            };
            let (name, layout) = (SCALES[factor], Layout::dense(&shape));
            Operand { name, element: Element::F32, layout, access: Access::In }
        }));
        if self.in_place {
            operands.push(operand("d", output, self.d, (m, n), Access::InOut));
        } else {
            operands.push(operand("c", output, self.c, (m, n), Access::In));
            operands.push(operand("d", output, self.d, (m, n), Access::Out));
        }
        operands
    }

    fn tuning(&self, device: &Device) -> Tuning {
        match device.language {
            Language::OpenCl => space::tuning(self, device),
            Language::Cuda => cuda::tuning(self, device),
        }
    }

    fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
        Self::plan(self, device, params)
    }

    fn reference(&self, inputs: &[&[u8]], step: usize) -> (Element, Vec<u8>) {
        (Element::F64, Element::F64.encode(reference::product(self, inputs, step)))
    }

    fn tolerance(&self, magnitudes: &[f64]) -> Tolerance {
        reference::tolerance(self, magnitudes)
    }

    fn most_error_share(&self) -> f64 {
        match self.has_small_floats() {
            true if self.fast_sums => 1.0 / 32.0,
            true => 1.0 / 256.0,
            false => USUAL_ERROR_SHARE,
        }
    }

    fn rate(&self) -> (&'static str, f64) {
        let products = [self.m, self.n, self.k, self.batch].map(|extent| extent as f64);
        ("GFLOP/s", 2e-9 * products.iter().product::<f64>())
    }
}
