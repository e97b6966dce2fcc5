//! A temporary project with a store of its own, and assertions about the commands that run in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use npyz::WriterBuilder;
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_graphrun");
pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// A path in the corpus of other projects' files, if `GRAPHRUN_CORPUS` names a corpus.
pub fn corpus(part: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("GRAPHRUN_CORPUS").map(|corpus| Path::new(&corpus).join(part));
    folder.or_else(|| missing("GRAPHRUN_CORPUS is not set"))
}

/// Reports a missing corpus, server or browser. The test fails under `.ci/run`, which provides all
/// of them, and is reported as not run anywhere else.
#[track_caller]
pub fn missing<T>(reason: &str) -> Option<T> {
    assert!(std::env::var_os("GRAPHRUN_TEST_ALL").is_none(), "this test cannot run: {reason}");
    not_run(reason)
}

/// Says that the current test did not run, and returns `None`. The line goes straight to standard
/// error, since the test harness hides what a passing test prints.
pub fn not_run<T>(reason: &str) -> Option<T> {
    use std::io::Write;
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    writeln!(std::io::stderr(), "NOT RUN: {test}: {reason}").ok().and(None)
}

pub struct Project {
    /// The temporary folder, with the subfolders `project`, `store` and `tmp`.
    pub root: TempDir,
    /// The environment variables that every command gets.
    pub env: BTreeMap<String, String>,
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self { root: tempfile::tempdir().unwrap(), env: BTreeMap::new() };
        for folder in ["project", "tmp"] {
            fs::create_dir(project.root.path().join(folder)).unwrap();
        }
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    /// A copy of a folder, without its results. A relative path starts at the checkout.
    pub fn copy_of(folder: impl AsRef<Path>) -> Self {
        let project = Self::new(&[]);
        for (name, bytes) in files_under(&Path::new(CHECKOUT).join(folder)) {
            if !name.starts_with("results/") && !name.starts_with(".graphrun/") {
                project.write(&name, bytes);
            }
        }
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("project").join(name)
    }

    /// Makes the project a git repository, with all its files in one commit on `main`.
    pub fn commit_all(&self) {
        for line in [
            "init -q -b main",
            "add .",
            "-c user.name=test -c user.email=test@example.com commit -q -m base",
        ] {
            assert!(self.program("git").args(line.split(' ')).status().unwrap().success());
        }
    }

    pub fn store(&self) -> PathBuf {
        self.root.path().join("store")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Replaces `from` by `to` in a file. The test fails if the file does not contain `from`.
    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no {from:?}");
        self.write(name, text.replace(from, to));
    }

    /// Replaces `other` by `one` if the file has it, and otherwise `one` by `other`.
    #[track_caller]
    pub fn swap(&self, (name, one, other): (&str, &str, &str)) {
        match self.read(name).contains(other) {
            true => self.edit(name, other, one),
            false => self.edit(name, one, other),
        }
    }

    pub fn write_array<T: npyz::AutoSerialize>(
        &self,
        name: &str,
        shape: &[u64],
        values: impl IntoIterator<Item = T>,
    ) {
        let mut file = Vec::new();
        let mut writer = npyz::WriteOptions::new()
            .default_dtype()
            .shape(shape)
            .writer(&mut file)
            .begin_nd()
            .unwrap();
        writer.extend(values).unwrap();
        writer.finish().unwrap();
        self.write(name, file);
    }

    #[track_caller]
    pub fn array<T: npyz::Deserialize>(&self, name: &str) -> Vec<T> {
        npyz::NpyFile::new(&fs::read(self.path(name)).unwrap()[..]).unwrap().into_vec().unwrap()
    }

    /// A graphrun command. `line` holds its arguments, which are split as a shell would split them.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(shlex::split(line).unwrap());
        command
    }

    /// A command for any program, which runs in the project's folder with graphrun's variables.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.path(""));
        // The device's lock is under TMPDIR, so tests do not wait for each other's timings.
        command.env("GRAPHRUN_CACHE", self.store()).env("TMPDIR", self.root.path().join("tmp"));
        command.env("GRAPHRUN_DEVICE", "cpu").env_remove("GRAPHRUN_SHARED_CACHE").envs(&self.env);
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        Outcome::from(self.command(line).output().unwrap())
    }

    /// Runs `make --json` with these arguments, and asserts that it succeeds.
    #[track_caller]
    pub fn make(&self, arguments: &str) -> Outcome {
        self.run(&format!("make --json {arguments}")).exits(0)
    }

    /// The status of each trial of a target.
    #[track_caller]
    pub fn statuses(&self, target: &str) -> Vec<String> {
        let results = self.json(&format!("results/{target}/results.json"));
        results["trials"]
            .as_array()
            .unwrap()
            .iter()
            .map(|trial| trial["status"].as_str().unwrap().into())
            .collect()
    }
}

/// Every file under a folder, by its relative path.
pub fn files_under(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let paths =
        walkdir::WalkDir::new(folder).into_iter().flatten().map(|entry| entry.path().to_owned());
    let named = |path: PathBuf| {
        (
            path.strip_prefix(folder).unwrap().to_string_lossy().into_owned(),
            fs::read(&path).unwrap(),
        )
    };
    paths.filter(|path| path.is_file()).map(named).collect()
}

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Outcome {
    #[track_caller]
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let outcome = Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        };
        assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
        outcome
    }
}

/// A summary with each of its long lines joined again, and with single spaces.
pub fn unwrapped(summary: &str) -> String {
    regex::Regex::new(r"\n {4,}| +").unwrap().replace_all(summary, " ").into()
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard output or standard error contains the text, wherever the summary has
    /// broken its lines.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let is_broken = || {
            [&self.stdout, &self.stderr].iter().any(|all| unwrapped(all).contains(&unwrapped(text)))
        };
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text) || is_broken(),
            "no {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// How many nodes of a kind ran.
    #[track_caller]
    pub fn ran(&self, kind: &str) -> u64 {
        self.json()["nodes"][kind]["ran"].as_u64().unwrap()
    }

    /// Asserts how many nodes ran, as in "1 build, 2 run". No node of another kind may have run.
    #[track_caller]
    pub fn executed(self, expected: &str) -> Self {
        let kinds = ["fetch", "build", "run", "validate", "post"]
            .into_iter()
            .filter(|kind| self.ran(kind) > 0);
        let counts: Vec<_> = kinds.map(|kind| format!("{} {kind}", self.ran(kind))).collect();
        assert_eq!(counts.join(", "), expected, "\n{}", self.stderr);
        self
    }
}
