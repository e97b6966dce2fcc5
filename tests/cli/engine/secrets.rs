//! No value from the environment is stored or printed, and a secret reaches no command.

use crate::support::fixture::{Project, files_under};

const MANIFEST: &str = "
[kernel.k]
source = 'k.cl'
global = [1]
args = [{ name = 'y', type = 'i32', shape = [1], access = 'out' }]
[program.p]
run = ['sh', '-c', '! env | grep secret-value']
timing.repeats = 1
";

fn project() -> Project {
    let kernel = "kernel void k(global int *y) { y[0] = 1; }";
    let mut project = Project::new(&[("graphrun.toml", MANIFEST), ("k.cl", kernel)]);
    project.env.insert("GRAPHRUN_SHARED_CACHE".into(), "../team-cache".into());
    project
}

fn set(project: &mut Project, names: &str, value: &str) {
    project.env.extend(names.split(' ').map(|name| (name.into(), value.into())));
}

#[test]
fn no_value_reaches_a_file_or_a_message() {
    let mut project = project();
    for round in 1..=2 {
        let secrets = "NEO4J_PASSWORD NVIDIA_API_KEY POCL_LICENSE_TOKEN";
        set(&mut project, secrets, &format!("secret-value-{round}"));
        set(&mut project, "GPU_QUEUE", &format!("amqp://me:secret-value-{round}@host"));
        set(&mut project, "POCL_LATER_SETTING", &format!("private-value-{round}"));
        if round == 2 {
            project.run("explain").exits(0).says("POCL_LATER_SETTING");
        }
        for line in ["explain", "make", "devices --json", "pack k -o k.pack", "report", "bundle"] {
            let outcome = project.run(line).exits(0);
            let printed = outcome.stdout + &outcome.stderr;
            assert!(!printed.contains("-value-"), "{line}: {printed}");
        }
    }
    for (name, bytes) in files_under(project.root.path()) {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("secret-value-") && !text.contains("private-value-"), "{name}");
    }
}

#[test]
fn secrets_and_harmless_variables_repeat_nothing() {
    let mut project = project();
    project.make("");
    let names = "NVIDIA_API_KEY POCL_AUTH_TOKEN NVIDIA_VISIBLE_DEVICES NVIDIA_REQUIRE_CUDA CUDA_HOME \
                 CUDA_VERSION CUDA_CACHE_PATH AMD_LOG_LEVEL NEO4J_URI";
    set(&mut project, names, "0");
    project.make("").executed("");
    set(&mut project, "CUDA_VISIBLE_DEVICES", "1");
    project.make("k").executed("");
    assert!(project.make("p").ran("run") > 0);
    project.write("../toolkit/include/cuda.h", "#define CUDA_VERSION 13000");
    set(&mut project, "CUDA_HOME", "../toolkit");
    assert!(project.make("p").ran("run") > 0);
}

#[test]
fn a_url_in_a_command_shows_its_credentials_to_that_command_alone() {
    let manifest = "
        [step.good]
        run = ['sh', '-c', 'echo $0 $MIRROR | wc -c > o', 'https://me:hush@a.invalid/']
        env.MIRROR = 'https://a.invalid/?token=hush'
        outputs = ['o']
        [step.bad]
        run = ['false', 'https://me:hush@a.invalid/']
        outputs = ['o']
        [program.bad_too]
        run = ['false', 'https://me:hush@a.invalid/']";
    let project = Project::new(&[("graphrun.toml", manifest)]);
    for (password, length) in [("hush", "57"), ("hush2", "59")] {
        project.write("graphrun.toml", manifest.replace("hush", password));
        for (line, status) in [("explain", 0), ("make -k --junit junit.xml", 1), ("report", 0)] {
            let outcome = project.run(line).exits(status);
            let printed = outcome.stdout + &outcome.stderr;
            assert!(!printed.contains("hush"), "{line}: {printed}");
        }
        assert_eq!(project.read("results/good/o").trim(), length);
    }
    for (name, bytes) in files_under(project.root.path()) {
        let is_manifest = name.ends_with("graphrun.toml");
        assert_eq!(String::from_utf8_lossy(&bytes).contains("hush"), is_manifest, "{name}");
    }
}
