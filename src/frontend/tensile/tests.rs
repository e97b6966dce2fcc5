//! Reading configs and resolving their solutions, without a device.

use graphrun_kernels::library::{Contraction, NumberFormat, Strides};
use graphrun_kernels::{Device, Element, Layout};
use serde_json::{Value as Json, json};

use super::config::{Config, Group};
use super::fill::Fill;
use super::fork::Entry;
use super::notes::Notes;
use super::shape::Rejection;
use super::solution::Solution;
use super::{problem, sizes, yaml};

pub fn text(globals: &str, kind: &str, fork: &str, sizes: &str) -> String {
    format!(
        "GlobalParameters: {{{globals}}}\nBenchmarkProblems:\n- - {{{kind}}}\n  \
         - ForkParameters: [{{{fork}}}]\n    BenchmarkFinalParameters: [ProblemSizes: [{sizes}]]\n"
    )
}

fn read(text: &str) -> Config {
    Config::read(text, &Default::default(), &mut Notes::default()).unwrap()
}

fn problems(globals: &str, kind: &str, sizes: &str) -> Vec<Contraction> {
    let Config { globals, groups, .. } = read(&text(globals, kind, "", sizes));
    let problems = groups[0].sizes.problems(&groups[0].kind, &globals);
    assert_eq!(problems.len() as u64, groups[0].sizes.count());
    problems
}

fn tuples(kind: &str, sizes: &str) -> Vec<Vec<usize>> {
    let group = &read(&text("", kind, "", "")).groups[0];
    problems("", kind, sizes).iter().map(|gemm| sizes::tuple(gemm, &group.kind)).collect()
}

fn entries(group: &Group, index: u64) -> Vec<&Entry> {
    let space = group.fork.space().unwrap();
    let names = space.params().iter().map(|param| param.name.clone());
    group.fork.entries(&names.zip(space.point(index)).collect())
}

/// A permutation on a GPU with 48 KiB of local memory.
pub fn solve(group: &Group, index: u64) -> Result<Solution<'_>, Rejection> {
    Solution::resolve(entries(group, index), &group.kind, &Device::typical_gpu())
}

/// What the first permutation comes to, by Tensile's names and the kernel's.
fn resolved(kind: &str, fork: &str) -> Result<Json, Rejection> {
    let group = &read(&text("", kind, fork, "")).groups[0];
    let solution = solve(group, 0)?;
    let mut values = solution.resolved();
    values.extend(solution.params.into_iter().map(|(name, value)| (name, value.into())));
    Ok(json!(values))
}

#[test]
fn yaml_is_read_as_version_1_1() {
    let document =
        "a: &x {p: 1, q: yes}\nb: {<<: *x, p: 010}\nc: [None, ~, '1', -0x10, 1_000]\na: 2.5";
    assert_eq!(
        yaml::parse(document).unwrap().to_json(),
        json!({"a": 2.5, "b": {"p": 8, "q": true}, "c": ["None", null, "1", -16, 1000]})
    );
}

#[test]
fn a_comment_needs_no_space_before_it() {
    let document = "a: [1]#[1, 2] it's\nb: [2,#é\n 3]\nc: 'x]#y'#z\nd: e#f # [g]#h\n";
    assert_eq!(
        yaml::parse(document).unwrap().to_json(),
        json!({"a": [1], "b": [2, 3], "c": "x]#y", "d": "e#f"})
    );
}

#[test]
fn each_limit_is_a_refusal_that_names_it() {
    let list = |count: usize| format!("{:?}", Vec::from_iter(1..=count));
    let without_effect: Vec<_> =
        (0..7).map(|number| format!("P{number}: {}", list(1000))).collect();
    let shapes = format!("DepthU: {0}, MacroTileShapeMax: {0}", list(2000));
    let vast = "Range: [[1, 4294967296], [1, 4294967296]]";
    for (text, limit) in [
        ("#\n".repeat(2 << 20), "2 MiB"),
        ("[".repeat(40) + &"]".repeat(40), "nests too deeply"),
        (format!("? {}\n: 1", "k".repeat(201)), "key is too long"),
        (format!("- &a {}\n{}", "x".repeat(64_000), "- *a\n".repeat(500)), "too large"),
        (format!("BenchmarkProblems: [[DataType: s{}]]", ", ~".repeat(5001)), "5000 size groups"),
        (text("", "DataType: s", &without_effect.join(", "), ""), "2^63 permutations"),
        (text("", "DataType: s", &shapes, ""), "2000000 tiles"),
        (text("", "DataType: s", "", vast), "2^63 problems"),
        (text("", "DataType: s", "", "Range: [[1, 0, 9]]"), "never end"),
    ] {
        let error = Config::read(&text, &Default::default(), &mut Notes::default()).err().unwrap();
        assert!(error.message.contains(limit), "{}", error.message);
    }
}

#[test]
fn aliases_that_multiply_are_refused() {
    let level =
        |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "));
    let document = "a0: &a0 [1]\n".to_string() + &(1..20).map(level).collect::<String>();
    assert!(yaml::parse(&document).unwrap_err().message.contains("too large"));
}

#[test]
fn each_form_of_range_gives_its_values() {
    for (descriptor, values) in [
        ("[7]", &[7][..]),
        ("[64, 200]", &[64, 128, 192]),
        ("[127, 1, 129]", &[127, 128, 129]),
        ("[16, 16, 16, 200]", &[16, 32, 64, 112, 176]),
        ("[4, 0, 2, 10]", &[4, 4, 6, 10]),
        ("[9, 1, 3]", &[9]),
    ] {
        let sizes = tuples("DataType: s", &format!("Range: [{descriptor}]"));
        assert_eq!(sizes, values.iter().map(|&value| [value; 7]).collect::<Vec<_>>());
    }
}

#[test]
fn ranges_come_first_and_leading_dimensions_are_raised() {
    let kind = "DataType: d, Batched: 1, TransposeA: 1, TransposeB: 0";
    let sizes = "Exact: [4, 5, 1, 6, 9, -1, 0, 7], Range: [[1, 2], [3, 6], [2], 1, [8]]";
    let expected = [
        [1, 3, 2, 3, 8, 1, 3, 3],
        [2, 3, 2, 3, 8, 2, 3, 3],
        [1, 6, 2, 6, 8, 1, 6, 6],
        [2, 6, 2, 6, 8, 2, 6, 6],
        [4, 5, 1, 6, 9, 4, 6, 7],
    ];
    assert_eq!(tuples(kind, sizes), expected);
    let sorted = problems("SortProblems: True", kind, sizes);
    assert_eq!(sorted.iter().map(|problem| problem.sizes[0]).collect::<Vec<_>>(), [1, 1, 2, 2, 4]);
}

#[test]
fn strides_offsets_and_factors_reach_the_gemm() {
    let globals = "BufferOffsetA: 3, DataInitTypeAlpha: 17, CEqualD: True";
    let kind = "DataType: s, Batched: True, SetConstStrideB: [[2, 0]], UseBeta: False";
    let product = &problems(globals, kind, "Exact: {sizes: [4, 5, 2, 6], stridesA: [-1, 8, 4]}")[0];
    let gemm = problem::matrices(product, &read(&text("", kind, "", "")).groups[0].kind).unwrap();
    assert_eq!(gemm.a, Strides { offset: 3, element: 1, leading: 8, batch: 4 });
    assert_eq!(gemm.b, Strides { offset: 0, element: 1, leading: 5, batch: 0 });
    assert_eq!((gemm.alpha, gemm.beta, gemm.in_place), (-1.0, 0.0, true));
}

#[test]
fn types_have_tensiles_names() {
    for (kind, name) in [
        ("DataType: D, Batched: 1, TransposeA: 1, TransposeB: 0", "Cijk_Alik_Bljk_DB_00"),
        ("DataType: single, UseBeta: False", "Cij_Aik_Bjk_S_00"),
        ("DataType: 4, HighPrecisionAccumulate: True, Batched: 1", "Cijk_Ailk_Bjlk_HHS_BH_00"),
        (
            "DataType: 4xi8, DestDataType: I, HighPrecisionAccumulate: True",
            "Cij_Aik_Bjk_4xi8II_BH_00",
        ),
        ("DataType: c, ComplexConjugateB: True", "Cij_Aik_BjkC_CB_00"),
        ("DataType: s, F32XdlMathOp: x", "Cij_Aik_Bjk_SB_MX_00"),
        (
            "DataType: s, OperationType: TensorContraction, IndexAssignmentsB: [2, 1], MirrorDimsA: [2], UseBeta: 0",
            "Cij_AiK_Bkj_S_00",
        ),
    ] {
        assert_eq!(read(&text("", kind, "", "")).groups[0].name, name);
    }
}

#[test]
fn a_negative_depth_is_searched() {
    for (work_group, tile, code, depth) in [
        ("32, 4", "4, 8", -3, Ok(8)),
        ("8, 8", "3, 5", -3, Ok(8)),
        ("8, 8", "4, 8", -3, Ok(4)),
        ("8, 8", "4, 8", -5, Ok(16)),
        ("8, 8", "4, 8", -2, Ok(2)),
        ("16, 16", "4, 4", -1, Ok(4)),
        ("8, 8", "4, 8", -1, Err("DepthU -1 needs a square macro tile")),
        ("8, 8", "4, 8", -16, Err("the search finds no DepthU up to 1024")),
    ] {
        let fork =
            format!("WorkGroup: [[{work_group}, 1]], ThreadTile: [[{tile}]], DepthU: [{code}]");
        let found = resolved("DataType: d", &fork).map(|solution| solution["DepthU"].clone());
        assert_eq!(found, depth.map(Json::from), "{fork}");
    }
}

#[test]
fn only_a_searched_depth_or_one_of_narrow_numbers_is_halved_to_fit() {
    let fork = |depth| format!("WorkGroup: [[32, 4, 1]], ThreadTile: [[3, 5]], DepthU: [{depth}]");
    let searched = resolved("DataType: d", &fork(-3)).unwrap();
    assert_eq!((&searched["DepthU"], &searched["DepthUHalvedFrom"]), (&json!(16), &json!(32)));
    assert_eq!(searched["VectorWidth"], 1);
    assert_eq!(resolved("DataType: d", &fork(32)).unwrap()["DepthU"], 32);
    assert_eq!(resolved("DataType: h", &fork(64)).unwrap()["DepthU"], 32);
    assert_eq!(resolved("DataType: h", &fork(256)).unwrap()["DepthU"], 256);
}

#[test]
fn the_corpus_dgemm_config_fits_a_gpu_of_48_kib() {
    let Some(corpus) = std::env::var_os("GRAPHRUN_CORPUS") else {
        return eprintln!("NOT RUN: GRAPHRUN_CORPUS is not set");
    };
    let path = std::path::Path::new(&corpus).join("tensile/dgemm_asm_seed.yaml");
    let Config { globals, groups, .. } = read(&std::fs::read_to_string(path).unwrap());
    let (device, mut planned, mut halved) = (Device::typical_gpu(), 0, 0);
    for group in &groups {
        for solution in (0..group.fork.len()).map(|index| solve(group, index).unwrap()) {
            halved += usize::from(solution.resolved().contains_key("DepthUHalvedFrom"));
            for gemm in group.sizes.problems(&group.kind, &globals) {
                assert_eq!(
                    solution.exclusion(&gemm, &globals).or(problem::obstacle(
                        &gemm,
                        &group.kind,
                        &device
                    )),
                    None
                );
                let gemm = problem::matrices(&gemm, &group.kind).unwrap();
                assert!((1..=48 << 10).contains(&gemm.local_memory(&solution.params)));
                gemm.plan(&device, &solution.params).unwrap();
                planned += 1;
            }
        }
    }
    assert!(planned == 168 && halved > 0, "{planned} planned, {halved} halved");
}

#[test]
fn a_matrix_instruction_gives_its_macro_tile() {
    for (fork, tile, work_group) in [
        ("MatrixInstruction: [[16, 16, 4, 1, 1, 2, 3, 2, 2]]", [64, 96], 256),
        ("MatrixInstruction: [[32, 32, 1, 2, 2, 1, 1, 1, 1]]", [64, 32], 64),
        ("MatrixInstruction: [[32, 32, 1, 2]], ThreadTile: [[1, 32]]", [32, 256], 256),
        (
            "MatrixInstruction: [[32, 32, 1, 2]], ThreadTile: [[2, 64]], WorkGroup: [[64, 4, 1]]",
            [128, 256],
            256,
        ),
    ] {
        let solution = resolved("DataType: s", &format!("{fork}, DepthU: [8]")).unwrap();
        assert_eq!(solution["MacroTile"], json!(tile), "{fork}");
        let side = |name: &str| solution[name].as_u64().unwrap();
        assert_eq!(side("WG_M") * side("WG_N"), work_group, "{fork}");
    }
}

#[test]
fn forks_count_repeats_and_groups_replace_the_rest() {
    let fork = "DepthU: [8, 8, 16], VectorWidth: [1, 2], Mystery: [a, b], \
                Groups: [[{ThreadTile: [3, 3]}, {ThreadTile: [2, 2], DepthU: 4}]]";
    let group = &read(&text("", "DataType: s", fork, "")).groups[0];
    assert_eq!((group.fork.permutations, group.fork.len(), group.counts.valid), (24, 16, 12));
    let value = |index, name| {
        json!(entries(group, index).iter().find(|entry| entry.name == name).unwrap().value)
    };
    assert_eq!([value(1, "VectorWidth"), value(2, "DepthU"), value(10, "DepthU")], [2, 16, 4]);
}

#[test]
fn conditions_exclude_the_problems_that_break_them() {
    for (fork, passes, fails) in [
        ("AssertFree0ElementMultiple: [4]", "8, 3, 3", "6, 4, 4"),
        ("AssertFree1ElementMultiple: [4]", "3, 8, 3", "4, 6, 4"),
        ("AssertSummationElementMultiple: [4]", "3, 3, 8", "4, 4, 6"),
        ("AssertSizeEqual: [{1: 5, 0: -1}]", "1, 5, 1", "5, 6, 5"),
        ("AssertSizeGreaterThan: [{2: 5}]", "1, 1, 6", "9, 9, 5"),
        ("AssertSizeLessThan: [{0: 5}]", "4, 9, 9", "5, 1, 1"),
        ("AssertSizeMultiple: [{2: 3}]", "1, 1, 6", "3, 3, 4"),
        ("AssertStrideBEqual: [{1: 7}]", "1, 7, 1", "7, 8, 7"),
        ("AssertAIGreaterThanEqual: [8]", "64, 64, 64", "64, 64, 63"),
        ("GlobalSplitU: [2], GlobalSplitUAlgorithm: [MultipleBuffer]", "1, 1, 512", "1, 1, 511"),
        (
            "GlobalSplitU: [2], GlobalSplitUAlgorithm: [MultipleBuffer], MinKForGSU: [8]",
            "1, 1, 16",
            "1, 1, 15",
        ),
        ("LoopTail: [False], DepthU: [8]", "1, 1, 16", "8, 8, 12"),
        ("EdgeType: [None]", "64, 128, 1", "64, 65, 64"),
    ] {
        let Config { globals, groups, .. } =
            read(&text("", "DataType: s", fork, &format!("Exact: [{passes}], Exact: [{fails}]")));
        let group = &groups[0];
        let solution = solve(group, 0).unwrap();
        let problems = group.sizes.problems(&group.kind, &globals);
        let excluded: Vec<_> =
            problems.iter().map(|gemm| solution.exclusion(gemm, &globals).is_some()).collect();
        assert_eq!(excluded, [false, true], "{fork}");
    }
}

#[test]
fn the_least_share_of_a_split_may_be_global() {
    let kind = "DataType: h, HighPrecisionAccumulate: True";
    for (globals, runs) in [("", false), ("MinKForGSU: 8", true)] {
        let config = read(&text(globals, kind, "GlobalSplitU: [2]", ""));
        let gemm = problems(globals, kind, "Exact: [1, 1, 16]").remove(0);
        let exclusion = solve(&config.groups[0], 0).unwrap().exclusion(&gemm, &config.globals);
        assert_eq!(exclusion.is_none(), runs);
    }
}

#[test]
fn fills_follow_the_layout_and_leave_nan_in_the_gaps() {
    let layout = Layout { offset: 1, axes: vec![(1, 0), (2, 3), (2, 1)] };
    let shown = |fill: Fill| {
        let bytes = fill.buffer(NumberFormat::F32, &layout, 0);
        format!("{:?}", Element::F32.decode(&bytes).collect::<Vec<_>>())
    };
    assert_eq!(shown(Fill::Serial), "[NaN, 0.0, 1.0, NaN, 2.0, 3.0]");
    assert_eq!(shown(Fill::Column), "[NaN, 0.0, 0.0, NaN, 1.0, 1.0]");
    assert_eq!(shown(Fill::Identity), "[NaN, 1.0, 0.0, NaN, 0.0, 1.0]");
    let halves = Fill::Random.buffer(NumberFormat::F16, &Layout::dense(&[1, 20, 20]), 0);
    let mut values: Vec<_> = Element::F16.decode(&halves).collect();
    values.sort_by(f64::total_cmp);
    values.dedup();
    assert_eq!(values, [-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0]);
    assert_eq!(
        Fill::LargestDenormal.factor(NumberFormat::F32, 0)[0],
        f64::from(f32::from_bits(0x7f_ffff))
    );
}

#[test]
fn validation_samples_at_a_prime_step() {
    for (count, step) in [(0, None), (-1, Some(1)), (10_000, Some(1)), (100, Some(101))] {
        let config = read(&text(&format!("NumElementsToValidate: {count}"), "DataType: s", "", ""));
        assert_eq!(config.globals.validation_step(10_000), step);
    }
}

#[test]
fn a_convolution_is_lowered_as_tensile_does() {
    let lowered = |operation: &str, config: &str, size: &str| {
        let kind = format!(
            "DataType: s, OperationType: Convolution{operation}, ConvolutionConfig: [{{{config}}}]"
        );
        problems("", &kind, &format!("Conv: {{n: 2, c: 3, k: 5, h: 6, w: 8{size}}}")).remove(0)
    };
    let indices = |problem: &Contraction| {
        [0, 1].map(|factor| Vec::from_iter(problem.tensors[factor].axes.iter().map(|axis| axis.0)))
    };
    let pointwise = lowered("Forward", "", "");
    assert_eq!(
        (&pointwise.sizes[..], indices(&pointwise)),
        (&[48, 5, 2, 3][..], [vec![0, 3, 2], vec![3, 1, 2]])
    );
    let backward = lowered("BackwardData", "", "");
    assert_eq!(
        (&backward.sizes[..], &indices(&backward)[1][..]),
        (&[48, 3, 2, 5][..], &[1, 3, 2][..])
    );
    let padded = lowered("Forward", "Filter: 3x3, PadStart: 1x1, PadEnd: NxN", ", p: 1, q: 1");
    assert_eq!(padded.sizes, [8, 6, 5, 2, 3, 3, 3]);
    assert_eq!(padded.tensors[0].axes, [(5, 1), (4, 8), (0, 1), (1, 8), (6, 48), (3, 144)]);
    assert_eq!(padded.tensors[1].axes, [(5, 1), (4, 3), (6, 9), (2, 27), (3, 0)]);
    let pads = padded.tensors[0].pads.iter().map(|pad| [pad.free, pad.bound, pad.start, pad.end]);
    assert_eq!(Vec::from_iter(pads), [[0, 5, 1, 1], [1, 4, 8, 8]]);
}
