//! CK programs, built and run as their manifests say.

mod repositories;
mod reruns;
mod results;
mod runs;

use std::path::Path;

use serde_json::{Value, json};

use crate::support::fixture::{BINARY, CHECKOUT, Project, files_under};

pub(super) const SMOOTH: &str = "ck/program/smooth/.cm/meta.json";
pub(super) const SMALL: &str = "repo/program/p/.cm/meta.json";

/// An empty project whose `python3` has the `ck` package, which `scripts/test` installs.
fn project() -> Project {
    let mut project = Project::new(&[]);
    let python = Path::new(BINARY).ancestors().nth(2).unwrap().join("ck-python/bin");
    project
        .env
        .insert("PATH".into(), format!("{}:{}", python.display(), std::env::var("PATH").unwrap()));
    project.env.insert("CK_REPOS".into(), project.path("installed").display().to_string());
    project
}

/// The example repository under `folder`, each file saved through `save`.
fn example_as(folder: &str, save: impl Fn(&str, String) -> String) -> Project {
    let project = project();
    for (name, bytes) in files_under(&Path::new(CHECKOUT).join("examples/ck")) {
        project.write(&format!("{folder}/{name}"), save(&name, String::from_utf8(bytes).unwrap()));
    }
    project
}

pub(super) fn example() -> Project {
    example_as("ck", |_, text| text)
}

/// The program `p`, which runs a line of shell and has nothing to build unless `more` says so.
pub(super) fn small(run_time: Value, more: Value) -> Project {
    let project = project();
    let mut meta = json!({"no_compile": "yes", "run_cmds": {"default": {"run_time": run_time}}});
    meta.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    project.write(SMALL, meta.to_string());
    project
}

/// The program `p` from one C file, which prints to `out`.
pub(super) fn in_c(source: &str, dependencies: Value) -> Project {
    let mut all = json!({"compiler": {"tags": "compiler,lang-c"}});
    all.as_object_mut().unwrap().extend(dependencies.as_object().unwrap().clone());
    let more = json!({"no_compile": "no", "source_files": ["p.c"], "compile_deps": all, "build_compiler_vars": {"N": 1}});
    let project = small(json!({"run_cmd_main": "$#BIN_FILE#$", "run_cmd_out1": "out"}), more);
    project.write("repo/program/p/p.c", format!("#include <stdio.h>\n{source}"));
    project
}

/// A program that prints its file `data`, and whose answer is checked.
pub(super) fn printing(data: &str) -> Project {
    let run_time = json!({"run_cmd_main": "cat ../data", "run_cmd_out1": "out", "run_correctness_output_files": ["out"]});
    let project = small(run_time, json!({}));
    project.write("repo/program/p/data", data);
    project
}
