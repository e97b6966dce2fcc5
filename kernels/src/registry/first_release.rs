//! Decides which builds of release 0.1.0 can be trusted.
//!
//! That release stored one binary under the keys of all programs that had the same code key, and its
//! code key took some programs for equal that are not. A build that it really compiled is always right.

use std::collections::BTreeSet;

use anyhow::Result;
use graphrun_cache::{Digest, Record, Store};
use graphrun_graph::recall;

use super::stored::Compilation;
use crate::model::device::Device;
use crate::model::program::Program;
use crate::source::code_key::{CodeKey, was_misread};

const IDENTITY: &str = "identity of a build";
const COMPILED_BUILD: &str = "build of some code";

fn old_record(store: &Store, what: &str, subject: Digest) -> Option<Digest> {
    serde_json::from_slice(&store.record(Digest::of_value(&(what, subject)))?.payload).ok()
}

fn set_old_record(store: &Store, what: &str, subject: Digest, value: Digest) -> Result<()> {
    let (kind, payload) = ("memory".into(), serde_json::to_vec(&value)?);
    store.put_record(
        Digest::of_value(&(what, subject)),
        &Record { kind, payload, blobs: Vec::new() },
    )
}

/// What has stood for a stored build in the keys of its runs, if that can stay, and otherwise the
/// build itself. Returns `None` if the binary may be that of a different program.
pub fn inherited_identity(
    store: &Store,
    (build, program): (Digest, &Program),
    device: &Device,
) -> Option<Digest> {
    let Some(identity) = old_record(store, IDENTITY, build).filter(|old| *old != build) else {
        return Some(build);
    };
    // On NVIDIA's GPUs the identity is the machine code, which does not lead to the compiled build.
    let compiled = old_record(store, COMPILED_BUILD, identity);
    let is_unmodelled = || CodeKey::of(program, device, &BTreeSet::new()).is_none();
    if !was_misread(program, device) && (compiled.is_none() || !is_unmodelled()) {
        return Some(identity);
    }
    let names_a_line = || recall(store, build).is_some_and(|log: Compilation| log.names_a_line());
    (compiled == Some(build) || names_a_line()).then_some(build)
}

/// Notes that a build has been compiled from its own text, so that it is trusted from now on.
pub fn note_recompiled(store: &Store, build: Digest) -> Result<()> {
    match old_record(store, IDENTITY, build) {
        Some(_) => set_old_record(store, IDENTITY, build, build),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::language::Language;

    #[test]
    fn only_a_binary_that_a_misread_program_may_have_borrowed_is_refused() {
        let [build, other, old] = ["build", "other", "old"].map(Digest::of);
        let misread = "#define N 4\n_Pragma(\"unroll N\")";
        for (text, compiled, expected) in [
            ("int a;", Some(other), Some(old)),
            ("int a;", None, Some(old)),
            ("#define N 4\nint a[N];\n_Pragma(\"unroll N\")", None, Some(old)),
            ("assert(1);", None, Some(old)),
            ("#pragma new", Some(other), None),
            ("#warning a/*b\n*/", None, None),
            (misread, Some(build), Some(build)),
            (misread, Some(other), None),
            (misread, None, None),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let store = Store::open(folder.path()).unwrap();
            let program = Program::of_text("k", text, Language::OpenCl);
            let identity = || inherited_identity(&store, (build, &program), &Device::typical_gpu());
            assert_eq!(identity(), Some(build));
            set_old_record(&store, IDENTITY, build, old).unwrap();
            compiled.inspect(|last| set_old_record(&store, COMPILED_BUILD, old, *last).unwrap());
            assert_eq!(identity(), expected, "{text}");
            note_recompiled(&store, build).unwrap();
            assert_eq!(identity(), Some(build));
        }
    }
}
