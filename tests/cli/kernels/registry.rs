//! Kernels that are found by name.

use std::process::Command;

use serde_json::json;
use sha2::Digest;

use crate::support::fixture::Project;

/// A target whose kernel writes one number.
pub fn target(name: &str) -> String {
    format!(
        "[kernel.{name}]\nglobal = [1]\ntiming.repeats = 1\n\
         args = [{{ name = 'out', type = 'i32', shape = [1], access = 'out' }}]\n"
    )
}

pub fn kernel(name: &str, value: &str) -> String {
    format!("__kernel void {name}(__global int *out) {{ *out = {value}; }}\n")
}

#[track_caller]
pub fn answer(project: &Project, name: &str) -> i32 {
    project.array(&format!("results/{name}/out.npy"))[0]
}

/// 100 programs of 4 kernels. All include `common.h`, and each includes one of 10 other headers.
#[test]
fn among_400_kernels_only_the_programs_concerned_are_built() {
    let project = Project::new(&[("cl/common.h", "#define BASE 0\n")]);
    let mut manifest = "library.folders = ['cl']\n".to_owned();
    for program in 0..100 {
        let group = program % 10;
        project.write(&format!("cl/groups/{group}.h"), "#include \"common.h\"\n#define EXTRA 0\n");
        let mut text = format!("#include \"groups/{group}.h\"\n");
        for number in 4 * program..4 * program + 4 {
            text += &kernel(&format!("k{number}"), &format!("BASE + EXTRA + {number}"));
            manifest += &target(&format!("k{number}"));
        }
        project.write(&format!("cl/part {}/p{program}.cl", program / 25), text);
    }
    project.write("graphrun.toml", manifest);
    let listed = project.run("kernels --json").exits(0).json();
    let own = listed["kernels"].as_array().unwrap().iter().filter(|one| one["bundled"] == false);
    assert_eq!(own.count(), 400);

    project.make("k137").executed("1 build, 1 run");
    assert_eq!(answer(&project, "k137"), 137);
    project.make("k138").executed("1 run");
    let some = "k137 k138 k16 k399";
    project.make(some).executed("2 build, 2 run");
    project.edit("cl/groups/4.h", "EXTRA 0", "EXTRA 1000");
    project.make(some).executed("2 build, 3 run");
    assert_eq!([answer(&project, "k16"), answer(&project, "k399")], [1016, 399]);
    project.edit("cl/groups/5.h", "EXTRA 0", "EXTRA 1000");
    project.edit("cl/part 0/p0.cl", "+ 1;", "+ 2;");
    project.make(some).executed("");
    let inputs = &project.json("results/k399/provenance.json")["inputs"];
    let inputs: Vec<_> = inputs.as_object().unwrap().keys().collect();
    assert_eq!(inputs, ["cl/common.h", "cl/groups/9.h", "cl/part 3/p99.cl", "graphrun.toml"]);
}

#[test]
fn a_clash_names_both_files_and_harms_no_other_kernel() {
    let manifest =
        format!("library.folders = ['a', 'b', './a']\n{}{}", target("one"), target("two"));
    let project = Project::new(&[
        ("graphrun.toml", &manifest),
        ("a/first.cl", &(kernel("one", "1") + &kernel("two", "2"))),
        ("b/second.cl", &format!("#if 0\n{}#endif\n", kernel("one", "3"))),
    ]);
    project.make("").executed("1 build, 2 run");
    project.write("b/third.cl", format!("\u{feff}\r\n{}", kernel("one", "3")));
    let both = "`one` is defined in a/first.cl:1 and in b/third.cl:2";
    project.run("make one").exits(2).says(both);
    assert!(!project.path("results/one").exists());
    project.run("kernels").exits(2).says(both).says("a/first.cl:2");
    project.make("two").executed("");
    project.run("bundle two -o two.tar").exits(0);
    let elsewhere = Project::new(&[]);
    let mut tar = Command::new("tar");
    tar.arg("xf").arg(project.path("two.tar")).arg("--strip-components=1");
    assert!(tar.current_dir(elsewhere.path("")).status().unwrap().success());
    elsewhere.run("verify two").exits(0);
    project.edit("graphrun.toml", "[kernel.one]", "[kernel.one]\nsource = 'b/third.cl'");
    project.make("one");
    assert_eq!(answer(&project, "one"), 3);
}

#[test]
fn a_wrong_name_or_folder_is_explained() {
    let manifest = format!("library.folders = ['cl']\n{}", target("scalle"));
    let project = Project::new(&[("graphrun.toml", &manifest)]);
    project.run("make").exits(2).says("cl does not exist").says("graphrun.toml:1");
    project.write("cl/k.cl", kernel("scale", "1"));
    project.run("make").exits(2).says("no kernel `scalle`; did you mean `scale`?");
}

#[test]
fn a_fetched_folder_offers_its_kernels() {
    let text = kernel("far", "7");
    let project = Project::new(&[("upstream/far.cl", &text)]);
    let packed = Command::new("tar")
        .args(["cf", "u.tar", "upstream"])
        .current_dir(project.path(""))
        .status();
    assert!(packed.unwrap().success());
    let sum = sha2::Sha256::digest(std::fs::read(project.path("u.tar")).unwrap());
    let sum: String = sum.iter().map(|byte| format!("{byte:02x}")).collect();
    let fetch = format!("[fetch.u]\nurl = 'file:u.tar'\nsha256 = '{sum}'\nunpack = true\n");
    let manifest = format!("library.folders = ['results/u/upstream']\n{fetch}{}", target("far"));
    project.write("graphrun.toml", manifest);
    let listed = project.run("kernels far --json").exits(0).json();
    let file = "results/u/upstream/far.cl";
    assert_eq!(
        listed["kernels"],
        json!([{ "name": "far", "file": file, "line": 1, "bundled": false }])
    );
    std::fs::remove_dir_all(project.path("results")).unwrap();
    project.make("far").executed("1 build, 1 run");
    assert_eq!(answer(&project, "far"), 7);
}

#[test]
fn the_bundled_kernels_are_found_by_name_unless_the_user_has_their_own() {
    let project = Project::new(&[]);
    project.run("kernels").exits(0).says("graphrun-library/gemm.cl:");
    project.write("graphrun.toml", BUNDLED_SOFTMAX);
    project.make("");
    assert_eq!(project.array::<f32>("results/softmax/y.npy"), [0.125; 16]);
    project.write("graphrun.toml", format!("library.folders = ['.']\n{}", target("softmax")));
    project.write("mine.cl", kernel("softmax", "5"));
    project.make("");
    assert_eq!(answer(&project, "softmax"), 5);
}

const BUNDLED_SOFTMAX: &str = r#"
[kernel.softmax]
defines = { TEAM = 2 }
global = [4]
local = [2]
timing.repeats = 1
args = [
  { name = "rows", type = "i64", value = 2 },
  { name = "width", type = "i32", value = 8 },
  { name = "x", type = "f32", shape = [2, 8], fill = 3 },
  { name = "y", type = "f32", shape = [2, 8], access = "out" },
]
"#;

#[test]
fn a_name_that_a_macro_builds_is_found_and_a_hidden_kernel_names_its_missing_define() {
    let source = "#define NAME_(op) fill_##op\n#define NAME(op) NAME_(op)\n#if defined(VALUE)\n\
                  __kernel void NAME(OP)(__global int *y) { *y = VALUE; }\n#endif\n";
    let manifest = "[library]\nfolders = ['cl']\n[kernel.fill_one]\nglobal = [1]\n\
                    defines = { OP = 'one', VALUE = 5 }\n\
                    args = [{ name = 'y', type = 'i32', shape = [1], access = 'out' }]";
    let project = Project::new(&[("cl/fill.cl", source), ("graphrun.toml", manifest)]);
    project.run("kernels").exits(0).says("(named by NAME)");
    project.make("");
    assert_eq!(project.array::<i32>("results/fill_one/y.npy"), [5]);
    project.edit("graphrun.toml", ", VALUE = 5", "");
    project.run("make").exits(1).says("needs the missing define VALUE");
}
