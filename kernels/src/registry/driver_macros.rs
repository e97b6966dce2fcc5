//! Asks a compiler which names it defines. A [`CodeKey`] takes every ordinary name to be undefined,
//! and counts only once the compiler has confirmed that.

use std::collections::BTreeSet;

use anyhow::Result;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Key, Kind, Node, Outcome, recall, remember};
use serde::{Deserialize, Serialize};

use super::device_key::with_device;
use crate::backend::cuda::c_library;
use crate::model::device::Device;
use crate::model::fault::Fault;
use crate::model::language::Language;
use crate::model::options::without_macros;
use crate::model::program::Program;
use crate::source::code_key::CodeKey;

/// All that one compiler has been asked so far.
#[derive(Default, Serialize, Deserialize)]
struct Answers {
    undefined: BTreeSet<String>,
    defined: BTreeSet<String>,
}

impl Outcome for Answers {}

impl CodeKey {
    /// Returns the digest of a program's key whose assumptions hold. `compile` is called for the
    /// names that the store does not know, and may decline.
    pub fn confirmed(
        store: &Store,
        program: &Program,
        device: &Device,
        mut compile: impl FnMut(&Program) -> Result<Option<Result<(), Fault>>>,
    ) -> Result<Option<Digest>> {
        let mut defined = BTreeSet::new();
        while let Some(code) = Self::of(program, device, &defined) {
            if code.assumed_undefined.is_empty() {
                return Ok(Some(code.digest));
            }
            let key = Key::new(Kind::Build, "driver macros 1")
                .text("options", without_macros(&program.options).join(" "))
                .text("headers", code.system_headers.join(" "));
            let key = match program.language {
                Language::OpenCl => key,
                Language::Cuda => key.content("C library", Digest::of(c_library::TEXT)),
            };
            let node = Node::new("", with_device(key, device));
            let _claim = store.claim(node.digest())?;
            let mut answers: Answers = recall(store, node.digest()).unwrap_or_default();
            let new = &(&code.assumed_undefined - &answers.undefined) - &answers.defined;
            if !new.is_empty() {
                let Some(outcome) = compile(&code.probe(program, &new))? else { break };
                let log = outcome.err().map(|fault| fault.log);
                let is_named = |name: &String| log.iter().any(|log| log.contains(&complaint(name)));
                // A probe that fails for another reason confirms nothing.
                let is_broken = log.is_some() && !new.iter().any(is_named);
                let (found, absent): (Vec<_>, Vec<_>) =
                    new.into_iter().partition(|name| is_broken || is_named(name));
                // A compiler gives up after some errors, so absent names are asked about again.
                answers.undefined.extend(absent.into_iter().filter(|_| log.is_none()));
                answers.defined.extend(found);
                remember(store, &node, &answers)?;
            }
            if code.assumed_undefined.is_subset(&answers.undefined) {
                return Ok(Some(code.digest));
            }
            defined.extend(answers.defined);
        }
        Ok(None)
    }

    /// A program that compiles only if none of the names is defined.
    fn probe(&self, program: &Program, names: &BTreeSet<String>) -> Program {
        let include = |name| format!("#if __has_include(<{name}>)\n#include <{name}>\n#endif\n");
        let question =
            |name: &String| format!("#ifdef {name}\n#error {}\n#endif\n", complaint(name));
        let kernel = format!("{} void probe() {{}}", program.language.features().kernel_keyword);
        let text = String::from_iter(
            self.system_headers.iter().map(include).chain(names.iter().map(question)),
        );
        let options = without_macros(&program.options);
        Program { options, ..Program::of_text("probe", &(text + &kernel), program.language) }
    }
}

fn complaint(name: &str) -> String {
    format!("found_{name}_defined")
}
