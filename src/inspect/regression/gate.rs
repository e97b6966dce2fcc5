//! Gathers the two sides of a comparison, and has their winners timed in turns where that is possible.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::compare::{CompareRules, ResultsComparison, TargetNote, compare};
use super::revision::{Made, make_at};
use crate::input::paths::{RESULTS, results_of};
use crate::make::{Goals, MakeRequest, make};
use crate::recipe::{Progress, Rivals};
use crate::results::provenance::Provenance;
use crate::results::{self, Results};

/// Compares two sets of results. Each path is a `results/` folder, a project, one target's folder or
/// a `results.json`. This enters the project that the new results are from, and looks for their
/// device unless `device` selects one.
pub fn compare_folders(
    [old, new]: [&Path; 2],
    device: Option<String>,
    rules: &CompareRules,
) -> Result<ResultsComparison> {
    let (mut olds, mut news) = (load(old)?, load(new)?);
    ensure!(!olds.is_empty(), "{} holds no {} of a kernel target", old.display(), results::FILE);
    // If both paths name one target, the two are compared even if their names differ.
    if [old, new].into_iter().all(is_one_target) {
        olds[0].target.clone_from(&news[0].target);
    } else if is_one_target(old) {
        news.retain(|results| results.target == olds[0].target);
    } else if is_one_target(new) {
        olds.retain(|results| results.target == news[0].target);
    }
    let rivals = Arc::new(Rivals::new(&olds, rules.threshold, rules.seconds));
    // Any refusal comes before the launches.
    compare(&olds, &news, &rivals, rules)?;
    if rules.seconds > 0.0 {
        project_of(new).map(std::env::set_current_dir).transpose()?;
        for request in requests_that_made(
            news.iter().filter(|new| olds.iter().any(|old| old.target == new.target)),
            device,
        ) {
            // Without the project or its device there is no duel, and the comparison says so.
            let _ = make(
                &MakeRequest { rivals: Some(Arc::clone(&rivals)), ..request },
                &Progress::new(true, None),
                None,
            );
        }
    }
    compare(&olds, &news, &rivals, rules)
}

/// Compares the project as it is with a git revision of it, and publishes nothing.
pub fn compare_with_revision(
    revision: &str,
    request: MakeRequest,
    rules: &CompareRules,
    progress: &Progress,
) -> Result<ResultsComparison> {
    progress.note(format!("making {revision}"));
    let Made { results: olds, failures } = make_at(revision, &request)?;
    progress.note("making the project as it is");
    let request =
        MakeRequest { publishes_nothing: true, thorough: true, keep_going: true, ..request };
    let made = make(&request, progress, None)?.targets;
    let news = Vec::from_iter(made.iter().filter_map(|target| target.results.as_deref().cloned()));
    let failed = Vec::from_iter(made.iter().filter(|target| !target.status.is_published()));
    ensure!(
        !(news.is_empty() && olds.is_empty() && failed.is_empty()),
        "no target has times to compare"
    );
    // The duels have a run of their own, in which no compiler competes with them.
    let rivals = Arc::new(Rivals::new(&olds, rules.threshold, rules.seconds));
    if !news.is_empty() && rules.seconds > 0.0 {
        let goals = Goals {
            targets: news.iter().map(|new| new.target.clone()).collect(),
            ..request.goals.clone()
        };
        make(
            &MakeRequest { goals, rivals: Some(Arc::clone(&rivals)), ..request },
            &Progress::new(true, None),
            None,
        )?;
    }
    let mut comparison =
        compare(&olds, &news, &rivals, &CompareRules { allow_missing: true, ..*rules })?;
    for (target, error) in failures {
        let cause = error.lines().next().unwrap_or_default();
        comparison.notes.push(TargetNote {
            target,
            text: format!("it was not compared, since it fails at {revision}: {cause}"),
        });
    }
    for target in failed {
        comparison.note_failure(TargetNote {
            target: target.name.clone(),
            text: format!("it {}", target.status.in_words()),
        });
    }
    Ok(comparison)
}

fn is_one_target(path: &Path) -> bool {
    path.is_file() || path.join(results::FILE).is_file()
}

fn load(path: &Path) -> Result<Vec<Results>> {
    let inner = path.join(RESULTS);
    match is_one_target(path) {
        true if path.is_file() => Ok(vec![Results::read(path)?]),
        true => Ok(vec![Results::read(&path.join(results::FILE))?]),
        false if inner.is_dir() && !is_one_target(&inner) => Results::all_in(&inner),
        false => Results::all_in(path),
    }
}

/// The project that has published the results at a path, unless they are a copy.
fn project_of(path: &Path) -> Option<PathBuf> {
    let path = path.canonicalize().ok()?;
    let is_project = |folder: &&Path| {
        folder.join(RESULTS).is_dir() && (*folder == path || path.starts_with(folder.join(RESULTS)))
    };
    path.ancestors().take(4).find(is_project).map(PathBuf::from)
}

/// Dry runs that find these targets' winners in the store again, one for each way in which they were made.
fn requests_that_made<'a>(
    targets: impl Iterator<Item = &'a Results>,
    selector: Option<String>,
) -> impl Iterator<Item = MakeRequest> {
    let mut requests = BTreeMap::new();
    for Results { target, device, .. } in targets {
        let Ok(provenance) = Provenance::read(&results_of(target)) else { continue };
        let mut request =
            MakeRequest { thorough: true, ..MakeRequest::to_find_again(&provenance, device) };
        request.choices.device = selector.clone().or(request.choices.device);
        let way = (provenance.manifest, format!("{:?}", request.choices));
        requests.entry(way).or_insert(request).goals.targets.push(target.clone());
    }
    requests.into_values()
}
