//! Compiles a Triton function with the user's own Triton, in traced actions. The CUDA back end then
//! launches the machine code like any other.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Plain};
use graphrun_kernels::{
    Compilation, Compiled, Device, Fault, Program, Status, python_variables, triton,
};

use super::external::CompileLimit;
use crate::action::{Action, Origin, REQUEST, Tree};
use crate::input::refusal;
use crate::recipe::Context;

const PYTHON: &str = "python3";
const KERNEL: &str = ".kernel.py";
/// The status with which `compile.py` blames the installation.
const UNUSABLE: i32 = 3;

/// Python files without comments, and their data files, by their paths.
type Modules = BTreeMap<String, Vec<u8>>;

/// Returns the digest of the action's node, and its outcome.
pub fn build(
    cx: &Context,
    (name, limit): (&str, CompileLimit),
    program: &Program,
    device: &Device,
) -> Result<(Digest, Compilation)> {
    let has_python =
        cx.files.find_program(&cx.files.search_path(&Default::default())?, PYTHON)?.is_some();
    ensure!(
        has_python,
        refusal("a Triton kernel needs `python3` on the PATH, with Triton installed")
    );
    let (run, mut modules) = match extract(cx, program)? {
        (run, Err(log)) => return Ok((run, Compilation(Err(Fault::new(Status::Compile, log))))),
        (run, Ok(modules)) => (run, modules),
    };
    let mut tree = Tree::default();
    let variables = python_variables(modules.values().map(Vec::as_slice));
    let kernel = Path::new(&program.source.python_folder()).join(KERNEL).display().to_string();
    tree.add_bytes(kernel.clone(), modules.remove(KERNEL).unwrap_or_default(), false);
    tree.add_bytes(REQUEST.into(), triton::request(program, device).into(), false);
    let mut action = python(
        cx,
        Key::new(Kind::Build, "triton 2"),
        include_bytes!("compile.py"),
        &[&kernel],
        tree,
    )?;
    for name in &variables {
        action.inherit_variable(&cx.files, name)?;
    }
    // A module counts only through the trace, so one that the function does not need can change.
    for (path, text) in modules {
        action.tree.add_bytes(path, text, false);
    }
    (action.name, action.after, action.limit) = (name.into(), vec![run], Some(limit.seconds));
    action.demand(cx, |runs| {
        let (ending, outputs) = runs.run_resident(["kernel.cubin", "kernel.ptx", "launch.json"])?;
        if ending.timed_out {
            return limit.passed();
        }
        ensure!(
            ending.status.code() != Some(UNUSABLE),
            refusal(format!("{}: {}", program.source.files()[0].0, ending.log))
        );
        if !ending.status.success() {
            return Ok(Compilation(Err(Fault::new(Status::Compile, ending.log))));
        }
        let [cubin, ptx, launch] = outputs.map(|file| file.context("Triton has left no output"));
        Ok(Compilation(Ok(Compiled::new(
            cx.store(),
            program,
            triton::built(program, &ending.log, [cubin?, ptx?, launch?])?,
        )?)))
    })
}

/// The program's function with all that it uses, and its modules, or why there is no such function.
fn extract(cx: &Context, program: &Program) -> Result<(Digest, Result<Modules, String>)> {
    let (mut tree, (path, entry)) =
        (Tree::default(), (&program.source.files()[0].0, &program.entries[0]));
    tree.add_bytes("needs.py".into(), include_bytes!("needs.py").into(), false);
    tree.add_bytes(".source.py".into(), program.source.python_text().into(), false);
    for (path, text) in program.source.python_files() {
        tree.add_bytes(format!(".modules/{path}"), text.into(), false);
    }
    let mut action = python(
        cx,
        Key::new(Kind::Post, "triton function 2"),
        include_bytes!("extract.py"),
        &[path, entry],
        tree,
    )?;
    action.name = format!("the function {entry}");
    let (run, Plain(text)) = action.demand(cx, |runs| {
        let ending = runs.run().context("Python did not run")?;
        Ok(Plain(if ending.status.success() {
            let paths = program.source.python_files().map(|(path, _)| path).chain([KERNEL]);
            let read =
                |path: &str| Ok((path.into(), fs::read(runs.path(&format!(".bare/{path}"))?)?));
            Ok(paths.map(read).collect::<Result<Modules>>()?)
        } else {
            Err(ending.log)
        }))
    })?;
    Ok((run, text))
}

/// The action that runs one of graphrun's own scripts. The files that graphrun has made are in its key.
fn python(
    cx: &Context,
    key: Key,
    script: &[u8],
    arguments: &[&str],
    mut tree: Tree,
) -> Result<Action> {
    tree.add_bytes(".run.py".into(), script.into(), false);
    let own = tree.files.iter().filter(|(_, file)| matches!(file.origin, Origin::Bytes(_)));
    let key = own.fold(key, |key, (path, file)| key.content(path.clone(), file.content.digest));
    let words = [PYTHON, ".run.py"].iter().chain(arguments).map(|word| word.to_string()).collect();
    Action::new(&cx.files, key, words, Default::default(), tree)
}
