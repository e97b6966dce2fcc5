//! Compiles a CUDA program with nvcc. That is a traced action, since it reads the host's headers.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Error, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind};
use graphrun_kernels::{Compilation, Compiled, Device, NvccRun, Program};

use super::external::CompileLimit;
use crate::action::{Action, Tree};
use crate::input::name_to_text;
use crate::recipe::Context;

pub const HOW_TO_INSTALL: &str =
    "put it on the PATH, set CUDA_HOME, or run: pip install nvidia-cuda-nvcc nvidia-cuda-cccl";

pub fn find(cx: &Context) -> Result<Option<PathBuf>> {
    let path = cx.files.search_path(&Default::default())?;
    for name in NvccRun::candidates().map(name_to_text).chain(["nvcc".into()]) {
        if let Some(found) = cx.files.find_program(&path, &name)? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Returns the digest of the action's node, and its outcome.
pub fn build(
    cx: &Context,
    nvcc: PathBuf,
    (name, limit): (&str, CompileLimit),
    program: &Program,
    device: &Device,
) -> Result<(Digest, Compilation)> {
    let NvccRun { files, folders, arguments } =
        NvccRun::new(program, device).map_err(Error::msg)?;
    let mut tree = Tree::default();
    tree.folders.extend(folders.iter().map(|folder| folder.trim_end_matches('/').to_owned()));
    files.into_iter().for_each(|(path, bytes)| tree.add_bytes(path, bytes, false));
    let words = [name_to_text(nvcc)].into_iter().chain(arguments).collect();
    let mut action =
        Action::new(&cx.files, Key::new(Kind::Build, "nvcc 1"), words, Default::default(), tree)?;
    for variable in NvccRun::VARIABLES {
        action.inherit_variable(&cx.files, variable)?;
    }
    action.name = name.into();
    (action.counts_unread_files, action.limit) = (true, Some(limit.seconds));
    action.demand(cx, |runs| {
        let ending = runs.run().context("nvcc did not run")?;
        if ending.timed_out {
            return limit.passed();
        }
        let read = |name: &str| anyhow::Ok(fs::read(runs.path(name)?)?);
        let [cubin, ptx] = NvccRun::OUTPUTS.map(read);
        let outputs = cubin.ok().zip(ptx.ok()).filter(|_| ending.status.success()).map(Into::into);
        Ok(Compilation(match NvccRun::read(program, ending.log, outputs) {
            Ok(built) => Ok(Compiled::new(cx.store(), program, built)?),
            Err(fault) => Err(fault),
        }))
    })
}
