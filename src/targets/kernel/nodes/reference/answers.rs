//! What every kind of reference is asked for, and what it gives back.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_kernels::Poison;

use crate::input::Array;
use crate::recipe::Context;
use crate::sweep::{Data, Draw, stored_output};

/// A reference's outputs, by their names.
pub type Answers = HashMap<String, Arc<Data>>;

/// Other data on which the audit needs the right answer.
pub struct OtherData<'a> {
    pub draw: &'a Draw,
    /// All the draws of the audit, which one Python interpreter answers together.
    pub all: &'a [Draw],
    /// What lies around the buffers of a reference that is a kernel.
    pub poison: Poison,
}

/// Reads one output of a reference from the store.
pub fn read(cx: &Context, name: &str, blob: Digest) -> Result<(String, Arc<Data>)> {
    let file = stored_output(cx, blob)?;
    let array =
        Array::decode(file).with_context(|| format!("cannot read the reference for `{name}`"))?;
    Ok((name.into(), Data::given(array)))
}
