//! `graphrun pack`.

use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use graphrun_graph::{Facts, Kind};
use graphrun_kernels::{Device, Language, Pack};
use serde_json::json;

use super::architecture::ArchitectureArg;
use super::build::{has_failed, prebuild};
use super::executor::ExecutorArgs;
use super::output::{answer, say_json};
use super::output_file::{OutputFile, OutputKind};
use super::run_report;
use super::selection::Selection;
use super::subfolder::RelativeArgs;
use crate::frontend::manifest;
use crate::input::paths::results_of;
use crate::input::{Exit, describe, refusal};
use crate::make::{MakeRequest, ReadOnlySession, TargetSummary};
use crate::recipe::{Files, Progress, Target, tell};
use crate::results::{self, Results, counted};
use crate::targets::kernel::EXTERNAL;

/// Makes targets, and writes their built programs to one file for shipping
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  graphrun pack results/gemm --winners -o gemm.pack\n  graphrun make results/gemm --pack gemm.pack\n  graphrun pack --kernel 'saxpy -DUNROLL=4' -o saxpy.pack"
)]
pub struct PackArgs {
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Packs only each problem's winner, and not every variant that was built
    #[arg(long, conflicts_with = "capability")]
    winners: bool,

    /// Builds and packs the program of a kernel in the registry, without making any target or
    /// launching anything; may be repeated
    #[arg(long, value_name = "'NAME [OPTIONS]'", conflicts_with_all = ["winners", "capability"])]
    kernel: Vec<String>,

    #[command(flatten)]
    architecture: ArchitectureArg,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    executor: ExecutorArgs,
}

impl PackArgs {
    pub fn relative_args(&mut self) -> RelativeArgs<'_> {
        self.selection.relative_args().and([&mut self.output])
    }

    pub fn run(&self, json: bool) -> Result<Exit> {
        let request = MakeRequest {
            histories: true,
            thorough: true,
            ..self.selection.request()?.on(self.executor.resolve()?)
        };
        let output = OutputFile::new(&self.output, OutputKind::Pack, &request.choices.pack)?;
        if self.architecture.capability.is_some() {
            return self.pack_for_architecture(&request, &output, json);
        }
        if !self.kernel.is_empty() {
            return self.pack_by_name(&request, &output, json);
        }
        let language_of =
            |target: &Target| Some((target.name.clone(), target.as_kernel()?.workload.language()));
        let kernels = Vec::from_iter(self.selection.named()?.iter().filter_map(language_of));
        let Some(&(_, language)) = kernels.first() else {
            return Err(refusal(
                "only kernel targets have programs, and none is among those asked for",
            ));
        };
        if let Some((other, _)) = kernels.iter().find(|(_, other)| *other != language) {
            return Err(refusal(format!(
                "a pack is for one back end, and {other} is not in {language}; write a pack for each language"
            )));
        }
        let kernels = Vec::from_iter(kernels.into_iter().map(|(name, _)| name));
        let progress = Progress::new(false, None);
        ReadOnlySession::after(kernels.clone(), &request, &progress, |session| {
            progress.finish();
            if session.made.exit() != Exit::Done {
                json.then(|| say_json(&run_report::json(&session.made))).transpose()?;
                return Ok(session.made.exit());
            }
            let cx = session.context("pack");
            let device = cx.pool(language)?.device();
            let mut pack = Pack::new(device);
            for target in
                session.made.targets.iter().filter(|target| kernels.contains(&target.name))
            {
                self.builds(target)?.into_iter().try_for_each(|key| pack.add(cx.store(), key))?;
            }
            self.write(&pack, device, &output, json)
        })
    }

    /// Without a card nothing can be made, so every variant is compiled and packed.
    fn pack_for_architecture(
        &self,
        request: &MakeRequest,
        output: &OutputFile,
        json: bool,
    ) -> Result<Exit> {
        if request.executor.is_remote() {
            return Err(refusal("--arch compiles on this machine, so drop --executor"));
        }
        prebuild(&self.selection, self.architecture, None, |session, variants, _| {
            let cx = session.context("pack");
            let device = cx.pool(Language::Cuda)?.device();
            let mut pack = Pack::new(device);
            variants
                .iter()
                .flat_map(|variant| &variant.builds)
                .try_for_each(|build| pack.add(cx.store(), *build))?;
            if let failed @ 1.. = variants.iter().filter(has_failed).count() {
                tell(format!(
                    "warning: {} did not compile; `graphrun build` shows why",
                    counted(failed, "variant")
                ));
            }
            self.write(&pack, device, output, json)
        })
    }

    fn pack_by_name(&self, request: &MakeRequest, output: &OutputFile, json: bool) -> Result<Exit> {
        if let Some(target) = request.goals.targets.first() {
            return Err(refusal(format!(
                "give either --kernel or targets such as {target}, and not both"
            )));
        }
        let (facts, progress) = (Facts::default(), Progress::new(false, None));
        let folders = manifest::registry(&Files::new(&facts))?;
        let needs = folders.needs().map(|(name, _)| name).collect();
        ReadOnlySession::after(needs, request, &progress, |session| {
            session.require_all()?;
            let cx = session.context("pack");
            let device = cx.pool(Language::OpenCl)?.device();
            let mut pack = Pack::new(device);
            for build in folders.build(&cx, &self.kernel)? {
                pack.add(cx.store(), build)?;
            }
            progress.finish();
            self.write(&pack, device, output, json)
        })
    }

    fn write(&self, pack: &Pack, device: &Device, output: &OutputFile, json: bool) -> Result<Exit> {
        let (bytes, file) = (pack.encode(), self.output.display());
        output.write(|out| Ok(out.write_all(&bytes)?))?;
        let (programs, size) = (counted(pack.count(), "program"), ByteSize(bytes.len() as u64));
        let object = json!({ "ok": true, "programs": pack.count(), "bytes": bytes.len(), "device": device.name });
        answer(json, &object, format!("{file}: {programs} for {}, {size}", device.name))?;
        Ok(Exit::Done)
    }

    /// Returns the keys of the target's builds that belong in the pack.
    fn builds(&self, target: &TargetSummary) -> Result<Vec<graphrun_cache::Digest>> {
        let visits = || target.history.iter().flat_map(|history| &history.visits);
        let runs = visits().filter(|visit| visit.kind == Kind::Run);
        if !self.winners {
            // What nvcc or Triton has built is known only by the runs that have used it.
            let builds = visits()
                .filter(|visit| visit.kind == Kind::Build && !visit.name.contains(EXTERNAL));
            return Ok(builds
                .map(|visit| visit.key)
                .chain(runs.flat_map(|visit| visit.after.clone()))
                .collect());
        }
        let Results { best, .. } = Results::read(&results_of(&target.name).join(results::FILE))?;
        // Variants that share a program have one build node, which is named after any one of them.
        // So a winner is found by its run node, whose name ends with its parameters.
        let names: Vec<_> = best.iter().map(|best| describe(&best.winner.params)).collect();
        let runs = runs.filter(|visit| names.iter().any(|name| visit.name.ends_with(name)));
        Ok(runs.flat_map(|visit| visit.after.clone()).collect())
    }
}
