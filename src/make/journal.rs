//! Lists what has been published since the snapshot was saved.
//!
//! Each target is entered before its files are touched. After a killed run, the next one thus knows
//! which files are graphrun's to replace or remove, and which memos no longer tell the truth.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use graphrun_graph::{Memo, Snapshot, Subject};

use super::staging;
use crate::input::paths::{STATE, results_of};
use crate::recipe::files::Listing;

/// The file keeps the name that the first release gave it, so that its killed runs recover too.
fn path() -> PathBuf {
    Path::new(STATE).join("ledger")
}

/// Notes that a target is about to publish these files.
pub fn enter(origin: &str, target: &str, files: &Listing) -> io::Result<()> {
    // One write, which threads cannot interleave. The line break parts it from any torn entry.
    let entry = format!("\n{}", serde_json::to_string(&(origin, target, files))?);
    File::options().append(true).create(true).open(path())?.write_all(entry.as_bytes())
}

/// Tells the snapshot what earlier runs published but did not live to record.
pub fn recover(snapshot: &mut Snapshot, dry_run: bool) {
    let Ok(bytes) = fs::read(path()) else { return };
    let Snapshot { facts, memos, .. } = snapshot;
    let mut slots: HashMap<_, _> = memos.iter().map(|memo| memo.name.clone()).zip(0..).collect();
    for line in bytes.split(|&byte| byte == b'\n') {
        let Ok((origin, target, files)) = serde_json::from_slice::<(String, String, Listing)>(line)
        else {
            continue;
        };
        let slot = *slots.entry(target.clone()).or_insert_with(|| {
            memos.push(Memo::unfinished(&target, &origin));
            memos.len() - 1
        });
        let memo = &mut memos[slot];
        (memo.setting, memo.origin) = (None, origin);
        for (name, content) in files {
            let found = facts.observe(Subject::File(results_of(&target).join(name))).ok();
            memo.outputs.extend(found.filter(|(_, now)| *now == Some(content)).map(|(id, _)| id));
        }
        if !dry_run {
            staging::clean_up(&target);
        }
    }
}

/// To be called once the snapshot is saved.
pub fn clear() {
    let _ = fs::remove_file(path());
}
