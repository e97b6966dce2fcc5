//! The bundled operations against their references, on awkward problems.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use graphrun_cache::Digest;
use graphrun_kernels::library::{Dilate, Gemm, Operation, Params, SOURCES, Shape, Softmax};
use graphrun_kernels::worker::{Launcher, Pool, Worker};
use graphrun_kernels::{
    Access, Buffer, Device, Element, Expectation, Job, Language, Program, Scaling, Source,
    SourceFiles,
};
use graphrun_tune::{Expr, Parameter, Space, Value};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::support::fixture::{BINARY, Project, not_run};

/// Runs variants on the CPU, between guard zones.
pub struct Rig {
    pool: Pool,
    /// Text to replace in the sources.
    pub edit: Option<(&'static str, &'static str)>,
    _folder: tempfile::TempDir,
}

impl SourceFiles for Rig {
    fn read(&self, path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
        let text = SOURCES.iter().find(|(name, _)| path.ends_with(name)).map(|(_, text)| *text);
        let (from, to) = self.edit.unwrap_or_default();
        Ok(text.map(|text| text.replace(from, to).into()))
    }

    fn nearby(&self, _: &Path) -> anyhow::Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}

impl Rig {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let launcher = Launcher {
            command: vec![BINARY.into(), "worker".into()],
            variables: vec![("TMPDIR".into(), folder.path().into())],
            remote: false,
        };
        let mut worker = Worker::start(&launcher).unwrap();
        let devices = worker.inventory(Language::OpenCl).unwrap().devices;
        let cpu = devices[Device::select(&devices, Some("cpu")).unwrap()].clone();
        let pool = Pool::new(launcher, Some("cpu".into()), cpu);
        pool.adopt(worker);
        Self { pool, edit: None, _folder: folder }
    }

    /// Runs a variant on inputs whose elements `value` draws, given the operand's name, and says
    /// what is wrong with the answer.
    pub fn check(
        &self,
        operation: &dyn Operation,
        params: &Params,
        value: impl Fn(&str, &mut Xoshiro256PlusPlus) -> f64,
    ) -> Result<(), String> {
        let plan = operation.plan(self.pool.device(), params)?;
        let source = Arc::new(Source::gather(Path::new(plan.source), &[], &[], self).unwrap());
        let program = Digest::of_value(&(&source, &plan.defines));
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let (mut buffers, mut data) = (Vec::new(), Vec::new());
        for operand in operation.operands() {
            let (element, layout, access) = (operand.element, operand.layout, operand.access);
            let content = (access != Access::Out).then(|| {
                let bytes =
                    element.encode((0..layout.span()).map(|_| value(operand.name, &mut random)));
                let name = Digest::of_value(&(element, &bytes));
                data.push((name, element, bytes));
                name
            });
            buffers.push(Buffer { content, ..Buffer::new(operand.name, element, layout, access) });
        }
        let (element, answer) =
            operation.reference(&Vec::from_iter(data.iter().map(|(.., bytes)| &bytes[..])), 1);
        let (name, tolerance) = (&buffers.last().unwrap().name, operation.tolerance(&[1.0; 3]));
        let expectation = Expectation::new(name, tolerance, Scaling::Fixed);
        let reference = Digest::of_value(&(element, &answer));
        data.push((reference, element, answer));
        let (scratch, launches) = plan.evaluated()?;
        buffers.extend(scratch);
        let job = Job { programs: vec![program], buffers, launches, timeout: 60.0 };
        let text = Program::new(source, Vec::new(), plan.defines);
        let outcome = self.pool.lease().attempt(|worker| {
            if !worker.holds(program) {
                assert_eq!(worker.build(program, &text)?.log, "");
            }
            data.iter().try_for_each(|(name, element, bytes)| {
                worker.hold(*name, &(*element).into(), bytes)
            })?;
            let unwritten = worker.launch(&job)?.unwritten.pop().map(|(_, sentence)| sentence);
            Ok(worker.compare(&expectation, reference)?.mismatch.or(unwritten))
        });
        let wrong = outcome.unwrap().unwrap_or_else(|fault| Some(fault.to_string()));
        wrong.map_or(Ok(()), |log| Err(format!("{}, {params:?}: {log}", operation.describe())))
    }
}

/// Whether a GEMM variant can be tested on this device. The compilers of PoCL 5 and 6 give some
/// work-items another's sums if a loop holds a barrier, and only `DIRECT` has no such loop.
pub fn compiles_rightly(device: &Device, params: &Params) -> bool {
    let is_faulty = device.platform.contains("PoCL 5.") || device.platform.contains("PoCL 6.");
    if !is_faulty || params.get("DIRECT") == Some(&1) {
        return true;
    }
    not_run::<()>(&format!("PoCL {} may miscompile {params:?}", device.driver));
    false
}

/// "A=1 B=2".
pub fn params(text: &str) -> Params {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(name, value)| (name.into(), value.parse().unwrap())).collect()
}

/// Numbers, but NaN in a C that must not be read.
fn factors(gemm: &Gemm) -> impl Fn(&str, &mut Xoshiro256PlusPlus) -> f64 {
    |name, random| match name {
        "c" | "d" if gemm.beta == 0.0 => f64::NAN,
        _ => random.random_range(-1.0..1.0),
    }
}

const FOR_A_CPU: &str = "DIRECT=1 WG_M=1 WG_N=1 VECTOR=4 TILE_M=8 TILE_N=3 DEPTH=4 MAPPING=3";
const FOR_A_GPU: &str = "UNROLL=1 WG_M=4 WG_N=2 VECTOR=2 TILE_N=2 DEPTH=4 PAD_B=2 EDGE=2";

fn gemm_is_right(element: Element, output: Element, variants: [&str; 4]) {
    let rig = Rig::new();
    let transposes = [(false, false), (false, true), (true, false), (true, true)];
    let sizes =
        [[0, 5, 3], [5, 0, 3], [5, 3, 0], [1, 1, 1], [1, 37, 70], [67, 45, 33], [36, 32, 4]];
    for ((a, b), variant) in transposes.into_iter().zip(variants) {
        if !compiles_rightly(rig.pool.device(), &params(variant)) {
            continue;
        }
        for [m, n, k] in sizes.into_iter().chain([[64, 36, 48], [40, 64, 26]]) {
            let plain = Gemm { output, ..Gemm::new(element, m, n, k, a, b) };
            let full = Gemm { alpha: -1.5, beta: 0.5, batch: 2, in_place: a, ..plain };
            for gemm in [plain, full] {
                rig.check(&gemm, &params(variant), factors(&gemm)).unwrap();
            }
        }
    }
}

#[test]
fn gemm_is_right_in_f32() {
    let ahead = format!("{FOR_A_GPU} PREFETCH_GLOBAL=2 PREFETCH_LOCAL=1 ORDER=3 LOCAL_SPLIT=2");
    gemm_is_right(Element::F32, Element::F32, [FOR_A_CPU, &ahead, "PACK_A=1 PACK_B=1", FOR_A_GPU]);
}

#[test]
fn gemm_is_right_in_f64() {
    gemm_is_right(Element::F64, Element::F64, [FOR_A_GPU, "", FOR_A_CPU, "GLOBAL_SPLIT=3"]);
}

#[test]
fn gemm_is_right_in_f16() {
    gemm_is_right(Element::F16, Element::F16, ["PACK_B=1", FOR_A_CPU, "GLOBAL_SPLIT=2", FOR_A_GPU]);
}

#[test]
fn gemm_sums_halves_into_f32_and_a_lost_slab_is_noticed() {
    let mut rig = Rig::new();
    let gemm = Gemm { output: Element::F32, ..Gemm::new(Element::F16, 9, 7, 33, true, true) };
    rig.check(&gemm, &params(FOR_A_CPU), factors(&gemm)).unwrap();
    rig.edit = Some(("CEIL_DIV(tile.depth, DEPTH)", "tile.depth / DEPTH"));
    let wrong = rig.check(&gemm, &params(FOR_A_CPU), factors(&gemm)).unwrap_err();
    assert!(wrong.contains("differ from the reference"), "{wrong}");
}

#[test]
fn softmax_is_right_at_any_width_and_for_extreme_values() {
    let rig = Rig::new();
    let extreme = |_: &str, random: &mut Xoshiro256PlusPlus| match random.random_range(0..2000) {
        0 => f64::INFINITY,
        1 => f32::MAX.into(),
        2..100 => f32::MIN.into(),
        100..1000 => f64::NEG_INFINITY,
        _ => random.random_range(9_900.0..10_000.0),
    };
    for variant in [
        "TEAM=1 VECTOR=16 HOLD=0 ONLINE=0",
        "TEAM=32 ROWS=3 HOLD=2",
        "TEAM=4 VECTOR=1",
        "SPLIT=1 TEAM=4 HOLD=2",
        "SPLIT=1 TEAM=32 VECTOR=1 HOLD=1",
    ] {
        for (rows, width) in [(0, 4), (4, 0), (9, 1), (40, 3), (128, 32), (7, 257), (2, 50_001)] {
            let (softmax, params) = (Softmax { rows, width }, params(variant));
            rig.check(&softmax, &params, |_, random| random.random_range(-3.0..3.0)).unwrap();
            rig.check(&softmax, &params, extreme).unwrap();
        }
    }
}

#[test]
fn dilation_is_right_for_any_element_and_image() {
    let rig = Rig::new();
    // Few bright pixels, or a large element would make everything white.
    let sparse = |_: &str, random: &mut Xoshiro256PlusPlus| {
        f64::from(random.random::<u8>()) * f64::from(random.random_ratio(1, 40))
    };
    for (shape, sizes, variant) in [
        (Shape::Ellipse, &[5, 15][..], "ROWS=8"),
        (Shape::Ellipse, &[9], "WORDS=1 VECTOR=8 ROWS=5 BATCH=2 WG_X=4"),
        (Shape::Cross, &[3], "WORDS=1 BATCH=4 AHEAD=1"),
        (Shape::Ellipse, &[1, 7], "WORDS=1 VECTOR=4 ROWS=7 BATCH=3 AHEAD=1"),
        (Shape::Ellipse, &[5], "WORDS=1 BATCH=0 ROWS=4 WG_X=2 WG_Y=3"),
        (Shape::Rectangle, &[3], "WORDS=1 REALIGN=1 VECTOR=4 BATCH=0 ROWS=3 WG_X=9"),
        (Shape::Rectangle, &[1, 7], "VECTOR=4"),
        (Shape::Ellipse, &[1, 5, 17, 33, 301], "TABLES=1"),
        (Shape::Cross, &[17, 1_000_001], ""),
        (Shape::Rectangle, &[21], "VECTOR=1"),
    ] {
        for &size in sizes {
            for (width, height) in [(0, 3), (3, 0), (1, 1), (1, 90), (90, 1), (64, 37), (131, 70)] {
                let dilate = Dilate { width, height, shape, size };
                rig.check(&dilate, &params(variant), sparse).unwrap();
                // Only a bright image shows a pixel that leaks in from the end of another row.
                rig.check(&dilate, &params(variant), |_, random| random.random::<u8>().into())
                    .unwrap();
            }
        }
    }
}

/// No GPU is needed to know that a search there wastes no trial, and starts where it is meant to.
#[test]
fn the_spaces_of_gpus_hold_their_starts_and_only_what_can_run() {
    let mut operations: Vec<Box<dyn Operation>> = vec![
        Box::new(Softmax { rows: 9, width: 4096 }),
        Box::new(Dilate { width: 99, height: 9, shape: Shape::Cross, size: 5 }),
        Box::new(Dilate { width: 8200, height: 9000, shape: Shape::Ellipse, size: 15 }),
    ];
    for element in [Element::F16, Element::F32, Element::F64] {
        operations.push(Box::new(Gemm::new(element, 4096, 4096, 4096, false, true)));
        operations.push(Box::new(Gemm::new(element, 1024, 1024, 1024, true, false)));
        operations.push(Box::new(Gemm::new(element, 63, 100, 30_001, false, false)));
    }
    for (capability, local_memory) in [(0, 32 << 10), (80, 48 << 10), (90, 48 << 10)] {
        let mut device = Device::typical_gpu();
        (device.compute_capability, device.local_memory) = (capability, local_memory);
        for operation in &operations {
            let (tuning, what) = (operation.tuning(&device), operation.describe());
            let names = || tuning.params.iter().map(|(name, _)| name.to_string());
            let params = tuning.params.iter().map(|(name, values)| Parameter {
                name: name.to_string(),
                values: values.iter().copied().map(Value::Int).collect(),
            });
            let constraints = tuning.constraints.iter().map(|text| Expr::parse(text).unwrap());
            let space =
                Space::new(params.collect(), &Vec::from_iter(constraints), &|_| None).unwrap();
            for start in &tuning.starts {
                let point = Vec::from_iter(names().map(|name| Value::Int(start[&name])));
                assert!(space.position(&point).is_some(), "{what} on {capability}: {start:?}");
            }
            for index in (0..space.len()).step_by(space.len() as usize / 499 + 1) {
                let values = space.point(index).into_iter().map(|value| value.as_i64().unwrap());
                let point: Params = names().zip(values).collect();
                assert_eq!(operation.plan(&device, &point).err(), None, "{what}: {point:?}");
            }
        }
    }
}

#[test]
fn an_image_is_dilated_and_a_matrix_normalised_from_files() {
    let manifest = r#"
        [kernel.spot]
        use = "dilate"
        inputs.image = "spot.pgm"
        vars = { shape = "cross", size = 3 }
        tune.budget = 1

        [kernel.weights]
        use = "softmax"
        inputs.x = "x.npy"
        tune.budget = 1
    "#;
    let spot = "P2 4 3 255  0 0 0 0  0 9 0 0  0 0 0 200\n";
    let project = Project::new(&[("graphrun.toml", manifest), ("spot.pgm", spot)]);
    project.write_array("x.npy", &[2, 2], [1e30, 1e30, f32::NEG_INFINITY, -5.0]);
    project.make("");
    let out = image::open(project.path("results/spot/out.png")).unwrap().into_luma8();
    assert_eq!(out.into_raw(), [0, 9, 0, 0, 9, 9, 9, 200, 0, 9, 200, 200]);
    assert_eq!(project.array::<f32>("results/weights/y.npy"), [0.5, 0.5, 0.0, 1.0]);
}
