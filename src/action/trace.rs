//! A trace: what one execution of an action looked for, and what it found. An outcome is reused
//! only while the same looks would find the same things.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::Subject;
use serde::{Deserialize, Serialize};

use super::accesses::Accesses;
use super::definition::Action;
use super::tracer::{Access, Gap};
use super::tree::{Origin, Tree};
use crate::input::{name_to_text, on_disk, paths, refusal};
use crate::recipe::{Anchors, Comparison, Context, Files, LIBRARY_TABLE, Look, Probe, Prober};

/// A probe with its answer, which is `None` if nothing was there.
type Answers = Vec<(Probe, Option<Digest>)>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Trace {
    /// The answers about the action's tree.
    inside: Answers,
    /// The blob of the [`Outside`] answers. Actions that use the same tools share it.
    pub outside: Digest,
    /// The digest of the probes without their answers. One trace of each shape is enough to find
    /// the outcomes of all.
    pub shape: Digest,
    pub gap: Option<Gap>,
    pub timed_out: bool,
}

#[derive(Serialize, Deserialize)]
struct Outside {
    /// Where the project and the home folder were.
    anchors: Anchors,
    answers: Answers,
}

impl Trace {
    /// Makes the trace of an execution. `inherited` is a trace that holds, and whose files the
    /// execution has used through a compiler's cache. Also returns how the trace stands today.
    pub fn record(
        cx: &Context,
        action: &Action,
        accesses: &Accesses,
        inherited: Option<&Self>,
        (gap, timed_out): (Option<Gap>, bool),
    ) -> Result<(Self, Digest)> {
        let mut probes = BTreeSet::new();
        for (path, done) in accesses.inside.iter().filter(|_| !action.counts_unread_files) {
            probes.insert((path.clone(), Look::Entry));
            probes.extend(done.contains(&Access::List).then(|| (path.clone(), Look::Names)));
            probes.extend(done.contains(&Access::Move).then(|| (path.clone(), Look::Content)));
        }
        let mut outside = ask_outside(cx, action, accesses)?;
        if let Some(trace) = inherited {
            probes.extend(trace.inside.iter().map(|(probe, _)| probe.clone()));
            let prober = prober(cx, action, false)?;
            for (probe, _) in trace.load(cx)?.answers {
                let answer = prober.answer(&probe, &prober.anchors);
                outside.entry(probe).or_insert(answer);
            }
        }
        let inside = answer_inside(cx, &action.tree, &probes)?;
        let shape = Digest::of_value(&(&probes, Vec::from_iter(outside.keys()), gap, timed_out));
        let outside = Outside { anchors: cx.files.anchors()?, answers: Vec::from_iter(outside) };
        let digest = Digest::of_value(&(&inside, Digest::of_value(&outside.answers)));
        let outside = cx.store().put_blob(&postcard::to_stdvec(&outside)?)?;
        Ok((Self { inside, outside, shape, gap, timed_out }, digest))
    }

    /// Asks the trace's probes again, about this action's tree and today's files.
    pub fn compare(&self, cx: &Context, action: &Action) -> Result<Comparison> {
        let inside = answer_inside(cx, &action.tree, self.inside.iter().map(|(probe, _)| probe))?;
        let memo = (self.outside, action.search_path.clone());
        let known = cx.run.probes.comparisons.lock().get(&memo).cloned();
        let outside = match known {
            Some(outside) => outside,
            None => Arc::new(self.compare_outside(cx, action)?),
        };
        cx.run.probes.comparisons.lock().insert(memo, Arc::clone(&outside));
        Ok(Comparison {
            digest: Digest::of_value(&(&inside, outside.digest)),
            facts: outside.facts.clone(),
            changes: changes(&self.inside, &inside).chain(outside.changes.clone()).collect(),
        })
    }

    fn compare_outside(&self, cx: &Context, action: &Action) -> Result<Comparison> {
        let (Outside { anchors, answers }, prober) = (self.load(cx)?, prober(cx, action, false)?);
        let has_moved = anchors != prober.anchors;
        let answer = |(probe, _): &(Probe, _)| {
            let answer = prober.answer(probe, &prober.anchors);
            // A script may name the project's former place, so that must be gone or still agree.
            let is_anchored = has_moved && probe.0.starts_with(['.', '~']);
            let there = is_anchored.then(|| prober.answer(probe, &anchors)).flatten();
            let differs = there.is_some() && there != answer;
            (probe.clone(), if differs { Some(Digest::of_value(&(there, answer))) } else { answer })
        };
        let today = Vec::from_iter(answers.iter().map(answer));
        let changes = changes(&answers, &today).collect();
        Ok(Comparison { digest: Digest::of_value(&today), facts: prober.files.seen(), changes })
    }

    fn load(&self, cx: &Context) -> Result<Outside> {
        let bytes = cx.store().blob(self.outside);
        Ok(postcard::from_bytes(&bytes.context("a trace has vanished from the store; run again")?)?)
    }
}

fn prober<'a>(cx: &'a Context, action: &'a Action, looks_again: bool) -> Result<Prober<'a>> {
    let (files, anchors) = (Files::new(cx.files.facts()), cx.files.anchors()?);
    let (search_path, cache) = (&action.search_path, &cx.run.probes);
    Ok(Prober { files, anchors, search_path, cache, looks_again })
}

/// Answers the questions that an execution asked about files outside its tree, and makes the target
/// depend on those files.
fn ask_outside(
    cx: &Context,
    action: &Action,
    accesses: &Accesses,
) -> Result<BTreeMap<Probe, Option<Digest>>> {
    let (prober, mut answers) = (prober(cx, action, true)?, BTreeMap::new());
    let anchors = &prober.anchors;
    let folders = std::env::split_paths(&action.search_path).map(on_disk);
    let folders: HashSet<PathBuf> = folders.flat_map(std::path::absolute).collect();
    // `ldconfig` may tell a command about any library.
    let reads_whole_table = accesses.programs.iter().any(|name| name.starts_with("ldconfig"));
    let mut names = BTreeSet::new();
    for (path, look, has_changed) in accesses.outside_inputs() {
        let name = path.file_name().map(name_to_text).unwrap_or_default();
        if path.parent().is_some_and(|folder| folders.contains(folder)) {
            names.insert((name.clone(), Look::Program));
        }
        names.extend(name.contains(".so").then_some((name, Look::Library)));
        let leads_to_anchor = [Some(&anchors.project), anchors.home.as_ref()]
            .into_iter()
            .any(|anchor| anchor.is_some_and(|anchor| on_disk(anchor).starts_with(path)));
        if (look == Look::Entry && leads_to_anchor)
            || (path == Path::new(LIBRARY_TABLE) && !reads_whole_table)
        {
            continue;
        }
        refuse_undeclared_result(cx, path)?;
        let probe = (anchors.portable(path), look);
        let mut answer = prober.answer(&probe, anchors);
        // Nobody knows what the command found in a file that has changed since.
        if has_changed {
            cx.warn(format!("{} changed while a command was using it", path.display()));
            answer = cx.files.observe(Subject::Now)?.map(|moment| moment.digest);
        }
        answers.insert(probe, answer);
    }
    answers.extend(names.into_iter().map(|probe| (probe.clone(), prober.answer(&probe, anchors))));
    cx.files.depend_on(&prober.files.seen());
    Ok(answers)
}

/// A file under `results/` may be out of date unless its target was made first.
fn refuse_undeclared_result(cx: &Context, path: &Path) -> Result<()> {
    let is_unnamed = |name: &str| paths::check_target_name(name).is_ok() && !cx.files.needs(name);
    // gcc looks for `../lib` from each folder of libraries.
    let is_needed = |folder| paths::owner(folder).is_some_and(|(name, _)| cx.files.needs(&name));
    let is_stray = || !path.exists() && path.ancestors().any(is_needed);
    match cx.files.owner(path)?.filter(|(target, _)| is_unnamed(target) && !is_stray()) {
        None => Ok(()),
        Some((target, rest)) => Err(refusal(format!(
            "a command uses {}, but the target does not name it; add {} to its `inputs`, so that \
             `{target}` is made first",
            path.display(),
            paths::results_of(&target).join(rest).display()
        ))),
    }
}

/// In a tree, an entry includes a file's content, and the content of a folder is all that is in it.
fn answer_inside<'a>(
    cx: &Context,
    tree: &Tree,
    probes: impl IntoIterator<Item = &'a Probe>,
) -> Result<Answers> {
    let anchors = cx.files.anchors()?;
    let entry = |path: &str| match (tree.files.get(path), tree.links.get(path)) {
        (Some(file), _) => {
            Some(Digest::of_value(&(file.content, matches!(file.origin, Origin::Found(_)))))
        }
        (_, Some(target)) => Some(Digest::of(anchors.portable(&on_disk(target)))),
        _ => (path.is_empty() || tree.folders.contains(path) || tree.below(path).next().is_some())
            .then(|| Digest::of("a folder")),
    };
    let answer = |(path, look): &Probe| match look {
        Look::Names => {
            let names = tree.below(path).map(|below| below.split('/').next());
            Some(Digest::of_value(&BTreeSet::from_iter(names)))
        }
        Look::Content => {
            let whole = |below| (below, entry(format!("{path}/{below}").trim_start_matches('/')));
            Some(Digest::of_value(&Vec::from_iter(tree.below(path).map(whole))))
        }
        _ => entry(path),
    };
    Ok(probes.into_iter().map(|probe| (probe.clone(), answer(probe))).collect())
}

fn changes(then: &Answers, now: &Answers) -> impl Iterator<Item = String> {
    const MOST_NAMED: usize = 5;
    let changed = then.iter().zip(now).filter(|(then, now)| then != now);
    let describe = |(((path, look), then), (_, now)): (&(Probe, Option<_>), &(_, Option<_>))| {
        let path = Some(path.trim_start_matches("./")).filter(|path| !path.is_empty());
        let path = path.unwrap_or(".");
        match (look, then, now) {
            (Look::Program, ..) => format!("PATH leads to another {path}"),
            (Look::Library, ..) => format!("the loader finds another {path}"),
            (_, None, _) => format!("{path} added"),
            (_, _, None) => format!("{path} removed"),
            (Look::Names, ..) => format!("the names in {path} changed"),
            _ => format!("{path} changed"),
        }
    };
    let mut all = Vec::from_iter(changed.map(describe));
    all.dedup();
    if all.len() > MOST_NAMED + 1 {
        let more = all.drain(MOST_NAMED..).count();
        all.push(format!("{more} more files changed"));
    }
    all.into_iter()
}
