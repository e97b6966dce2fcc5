//! References that are Python functions.

use super::{contest, winner};
use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

fn with_function(text: &str) -> Project {
    let keys = "global = [64]\nvars.shift = 3\nreference.python = 'checks/ref.py:f'
        args = [{ name = 'a', type = 'f32', value = 2 }, { name = 'x', type = 'f32', shape = [64], fill = 'random' },
            { name = 'y', type = 'f32', shape = [64], access = 'out' }, { name = 'z', type = 'f32', shape = [64], access = 'out' }]";
    let parameters = "float a, global const float *x, global float *y, global float *z";
    let project = contest(parameters, "y[i] = a * x[i]; z[i] = x[i] * (3 + V - V);", keys);
    project.write("checks/ref.py", text);
    project
}

#[test]
fn a_function_gets_what_it_names_and_one_interpreter_serves_all_probes() {
    let text = "from helper import scale\ndef f(x, shift, a, unknown=None):\n    assert type(a) is float\n    return dict(z=scale(x, shift), y=a * x)";
    let project = with_function(text);
    project.write("checks/helper.py", "def scale(x, by): return x * by");
    project.edit(MANIFEST, "reference.python", "reference.inputs = ['checks']\nreference.python");
    let log = project.run("make").says("validated on 10 inputs").stderr;
    assert_eq!(log.matches("audit reference on").count(), 1, "{log}");
    project.run("make --set shift=4").exits(1).says("2 trials: 2 wrong");
    project.make("");
    project.edit("checks/helper.py", "x * by", "x + by");
    project.run("make").exits(1).says("2 trials: 2 wrong");
}

#[test]
fn data_on_which_a_function_fails_or_hangs_is_dropped() {
    let text = "def f(a, x):\n    assert x.max() > 0\n    while x.min() > 0: pass\n    return a * x, 3 * x";
    let project = with_function(text);
    project.edit(MANIFEST, "global = [64]", "global = [64]\ntimeout = 2");
    project.run("make").says("validated on 6 inputs");
    assert_eq!(
        winner(&project)["audit"]["dropped"],
        serde_json::json!([
            "giant numbers",
            "positive numbers",
            "negative numbers",
            "large negative numbers"
        ])
    );
}

#[test]
fn each_mistake_in_a_function_is_named() {
    let project = with_function("");
    for (text, message) in [
        ("def g(): pass", "has no function `f`; it has: g"),
        ("def f(xs): pass", "`xs` is no input or variable; those are: a, x, shift"),
        ("def f(x): pass", "must return a dict with y, z, and returns nothing"),
        ("def f(x): return {'y': x}", "returns a dict with ['y']"),
        ("def f(x): return x[:5], x", "the reference gives f32 [5] for `y`"),
        ("def f(x):\n    return 1 / 0", "line 2, in f"),
    ] {
        project.write("checks/ref.py", text);
        let outcome = project.run("make").says(message);
        assert!(
            outcome.status != Some(0) && !outcome.stderr.contains(".call.py"),
            "{}",
            outcome.stderr
        );
    }
    project.edit(MANIFEST, "checks/ref.py:f", "checks/ref.py");
    project.run("make").exits(2).says("a file and a function");
    project.edit(MANIFEST, "checks/ref.py", "ref.py:f");
    project.run("make").exits(2).says("ref.py does not exist");
}
