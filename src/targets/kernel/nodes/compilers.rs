//! Chooses a program's compiler: the device's own, nvcc or Triton.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Withdrawn, recall};
use graphrun_kernels::worker::Lease;
use graphrun_kernels::{
    Compilation, Compiled, Device, Language, NvccRun, Program, USE_NVCC, build_node,
};

use super::external::CompileLimit;
use super::same_code::{self, Build};
use super::{nvcc, triton};
use crate::input::refusal;
use crate::recipe::{Context, SideRecord};

/// Goes before the compiler in the name of its action. Such an outcome is stored again as a build.
pub const EXTERNAL: &str = " by ";

/// A program that is to be compiled, under its name in messages.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub cx: &'a Context<'a>,
    pub name: &'a str,
    pub program: &'a Program,
    pub device: &'a Device,
}

impl Wanted<'_> {
    /// Returns the build's node and its outcome, and the build with the same code that this came from, if
    /// any. `compile` calls the device's own compiler.
    pub fn build(
        &self,
        lease: &mut Lease,
        compile: impl FnOnce(&mut Lease) -> Result<Compilation> + Send,
    ) -> Result<(Node, Compilation, Option<Digest>)> {
        let Self { cx, name, program, device } = *self;
        let own = build_node(name, program, device);
        let packs = cx.run.packs[device.language as usize].get();
        if let Some(built) = packs.and_then(|packs| packs.find_external(program)) {
            let compiled = Compiled::new(cx.store(), program, built.clone())?;
            return self.keep(&own, (compiled.binary, Compilation(Ok(compiled))));
        }
        let by = |compiler| format!("{name}{EXTERNAL}{compiler}");

        if program.is_triton() {
            return self.keep(
                &own,
                triton::build(cx, (&by("Triton"), CompileLimit::of(lease)), program, device)?,
            );
        }
        packs.map(|packs| packs.unpack(cx.store(), &own, program)).transpose()?;
        let for_any_card = device.architecture().map(|any| build_node("", program, &any).digest());
        if let Some(build) = for_any_card.filter(|_| cx.store().record(own.digest()).is_none())
            && let Some(outcome) = recall::<Compilation>(cx.store(), build)
        {
            cx.scope.keep(&own, &outcome)?;
        }
        // What NVRTC refuses on one card, it refuses on all of that architecture.
        let needs_nvcc = SideRecord::new("needs nvcc 1", for_any_card.unwrap_or(own.digest()));
        let is_for_nvcc = program.language == Language::Cuda
            && (program.options.iter().any(|word| word == USE_NVCC)
                || (needs_nvcc.get(cx) == Some(true) && nvcc::find(cx)?.is_some()));
        if !is_for_nvcc {
            if let Some((outcome, reused)) = self.by_own_compiler(&own, lease, compile)? {
                return Ok((own, outcome, reused));
            }
            needs_nvcc.set(cx, &true)?;
        }
        let found = nvcc::find(cx)?
            .ok_or_else(|| refusal(format!("nvcc is not found; {}", nvcc::HOW_TO_INSTALL)))?;
        self.keep(
            &own,
            nvcc::build(cx, found, (&by("nvcc"), CompileLimit::of(lease)), program, device)?,
        )
    }

    /// Returns `None` if the compiler refuses something that the machine's nvcc takes.
    fn by_own_compiler(
        &self,
        node: &Node,
        lease: &mut Lease,
        compile: impl FnOnce(&mut Lease) -> Result<Compilation> + Send,
    ) -> Result<Option<(Compilation, Option<Digest>)>> {
        let Self { cx, program, device, .. } = *self;
        let wants_nvcc = |Compilation(outcome): &Compilation| {
            outcome.as_ref().is_err_and(|fault| NvccRun::could_mend(program, fault))
        };
        let unless_for_nvcc = |lease: &mut Lease| match compile(lease)? {
            outcome if wants_nvcc(&outcome) && nvcc::find(cx)?.is_some() => Err(Withdrawn.into()),
            outcome => Ok(outcome),
        };
        match (Build { cx, node, program, device }).demand(lease, unless_for_nvcc) {
            Ok((mut outcome, reused)) if wants_nvcc(&outcome) => {
                let hint = format!(
                    "\nhost code, the host's headers, CUB and nvcc's options need nvcc's toolkit: {}",
                    nvcc::HOW_TO_INSTALL
                );
                outcome.0.as_mut().err().into_iter().for_each(|fault| fault.log += &hint);
                Ok(nvcc::find(cx)?.is_none().then_some((outcome, reused)))
            }
            Err(error) if error.is::<Withdrawn>() => Ok(None),
            other => other.map(Some),
        }
    }

    /// Stores the outcome of a compiler's action as a build, whose identity is its machine code.
    fn keep(
        &self,
        own: &Node,
        (run, outcome): (Digest, Compilation),
    ) -> Result<(Node, Compilation, Option<Digest>)> {
        let Self { cx, name, program, device } = *self;
        let node = Node::new(
            name,
            Key::new(Kind::Build, "build by an action 1")
                .content("the program", own.digest())
                .content("the run", run),
        );
        // The action may have run for another text of the same code, and a pack goes by the text.
        let outcome = outcome.for_program(program);
        if cx.store().record(node.digest()).is_none() {
            cx.scope.keep(&node, &outcome)?;
        }
        same_code::identify_by_machine_code(
            cx,
            &node,
            outcome.machine_code(cx.store(), program, device),
        )?;
        Ok((node, outcome, None))
    }
}
