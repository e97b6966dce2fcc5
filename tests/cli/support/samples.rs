//! Small projects that several modules of tests start from.

use crate::support::fixture::Project;

pub const MANIFEST: &str = "graphrun.toml";

/// A project with three targets. The kernel `scale` computes `y = 3 x + shift` through two headers.
/// The kernel `other` shares no file with it. The step `copy` reads only the output `y`.
pub fn scale() -> Project {
    let manifest = r#"
[kernel.scale]
source = "scale.cl"
include = ["inc"]
options = ["-cl-mad-enable"]
defines = { UNUSED = 1 }
vars = { n = 8, shift = 0.0 }
global = ["n"]
local = [2]
timeout = 30
timing = { repeats = 2 }
args = [
  { name = "shift", type = "f32", value = "shift" },
  { name = "x", type = "f32", shape = ["n"], file = "x.npy" },
  { name = "y", type = "f32", shape = ["n"], access = "out" },
]
check.y = { file = "want.npy", atol = 100.0 }

[kernel.other]
source = "other.cl"
global = [1]
timing = { repeats = 2 }
args = [{ name = "z", type = "i32", shape = [1], access = "out" }]

[step.copy]
run = ["cp", "results/scale/y.npy", "copy.npy"]
inputs = ["results/scale/y.npy"]
outputs = ["copy.npy"]
"#;
    let kernel = "#include <a.h>
__kernel void scale(float shift, __global const float *x, __global float *y) {
    y[get_global_id(0)] = times(x[get_global_id(0)]) + shift;
}
";
    let project = Project::new(&[
        (MANIFEST, manifest),
        ("scale.cl", kernel),
        ("inc/a.h", "#include \"deep/b.h\"\n"),
        ("inc/deep/b.h", "float times(float x) { return 3 * x; }\n"),
        ("other.cl", "__kernel void other(__global int *z) { *z = 7; }\n"),
    ]);
    project.write_array("x.npy", &[8], multiples(1.0));
    project.write_array("want.npy", &[8], multiples(3.0));
    project
}

/// Adds steps that come from an included file, a template, a matrix and patterns. The step `joined`
/// reads all the others.
pub fn add_parts(project: &Project) {
    let steps = r#"
include = ["common.toml"]

[step."part_{name}"]
extends = "part"
matrix.name = ["a", "b"]

[step.joined]
run = ["sh", "-c", "cat results/*/o > o"]
inputs = ["results/part_*/o"]
outputs = ["o"]
"#;
    let common = r#"
[template.part]
run = ["sh", "-c", "echo {name} first texts/* > o"]
inputs = ["texts/*.txt"]
outputs = ["o"]
"#;
    project.write("parts/steps.toml", steps);
    project.write("parts/common.toml", common);
    project.write("parts/texts/always.txt", "");
    project.write(MANIFEST, format!("include = ['parts/steps.toml']\n{}", project.read(MANIFEST)));
}

/// Edits to the files of [`add_parts`]. Each swaps one text for the other.
pub const PART_EDITS: [(&str, &str, &str); 3] = [
    ("parts/common.toml", "first", "second"),
    ("parts/common.toml", "*.txt", "a*s.txt"),
    ("parts/steps.toml", "\"b\"", "\"c\", \"d\""),
];

/// Makes a file start or stop matching the pattern of [`add_parts`].
pub fn toggle_text(project: &Project) {
    if std::fs::remove_file(project.path("parts/texts/sometimes.txt")).is_err() {
        project.write("parts/texts/sometimes.txt", "");
    }
}

/// The input `x` of [`scale`], multiplied by a factor.
pub fn multiples(factor: f32) -> Vec<f32> {
    (0..8_u8).map(|index| f32::from(index) * factor).collect()
}

/// A project whose kernel `k` writes the right answer, `y[i] = i`, and then runs `body`. The tuning
/// parameter `V` takes the `values`.
pub fn sweep(body: &str, values: &str) -> Project {
    let manifest = format!(
        r#"
[kernel.k]
source = "k.cl"
global = [16]
timeout = 3
timing = {{ repeats = 2 }}
args = [{{ name = "y", type = "i32", shape = [16], access = "out" }}]
check.y.file = "want.npy"

[kernel.k.tune]
params = {{ V = {values} }}
"#
    );
    let kernel = format!(
        "__kernel void k(__global volatile int *y) {{\n int i = get_global_id(0);\n y[i] = i;\n{body}\n}}\n"
    );
    let project = Project::new(&[(MANIFEST, &manifest), ("k.cl", &kernel)]);
    project.write_array("want.npy", &[16], 0..16_i32);
    project
}
