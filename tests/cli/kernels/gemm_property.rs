//! Random variants of the library's GEMM on random problems give exactly the host's answer.
//!
//! `GRAPHRUN_GEMM_VARIANTS` asks for more variants than the few that keep the suite quick, and
//! `GRAPHRUN_GEMM_DEVICE` for another device than the CPU, since each compiler has its own faults.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use graphrun_cache::Digest;
use graphrun_kernels::library::{Gemm, Operand, Operation, Params, Plan, SOURCES, Strides};
use graphrun_kernels::worker::{Launcher, Pool, Worker};
use graphrun_kernels::{
    Access, Buffer, Device, DeviceError, Element, Expectation, Fault, Job, Language, Program,
    Scaling, Source, SourceFiles, Status, Tolerance,
};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

use super::library::{compiles_rightly, params};

const PROBLEMS: usize = 40;

#[test]
fn every_variant_gives_the_reference_answer() {
    let variants = std::env::var("GRAPHRUN_GEMM_VARIANTS").map_or(8, |n| n.parse().unwrap());
    let pool = pool();
    for seed in 0..variants {
        let (kind, params) = variant(seed, pool.device());
        if !compiles_rightly(pool.device(), &params) {
            continue;
        }
        if let Err(fault) = try_problems(&pool, seed, &kind, &params, ("", "")) {
            panic!("seed {seed}, {params:?}: {}: {fault}", fault.status);
        }
    }
}

/// NVIDIA's compiler keeps this variant's queue in memory, and would lose an element of it if the
/// kernel moved the fragments as whole structs.
#[test]
fn fragments_that_are_read_ahead_stay_whole() {
    let (pool, kind) = (pool(), Gemm::new(Element::F64, 0, 0, 0, true, false));
    let params = params(
        "UNROLL=1 WG_N=16 TILE_M=3 TILE_N=1 DEPTH=6 LOCAL_SPLIT=2 PREFETCH_LOCAL=2 PAD_A=1 PAD_B=4 \
         EDGE=2 ORDER=1",
    );
    if compiles_rightly(pool.device(), &params) {
        try_problems(&pool, 0, &kind, &params, ("", "")).unwrap();
    }
}

#[test]
fn a_broken_kernel_is_caught() {
    let (pool, kind) = (pool(), Gemm::new(Element::F32, 0, 0, 0, false, true));
    let reads_c_at_beta_0 = ("beta != 0", "beta != 7");
    let ignores_the_tail = ("#ifndef LOOP_TAIL", "#undef LOOP_TAIL\n#define LOOP_TAIL 0\n#if 0");
    for damage in [reads_c_at_beta_0, ignores_the_tail] {
        let fault = try_problems(&pool, 0, &kind, &Params::new(), damage).unwrap_err();
        assert_eq!(fault.status, Status::Wrong, "{fault}");
    }
}

fn pool() -> Pool {
    let command = vec![env!("CARGO_BIN_EXE_graphrun").into(), "worker".into()];
    let launcher = Launcher { command, variables: Vec::new(), remote: false };
    let devices = Worker::start(&launcher).unwrap().inventory(Language::OpenCl).unwrap().devices;
    let selector = Some(std::env::var("GRAPHRUN_GEMM_DEVICE").unwrap_or_else(|_| "cpu".into()));
    let device = devices[Device::select(&devices, selector.as_deref()).unwrap()].clone();
    Pool::new(launcher, selector, device)
}

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    choices[random.random_range(0..choices.len())]
}

/// Types, transposes and parameters that go together. The first six seeds have every pair of types
/// and every pair of transposes.
fn variant(seed: u64, device: &Device) -> (Gemm, Params) {
    use Element::{BF16, F16, F32, F64};
    let types = [(F32, F32), (F64, F64), (F16, F16), (F16, F32), (BF16, BF16), (BF16, F32)];
    let (input, output) = types[seed as usize % types.len()];
    let transposes = seed + seed / 4;
    let kind =
        Gemm { output, ..Gemm::new(input, 0, 0, 0, transposes & 1 == 1, transposes & 2 == 2) };
    let space: [(&str, &[i64]); 21] = [
        ("WG_M", &[1, 3, 4, 8]),
        ("WG_N", &[1, 2, 5, 8]),
        ("TILE_M", &[1, 2, 3, 4, 8]),
        ("TILE_N", &[1, 2, 4, 5]),
        ("DEPTH", &[1, 2, 6, 8, 16]),
        ("LOCAL_SPLIT", &[1, 1, 2, 3, 4]),
        ("GLOBAL_SPLIT", &[1, 1, 3, 8]),
        ("MAPPING", &[-3, 0, 1, 2, 8]),
        ("VECTOR", &[1, 2, 4]),
        ("LOAD", &[1, 2, 4, 8]),
        ("PREFETCH_GLOBAL", &[0, 1, 2]),
        ("PREFETCH_LOCAL", &[0, 1, 3]),
        ("PAD_A", &[0, 1, 4]),
        ("PAD_B", &[0, 1, 4]),
        ("PACK_A", &[0, 0, 0, 1]),
        ("PACK_B", &[0, 0, 0, 1]),
        ("TEST_A", &[0, 0, 1]),
        ("TEST_B", &[0, 0, 1]),
        ("EDGE", &[0, 1, 1, 2, 2]),
        ("LOOP_TAIL", &[0, 1, 1, 1]),
        ("UNROLL", &[0, 0, 1]),
    ];
    let mut random = Random::seed_from_u64(seed);
    loop {
        let mut params: Params = space
            .iter()
            .map(|(name, values)| (name.to_string(), pick(&mut random, values)))
            .collect();
        if seed % 7 == 6 {
            let refused = ["PA", "TEST", "LOCAL_SPLIT"];
            params.retain(|name, _| !refused.iter().any(|start| name.starts_with(start)));
            params.insert("DIRECT".into(), 1);
        }
        if kind.plan(device, &params).is_ok() {
            return (kind, params);
        }
    }
}

/// A problem that the variant accepts. Its sizes lie around the variant's tile, or are 0 or 1.
fn problem(random: &mut Random, kind: &Gemm, params: &Params) -> Gemm {
    let param = |name: &str, default| params.get(name).map_or(default, |&value| value as usize);
    let mut size = |tile: usize, has_edges: bool| {
        let any = random.random_range(2..70);
        let size =
            pick(random, &[0, 1, any, any, any, tile - 1, tile, tile + 1, 2 * tile, 3 * tile]);
        if has_edges { size } else { size.next_multiple_of(tile) }
    };
    let m = size(param("WG_M", 8) * param("TILE_M", 4), param("EDGE", 1) > 0);
    let n = size(param("WG_N", 8) * param("TILE_N", 4), param("EDGE", 1) > 0);
    let k = size(param("DEPTH", 16), param("LOOP_TAIL", 1) > 0);
    let batch = pick(random, &[0, 1, 1, 1, 1, 1, 2, 2, 3, 3]);
    let dense = random.random_ratio(1, 3);
    let mut strides = |(rows, columns): (usize, usize), is_read: bool| {
        if dense {
            return Strides::dense(rows, columns);
        }
        let (offset, element) = (pick(random, &[0, 0, 1, 8]), pick(random, &[1, 1, 1, 2]));
        let column = rows * element + pick(random, &[0, 1, 8]);
        let apart = (column, column * columns + pick(random, &[0, 3]));
        let shared = if is_read { (column, 0) } else { apart };
        let (leading, batch) = pick(random, &[apart, apart, shared, (column * batch, column)]);
        Strides { offset, element, leading, batch }
    };
    Gemm {
        a: strides(if kind.transpose_a { (k, m) } else { (m, k) }, true),
        b: strides(if kind.transpose_b { (n, k) } else { (k, n) }, true),
        c: strides((m, n), true),
        d: strides((m, n), false),
        alpha: pick(random, &[1.0, 2.0, -0.5, 1.0, 0.0]),
        beta: pick(random, &[0.0, 0.0, 1.0, -2.0]),
        in_place: random.random_ratio(1, 4),
        m,
        n,
        k,
        batch,
        ..kind.clone()
    }
}

/// Small whole numbers, whose sums are exact in every type. Gaps hold NaN, and so does C at beta 0.
fn content(random: &mut Random, gemm: &Gemm, operand: &Operand) -> Vec<u8> {
    let mut values = vec![f64::NAN; operand.layout.span()];
    if gemm.beta != 0.0 || ["a", "b"].contains(&operand.name) {
        operand.layout.positions().for_each(|at| values[at] = random.random_range(-3..=3).into());
    }
    operand.element.encode(values)
}

/// The bundled sources, with one text replaced by another.
struct Bundled((&'static str, &'static str));

impl SourceFiles for Bundled {
    fn read(&self, path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
        let file = SOURCES.iter().find(|(name, _)| path.ends_with(name));
        Ok(file.map(|(_, text)| text.replace(self.0.0, self.0.1).into_bytes()))
    }

    fn nearby(&self, _: &Path) -> anyhow::Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}

fn try_problems(
    pool: &Pool,
    seed: u64,
    kind: &Gemm,
    params: &Params,
    damage: (&'static str, &'static str),
) -> Result<(), Fault> {
    let Plan { source, defines, .. } = kind.plan(pool.device(), params).unwrap();
    let source = Arc::new(Source::gather(source.as_ref(), &[], &[], &Bundled(damage)).unwrap());
    let program = Program::new(source, Vec::new(), defines);
    let work = |worker: &mut Worker| {
        let name = Digest::of_value(&program);
        worker.build(name, &program)?;
        let mut random = Random::seed_from_u64(seed);
        for _ in 0..PROBLEMS {
            let gemm = problem(&mut random, kind, params);
            let plan = gemm.plan(pool.device(), params).unwrap();
            assert_eq!(plan.defines, program.defines, "one program serves every problem");
            if let Some(mismatch) = run(worker, name, &gemm, plan, &mut random)? {
                let log = format!("{}: {mismatch}", gemm.describe());
                return Err(Fault::new(Status::Wrong, log).into());
            }
        }
        Ok(())
    };
    pool.lease().attempt(work).unwrap()
}

/// Launches a plan, and says how its answer differs from the host's.
fn run(
    worker: &mut Worker,
    program: Digest,
    gemm: &Gemm,
    plan: Plan,
    random: &mut Random,
) -> Result<Option<String>, DeviceError> {
    let mut hold = |element: Element, bytes: &[u8]| {
        let name = Digest::of_value(&(element, bytes));
        worker.hold(name, &element.into(), bytes).map(|()| name)
    };
    let (mut buffers, mut inputs) = (Vec::new(), Vec::new());
    for operand in gemm.operands() {
        let bytes = (operand.access != Access::Out).then(|| content(random, gemm, &operand));
        let content = bytes.as_ref().map(|bytes| hold(operand.element, bytes)).transpose()?;
        let Operand { name, element, layout, access } = operand;
        buffers.push(Buffer { content, ..Buffer::new(name, element, layout, access) });
        inputs.extend(bytes);
    }
    let (scratch, launches) = plan.evaluated().unwrap();
    buffers.extend(scratch);
    let (element, answer) =
        gemm.reference(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>(), 1);
    // The sums are exact, and only a 16-bit result may be rounded.
    let rounded = gemm.output.encode(element.decode(&answer));
    let reference = hold(gemm.output, &rounded)?;
    worker.launch(&Job { programs: vec![program], buffers, launches, timeout: 60.0 })?;
    let tolerance = Tolerance::Close { atol: 0.0, rtol: 0.0 };
    let expectation = Expectation::new("d", tolerance, Scaling::Fixed);
    Ok(worker.compare(&expectation, reference)?.mismatch)
}
