//! `graphrun ship`, and applications in C, Python and Rust that call what it writes.

mod any_size;
mod command;
mod cuda;
mod null;
mod published;
mod sequences;
mod tensile;

use crate::support::fixture::{CHECKOUT, Outcome, Project, missing};

const STRICT: &str = "-pedantic -Wall -Wextra -Werror";

/// `examples/shipping` with only its smallest problem.
pub fn small_example() -> Project {
    let project = Project::copy_of("examples/shipping");
    project.edit("graphrun.toml", ", { n = 16384 }, { n = 1048576 }]", "]\naudit = false");
    project
}

impl Project {
    #[track_caller]
    fn shell(&self, line: &str) -> Outcome {
        Outcome::from(self.program("sh").args(["-c", line]).output().unwrap())
    }

    /// Ships a target into the folder `shipped`.
    #[track_caller]
    fn ship(&self, target: &str) -> Outcome {
        self.run(&format!("ship -q {target} -o shipped")).exits(0)
    }

    /// Compiles a program against the shipped headers, as C++ and as C, and runs it.
    #[track_caller]
    fn run_c(&self, program: &str, options: &str) -> Outcome {
        self.write("app.c", program);
        let files = format!("{STRICT} -I shipped app.c");
        self.shell(&format!("clang++ -std=c++11 -fsyntax-only -xc++ -Wno-unused-command-line-argument {files} {options}")).exits(0);
        self.shell(&format!("cc -std=c99 {files} {options} && ./a.out"))
    }

    /// Runs a script with the package, which is given no `graphrun` command.
    #[track_caller]
    pub fn run_python(&self, script: &str) -> Option<Outcome> {
        let python = std::env::var("GRAPHRUN_TEST_PYTHON")
            .ok()
            .or_else(|| missing("GRAPHRUN_TEST_PYTHON is not set; scripts/test sets it"))?;
        let mut command = self.program(&format!("{python}/bin/python"));
        command.env("PYTHONPATH", format!("{CHECKOUT}/python")).env("GRAPHRUN_BINARY", "none");
        Some(Outcome::from(command.args(["-c", script]).output().unwrap()))
    }
}

/// A program whose `main` has a `queue`, and `buffer` and `fetch` for moving arrays.
fn open_cl_program(program: &str) -> String {
    format!("{}\n{program}", include_str!("open_cl.h"))
}
