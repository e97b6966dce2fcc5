//! The limit on the size of a value that an expression makes.

use crate::error::{Error, Result};

/// The most elements in a list, counting those of nested lists, and the most bytes in a string.
const MAX_SIZE: usize = 1_000_000;

pub(super) fn check_size(size: usize) -> Result<()> {
    if size > MAX_SIZE {
        return Err(Error::new(format!(
            "a list, range or string may hold at most {MAX_SIZE} elements"
        )));
    }
    Ok(())
}
