//! What a shared cache needs from a folder or a bucket.

use std::fs::File;
use std::io::Read;

use anyhow::Result;

pub(super) const UPLOADS_AT_ONCE: usize = 16;

/// The place that holds a shared cache's files, under the same names as in a local store.
pub(super) trait Storage: Send + Sync {
    /// A text that identifies this place. It may hold secrets, so it is hashed and never shown.
    fn identity(&self) -> String;
    /// Refuses a place where a new cache would mix with other files of the same names.
    fn check_unused(&self) -> Result<()>;
    fn get(&self, name: &str) -> Result<Option<Box<dyn Read>>>;
    fn has(&self, name: &str) -> Result<bool>;
    /// Stores a file so that readers see all of it or none. If the file exceeds a size limit, the
    /// error is an I/O error of the kind `FileTooLarge`.
    fn put(&self, name: &str, content: Content) -> Result<()>;
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Bytes(&'a [u8]),
    File(&'a File),
}
