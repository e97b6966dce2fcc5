//! The end of a run, and the commands that look after the store.

use anyhow::{Context, Result};

use super::Store;
use crate::index::{self, Index};
use crate::lock::Lock;
use crate::run::{self, Run};
use crate::{Collected, Damage, Stats, Verified, format, gc, survey};

impl Store {
    /// Ends a run: uploads to the shared cache, notes what was used, and collects garbage if the
    /// store is over its cap. Trouble becomes warnings. Another run may follow.
    pub fn finish(&self) {
        let Some(run) = self.run.get() else { return };
        if let Some(shared) = &self.shared {
            let shelves: Vec<_> = self.shelves().collect();
            if !shared.finish(&shelves, &self.warnings) {
                // The next run must not take itself for a no-op, as it has uploads to make up for.
                let _ = format::forget_id(&self.shelf);
            }
        }
        if !run.is_temporary()
            && let Err(error) = self.tidy(run)
        {
            let folder = self.folder().display();
            self.warnings.add(format!("cannot tidy the store in {folder}: {error:#}"));
        }
        self.sound.lock().clear();
        let _ = run.release();
    }

    /// Counts what the store holds.
    pub fn stats(&self) -> Stats {
        survey::stats(&self.shelf, self.max_bytes)
    }

    /// Checks every file, and removes or rebuilds the damaged ones.
    pub fn verify(&self) -> Result<Verified> {
        let mut verified = survey::verify(&self.shelf)
            .with_context(|| format!("cannot verify the store in {}", self.folder().display()))?;
        verified.damaged.extend(self.mended.iter().map(|&file| Damage {
            file: file.into(),
            problem: "was unreadable".into(),
            mended: true,
        }));
        Ok(verified)
    }

    /// Removes the least recently used results until at most `max_bytes` remain; by default, the
    /// store's own cap. What runs in progress use is spared.
    pub fn collect(&self, max_bytes: Option<u64>) -> Result<Collected> {
        gc::collect(&self.shelf, max_bytes.unwrap_or(self.max_bytes))
            .with_context(|| format!("cannot collect garbage in {}", self.folder().display()))
    }

    fn tidy(&self, run: &Run) -> Result<()> {
        index::hand_in(&self.shelf, &run.journal()?)?;
        if run.has_company() {
            run::sweep(&self.shelf, &Lock::take(&self.shelf.gate())?)?;
        }
        if index::is_due(&self.shelf, self.max_bytes / 100) {
            let size = Index::lock(&self.shelf)?.catch_up()?;
            if size > self.max_bytes {
                // Some way under the cap, or every following run would collect again.
                gc::collect(&self.shelf, self.max_bytes / 10 * 9)?;
            }
        }
        Ok(())
    }
}
