//! `make --sanitize`, which runs the wanted kernel targets under a checking tool and publishes nothing for
//! them.

use std::collections::BTreeSet;

use anyhow::Result;
use graphrun_graph::{Facts, Pending};

use super::project::Project;
use super::request::MakeRequest;
use super::session::ReadOnlySession;
use super::summary::{RunSummary, TargetStatus, TargetSummary};
use crate::input::{Choices, Exit, Values, refusal};
use crate::recipe::{Files, Progress};
use crate::targets::kernel::Sanitizer;

pub fn sanitize(request: &MakeRequest, progress: &Progress) -> Result<RunSummary> {
    let (origin, facts) = (request.goals.origin()?, Facts::default());
    let load = |values: &Values| {
        let mut choices = Choices { unchecked: true, ..request.choices.clone() };
        for (name, value) in values {
            choices.set.push(name.clone(), serde_json::to_string(value)?);
        }
        Project::load(&Files::new(&facts), &origin, &choices)
    };
    let reload = |values: &Values| load(values).map(|project| project.targets);
    let project = load(&Values::new())?;
    let wanted = project.graph.wanted(&request.goals.targets)?;
    let targets = wanted.iter().map(|&index| &project.targets[index]);
    let kernels = Vec::from_iter(targets.filter_map(|target| Some((target, target.as_kernel()?))));
    if kernels.is_empty() {
        return Err(refusal("--sanitize checks kernel targets, and none is among those asked for"));
    }
    let needs = kernels.iter().flat_map(|(target, _)| &target.needs);
    let needs = BTreeSet::from_iter(needs.map(|(name, _)| name.clone()));

    // A kernel that another one needs may fail on the device because of the very fault that the
    // user is looking for, so a failure must not stop the run.
    let request = MakeRequest { keep_going: true, ..request.clone() };
    ReadOnlySession::after(needs.into_iter().collect(), &request, progress, |session| {
        let mut summaries = Vec::new();
        for (target, kernel) in kernels {
            if !target.needs.iter().all(|(name, _)| session.has(name)) {
                summaries.push(TargetSummary::new(&target.name, TargetStatus::Blocked));
                continue;
            }
            let cx = session.context(&target.name);
            let mut summary = TargetSummary::new(&target.name, TargetStatus::Clean);
            let failed = |message: String, exit| TargetStatus::Failed { message, exit };
            match Sanitizer::new(&cx, kernel.workload.language(), &reload)
                .and_then(|sanitizer| sanitizer.inspect(kernel))
            {
                Ok(found) => {
                    summary.summary = found.text(&target.name);
                    summary.findings = Some(found.json().into());
                    if let Some(message) = found.failure() {
                        summary.status = failed(message, Exit::Failed);
                    }
                }
                Err(error) if error.is::<Pending>() => summary.status = TargetStatus::OutOfDate,
                Err(error) => {
                    progress.note(format!("error: {}: {error:#}", target.name));
                    summary.status = failed(format!("{error:#}"), Exit::of(&error));
                }
            }
            let failed = matches!(summary.status, TargetStatus::Failed { .. });
            summary.tally = cx.scope.into_history(true).tally(failed);
            summaries.push(summary);
        }
        let mut summary = session.made;
        summary.targets.extend(summaries);
        Ok(summary)
    })
}
