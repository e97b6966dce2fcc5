//! Keeps the kernels that a program's own OpenCL calls have compiled, for its later runs.
//!
//! A driver that finds a kernel in its cache may not read the kernel's headers again. So a cache is
//! used only while every file that was read to fill it is unchanged, and those files count as read.

use anyhow::Result;
use graphrun_cache::{Digest, Record};
use graphrun_graph::{Key, Kind};
use graphrun_kernels::Device;
use serde::{Deserialize, Serialize};

use super::sandbox::StageSandbox;
use super::tree::Tree;
use super::used_files::UsedFiles;
use crate::recipe::context::Context;
use crate::recipe::files::Listing;

/// How many states of one program's files have a cache.
const MOST_KEPT: usize = 16;

#[derive(Serialize, Deserialize)]
struct Kept {
    used: UsedFiles,
    /// The content of the used files at that time.
    state: Digest,
    files: Listing,
}

pub struct DriverCache<'a> {
    cx: &'a Context<'a>,
    tree: &'a Tree,
    /// Stands for the program, the device and the driver.
    key: Key,
}

impl<'a> DriverCache<'a> {
    pub fn new(cx: &'a Context<'a>, tree: &'a Tree, folder: &str, device: &Device) -> Self {
        let key = Key::new(Kind::Build, "driver cache 1").text("folder", folder);
        let key =
            device.identity().into_iter().fold(key, |key, (label, value)| key.text(label, value));
        Self { cx, tree, key }
    }

    fn all(&self) -> Vec<Kept> {
        let record = self.cx.store().record(self.key.digest());
        record.and_then(|record| serde_json::from_slice(&record.payload).ok()).unwrap_or_default()
    }

    fn state(&self, used: &UsedFiles) -> Digest {
        used.complete(self.key.clone(), &self.cx.files, self.tree).digest()
    }

    /// Fills the sandbox's caches if that is safe, and returns the files that they depend on.
    pub fn restore(&self, sandbox: &StageSandbox) -> Result<UsedFiles> {
        let Some(kept) = self.all().into_iter().find(|kept| self.state(&kept.used) == kept.state)
        else {
            return Ok(UsedFiles::default());
        };
        sandbox.restore(&kept.files)?;
        Ok(kept.used)
    }

    pub fn keep(&self, sandbox: &StageSandbox, used: &UsedFiles) -> Result<()> {
        let (state, mut all) = (self.state(used), self.all());
        all.retain(|kept| kept.state != state);
        all.insert(0, Kept { used: used.clone(), state, files: sandbox.driver_caches()? });
        all.truncate(MOST_KEPT);
        let blobs =
            all.iter().flat_map(|kept| kept.files.values()).map(|file| file.digest).collect();
        let record = Record { kind: "memory".into(), payload: serde_json::to_vec(&all)?, blobs };
        self.cx.store().put_record(self.key.digest(), &record)
    }
}
