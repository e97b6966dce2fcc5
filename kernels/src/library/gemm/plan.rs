//! The launches of a GEMM variant: packing the operands, the product, and adding up the partial
//! products if K is split.

use super::problem::{Gemm, Strides};
use super::variant::Variant;
use crate::library::extent::Extent;
use crate::library::operation::Plan;
use crate::library::parameters::{
    buffer, check_group, define, int, largest_group, launch, long, reserve,
};
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::steps::ArgumentTerms;

pub(super) fn plan(
    gemm: &Gemm<impl Extent>,
    device: &Device,
    variant: &Variant,
) -> Result<Plan, String> {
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

struct Planner<'a, S: Extent> {
    gemm: &'a Gemm<S>,
    device: &'a Device,
    variant: &'a Variant,
    plan: Plan,
}

impl<S: Extent> Planner<'_, S> {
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

        let real = |value: S::Real| ArgumentTerms::Number(gemm.real(), value.into());
        let scales = vec![real(gemm.alpha), real(gemm.beta)];
        let (addend, at) = gemm.addend();
        let results = [matrix(addend, at), matrix("d", gemm.d)].concat();
        let groups = m.cdiv(rows).times(n.cdiv(columns)).times(batch).times(variant.global_split);
        let main = |scales, results| {
            let arguments = [vec![int(m), int(n), int(gemm.terms())], scales, a, b, results];
            launch("gemm", groups, variant.items(), arguments.concat())
        };
        if variant.global_split == 1 {
            self.plan.launches.push(main(scales, results)?);
            return Ok(());
        }

        let count = m.times(n).times(batch);
        reserve(
            &mut self.plan,
            self.device,
            "shares",
            gemm.real(),
            count.times(variant.global_split),
        )?;
        let shares = matrix("shares", Strides::dense(m, n));
        let unscaled = vec![real(1.0.into()), real(0.0.into())];
        self.plan.launches.push(main(unscaled, [shares.clone(), shares].concat())?);
        let sizes = vec![int(m), int(n), long(count)];
        let arguments = [sizes, scales, vec![buffer("shares")], results].concat();
        let items = largest_group(self.device).min(128);
        self.plan.launches.push(launch("gemm_reduce", count.cdiv(items), items, arguments)?);
        Ok(())
    }

    /// Copies `rows` by K elements into panels of `height` rows, and returns those as a matrix.
    fn pack(
        &mut self,
        entry: &str,
        panels: &'static str,
        from: Vec<ArgumentTerms>,
        rows: S,
        height: usize,
    ) -> Result<Vec<ArgumentTerms>, String> {
        let (gemm, Variant { depth, direct, .. }) = (self.gemm, *self.variant);
        let padded_k = gemm.terms().rounded_up(depth);
        let area = rows.rounded_up(height).times(padded_k);
        let length = area.times(gemm.batch);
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
            (16, rows.cdiv(height).times(gemm.terms().cdiv(depth)).times(gemm.batch))
        } else {
            let squares = [rows.rounded_up(height), padded_k].map(|side| side.cdiv(32));
            (64, squares[0].times(squares[1]).times(gemm.batch).times(64))
        };
        check_group(self.device, items, 0)?;
        let sizes = vec![int(rows), int(gemm.terms()), int(padded_k), long(count)];
        let arguments = [sizes, from, vec![buffer(panels)]].concat();
        self.plan.launches.push(launch(entry, count.cdiv(items), items, arguments)?);
        Ok(matrix(
            panels,
            Strides { offset: 0.into(), element: padded_k, leading: 0.into(), batch: area },
        ))
    }
}

/// The arguments that the source's `MATRIX` declares.
fn matrix(name: &str, at: Strides<impl Extent>) -> Vec<ArgumentTerms> {
    vec![buffer(name), long(at.offset), long(at.element), long(at.leading), long(at.batch)]
}
