//! `make --sanitize`: the kernels of the wanted targets run under Oclgrind, and nothing of theirs
//! is published.

use std::collections::BTreeSet;

use anyhow::Result;
use graphrun_graph::{Facts, Pending};

use super::{Aside, Report, Request, Standing, TargetReport};
use crate::input::choices::Choices;
use crate::input::error::{Exit, refusal};
use crate::input::values::Values;
use crate::make::project::Project;
use crate::recipe::files::Files;
use crate::recipe::progress::Progress;
use crate::targets::kernel::sanitize::Sanitizer;

pub fn sanitize(request: &Request, progress: &Progress) -> Result<Report> {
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
    let wanted = project.wanted(&request.goals.targets)?;
    let kernels: Vec<_> = wanted
        .iter()
        .map(|&index| &project.targets[index])
        .filter_map(|target| Some((target, target.as_kernel()?)))
        .collect();
    if kernels.is_empty() {
        return Err(refusal("--sanitize checks kernel targets, and none is among those asked for"));
    }
    let needs: BTreeSet<_> = kernels
        .iter()
        .flat_map(|(target, _)| &target.needs)
        .map(|(name, _)| name.clone())
        .collect();

    // A kernel that feeds another may fail on the device for the very fault that we are to find.
    let request = Request { keep_going: true, ..request.clone() };
    Aside::after(needs.into_iter().collect(), &request, progress, |aside| {
        let mut reports = Vec::new();
        for (target, kernel) in kernels {
            if !target.needs.iter().all(|(name, _)| aside.has(name)) {
                reports.push(TargetReport::new(&target.name, Standing::Blocked));
                continue;
            }
            let cx = aside.context(&target.name);
            let mut report = TargetReport::new(&target.name, Standing::Clean);
            let failed = |message: String, exit| Standing::Failed { message, exit };
            match Sanitizer::new(&cx, &reload).and_then(|sanitizer| sanitizer.inspect(kernel)) {
                Ok(verdict) => {
                    report.summary = verdict.text(&target.name);
                    report.findings = Some(verdict.json());
                    if let Some(message) = verdict.failure() {
                        report.standing = failed(message, Exit::Failed);
                    }
                }
                Err(error) if error.is::<Pending>() => report.standing = Standing::OutOfDate,
                Err(error) => {
                    progress.note(format!("error: {}: {error:#}", target.name));
                    report.standing = failed(format!("{error:#}"), Exit::of(&error));
                }
            }
            let failed = matches!(report.standing, Standing::Failed { .. });
            report.tally = cx.scope.into_history(true).tally(failed);
            reports.push(report);
        }
        let mut report = aside.made;
        report.targets.extend(reports);
        Ok(report)
    })
}
