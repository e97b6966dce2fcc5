//! Where a CK program's files and dependencies come from.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{SMALL, example_as, in_c, small};
use crate::support::fixture::Project;

#[test]
fn a_repository_as_people_save_it_gives_the_same_answer() {
    let folder = "mes données/ck 日本";
    let mut project = example_as(folder, |name, text| {
        // The dataset is the program's own to read, and is handed over as it is.
        let mark = if name.ends_with(".txt") { "" } else { "\u{feff}" };
        format!(
            "{mark}{}",
            text.replace('\n', "\r\n")
                .replace("steps.txt", "l'été $1.txt")
                .replace("\"smooth\",\r", "\"lissé x\",\r")
        )
    });
    project.env.insert(
        "GRAPHRUN_CACHE".into(),
        project.root.path().join("the store é").display().to_string(),
    );
    let at = |name: &str| project.path(&format!("{folder}/{name}"));
    fs::rename(at("dataset/signal-steps/steps.txt"), at("dataset/signal-steps/l'été $1.txt"))
        .unwrap();
    fs::rename(at("program/smooth"), at("program/lissé x")).unwrap();
    fs::rename(at("program/lissé x/format.h"), project.path("format.h")).unwrap();
    symlink(project.path("format.h"), at("program/lissé x/format.h")).unwrap();
    symlink(at("program/smooth-scripted"), project.path("linked")).unwrap();
    for (manifest, name) in
        [(format!("'{folder}/program/lissé x'"), "lissé x"), ("linked".into(), "linked")]
    {
        project.make(&format!("{manifest}/.cm/meta.json"));
        let smoothed = project.json(&format!("results/{name}/smoothed.json"));
        assert_eq!(smoothed.as_array().unwrap()[2..6], [0.0, 1.0, 2.0, 3.0]);
    }
}

#[test]
fn a_program_is_made_from_its_own_folder_and_after_a_move() {
    let project = in_c("int main(void) { printf(\"%d\", N); }", json!({}));
    let here = "-C repo/program/p .cm/meta.json";
    project.make(here).executed("1 build, 1 run, 1 post");
    project.make(here).executed("");
    project.make(&format!("{here} --remeasure")).executed("1 run");
    project.make(&format!("{here} --set N=7")).executed("1 build, 1 run, 1 post");
    assert_eq!(project.read("repo/program/p/results/p/out"), "7");
    fs::remove_dir_all(project.path("repo/program/p/results")).unwrap();
    fs::rename(project.path("repo"), project.path("moved")).unwrap();
    project.make("moved/program/p").executed("");
    assert_eq!(project.read("results/p/out"), "1");
}

#[test]
fn missing_dependencies_are_named_at_once_and_can_be_declared() {
    let source = "#include <one.h>\nint main(void) { printf(\"%d %d\", one(), TWO); }";
    let mut project = in_c(
        source,
        json!({"one": {"tags": "lib,one"}, "two": {"tags": "lib, two", "version_from": [2]}}),
    );
    let needs = |project: &Project| {
        project.run(&format!("plan --json {SMALL}")).exits(0).json()["needs"].clone()
    };
    let found = |one, two| json!([{"name": "compiler", "found": true}, {"name": "one", "found": one}, {"name": "two", "found": two}]);
    assert_eq!(needs(&project), found(false, false));
    let refused = project.run(&format!("make {SMALL}")).exits(2);
    refused
        .says("[ck.provider.one]\ntags = \"lib,one\"")
        .says("[ck.provider.two]\ntags = \"lib,two\"\nversion = \"2\"");

    project.write("vendor/one.h", "int one(void);");
    project.write("vendor/one.c", "int one(void) { return ONE; }");
    let archive = project.path("one.tar");
    let mut tar = tar::Builder::new(fs::File::create(&archive).unwrap());
    ["one.h", "one.c"].iter().for_each(|name| {
        tar.append_path_with_name(project.path("vendor").join(name), name).unwrap()
    });
    tar.finish().unwrap();
    let (url, hash) =
        (url::Url::from_file_path(&archive).unwrap(), blake3::hash(&fs::read(&archive).unwrap()));
    project.write("pc/two.pc", "Name: two\nDescription: two\nVersion: 2.1\nCflags: -DTWO=2\n");
    project.env.insert("PKG_CONFIG_PATH".into(), project.path("pc").display().to_string());
    project.write(
        "graphrun.toml",
        format!(
            r#"
            fetch.one = {{ url = "{url}", blake3 = "{hash}", unpack = true }}
            step.unrelated.run = ["false"]
            ck.provider.one = {{ tags = "lib,one", folder = "results/one", sources = ["one.c"], flags = "-DONE=1" }}
            ck.provider.two = {{ tags = "lib,two", version = "2.1", pkg_config = "two" }}
            "#
        ),
    );
    assert_eq!(needs(&project), found(true, true));
    project.make(SMALL).executed("1 fetch, 2 build, 1 run, 4 post");
    assert_eq!(project.read("results/p/out"), "1 2");
    project.edit("pc/two.pc", "TWO=2", "TWO=22");
    project.make(SMALL).executed("1 build, 1 run, 3 post");
    assert_eq!(project.read("results/p/out"), "1 22");
}

#[test]
fn several_programs_are_made_at_once() {
    let project = small(json!({"run_cmd_main": "true"}), json!({}));
    project.write("repo/program/q/.cm/meta.json", project.read(SMALL));
    project.make("repo/program/p repo/program/q").says("results/p on ").says("results/q on ");
}

#[test]
fn pkg_config_gets_its_variables_without_the_secrets() {
    let mut project =
        in_c(r#"int main(void) { printf("%d", TWO); }"#, json!({"two": {"tags": "two"}}));
    project.write("graphrun.toml", r#"ck.provider.two = { tags = "two", pkg_config = "two" }"#);
    project.write("bin/pkg-config", "#!/bin/sh\necho -DTWO=$PKG_CONFIG_PLAIN$PKG_CONFIG_TOKEN\n");
    fs::set_permissions(project.path("bin/pkg-config"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", project.path("bin").display(), project.env["PATH"]);
    project.env.insert("PATH".into(), path);
    project.env.insert("PKG_CONFIG_PLAIN".into(), "2".into());
    project.env.insert("PKG_CONFIG_TOKEN".into(), "7".into());
    project.make(SMALL);
    assert_eq!(project.read("results/p/out"), "2");

    project.env.insert("PKG_CONFIG_TOKEN".into(), "8".into());
    project.make(SMALL).executed("");
    project.env.insert("PKG_CONFIG_PLAIN".into(), "3".into());
    project.make(SMALL);
    assert_eq!(project.read("results/p/out"), "3");
}

#[test]
fn a_script_in_latin_1_keeps_its_bytes() {
    let project = small(json!({"run_cmd_main": "../say.sh", "run_cmd_out1": "out"}), json!({}));
    project.write("repo/program/p/say.sh", b"echo \xb5s\r\n");
    project.make(SMALL);
    assert_eq!(fs::read(project.path("results/p/out")).unwrap(), b"\xb5s\n");
}

#[test]
fn the_lines_for_a_repositorys_package_work_as_they_are_printed() {
    let source = "#include <one.h>\nint main(void) { printf(\"%d\", one()); }";
    let project = in_c(source, json!({"one": {"tags": "lib,one"}}));
    project.write("src/one.h", "int one(void);");
    project.write("src/one.c", "int one(void) { return 1; }");
    project.write("repo/package/lib-one/.cm/meta.json", r#"{"tags": ["lib", "one"]}"#);
    let mut tar = project.program("tar");
    assert!(
        tar.args(["czf", "repo/package/lib-one/one.tar.gz", "src"]).status().unwrap().success()
    );
    let said = project.run(&format!("make {SMALL}")).exits(2).stderr;
    project.write("graphrun.toml", &said[said.find("[ck.provider").unwrap()..]);
    project.make(SMALL);
    assert_eq!(project.read("results/p/out"), "1");
}
