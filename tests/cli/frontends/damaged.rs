//! A damaged file is read, or refused with an error. It never causes a panic or a hang.

use rand::seq::IndexedRandom;
use serde_json::json;

use super::t1;
use crate::support::fixture::{BINARY, Outcome, Project};
use crate::support::fuzz::{damaged, fuzz};
use crate::support::samples::MANIFEST;

/// A project, the file in it that gets damaged, and the command that reads that file.
type Sample<'a> = (&'a Project, &'a str, &'a str);

fn survives(samples: &[Sample]) {
    for (project, _, line) in samples {
        project.run(line).exits(0);
    }
    fuzz(40, |random| {
        let (project, file, line) = samples.choose(random).unwrap();
        let valid = std::fs::read(project.path(file)).unwrap();
        let bytes = damaged(random, &valid);
        project.write(file, &bytes);
        let mut command = project.program("timeout");
        let output = command.args(["60", BINARY]).args(line.split(' ')).output().unwrap();
        let (text, said) =
            (String::from_utf8_lossy(&bytes), String::from_utf8_lossy(&output.stderr));
        let is_refused = matches!(output.status.code(), Some(1 | 2)) && said.contains("error");
        assert!(
            output.status.success() || is_refused,
            "{}: {said}\n{file}:\n{text}",
            output.status
        );
        drop(Outcome::from(output));
        project.write(file, valid);
    });
}

fn examples(names: &[&str]) -> Vec<Project> {
    names.iter().map(|name| Project::copy_of(format!("examples/{name}"))).collect()
}

#[test]
fn manifests_of_kernels() {
    let names =
        ["image-filter", "jacobi", "nbody", "precision", "radix-sort", "reduction", "top-k"];
    survives(&Vec::from_iter(
        examples(&names).iter().map(|example| (example, MANIFEST, "explain")),
    ));
}

#[test]
fn manifests_of_programs_and_cuda_kernels() {
    let all = examples(&["openmp", "triton", "cuda"]);
    survives(&[
        (&all[0], MANIFEST, "explain"),
        (&all[1], MANIFEST, "plan"),
        (&all[2], MANIFEST, "plan"),
    ]);
}

#[test]
fn t1_files() {
    survives(&[(&t1::project(&t1::problem()), "in/p.json", "explain in/p.json")]);
}

#[test]
fn arrays_of_structs() {
    let header = "{'descr': [('gain', '<f4'), ('taps', '<i4', (2,))], 'fortran_order': False, 'shape': (2,), }\n";
    let manifest = "[kernel.k]\nsource = 'k.cl'\nentry = 'k'\nglobal = [1]\nargs = [\
                    { name = 'x', type = { gain = 'f32', taps = 'i32x2' }, file = 'x.npy', convert = true }]";
    let project =
        Project::new(&[(MANIFEST, manifest), ("k.cl", "kernel void k(global void *x) {}")]);
    let length = (header.len() as u16).to_le_bytes();
    project.write("x.npy", [b"\x93NUMPY\x01\x00", &length[..], header.as_ref(), &[1; 24]].concat());
    survives(&[(&project, "x.npy", "make --budget 1")]);
}

#[test]
fn calls_from_python() {
    let request = json!({
        "python_call": "socket", "name": "k", "language": "opencl", "problem": {"x": 8},
        "space": {"params": [["A", [1, 2]], ["B", ["x", "y"]]], "constraints": ["A > 0"], "has_tests": false},
        "options": ["-DN=1"], "include": [], "fraction": 1.0, "starts": [[1, "x"]], "observed": [], "measures_energy": false,
        "iterations": 7, "strategy": "random", "trials": 2, "seconds": 1.5, "seed": 0,
        "objective": {"name": "time_ms", "goal": "min"}, "publishes": false, "audit": false,
    });
    let project = Project::new(&[("call.json", &request.to_string())]);
    survives(&[(&project, "call.json", "plan call.json")]);
}

#[test]
fn priors() {
    let table = "x,y,time_ms\n1,a,2.5\n1,b,\n2,a,1.5\n2,b,3\n3,a,4\n";
    let project = Project::new(&[("space.csv", table), ("prior.csv", table)]);
    survives(&[(&project, "prior.csv", "replay space.csv --prior prior.csv --budget 3")]);
}

#[test]
fn tensile_contractions_and_convolutions() {
    let config = "BenchmarkProblems:
- - {OperationType: TensorContraction, DataType: c, ComplexConjugateA: true, NumIndicesC: 3,
     IndexAssignmentsA: [0, 3, 4, 2], IndexAssignmentsB: [3, 1, 4, 2], MirrorDimsA: [3],
     ZeroPadA: [[0, 3, 1, 1]], UseInitialStridesAB: true, SetConstStrideB: [[2, 0]]}
  - BenchmarkFinalParameters:
    - ProblemSizes: [Exact: {sizes: [5, 6, 2, 3, 2], stridesA: [1, 1, -1, -1]}, Range: [[2, 2, 4], 0, [1], [3], [2]]]
- - OperationType: ConvolutionForward
    DataType: s
    ConvolutionConfig: [TensorAFormat: NCHW, Filter: 3x3, Stride: 2x2, Dilation: 1x1, PadStart: 1x1, PadEnd: 1x1]
  - BenchmarkFinalParameters:
    - ProblemSizes: [Conv: {n: 2, c: 3, h: 9, w: 9, k: 4}]
";
    let project = Project::new(&[("c.yaml", config)]);
    survives(&[(&project, "c.yaml", "explain c.yaml --budget 1")]);
}

#[test]
fn tuned_ck_programs() {
    let project = Project::copy_of("examples/ck");
    let line = "plan program/smooth --tune CT_REPEAT_MAIN=[1,2]";
    survives(&[(&project, "program/smooth/.cm/meta.json", line)]);
}
