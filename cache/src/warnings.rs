//! Problems that did not stop the work, kept for the caller to show.

use parking_lot::Mutex;

/// Without this limit, a badly damaged store would give a warning for every file.
const MOST_SHOWN: usize = 10;

#[derive(Default)]
pub(crate) struct Warnings(Mutex<Vec<String>>);

impl Warnings {
    pub fn add(&self, warning: String) {
        self.0.lock().push(warning);
    }

    /// The warnings since the last call, each once.
    pub fn take(&self) -> Vec<String> {
        let mut warnings = std::mem::take(&mut *self.0.lock());
        let mut seen = std::collections::HashSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        if warnings.len() > MOST_SHOWN {
            let more = warnings.drain(MOST_SHOWN..).count();
            warnings.push(format!("{more} more about the store; try `graphrun cache verify`"));
        }
        warnings
    }
}
