//! A shared cache in a folder. It takes no locks, so any network file system will do.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Backend, Content};
use crate::format::random_id;
use crate::shelf::{if_present, with_parent};

pub(super) struct Folder(pub PathBuf);

impl Backend for Folder {
    fn identity(&self) -> String {
        self.0.display().to_string()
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
        // Not a `tempfile`, which only its owner could read.
        let aside = path.with_extension(format!("{:.16}", random_id()));
        let write = || {
            let mut file = with_parent(&aside, || File::create_new(&aside))?;
            match content {
                Content::Bytes(bytes) => file.write_all(bytes)?,
                Content::File(mut source) => _ = io::copy(&mut source, &mut file)?,
            }
            // A network file system passes the content on when the file is closed.
            drop(file);
            fs::rename(&aside, &path)
        };
        let written = write().inspect_err(|_| _ = fs::remove_file(&aside));
        written.with_context(|| format!("cannot write {name}"))
    }
}
