//! The parameters and constraints of GEMM's tuning space on a GPU.

use super::problem::{Gemm, Strides};
use crate::library::parameters::largest_group;
use crate::model::device::Device;
use crate::model::element::Element;

/// The values of `GLOBAL_SPLIT`.
const SPLITS: [usize; 7] = [1, 2, 4, 8, 16, 32, 64];

/// The facts about a problem and a GPU that decide the tuning space.
#[derive(Clone, Copy)]
pub(super) struct Gpu<'a> {
    pub gemm: &'a Gemm,
    pub device: &'a Device,
    /// Whether the device copies to local memory in the background.
    pub copies: bool,
    /// Whether the device has tensor cores for the input type.
    pub tensor: bool,
    /// How many sums fill 16 bytes.
    pub vector: usize,
    /// For A and B, whether the matrix is contiguous along K. The kernel then transposes each slab
    /// while it loads it.
    pub turned: [bool; 2],
    /// For A and B, the most elements that an aligned load of up to 16 bytes can take.
    pub widest_loads: [usize; 2],
}

impl<'a> Gpu<'a> {
    pub fn new(gemm: &'a Gemm, device: &'a Device) -> Self {
        let widest_load = |at: Strides| {
            let batch = if gemm.batch > 1 { at.batch } else { 0 };
            let starts = at.offset | at.leading | batch | (16 / gemm.input.size());
            if at.element == 1 { 1 << starts.trailing_zeros() } else { 1 }
        };
        Self {
            gemm,
            device,
            copies: device.compute_capability >= 80,
            tensor: match gemm.input {
                Element::F16 | Element::BF16 => device.compute_capability >= 80,
                Element::F64 => device.compute_capability >= 90,
                _ => false,
            },
            vector: 16 / gemm.real().size(),
            turned: [gemm.transpose_a, !gemm.transpose_b],
            widest_loads: [gemm.a, gemm.b].map(widest_load),
        }
    }

    /// For A and B, whether 16-byte loads are impossible.
    pub fn ragged(&self) -> [bool; 2] {
        self.widest_loads.map(|elements| elements * self.gemm.input.size() < 16)
    }

    /// The useful values of `GLOBAL_SPLIT`. K is split only if the tiles alone cannot fill the
    /// device, and each part must stay long.
    pub fn splits(&self) -> impl Iterator<Item = usize> {
        let Gemm { m, n, k, batch, .. } = *self.gemm;
        let tiles = m.div_ceil(128).saturating_mul(n.div_ceil(128)).saturating_mul(batch);
        let most = (k / 128).min(2 * self.device.compute_units as usize / tiles.max(1));
        SPLITS.into_iter().filter(move |&split| split <= most.max(1))
    }

    /// The parameters and their values. A parameter that could only take its default is left out.
    pub fn params(&self) -> Vec<(&'static str, Vec<i64>)> {
        let (Self { copies, tensor, turned, .. }, ragged) = (*self, self.ragged());
        let vector = self.vector as i64;
        let and_for_tensor = |values: &[i64], extra: i64| {
            let mut values = Vec::from_iter(values.iter().copied().chain(tensor.then_some(extra)));
            values.sort_unstable();
            values.dedup();
            values
        };
        let all = [
            (tensor, "TENSOR", vec![0, 1]),
            (true, "WG_M", and_for_tensor(&[8, 16], 4)),
            (true, "WG_N", vec![8, 16]),
            (true, "TILE_M", vec![4, 8, 16]),
            (true, "TILE_N", and_for_tensor(&[4, 8, 16], 2)),
            (true, "DEPTH", and_for_tensor(&[8, 16, 32], 64)),
            (true, "LOCAL_SPLIT", vec![1, 2, 4]),
            (self.splits().count() > 1, "GLOBAL_SPLIT", self.splits().map(|n| n as i64).collect()),
            (true, "MAPPING", vec![1, 8]),
            (true, "WARP_M", and_for_tensor(&[4, 8], 0)),
            (true, "ORDER", vec![0, 1, 2, 3]),
            (true, "PREFETCH_LOCAL", vec![0, 1]),
            (copies, "STAGES", vec![0, 2, 3, 4]),
            (copies, "COPY_AFTER", vec![0, 1, 2]),
            (turned[0] || ragged[0], "PACK_A", vec![0, 1]),
            (turned[1] || ragged[1], "PACK_B", vec![0, 1]),
            (turned[0], "PAD_A", vec![0, vector]),
            (turned[1], "PAD_B", vec![0, vector]),
            (true, "VECTOR", and_for_tensor(&[vector], 2)),
            (self.gemm.input != Element::F32, "LOAD", vec![16 / self.gemm.input.size() as i64]),
            (true, "EDGE", vec![2]),
        ];
        all.into_iter().filter(|(used, ..)| *used).map(|(_, name, values)| (name, values)).collect()
    }

    /// The constraints, which keep only the variants that can run and are worth a trial.
    pub fn constraints(&self) -> Vec<String> {
        let Self { gemm, device, vector, turned, .. } = *self;
        let or_zero = |used: bool, name| if used { name } else { "0" };
        let (tensor, stages) = (or_zero(self.tensor, "TENSOR"), or_zero(self.copies, "STAGES"));
        let [pad_a, pad_b] = [or_zero(turned[0], "PAD_A"), or_zero(turned[1], "PAD_B")];
        let (input, real, room) = (gemm.input.size(), gemm.real().size(), device.local_memory);
        let (items, buffers) = (largest_group(device).min(256), format!("max({stages}, 2)"));
        let slabs = format!("DEPTH * (WG_M * TILE_M + {pad_a} + WG_N * TILE_N + {pad_b})");
        let mut constraints = vec![
            format!("WG_M * WG_N * LOCAL_SPLIT <= {items}"),
            format!("TILE_M * TILE_N <= {}", 512 / real),
            format!("{buffers} * {slabs} * ({input} if {tensor} else {real}) <= {room}"),
            format!("LOCAL_SPLIT == 1 or WG_M * TILE_M * WG_N * TILE_N * {real} <= {room}"),
            format!("{tensor} or 4 <= DEPTH // LOCAL_SPLIT <= 2048 // (TILE_M * TILE_N)"),
        ];
        if self.copies {
            constraints.push("STAGES or COPY_AFTER == 0".into());
        }
        if self.copies && gemm.is_narrow() {
            constraints.push("TENSOR or STAGES == 0".into());
        }
        for (letter, _) in ['A', 'B'].into_iter().zip(turned).filter(|(_, turned)| *turned) {
            constraints
                .push(format!("PAD_{letter} == (0 if {tensor} or PACK_{letter} else {vector})"));
        }
        if self.tensor {
            let step = if gemm.is_narrow() { 16 } else { 8 };
            constraints.extend([
                format!("VECTOR == (2 if TENSOR else {vector})"),
                "(WARP_M == ORDER == 0) if TENSOR else WARP_M > 0".into(),
                format!("not TENSOR or (STAGES > 0 and DEPTH >= {step} * LOCAL_SPLIT)"),
                "TENSOR or (WG_M > 4 and TILE_N > 2 and DEPTH < 64)".into(),
            ]);
        }
        constraints
    }
}
