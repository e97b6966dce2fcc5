//! Keys that the manifest's front end resolves before it reads a table.

use std::borrow::Cow;
use std::marker::PhantomData;

use graphrun_tune::Value;
use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, de};

/// A key that the schema shows as a `T`, and that hints know. A table that still has the key cannot
/// be read, so the key is never ignored.
pub struct ResolvedKey<T>(PhantomData<T>);

impl<T> Default for ResolvedKey<T> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: JsonSchema> JsonSchema for ResolvedKey<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

impl<'de, T> Deserialize<'de> for ResolvedKey<T> {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(de::Error::custom("this key cannot come from a matrix; write it out"))
    }
}

/// A list of values for each name. The table stands for every combination of them.
pub type Lists = IndexMap<String, Vec<Value>>;
