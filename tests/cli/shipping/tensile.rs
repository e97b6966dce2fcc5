//! Each problem type of a Tensile config is a function.

use super::open_cl_program;
use crate::support::fixture::Project;

#[test]
fn one_program_multiplies_all_four_transpositions() {
    let mut config =
        String::from("GlobalParameters: {NumElementsToValidate: -1}\nBenchmarkProblems:\n");
    for (a, b) in [(false, false), (false, true), (true, false), (true, true)] {
        config += &format!(
            "  - - {{OperationType: GEMM, DataType: d, TransposeA: {a}, TransposeB: {b}, UseBeta: True, Batched: True}}
    - BenchmarkCommonParameters: [{{EdgeType: [Branch]}}, {{WorkGroup: [[4, 4, 1]]}}, {{DepthU: [4]}}]
      ForkParameters: [{{ThreadTile: [[2, 2]]}}]
      BenchmarkFinalParameters: [{{ProblemSizes: [{{Exact: [33, 33, 2, 17]}}]}}]\n"
        );
    }
    let project = Project::new(&[("seed.yaml", &config)]);
    project.make("seed.yaml --no-audit");
    project.ship("results/seed");
    assert!(
        project
            .read("results/seed/2_BenchmarkData/Cijk_Ailk_Bjlk_DB_00.yaml")
            .contains("TransposeB\":true")
    );
    project.run_c(&open_cl_program(include_str!("tensile.c")), "-lOpenCL").exits(0);
    let script = "
import numpy as np, graphrun
a, b, c = (np.random.default_rng(0).random(shape) for shape in [(3, 9, 20), (3, 9, 7), (3, 7, 20)])
d = graphrun.load('shipped', 'Cijk_Ailk_Bjlk_DB')(a, b, c, alpha=2, beta=3)
np.testing.assert_allclose(d, 2 * b.transpose(0, 2, 1) @ a + 3 * c)";
    project.run_python(script).map(|outcome| outcome.exits(0));
}
