//! References that a kernel, a variant or a script computes, and the kinds of check.

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

/// The variant `V=1` is right, `V=2` is wrong, and `V=3` gives the right values in reverse.
fn doubling(keys: &str) -> Project {
    let manifest = format!(
        "[kernel.k]\nsource = 'k.cl'\nglobal = [8]\ntiming.repeats = 1\nargs = [
          {{ name = 'x', type = 'f32', shape = [8], fill = {{ expr = 'i' }} }},
          {{ name = 'y', type = 'f32', shape = [8], access = 'out' }},\n]\n{keys}\ntune.params.V = [1, 2, 3]\n"
    );
    let kernels = "#define I get_global_id(0)
        kernel void k(global const float *x, global float *y) { y[V == 3 ? 7 - I : I] = 2 * x[I] + (V == 2); }
        kernel void plain(global const float *x, global float *y) { y[I] = x[I] + x[I]; }";
    let reference = "import numpy as np\nnp.save('out/y.npy', 2 * np.load('in/x.npy'))\n";
    let judge =
        "import numpy as np\nerror = np.load('out/y.npy').sum() - 2 * np.load('in/x.npy').sum()
print('the sum is off by', error)\nraise SystemExit(int(error != 0))\n";
    Project::new(&[
        (MANIFEST, &manifest),
        ("k.cl", kernels),
        ("ref.py", reference),
        ("judge.py", judge),
    ])
}

const SCRIPT: &str = "reference = { run = ['python3', 'ref.py'], inputs = ['ref.py'] }";

#[test]
fn each_kind_of_reference_finds_the_wrong_variants_and_repeats_no_timing() {
    let project = doubling("# none");
    project.make("").says("not validated").says("reference = ");
    assert_eq!(project.json("results/k/results.json")["unchecked"], serde_json::json!(["y"]));
    let mut last = "# none";
    for reference in ["reference.entry = 'plain'", "reference.params.V = 1", SCRIPT] {
        project.edit(MANIFEST, std::mem::replace(&mut last, reference), reference);
        let outcome = project.make("").says("winner: V=1");
        assert!(
            outcome.ran("build") == 0 && !outcome.stderr.contains("run V=2"),
            "{}",
            outcome.stderr
        );
        assert_eq!(project.statuses("k"), ["ok", "wrong", "wrong"]);
        project.make("").executed("");
    }
    project.edit("ref.py", "2 *", "1 + 2 *");
    project.make("").says("winner: V=2");
    project.write("ref.py", "raise ValueError('no answer')");
    project.run("make").exits(1).says("no answer");
}

#[test]
fn a_check_may_ignore_the_order_or_be_a_script() {
    let project = doubling(&format!("{SCRIPT}\ncheck.y.unordered = true"));
    project.make("");
    assert_eq!(project.statuses("k"), ["ok", "wrong", "ok"]);
    project.edit(
        MANIFEST,
        &format!("{SCRIPT}\ncheck.y.unordered = true"),
        "check.y = { run = ['python3', 'judge.py'], inputs = ['judge.py'] }",
    );
    project.make("").says("rejects y: the sum is off by 8");
    assert_eq!(project.statuses("k"), ["ok", "wrong", "ok"]);
    project.edit("judge.py", "int(error != 0)", "2");
    project.run("make").exits(1).says("status: 2");
}

#[test]
fn nan_matches_nan_only_on_request_and_never_when_unwritten() {
    let project = doubling(&format!("{SCRIPT}\ncheck.y.equal_nan = false"));
    project.edit("ref.py", "2 * np.load('in/x.npy')", "np.where(np.arange(8), 1, np.nan)");
    project.edit(
        "k.cl",
        "y[V == 3 ? 7 - I : I] = 2 * x[I] + (V == 2);",
        "if (I || V < 3) y[I] = I || V == 2 ? 1 : NAN;",
    );
    project.run("make").exits(1).says("3 wrong");
    project.edit(MANIFEST, "false", "true");
    project.make("");
    assert_eq!(project.statuses("k"), ["ok", "wrong", "wrong"]);
}

#[test]
fn a_requirement_chooses_among_the_stored_trials() {
    let project = doubling(
        "reference.entry = 'plain'\ncheck.y.atol = 2\nmetrics.error = 'worst_error'\ntune.objective = 'error'",
    );
    project.make("").says("winner: V=2");
    project.edit(MANIFEST, "tune.objective", "tune.require = ['error < 0.5']\ntune.objective");
    assert_eq!(project.make("").says("winner: V=1").says("1 cannot win").ran("build"), 0);
}

#[test]
fn a_mistake_in_a_reference_or_a_check_is_shown_in_its_place() {
    let right = "reference.entry = 'plain'";
    doubling(right).refuses(&[
        (right, "reference = {}", "the kernel itself"),
        (right, "reference.entry = 'plane'", "plane"),
        (right, "reference.params.W = 1", "has no parameter `W`"),
        (right, "reference = { run = ['true'], global = [1] }", "is for a kernel"),
        (right, "reference = { entry = 'plain', inputs = ['a'] }", "goes with"),
        (right, "reference.run = []", ""),
        (right, "reference.run = ['true']", "out/y.npy"),
        (right, "check.y.unordered = true", "a check needs"),
        (right, "check.y = { run = ['true'], atol = 1 }", "the command alone decides"),
        (right, "check.x.run = ['true']", "is no output"),
        (right, "tune.require = ['worst_eror < 1']", "worst_error"),
    ]);
}
