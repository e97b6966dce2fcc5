//! The audit of winners, and the tests of the checks themselves.

mod kernels;
mod mistakes;
mod mutants;
mod programs;
mod python_reference;
mod right_kernels;
mod weak_checks;

use serde_json::Value;

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

/// Makes the variant with the highest `V` win, unless it is caught.
const PREFERS_LAST: &str =
    "timing = { warmup = 0, repeats = 1 }\nmetrics.rank = '1 + 9 * V'\ntune.objective = 'rank'";
const FLOATS: &str = "args = [{ name = 'x', type = 'f32', shape = [256], fill = 'random' },
    { name = 'y', type = 'f32', shape = [256], access = 'out' }]";

/// A target `k` with the variants `V` = 0 and 1, in which the body sees the work-item as `i`.
fn contest(parameters: &str, body: &str, keys: &str) -> Project {
    let source = format!("kernel void k({parameters}) {{ int i = get_global_id(0); {body} }}");
    let manifest =
        format!("[kernel.k]\nsource = 'k.cl'\ntune.params.V = [0, 1]\n{PREFERS_LAST}\n{keys}\n");
    Project::new(&[("k.cl", &source), (MANIFEST, &manifest)])
}

/// Like [`contest`], for 256 floats `x` and `y`, with `V` = 0 as the reference.
fn float_contest(body: &str) -> Project {
    let keys = format!("global = [256]\nlocal = [64]\nreference.params.V = 0\n{FLOATS}");
    contest("global const float *x, global float *y", body, &keys)
}

#[track_caller]
fn winner(project: &Project) -> Value {
    project.json("results/k/results.json")["best"][0].clone()
}

/// Makes the target, and asserts that `V` = 1 loses by this probe. Returns its log.
#[track_caller]
fn loses_by(project: &Project, probe: &str) -> String {
    project.make("");
    let trial = &project.json("results/k/results.json")["trials"][1];
    assert_eq!(
        (&trial["status"], &trial["failed_probe"]),
        (&"wrong".into(), &probe.into()),
        "{trial}"
    );
    assert_eq!(winner(project)["params"]["V"], 0);
    trial["log"].as_str().unwrap().into()
}
