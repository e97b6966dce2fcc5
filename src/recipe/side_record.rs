//! Small values that the store keeps beside the nodes, such as a target's last winner.

use std::marker::PhantomData;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Key, Kind, Named, Node, Plain, recall, remember};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::context::Context;

/// The place of one value in the store. Unlike a node's outcome, the value may be replaced.
pub struct SideRecord<T>(Node, PhantomData<T>);

/// A value that a side record can hold.
pub trait Recordable: Serialize + DeserializeOwned + Send + Clone {}

impl<T: Serialize + DeserializeOwned + Send + Clone> Recordable for T {}

impl<T: Recordable> SideRecord<T> {
    /// The record of `what` about `subject`. Like a key's action, `what` ends in a version.
    pub fn new(what: &str, subject: Digest) -> Self {
        Self::named(what, Key::new(Kind::Memory, what).content("subject", subject))
    }

    /// A record that `graphrun explain` shows under `name`, with the labels of its key.
    pub fn named(name: &str, key: Key) -> Self {
        Self(Node::new(name, key), PhantomData)
    }

    pub fn digest(&self) -> Digest {
        self.0.digest()
    }

    pub fn get(&self, cx: &Context) -> Option<T> {
        recall(cx.store(), self.digest()).map(|Named(Plain(value))| value)
    }

    /// Like [`Self::get`], for a value that steers the target's results, which `explain` then says.
    pub fn consult(&self, cx: &Context) -> Option<T> {
        cx.scope.consult(&self.0).map(|Named(Plain(value))| value)
    }

    pub fn set(&self, cx: &Context, value: &T) -> Result<()> {
        remember(cx.store(), &self.0, &Named(Plain(value.clone())))
    }
}
