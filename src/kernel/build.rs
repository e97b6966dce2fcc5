//! The build node: a program's binary, compiled once and then loaded from the store.

use anyhow::{Result, anyhow};
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome};
use graphrun_kernels::worker::{Lease, Worker};
use graphrun_kernels::{Binary, Device, Fault, Program, Signature, Trouble};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::context::Context;

#[derive(Clone, Serialize, Deserialize)]
struct Compiled {
    binary: Digest,
    warnings: String,
    kernels: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Compilation(Result<Compiled, Fault>);

impl Outcome for Compilation {
    fn blobs(&self) -> Vec<Digest> {
        self.0.iter().map(|compiled| compiled.binary).collect()
    }

    fn failed(&self) -> bool {
        self.0.is_err()
    }
}

/// The node that compiles a program. Its digest names the program, as a binary is not deterministic.
pub fn node(name: &str, program: &Program, device: &Device) -> Node {
    let mut key = Key::new(Kind::Build, "build 1");
    for (file, digest) in program.source.files() {
        key = key.content(file, *digest);
    }
    key = key
        .content("the include search", program.source.resolution())
        .text("options", program.options.join(" "));
    for (name, value) in &program.defines {
        key = key.text(format!("define {name}"), value);
    }
    Node::new(
        name,
        device.identity().into_iter().fold(key, |key, (label, value)| key.text(label, value)),
    )
}

/// A program that has compiled.
pub struct Build<'a> {
    cx: &'a Context<'a>,
    node: Node,
    program: &'a Program,
    compiled: Mutex<Compiled>,
}

impl<'a> Build<'a> {
    /// `keep` names what the worker should go on holding if it has to compile.
    pub fn demand(
        cx: &'a Context<'a>,
        lease: &mut Lease,
        node: Node,
        program: &'a Program,
        keep: &[Digest],
    ) -> Result<Result<Self, Fault>> {
        let Compilation(compiled) =
            cx.demand(&node, || compile(cx, lease, node.digest(), program, Some(keep)))?;
        Ok(compiled.map(|compiled| Self { cx, node, program, compiled: Mutex::new(compiled) }))
    }

    pub fn name(&self) -> Digest {
        self.node.digest()
    }

    pub fn warnings(&self) -> String {
        self.compiled.lock().warnings.clone()
    }

    pub fn kernels(&self) -> Vec<Signature> {
        self.compiled.lock().kernels.clone()
    }

    /// Loads the binary as a piece of work of its own, so that a bad one is not held against the variant.
    pub fn prove(&self, lease: &mut Lease) -> Result<()> {
        if lease.attempt(|worker| self.load(worker))? == Ok(true) {
            return Ok(());
        }
        const REASON: &str = "its stored binary is damaged, or the driver refuses it";
        self.cx.warn(format!("compiling {} again: {REASON}", self.node.name()));
        let Compilation(compiled) = self.cx.scope.redo(&self.node, REASON, || {
            compile(self.cx, lease, self.name(), self.program, None)
        })?;
        *self.compiled.lock() = compiled
            .map_err(|fault| anyhow!("a program that compiled before no longer does:\n{fault}"))?;
        Ok(())
    }

    /// Makes sure that a worker holds the program.
    pub fn install(&self, worker: &mut Worker) -> Result<(), Trouble> {
        if !self.load(worker)? {
            worker.build(self.name(), self.program)?;
        }
        Ok(())
    }

    /// Stores the better binary that a driver may have after the first launch.
    pub fn refine(&self, worker: &mut Worker) -> Result<(), Trouble> {
        if let Some(binary) = worker.refine(self.name())? {
            let mut compiled = self.compiled.lock();
            compiled.binary = self.cx.store().put_blob(&binary.to_bytes())?;
            self.cx.scope.keep(&self.node, &Compilation(Ok(compiled.clone())))?;
        }
        Ok(())
    }

    fn load(&self, worker: &mut Worker) -> Result<bool, Trouble> {
        if worker.holds(self.name()) {
            return Ok(true);
        }
        self.cx.phase("load", || {
            let stored = self
                .cx
                .store()
                .blob(self.compiled.lock().binary)
                .and_then(|bytes| Binary::from_bytes(&bytes));
            stored.map_or(Ok(false), |binary| worker.load(self.name(), binary))
        })
    }
}

fn compile(
    cx: &Context,
    lease: &mut Lease,
    name: Digest,
    program: &Program,
    keep: Option<&[Digest]>,
) -> Result<Compilation> {
    let built = lease.attempt(|worker| {
        keep.map(|names| worker.keep_only(names.to_vec())).transpose()?;
        cx.phase("compile", || worker.build(name, program))
    })?;
    Ok(Compilation(match built {
        Ok(built) => Ok(Compiled {
            binary: cx.store().put_blob(&built.binary.to_bytes())?,
            warnings: built.log,
            kernels: built.kernels,
        }),
        Err(fault) => Err(fault),
    }))
}
