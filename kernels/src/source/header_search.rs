//! Finds the headers that only a variant's own defines, or the driver's extra options, lead to.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::files::SourceFiles;
use super::gather::{Additions, gather};
use super::walk::{GuessedWalks, MOST_GUESSED_WALKS};
use crate::model::device::Device;
use crate::model::options::{self, Meaning};
use crate::model::program::Program;
use crate::model::source::{Origin, Source};

/// Everything that decides what gathering a source gives.
type Request = (Arc<Origin>, Additions);

/// Completes the sources of one target's variants. Variants that reach the same headers share one
/// source.
pub struct HeaderSearch {
    device: Device,
    /// What the driver's extra options add to every source.
    from_driver: Additions,
    gathered: Mutex<HashMap<Request, Arc<Source>>>,
}

impl HeaderSearch {
    /// Starts a search for programs that this device will compile.
    pub fn new(device: &Device) -> Self {
        let mut from_driver = Additions::default();
        for option in options::meanings(&device.extra_options()) {
            match option {
                Meaning::Folder(folder) => from_driver.folders.push(folder.into()),
                Meaning::ForcedInclude(name) => from_driver.forced.push(name),
                _ => {}
            }
        }
        Self { device: device.clone(), from_driver, gathered: Mutex::default() }
    }

    /// Adds every header that the program reaches to its source. A source that has them all keeps
    /// its key.
    pub fn complete(&self, program: &mut Program, files: &dyn SourceFiles) -> Result<()> {
        let Some(origin) = program.source.origin.clone() else { return Ok(()) };
        let mut additions = self.from_driver.clone();
        // A header that was found in one round may name another in the next.
        loop {
            if additions != Additions::default() {
                program.source = self.source(&origin, &additions, files)?;
            }
            let known = additions.names.len();
            if program.source.has_indirect_includes {
                let walks = GuessedWalks::new(program, &self.device).take(MOST_GUESSED_WALKS);
                additions.names.extend(walks.flat_map(|walk| walk.unstaged));
            }
            if additions.names.len() == known {
                return Ok(());
            }
        }
    }

    fn source(
        &self,
        origin: &Arc<Origin>,
        additions: &Additions,
        files: &dyn SourceFiles,
    ) -> Result<Arc<Source>> {
        let (mut gathered, key) = (self.gathered.lock(), (Arc::clone(origin), additions.clone()));
        if !gathered.contains_key(&key) {
            gathered.insert(key.clone(), Arc::new(gather(Arc::clone(origin), additions, files)?));
        }
        Ok(Arc::clone(&gathered[&key]))
    }
}
