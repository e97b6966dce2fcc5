//! Projects of many targets: includes, templates, matrices, patterns and subfolders.

mod folders;
mod includes;
mod mistakes;
mod patterns;
mod templates;

use serde_json::Value;

use crate::support::fixture::Project;

/// The names of the targets that `list` shows for these arguments.
#[track_caller]
fn listed(project: &Project, arguments: &str) -> Vec<String> {
    let answer = project.run(&format!("list --json {arguments}")).exits(0).json();
    let targets = answer["targets"].as_array().unwrap().iter();
    targets.map(|target| target["name"].as_str().unwrap().into()).collect()
}

/// A target's keys, written out.
#[track_caller]
fn resolved(project: &Project, target: &str) -> Value {
    let answer = project.run(&format!("list --json --resolved {target}")).exits(0).json();
    answer["targets"][0]["resolved"].clone()
}
