//! The CUDA kernel's tuning parameters, and which of their combinations can run.

use super::operands::{LINE_BYTES, Operands};
use crate::library::operation::Params;
use crate::library::parameters::{check_extent, parameters, require};
use crate::model::element::Element;

const MOST_STAGES: usize = 12;
/// The driver keeps this much of a multiprocessor's shared memory for each block.
const RESERVED_BYTES: usize = 1024;
/// The bytes in a box of results.
const BOX_BYTES: usize = 2048;
/// The registers that a consumer needs besides its sums and fragments.
const OTHER_REGISTERS: usize = 40;

// With STAGES 0, the ring gets as many stages as fit.
parameters!(Variant {
    warps_m: usize = 1, 1..=8;
    warps_n: usize = 4, 1..=12;
    tile_m: usize = 64, 8..=256;
    tile_n: usize = 16, 16..=64;
    cluster_m: usize = 1, 1..=2;
    cluster_n: usize = 1, 1..=2;
    blocks: usize = 1, 1..=2;
    split: usize = 1, 1..=128;
    mapping: usize = 8, 1..=1024;
    stages: usize = 0, 0..=32;
    store_boxes: usize = 1, 1..=8;
    held_boxes: usize = 0, 0..=32;
    align_a: bool = 0, 0..=1;
    align_b: bool = 0, 0..=1;
});

impl Variant {
    pub fn params(&self) -> Params {
        self.defines()
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.parse().ok()?)))
            .collect()
    }

    pub fn warps(&self) -> usize {
        self.warps_m * self.warps_n
    }

    pub fn threads(&self) -> usize {
        32 * self.warps() + 128
    }

    pub fn cluster(&self) -> usize {
        self.cluster_m * self.cluster_n
    }

    /// The rows and columns of a block's tile.
    pub fn macro_tile(&self) -> [usize; 2] {
        [self.warps_m * self.tile_m, self.warps_n * self.tile_n]
    }

    /// Two slabs and two barriers.
    fn stage_bytes(&self) -> usize {
        self.macro_tile().iter().sum::<usize>() * LINE_BYTES + 16
    }

    pub fn shared_bytes(&self) -> usize {
        self.stages * self.stage_bytes() + self.warps() * self.store_boxes * BOX_BYTES
    }

    /// The clusters that the device holds at once.
    pub fn resident_clusters(&self, operands: &Operands) -> usize {
        (operands.device.compute_units as usize * self.blocks / self.cluster()).max(1)
    }

    pub fn cluster_tiles(&self, Operands { gemm, .. }: &Operands) -> usize {
        let [rows, columns] = self.macro_tile();
        let in_one = gemm
            .m
            .div_ceil(self.cluster_m * rows)
            .saturating_mul(gemm.n.div_ceil(self.cluster_n * columns));
        in_one.saturating_mul(gemm.batch)
    }

    /// Whether a factor is copied before the main kernel reads it.
    pub fn copies(&self, operands: &Operands, factor: usize) -> bool {
        [self.align_a, self.align_b][factor] || operands.must_turn(factor)
    }

    pub fn reads_aligned(&self, operands: &Operands, factor: usize) -> bool {
        self.copies(operands, factor) || operands.factors[factor].is_aligned()
    }

    /// The lines in one bulk copy of a factor.
    pub fn box_lines(&self, operands: &Operands, factor: usize) -> usize {
        let lines =
            if operands.along_k(factor) { self.macro_tile()[factor] } else { operands.depth };
        lines / [self.cluster_n, self.cluster_m][factor]
    }

    /// The registers that a consumer's thread has left over, with those that the producer hands it.
    pub fn free_registers(&self, operands: &Operands) -> Option<usize> {
        let (gemm, start) = (operands.gemm, 65536 / self.blocks / self.threads() / 8 * 8);
        let producer = match (0..2).all(|factor| self.reads_aligned(operands, factor)) {
            true => 40,
            false if gemm.input.size() >= 4 => 56,
            false => 104,
        };
        let spare = start.saturating_sub(producer) * 4 / self.warps() / 8
            * 8
            * usize::from(operands.is_hopper);
        let sums = self.tile_m * self.tile_n * gemm.real().size() / 128;
        // The assembler wants one wgmma's sums to fit in the registers that a thread starts with.
        if operands.uses_wgmma && self.tile_m / 2 + 26 > start {
            return None;
        }
        let fragments = if operands.uses_wgmma { 0 } else { self.tile_n / 2 };
        (start + spare).min(255).checked_sub(sums + fragments + OTHER_REGISTERS)
    }

    /// The rows in a box of results, and the boxes in a warp's tile.
    pub fn boxes(&self, operands: &Operands) -> (usize, usize) {
        let rows = 1 << (self.tile_m | (LINE_BYTES / operands.gemm.output.size())).trailing_zeros();
        (rows, self.tile_m / rows * self.tile_n / 16)
    }

    /// The variant with its number of stages decided, if it can solve this problem on this device.
    pub fn fitted(mut self, operands: &Operands) -> Result<Self, String> {
        let Operands { gemm, device, uses_wgmma, is_hopper, .. } = *operands;
        require!(
            device.compute_capability >= 80,
            "the CUDA form of gemm needs compute capability 8.0; drop `language`"
        );
        for (name, extent) in
            [("M", gemm.m), ("N", gemm.n), ("K", gemm.k), ("the batch", gemm.batch)]
        {
            check_extent(name, extent)?;
        }
        check_extent("the number of tiles", self.cluster_tiles(operands))?;
        require!(
            [gemm.a, gemm.b, gemm.c, gemm.d].iter().all(|at| at.element == 1),
            "the rows of each matrix must be neighbours"
        );
        require!([4, 8, 12].contains(&self.warps()), "WARPS_M times WARPS_N must be 4, 8 or 12");
        require!(
            !uses_wgmma || self.warps_n.is_multiple_of(4),
            "wgmma needs a WARPS_N of 4, 8 or 12"
        );
        let least = if uses_wgmma || gemm.input == Element::F32 { 8 } else { 16 };
        require!(
            self.tile_m >= least
                && (self.tile_m == 8 || self.tile_m == 16 || self.tile_m.is_multiple_of(32))
                && self.tile_n.is_multiple_of(16),
            "TILE_M must be {least}, 16 or a multiple of 32, and TILE_N a multiple of 16"
        );
        require!(
            self.cluster() <= 1 + usize::from(is_hopper),
            "a cluster has at most two blocks, and needs Hopper"
        );
        let widths =
            [if uses_wgmma { self.tile_m } else { self.macro_tile()[0] }, self.macro_tile()[1]];
        for (factor, width) in widths.into_iter().enumerate() {
            require!(
                operands.along_k(factor) || width.is_multiple_of(operands.depth),
                "a tile's side of {width} holds no whole lines of 128 bytes"
            );
            let lines = self.box_lines(operands, factor);
            require!(
                lines.is_multiple_of(8) && lines <= 256,
                "a bulk copy cannot take {lines} lines"
            );
        }
        require!(self.free_registers(operands).is_some(), "the sums do not fit in the registers");
        require!(
            self.held_boxes <= self.boxes(operands).1 * usize::from(uses_wgmma),
            "HELD_BOXES needs wgmma, and a tile with that many boxes"
        );
        let room = (device.local_memory as usize + RESERVED_BYTES) / self.blocks - RESERVED_BYTES;
        if self.stages == 0 {
            self.stages =
                (room.saturating_sub(self.shared_bytes()) / self.stage_bytes()).min(MOST_STAGES);
        }
        require!(
            self.stages >= 2 && self.shared_bytes() <= room,
            "the ring needs two stages or more, within {room} bytes of shared memory"
        );
        Ok(self)
    }
}
