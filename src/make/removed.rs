//! Takes away the results of targets that no longer exist.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use graphrun_graph::Snapshot;

use super::freshness::{note_on_targets, origin_of_note};
use super::ownership::EarlierFiles;
use super::project::Project;
use super::publish;
use crate::input::paths::{RESULTS, confined, results_of};
use crate::recipe::progress::Progress;
use crate::results::provenance::Provenance;

/// Returns the files of the project that defined targets in an earlier run, and have since been
/// deleted or renamed. A file outside the project may have been temporary, so its results stay.
pub fn deleted_origins(snapshot: &Snapshot) -> BTreeSet<String> {
    let is_deleted = |origin: &&str| {
        confined(origin).is_some() && Path::new(origin).try_exists().is_ok_and(|exists| !exists)
    };
    snapshot.notes.iter().filter_map(origin_of_note).filter(is_deleted).map(String::from).collect()
}

/// Withdraws the results of targets that `origin` no longer defines, or whose file was deleted.
/// `project` must hold all the targets of `origin`.
pub fn withdraw_removed(
    project: &Project,
    origin: &str,
    snapshot: &mut Snapshot,
    progress: &Progress,
) {
    let deleted = deleted_origins(snapshot);
    snapshot
        .notes
        .retain(|note| !deleted.iter().any(|origin| note.name == note_on_targets(origin)));
    let Snapshot { facts, memos, .. } = snapshot;
    let withdraw = |earlier: EarlierFiles, name: &str, origin: &str| {
        if earlier.names().next().is_some() {
            progress.note(format!("removing results/{name}, which {origin} no longer defines"));
            earlier.withdraw_all(progress);
        }
    };
    let removed = memos.extract_if(.., |memo| {
        (memo.origin == origin || deleted.contains(&memo.origin))
            && project.position(&memo.name).is_none()
    });
    for memo in removed {
        let remembered = Some(publish::listing(&memo, facts));
        withdraw(
            EarlierFiles::find(&memo.origin, &memo.name, remembered),
            &memo.name,
            &memo.origin,
        );
    }

    // The snapshot may have been lost since a folder was published.
    let known: HashSet<_> = memos.iter().map(|memo| memo.name.as_str()).collect();
    let folders = fs::read_dir(RESULTS).into_iter().flatten().flatten();
    for name in folders.filter_map(|entry| entry.file_name().into_string().ok()) {
        if !known.contains(name.as_str())
            && project.position(&name).is_none()
            && Provenance::read(&results_of(&name))
                .ok()
                .is_none_or(|recorded| recorded.manifest == origin)
        {
            withdraw(EarlierFiles::find(origin, &name, None), &name, origin);
        }
    }
}
