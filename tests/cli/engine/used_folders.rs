//! A store or a shared cache in a folder that holds the user's own files destroys none of them.

use std::path::Path;

use crate::support::fixture::{Project, files_under};

const STEP: &str = "[step.s]\nrun = ['sh', '-c', 'echo > out']\noutputs = ['out']\n";
const COMMANDS: [&str; 4] = ["make", "cache stats", "cache verify", "cache gc --max-size 0"];

/// A project with these files in its folder `data`, which the variable names.
fn project(variable: &str, files: &[&str]) -> Project {
    let mut project = Project::new(&[("graphrun.toml", STEP)]);
    project.env.insert(variable.into(), project.path("data").display().to_string());
    files.iter().for_each(|file| project.write(&format!("data/{file}"), "precious"));
    project
}

#[test]
fn a_folder_with_a_name_that_a_store_needs_is_left_untouched() {
    let by_hash = |folder| format!("{folder}/ab/{}", "ab".repeat(32));
    let [blob, record, claim] = [by_hash("blobs"), by_hash("records"), by_hash("claims")];
    let others = ["runs/run-1/model.pt", "journals/added-1", "index.sled/db", "index.seal"];
    for file in ["format", "id", &blob, &record, &claim].into_iter().chain(others) {
        let (local, shared) =
            (project("GRAPHRUN_CACHE", &[file]), project("GRAPHRUN_SHARED_CACHE", &[file]));
        let name = format!("`{}`", Path::new(file).iter().next().unwrap().display());
        for command in COMMANDS {
            local.run(command).exits(2).says(&name).says("empty folder");
        }
        shared.make("").executed("1 post").says("going on without the shared cache").says(&name);
        for project in [local, shared] {
            assert_eq!(
                files_under(&project.path("data")),
                [(file.into(), "precious".into())].into()
            );
        }
    }
}

#[test]
fn files_beside_a_store_and_files_added_to_it_survive_every_command() {
    let beside = ["notes.txt", "format.new", "id.new", "gate.lock"];
    let project = project("GRAPHRUN_CACHE", &beside);
    project.make("");
    let claim = format!("claims/{}", "ab".repeat(32));
    let added = [
        "runs/run-1/model.pt",
        "runs/run-000001/model.pt",
        "runs/run-000002/journal",
        "runs/run-notes.txt",
        "journals/added-notes.txt",
        "journals/added-2-papers",
        &claim,
    ];
    added.iter().for_each(|file| project.write(&format!("data/{file}"), "precious"));
    project.edit("graphrun.toml", "echo", "echo again");
    for command in COMMANDS {
        project.run(command).exits(0);
    }
    for file in beside.into_iter().chain(added) {
        assert_eq!(project.read(&format!("data/{file}")), "precious");
    }
}

#[test]
fn a_shared_folder_can_be_trimmed_as_a_store() {
    let mut project = project("GRAPHRUN_SHARED_CACHE", &["notes.txt"]);
    project.make("");
    let folder = project.env.remove("GRAPHRUN_SHARED_CACHE").unwrap();
    project.env.insert("GRAPHRUN_CACHE".into(), folder);
    project.write("data/id", "precious");
    assert_eq!(project.run("cache gc --max-size 0 --json").exits(0).json()["removed_records"], 2);
    let files = files_under(&project.path("data"));
    assert_eq!(files.values().filter(|&bytes| bytes == b"precious").count(), 2);
}
