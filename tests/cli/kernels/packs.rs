//! Packs, and the Rust interface through its example.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::fixture::{BINARY, CHECKOUT, Outcome, Project};

const MANIFEST: &str = r#"
[registry]
folders = ["cl"]

[kernel.saxpy]
global = ["1024 // UNROLL"]
args = [
  { name = "a", type = "f32", value = 2 },
  { name = "x", type = "f32", shape = [1024], fill = 1 },
  { name = "y", type = "f32", shape = [1024], fill = 3, access = "inout" },
]
timing.repeats = 1
tune.params.UNROLL = [2, 4]
"#;

fn project() -> Project {
    let project = Project::copy_of("kernels/examples");
    project.write("graphrun.toml", MANIFEST);
    project
}

/// Built here, since `cargo test --test cli` builds no examples.
static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--example", "by_name"]).current_dir(CHECKOUT);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    Outcome::from(cargo.output().unwrap()).exits(0);
    Path::new(BINARY).with_file_name("examples/by_name")
});

fn example(project: &Project, arguments: &[&str]) -> Outcome {
    let mut command = Command::new(&*EXAMPLE);
    command.envs(project.command("").get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env_remove("GRAPHRUN_SHARED_CACHE").env("POCL_KERNEL_CACHE", "0");
    command.env("POCL_CACHE_DIR", project.root.path().join("pocl"));
    command.args(arguments).current_dir(project.path("")).output().unwrap().into()
}

#[test]
fn a_pack_is_loaded_without_compiling_and_a_bad_one_costs_a_warning() {
    let first = project();
    assert_eq!(first.run("pack saxpy -o out/all.pack --json").exits(0).json()["programs"], 2);
    first.run("pack saxpy --winners -o best.pack").exits(0).says("best.pack: 1 program for");
    let pack = fs::read(first.path("out/all.pack")).unwrap();
    let with_pack = |bytes: &[u8]| {
        let other = project();
        other.edit("graphrun.toml", "[registry]", "[registry]\npacks = ['all.pack']");
        other.write("all.pack", bytes);
        other
    };

    let other = with_pack(&pack);
    let loaded = other.make("");
    assert_eq!((loaded.ran("build"), loaded.stderr.contains("warning")), (0, false));
    assert_eq!(other.array::<f32>("results/saxpy/y.npy"), [5.0; 1024]);
    other.edit("cl/saxpy.cl", "+= a", "-= a");
    assert_eq!(other.make("--set UNROLL=4").ran("build"), 1);
    assert_eq!(other.array::<f32>("results/saxpy/y.npy"), [1.0; 1024]);

    let other = project();
    let winner = &first.json("results/saxpy/results.json")["best"][0]["params"]["UNROLL"];
    let line = format!("--set UNROLL={winner} --pack {}", first.path("best.pack").display());
    assert_eq!(other.make(&line).ran("build"), 0);

    let damaged = with_pack(&pack[..pack.len() / 2]).make("--set UNROLL=4");
    assert_eq!(
        damaged.says("warning: cannot use the pack all.pack: it is damaged").ran("build"),
        1
    );
    let mut foreign = with_pack(&pack);
    foreign.env.insert("POCL_EXTRA_BUILD_FLAGS".into(), "-DOTHER".into());
    let foreign = foreign.make("--set UNROLL=4").says("it was built for the driver settings");
    assert_eq!(foreign.ran("build"), 1);

    // An application has its sources elsewhere, and its own store.
    let application = with_pack(&pack);
    fs::rename(application.path("cl"), application.path("share")).unwrap();
    let folder = application.path("share").display().to_string();
    example(&application, &[&folder, "all.pack"]).exits(0).says("programs compiled: 0");
    example(&application, &[&folder, "none.pack"]).exits(0).says("not exist").says("compiled: 1");
}

#[test]
fn an_application_and_the_command_share_their_builds() {
    let project = project();
    example(&project, &["cl"]).exits(0).says("saxpy is right; programs compiled: 1");
    example(&project, &["cl"]).exits(0).says("programs compiled: 0");
    assert_eq!(project.make("--set UNROLL=4").ran("build"), 0);
    project.edit("cl/span.h", "* UNROLL", "* UNROLL + 0");
    assert_eq!(project.make("--set UNROLL=4").ran("build"), 1);
    example(&project, &["cl"]).exits(0).says("programs compiled: 0");
    project.edit("cl/span.h", "+ 0", "* 0");
    example(&project, &["cl"]).exits(1).says("wrong answer");
    project.edit("cl/span.h", "* 0", "*");
    example(&project, &["cl"]).exits(1).says("cl/span.h:4");
    project.write("cl/copy.cl", project.read("cl/saxpy.cl"));
    example(&project, &["cl"]).exits(1).says("in cl/copy.cl:5 and in cl/saxpy.cl:5");
}
