//! What the compiler saw, made and said for one variant.

use std::io::Write;
use std::process::Command;

use anyhow::{Context as _, Result, bail, ensure};
use graphrun_kernels::worker::Pool;
use graphrun_kernels::{Binary, Device, HeaderSearch};

use super::model::{KernelTarget, Problem};
use super::nodes::build::BuiltProgram;
use crate::input::{Values, describe, encoding, refusal};
use crate::recipe::Context;
use crate::results::Trial;
use crate::results::provenance::RecordedWinner;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Source,
    Assembly,
    Log,
}

impl KernelTarget {
    /// Returns a variant's name, and the view of each of its programs. The variant is the first
    /// problem's winner, as far as `--set` leaves its parameters open.
    pub fn show(
        &self,
        cx: &Context,
        winners: &[RecordedWinner],
        view: View,
    ) -> Result<(String, Vec<Vec<u8>>)> {
        let pool = cx.pool(self.workload.language())?;
        let problem = self.workload.problems(cx, pool.device())?.each.next();
        let problem = problem.ok_or_else(|| refusal("the target has no problem"))??;
        // Without a card there can be no winner, so the first variant that `--set` leaves will do.
        let is_first = winners.is_empty()
            && cx.run.devices.architecture.is_some()
            && !problem.space.is_empty();
        let point = if is_first { 0 } else { chosen_point(&problem, winners)? };
        show_variant(cx, pool, (&problem, point), view)
    }

    /// Calls `take` with the position of each of these trials, and a function that gives its views.
    pub fn show_trials(
        &self,
        cx: &Context,
        trials: &[&Trial],
        mut take: impl FnMut(usize, &dyn Fn(View) -> Result<Vec<Vec<u8>>>),
    ) -> Result<()> {
        let pool = cx.pool(self.workload.language())?;
        for problem in self.workload.problems(cx, pool.device())?.each {
            let problem = problem?;
            let own = trials.iter().enumerate().filter(|(_, trial)| {
                trial.sweep == problem.sweep && trial.problem == problem.values
            });
            for (at, point) in
                own.filter_map(|(at, trial)| Some((at, problem.point(&trial.params)?)))
            {
                take(at, &|view| Ok(show_variant(cx, pool, (&problem, point), view)?.1));
            }
        }
        Ok(())
    }
}

fn show_variant(
    cx: &Context,
    pool: &Pool,
    (problem, point): (&Problem, u64),
    view: View,
) -> Result<(String, Vec<Vec<u8>>)> {
    let (device, headers) = (pool.device(), HeaderSearch::new(pool.device()));
    let variant = problem.variants.complete(problem.params(point), &headers, &cx.files)?;
    let name = problem.full_name(&problem.variants.name(&variant.params));
    let work = variant.work.map_err(|reason| refusal(format!("{name} is skipped: {reason}")))?;
    let mut texts = Vec::new();
    for program in &work.programs {
        if view == View::Source {
            texts.push([program.define_lines().into(), program.standalone_text(device)].concat());
            continue;
        }
        texts.push(
            match BuiltProgram::demand(cx, device, &mut pool.lease(), &name, program, &[])? {
                Ok(built) if view == View::Assembly => {
                    let binary = built.binary();
                    assembly(
                        &binary.context("the binary has vanished from the store; run again")?,
                        device,
                    )?
                }
                Ok(built) => {
                    let report = built.binary().map(|binary| binary.assembler_report(device));
                    built.warnings() + &report.unwrap_or_default()
                }
                Err(fault) if view == View::Log => fault.log,
                Err(fault) => bail!("{name} does not compile:\n{fault}"),
            }
            .into(),
        );
    }
    Ok((name, texts))
}

fn chosen_point(problem: &Problem, winners: &[RecordedWinner]) -> Result<u64> {
    if problem.space.len() == 1 {
        return Ok(0);
    }
    let of_problem = winners.iter().find(|winner| winner.is_for(&problem.sweep, &problem.values));
    let winner = of_problem.or(winners.first()).ok_or_else(|| {
        refusal(
            "there is no winner yet; make the target, or give every parameter a value with --set",
        )
    })?;
    let winner = winner.point.as_ref().unwrap_or(&winner.params);
    let params = Values::from_iter(problem.space.params().iter().filter_map(|param| {
        let value =
            winner.get(&param.name).filter(|_| param.values.len() > 1).or(param.values.first())?;
        Some((param.name.clone(), value.clone()))
    }));
    problem.point(&params).ok_or_else(|| {
        refusal(format!(
            "{} is not among the variants; give more of the parameters with --set",
            describe(&params)
        ))
    })
}

/// NVIDIA's PTX, or else the disassembled machine code.
fn assembly(binary: &Binary, device: &Device) -> Result<String> {
    if let Some(ptx) = binary.ptx(device) {
        return Ok(ptx);
    }
    let objects = binary.object_files();
    ensure!(
        !objects.is_empty(),
        "{} keeps no machine code in this binary; make the target first, since some drivers compile at the launch",
        device.platform
    );
    let mut text = String::new();
    for object in objects {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(object)?;
        let output = Command::new("objdump")
            .args(["-d", "--no-show-raw-insn", "-j", ".text"])
            .arg(file.path())
            .output();
        let output = output.context("cannot run objdump, which comes with binutils")?;
        text.extend(
            encoding::decode(&output.stdout).split_once("section .text:").map(|(_, code)| code),
        );
    }
    ensure!(!text.is_empty(), "objdump cannot read the machine code of {}", device.name);
    Ok(text)
}
