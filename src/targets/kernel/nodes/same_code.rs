//! Recognises programs that differ in their text but not in their code.
//!
//! A build has two names. The key of its node covers its exact text, which applications and packs
//! also know. Its *identity* covers only its code, and stands for it in the keys of its runs. That is
//! the machine code where the compiler is deterministic, and otherwise the [`CodeKey`].

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Node, Pending};
use graphrun_kernels::worker::{Lease, Worker};
use graphrun_kernels::{
    CodeKey, Compilation, Device, Program, inherited_identity, note_recompiled,
};

use crate::recipe::{Context, SideRecord};

/// What stands for a build in the keys of its runs.
pub fn identity(cx: &Context, build: Digest) -> Digest {
    identity_record(build).get(cx).unwrap_or(build)
}

/// Whether a program with this identity has the code of a bundled one, though its text may differ.
pub fn is_bundled(cx: &Context, program: &Program, identity: Digest) -> Result<bool> {
    let record = SideRecord::new("bundled code 1", identity);
    let is_known = record.get(cx) == Some(true);
    if !is_known && program.source.is_bundled() && !cx.run.policy.dry_run {
        record.set(cx, &true)?;
    }
    Ok(is_known || program.source.is_bundled())
}

/// Gives a build that no [`Build`] has demanded its identity.
pub fn identify_by_machine_code(cx: &Context, node: &Node, code: Option<Digest>) -> Result<()> {
    let record = identity_record(node.digest());
    code.filter(|code| record.get(cx) != Some(*code)).map_or(Ok(()), |code| record.set(cx, &code))
}

fn identity_record(build: Digest) -> SideRecord<Digest> {
    SideRecord::new("identity of a build 1", build)
}

/// A build that has the code of a [`CodeKey`].
fn build_of(code: Digest) -> SideRecord<Digest> {
    SideRecord::new("build of some code 1", code)
}

/// Like a program's [`CodeKey`], but unconfirmed. This is for memories that decide no result.
pub fn rough_key(program: &Program, device: &Device) -> Digest {
    let code = CodeKey::of(program, device, &Default::default()).filter(|_| !program.is_triton());
    code.map_or_else(
        || graphrun_kernels::build_node("", program, device).digest(),
        |code| code.digest,
    )
}

/// A program with its build node.
#[derive(Clone, Copy)]
pub(super) struct Build<'a> {
    pub cx: &'a Context<'a>,
    pub node: &'a Node,
    pub program: &'a Program,
    pub device: &'a Device,
}

impl Build<'_> {
    /// Demands the build node, which calls `compile` unless the store has a build of the same text or
    /// of the same code. In the second case, returns that other build too.
    pub fn demand(
        &self,
        lease: &mut Lease,
        compile: impl FnOnce(&mut Lease) -> Result<Compilation> + Send,
    ) -> Result<(Compilation, Option<Digest>)> {
        let (Self { cx, node, program, device }, build) = (*self, self.node.digest());
        if cx.store().record(build).is_some() {
            return Ok((self.demand_stored(lease, compile)?, None));
        }
        cx.scope.as_job(|| {
            let (code, mut reused) = (self.code_key(Some(lease))?, None);
            // Variants with the same code wait for one build.
            let _claim = code.map(|code| cx.store().claim(build_of(code).digest())).transpose()?;
            if let Some(earlier) = code.and_then(|code| build_of(code).get(cx))
                && let Some(outcome) = Compilation::reused(cx.store(), earlier, (build, program))?
            {
                identity_record(build).set(cx, &identity(cx, earlier))?;
                cx.scope.keep(node, &outcome)?;
                reused = Some(earlier);
            }
            let outcome = cx.demand(node, || {
                let outcome = compile(lease)?;
                let machine_code = outcome.machine_code(cx.store(), program, device);
                self.identify(machine_code.or(code).unwrap_or(build), code).map(|()| outcome)
            })?;
            Ok((outcome, reused))
        })
    }

    /// A stored build has no identity yet if it came from a pack, an application or an earlier release.
    fn demand_stored(
        &self,
        lease: &mut Lease,
        compile: impl FnOnce(&mut Lease) -> Result<Compilation> + Send,
    ) -> Result<Compilation> {
        let (Self { cx, node, program, device }, build) = (*self, self.node.digest());
        if identity_record(build).get(cx).is_none() {
            let Some(identity) = inherited_identity(cx.store(), (build, program), device) else {
                const REASON: &str = "release 0.1.0 may have given it another program's binary";
                anyhow::ensure!(!cx.run.policy.dry_run, Pending);
                let outcome = cx.scope.redo(node, REASON, || compile(lease))?;
                note_recompiled(cx.store(), build)?;
                return self.identify(build, self.code_key(Some(lease))?).map(|()| outcome);
            };
            self.identify(identity, self.code_key(None)?)?;
        }
        cx.demand(node, || compile(lease))
    }

    /// The program's code key, if the compiler has confirmed what that assumes about its macros.
    /// Without a lease, only the compiler's stored answers count.
    fn code_key(&self, mut lease: Option<&mut Lease>) -> Result<Option<Digest>> {
        let Self { cx, program, device, .. } = *self;
        CodeKey::confirmed(cx.store(), program, device, |probe| {
            let ask =
                |worker: &mut Worker| worker.build(Digest::of("macro probe"), probe).map(drop);
            let lease = lease.as_mut().filter(|_| !cx.run.policy.dry_run);
            lease.map(|lease| cx.phase("ask about macros", || lease.compile(ask))).transpose()
        })
    }

    /// Stores the build's identity, and offers the build to other programs with the same code.
    fn identify(&self, identity: Digest, code: Option<Digest>) -> Result<()> {
        identity_record(self.node.digest()).set(self.cx, &identity)?;
        code.map_or(Ok(()), |code| build_of(code).set(self.cx, &self.node.digest()))
    }
}
