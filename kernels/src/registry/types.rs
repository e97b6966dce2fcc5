//! What the compiler has said about programs' types, as the store keeps it.
//!
//! There are two kinds of record. One belongs to a build and has all its types, so a later run
//! needs no preprocessing. The other belongs to the declarations of one type, so variants and edits
//! that leave those alone need no probe.

use anyhow::Result;
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Key, Kind, Node, Outcome, recall, remember};

use super::device_key::with_device;
use crate::model::device::Device;
use crate::model::program::Program;
use crate::model::signature::Signature;
use crate::model::type_layout::{DeclaredType, DeclaredTypes};

#[derive(serde::Serialize, serde::Deserialize)]
struct Stored<T>(T);

impl Outcome for Stored<DeclaredType> {}
impl Outcome for Stored<DeclaredTypes> {}

fn node_of_build(build: Digest) -> Node {
    Node::new("", Key::new(Kind::Build, "types of a build 1").content("the program", build))
}

/// The stored types of the build with this key.
pub(crate) fn recall_types(store: &Store, build: Digest) -> Option<DeclaredTypes> {
    recall(store, node_of_build(build).digest()).map(|Stored(types)| types)
}

pub(crate) fn remember_types(store: &Store, build: Digest, types: DeclaredTypes) -> Result<()> {
    remember(store, &node_of_build(build), &Stored(types))
}

/// The types that a build's kernels name in their parameters, other than the language's own.
/// `probe` is called for those that the store does not know. If it has no answer, they are left out.
pub fn declared_types(
    store: &Store,
    (build, program): (Digest, &Program),
    kernels: &[Signature],
    device: &Device,
    probe: impl FnOnce(&[String]) -> Result<Option<Vec<DeclaredType>>>,
) -> Result<DeclaredTypes> {
    let names = Signature::own_type_names(kernels);
    if names.is_empty() {
        return Ok(DeclaredTypes::new());
    }
    if let Some(types) = recall_types(store, build) {
        return Ok(types);
    }
    let nodes = program.type_digests(&names, device).into_iter().map(|digest| {
        let key = Key::new(Kind::Build, "type 2").content("its declarations", digest);
        Node::new("", with_device(key, device))
    });
    let mut missing: Vec<_> = names.into_iter().zip(nodes).collect();
    let mut types = DeclaredTypes::new();
    let mut take_stored = |missing: &mut Vec<(String, Node)>| {
        missing.retain(|(name, node)| {
            let stored = recall(store, node.digest()).map(|Stored(kind)| (name.clone(), kind));
            stored.map(|(name, kind)| types.insert(name, kind)).is_none()
        });
    };
    take_stored(&mut missing);
    // Variants that are built at the same time wait for one probe.
    let _claim = missing.first().map(|(_, node)| store.claim(node.digest())).transpose()?;
    take_stored(&mut missing);
    if !missing.is_empty() {
        let names: Vec<_> = missing.iter().map(|(name, _)| name.clone()).collect();
        let Some(answers) = probe(&names)? else { return Ok(types) };
        for ((name, node), answer) in missing.into_iter().zip(answers) {
            remember(store, &node, &Stored(answer.clone()))?;
            types.insert(name, answer);
        }
    }
    remember_types(store, build, types.clone())?;
    Ok(types)
}
