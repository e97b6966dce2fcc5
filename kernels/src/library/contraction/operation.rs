//! A contraction as an [`Operation`].

use super::problem::{Contraction, Tensor};
use super::reference;
use crate::library::gemm::problem::Gemm;
use crate::library::operation::{Operand, Operation, Params, Plan, Tuning};
use crate::model::argument::{Access, Layout};
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::tolerance::Tolerance;

impl Operation for Contraction {
    fn describe(&self) -> String {
        let Self { sizes, kept, tensors, alpha, beta, in_place } = self;
        let tensor = |Tensor { format, offset, axes, mirrored, pads, is_conjugated }: &Tensor| {
            let pads =
                Vec::from_iter(pads.iter().map(|pad| [pad.free, pad.bound, pad.start, pad.end]));
            let notes = [
                (!mirrored.is_empty()).then(|| format!(" mirrored {mirrored:?}")),
                (!pads.is_empty()).then(|| format!(" padded {pads:?}")),
                is_conjugated.then(|| " conjugated".into()),
            ];
            format!(
                "{format:?} at {offset} {axes:?}{}",
                String::from_iter(notes.into_iter().flatten())
            )
        };
        let (tensors, place) =
            (tensors.each_ref().map(tensor).join(", "), if *in_place { ", in place" } else { "" });
        format!(
            "contraction of {sizes:?} to {kept} indices, {tensors}, alpha {alpha:?}, beta {beta:?}{place}"
        )
    }

    /// An element of several numbers is a last axis.
    fn operands(&self) -> Vec<Operand> {
        let operand = |(name, tensor, access): (&'static str, &Tensor, Access)| {
            let (mut layout, lanes) = (tensor.layout(&self.sizes), tensor.format.lanes());
            // A pad shifts what is read, so any position of the buffer may be.
            if !tensor.pads.is_empty() {
                layout = Layout::dense(&[layout.span()]);
            }
            layout.offset = layout.offset.saturating_mul(lanes);
            layout.axes.iter_mut().for_each(|(_, stride)| *stride = stride.saturating_mul(lanes));
            layout.axes.extend((lanes > 1).then_some((lanes, 1)));
            Operand { name, element: tensor.format.element(), layout, access }
        };
        let [a, b, c, d] = &self.tensors;
        let results: &[_] = match self.in_place {
            true => &[("d", d, Access::InOut)],
            false => &[("c", c, Access::In), ("d", d, Access::Out)],
        };
        [("a", a, Access::In), ("b", b, Access::In)]
            .iter()
            .chain(results)
            .copied()
            .map(operand)
            .collect()
    }

    fn tuning(&self, device: &Device) -> Tuning {
        self.real_product().tuning(device)
    }

    fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
        Self::plan(self, device, params)
    }

    fn reference(&self, inputs: &[&[u8]], step: usize) -> (Element, Vec<u8>) {
        let (values, format) = (reference::numbers(self, inputs, step), self.tensors[3].format);
        match format.element() {
            element if element.is_float() => (Element::F64, Element::F64.encode(values)),
            element => (element, format.encode(values)),
        }
    }

    fn tolerance(&self, magnitudes: &[f64]) -> Tolerance {
        let [alpha, beta] =
            [self.alpha, self.beta].map(|[real, imaginary]| real.abs() + imaginary.abs());
        Gemm { output: self.tensors[3].format.element(), alpha, beta, ..self.real_product() }
            .tolerance(magnitudes)
    }

    /// A complex multiply-add takes eight operations, as does one of four bytes.
    fn rate(&self) -> (&'static str, f64) {
        self.real_product().rate()
    }
}
