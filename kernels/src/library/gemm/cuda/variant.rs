//! The CUDA kernel's tuning parameters, and which of their combinations can run.

use super::operands::{LINE_BYTES, Operands};
use crate::library::extent::Extent;
use crate::library::parameters::{check_extent, parameters, require};
use crate::model::element::Element;

const MOST_STAGES: usize = 12;
/// The largest cluster that needs no special permission.
const MOST_CLUSTER: usize = 8;
/// The two barriers of a stage.
const STAGE_BARRIER_BYTES: usize = 16;
/// The driver keeps this much of a multiprocessor's shared memory for each block.
const RESERVED_BYTES: usize = 1024;
/// The bytes in a box of results.
const BOX_BYTES: usize = 2048;
/// The registers that a consumer needs besides its sums and fragments.
const OTHER_REGISTERS: usize = 40;

// With STAGES 0, the ring gets as many stages as fit. With SWAP, the other parameters refer to the
// swapped operands, and those are what the methods take.
parameters!(Variant {
    swap: bool = 0, 0..=1;
    warps_m: usize = 1, 1..=8;
    warps_n: usize = 4, 1..=12;
    tile_m: usize = 64, 8..=256;
    tile_n: usize = 16, 16..=64;
    cluster_m: usize = 1, 1..=4;
    cluster_n: usize = 1, 1..=4;
    cluster_k: usize = 1, 1..=8;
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
    pub fn warps(&self) -> usize {
        self.warps_m * self.warps_n
    }

    pub fn threads(&self) -> usize {
        32 * self.warps() + 128
    }

    pub fn cluster(&self) -> usize {
        self.cluster_m * self.cluster_n * self.cluster_k
    }

    /// The rows and columns of a block's tile.
    pub fn macro_tile(&self) -> [usize; 2] {
        [self.warps_m * self.tile_m, self.warps_n * self.tile_n]
    }

    fn stage_bytes(&self) -> usize {
        self.macro_tile().iter().sum::<usize>() * LINE_BYTES + STAGE_BARRIER_BYTES
    }

    pub fn shared_bytes(&self) -> usize {
        let inbox_barrier = if self.cluster_k > 1 { 8 } else { 0 };
        self.stages * self.stage_bytes()
            + self.warps() * (self.store_boxes * BOX_BYTES + inbox_barrier)
    }

    /// With CLUSTER_K, the bytes of the other blocks' sums that one block receives.
    fn inbox_bytes(&self, operands: &Operands<impl Extent>) -> usize {
        let of_a_warp = self.tile_m * self.tile_n * operands.gemm.real().size();
        self.warps().div_ceil(self.cluster_k) * (self.cluster_k - 1) * of_a_warp
    }

    /// The clusters that the device holds at once. A cluster lies within one group of
    /// multiprocessors, so clusters of more than two blocks reach only 120 of an H100's 132.
    pub fn resident_clusters(&self, operands: &Operands<impl Extent>) -> usize {
        let all = operands.device.compute_units as usize;
        let units = if self.cluster() > 2 { all * 120 / 132 } else { all };
        (units * self.blocks / self.cluster()).max(1)
    }

    /// The most slabs of a tile that one block of a cluster takes.
    pub fn slabs(&self, operands: &Operands) -> usize {
        operands.slabs().div_ceil(self.cluster_k)
    }

    /// The clusters' tiles along M and along N, in one product.
    pub fn tile_counts<S: Extent>(&self, Operands { sides: [m, n], .. }: &Operands<S>) -> [S; 2] {
        let [rows, columns] = self.macro_tile();
        [m.cdiv(self.cluster_m * rows), n.cdiv(self.cluster_n * columns)]
    }

    pub fn cluster_tiles<S: Extent>(&self, operands: &Operands<S>) -> S {
        self.tile_counts(operands).into_iter().fold(operands.gemm.batch, S::times)
    }

    /// A cluster takes one tile after another, unless its blocks divide K.
    pub fn launched_clusters<S: Extent>(&self, operands: &Operands<S>) -> S {
        let tiles = self.cluster_tiles(operands);
        match self.cluster_k {
            1 => tiles.times(self.split).min(self.resident_clusters(operands).into()),
            _ => tiles,
        }
    }

    /// Whether a factor is copied before the main kernel reads it.
    pub fn copies(&self, operands: &Operands<impl Extent>, factor: usize) -> bool {
        [self.align_a, self.align_b][factor] || operands.must_turn(factor)
    }

    pub fn reads_aligned(&self, operands: &Operands<impl Extent>, factor: usize) -> bool {
        self.copies(operands, factor) || operands.factors[factor].is_aligned()
    }

    /// The lines in one bulk copy of a factor.
    pub fn box_lines(&self, operands: &Operands<impl Extent>, factor: usize) -> usize {
        let lines =
            if operands.along_k(factor) { self.macro_tile()[factor] } else { operands.depth };
        let sharers = [self.cluster_n, self.cluster_m][factor];
        if lines.is_multiple_of(8 * sharers) { lines / sharers } else { lines }
    }

    /// The registers that a consumer's thread has left over, with those that the producer hands it.
    pub fn free_registers(&self, operands: &Operands<impl Extent>) -> Option<usize> {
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
        let part = if operands.uses_wgmma && gemm.sums_in_parts() { self.tile_m / 2 } else { 0 };
        (start + spare).min(255).checked_sub(sums + fragments + part + OTHER_REGISTERS)
    }

    /// The rows in a box of results, and the boxes in a warp's tile.
    pub fn boxes(&self, operands: &Operands<impl Extent>) -> (usize, usize) {
        let in_line = LINE_BYTES / operands.gemm.output.size();
        let rows = if in_line.is_multiple_of(self.tile_m) { self.tile_m } else { in_line };
        (rows, self.tile_m.div_ceil(rows) * self.tile_n / 16)
    }

    /// The variant with its number of stages decided, if it can solve this problem on this device.
    pub fn fitted(mut self, operands: &Operands<impl Extent>) -> Result<Self, String> {
        let Operands { gemm, device, uses_wgmma, is_hopper, .. } = *operands;
        require!(
            device.compute_capability >= 80,
            "the CUDA form of gemm needs compute capability 8.0; drop `language`"
        );
        require!(
            !gemm.has_small_floats() || device.compute_capability >= 89,
            "floats of 8 bits need compute capability 8.9"
        );
        for (name, extent) in
            [("M", gemm.m), ("N", gemm.n), ("K", gemm.k), ("the batch", gemm.batch)]
        {
            check_extent(name, extent)?;
        }
        check_extent("the number of tiles", self.cluster_tiles(operands))?;
        require!(
            [gemm.a, gemm.b, gemm.c, gemm.d].iter().all(|at| at.element.is(1)),
            "the rows of each matrix must be neighbours"
        );
        require!([4, 8, 12].contains(&self.warps()), "WARPS_M times WARPS_N must be 4, 8 or 12");
        require!(
            !uses_wgmma || self.warps_n.is_multiple_of(4),
            "wgmma needs a WARPS_N of 4, 8 or 12"
        );
        let least = if uses_wgmma || gemm.input == Element::F32 { 8 } else { 16 };
        let step = if uses_wgmma && gemm.input.is_float() { 8 } else { 32 };
        require!(
            [least, 16].contains(&self.tile_m) || self.tile_m.is_multiple_of(step),
            "TILE_M must be {least}, 16 or a multiple of {step}"
        );
        require!(self.tile_n.is_multiple_of(16), "TILE_N must be a multiple of 16");
        require!(
            self.cluster() <= if is_hopper { MOST_CLUSTER } else { 1 },
            "a cluster has at most {MOST_CLUSTER} blocks, and needs Hopper"
        );
        require!(
            self.cluster_k == 1 || (uses_wgmma && self.split == 1),
            "CLUSTER_K needs wgmma, and a SPLIT of 1"
        );
        require!(!self.swap || operands.can_swap(), "SWAP needs Hopper, and results of 16 bits");
        let widths =
            [if uses_wgmma { self.tile_m } else { self.macro_tile()[0] }, self.macro_tile()[1]];
        for (factor, width) in widths.into_iter().enumerate() {
            require!(
                operands.along_k(factor) || width.is_multiple_of(operands.depth),
                "a tile's side of {width} holds no whole lines of 128 bytes"
            );
            let (lines, side) = (self.box_lines(operands, factor), self.macro_tile()[factor]);
            require!(lines <= 256, "a bulk copy cannot take {lines} lines");
            let is_bulk = is_hopper && self.reads_aligned(operands, factor);
            require!(
                is_bulk || side == 8 || side.is_multiple_of(16),
                "without bulk copies, a tile's side must be 8 or a multiple of 16"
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
        require!(
            self.inbox_bytes(operands) <= self.stages * (self.stage_bytes() - STAGE_BARRIER_BYTES),
            "the ring has no room for the sums of the other blocks along K"
        );
        Ok(self)
    }
}
