//! A file is recognised by what it holds, whatever it is called.

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

const CK: &str =
    r#"{"no_compile": "yes", "run_cmds": {"default": {"run_time": {"run_cmd_main": "true"}}}}"#;
const TENSILE: &str = "GlobalParameters: {NumElementsToValidate: -1}
BenchmarkProblems:
- - OperationType: ConvolutionForward
    DataType: s
    ConvolutionConfig: [TensorAFormat: NHWC, TensorBFormat: KYXC, Filter: 2x3]
  - BenchmarkFinalParameters: [ProblemSizes: [Conv: {n: 2, c: 3, h: 6, w: 7, k: 5}]]
";

#[test]
fn every_format_plans_the_same_under_any_name() {
    let step = format!("[step.s]\nrun = ['echo', '''\n{TENSILE}''']\noutputs = ['o']");
    let json = r#"{"step": {"s": {"run": ["true"], "outputs": ["o"]}}}"#;
    for (usual, text) in [("p.json", CK), ("p.yaml", TENSILE), ("p.toml", &step), ("p.json", json)]
    {
        let plan = |name: &str| {
            Project::new(&[(name, text)]).run(&format!("plan {name} --json")).exits(0).json()
        };
        for name in ["p.txt", "p", &usual.to_uppercase().replace("P.", "p.")] {
            assert_eq!(plan(name), plan(usual), "{usual} as {name}");
        }
    }
}

#[test]
fn filters_may_have_their_channels_last() {
    let project = Project::new(&[("c.yaml", TENSILE)]);
    project.make("c.yaml").says("validated");
    assert_eq!(project.statuses("c"), ["ok"]);
}

#[test]
fn a_kernel_in_raw_strings_compiles_and_keeps_its_line_numbers() {
    let manifest =
        "[kernel.k]\nsource = ['common.opencl', 'k.opencl']\nglobal = [1]\ntiming.repeats = 1
        args = [{ name = 'y', type = 'i32', shape = [1], access = 'out' }]";
    let project = Project::new(&[
        (MANIFEST, manifest),
        ("common.opencl", "R\"(\n#define SEVEN 7\n)\"\n"),
        (
            "k.opencl",
            "// Title\nR\"(\nkernel void k(global int *y) {\n)\"\nR\"(\n*y = SEVEN; }\n)\"\n// End",
        ),
    ]);
    project.make("");
    assert_eq!(project.array::<i32>("results/k/y.npy"), [7]);
    project.edit("k.opencl", "SEVEN", "EIGHT");
    project.run("make").exits(1).says("k.opencl:6");
}
