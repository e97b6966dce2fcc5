//! Runs a command that may build something, so that no product of a build by hand spares it any work.
//!
//! A compiled file in an input folder may just as well be a library or tool that the user keeps
//! there. The difference shows in the trace: a build opens such a file, whereas it only checks for
//! a leftover, and then skips the work.

use anyhow::Result;
use graphrun_graph::Kind;

use super::leftovers::is_compiled;
use super::runs::{Ending, Runs};
use super::tracer::Access;
use super::tree::Origin;
use crate::input::file_names::on_disk;

impl Runs<'_> {
    pub fn run_from_scratch(&mut self) -> Result<Ending> {
        let ending = self.run_remaking_all()?;
        let suspects = self.compiled_files_only_checked_for();
        if suspects.is_empty() || !ending.status.success() {
            return Ok(ending);
        }
        let whole = self.action.tree.clone();
        self.action.tree.files.retain(|path, _| !suspects.contains(path));
        let without = self.run_confirmed(true)?;
        let is_made = |path: &String| self.path(path).is_ok_and(|path| path.exists());
        // A build that fails without its old products has a fault that they were hiding.
        let has_failed = !without.status.success() && self.action.key.kind() == Kind::Build;
        if has_failed || suspects.iter().any(is_made) {
            return Ok(without);
        }
        self.action.tree = whole;
        self.run_confirmed(true)
    }

    /// A generated header looks like a source, so `make` is told to make everything again. That
    /// would send the makefiles of Autotools into a loop.
    fn run_remaking_all(&mut self) -> Result<Ending> {
        let has = |names: &[&str]| {
            let mut files =
                self.action.tree.files.keys().filter_map(|path| path.rsplit('/').next());
            files.any(|name| names.contains(&name))
        };
        let has_folders =
            self.action.tree.files.values().any(|file| matches!(file.origin, Origin::Found(_)));
        if has_folders
            && has(&["Makefile", "makefile", "GNUmakefile"])
            && !has(&["Makefile.in"])
            && !self.action.env.contains_key("MAKEFLAGS")
        {
            self.action.env.insert("MAKEFLAGS".into(), "-B".into());
            let ending = self.run_confirmed(true)?;
            // Some rules cannot run twice, such as one with a plain `mkdir`.
            if ending.status.success()
                || ending.timed_out
                || !self.accesses.programs.contains("make")
            {
                return Ok(ending);
            }
            self.action.env.remove("MAKEFLAGS");
        }
        self.run_confirmed(true)
    }

    fn compiled_files_only_checked_for(&self) -> Vec<String> {
        let is_check = |access: &Access| matches!(access, Access::Stat | Access::Test);
        let checked = self.accesses.inside.iter().filter(|(_, done)| done.iter().all(is_check));
        let is_suspect = |path: &&String| {
            let origin = self.action.tree.files.get(*path).map(|file| &file.origin);
            matches!(origin, Some(Origin::Found(real)) if is_compiled(&on_disk(real)))
        };
        checked.map(|(path, _)| path).filter(is_suspect).cloned().collect()
    }
}
