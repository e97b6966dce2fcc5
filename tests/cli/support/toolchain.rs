//! A project whose commands use a compiler, a header, a library and a package that it never names.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

/// The things outside the project. Each holds one digit of the answer.
pub const PARTS: [&str; 4] =
    ["bin/compile", "include/number.h", "lib/libnumber.so", "py/number.py"];

pub struct Toolchain(TempDir);

impl Toolchain {
    /// Every part starts with the digit 1.
    pub fn new() -> Self {
        let toolchain = Self(tempfile::tempdir().unwrap());
        PARTS.iter().for_each(|part| toolchain.install(part, 1));
        toolchain
    }

    pub fn path(&self, part: &str) -> PathBuf {
        self.0.path().join(part)
    }

    pub fn install(&self, part: &str, digit: u8) {
        let (path, top) = (self.path(part), self.0.path().display());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text = match part {
            "bin/compile" => format!(
                "#!/bin/sh\nexec cc -DTOOL={digit} -I{top}/include \"$@\" -L{top}/lib -Wl,-rpath,{top}/lib\n"
            ),
            "include/number.h" => format!("#define HEADER {digit}\n"),
            "lib/libnumber.so" => format!("int library(void) {{ return {digit}; }}\n"),
            _ => format!("PACKAGE = {digit}\n"),
        };
        // A child process writes the file, since one that this process has open cannot be started.
        let write = match part.ends_with(".so") {
            true => "echo \"$1\" | cc -shared -fPIC -x c - -o \"$0\"",
            false => "echo \"$1\" > \"$0\"",
        };
        assert!(
            Command::new("sh").args(["-c", write]).arg(&path).arg(text).status().unwrap().success()
        );
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The program `digits` prints the first three digits, and the step `answer` adds the fourth.
    pub fn project(&self) -> Project {
        let manifest = format!(
            r#"
[program.digits]
inputs = ["src"]
build = ["make", "-C", "src"]
run = ["sh", "-c", "src/digits > digits.txt"]
outputs = ["digits.txt"]
timing.repeats = 1

[step.answer]
run = ["python3", "-c", "import number; print(open('results/digits/digits.txt').read(), number.PACKAGE, sep='', end='', file=open('answer.txt', 'w'))"]
inputs = ["results/digits/digits.txt"]
outputs = ["answer.txt"]
env.PYTHONPATH = {:?}
"#,
            self.path("py")
        );
        let source = "#include <number.h>\n#include <stdio.h>\nint library(void);\n\
            int main(void) { printf(\"%d%d%d\", TOOL, HEADER, library()); }\n";
        let mut project = Project::new(&[
            (MANIFEST, &manifest),
            ("src/Makefile", "digits: digits.c\n\tcompile -g digits.c -o digits -lnumber\n"),
            ("src/digits.c", source),
        ]);
        self.equip(&mut project);
        project
    }

    /// Puts the compiler on a project's `PATH`.
    pub fn equip(&self, project: &mut Project) {
        let folders = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        project.env.insert("PATH".into(), folders);
    }
}
