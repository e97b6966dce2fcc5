//! Runs a command so that no product of a build by hand spares it any work.
//!
//! A compiled file in an input folder may just as well be a library or tool that the user keeps
//! there. The difference shows in the trace: a build opens such a file, whereas it only checks for
//! a leftover and skips the work, or adds to it.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use graphrun_graph::Kind;

use super::leftovers::is_compiled;
use super::runs::{Ending, Runs};
use super::tracer::Access;
use super::tree::Origin;
use crate::input::{name_to_text, on_disk};

/// Options for GNU make, which adds them to any that the user gives in `MAKEFLAGS`.
const MAKE_OPTIONS: &str = "GNUMAKEFLAGS";
/// Larger outputs are not searched for the private `HOME`.
const MOST_SEARCHED: u64 = 256 << 20;

impl Runs<'_> {
    /// Runs the command. Only the first run is traced, so its time must not be taken as a sample.
    /// The caller of a timed action must hold the timing lock.
    pub fn run(&mut self) -> Result<Ending> {
        let is_built =
            self.action.tree.files.values().any(|file| matches!(file.origin, Origin::Stored));
        if self.sandbox.is_some()
            || (is_built && matches!(self.action.key.kind(), Kind::Run | Kind::Audit))
        {
            return self.run_confirmed(self.sandbox.is_none());
        }
        let ending = self.run_without_old_binaries()?;
        let Some(home) = self.home_that_outputs_need() else { return Ok(ending) };
        self.action.env.insert("HOME".into(), home);
        self.run_confirmed(true)
    }

    fn run_without_old_binaries(&mut self) -> Result<Ending> {
        let ending = self.run_remaking_all()?;
        let is_check = |access: &Access| matches!(access, Access::Stat | Access::Test);
        let mut suspects = self.found_files(|first, done| {
            done.iter().all(is_check)
                || (first == Some(Access::Read) && done.contains(&Access::Write))
        });
        // An object file that is linked may be a leftover, or all that the user has of some code.
        let mut objects = self.found_files(|first, _| first == Some(Access::Read));
        objects.retain(|path| path.ends_with(".o") && !suspects.contains(path));
        suspects.extend(objects.iter().cloned());
        suspects.retain(|path| {
            matches!(&self.action.tree.files[path].origin, Origin::Found(at) if is_compiled(&on_disk(at)))
        });
        if suspects.is_empty() || !ending.status.success() {
            return Ok(ending);
        }
        let whole = self.action.tree.clone();
        self.action.tree.files.retain(|path, _| !suspects.contains(path));
        let without = self.run_confirmed(true)?;
        let is_made = |path| self.sandbox.iter().any(|it| it.work.join(on_disk(path)).exists());
        // A build that fails without its old products has a fault that they were hiding.
        let has_failed = !without.status.success() && self.action.key.kind() == Kind::Build;
        if (has_failed && objects.is_empty()) || suspects.iter().any(is_made) {
            return Ok(without);
        }
        self.action.tree = whole;
        self.run_confirmed(true)
    }

    /// A generated header looks like a source, so `make` is told to make everything again. That
    /// would send the makefiles of Autotools into a loop.
    fn run_remaking_all(&mut self) -> Result<Ending> {
        let files = &self.action.tree.files;
        let names = || files.keys().filter_map(|path| path.rsplit('/').next());
        // This matches `Makefile`, `makefile` and `GNUmakefile`, with any ending.
        let is_makefile = |name: &str| name.contains("akefile") || name.ends_with(".mk");
        let starts_make = self.action.words[0] == "make" || names().any(is_makefile);
        let has_folders = files.values().any(|file| matches!(file.origin, Origin::Found(_)));
        if !starts_make || !has_folders || names().any(|name| name == "Makefile.in") {
            return self.run_confirmed(true);
        }
        let ending = self.run_with_make_options("-B")?;
        if ending.status.success() || ending.timed_out || !self.accesses.programs.contains("make") {
            return Ok(ending);
        }
        // Some rules cannot run twice, such as one with a plain `mkdir`. A run that ignores errors
        // still shows which files are products, and then `make` must do without them.
        let ending = self.run_with_make_options("")?;
        if !ending.status.success() {
            return Ok(ending);
        }
        self.run_with_make_options("-Bi")?;
        let products = self.found_files(|first, _| first == Some(Access::Write));
        self.action.tree.files.retain(|path, _| !products.contains(path));
        self.run_with_make_options("")
    }

    fn run_with_make_options(&mut self, options: &str) -> Result<Ending> {
        self.action.env.insert(MAKE_OPTIONS.into(), options.into());
        self.run_confirmed(true)
    }

    /// The files from input folders that `is_wanted` accepts, given their first use and all their uses.
    fn found_files(
        &self,
        is_wanted: impl Fn(Option<Access>, &HashSet<Access>) -> bool,
    ) -> Vec<String> {
        let first = |path| self.accesses.first_uses.get(path).copied();
        let used = self.accesses.inside.iter().filter(|(path, done)| is_wanted(first(*path), done));
        let origin = |path| self.action.tree.files.get(path).map(|file| &file.origin);
        let paths = used.map(|(path, _)| path);
        paths.filter(|path| matches!(origin(*path), Some(Origin::Found(_)))).cloned().collect()
    }

    /// The real `HOME`, if the command has written the private one's path into a file, and would
    /// neither change the real one nor find a cache there. Such a path would soon lead nowhere.
    fn home_that_outputs_need(&self) -> Option<String> {
        let (sandbox, mut done) = (self.sandbox.as_ref()?, self.accesses.at_home.iter());
        let is_unsafe = |(path, access): &(PathBuf, Access)| {
            matches!(access, Access::Write | Access::Temporary | Access::Move)
                || (path != Path::new(".cache")
                    && sandbox.home.original(&sandbox.home.private.join(path)).is_none())
        };
        let has_looked = done.clone().any(|(_, access)| *access != Access::Test);
        if !(has_looked || self.action.key.kind() == Kind::Build) || done.any(is_unsafe) {
            return None;
        }
        let names_home = |path: &str| {
            let file = sandbox.work.join(on_disk(path));
            let is_small =
                file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MOST_SEARCHED);
            let target = fs::read_link(&file).map(|target| name_to_text(target).into_bytes()).ok();
            let bytes =
                target.or_else(|| is_small.then(|| fs::read(file).ok())?).unwrap_or_default();
            memchr::memmem::find(&bytes, sandbox.plain("home").as_bytes()).is_some()
        };
        let mut used = self.accesses.inside.iter();
        let is_needed = used.any(|(path, done)| done.contains(&Access::Write) && names_home(path));
        sandbox.home.real.as_ref().filter(|_| is_needed).map(name_to_text)
    }
}
