//! Writes down what a target read and made, as its `provenance.json`.

use std::collections::BTreeMap;

use anyhow::Result;

use super::context::Context;
use super::target::{Artifact, Product};
use crate::input::Choices;
use crate::results::DeviceInfo;
use crate::results::provenance::{FILE, FORMAT, Provenance, RecordedWinner};

impl Provenance {
    /// Describes what a target was made from. Call this after the recipe has read all its inputs.
    pub fn new(cx: &Context, device: Option<DeviceInfo>, programs: Vec<RecordedWinner>) -> Self {
        let mut inputs = cx.run.manifests.clone();
        inputs.extend(cx.files.inputs());
        Self {
            format: FORMAT,
            graphrun: env!("CARGO_PKG_VERSION").into(),
            target: cx.name.into(),
            manifest: cx.run.origin.into(),
            // The device is recorded by what it is, not by how it was asked for, and a rerun
            // must compare with a reference rather than record it again.
            choices: Choices { device: None, ..cx.run.choices.without_recording() },
            device,
            programs,
            inputs,
            outputs: BTreeMap::new(),
            measurements: Vec::new(),
            untraced: cx.untraced.get().map(|reason| reason.to_string()),
        }
    }

    /// Builds a product of `outputs`, `measurements` and the provenance that lists them.
    pub fn publish(
        mut self,
        outputs: BTreeMap<String, Artifact>,
        measurements: BTreeMap<String, Artifact>,
        summary: String,
    ) -> Result<Product> {
        let digests = outputs.iter().map(|(name, file)| (name.clone(), file.content().digest));
        self.outputs = digests.collect();
        self.measurements = measurements.keys().cloned().collect();
        let mut files = outputs;
        files.extend(measurements);
        files.insert(FILE.into(), Artifact::json(&self)?);
        Ok(Product { files, summary })
    }
}
