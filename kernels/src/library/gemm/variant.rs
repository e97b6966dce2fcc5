//! GEMM's tuning parameters, and which of their combinations can run.

use super::problem::Gemm;
use crate::library::extent::Extent;
use crate::library::operation::Params;
use crate::library::parameters::{check_extent, check_group, parameters, require};
use crate::model::device::{Device, DeviceKind};
use crate::model::element::Element;

/// The most sums in one work-item. With more, compilers take minutes.
const MOST_SUMS: usize = 1024;
/// The most multiply-adds in an unrolled slab, for the same reason.
const MOST_UNROLLED: usize = 8192;
/// A CPU driver keeps a whole group's private memory on one thread's stack, which may be 2 MiB.
const CPU_STACK: usize = 1792 << 10;

parameters!(Variant {
    wg_m: usize = 8, 1..=1024;
    wg_n: usize = 8, 1..=1024;
    tile_m: usize = 4, 1..=256;
    tile_n: usize = 4, 1..=256;
    depth: usize = 16, 1..=4096;
    local_split: usize = 1, 1..=1024;
    global_split: usize = 1, 1..=4096;
    mapping: i64 = 1, -1024..=1024;
    warp_m: usize = 0, 0..=16;
    vector: usize = 1, 1..=16;
    load: usize = 4, 1..=8;
    prefetch_global: usize = 1, 0..=2;
    prefetch_local: usize = 0, 0..=128;
    pad_a: usize = 0, 0..=256;
    pad_b: usize = 0, 0..=256;
    pack_a: bool = 0, 0..=1;
    pack_b: bool = 0, 0..=1;
    test_a: bool = 0, 0..=1, undefined at 0;
    test_b: bool = 0, 0..=1, undefined at 0;
    direct: bool = 0, 0..=1;
    tensor: bool = 0, 0..=1;
    stages: usize = 0, 0..=8;
    copy_after: usize = 0, 0..=4096;
    edge: usize = 1, 0..=2;
    loop_tail: bool = 1, 0..=1;
    order: usize = 0, 0..=3;
    unroll: bool = 1, 0..=1;
});

impl Variant {
    /// The variant that `params` name, if it can solve this problem on this device.
    pub fn choose(
        gemm: &Gemm<impl Extent>,
        device: &Device,
        params: &Params,
    ) -> Result<Self, String> {
        let mut variant = Self::resolve(params)?;
        if !params.contains_key("UNROLL") {
            let pays = variant.direct || device.kind != DeviceKind::Cpu;
            variant.unroll = pays && variant.slab_work(gemm) <= MOST_UNROLLED;
        }
        if variant.direct {
            for name in ["PACK_A", "PACK_B"] {
                require!(params.get(name) != Some(&0), "DIRECT needs {name}");
            }
            (variant.pack_a, variant.pack_b) = (true, true);
        }
        if variant.tensor && !params.contains_key("VECTOR") {
            variant.vector = 2;
        }
        variant.prefetch_local = variant.prefetch_local.min(variant.steps(gemm));
        variant.copy_after = variant.copy_after.min(variant.steps(gemm));
        variant.check_shape(gemm)?;
        variant.check_nvidia(gemm, device)?;
        variant.check_problem(gemm)?;
        variant.check_device(gemm, device)?;
        Ok(variant)
    }

    /// The rows and columns of a work-group's tile.
    pub fn macro_tile(&self) -> [usize; 2] {
        [self.wg_m * self.tile_m, self.wg_n * self.tile_n]
    }

    /// The work-items in a group.
    pub fn items(&self) -> usize {
        self.wg_m * self.wg_n * self.local_split
    }

    /// The bytes of local memory that the kernel declares, in its array `memory`.
    pub fn local_memory(&self, gemm: &Gemm<impl Extent>) -> u64 {
        if self.direct {
            return 0;
        }
        let [rows, columns] = self.macro_tile();
        let slab = |pitch: usize| (self.depth * pitch).next_multiple_of(16);
        let buffer = slab(rows + self.pad_a) + slab(columns + self.pad_b);
        let buffers = if self.stages > 0 { self.stages } else { 1 + self.prefetch_global.min(1) };
        let staged = if self.tensor { gemm.input } else { gemm.real() };
        let team_sums = if self.local_split > 1 { rows * columns } else { 0 };
        (buffers * buffer * staged.size()).max(team_sums * gemm.real().size()) as u64
    }

    /// How far one step of the inner loop advances along K.
    fn stride(&self, gemm: &Gemm<impl Extent>) -> usize {
        match (self.tensor, gemm.is_narrow()) {
            (false, _) => 1,
            (true, true) => 16,
            (true, false) => 8,
        }
    }

    fn steps(&self, gemm: &Gemm<impl Extent>) -> usize {
        self.depth / self.local_split / self.stride(gemm)
    }

    fn slab_work(&self, gemm: &Gemm<impl Extent>) -> usize {
        self.steps(gemm) * self.tile_m * self.tile_n
    }

    /// A generous estimate of a work-item's private bytes. A CPU driver saves values at each
    /// barrier, so it holds several copies of them.
    fn private_memory(&self, gemm: &Gemm<impl Extent>) -> usize {
        let [rows, columns] = self.macro_tile();
        let fetched = if self.direct { 0 } else { (rows + columns) * self.depth / self.items() };
        let queue = (self.prefetch_local + 1) * (self.tile_m + self.tile_n);
        let sums = self.tile_m * self.tile_n;
        let values = if self.unroll { 8 * (sums + queue + 4 * fetched) } else { 2 * sums + queue };
        (values + fetched) * gemm.real().size() + 512
    }

    fn check_shape(&self, gemm: &Gemm<impl Extent>) -> Result<(), String> {
        let Self { wg_m, wg_n, tile_m, tile_n, depth, local_split, vector, warp_m, .. } = *self;
        require!(vector.is_power_of_two(), "VECTOR is {vector}, and must be 1, 2, 4, 8 or 16");
        require!(self.load.is_power_of_two(), "LOAD is {}, and must be 1, 2, 4 or 8", self.load);
        require!(tile_m.is_multiple_of(vector), "VECTOR {vector} does not divide TILE_M {tile_m}");
        require!(
            depth.is_multiple_of(local_split),
            "LOCAL_SPLIT {local_split} does not divide DEPTH {depth}"
        );
        require!(
            tile_m * tile_n <= MOST_SUMS,
            "a work-item's tile of {tile_m} by {tile_n} has more than {MOST_SUMS} elements"
        );
        require!(
            !self.unroll || self.slab_work(gemm) <= MOST_UNROLLED,
            "UNROLL would write out more than {MOST_UNROLLED} multiply-adds; lower DEPTH"
        );
        if warp_m > 0 {
            require!(
                warp_m > 1 && warp_m.is_power_of_two(),
                "WARP_M is {warp_m}, and must be 0, 2, 4, 8 or 16"
            );
            let warp_n = 32 / warp_m;
            require!(
                wg_m.is_multiple_of(warp_m) && wg_n.is_multiple_of(warp_n),
                "blocks of {warp_m} by {warp_n} (WARP_M) do not fill a group of {wg_m} by {wg_n}"
            );
        }
        require!(
            !self.direct || (local_split, self.pad_a, self.pad_b) == (1, 0, 0),
            "DIRECT uses no local memory, so it takes no LOCAL_SPLIT, PAD_A or PAD_B"
        );
        require!(
            !self.direct || !(self.test_a || self.test_b),
            "DIRECT pads its operands, so it takes no TEST_A or TEST_B"
        );
        Ok(())
    }

    /// Checks `STAGES` and `TENSOR`, which use inline PTX and so need an NVIDIA GPU.
    fn check_nvidia(&self, gemm: &Gemm<impl Extent>, device: &Device) -> Result<(), String> {
        let Self { wg_m, wg_n, tile_m, tile_n, depth, local_split, stages, tensor, .. } = *self;
        require!(stages != 1, "STAGES is 1, and must be 0, or from 2 to 8");
        require!(stages > 0 || self.copy_after == 0, "COPY_AFTER needs STAGES");
        if stages == 0 && !tensor {
            return Ok(());
        }
        let least = if tensor && gemm.input == Element::F64 { 9 } else { 8 };
        require!(
            device.compute_capability >= 10 * least,
            "{} needs an NVIDIA GPU of compute capability {least}.0 or later",
            if tensor { "TENSOR" } else { "STAGES" }
        );
        require!(self.unroll && !self.direct, "TENSOR and STAGES need UNROLL, and no DIRECT");
        require!(
            stages == 0 || !gemm.is_narrow() || (tensor && self.load > 1),
            "STAGES cannot widen 16-bit floats, so it needs TENSOR for them, and a LOAD over 1"
        );
        if !tensor {
            return Ok(());
        }
        require!(gemm.input != Element::F32, "TENSOR is for f16, bf16 and f64; f32 stays true f32");
        let deep = self.stride(gemm) * local_split;
        for (name, value, least) in [
            ("WG_M", wg_m, 4),
            ("WG_N", wg_n, 8),
            ("TILE_M", tile_m, 4),
            ("TILE_N", tile_n, 2),
            ("LOCAL_SPLIT", local_split, 1),
            ("DEPTH", depth, deep),
        ] {
            require!(
                value.is_power_of_two() && value >= least,
                "{name} is {value}, and TENSOR needs a power of two from {least} on"
            );
        }
        let arranged = self.pad_a + self.pad_b + self.warp_m + self.order > 0;
        require!(
            self.vector == 2 && !arranged,
            "TENSOR needs VECTOR 2, and takes no PAD, WARP_M or ORDER"
        );
        Ok(())
    }

    fn check_problem(&self, gemm: &Gemm<impl Extent>) -> Result<(), String> {
        let Gemm { input, output, m, n, k, .. } = *gemm;
        require!(
            input.is_float() && (output == input || output == gemm.real()),
            "gemm takes a float to the same type, or f16 or bf16 to f32, not {input} to {output}"
        );
        for (name, extent) in [("M", m), ("N", n), ("K", k), ("the batch", gemm.batch)] {
            check_extent(name, extent)?;
        }
        let [rows, columns] = self.macro_tile();
        require!(
            self.edge > 0 || (m.divides_by(rows) && n.divides_by(columns)),
            "EDGE is 0, and tiles of {rows} by {columns} do not fill {m} by {n}"
        );
        require!(
            self.loop_tail || k.divides_by(self.depth),
            "LOOP_TAIL is 0, and DEPTH {} does not divide K {k}",
            self.depth
        );
        Ok(())
    }

    fn check_device(&self, gemm: &Gemm<impl Extent>, device: &Device) -> Result<(), String> {
        require!(
            gemm.input != Element::F64 || device.has_extension("cl_khr_fp64"),
            "the device has no f64 (cl_khr_fp64)"
        );
        check_group(device, self.items(), self.local_memory(gemm))?;
        let private = self.items() * self.private_memory(gemm);
        require!(
            device.kind != DeviceKind::Cpu || private <= CPU_STACK,
            "a work-group needs about {private} bytes of private memory, and a CPU thread's stack \
             has room for {CPU_STACK}"
        );
        Ok(())
    }
}
