//! Compiles a CUDA program with nvcc. That is a traced action, since it reads the host's headers.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use graphrun_graph::{Key, Kind, Node};
use graphrun_kernels::{Compilation, Compiled, Device, NvccRun, Program, build_node};

use crate::action::{Action, Tree};
use crate::input::name_to_text;
use crate::recipe::Context;

/// What the names of these actions start with. Their outcomes are stored again as builds.
pub const NAME: &str = "nvcc for ";
pub const HOW_TO_INSTALL: &str =
    "put it on the PATH, set CUDA_HOME, or run: pip install nvidia-cuda-nvcc";
const MOST_SECONDS: f64 = 600.0;

pub fn find(cx: &Context) -> Result<Option<PathBuf>> {
    let path = cx.files.search_path(&Default::default())?;
    for name in NvccRun::candidates().map(name_to_text).chain(["nvcc".into()]) {
        if let Some(found) = cx.files.find_program(&path, &name)? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Returns the outcome, and the build node under which the store has it.
pub fn build(
    cx: &Context,
    nvcc: PathBuf,
    name: &str,
    program: &Program,
    device: &Device,
) -> Result<(Node, Compilation)> {
    let plain = build_node(name, program, device);
    let NvccRun { files, folders, arguments } = match NvccRun::new(program, device) {
        Ok(run) => run,
        Err(fault) => return Ok((plain, Compilation(Err(fault)))),
    };
    let mut tree = Tree::default();
    tree.folders.extend(folders.iter().map(|folder| folder.trim_end_matches('/').to_owned()));
    files.into_iter().for_each(|(path, bytes)| tree.add_bytes(path, bytes, false));
    let words = [name_to_text(nvcc)].into_iter().chain(arguments).collect();
    let mut action =
        Action::new(&cx.files, Key::new(Kind::Build, "nvcc 1"), words, Default::default(), tree)?;
    action.name = format!("{NAME}{name}");
    (action.counts_unread_files, action.limit) = (true, Some(MOST_SECONDS));
    let (run, outcome) = action.demand(cx, |runs| {
        let ending = runs.run().context("nvcc did not run")?;
        let read = |name: &str| anyhow::Ok(fs::read(runs.path(name)?)?);
        let [cubin, ptx] = NvccRun::OUTPUTS.map(read);
        let outputs = cubin.ok().zip(ptx.ok()).filter(|_| ending.status.success()).map(Into::into);
        Ok(Compilation(match NvccRun::read(program, ending.log, outputs) {
            Ok(built) => Ok(Compiled::new(cx.store(), program, built)?),
            Err(fault) => Err(fault),
        }))
    })?;
    let node = Node::new(
        name,
        Key::new(Kind::Build, "build by nvcc 1")
            .content("the program", plain.digest())
            .content("the run", run),
    );
    if cx.store().record(node.digest()).is_none() {
        cx.scope.keep(&node, &outcome)?;
    }
    Ok((node, outcome))
}
