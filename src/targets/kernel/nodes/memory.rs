//! Small values that the store keeps beside the nodes.

use anyhow::Result;
use graphrun_cache::{Digest, Record};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::recipe::context::Context;

pub fn recall<T: DeserializeOwned>(cx: &Context, key: Digest) -> Option<T> {
    serde_json::from_slice(&cx.store().record(key)?.payload).ok()
}

pub fn remember(cx: &Context, key: Digest, value: &impl Serialize) -> Result<()> {
    let (kind, payload) = ("memory".into(), serde_json::to_vec(value)?);
    cx.store().put_record(key, &Record { kind, payload, blobs: Vec::new() })
}
