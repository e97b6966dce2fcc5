//! The build node: a program's binary, compiled once and then loaded from the store.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, anyhow};
use graphrun_cache::Digest;
use graphrun_graph::Node;
pub use graphrun_kernels::build_node as node;
use graphrun_kernels::worker::{Lease, Worker};
use graphrun_kernels::{
    Binary, Compilation, Compiled, DeclaredTypes, Device, DeviceError, Fault, Packs, Program,
    Signature, declared_types,
};
use parking_lot::Mutex;

use super::compilers::Wanted;
use super::same_code;
use crate::recipe::{Context, SideRecord};

/// Opens the packs in `paths` and those on the command line. Only the first call for a language
/// opens anything, because all targets of a run have the same packs.
pub fn open_packs(cx: &Context, paths: &[PathBuf], device: &Device) {
    cx.run.packs[device.language as usize].get_or_init(|| {
        // A pack saves time but changes no result, so the target does not record it as an input.
        let (files, paths) = (cx.files.with_new_record(), cx.run.choices.pack.iter().chain(paths));
        let (packs, warnings) =
            Packs::open(paths.map(PathBuf::as_path), |path| files.read(path), device);
        warnings.into_iter().for_each(|warning| cx.run.progress.warn(warning));
        packs
    });
}

/// A program that has compiled.
pub struct BuiltProgram<'a> {
    cx: &'a Context<'a>,
    node: Node,
    identity: Digest,
    /// Whether the code is that of a bundled program.
    pub is_bundled: bool,
    program: &'a Program,
    compiled: Mutex<Compiled>,
}

impl<'a> BuiltProgram<'a> {
    /// Takes the program from the store or a pack, or else compiles it. A worker that has to
    /// compile drops all that it holds except the data in `keep`.
    pub fn demand(
        cx: &'a Context<'a>,
        device: &Device,
        lease: &mut Lease,
        name: &str,
        program: &'a Program,
        keep: &[Digest],
    ) -> Result<Result<Self, Fault>> {
        let own = node(name, program, device).digest();
        let compile = |lease: &mut Lease| compile(cx, lease, own, program, Some(keep));
        let (node, Compilation(compiled), reused) =
            Wanted { cx, name, program, device }.build(lease, compile)?;
        let build = node.digest();
        let time = reused.and_then(|earlier| compile_time(earlier).get(cx));
        time.map(|time| compile_time(build).set(cx, &time)).transpose()?;
        let identity = same_code::identity(cx, build);
        let is_harmless =
            |earlier| earlier != build && same_code::identity(cx, earlier) == identity;
        if cx.scope.earlier_key(&node).is_some_and(is_harmless) {
            cx.scope.note_harmless_change(&node);
        }
        let is_bundled = same_code::is_bundled(cx, program, identity)?;
        Ok(compiled.map(|compiled| Self {
            cx,
            node,
            identity,
            is_bundled,
            program,
            compiled: Mutex::new(compiled),
        }))
    }

    pub fn name(&self) -> Digest {
        self.node.digest()
    }

    /// What stands for the program in the keys of its runs.
    pub fn identity(&self) -> Digest {
        self.identity
    }

    pub fn binary(&self) -> Option<Binary> {
        self.compiled.lock().load(self.cx.store())
    }

    pub fn warnings(&self) -> String {
        self.compiled.lock().warnings.clone()
    }

    pub fn kernels(&self) -> Vec<Signature> {
        self.compiled.lock().kernels.clone()
    }

    /// What the program's own types, such as typedefs and structs, stand for. The compiler is asked
    /// about those that the store does not know.
    pub fn types(&self, device: &Device, lease: &mut Lease) -> Result<DeclaredTypes> {
        let Self { cx, program, .. } = self;
        declared_types(cx.store(), (self.name(), program), &self.kernels(), device, |names| {
            if cx.run.policy.dry_run {
                return Ok(None);
            }
            let ask = |worker: &mut Worker| worker.describe_types(program, names);
            Ok(cx.phase("ask about types", || lease.attempt(ask))?.ok())
        })
    }

    /// Loads the stored binary into a worker, and compiles again if the driver refuses it. This is
    /// a separate step from the launch, so that a damaged binary is not blamed on the variant.
    pub fn ensure_loads(&self, lease: &mut Lease) -> Result<()> {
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
    pub fn install(&self, worker: &mut Worker) -> Result<(), DeviceError> {
        if !self.load(worker)? {
            worker.build(self.name(), self.program)?;
        }
        Ok(())
    }

    /// Stores the better binary that a driver may have after the first launch.
    pub fn refine(&self, worker: &mut Worker) -> Result<(), DeviceError> {
        if let Some(binary) = worker.refine(self.name())? {
            let mut compiled = self.compiled.lock();
            compiled.binary = self.cx.store().put_blob(&binary.to_bytes())?;
            self.cx.scope.keep(&self.node, &Compilation(Ok(compiled.clone())))?;
        }
        Ok(())
    }

    fn load(&self, worker: &mut Worker) -> Result<bool, DeviceError> {
        if worker.holds(self.name()) {
            return Ok(true);
        }
        self.cx.phase("load", || {
            self.binary().map_or(Ok(false), |binary| worker.load(self.name(), binary))
        })
    }
}

/// How long a program took to compile when it was built. The store does not know that for a program
/// that came from a pack or from an earlier release.
pub fn compile_ms(cx: &Context, program: &Program, device: &Device) -> Option<f64> {
    compile_time(node("", program, device).digest()).get(cx)
}

/// The compile time has a record of its own, because applications share the build's record.
fn compile_time(build: Digest) -> SideRecord<f64> {
    SideRecord::new("compile time 1", build)
}

fn compile(
    cx: &Context,
    lease: &mut Lease,
    name: Digest,
    program: &Program,
    keep: Option<&[Digest]>,
) -> Result<Compilation> {
    let mut compile_ms = 0.0_f64;
    let built = lease.compile(|worker| {
        keep.map(|names| worker.keep_only(names.to_vec())).transpose()?;
        let start = Instant::now();
        let built = cx.phase("compile", || worker.build(name, program));
        compile_ms = start.elapsed().as_micros() as f64 / 1e3;
        built
    })?;
    compile_time(name).set(cx, &compile_ms)?;
    Ok(Compilation(match built {
        Ok(built) => Ok(Compiled::new(cx.store(), program, built)?),
        Err(fault) => Err(fault),
    }))
}
