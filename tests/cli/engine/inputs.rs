//! Inputs that are easy to miss: odd file names, memory maps and virtual environments.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use crate::support::fixture::{BINARY, Outcome, Project};
use crate::support::samples::MANIFEST;

#[test]
fn latin_1_names_pass_through_steps_results_and_bundles() {
    let manifest = "[step.a]\nrun = ['cp', '-r', 'in', 'out']\ninputs = ['in']\noutputs = ['out']\n\
        [step.b]\nrun = ['sh', '-c', 'cat results/a/out/* > all']\ninputs = ['results/a']\noutputs = ['all']\n";
    let project = Project::new(&[(MANIFEST, manifest), ("in/a", "1")]);
    let path = |name: &[u8]| project.path("").join(OsStr::from_bytes(name));
    fs::write(path(b"in/caf\xe8"), "2").unwrap();
    fs::write(path(b"in/caf\xe9"), "3").unwrap();
    let made = project.make("").executed("2 post");
    assert!(!made.stderr.contains("warning"), "{}", made.stderr);
    assert_eq!(project.read("results/b/all"), "123");
    assert_eq!(fs::read(path(b"results/a/out/caf\xe9")).unwrap(), b"3");
    project.make("").executed("");
    project.run("bundle -o b.tar.gz").exits(0);
    project.run("verify b.tar.gz").exits(0).says("2 of 2 targets reproduced");

    fs::write(path(b"in/caf\xe9"), "4").unwrap();
    fs::remove_file(path(b"in/caf\xe8")).unwrap();
    project.make("").executed("2 post");
    assert_eq!(project.read("results/b/all"), "14");
    assert!(!path(b"results/a/out/caf\xe8").exists());
}

#[test]
fn a_project_its_store_and_its_tools_may_lie_in_a_latin_1_folder() {
    let project = Project::new(&[]);
    let folder = project.path("").join(OsStr::from_bytes(b"caf\xe9"));
    let run = |line: &str| {
        let mut command = project.command(line);
        command.env("GRAPHRUN_CACHE", folder.join("store")).env("PATH", &folder);
        Outcome::from(command.arg(&folder).output().unwrap()).exits(0)
    };
    run("init --json");
    fs::write(folder.join(MANIFEST), "[step.s]\nrun = ['tool']\noutputs = ['o']\n").unwrap();
    fs::write(folder.join("tool"), "#!/bin/sh\necho made > o\n").unwrap();
    fs::set_permissions(folder.join("tool"), PermissionsExt::from_mode(0o755)).unwrap();
    let made = run("make --json -C").executed("1 post");
    assert!(!made.stderr.contains("warning"), "{}", made.stderr);
}

#[test]
fn a_write_through_an_open_memory_map_is_noticed() {
    // Reading a page before writing it keeps even the first write from showing on tmpfs.
    const SCRIPT: &str = "
import mmap, subprocess, sys, time
with open('x', 'r+b') as file:
    view = mmap.mmap(file.fileno(), 0)
for _ in range(3):
    view[0] += 1
    time.sleep(0.1)
    subprocess.run([sys.argv[1], 'make', '-q'], check=True, stdout=sys.stderr)
    print(open('results/s/y').read(), end='')
";
    let manifest = "[step.s]\nrun = ['cp', 'x', 'y']\ninputs = ['x']\noutputs = ['y']\n";
    for parent in [std::env::temp_dir(), "/dev/shm".into()] {
        let (project, folder) = (Project::new(&[]), tempfile::tempdir_in(parent).unwrap());
        fs::write(folder.path().join(MANIFEST), manifest).unwrap();
        fs::write(folder.path().join("x"), "0").unwrap();
        let mut python = project.program("python3");
        python.current_dir(folder.path()).args(["-c", SCRIPT, BINARY]);
        assert_eq!(Outcome::from(python.output().unwrap()).exits(0).stdout, "123");
    }
}

/// Adds a virtual environment in which `import pkg` gives `V = value`.
fn add_environment(project: &Project, name: &str, value: u8) -> String {
    let mut venv = project.program("python3");
    assert!(venv.args(["-m", "venv", "--without-pip", name]).status().unwrap().success());
    let python = fs::read_dir(project.path(name).join("lib")).unwrap().next().unwrap().unwrap();
    let packages = format!("{name}/lib/{}/site-packages", python.file_name().display());
    project.write(&format!("{packages}/pkg/__init__.py"), format!("V = {value}"));
    packages
}

fn activate(project: &mut Project, name: &str) {
    let folders =
        format!("{}/bin:{}", project.path(name).display(), std::env::var("PATH").unwrap());
    project.env.insert("PATH".into(), folders);
}

#[test]
fn another_virtual_environment_reruns_just_the_steps_that_use_it() {
    let step = |name, run| {
        format!("[step.{name}]\nrun = {run}\ninputs = ['g.py', 'g.sh']\noutputs = ['o']\n")
    };
    let manifest = step("direct", "['python3', 'g.py']")
        + &step("shell", "['sh', '-c', 'python3 g.py']")
        + &step("script", "['sh', 'g.sh']")
        + "[step.other]\nrun = ['sh', '-c', 'date > o']\noutputs = ['o']\n";
    let mut project = Project::new(&[
        (MANIFEST, &manifest),
        ("g.py", "import pkg; open('o', 'w').write(str(pkg.V))"),
        ("g.sh", "${PYTHON:-python3} g.py"),
    ]);
    let answers = |project: &Project| {
        ["direct", "shell", "script"]
            .map(|name| project.read(&format!("results/{name}/o")))
            .concat()
    };
    let packages = add_environment(&project, "one", 1);
    add_environment(&project, "two", 2);
    for (name, executed, expected) in
        [("one", "4 post", "111"), ("two", "3 post", "222"), ("one", "", "111")]
    {
        activate(&mut project, name);
        project.make("").executed(executed);
        assert_eq!(answers(&project), expected);
    }

    // An editable package changes without any installer.
    for value in [3, 45] {
        project.write(&format!("{packages}/pkg/__init__.py"), format!("V = {value}"));
        project.make("").executed("3 post");
        assert_eq!(answers(&project), value.to_string().repeat(3));
    }
}
