//! Checks published results against their provenance, and against a rerun that uses no cache.

use anyhow::Result;

use super::index::{BundleIndex, is_bundle};
use super::outcome::{FileDifference, TargetFindings, Verification, VerifiedTarget, VerifyStatus};
use super::rerun::Rerun;
use crate::input::paths::results_of;
use crate::input::{Exit, refusal};
use crate::inspect::published::{altered_files, own_provenance, published_targets};
use crate::make::MakeRequest;
use crate::recipe::Progress;

/// Verifies the project in the current folder, without writing anything there.
pub fn verify(request: &MakeRequest, progress: &Progress) -> Result<Verification> {
    let mut verification = Verification::default();
    let bundled = is_bundle();
    let secrets = if bundled { BundleIndex::secrets()? } else { Vec::new() };
    let mut rerun = Rerun::new(request, bundled, progress)?;
    let names = match &request.goals.targets[..] {
        [] => published_targets()?,
        names => names.to_vec(),
    };
    if let Some(name) = names.iter().find(|name| !results_of(name).is_dir()) {
        return Err(refusal(format!("there is no results/{name} to verify; make it first")));
    }
    for name in names {
        let mut findings = TargetFindings::default();
        let outcome = own_provenance(&name).and_then(|provenance| {
            findings.differences.extend(
                provenance.iter().flat_map(|provenance| altered_files(provenance, bundled)),
            );
            // A file that was left out on purpose must not count as a changed input.
            findings.differences.retain(|file, _| !secrets.contains(file));
            rerun.target(&name, provenance.as_ref(), &mut findings)
        });
        let TargetFindings { mut differences, mut notes } = findings;
        differences.retain(|file, _| !secrets.contains(file));
        if !secrets.is_empty() && (outcome.is_err() || !differences.is_empty()) {
            let files = secrets.join(", ");
            notes.push(format!("it may need credentials that the bundle leaves out, from {files}"));
        }
        let (status, exit) = match outcome {
            Err(error) => {
                notes.push(format!("{error:#}"));
                (VerifyStatus::Failed, Exit::of(&error))
            }
            Ok(_) if !differences.is_empty() => (VerifyStatus::Differs, Exit::Failed),
            Ok(status) => (status, Exit::Done),
        };
        verification.exit = verification.exit.max(exit);
        let difference = |(file, cause)| FileDifference { file, target: Some(name.clone()), cause };
        verification.differences.extend(differences.into_iter().map(difference));
        verification.targets.push(VerifiedTarget { name, status, notes });
    }
    if bundled {
        verification.add_from_index(BundleIndex::altered_files());
    }
    // If a file differs, that is the likely cause of any failed rerun, so the status says "differs"
    // rather than "refused".
    if !verification.differences.is_empty() {
        verification.exit = Exit::Failed;
    } else if verification.targets.iter().all(|target| target.status == VerifyStatus::NotRerun)
        && !bundled
    {
        return Err(refusal(
            "there is nothing under results/ that can be rerun; run `graphrun make` first",
        ));
    }
    verification.ok = verification.exit == Exit::Done;
    Ok(verification)
}
