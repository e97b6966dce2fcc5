//! Chosen variants of the library's CUDA kernels. Their answers are checked on a Hopper GPU.

use serde_json::{Value, json};

use super::library::params;
use crate::support::fixture::Project;

/// These use each way of sharing a tile, of storing it, and of cutting its last box.
const GEMM: [&str; 10] = [
    "TILE_M=256 WARPS_N=8 CLUSTER_M=2 CLUSTER_N=2 HELD_BOXES=2 STORE_BOXES=2",
    "TILE_M=208 WARPS_N=8 CLUSTER_N=4 HELD_BOXES=2 SPLIT=4",
    "TILE_M=48 TILE_N=32 CLUSTER_M=3 STORE_BOXES=2",
    "TILE_M=104 WARPS_M=2 CLUSTER_K=3",
    "TILE_M=128 CLUSTER_M=2 CLUSTER_K=2 BLOCKS=2",
    "SWAP=1 TILE_M=8 CLUSTER_K=8",
    "SWAP=1 TILE_M=16 CLUSTER_N=2 SPLIT=8",
    "SWAP=1 TILE_M=64 WARPS_N=12 CLUSTER_N=2 CLUSTER_K=2 ALIGN_A=1",
    "SWAP=1 TILE_M=168 TILE_N=32 WARPS_N=8 CLUSTER_N=2 ALIGN_A=1 ALIGN_B=1",
    "SWAP=1 TILE_M=128 WARPS_N=8 HELD_BOXES=2",
];
/// With 8-bit floats, a warp also needs registers for one part of its sums.
const SMALL_FLOAT_GEMM: [&str; 5] = [
    "TILE_M=128 TILE_N=32 WARPS_N=8 CLUSTER_M=2 ALIGN_A=1 ALIGN_B=1",
    "TILE_M=72 WARPS_M=2 HELD_BOXES=1 SPLIT=4",
    "TILE_M=48 TILE_N=32 CLUSTER_N=2 CLUSTER_K=2",
    "SWAP=1 TILE_M=8 CLUSTER_K=4 BLOCKS=2",
    "SWAP=1 TILE_M=104 WARPS_N=12 ALIGN_A=1 ALIGN_B=1",
];
const SOFTMAX: [&str; 8] = [
    "TEAM=128 CLUSTER=16",
    "TEAM=1 ROWS=64 HOLD=2",
    "TEAM=8 ROWS=12",
    "TEAM=128 ROWS=3 HOLD=8",
    "TEAM=1024 CLUSTER=8",
    "TEAM=32 CLUSTER=3 HOLD=1",
    "SPLIT=1 TEAM=32 HOLD=1",
    "SPLIT=1 TEAM=256",
];

/// Makes a copy of `target` for each variant, and asserts the statuses of that copy's trials.
fn try_variants(project: &Project, mut target: Value, variants: &[&str], expected: &[&str]) {
    target["language"] = json!("cuda");
    let copy = |(index, variant): (usize, &&str)| {
        let params = params(variant).into_iter().map(|(name, value)| (name, json!([value])));
        target["tune"] = json!({ "params": Value::from_iter(params) });
        (format!("v{index}"), target.clone())
    };
    let targets = Value::from_iter(variants.iter().enumerate().map(copy));
    project.write("graphrun.json", json!({ "kernel": targets }).to_string());
    let log = project.run("make --keep-going --quiet").stderr;
    for (index, variant) in variants.iter().enumerate() {
        let file = match expected[0] {
            "ok" => format!("results/v{index}/results.json"),
            _ => format!(".graphrun/failed/v{index}.json"),
        };
        assert!(project.path(&file).exists(), "{variant}\n{log}");
        let results = project.json(&file);
        let statuses = results["trials"].as_array().unwrap().iter().map(|trial| &trial["status"]);
        assert_eq!(Vec::from_iter(statuses), expected, "{variant}\n{log}");
    }
}

fn product([m, n, k, batch]: [u32; 4], kind: &str, beta: f64) -> Value {
    json!({ "type": kind, "m": m, "n": n, "k": k, "batch": batch, "alpha": 0.5, "beta": beta, "transpose_b": true })
}

fn scaled(mut product: Value, [of_a, of_b]: [&str; 2]) -> Value {
    (product["scaling_a"], product["scaling_b"]) = (of_a.into(), of_b.into());
    product
}

/// The stand-in launches nothing, so a variant that builds and takes its arguments is wrong.
#[test]
fn the_variants_compile() {
    let Some(project) = Project::new(&[]).on_stand_in() else { return };
    let gemm = json!({ "use": "gemm", "vars": product([9, 16, 64, 1], "bf16", 1.0) });
    try_variants(&project, gemm, &GEMM, &["wrong"]);
    let vars = scaled(product([9, 16, 64, 1], "f8e4m3", 1.0), ["vector", "none"]);
    try_variants(&project, json!({ "use": "gemm", "vars": vars }), &SMALL_FLOAT_GEMM, &["wrong"]);
    let softmax = json!({ "use": "softmax", "vars": { "rows": 3, "width": 99 } });
    try_variants(&project, softmax, &SOFTMAX, &["wrong"]);
}

#[test]
fn gemm_is_right_on_awkward_problems() {
    let Some(project) = Project::new(&[]).on_hopper() else { return };
    let problems = [
        product([1, 1, 8, 1], "bf16", 0.0),
        product([203, 1000, 1096, 2], "bf16", 0.0),
        product([37, 331, 200, 3], "f16", -2.0),
        product([130, 75, 333, 1], "bf16", -2.0),
        product([2100, 2600, 136, 1], "bf16", 0.0),
    ];
    try_variants(&project, json!({ "use": "gemm", "problems": problems }), &GEMM, &["ok"; 5]);
}

#[test]
fn gemm_is_right_for_8_bit_floats_with_any_scale_factors() {
    let Some(project) = Project::new(&[]).on_hopper() else { return };
    let mut problems = [
        scaled(product([203, 1000, 1104, 2], "f8e4m3", 0.0), ["vector", "vector"]),
        scaled(product([37, 331, 200, 3], "f8e5m2", -2.0), ["tensor", "vector"]),
        scaled(product([2100, 2600, 144, 1], "f8e4m3", 0.0), ["none", "tensor"]),
        scaled(product([130, 75, 4099, 1], "f8e4m3", 1.0), ["vector", "none"]),
    ];
    problems[1]["transpose_b"] = false.into();
    problems[2]["output_type"] = "f16".into();
    problems[3]["fast_sums"] = true.into();
    let target = json!({ "use": "gemm", "problems": problems });
    try_variants(&project, target, &SMALL_FLOAT_GEMM, &["ok"; 4]);
}

#[test]
fn softmax_is_right_at_any_width_and_for_extreme_values() {
    let Some(project) = Project::new(&[]).on_hopper() else { return };
    let problems = [(9, 1), (40, 3), (130, 6), (7, 257), (3, 150_001)]
        .map(|(rows, width)| json!({ "rows": rows, "width": width }));
    try_variants(&project, json!({ "use": "softmax", "problems": problems }), &SOFTMAX, &["ok"; 5]);

    let element = |index: u32| match (index / 5003, index % 97) {
        (0, _) | (_, 0..40) => f32::NEG_INFINITY,
        (1, 50) => f32::INFINITY,
        (2, 50) => f32::MAX,
        (3, _) | (_, 40..45) => f32::MIN,
        _ => 9900.0 + (index * 7919 % 1009) as f32 / 10.0,
    };
    project.write_array("x.npy", &[5, 5003], (0..5 * 5003).map(element));
    let extreme = json!({ "use": "softmax", "inputs": { "x": "x.npy" } });
    try_variants(&project, extreme, &SOFTMAX, &["ok"]);
}
