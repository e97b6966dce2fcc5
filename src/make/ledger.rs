//! Lists what has been published since the snapshot was saved.
//!
//! Each target is entered before its files are touched. After a killed run, the next run thus knows
//! which files graphrun wrote, and which memos in the snapshot are out of date.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use graphrun_graph::{Memo, Snapshot, Subject};

use super::staging;
use crate::input::paths::{STATE, published_path};
use crate::recipe::Listing;

fn path() -> PathBuf {
    Path::new(STATE).join("ledger")
}

/// Notes that a target is about to publish these files.
pub fn enter(origin: &str, target: &str, files: &Listing) -> io::Result<()> {
    // A single write keeps other threads' entries out of this one. The leading line break separates
    // it from an entry that a kill cut short.
    let entry = format!("\n{}", serde_json::to_string(&(origin, target, files))?);
    File::options().append(true).create(true).open(path())?.write_all(entry.as_bytes())
}

/// Adds to the snapshot the files that earlier runs published before they were killed.
pub fn recover(snapshot: &mut Snapshot, dry_run: bool) {
    let Ok(bytes) = fs::read(path()) else { return };
    let Snapshot { facts, memos, .. } = snapshot;
    for line in bytes.split(|&byte| byte == b'\n') {
        let Ok((origin, target, files)) = serde_json::from_slice::<(String, String, Listing)>(line)
        else {
            continue;
        };
        let memo =
            memos.entry(target.clone()).or_insert_with(|| Memo::unfinished(&target, &origin));
        (memo.setting, memo.origin) = (None, origin);
        for (name, content) in files {
            let found = facts.observe(Subject::File(published_path(&target, &name))).ok();
            memo.outputs.extend(found.filter(|(_, now)| *now == Some(content)).map(|(id, _)| id));
        }
        if !dry_run {
            staging::clean_up(&target);
        }
    }
}

/// Empties the ledger. Call this once the snapshot is saved.
pub fn clear() {
    let _ = fs::remove_file(path());
}
