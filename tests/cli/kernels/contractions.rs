//! Random contractions in every format give the host's answer.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use serde_json::{Value, json};

use crate::support::fixture::{Outcome, Project};
use crate::support::samples::MANIFEST;

/// The keys that choose each format.
const TYPES: [&str; 13] = [
    r#""DataType": "s""#,
    r#""DataType": "d""#,
    r#""DataType": "h", "HighPrecisionAccumulate": true"#,
    r#""DataType": "b", "HighPrecisionAccumulate": true"#,
    r#""DataType": "b", "DestDataType": "s""#,
    r#""DataType": "s", "F32XdlMathOp": "x""#,
    r#""DataType": "c", "ComplexConjugateA": true"#,
    r#""DataType": "z", "ComplexConjugateB": true"#,
    r#""DataType": "i8""#,
    r#""DataType": "4xi8""#,
    r#""DataType": "f8""#,
    r#""DataType": "b8f8""#,
    r#""DataType": "f8b8", "DestDataType": "h""#,
];

/// An entry of BenchmarkProblems with random indices, mirrors, pads, sizes and strides.
fn problem(random: &mut Random, types: &str) -> Value {
    let (kept, summed) = (random.random_range(2..=4), random.random_range(1..=3));
    let mut kind: Value =
        format!(r#"{{"OperationType": "TensorContraction", {types}}}"#).parse().unwrap();
    (kind["NumIndicesC"], kind["UseInitialStridesAB"], kind["UseInitialStridesCD"]) =
        (kept.into(), true.into(), true.into());
    let owners = Vec::from_iter(
        (0..kept).map(|index| if index < 2 { index } else { random.random_range(0..3) }),
    );
    for (factor, letter) in ["A", "B"].into_iter().enumerate() {
        let mut indices = Vec::from_iter(
            (0..kept + summed)
                .filter(|&index| owners.get(index).is_none_or(|owner| *owner != 1 - factor)),
        );
        indices.shuffle(random);
        kind[format!("IndexAssignments{letter}")] = json!(indices);
        kind[format!("MirrorDims{letter}")] =
            (kept..kept + summed).filter(|_| random.random_ratio(1, 4)).collect();
        let pad = json!([factor, kept, random.random_range(0..3), random.random_range(0..3)]);
        kind[format!("ZeroPad{letter}")] =
            random.random_ratio(1, 3).then_some(pad).into_iter().collect();
    }
    let size = |_| {
        let sizes =
            Vec::from_iter((0..kept + summed).map(|_| *[1, 2, 3, 5, 7].choose(random).unwrap()));
        let [a, b] = [(); 2]
            .map(|()| Vec::from_iter((0..2).map(|_| *[-1, -1, 0, 1, 3].choose(random).unwrap())));
        json!({ "Exact": { "sizes": sizes, "stridesA": a, "stridesB": b, "stridesC": [2], "stridesD": [random.random_range(1..3)] } })
    };
    let fork = json!([{ "WorkGroup": [[4, 4, 1]] }, { "ThreadTile": [[2, 2]] }, { "DepthU": [4] }]);
    json!([kind, { "ForkParameters": fork, "BenchmarkFinalParameters": [{ "ProblemSizes": Vec::from_iter((0..4).map(size)) }] }])
}

#[test]
fn every_format_and_index_assignment_gives_the_reference_answer() {
    let rounds = std::env::var("GRAPHRUN_GEMM_VARIANTS").map_or(2, |count| count.parse().unwrap());
    let mut random = Random::seed_from_u64(17);
    let problems =
        Vec::from_iter(TYPES.repeat(rounds).into_iter().map(|types| problem(&mut random, types)));
    let globals = json!({ "NumElementsToValidate": -1, "DataInitTypeAlpha": 3, "DataInitTypeBeta": 2, "DataInitTypeC": 3 });
    let config =
        json!({ "GlobalParameters": globals, "BenchmarkProblems": problems, "LibraryLogic": {} });
    let project = Project::new(&[("c.yaml", &config.to_string())]);
    project.make("c.yaml");
    assert_eq!(project.statuses("c"), vec!["ok"; 4 * problems.len()]);
    // A stride of 0 may make the whole answer one constant, which counts as a weak check.
    for best in project.json("results/c/results.json")["best"].as_array().unwrap() {
        let weakness = best["audit"]["weaknesses"][0].as_str().unwrap_or_default();
        assert!(best["checked"] == true || weakness.contains("that is the right answer"), "{best}");
    }
}

/// Multiplies two arrays of each type with `use = "gemm"`, and has NumPy check the published result.
#[track_caller]
pub fn agrees_with_numpy(project: &Project, language: &str, cases: &[(&str, &str, &str)]) {
    let python = |code: String| {
        let output = project
            .program("python3")
            .args(["-c", &format!("import numpy as np\n{code}")])
            .output();
        Outcome::from(output.unwrap()).exits(0);
    };
    for (vars, array, product) in cases {
        python(format!(
            "r = lambda *s: np.random.default_rng(s).integers(-9, 9, s)\nfor n, s in ('a', (9, 1100)), ('b', (1100, 5)): np.save(n, {array})"
        ));
        let inputs = "inputs = { a = 'a.npy', b = 'b.npy' }";
        project.write(MANIFEST, format!("[kernel.g]\nuse = 'gemm'\nlanguage = '{language}'\n{inputs}\nvars = {{ {vars} }}\ntune.budget = 1"));
        project.make("").says(" validated");
        python(format!(
            "a, b, d = map(np.load, ['a.npy', 'b.npy', 'results/g/d.npy'])\nassert d.shape == (9, 5) and (d == {product}).all()"
        ));
    }
}

#[test]
fn the_operation_takes_every_type() {
    agrees_with_numpy(
        &Project::new(&[]),
        "opencl",
        &[
            ("type = 'bf16', output_type = 'f32'", "r(*s).astype('f4')", "a @ b"),
            ("alpha = 3", "r(*s).astype('i1')", "3 * (a.astype(int) @ b)"),
            ("type = 'i8x4'", "r(*s, 4).astype('i1')", "np.einsum('ikl,kjl', a.astype(int), b)"),
            (
                "conjugate_a = true, alpha = [0, 1]",
                "(r(*s) + 1j * r(*s)[::-1]).astype('c8')",
                "1j * (a.conj() @ b)",
            ),
        ],
    );
}
