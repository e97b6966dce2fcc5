//! The store through the command line: its commands, its cap, its format, and damage to it.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::fixture::{Project, files_under};
use crate::support::pipeline::{
    self, answers, assert_store_is_sound, forget, nodes_run, wait_until,
};

/// Steps `a` to `d`, each with an output of 100 kB. A step has two records, for its outcome and for
/// its traces. All four share the blob that lists their tools.
fn bulky() -> Project {
    let step = |name| {
        let run = format!("[\"sh\", \"-c\", \"yes {name} | head -c 100000 > out\"]");
        format!("[step.{name}]\nrun = {run}\noutputs = [\"out\"]\n")
    };
    Project::new(&[("graphrun.toml", &["a", "b", "c", "d"].map(step).concat())])
}

#[test]
fn stats_count_and_gc_takes_the_least_recently_used() {
    let project = bulky();
    ["a", "b", "c", "d"].iter().for_each(|name| drop(project.make(name)));
    forget(&project);
    project.make("a").executed("");
    let stats = project.run("cache stats --json").exits(0).json();
    assert_eq!([&stats["records"], &stats["blobs"], &stats["kinds"]["post"]["hits"]], [8, 5, 1]);
    project.run("cache stats").exits(0).says("8 records").says("at most 20.0 GiB");

    let collected = project.run("cache gc --max-size 250kB --json").exits(0).json();
    assert_eq!(collected["removed_blobs"], 2);
    assert_eq!(collected["bytes"], project.run("cache stats --json").json()["bytes"]);
    forget(&project);
    project.make("a d").executed("");
    project.make("").executed("2 post");
    project.run("cache gc --max-size lots").exits(2).says("lots");
}

#[test]
fn make_keeps_the_store_under_its_cap() {
    let mut project = bulky();
    project.env.insert("GRAPHRUN_CACHE_MAX_SIZE".into(), "250kB".into());
    for name in ["a", "b", "c", "d"] {
        project.make(name);
        assert!(project.run("cache stats --json").json()["bytes"].as_u64().unwrap() <= 250_000);
    }
    forget(&project);
    project.make("c d").executed("");
}

#[test]
fn gc_spares_a_run_in_progress() {
    let project = bulky();
    // The step waits on a file of its own, since any other would be an input that changes.
    let started = project.path("started");
    let wait = format!("touch {started:?}; while [ -e {started:?} ]; do sleep 0.02; done");
    let script = format!("{wait}; cp results/a/out .");
    let step = format!(
        "[step.e]\nrun = ['sh', '-c', '{script}']\ninputs = ['results/a/out']\noutputs = ['out']"
    );
    project.write("graphrun.toml", project.read("graphrun.toml") + &step);
    project.make("b");
    std::thread::scope(|scope| {
        scope.spawn(|| project.make("e").executed("2 post"));
        wait_until("the step starts", || started.exists());
        let collected = project.run("cache gc --max-size 0 --json");
        fs::remove_file(&started).unwrap();
        assert_eq!(collected.exits(0).json()["removed_records"], 2);
    });
    forget(&project);
    project.make("e").executed("");
}

#[test]
fn verify_names_and_mends_damage() {
    let project = bulky();
    project.make("");
    let mut files = files_under(&project.store()).into_iter();
    let blob = files.find(|(_, bytes)| bytes.len() == 100_000).map(|(name, _)| name);
    fs::write(project.store().join(blob.as_ref().unwrap()), "junk").unwrap();
    let verified = project.run("cache verify --json").exits(0).json();
    assert_eq!((&verified["damaged"][0]["file"], &verified["records"]), (&json!(blob), &json!(7)));
    project.run("cache verify").exits(0).says("no damage");
    forget(&project);
    project.make("").executed("1 post");
}

#[test]
fn a_newer_store_is_refused_untouched_by_every_command() {
    let project = bulky();
    project.make("a");
    fs::write(project.store().join("format"), "graphrun store format 2\n").unwrap();
    let before = files_under(&project.store());
    for line in ["make", "explain", "cache stats", "cache verify", "cache gc --max-size 0"] {
        project.run(line).exits(2).says("format 2, newer");
    }
    assert_eq!(files_under(&project.store()), before);
}

#[test]
fn damage_to_any_stored_file_costs_at_most_one_node() {
    let truncate = |path: &Path, bytes: &[u8]| fs::write(path, &bytes[..bytes.len() / 2]);
    let flip = |path: &Path, bytes: &[u8]| {
        let flipped = bytes.iter().enumerate().map(|(at, b)| b ^ u8::from(at == bytes.len() / 2));
        fs::write(path, Vec::from_iter(flipped))
    };
    let harms = [truncate, flip, |path: &Path, _: &[u8]| fs::remove_file(path)];
    let project = pipeline::single();
    // A build that has lost its identity is run again, and that would repeat its probes too.
    project.edit("graphrun.toml", "[kernel.k]", "[kernel.k]\naudit = false");
    project.make("").executed("1 fetch, 1 build, 1 run, 1 validate, 1 post");
    let (expected, root) = (answers(&project), project.root.path());
    let mut sound = files_under(root);
    sound.retain(|name, _| name.starts_with("store/") || name.contains(".graphrun/"));

    let mut repairs = 0;
    for ((name, bytes), harm) in sound.iter().flat_map(|file| harms.map(|harm| (file, harm))) {
        fs::remove_dir_all(project.store()).unwrap();
        fs::remove_dir_all(project.path("results")).unwrap();
        for (path, bytes) in sound.iter().map(|(name, bytes)| (root.join(name), bytes)) {
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, bytes))
                .unwrap();
        }
        harm(&root.join(name), bytes).unwrap();
        let redone = nodes_run(&project.make(""));
        let holds_work = name.starts_with("store/records/") || name.starts_with("store/blobs/");
        assert!(redone <= u64::from(holds_work), "{name}: {redone} nodes");
        assert_eq!(answers(&project), expected, "{name}");
        project.run("cache verify").exits(0);
        repairs += redone;
    }
    // Fourteen files are harmed in three ways: the records of six nodes, of the build's code and of
    // the step's traces, and six blobs.
    assert_eq!(repairs, 42);
    assert_store_is_sound(&project);
}
