//! What the store does at the end of a run, and its maintenance commands.

use anyhow::{Context, Result};

use super::Store;
use crate::index::{self, Index};
use crate::lock::Lock;
use crate::run_folder::{self, RunFolder};
use crate::{Collected, Damage, Stats, Verified, format, gc, scan};

impl Store {
    /// Ends a run: uploads to the shared cache, notes what was used, and collects garbage if the
    /// store is over its size limit. Failures become warnings. The store can then serve another
    /// run.
    pub fn finish(&self) {
        let Some(run) = self.run.get() else { return };
        if let Some(shared) = &self.shared {
            let layouts: Vec<_> = self.layouts().collect();
            if !shared.finish(&layouts, &self.warnings) {
                // Some uploads failed. With a new identity, the next run cannot conclude that it
                // has nothing to do, and so it tries them again.
                let _ = format::forget_id(&self.layout);
            }
        }
        if !run.is_temporary()
            && let Err(error) = self.tidy(run)
        {
            let folder = self.folder().display();
            self.warnings.add(format!("cannot tidy the store in {folder}: {error:#}"));
        }
        self.intact_blobs.lock().clear();
        let _ = run.release();
    }

    /// Counts what the store holds.
    pub fn stats(&self) -> Stats {
        scan::stats(&self.layout, self.max_bytes)
    }

    /// Checks every file, and removes or rebuilds the damaged ones.
    pub fn verify(&self) -> Result<Verified> {
        let mut verified = scan::verify(&self.layout)
            .with_context(|| format!("cannot verify the store in {}", self.folder().display()))?;
        verified.damaged.extend(self.mended.iter().map(|&file| Damage {
            file: file.into(),
            problem: "was unreadable".into(),
            mended: true,
        }));
        Ok(verified)
    }

    /// Removes the least recently used results until at most `max_bytes` remain. The default is the
    /// store's own size limit. Files that runs in progress use are spared.
    pub fn collect(&self, max_bytes: Option<u64>) -> Result<Collected> {
        gc::collect(&self.layout, max_bytes.unwrap_or(self.max_bytes))
            .with_context(|| format!("cannot collect garbage in {}", self.folder().display()))
    }

    fn tidy(&self, run: &RunFolder) -> Result<()> {
        index::submit_journal(&self.layout, &run.journal()?)?;
        if run.has_other_runs() {
            run_folder::remove_abandoned(
                &self.layout,
                &Lock::take(&self.layout.collection_lock())?,
            )?;
        }
        if index::is_due(&self.layout, self.max_bytes / 100) {
            let size = Index::lock(&self.layout)?.update()?;
            if size > self.max_bytes {
                // The collection goes well below the limit, or every following run would collect
                // again.
                gc::collect(&self.layout, self.max_bytes / 10 * 9)?;
            }
        }
        Ok(())
    }
}
