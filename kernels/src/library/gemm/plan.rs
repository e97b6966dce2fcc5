//! The launches of a GEMM variant: packing the operands, the product, and adding up the partial
//! products if K is split.

use super::problem::{Gemm, Strides};
use super::variant::Variant;
use crate::library::operation::Plan;
use crate::library::parameters::{
    buffer, check_group, define, int, largest_group, launch, long, reserve,
};
use crate::model::argument::Argument;
use crate::model::device::Device;
use crate::model::element::{Element, Scalar};

pub(super) fn plan(gemm: &Gemm, device: &Device, variant: &Variant) -> Result<Plan, String> {
    let mut defines = vec![
        define("INPUT_BITS", 8 * gemm.input.size()),
        define("OUTPUT_BITS", 8 * gemm.output.size()),
        define("TRANSPOSE_A", u8::from(gemm.transpose_a)),
        define("TRANSPOSE_B", u8::from(gemm.transpose_b)),
    ];
    defines.extend((gemm.input == Element::BF16).then(|| define("BFLOAT", 1)));
    defines.extend(variant.defines());
    let plan = Plan::new("gemm.cl", defines);
    let mut planner = Planner { gemm, device, variant, plan };
    planner.multiply()?;
    Ok(planner.plan)
}

struct Planner<'a> {
    gemm: &'a Gemm,
    device: &'a Device,
    variant: &'a Variant,
    plan: Plan,
}

impl Planner<'_> {
    fn multiply(&mut self) -> Result<(), String> {
        let (gemm, variant) = (self.gemm, self.variant);
        let Gemm { m, n, batch, .. } = *gemm;
        let [rows, columns] = variant.macro_tile();
        let [a, b] = gemm.factors();
        let (mut a, mut b) = (matrix("a", a), matrix("b", b));
        if variant.pack_a {
            a = self.pack("gemm_pack_a", "panels_a", a, m, rows)?;
        }
        if variant.pack_b {
            b = self.pack("gemm_pack_b", "panels_b", b, n, columns)?;
        }

        let real = |value| Argument::Scalar(Scalar::new(gemm.real(), value));
        let scales = vec![real(gemm.alpha), real(gemm.beta)];
        let (addend, at) = gemm.addend();
        let results = [matrix(addend, at), matrix("d", gemm.d)].concat();
        let groups = product(&[m.div_ceil(rows), n.div_ceil(columns), batch, variant.global_split]);
        let main = |scales, results| {
            let arguments = [vec![int(m), int(n), int(gemm.terms())], scales, a, b, results];
            launch("gemm", groups, variant.items(), arguments.concat())
        };
        if variant.global_split == 1 {
            self.plan.launches.push(main(scales, results)?);
            return Ok(());
        }

        let count = product(&[m, n, batch]);
        reserve(
            &mut self.plan,
            self.device,
            "shares",
            gemm.real(),
            product(&[count, variant.global_split]),
        )?;
        let shares = matrix("shares", Strides::dense(m, n));
        let unscaled = vec![real(1.0), real(0.0)];
        self.plan.launches.push(main(unscaled, [shares.clone(), shares].concat())?);
        let sizes = vec![int(m), int(n), long(count)];
        let arguments = [sizes, scales, vec![buffer("shares")], results].concat();
        let items = largest_group(self.device).min(128);
        self.plan.launches.push(launch("gemm_reduce", count.div_ceil(items), items, arguments)?);
        Ok(())
    }

    /// Copies `rows` by K elements into panels of `height` rows, and returns those as a matrix.
    fn pack(
        &mut self,
        entry: &str,
        panels: &'static str,
        from: Vec<Argument>,
        rows: usize,
        height: usize,
    ) -> Result<Vec<Argument>, String> {
        let (gemm, Variant { depth, direct, .. }) = (self.gemm, *self.variant);
        let padded_k = gemm.terms().next_multiple_of(depth);
        let area = rows.next_multiple_of(height) * padded_k;
        let length = product(&[area, gemm.batch]);
        reserve(
            &mut self.plan,
            self.device,
            panels,
            if direct { gemm.real() } else { gemm.input },
            length,
        )?;
        // With `DIRECT`, which is meant for CPUs, each work-item copies one slab of `DEPTH`
        // columns. Otherwise each work-group copies a square of 32 by 32.
        let (items, count) = if direct {
            (16, length / (depth * height))
        } else {
            let squares = [rows.next_multiple_of(height), padded_k].map(|side| side.div_ceil(32));
            (64, product(&[squares[0], squares[1], gemm.batch, 64]))
        };
        check_group(self.device, items, 0)?;
        let sizes = vec![int(rows), int(gemm.terms()), int(padded_k), long(count)];
        let arguments = [sizes, from, vec![buffer(panels)]].concat();
        self.plan.launches.push(launch(entry, count.div_ceil(items), items, arguments)?);
        Ok(matrix(panels, Strides { offset: 0, element: padded_k, leading: 0, batch: area }))
    }
}

/// The arguments that the source's `MATRIX` declares.
fn matrix(name: &str, at: Strides) -> Vec<Argument> {
    vec![buffer(name), long(at.offset), long(at.element), long(at.leading), long(at.batch)]
}

/// Multiplies with saturation, so that an absurd size fails a limit check instead of wrapping
/// around.
fn product(factors: &[usize]) -> usize {
    factors.iter().fold(1, |product, &factor| product.saturating_mul(factor))
}
