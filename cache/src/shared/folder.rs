//! A shared cache in a folder. It takes no locks, so any network file system will do.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::storage::{Content, Storage};
use crate::files::{if_present, with_parent};
use crate::foreign_files;
use crate::format::random_id;
use crate::layout::StoreLayout;

pub(super) struct Folder(pub PathBuf);

impl Storage for Folder {
    fn identity(&self) -> String {
        self.0.display().to_string()
    }

    fn check_unused(&self) -> Result<()> {
        foreign_files::check(&StoreLayout(self.0.clone()))
    }

    fn get(&self, name: &str) -> Result<Option<Box<dyn Read>>> {
        let file = if_present(File::open(self.0.join(name)));
        let file = file.with_context(|| format!("cannot read {name}"))?;
        Ok(file.map(|file| Box::new(file) as _))
    }

    fn has(&self, name: &str) -> Result<bool> {
        fs::exists(self.0.join(name)).with_context(|| format!("cannot read {name}"))
    }

    fn put(&self, name: &str, content: Content) -> Result<()> {
        let path = self.0.join(name);
        // The `tempfile` crate would make a file that only its owner can read.
        let pending = path.with_extension(format!("{:.16}", random_id()));
        let write = || {
            let mut file = with_parent(&pending, || File::create_new(&pending))?;
            match content {
                Content::Bytes(bytes) => file.write_all(bytes)?,
                Content::File(mut source) => _ = io::copy(&mut source, &mut file)?,
            }
            // A network file system sends the content to its server when the file is closed.
            drop(file);
            fs::rename(&pending, &path)
        };
        let written = write().inspect_err(|_| _ = fs::remove_file(&pending));
        written.with_context(|| format!("cannot write {name}"))
    }
}
