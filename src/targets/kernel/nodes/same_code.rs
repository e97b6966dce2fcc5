//! Recognises programs that differ in their text but not in their code.
//!
//! A build is stored under the program's exact text, which applications and packs also know. Two
//! more records make an edit cheap. One leads from a [`CodeKey`] to a build that has that code. The
//! other gives each build an identity, which stands for it in the keys of its runs.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::Node;
use graphrun_kernels::worker::{Lease, Worker};
use graphrun_kernels::{CodeKey, Compilation, Device, Program};

use crate::recipe::context::Context;
use crate::recipe::side_record::SideRecord;

/// What stands for a build in the keys of its runs. A build that came from a pack, an application
/// or an earlier release stands for itself.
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

fn identity_record(build: Digest) -> SideRecord<Digest> {
    SideRecord::new("identity of a build 1", build)
}

fn build_of(code: &CodeKey) -> SideRecord<Digest> {
    SideRecord::new("build of some code 1", code.digest)
}

/// Like a program's [`CodeKey`], but unconfirmed. This is for memories that decide no result.
pub fn rough_key(program: &Program, device: &Device) -> Digest {
    let code = CodeKey::of(program, device, &Default::default());
    code.map_or_else(
        || graphrun_kernels::build_node("", program, device).digest(),
        |code| code.digest,
    )
}

/// A program that the store has no build of.
#[derive(Clone, Copy)]
pub(super) struct NewProgram<'a> {
    pub cx: &'a Context<'a>,
    pub node: &'a Node,
    pub program: &'a Program,
    pub device: &'a Device,
}

impl NewProgram<'_> {
    /// Demands the build node, which calls `compile` unless another build has the same code. Returns
    /// that other build too.
    pub fn demand(
        &self,
        lease: &mut Lease,
        compile: impl FnOnce(&mut Lease) -> Result<Compilation> + Send,
    ) -> Result<(Compilation, Option<Digest>)> {
        let Self { cx, node, program, device } = *self;
        let guess = || CodeKey::of(program, device, &Default::default());
        let code = guess();
        // Variants with the same code wait for one build.
        let _claim =
            code.as_ref().map(|code| cx.store().claim(build_of(code).digest())).transpose()?;
        let mut reused = None;
        // Confirming may take a compilation, so a first build does not wait for it.
        if let Some(code) = code.filter(|code| build_of(code).get(cx).is_some())
            && let Some(earlier) =
                self.confirm(lease, code)?.and_then(|code| build_of(&code).get(cx))
            && let Some(outcome) =
                Compilation::reused(cx.store(), earlier, (node.digest(), program))?
        {
            identity_record(node.digest()).set(cx, &identity(cx, earlier))?;
            cx.scope.keep(node, &outcome)?;
            reused = Some(earlier);
        }
        let outcome = cx.demand(node, || {
            let outcome = compile(lease)?;
            self.register(lease, guess(), &outcome)?;
            Ok(outcome)
        })?;
        Ok((outcome, reused))
    }

    fn register(
        &self,
        lease: &mut Lease,
        guess: Option<CodeKey>,
        outcome: &Compilation,
    ) -> Result<()> {
        let (Self { cx, program, device, .. }, build) = (*self, self.node.digest());
        let guessed = guess.as_ref().map(build_of);
        let code = guess.map(|code| self.confirm(lease, code)).transpose()?.flatten();
        let machine_code =
            outcome.0.as_ref().ok().filter(|_| device.compute_capability > 0).and_then(
                |compiled| {
                    let digest = compiled.load(cx.store())?.code_digest(program, device)?;
                    Some(Digest::of_value(&(digest, &compiled.kernels)))
                },
            );
        let identity = machine_code.or(code.as_ref().map(|code| code.digest)).unwrap_or(build);
        identity_record(build).set(cx, &identity)?;
        let Some(confirmed) = code.as_ref().map(build_of) else { return Ok(()) };
        // A guess that has proved wrong only makes a later program look further. A program for which
        // the same guess is right finds no build under it.
        let wrong_guess = guessed
            .filter(|guessed| guessed.digest() != confirmed.digest() && guessed.get(cx).is_none());
        wrong_guess.map(|guessed| guessed.set(cx, &Digest::of(""))).transpose()?;
        confirmed.set(cx, &build)
    }

    fn confirm(&self, lease: &mut Lease, code: CodeKey) -> Result<Option<CodeKey>> {
        let Self { cx, program, device, .. } = *self;
        code.confirmed(cx.store(), program, device, |probe| {
            let ask =
                |worker: &mut Worker| worker.build(Digest::of("macro probe"), probe).map(drop);
            let answer = (!cx.run.policy.dry_run)
                .then(|| cx.phase("ask about macros", || lease.attempt(ask)));
            answer.transpose()
        })
    }
}
