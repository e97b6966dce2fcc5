//! Bad input gives the cause and the place.

use crate::support::fixture::Project;
use crate::support::samples::{MANIFEST, multiples, scale, sweep};

macro_rules! mistakes {
    ($($name:ident: $file:expr, $from:literal => $to:literal, $status:literal, $($said:literal),+;)*) => {$(
        #[test]
        fn $name() {
            let project = scale();
            project.edit($file, $from, $to);
            project.run("make copy").exits($status)$(.says($said))+;
        }
    )*};
}

mistakes! {
    syntax: MANIFEST, "timeout = 30" => "timeout = = 30", 2, "graphrun.toml:10";
    unquoted_expression: MANIFEST, "global = [\"n\"]" => "global = [n]", 2, "graphrun.toml:8", "write \"n\"";
    unknown_key: MANIFEST, "timeout" => "timeuot", 2, "graphrun.toml:10", "did you mean `timeout`?";
    unknown_type: MANIFEST, "\"i32\"" => "\"int\"", 2, "graphrun.toml:23", "`int`";
    unknown_name: MANIFEST, "value = \"shift\"" => "value = \"shfit\"", 2, "graphrun.toml:13", "did you mean `shift`?";
    fractional_size: MANIFEST, "global = [\"n\"]" => "global = [\"n / 3\"]", 2, "graphrun.toml:8", "`//`";
    huge_size: MANIFEST, "[\"n\"], access" => "[\"1 << 40\", \"1 << 40\"], access", 2, "graphrun.toml:15", "2^48";
    missing_source: MANIFEST, "scale.cl" => "gone.cl", 2, "graphrun.toml:3", "gone.cl does not exist";
    missing_array: MANIFEST, "x.npy" => "gone.npy", 2, "graphrun.toml:14", "gone.npy does not exist";
    missing_target: MANIFEST, "inputs = [\"results/scale" => "inputs = [\"results/scales", 2, "graphrun.toml:27", "did you mean `scale`?";
    missing_program: MANIFEST, "\"cp\"" => "\"no-such-program\"", 2, "graphrun.toml:26", "no program `no-such-program`";
    cycle: MANIFEST, "want.npy" => "results/copy/copy.npy", 2, "graphrun.toml:", "in a cycle", "scale -> copy";
    escaping_name: MANIFEST, "kernel.other" => "kernel.\"../up\"", 2, "graphrun.toml:19", "cannot name a folder";
    escaping_output: MANIFEST, "outputs = [\"" => "outputs = [\"../", 2, "graphrun.toml:28", "stay inside";
    untracked_header: MANIFEST, "-cl-mad-enable" => "-include x.h", 2, "graphrun.toml:5", "unnoticed";
    argument_count: "scale.cl", "float shift," => "float shift, int more,", 1, "graphrun.toml:2", "takes 4 arguments, but `args` gives 3";
    argument_type: MANIFEST, "\"f32\", value" => "\"i32\", value", 1, "graphrun.toml:2", "`float shift`", "a scalar of type i32";
    entry: "scale.cl", "void scale" => "void scaled", 1, "no kernel `scale` (it has: scaled)";
    array_shape: MANIFEST, "n = 8" => "n = 6", 2, "graphrun.toml:14", "x.npy holds f32 [8]", "f32 [6]";
    error_in_a_header: "inc/deep/b.h", "float times" => "\nflaot times", 1, "inc/deep/b.h:2:", "flaot";
    failing_step: MANIFEST, "\"cp\"," => "\"cp\", \"--no-such-option\",", 1, "graphrun.toml:25", "no-such-option";
    folder_as_source: MANIFEST, "scale.cl" => "inc", 2, "graphrun.toml:3", "inc is a folder";
    bare_include_option: MANIFEST, "-cl-mad-enable" => "-I", 2, "graphrun.toml:5", "needs a folder";
    options_as_text: MANIFEST, "[\"-cl-mad-enable\"]" => "'-w'", 2, "graphrun.toml:5", "expected a list";
    check_as_text: MANIFEST, "{ file = \"want.npy\", atol = 100.0 }" => "'want.npy'", 2, "graphrun.toml:17", "check.y = { file";
    expression_as_variable: MANIFEST, "n = 8" => "n = '2 * 4'", 2, "no expression";
    overflowing_scalar: MANIFEST, "shift = 0.0" => "shift = 1e39", 2, "graphrun.toml:13", "f32 cannot hold 1e39";
    misspelt_problem: MANIFEST, "timeout = 30" => "problems = [{ N = 4 }, { N = 8 }]", 2, "graphrun.toml:10", "did you mean `n`?";
    metric_named_time: MANIFEST, "timeout = 30" => "metrics.time_ms = '2 * time_ms'", 2, "graphrun.toml:10", "another name";
    dependent_parameter: MANIFEST, "timeout = 30" => "tune.params = { A = [1], B = '[A]' }", 2, "graphrun.toml:10", "`constraints`";
    conditional_parameter: MANIFEST, "timeout = 30" => "when = [{ if = 'True', defines.A = 2 }]\ntune.params.A = [1]", 2, "graphrun.toml:10", "drop one";
    nan: "scale.cl", "+ shift" => "+ shift / shift", 1, "8 of 8 elements of y", "got NaN";
}

#[test]
fn a_mismatch_shows_the_count_the_worst_error_and_the_first_places() {
    let project = scale();
    project.write_array("want.npy", &[8], multiples(33.0));
    project
        .run("make scale")
        .exits(1)
        .says("4 of 8 elements of y")
        .says("worst error is 2.100e2 at y[7]")
        .says("y[4]: got 12.0, want 132.0");
}

#[test]
fn a_variable_that_nothing_has_cannot_be_set() {
    scale().run("make --set shfit=1").exits(2).says("did you mean `shift`?");
}

#[test]
fn a_mistyped_number_does_not_pass_for_text() {
    scale()
        .run("make --set shift=off")
        .exits(2)
        .says("graphrun.toml:7")
        .says("in place of a number");
    sweep("", "[1, 2]").run("make --set V=1,2").exits(2).says("--set 'V=[1,2]'");
}

#[test]
fn a_json_manifest_has_the_same_schema_and_errors_stay_json() {
    let manifest = "{\"step\": {\"s\": {\n\"run\": [\"touch\", \"o\"],\n\"outputs\": [\"o\"]}}}";
    let project = Project::new(&[("graphrun.json", manifest)]);
    project.make("").executed("1 post");
    project.edit("graphrun.json", "outputs", "output");
    let outcome =
        project.run("make --json").exits(2).says("graphrun.json:3").says("did you mean `outputs`?");
    assert_eq!(outcome.json()["ok"], false);
}

#[test]
fn an_empty_manifest_and_another_tools_command_lead_the_way() {
    let project = Project::new(&[(MANIFEST, "# Nothing yet.\n")]);
    project.run("make").exits(2).says("defines no target");
    for command in ["tune", "run k"] {
        project.run(command).exits(2).says("`graphrun make`");
    }
}
