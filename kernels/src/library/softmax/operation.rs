//! Softmax as an [`Operation`], with its reference.

use super::problem::Softmax;
use super::{cuda, opencl};
use crate::library::extent::Extent;
use crate::library::operation::{Operand, Operation, Params, Plan, Tuning};
use crate::model::argument::{Access, Layout};
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::language::Language;
use crate::model::tolerance::Tolerance;

impl Softmax {
    /// The names of all tuning parameters. A problem's space may have only some of them.
    pub fn parameter_names(language: Language) -> Vec<String> {
        match language {
            Language::OpenCl => opencl::Variant::names(),
            Language::Cuda => cuda::Variant::names(),
        }
    }
}

impl<S: Extent> Softmax<S> {
    /// [`Operation::plan`], for plain or traced sizes.
    pub fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
        match device.language {
            Language::OpenCl => self.opencl_plan(device, params),
            Language::Cuda => cuda::plan(self, device, params),
        }
    }
}

impl Operation for Softmax {
    fn describe(&self) -> String {
        format!("softmax f32, {} rows of {}", self.rows, self.width)
    }

    fn operands(&self) -> Vec<Operand> {
        let layout = Layout::dense(&[self.rows, self.width]);
        [("x", Access::In), ("y", Access::Out)]
            .map(|(name, access)| Operand {
                name,
                element: Element::F32,
                layout: layout.clone(),
                access,
            })
            .into()
    }

    fn tuning(&self, device: &Device) -> Tuning {
        match device.language {
            Language::OpenCl => self.opencl_tuning(device),
            Language::Cuda => cuda::tuning(self, device),
        }
    }

    fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
        Self::plan(self, device, params)
    }

    fn reference(&self, inputs: &[&[u8]], step: usize) -> (Element, Vec<u8>) {
        let (width, step) = (self.width, step.max(1));
        let rows = inputs[0].chunks_exact(4 * width.max(1)).enumerate();
        let wanted = rows.flat_map(|(index, row)| {
            let first = (index * width).next_multiple_of(step) - index * width;
            let row = if first < width { normalise(row) } else { Vec::new() };
            row.into_iter().skip(first).step_by(step)
        });
        (Element::F32, Element::F32.encode(wanted))
    }

    /// The first term of `rtol` covers the rounding of `x - max`, and the second covers the
    /// rounding of the sum.
    fn tolerance(&self, _: &[f64]) -> Tolerance {
        let rtol = 2e-5 + self.width as f64 * f64::from(f32::EPSILON) / 8.0;
        Tolerance::Close { atol: f32::MIN_POSITIVE.into(), rtol }
    }

    fn rate(&self) -> (&'static str, f64) {
        ("GB/s", 8e-9 * self.rows as f64 * self.width as f64)
    }
}

fn normalise(row: &[u8]) -> Vec<f64> {
    let top = Element::F32.decode(row).fold(f64::MIN, f64::max);
    let weigh = |x: f64| if x == top { 1.0 } else { (x - top).exp() };
    let weights: Vec<_> = Element::F32.decode(row).map(weigh).collect();
    let sum: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| if sum == 0.0 { 0.0 } else { weight / sum }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reference(width: usize, x: &[f64], step: usize) -> Vec<f64> {
        let softmax = Softmax { rows: x.len() / width, width };
        let (element, y) = softmax.reference(&[&Element::F32.encode(x.iter().copied())], step);
        element.decode(&y).collect()
    }

    #[test]
    fn the_reference_survives_extremes() {
        let inf = f64::INFINITY;
        let x = [3e38, 3e38, -inf, 7.0, -inf, -inf, inf, 1.0];
        assert_eq!(reference(2, &x, 1), [0.5, 0.5, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0]);
        assert!((reference(2, &[1000.0, 1001.0], 1)[0] - 0.268_941_42).abs() < 1e-7);
    }

    #[test]
    fn a_step_picks_from_the_whole_answer() {
        let x: Vec<_> = (0..35).map(|index| f64::from(index * index % 11)).collect();
        for step in [2, 5, 12] {
            let picked: Vec<_> = reference(5, &x, 1).into_iter().step_by(step).collect();
            assert_eq!(reference(5, &x, step), picked);
        }
    }
}
