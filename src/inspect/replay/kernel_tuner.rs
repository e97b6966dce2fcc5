//! Kernel Tuner's cache file, whole or as an interrupted run left it.

use std::collections::HashMap;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::evaluations::Evaluations;
use crate::input::Document;

#[derive(Deserialize)]
struct KernelTunerCache {
    tune_params_keys: Vec<String>,
    /// The entries are parsed only as far as needed, since their samples make up most of the file.
    cache: IndexMap<String, Box<RawValue>>,
}

pub(super) fn read(mut document: Document) -> Result<Evaluations> {
    if let Some(closed) = closed(&document.text) {
        document.text = closed;
    }
    let KernelTunerCache { tune_params_keys: names, cache } = document.parse_json()?;
    let row = |entry: &RawValue| -> Result<_> {
        let entry: HashMap<String, &RawValue> = serde_json::from_str(entry.get())?;
        let value = |name: &String| {
            let value = entry.get(name).and_then(|value| serde_json::from_str(value.get()).ok());
            value.with_context(|| format!("it has no value for `{name}`"))
        };
        // Older files have the error's name in place of the time.
        let time = entry.get("time").filter(|_| !entry.contains_key("__error__"));
        Ok((
            names.iter().map(value).collect::<Result<_>>()?,
            time.and_then(|time| time.get().trim_matches('"').parse().ok()),
        ))
    };
    let rows = cache.iter().map(|(key, entry)| {
        row(entry).with_context(|| {
            format!("cannot read the entry \"{key}\" of {}", document.path.display())
        })
    });
    Ok(Evaluations { rows: rows.collect::<Result<_>>()?, names })
}

/// Completes the text of an interrupted cache file: drops a half-written last line, and adds the
/// closing braces. Returns `None` if the text is whole, or cannot be repaired.
fn closed(text: &str) -> Option<String> {
    let parse = |text: &str| serde_json::from_str::<IgnoredAny>(text);
    parse(text).err()?;
    let text = text.trim_end();
    let cuts = [text, text.rsplit_once('\n')?.0];
    cuts.into_iter()
        .map(|cut| format!("{}}}}}", cut.trim_end().trim_end_matches(',')))
        .find(|closed| parse(closed).is_ok())
}
