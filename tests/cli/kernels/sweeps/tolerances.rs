//! Default tolerances follow the reference's scale, and a failed check says what would pass.

use serde_json::json;

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

const ZEROS_PASS: &str = "zeros would pass for y";

/// The answer is about a millionth. Variant 1 is too large by 0.1%, and variant 2 writes zeros.
const TINY: &str = "kernel void k(int v, global float *y) {
    int i = get_global_id(0);
    y[i] = (i + 1) * 1e-7f * (v == 0 ? 1 : v == 1 ? 1.001f : 0);
}";

#[test]
fn zeros_fail_a_default_tolerance_and_an_explicit_one_that_they_pass_is_named() {
    let manifest = "[kernel.k]
source = 'k.cl'
global = [16]
timing.repeats = 1
args = [
  { name = 'v', type = 'i32', value = 'V' },
  { name = 'y', type = 'f32', shape = [16], access = 'out' },
]
check.y = { file = 'want.npy' }
tune.params.V = [0, 1, 2]";
    let project = Project::new(&[(MANIFEST, manifest), ("k.cl", TINY)]);
    project.write_array("want.npy", &[16], (1..=16).map(|i| f64::from(i) * 1e-7));
    assert!(!project.make("").stderr.contains(ZEROS_PASS));
    assert_eq!(project.statuses("k"), ["ok", "wrong", "wrong"]);

    project.edit(MANIFEST, "'want.npy'", "'want.npy', atol = 1e-5");
    project.make("").says(ZEROS_PASS).says("make its check stricter").says("weakly checked");
    assert_eq!(project.statuses("k"), ["ok"; 3]);

    project.write_array("want.npy", &[16], [0.0_f32; 16]);
    project.make("").says(ZEROS_PASS).says("that is the right answer");
}

#[test]
fn zeros_fail_the_default_threshold_of_a_t1_file() {
    let mut file = json!({
        "ConfigurationSpace": {"TuningParameters": [{"Name": "V", "Type": "int", "Values": "[0, 2]"}]},
        "KernelSpecification": {
            "Language": "OpenCL",
            "KernelName": "k",
            "KernelFile": "k.cl",
            "GlobalSize": {"X": "16"},
            "LocalSize": {"X": "4"},
            "Arguments": [{"Name": "y", "Type": "float", "MemoryType": "Vector", "Size": 16, "AccessType": "WriteOnly"}],
            "ReferenceArguments": [{"Name": "want", "TargetName": "y", "FillType": "Generator", "DataSource": "(i + 1) * 1e-7"}],
        },
    });
    let kernel = TINY.replace("int v, ", "").replace("v ==", "V ==");
    let project = Project::new(&[("p.json", &file.to_string()), ("k.cl", &kernel)]);
    project.make("p.json");
    assert_eq!(project.statuses("p"), ["ok", "wrong"]);

    file["KernelSpecification"]["ReferenceArguments"][0]["ValidationThreshold"] = json!(1e-4);
    project.write("p.json", file.to_string());
    project.make("p.json").says(ZEROS_PASS);
}

#[test]
fn an_outlier_among_an_operations_inputs_does_not_let_zeros_pass() {
    let manifest = "[kernel.p]
use = 'gemm'
inputs = { a = 'a.npy', b = 'b.npy' }
check.d.file = 'd.npy'
tune.budget = 1
timing.repeats = 1";
    let project = Project::new(&[(MANIFEST, manifest)]);
    // The product is 0, and the reference says 2. Each large input meets only a zero.
    project.write_array("a.npy", &[1, 2], [1e6_f32, 0.0]);
    project.write_array("b.npy", &[2, 1], [0.0_f32, 1e6]);
    project.write_array("d.npy", &[1, 1], [2.0_f32]);
    project.run("make").exits(1).says("got 0.0, want 2.0");
}

#[test]
fn a_sum_that_fails_by_rounding_names_a_tolerance_that_passes() {
    const TERMS: u32 = 100_000;
    let manifest = format!(
        "[kernel.k]
source = 'k.cl'
global = [1]
timing.repeats = 1
vars.term = 0.1
args = [
  {{ name = 'x', type = 'f32', shape = [{TERMS}], fill = 'term' }},
  {{ name = 'y', type = 'f32', shape = [1], access = 'out' }},
]
check.y = {{ file = 'want.npy' }}"
    );
    let kernel = format!(
        "kernel void k(global const float *x, global float *y) {{
            float sum = 0;
            for (int i = 0; i < {TERMS}; i++) sum += x[i];
            *y = sum;
        }}"
    );
    let project = Project::new(&[(MANIFEST, &manifest), ("k.cl", &kernel)]);
    project.write_array("want.npy", &[1], [0.1 * f64::from(TERMS)]);
    let far_off = project.run("make --set term=0.11").exits(1);
    assert!(!far_off.stderr.contains("rounding"), "{}", far_off.stderr);

    let rounded = project.run("make").exits(1).says("if that is only rounding");
    let advice = rounded.stderr.split('`').find(|part| part.starts_with("atol = ")).unwrap();
    project.edit(MANIFEST, "'want.npy'", &format!("'want.npy', {advice}"));
    project.make("").executed("1 validate");
}
