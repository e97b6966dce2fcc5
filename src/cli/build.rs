//! `graphrun build`.

use anyhow::Result;
use graphrun_graph::Tally;
use graphrun_kernels::Status;
use serde_json::json;

use super::architecture::ArchitectureArg;
use super::output::answer;
use super::run_report;
use super::selection::Selection;
use crate::input::{Exit, describe, refusal};
use crate::make::{MakeRequest, ReadOnlySession};
use crate::recipe::{Progress, Target};
use crate::results::{LOG_LINES, at_most, breakdown, excerpt, table};
use crate::targets::kernel::BuiltVariant;

const MOST_ROWS: usize = 40;
const MOST_FAILURES: usize = 3;

/// Compiles the variants of kernel targets into the store, and launches none of them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  graphrun build\n  graphrun build results/blur --arch sm_90a")]
pub struct BuildArgs {
    /// Runs at most this many compilers at once [default: the number of cores]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,

    #[command(flatten)]
    architecture: ArchitectureArg,

    #[command(flatten)]
    pub selection: Selection,
}

/// Compiles the selected kernels, and then gives `take` their variants and the counts of nodes.
pub fn prebuild<T>(
    selection: &Selection,
    ArchitectureArg { capability }: ArchitectureArg,
    jobs: Option<u16>,
    take: impl FnOnce(&ReadOnlySession, Vec<BuiltVariant>, Tally) -> Result<T>,
) -> Result<T> {
    let (mut request, targets) =
        (MakeRequest { architecture: capability, ..selection.request()? }, selection.named()?);
    request.jobs = jobs.map_or(request.jobs, usize::from);
    // A project may have kernels in both languages, and only CUDA's have an architecture.
    let is_wanted = |target: &&Target| {
        let is_cuda = target
            .as_kernel()
            .map(|kernel| kernel.workload.language() == graphrun_kernels::Language::Cuda);
        is_cuda.is_some_and(|is_cuda| is_cuda || capability.is_none())
    };
    let kernels = Vec::from_iter(targets.iter().filter(is_wanted));
    if kernels.is_empty() {
        let kind = if capability.is_some() { "CUDA kernel" } else { "kernel" };
        return Err(refusal(format!("no {kind} is among the targets; `graphrun list` shows them")));
    }
    let needs =
        kernels.iter().flat_map(|target| &target.needs).map(|(name, _)| name.clone()).collect();
    let progress = Progress::new(false, None);
    ReadOnlySession::after(needs, &request, &progress, |session| {
        session.require_all()?;
        let (mut variants, mut tally) = (Vec::new(), session.made.tally());
        for (name, kernel) in
            kernels.iter().filter_map(|target| Some((&target.name, target.as_kernel()?)))
        {
            let cx = session.context(name);
            variants.extend(kernel.prebuild(&cx)?);
            tally += cx.scope.into_history(true).tally(false);
        }
        progress.finish();
        take(&session, variants, tally)
    })
}

pub fn has_failed(variant: &&BuiltVariant) -> bool {
    !matches!(variant.status, Status::Ok | Status::Skipped)
}

impl BuildArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        prebuild(&self.selection, self.architecture, self.jobs, |_, variants, tally| {
            let name = |variant: &BuiltVariant| {
                format!(
                    "{} {} {}",
                    variant.target,
                    describe(&variant.problem),
                    describe(&variant.params)
                )
            };
            let row = |variant: &BuiltVariant| {
                let resources =
                    variant.resources.iter().map(|(name, figure)| format!("{figure} {name}"));
                [name(variant), variant.status.to_string()].into_iter().chain(resources).collect()
            };
            let mut lines =
                vec![table("", &Vec::from_iter(variants.iter().take(MOST_ROWS).map(row)))];
            lines.extend(
                (variants.len() > MOST_ROWS)
                    .then(|| format!("and {} more; --json has all", variants.len() - MOST_ROWS)),
            );
            let failures = variants.iter().filter(has_failed).map(|variant| {
                format!("{}:\n{}", name(variant), excerpt("  ", &variant.log, LOG_LINES))
            });
            lines.extend(at_most(MOST_FAILURES, failures, |more| {
                format!("and {more} more that fail")
            }));
            lines.push(breakdown(
                "variant",
                variants.iter().map(|variant| variant.status),
                |status| status,
            ));
            let ok = !variants.iter().any(|variant| has_failed(&variant));
            answer(
                json,
                &json!({ "ok": ok, "nodes": run_report::node_counts(&tally), "variants": variants }),
                lines.join("\n"),
            )?;
            Ok(if ok { Exit::Done } else { Exit::Failed })
        })
    }
}
