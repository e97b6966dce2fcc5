//! Lets a command that is given in a subfolder of a project work in the project's root.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use graphrun_kernels::tidy_path;

use crate::frontend::manifest;
use crate::input::paths::{RESULTS, from_folder};
use crate::make::Goals;
use crate::recipe::tell;

/// A command's arguments that are relative to the folder in which it is given.
#[derive(Default)]
pub struct RelativeArgs<'a> {
    pub goals: &'a mut [String],
    pub paths: Vec<&'a mut PathBuf>,
}

impl<'a> RelativeArgs<'a> {
    pub fn and(mut self, paths: impl IntoIterator<Item = &'a mut PathBuf>) -> Self {
        self.paths.extend(paths);
        self
    }

    /// Enters the project's root, and makes the arguments relative to it. A command that names a
    /// file, such as a Tensile config, is about that file and stays where it is.
    pub fn enter_root(self) -> Result<()> {
        let here = std::env::current_dir().context("cannot find the current folder")?;
        let root = manifest::project_root(&here);
        let is_result = |path: PathBuf| {
            let path = tidy_path(&here.join(path));
            root.as_ref().is_ok_and(|root| path.starts_with(root.join(RESULTS)))
        };
        let mut files = self.goals.chunks(1).filter_map(|word| Goals::parse(word).ok()?.file);
        if !files.all(is_result) {
            return Ok(());
        }
        let root = root?;
        let subfolder = here.strip_prefix(&root)?;
        if subfolder == Path::new("") {
            return Ok(());
        }
        std::env::set_current_dir(&root)
            .with_context(|| format!("cannot enter {}", root.display()))?;
        tell(format!("working in {}", root.display()));
        for goal in self.goals.iter_mut().filter(|goal| goal.contains('/')) {
            *goal = from_folder(subfolder, goal.as_ref()).to_string_lossy().into_owned();
        }
        self.paths.into_iter().for_each(|path| *path = from_folder(subfolder, path));
        Ok(())
    }
}
