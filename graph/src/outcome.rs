//! What a node leaves in the store.

use std::collections::BTreeMap;

use graphrun_cache::Digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Content;

/// What a node leaves in the store. It is stored in a binary form that does not describe itself,
/// so it cannot use serde's `flatten`, `untagged` or `skip_serializing_if`.
pub trait Outcome: Serialize + DeserializeOwned + Send {
    /// The blobs that the outcome refers to. If one is lost, the node runs again.
    fn blobs(&self) -> Vec<Digest> {
        Vec::new()
    }

    /// Whether the work itself failed, as a program that does not compile does. Such an outcome is
    /// stored like a success.
    fn failed(&self) -> bool {
        false
    }
}

/// An outcome that refers to no blob and is no failure.
#[derive(Serialize, Deserialize)]
pub struct Plain<T>(pub T);

impl<T: Serialize + DeserializeOwned + Send> Outcome for Plain<T> {}

/// The files that a node has stored, by their names.
impl Outcome for BTreeMap<String, Content> {
    fn blobs(&self) -> Vec<Digest> {
        self.values().map(|content| content.digest).collect()
    }
}

/// An error here is a failure of the work itself, and is stored.
impl<T: Outcome, E: Serialize + DeserializeOwned + Send> Outcome for Result<T, E> {
    fn blobs(&self) -> Vec<Digest> {
        self.iter().flat_map(T::blobs).collect()
    }

    fn failed(&self) -> bool {
        self.as_ref().map_or(true, T::failed)
    }
}
