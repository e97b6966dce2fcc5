//! A compilation as the store keeps it. The command line and applications share these records.

use std::sync::LazyLock;

use anyhow::Result;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Key, Kind, Node, Outcome, recall};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::device_key::with_device;
use super::types::{recall_types, remember_types};
use crate::model::device::Device;
use crate::model::fault::Fault;
use crate::model::program::{Binary, Built, Program};
use crate::model::signature::Signature;

/// The node that compiles a program. The node's digest also names the program, because two builds
/// of one program may give different binaries.
pub fn build_node(name: &str, program: &Program, device: &Device) -> Node {
    let mut key = Key::new(Kind::Build, "build 2");
    for (file, digest) in program.source.files() {
        key = key.content(file, *digest);
    }
    key = key
        .content("the include search", program.source.resolution())
        .text("options", program.options.join(" "));
    for (name, value) in &program.defines {
        key = key.text(format!("define {name}"), value);
    }
    for name in program.entries.iter().chain(&program.variables) {
        key = key.text(format!("export {name}"), "");
    }
    Node::new(name, with_device(key, device))
}

/// A program that has compiled.
#[derive(Clone, Serialize, Deserialize)]
pub struct Compiled {
    /// The blob that holds the program's [`Binary`].
    pub binary: Digest,
    /// What the compiler said.
    pub warnings: String,
    /// The program's kernels.
    pub kernels: Vec<Signature>,
    /// The key under which a pack keeps the program.
    pub(crate) fingerprint: Digest,
}

impl Compiled {
    /// Puts the binary of a build in the store.
    pub fn new(store: &Store, program: &Program, built: Built) -> Result<Self> {
        Ok(Self {
            binary: store.put_blob(&built.binary.to_bytes())?,
            warnings: built.log,
            kernels: built.kernels,
            fingerprint: program.fingerprint(),
        })
    }

    /// Reads the binary from the store. Returns `None` if it is missing or damaged.
    pub fn load(&self, store: &Store) -> Option<Binary> {
        Binary::from_bytes(&store.blob(self.binary)?)
    }
}

/// The outcome of a build node.
#[derive(Serialize, Deserialize)]
pub struct Compilation(pub Result<Compiled, Fault>);

impl Compilation {
    /// Whether the compiler has said anything about a line.
    pub(super) fn names_a_line(&self) -> bool {
        static POSITION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r":\d+:|\(\d+\)|line \d").expect("the pattern is valid"));
        POSITION.is_match(self.0.as_ref().map_or_else(|fault| &fault.log, |built| &built.warnings))
    }

    /// A digest of the machine code, on a device whose compiler gives equal bytes for equal code.
    pub fn machine_code(
        &self,
        store: &Store,
        program: &Program,
        device: &Device,
    ) -> Option<Digest> {
        let compiled = self.0.as_ref().ok().filter(|_| device.compute_capability > 0)?;
        let code = compiled.load(store)?.code_digest(program, device)?;
        Some(Digest::of_value(&(code, &compiled.kernels)))
    }

    /// The outcome of the build `earlier`, as that of a program with the same code. There is none if
    /// it names a line, which may have moved since.
    pub fn reused(
        store: &Store,
        earlier: Digest,
        (build, program): (Digest, &Program),
    ) -> Result<Option<Self>> {
        let stored = recall(store, earlier).filter(|stored: &Self| !stored.names_a_line());
        let Some(outcome) = stored else { return Ok(None) };
        recall_types(store, earlier)
            .map(|types| remember_types(store, build, types))
            .transpose()?;
        Ok(Some(outcome.for_program(program)))
    }

    /// The same outcome, as that of a program with the same code.
    #[must_use]
    pub fn for_program(mut self, program: &Program) -> Self {
        self.0.iter_mut().for_each(|compiled| compiled.fingerprint = program.fingerprint());
        self
    }
}

impl Outcome for Compilation {
    fn blobs(&self) -> Vec<Digest> {
        self.0.iter().map(|compiled| compiled.binary).collect()
    }

    fn failed(&self) -> bool {
        self.0.is_err()
    }
}
