//! Small values that the store keeps beside the nodes, such as a target's last winner.

use std::marker::PhantomData;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Node, Outcome, recall, remember};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::context::Context;

/// The place of one value in the store. Unlike a node's outcome, the value may be replaced.
pub struct SideRecord<T>(Node, PhantomData<T>);

/// The value as JSON, because a parameter's value can be read only from a form that describes itself.
#[derive(Serialize, Deserialize)]
struct Stored(String);

impl Outcome for Stored {}

impl<T: Serialize + DeserializeOwned> SideRecord<T> {
    /// The record of `what` about `subject`. Like a key's action, `what` ends in a version.
    pub fn new(what: &str, subject: Digest) -> Self {
        Self(Node::new(what, Key::new(Kind::Memory, what).content("subject", subject)), PhantomData)
    }

    pub fn digest(&self) -> Digest {
        self.0.digest()
    }

    pub fn get(&self, cx: &Context) -> Option<T> {
        let Stored(json) = recall(cx.store(), self.digest())?;
        serde_json::from_str(&json).ok()
    }

    pub fn set(&self, cx: &Context, value: &T) -> Result<()> {
        remember(cx.store(), &self.0, &Stored(serde_json::to_string(value)?))
    }
}
