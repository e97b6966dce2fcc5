//! A mistake is reported in the file and on the line that the value came from.

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

const COMMON: &str = "lib/common.toml";

fn project() -> Project {
    let manifest = "include = ['lib/common.toml']
        [kernel.'k_{op}']
        extends = 'base'
        matrix.op = ['a', 'b']
        [step.s]
        run = ['true']";
    let common = "[template.base]
        source = 'k.cl'
        global = ['n']
        problems.n = [1, 2]
        timing.repeats = 1
        [template.unused]
        timeout = 1";
    Project::new(&[(MANIFEST, manifest), (COMMON, common), ("lib/k.cl", "")])
}

macro_rules! mistakes {
    ($($name:ident: $file:expr, $from:literal => $to:literal, $($said:literal),+;)*) => {$(
        #[test]
        fn $name() {
            let project = project();
            project.edit($file, $from, $to);
            project.run("make").exits(2)$(.says($said))+;
        }
    )*};
}

mistakes! {
    syntax: COMMON, "global =" => "global = =", "lib/common.toml:3";
    wrong_type: COMMON, "repeats = 1" => "repeats = 'x'", "lib/common.toml:5", "invalid type";
    unknown_name: COMMON, "['n']" => "['m']", "lib/common.toml:3", "`m`", "in the target `k_a`";
    missing_source: COMMON, "k.cl" => "gone.cl", "lib/common.toml:2", "lib/gone.cl does not exist";
    unread_variable: COMMON, "timing.repeats = 1" => "problems.m = [1]", "lib/common.toml:5", "reads `m`";
    problem_without_list: COMMON, "[1, 2]" => "1", "lib/common.toml:4", "list the values of `n`";
    key_of_no_target: COMMON, "timeout" => "timeuot", "lib/common.toml:7", "did you mean `timeout`?";
    key_of_another_kind: MANIFEST, "run = ['true']" => "extends = 'unused'", "lib/common.toml:7", "unknown key `timeout`";
    misspelt_extends: MANIFEST, "extends" => "extend", "graphrun.toml:3", "did you mean `extends`?";
    unknown_parent: MANIFEST, "'base'" => "'bsae'", "graphrun.toml:3", "did you mean `base`?";
    parent_of_another_kind: MANIFEST, "'base'" => "'s'", "graphrun.toml:3", "which a kernel cannot extend";
    cycle_of_targets: COMMON, "source = 'k.cl'" => "extends = 'k_a'", "in a cycle", "k_a -> base";
    cycle_of_unused_templates: COMMON, "timeout = 1" => "extends = 'unused'", "lib/common.toml:7", "unused -> unused";
    cycle_of_files: COMMON, "[template.base]" => "include = ['../graphrun.toml']\n[template.base]", "lib/common.toml:1", "graphrun.toml -> lib/common.toml -> graphrun.toml";
    missing_file: MANIFEST, "common" => "gone", "graphrun.toml:1", "lib/gone.toml does not exist";
    included_result: MANIFEST, "lib/common" => "results/s/made", "graphrun.toml:1", "before any target is made";
    included_ck: COMMON, "[template.unused]" => "[ck]", "lib/common.toml:6", "the project's own manifest";
    clash_of_files: COMMON, "template.unused" => "kernel.s", "graphrun.toml:5", "lib/common.toml:6", "named `s` too";
    clash_with_a_matrix: MANIFEST, "step.s" => "step.k_b", "graphrun.toml:5", "graphrun.toml:2";
    clash_with_a_template: COMMON, "unused" => "k_a", "graphrun.toml:2", "lib/common.toml:6";
    repeated_value: MANIFEST, "'b'" => "'a'", "graphrun.toml:2", "gives the name `k_a` twice";
    name_without_placeholder: MANIFEST, "k_{op}" => "k", "graphrun.toml:2", "as in \"k_{op}\"";
    placeholder_without_values: MANIFEST, "k_{op}" => "k_{op}_{ty}", "graphrun.toml:2", "`k_a_{ty}`";
    empty_list: MANIFEST, "['a', 'b']" => "[]", "graphrun.toml:4", "list the values of `op`";
    list_as_value: MANIFEST, "'b'" => "['b']", "graphrun.toml:4", "a string, a number or a boolean";
    escaping_name: MANIFEST, "'b'" => "'../b'", "graphrun.toml:2", "cannot name a folder";
}

#[test]
fn what_would_expand_past_a_limit_is_refused() {
    let list = |count| format!("{:?}", Vec::from_iter(0..count));
    let (thousand, hundred) = (list(1000), list(100));
    let step = |name, keys: &str| {
        format!(
            "[step.'{name}{{a}}_{{b}}']\nmatrix = {{ a = {thousand}, b = {hundred} }}\n{keys}\n"
        )
    };
    let chain = (0..40).map(|at| format!("[template.t{at}]\nextends = 't{}'\n", at + 1));
    for (manifest, cause) in [
        (step("s", "").replace(&hundred, &thousand), "100000 combinations"),
        (
            format!("[kernel.k]\nproblems = {{ a = {thousand}, b = {thousand} }}"),
            "100000 combinations",
        ),
        (step("s", "") + &step("t", ""), "more than 100000 targets"),
        (step("s", &format!("problems.n = {hundred}")), "more than 2500000 values"),
        (step("s", &format!("run = ['{}']", "x".repeat(10_000))), "more than 2500000 values"),
        (chain.collect(), "at most 32 links"),
    ] {
        Project::new(&[(MANIFEST, &manifest)])
            .run("list")
            .exits(2)
            .says("graphrun.toml:")
            .says(cause);
    }
    let endless = Project::new(&[(MANIFEST, "include = ['again/graphrun.toml']")]);
    std::os::unix::fs::symlink(".", endless.path("again")).unwrap();
    endless.run("list").exits(2).says("at most 32 deep");
}
