//! Outcomes that are stored with the names of their fields, so that a field can be added later.

use graphrun_cache::Digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::Outcome;

/// Stores an outcome as JSON. A field that is added later needs `#[serde(default)]`.
pub struct Named<T>(pub T);

impl<T: Serialize> Serialize for Named<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(&self.0).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        serde_json::from_str(&text).map(Self).map_err(de::Error::custom)
    }
}

impl<T: Outcome> Outcome for Named<T> {
    fn blobs(&self) -> Vec<Digest> {
        self.0.blobs()
    }

    fn failed(&self) -> bool {
        self.0.failed()
    }
}
