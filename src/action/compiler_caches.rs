//! Keeps the kernels that a program compiles while it runs, for its samples and its later runs.
//!
//! A driver that finds a kernel in its cache may not read the kernel's headers again. So a stored
//! cache is used only while the trace that filled it holds, and that trace counts as the new run's.

use std::path::PathBuf;

use anyhow::Result;
use graphrun_cache::{Digest, Scratch};
use graphrun_graph::{Key, Kind, Named, Node, Outcome, recall, remember};
use serde::{Deserialize, Serialize};

use super::definition::Action;
use super::outputs::store_files;
use super::trace::Trace;
use super::tree::{Changes, Tree};
use crate::input::name_to_text;
use crate::recipe::Context;

/// The variables that place a compiler's cache. The user's own caches could hide what is read.
const VARIABLES: [&str; 9] = [
    "AMD_COMGR_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "MESA_SHADER_CACHE_DIR",
    "NEO_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "POCL_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
];
/// How many states of one command's files have a cache.
const MOST_KEPT: usize = 16;

/// The caches of one command, newest first, each with the trace that filled it.
#[derive(Default, Serialize, Deserialize)]
struct Kept(Vec<(Trace, Changes)>);

impl Outcome for Kept {
    fn blobs(&self) -> Vec<Digest> {
        let blobs = |(trace, files): &(Trace, Changes)| [files.blobs(), vec![trace.outside]];
        self.0.iter().flat_map(blobs).flatten().collect()
    }
}

pub struct CompilerCaches {
    folder: PathBuf,
    _scratch: Scratch,
    node: Node,
    /// The stored caches that were not restored.
    others: Kept,
    /// The trace of the cache that was restored.
    pub inherited: Option<Trace>,
}

impl CompilerCaches {
    pub fn restore(cx: &Context, action: &Action) -> Result<Self> {
        let key = Key::new(Kind::Build, "compiler caches 1").text("command", action.command_line());
        let node = Node::new("", key.text("folder", &action.folder));
        let mut others: Kept =
            recall(cx.store(), node.digest()).map_or_else(Kept::default, |Named(all)| all);
        let holds =
            |trace: &Trace| trace.compare(cx, action).is_ok_and(|today| today.changes.is_empty());
        let position = others.0.iter().position(|(trace, _)| holds(trace));
        let (inherited, files) = position.map(|position| others.0.remove(position)).unzip();
        let (scratch, mut tree) = (cx.store().named_scratch(None)?, Tree::default());
        let folder = scratch.path().canonicalize()?;
        tree.apply(&files.unwrap_or_default());
        tree.write(cx, &name_to_text(&folder))?;
        Ok(Self { folder, _scratch: scratch, node, others, inherited })
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        VARIABLES.into_iter().map(|name| (name, self.folder.join(name)))
    }

    pub fn keep(mut self, cx: &Context, trace: &Trace) -> Result<()> {
        let written = store_files(cx, &self.folder, "", &mut |_| {})?;
        if written.is_empty() || trace.gap.is_some() {
            return Ok(());
        }
        self.others.0.insert(0, (trace.clone(), Changes { written, ..Changes::default() }));
        self.others.0.truncate(MOST_KEPT);
        remember(cx.store(), &self.node, &Named(self.others))
    }
}
