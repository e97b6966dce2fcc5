//! Runs of `make` over a fake front end and fake recipes, which start no command and use no device.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs, mem, thread};

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::Policy;
use parking_lot::Mutex;

use super::project::FrontEnd;
use super::run::make_with;
use super::{Goals, MakeRequest, RunSummary};
use crate::input::{Choices, Definition, Document};
use crate::recipe::{Artifact, Context, Files, Product, Progress, Recipe, Target, need};

const PLAN: &str = "plan";
/// `top` needs `left` and `right`, which both need `base`. `apart` needs none of them.
const DIAMOND: &str = "top: results/left/out results/right/out
left: results/base/out left.txt
right: results/base/out
base: base.txt
apart: apart.txt";

/// The word `load` for each call of the front end, and a target's name for each call of its recipe.
static CALLS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Publishes the first lines of its inputs as `out`, and fails if an input is missing.
struct FirstLines(Vec<String>);

impl Recipe for FirstLines {
    fn kind(&self) -> &'static str {
        "fake"
    }

    fn make(&self, cx: &Context) -> Result<Product> {
        CALLS.lock().push(cx.name.into());
        let mut joined = String::new();
        for input in &self.0 {
            let text = cx.files.text(Path::new(input))?.context("an input is missing")?;
            joined.extend(text.lines().next());
        }
        let files = BTreeMap::from([("out".into(), Artifact::Bytes(joined.into()))]);
        Ok(Product { files, summary: String::new() })
    }
}

/// Reads a target from a line, written as `NAME: INPUT...`.
fn target(line: &str) -> Target {
    let (name, inputs) = line.split_once(':').unwrap();
    let inputs = Vec::from_iter(inputs.split_whitespace().map(String::from));
    let place = || Document::new(PLAN.as_ref(), String::new()).unwrap().root();
    let needs = inputs.iter().filter_map(|input| need(input, place)).collect();
    Target { name: name.into(), needs, recipe: Box::new(FirstLines(inputs)) }
}

fn load(files: &Files, path: &Path, _: &Choices) -> Result<(Vec<Target>, Vec<Definition>)> {
    CALLS.lock().push("load".into());
    let both = |line| (target(line), Definition { meaning: Digest::of(line), bytes: line.into() });
    Ok(files.document(path)?.text.lines().map(both).unzip())
}

fn restore(_: &Files, lines: &[&[u8]], _: &[&str], _: &Choices) -> Result<Vec<Target>> {
    lines.iter().map(|line| Ok(target(str::from_utf8(line)?))).collect()
}

/// Runs a test in a new project with [`DIAMOND`]. A project is a process's current folder, so the
/// test gets a process of its own.
fn in_project(test: impl FnOnce()) {
    const IS_CHILD: &str = "GRAPHRUN_TEST_IN_PROJECT";
    if env::var_os(IS_CHILD).is_some() {
        [(PLAN, DIAMOND), ("base.txt", "b"), ("left.txt", "l"), ("apart.txt", "a")]
            .into_iter()
            .for_each(|(name, text)| write(name, text));
        return test();
    }
    let folder = tempfile::tempdir().unwrap();
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap()]).current_dir(&folder);
    child.env(IS_CHILD, "1").env("GRAPHRUN_CACHE", "store").env_remove("GRAPHRUN_SHARED_CACHE");
    let log = String::from_utf8(child.output().unwrap().stdout).unwrap();
    assert!(log.contains("ok. 1 passed"), "{log}");
}

fn write(name: &str, text: &str) {
    fs::write(name, text).unwrap();
}

fn published(target: &str) -> Option<String> {
    fs::read_to_string(format!("results/{target}/out")).ok()
}

fn request(targets: &str) -> MakeRequest {
    let targets = targets.split_whitespace().map(String::from).collect();
    MakeRequest {
        goals: Goals { file: Some(PLAN.into()), targets, inside: Vec::new() },
        jobs: 1,
        ..MakeRequest::default()
    }
}

struct Made {
    calls: Vec<String>,
    summary: RunSummary,
}

impl Made {
    fn by(request: &MakeRequest) -> Result<Self> {
        let summary =
            make_with(FrontEnd { load, restore }, request, &Progress::new(true, None), None);
        let calls = mem::take(&mut *CALLS.lock());
        Ok(Self { calls, summary: summary? })
    }

    fn status(&self, name: &str) -> &'static str {
        self.summary.targets.iter().find(|target| target.name == name).unwrap().status.name()
    }
}

fn make(targets: &str) -> Made {
    Made::by(&request(targets)).unwrap()
}

#[test]
fn each_recipe_runs_once_and_after_those_that_it_needs() {
    in_project(|| {
        let made = Made::by(&MakeRequest { jobs: 4, ..request("top") }).unwrap();
        let [load, first, left, right, last] = &made.calls[..] else { panic!("{:?}", made.calls) };
        assert_eq!(
            [load, first, left.min(right), left.max(right), last],
            ["load", "base", "left", "right", "top"]
        );
        assert_eq!((published("top").unwrap().as_str(), published("apart")), ("blb", None));
    });
}

#[test]
fn a_cycle_or_an_unknown_need_is_refused_before_any_recipe_runs() {
    in_project(|| {
        for (line, cause) in [("results/top/out", "cycle"), ("results/tap/out", "no target `tap`")]
        {
            write(PLAN, &DIAMOND.replace("base.txt", line));
            let error = Made::by(&request("")).err().unwrap();
            assert!(error.to_string().contains(cause), "{error}");
            assert!(!Path::new("results").exists());
        }
    });
}

#[test]
fn with_nothing_to_do_not_even_the_front_end_runs() {
    in_project(|| {
        make("");
        write("base.txt", "b");
        let made = make("");
        assert!(made.calls.is_empty(), "{:?}", made.calls);
        assert_eq!(made.status("top"), "up_to_date");
    });
}

#[test]
fn an_edit_reaches_only_its_dependants_and_stops_at_an_equal_product() {
    in_project(|| {
        make("");
        write("left.txt", "L");
        assert_eq!(make("").calls, ["left", "top"]);
        assert_eq!(published("top").unwrap(), "bLb");
        write("base.txt", "b\na second line");
        assert_eq!(make("").calls, ["base"]);
    });
}

#[test]
fn an_edit_to_the_manifest_reaches_only_the_targets_that_it_redefines() {
    in_project(|| {
        make("");
        write(PLAN, &DIAMOND.replace("left.txt", "apart.txt"));
        make("apart");
        assert_eq!(make("").calls, ["left", "top"]);
        assert_eq!(published("top").unwrap(), "bab");
    });
}

#[test]
fn the_log_does_not_grow_without_bound() {
    in_project(|| {
        for round in 0..400 {
            write("base.txt", &round.to_string());
            make("");
        }
        assert!(fs::metadata(".graphrun/log").unwrap().len() < 100_000);
        assert!(make("").calls.is_empty() && !Path::new("graphrun-saved").exists());
    });
}

#[test]
fn a_target_notices_that_its_need_changed_in_a_run_without_it() {
    in_project(|| {
        make("");
        write("left.txt", "L");
        make("left");
        assert_eq!(make("").calls, ["top"]);
        assert_eq!(published("top").unwrap(), "bLb");
    });
}

#[test]
fn a_failure_blocks_and_withdraws_its_dependants_until_it_is_mended() {
    in_project(|| {
        make("");
        fs::remove_file("left.txt").unwrap();
        write("apart.txt", "A");
        let made = Made::by(&MakeRequest { keep_going: true, ..request("") }).unwrap();
        let targets = ["left", "top", "right", "apart"];
        assert_eq!(
            targets.map(|name| made.status(name)),
            ["failed", "blocked", "up_to_date", "made"]
        );
        assert_eq!(targets.map(|name| published(name).is_some()), [false, false, true, true]);
        assert_eq!(make("").calls, ["left"]);
        write("left.txt", "l");
        assert_eq!(make("").calls, ["left", "top"]);
    });
}

#[test]
fn a_failure_ends_the_run_unless_it_is_to_keep_going() {
    in_project(|| {
        write(PLAN, "a: missing\nb: missing");
        let made = make("");
        let mut statuses = ["a", "b"].map(|name| made.status(name));
        statuses.sort();
        assert_eq!(statuses, ["failed", "not_started"]);
    });
}

#[test]
fn a_dry_run_publishes_and_remembers_nothing() {
    in_project(|| {
        make("");
        write("left.txt", "L");
        let policy = Policy { dry_run: true, ..Policy::default() };
        let made = Made::by(&MakeRequest { policy, ..request("") }).unwrap();
        assert_eq!(
            (made.status("top"), published("top").unwrap().as_str()),
            ("would_publish", "blb")
        );
        assert_eq!(make("").calls, ["left", "top"]);
    });
}

#[test]
fn a_deleted_or_edited_result_is_published_again_and_the_edit_is_saved() {
    in_project(|| {
        make("");
        fs::remove_file("results/right/out").unwrap();
        assert_eq!(make("").calls, ["right"]);
        assert!(!Path::new("graphrun-saved").exists());
        write("results/base/out", "mine");
        assert_eq!(make("").calls, ["base"]);
        assert_eq!(published("base").unwrap(), "b");
        assert_eq!(fs::read_to_string("graphrun-saved/base/1/out").unwrap(), "mine");
    });
}

#[test]
fn a_removed_target_loses_its_results_but_not_the_users_files() {
    in_project(|| {
        make("");
        write("results/apart/notes", "mine");
        write(PLAN, "base: base.txt");
        make("");
        assert_eq!(
            ["base", "top", "apart"].map(|name| published(name).is_some()),
            [true, false, false]
        );
        assert!(!Path::new("results/top").exists() && Path::new("results/apart/notes").exists());
    });
}

#[test]
fn a_lost_snapshot_costs_the_recipes_but_changes_no_file() {
    in_project(|| {
        make("");
        fs::remove_dir_all(".graphrun").unwrap();
        let made = make("");
        assert_eq!((made.calls.len(), made.status("top")), (6, "up_to_date"));
        assert!(!Path::new("graphrun-saved").exists());
    });
}
