//! Which nodes an edit reruns, and that the answer is never stale.

use std::fs;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::support::fixture::{Project, files_under};
use crate::support::samples::{MANIFEST, PART_EDITS, add_parts, multiples, scale, toggle_text};
use crate::support::toolchain::{PARTS, Toolchain};

const HEADER: &str = "inc/deep/b.h";

fn made() -> Project {
    let project = scale();
    project.make("").executed("2 build, 2 run, 1 validate, 1 post");
    project
}

#[test]
fn a_nested_header_edited_with_size_and_mtime_kept_reruns_exactly_its_dependants() {
    let project = made();
    let set_mtime = |time| {
        fs::File::options()
            .write(true)
            .open(project.path(HEADER))
            .unwrap()
            .set_modified(time)
            .unwrap()
    };
    let mtime = fs::metadata(project.path(HEADER)).unwrap().modified().unwrap();
    project.edit(HEADER, "3 *", "4 *");
    set_mtime(mtime);
    project.run("explain").exits(0).says("inc/deep/b.h changed");
    project.make("").executed("1 build, 1 run, 1 validate, 1 post");
    assert_eq!(project.array::<f32>("results/copy/copy.npy"), multiples(4.0));

    set_mtime(std::time::SystemTime::now());
    project.make("").executed("");
    project.edit(HEADER, "4 *", "3 *");
    project.make("").executed("");
    assert_eq!(project.array::<f32>("results/copy/copy.npy"), multiples(3.0));

    project.write(HEADER, "");
    project.run("make").exits(1).says("scale.cl:3").says("times");
    assert!(
        !project.path("results/scale/y.npy").exists()
            && !project.path("results/copy/copy.npy").exists()
    );
}

#[test]
fn an_equal_output_stops_the_rebuild() {
    let project = made();
    project.edit(HEADER, "3 * x", "x + x + x");
    project.make("").executed("1 build, 1 run");
}

#[test]
fn deleted_and_altered_results_are_restored() {
    let project = made();
    let before = files_under(&project.path("results"));
    fs::remove_dir_all(project.path("results/copy")).unwrap();
    project.write("results/scale/y.npy", "altered");
    fs::remove_file(project.path("results/scale/results.json")).unwrap();
    project.make("").executed("");
    assert!(files_under(&project.path("results")) == before);
}

#[test]
fn a_header_that_appears_earlier_on_the_path_is_noticed() {
    let project = scale();
    project.edit(MANIFEST, r#"["inc"]"#, r#"["first", "inc"]"#);
    project.make("scale");
    project.write("first/a.h", "#define times(x) 5 * x\n");
    project.make("scale").executed("1 build, 1 run, 1 validate");
    assert_eq!(project.array::<f32>("results/scale/y.npy"), multiples(5.0));
}

#[test]
fn a_file_as_another_editor_saves_it_is_the_same_file() {
    let project = made();
    for name in [MANIFEST, "scale.cl", HEADER] {
        project.write(name, format!("\u{feff}{}", project.read(name).replace('\n', "\r\n")));
    }
    project.make("").executed("");
}

#[test]
fn two_targets_share_a_source_under_different_defines() {
    let target = |name, value| {
        format!(
            "[kernel.{name}]\nsource = 'k.cl'\nentry = 'k'\nglobal = [1]\ndefines = {{ B = {value} }}\ntiming.repeats = 1\n"
        )
    };
    let project = Project::new(&[
        (MANIFEST, &(target("one", 1) + &target("ten", 10))),
        ("k.cl", r#"__kernel void k() { printf("B is %d.\n", B); }"#),
    ]);
    let turns = [("one", "B is 1."), ("ten", "B is 10.")].repeat(2);
    let builds = turns.iter().map(|(name, printed)| {
        project.make(&format!("{name} --remeasure")).says(printed).ran("build")
    });
    assert_eq!(Vec::from_iter(builds), [1, 1, 0, 0]);
}

#[test]
fn after_any_series_of_edits_an_incremental_run_equals_a_cold_one() {
    /// Each edit swaps one text for the other.
    const EDITS: [(&str, &str, &str); 12] = [
        ("src/digits.c", "%d%d%d", "%d-%d-%d"),
        ("src/digits.c", "int main", "int /* A comment. */ main"),
        ("scale.cl", "kernel void", "kernel /* A comment. */\nvoid"),
        ("other.cl", "kernel void", "kernel\n#if 0\nunseen\n#endif\nvoid"),
        (MANIFEST, "UNUSED = 1", "UNUSED = 2"),
        (HEADER, "3 *", "9 *"),
        ("scale.cl", "+ shift", "- shift"),
        ("other.cl", "= 7;", "= 7 +;"),
        (MANIFEST, "shift = 0.0", "shift = 2.5"),
        (MANIFEST, "atol = 100.0", "atol = 0.001"),
        (MANIFEST, "copy.npy", "twin.npy"),
        (MANIFEST, "file = \"x.npy\"", "fill = \"random\""),
    ];
    let answers = |project: &Project| {
        let status = project.run("make -k").status;
        let mut files = files_under(&project.path("results"));
        files.retain(|name, _| !name.contains("/results.") && !name.ends_with("/best.json"));
        (status, files)
    };
    let (toolchain, mut random) = (Toolchain::new(), Xoshiro256PlusPlus::seed_from_u64(2));
    let project = toolchain.project();
    let manifest = project.read(MANIFEST) + &scale().read(MANIFEST);
    files_under(&scale().path("")).iter().for_each(|(name, bytes)| project.write(name, bytes));
    project.write(MANIFEST, manifest);
    add_parts(&project);
    for round in 0..12 {
        // A part outside the project is replaced, or goes missing for a round.
        let part = PARTS[round % PARTS.len()];
        let digit = random.random_range(0..4);
        toolchain.install(part, digit);
        if digit == 0 {
            fs::remove_file(toolchain.path(part)).unwrap();
        }
        match PART_EDITS.get(round % (PART_EDITS.len() + 1)) {
            Some(edit) => project.swap(*edit),
            None => toggle_text(&project),
        }
        for _ in 0..3 {
            project.swap(EDITS[random.random_range(0..EDITS.len())]);
            match random.random_range(0..6) {
                0 => drop(fs::remove_dir_all(project.path("results/scale"))),
                1 => drop(project.run("make scale")),
                2 => drop(project.run("make -n")),
                _ => {}
            }
        }
        let mut cold = Project::copy_of(project.path(""));
        toolchain.equip(&mut cold);
        assert!(answers(&project) == answers(&cold), "round {round}");
        toolchain.install(part, digit);
    }
}

#[test]
fn one_change_among_many_steps_runs_its_chain_and_keeps_the_rest() {
    let padding = format!("# {}\n", "x".repeat(2000));
    let step = |name: String, input: String| {
        format!(
            "[step.{name}]\nrun = ['cp', '{input}', 'o']\ninputs = ['{input}']\noutputs = ['o']\n{padding}"
        )
    };
    let chain = |n| {
        step(format!("a{n}"), format!("{n}.txt"))
            + &step(format!("b{n}"), format!("results/a{n}/o"))
    };
    let project = Project::new(&[(MANIFEST, &String::from_iter((0..10).map(chain)))]);
    (0..10).for_each(|n| project.write(&format!("{n}.txt"), n.to_string()));
    project.make("").executed("20 post");
    project.write("3.txt", "three");
    project.make("").executed("2 post").says("20 targets").says("18 cached");
    assert_eq!(
        (project.read("results/b3/o"), project.read("results/b4/o")),
        ("three".into(), "4".into())
    );
    fs::remove_file(project.path("9.txt")).unwrap();
    project.run("make").exits(2).says("graphrun.toml:93");
    project.write("9.txt", "9");
    project.make("").executed("").says("20 cached");
}
