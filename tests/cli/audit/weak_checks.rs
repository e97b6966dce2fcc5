//! Checks that prove nothing.

use super::{FLOATS, contest, float_contest, loses_by, winner};
use crate::support::fixture::{Project, unwrapped};
use crate::support::samples::MANIFEST;

#[track_caller]
fn is_weak(project: &Project, reason: &str) {
    let outcome = project.run("make --no-audit").exits(0).says("weakly checked");
    assert!(
        !outcome.stdout.contains("validated") && unwrapped(&outcome.stdout).contains(reason),
        "{}",
        outcome.stdout
    );
    assert!(
        outcome.stderr.contains("warning") && outcome.stderr.contains(reason),
        "{}",
        outcome.stderr
    );
}

#[test]
fn an_answer_that_takes_no_work_is_not_called_validated() {
    let project = float_contest("y[i] = 3 * x[255 - i];");
    for (fill, reason) in
        [("0", "zeros would pass"), ("1", "one constant"), ("3e38", "no finite number")]
    {
        project.edit(MANIFEST, "'random'", fill);
        is_weak(&project, reason);
        project.edit(MANIFEST, &format!("fill = {fill}"), "fill = 'random'");
    }
    project.edit(MANIFEST, "access = 'out'", "fill = 'random', access = 'inout'");
    project.edit("k.cl", "y[i] = 3 * x[255 - i];", "");
    is_weak(&project, "the unchanged buffer would pass");
    project.edit(
        MANIFEST,
        "shape = [256], fill = 'random', access",
        "shape = [0], fill = 0, access",
    );
    is_weak(&project, "y has no elements");
}

#[test]
fn a_tolerance_that_an_impostor_passes_is_not_called_validated() {
    for (value, atol, reason) in [
        ("x[i] / 100", "0.1", "zeros"),
        ("x[i] * 1.01f", "0.1", "a copy of x"),
        ("i + (i > 127 ? 255 - 2 * i : 0) + 2", "1.5", "shifted"),
        (
            "i == 0 ? 1 : (x[i] + 2) * (i % 2 ? 1e-6f : -1e-6f)",
            "1e-5",
            "without its small elements",
        ),
    ] {
        let project = float_contest(&format!("y[i] = {value};"));
        project.write(MANIFEST, project.read(MANIFEST) + "check.y.atol = " + atol);
        is_weak(&project, reason);
    }
}

#[test]
fn a_default_that_an_impostor_passes_is_tightened() {
    let project = float_contest("y[i] = V ? x[i] : x[i] + 5e-6f * x[255 - i];");
    loses_by(&project, "a tighter tolerance for y");
    assert!(winner(&project)["audit"]["weaknesses"].is_null());
}

#[test]
fn a_judge_is_tested_too() {
    let keys = format!("global = [256]\ncheck.y.run = ['true']\n{FLOATS}");
    is_weak(
        &contest("global const float *x, global float *y", "y[i] = 2 * x[i];", &keys),
        "zeros would pass",
    );
}
