//! Takes away the results of targets that no longer exist.

use std::fs;

use graphrun_graph::Snapshot;

use super::outline::{DEFINITIONS_NOTE, OUTLINE_NOTE};
use super::ownership::EarlierFiles;
use super::target_graph::TargetGraph;
use crate::input::on_disk;
use crate::input::paths::{RESULTS, confined, results_of};
use crate::recipe::Progress;
use crate::results::provenance::Provenance;

/// Returns the files of the project that defined targets in an earlier run, and have since been
/// deleted or renamed. A file outside the project may have been temporary, so its results stay.
pub fn deleted_origins(snapshot: &Snapshot) -> Vec<String> {
    let is_deleted = |origin: &&str| {
        confined(origin).is_some() && on_disk(origin).try_exists().is_ok_and(|exists| !exists)
    };
    let origins = snapshot.notes().filter_map(|note| note.name.strip_prefix(OUTLINE_NOTE));
    origins.filter(is_deleted).map(String::from).collect()
}

/// Withdraws the results of the targets that `origin` no longer defines, and of those whose file was
/// deleted.
pub fn withdraw_removed(
    graph: &TargetGraph,
    origin: &str,
    snapshot: &mut Snapshot,
    progress: &Progress,
) {
    let deleted = deleted_origins(snapshot);
    for note in [OUTLINE_NOTE, DEFINITIONS_NOTE] {
        deleted.iter().for_each(|origin| snapshot.remove_note(&format!("{note}{origin}")));
    }
    let is_removed = |name: &str, defined_in: &str| {
        graph.position(name).is_none()
            && (defined_in == origin || deleted.iter().any(|deleted| deleted == defined_in))
    };
    let folders = fs::read_dir(RESULTS).into_iter().flatten().flatten();
    let names = folders.filter_map(|entry| entry.file_name().into_string().ok());
    for name in names.filter(|name| graph.position(name).is_none()) {
        // The snapshot may have been lost since the folder was published.
        let recorded = || Some(Provenance::read(&results_of(&name)).ok()?.manifest);
        let known = snapshot.memos.get(&name).map(|memo| memo.origin.into()).or_else(recorded);
        let origin = known.unwrap_or(origin.into());
        let earlier =
            is_removed(&name, &origin).then(|| EarlierFiles::find(&origin, &name, snapshot));
        if let Some(earlier) = earlier.filter(|earlier| earlier.names().next().is_some()) {
            progress.note(format!("removing results/{name}, which {origin} no longer defines"));
            earlier.withdraw_all(progress);
        }
    }
    snapshot.memos.retain(|memo| !is_removed(&memo.name, &memo.origin));
}
