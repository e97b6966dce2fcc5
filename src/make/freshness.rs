//! Decides from the snapshot which targets are up to date.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{Memo, Snapshot};

use super::outline::Outline;
use super::request::MakeRequest;
use crate::input::paths::owner;

pub struct Freshness {
    /// The targets that the request asks for, and all that they need, in ascending order.
    pub wanted: Vec<usize>,
    /// Those that are out of date, or that need one which is.
    pub affected: Vec<usize>,
    /// For each target, whether its definition, its inputs and its outputs are as its memo has them.
    pub is_intact: Vec<bool>,
}

impl Freshness {
    pub fn decide(outline: &Outline, request: &MakeRequest, snapshot: &Snapshot) -> Result<Self> {
        let (Snapshot { facts, memos, .. }, graph) = (snapshot, &outline.graph);
        let (wanted, is_forced) = (
            graph.wanted(&request.goals.targets)?,
            request.policy.remeasure || request.policy.retry_failed,
        );
        let candidate = |&at: &usize| {
            let memo = memos
                .get(&graph.names[at])
                .filter(|memo| memo.setting == Some(outline.settings[at]) && !is_forced)?;
            facts.queue(memo.facts());
            let is_in_step = has_same_needs(&memo, |name| memos.product(name))
                && names_todays_manifests(&memo, outline);
            Some((at, [memo.inputs, memo.outputs], is_in_step))
        };
        let candidates = Vec::from_iter(wanted.iter().filter_map(candidate));
        facts.check([]);
        let (mut is_intact, mut is_fresh) =
            (vec![false; graph.names.len()], vec![false; graph.names.len()]);
        for (at, [inputs, outputs], is_in_step) in candidates {
            // An input may have become a link to an equal file of a target that was not needed before.
            let is_needed = |(target, _): (String, _)| {
                graph.schedule.needs(at).any(|need| *graph.names[need] == target)
            };
            is_intact[at] = facts.hold(inputs.iter().chain(outputs.iter()))
                && facts
                    .reread_files(inputs.iter())
                    .iter()
                    .filter_map(|path| owner(path))
                    .all(is_needed);
            is_fresh[at] = is_intact[at] && is_in_step;
        }
        let mut affected =
            graph.schedule.dependants(wanted.iter().copied().filter(|&at| !is_fresh[at]));
        affected.retain(|at| wanted.binary_search(at).is_ok());
        Ok(Self { wanted, affected, is_intact })
    }
}

/// Whether the targets that a memo's target needs have the products that it was made from.
pub fn has_same_needs(memo: &Memo, product_of: impl Fn(&str) -> Option<Digest>) -> bool {
    memo.needs.iter().all(|(name, then)| product_of(&name) == Some(then))
}

/// A provenance has the digests of the manifest's files, which any edit to those changes.
pub fn names_todays_manifests(memo: &Memo, outline: &Outline) -> bool {
    memo.manifests.is_none_or(|digest| digest == outline.manifests_digest)
}
