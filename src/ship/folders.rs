//! Reads the folders that `graphrun ship` is given. Results are examined on their device, and what
//! another machine has shipped is taken as it is.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use graphrun_graph::Facts;
use graphrun_kernels::Dispatcher;

use super::assembly;
use super::case_summary::CaseSummary;
use crate::frontend::manifest::project_root;
use crate::input::paths::{RESULTS, results_of};
use crate::input::refusal;
use crate::make::{Goals, MakeRequest, Project, ReadOnlySession, RunSummary};
use crate::recipe::{Context, Files, Progress};
use crate::results::provenance::{self, Provenance};
use crate::results::{self, Results};
use crate::targets::kernel::Examiner;

/// What one folder adds to the dispatcher.
pub struct Part {
    pub dispatcher: Dispatcher,
    pub summaries: Vec<CaseSummary>,
}

/// The inner error is a run of `make` that has failed. `request` says only where and how widely to work.
pub fn read(
    folder: &Path,
    request: &MakeRequest,
    progress: &Progress,
) -> Result<Result<Part, RunSummary>> {
    match &Dispatcher::files_at(folder)[..] {
        [] => {}
        [file] => {
            return Ok(Ok(Part { dispatcher: Dispatcher::read(file)?, summaries: Vec::new() }));
        }
        [file, ..] => {
            let (folder, file) = (folder.display(), file.display());
            return Err(refusal(format!("{folder} holds several targets; name one, as in {file}")));
        }
    }
    let (here, whole) = (env::current_dir()?, std::path::absolute(folder)?);
    let mut request = request.clone();
    let recorded =
        folder.join(provenance::FILE).is_file().then(|| Provenance::read(folder)).transpose()?;
    let (project, copy) = match &recorded {
        Some(Provenance { target, manifest, choices, .. }) => {
            request.goals = Goals {
                file: Some(manifest.into()),
                targets: vec![target.clone()],
                inside: Vec::new(),
            };
            request.choices = choices.without_recording();
            let project = whole
                .ancestors()
                .nth(2)
                .filter(|project| project.join(results_of(target)) == whole);
            match project.filter(|project| project.join(manifest).is_file()) {
                Some(project) => (project.into(), None),
                None => {
                    let root = project_root(&here)?;
                    let project = if root.join(manifest).is_file() { root } else { here.clone() };
                    ensure!(
                        project.join(manifest).is_file(),
                        "{} was made from {manifest}, which is not here; work in the project's folder, or name that with -C",
                        folder.display()
                    );
                    (project, Some(whole))
                }
            }
        }
        None => {
            request.goals = Goals::parse(&[folder.to_string_lossy().into()])?;
            let is_named = request
                .goals
                .file
                .as_deref()
                .map_or(request.goals.targets.len() == 1, Path::is_file);
            ensure!(
                is_named,
                "{} holds no target's results; name a folder such as {RESULTS}/NAME",
                folder.display()
            );
            (if request.goals.file.is_some() { here.clone() } else { project_root(&here)? }, None)
        }
    };
    env::set_current_dir(&project)?;
    let part = examine(&request, recorded.as_ref(), copy, progress);
    env::set_current_dir(here)?;
    part
}

/// Brings the project's own results up to date, and examines them. A `copy` is examined as it is.
fn examine(
    request: &MakeRequest,
    recorded: Option<&Provenance>,
    copy: Option<PathBuf>,
    progress: &Progress,
) -> Result<Result<Part, RunSummary>> {
    let project =
        Project::load(&Files::new(&Facts::default()), &request.goals.origin()?, &request.choices)?;
    let wanted = project.graph.wanted(&request.goals.targets)?;
    let named = request.goals.targets.first().and_then(|name| project.graph.position(name));
    let position = named.or(wanted.first().copied().filter(|_| wanted.len() == 1));
    let target =
        &project.targets[position.ok_or_else(|| refusal("name one target, as in results/NAME"))?];
    let kernel = target.as_kernel().ok_or_else(|| {
        refusal(format!(
            "results/{} is a {}, and `ship` takes a kernel target",
            target.name,
            target.recipe.kind()
        ))
    })?;
    let (language, mut on_its_device) = (kernel.workload.language(), request.clone());
    if let Some(device) = recorded.and_then(|provenance| provenance.device.as_ref()) {
        on_its_device.choices.device = Some(device.name.clone());
        let found = ReadOnlySession::after(Vec::new(), &on_its_device, progress, |session| {
            Ok(session.context(&target.name).pool(language)?.device().name == device.name)
        });
        if !found.unwrap_or(false) {
            return Err(refusal(format!(
                "the results are for {}, which this machine lacks, and their variants must be tried there. Run \
                 `graphrun ship` on that machine and name its folder here, or make the target again on this one",
                device.name
            )));
        }
    }
    let (first, request) = match copy {
        Some(_) => (target.needs.iter().map(|(name, _)| name.clone()).collect(), &on_its_device),
        None => (vec![target.name.clone()], request),
    };
    ReadOnlySession::after(first, request, progress, |session| {
        if session.require_all().is_err() {
            return Ok(Err(session.made));
        }
        let (cx, folder) =
            (session.context(&target.name), copy.clone().unwrap_or(results_of(&target.name)));
        let (provenance, results) =
            (Provenance::read(&folder)?, Results::read(&folder.join(results::FILE))?);
        copy.map(|copy| refuse_stale(&cx, &copy, &provenance)).transpose()?;
        let examiner = Examiner::new(&cx, kernel)?;
        let (device, summaries) = assembly::device(&examiner, &results, &provenance.programs)
            .with_context(|| format!("cannot ship {}", target.name))?;
        let dispatcher = Dispatcher {
            format: Dispatcher::FORMAT,
            name: target.name.clone(),
            language,
            devices: vec![device],
        };
        Ok(Ok(Part { dispatcher, summaries }))
    })
}

fn refuse_stale(cx: &Context, copy: &Path, provenance: &Provenance) -> Result<()> {
    for (path, digest) in &provenance.inputs {
        let now = cx.files.content(Path::new(path)).ok().flatten();
        ensure!(
            now.is_none_or(|content| content.digest == *digest),
            "{path} has changed since {} was made; make the target again, and copy its results again",
            copy.display()
        );
    }
    Ok(())
}
