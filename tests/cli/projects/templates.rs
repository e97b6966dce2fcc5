//! `template`, `extends`, `matrix` and products of `problems`.

use serde_json::json;

use super::{listed, resolved};
use crate::support::fixture::Project;
use crate::support::samples::{MANIFEST, multiples, scale};

const VECTORS: &str = r#"
[template.vector]
source = "k.cl"
global = ["n * alpha"]
problems = { n = [8, 16], alpha = [1] }
defines = { A = 1, B = 2 }
options = ["-w"]

[kernel."{op}_{bits}"]
extends = "vector"
matrix = { op = ["add", "mul"], bits = [32, 64] }
entry = "{op}"
problems.alpha = [1, 2]
defines = { B = "{bits}", "IS_{op}" = true }
options = ["-DBITS={bits}"]
timeout = "{bits}"
args = [{ name = "x", type = "f{bits}", file = "{op}_{n}.npy" }]
"#;

#[test]
fn tables_merge_other_values_replace_and_a_matrix_fills_every_string() {
    let project = Project::new(&[(MANIFEST, VECTORS)]);
    assert_eq!(listed(&project, ""), ["add_32", "add_64", "mul_32", "mul_64"]);
    let problem = |n, alpha| json!({ "n": n, "alpha": alpha });
    let expected = json!({
        "source": "k.cl",
        "global": ["n * alpha"],
        "problems": [problem(8, 1), problem(8, 2), problem(16, 1), problem(16, 2)],
        "defines": { "A": 1, "B": 64, "IS_mul": true },
        "options": ["-DBITS=64"],
        "entry": "mul",
        "timeout": 64,
        "args": [{ "name": "x", "type": "f64", "file": "mul_{n}.npy" }],
    });
    assert_eq!(resolved(&project, "mul_64"), expected);

    let written_out = project.run("list --resolved").exits(0).stdout;
    assert_eq!(resolved(&Project::new(&[(MANIFEST, &written_out)]), "mul_64"), expected);
}

#[test]
fn a_target_extends_a_whole_matrix_or_one_of_its_targets() {
    let more = r#"
        [kernel."{op}_{bits}_slow"]
        extends = "{op}_{bits}"
        matrix.op = ["sub"]
        [kernel.one]
        extends = "mul_32"
        [kernel."wide_{op}"]
        extends = "{op}_64"
        matrix.op = ["add", "mul"]"#;
    let project = Project::new(&[(MANIFEST, &format!("{VECTORS}{more}"))]);
    assert_eq!(
        listed(&project, "")[4..],
        ["sub_32_slow", "sub_64_slow", "one", "wide_add", "wide_mul"]
    );
    assert_eq!(resolved(&project, "one"), resolved(&project, "mul_32"));
    assert_eq!(resolved(&project, "wide_add"), resolved(&project, "add_64"));
    assert_eq!(resolved(&project, "sub_64_slow")["entry"], "sub");
}

#[test]
fn every_kind_of_target_takes_them_in_json_too() {
    let manifest = json!({
        "template": {
            "numbered": { "matrix": { "k": [1, 2] } },
            "command": { "extends": "numbered", "env": { "K": "{k}" }, "outputs": ["o"] },
        },
        "fetch": { "f{k}": {
            "extends": "numbered",
            "url": "file:{k}.txt",
            "blake3": blake3::hash(b"abc").to_string(),
        }},
        "step": { "s{k}": {
            "extends": "command",
            "run": ["sh", "-c", "echo $0 $K > o; cat results/f$K/* >> o", "{k}"],
            "inputs": ["results/f{k}"],
        }},
        "program": { "p{k}": {
            "extends": "command",
            "run": ["sh", "-c", "echo $K {n} > o"],
            "problems": { "n": [5, 6] },
            "timing": { "repeats": "{k}" },
            "timeout": null,
        }},
    });
    let files = [("graphrun.json", &*manifest.to_string()), ("1.txt", "abc"), ("2.txt", "abc")];
    let project = Project::new(&files);
    project.make("");
    assert_eq!(project.read("results/s2/o"), "2 2\nabc");
    assert_eq!(project.statuses("p2"), ["ok"; 2]);
    project.run("list --resolved p2").exits(0).says(r#"env = { K = "2" }"#).says("repeats = 2");
}

#[test]
fn moving_keys_into_a_template_or_another_file_reruns_nothing() {
    let project = scale();
    project.edit(MANIFEST, "UNUSED = 1", "UNUSED = 1, OTHER = 2");
    project.make("");
    project.edit(MANIFEST, ", OTHER = 2", "");
    project.edit(MANIFEST, ", shift = 0.0", "");
    project.edit(MANIFEST, "include = [\"inc\"]", "extends = 'kernel'");
    project.edit(MANIFEST, "outputs = [\"copy.npy\"]", "extends = 'step'");
    project.write(MANIFEST, format!("include = ['lib/shared.toml']{}", project.read(MANIFEST)));
    let templates = "
        [template.kernel]
        include = ['../inc']
        defines.OTHER = 2
        vars.shift = 0.0
        [template.step]
        outputs = ['copy.npy']";
    project.write("lib/shared.toml", templates);
    project.make("").executed("");

    project.edit("lib/shared.toml", "shift = 0.0", "shift = 1.0");
    project.make("").executed("1 run, 1 validate, 1 post");
    let shifted = Vec::from_iter(multiples(3.0).iter().map(|y| y + 1.0));
    assert_eq!(project.array::<f32>("results/copy/copy.npy"), shifted);
}

#[test]
fn the_schema_has_the_keys() {
    let schema = Project::new(&[]).run("generate schema").exits(0).json();
    assert_eq!(schema["properties"]["include"]["type"], "array");
    assert!(schema["properties"]["template"]["additionalProperties"]["anyOf"].is_array());
    for table in ["FetchTable", "KernelTable", "ProgramTable", "StepTable"] {
        let keys = &schema["definitions"][table]["properties"];
        assert_eq!([&keys["extends"]["type"], &keys["matrix"]["type"]], ["string", "object"]);
    }
    assert_eq!(schema["definitions"]["WrittenProblems"]["anyOf"][1]["type"], "object");
}
