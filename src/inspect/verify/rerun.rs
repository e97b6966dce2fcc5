//! Makes one target again in an empty store, from the published files of the targets that it needs.
//!
//! Because the needed targets are not rerun with it, a difference shows only in the target that
//! causes it, and a step that reads timings gets the recorded ones.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context as _, Result};
use graphrun_cache::{Digest, Store};
use graphrun_graph::{Engine, Facts, History, Snapshot};
use graphrun_kernels::BUNDLED;
use tempfile::TempDir;

use super::outcome::{TargetFindings, VerifyStatus};
use crate::frontend::manifest;
use crate::input::paths::{published_path, results_of};
use crate::input::{Array, Choices, describe};
use crate::inspect::published::files_of;
use crate::make::{MakeRequest, Project};
use crate::recipe::{
    Artifact, Context, Devices, Executor, Files, Product, Progress, RunContext, Target,
};
use crate::results::DeviceInfo;
use crate::results::provenance::{self, Provenance};

pub struct Rerun<'a> {
    request: &'a MakeRequest,
    bundled: bool,
    progress: &'a Progress,
    facts: Facts,
    /// The projects loaded so far, by manifest and choices, each with the files that its front end
    /// read.
    projects: HashMap<String, (Project, BTreeMap<String, Digest>)>,
    /// The devices chosen so far, by the name of the recorded device.
    devices: HashMap<Option<String>, Devices>,
    store: Store,
    /// The store's folder. It is the last field so that it is dropped after the store.
    _folder: TempDir,
}

impl<'a> Rerun<'a> {
    pub fn new(request: &'a MakeRequest, bundled: bool, progress: &'a Progress) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary store; set TMPDIR")?;
        Ok(Self {
            request,
            bundled,
            progress,
            facts: Facts::default(),
            projects: HashMap::new(),
            devices: HashMap::new(),
            store: Store::open(folder.path())?,
            _folder: folder,
        })
    }

    pub(super) fn target(
        &mut self,
        name: &str,
        recorded: Option<&Provenance>,
        findings: &mut TargetFindings,
    ) -> Result<VerifyStatus> {
        let Self { request, bundled, progress, facts, projects, devices, store, .. } = self;
        let own_manifest = || Some((manifest::find()?.display().to_string(), Choices::default()));
        let definition = recorded
            .map(|recorded| (recorded.manifest.clone(), recorded.choices.without_recording()));
        let Some((origin, choices)) = definition.or_else(own_manifest) else {
            return Ok(not_rerun(name, findings));
        };
        let key = serde_json::to_string(&(&origin, &choices))?;
        if !projects.contains_key(&key) {
            let files = Files::new(facts).in_bundle(*bundled);
            let project = Project::load(&files, Path::new(&origin), &choices)?;
            projects.insert(key.clone(), (project, files.inputs()));
        }
        let (project, manifests) = &projects[&key];
        let target =
            match (project.graph.position(name).map(|index| &project.targets[index]), recorded) {
                (Some(target), None) if target.recipe.measures() => {
                    return Ok(not_rerun(name, findings));
                }
                (Some(target), _) => target,
                (None, None) => return Ok(not_rerun(name, findings)),
                (None, Some(_)) => anyhow::bail!("{origin} no longer has this target"),
            };
        if target.recipe.kind() == "fetch" && (*bundled || request.offline) {
            let why = if *bundled {
                "the bundle holds what it fetched"
            } else {
                "--offline forbids fetching"
            };
            findings.notes.push(why.into());
            return Ok(VerifyStatus::NotRerun);
        }

        let device = recorded.and_then(|recorded| recorded.device.as_ref());
        let device_name = device.map(|device| device.name.clone());
        if !devices.contains_key(&device_name) {
            devices.insert(
                device_name.clone(),
                choose_device(target, device, request, facts, progress)?,
            );
        }
        let run = RunContext {
            choices: &choices,
            manifests: manifests.clone(),
            measures: target.recipe.measures(),
            winners: recorded.map(|recorded| &recorded.programs[..]),
            ..request.run_context(store, progress, &devices[&device_name], &origin)
        };
        let needs = target.needs.iter().map(|(need, _)| Ok((need.clone(), files_of(need)?)));
        let files =
            Files::with_needs(facts, needs.collect::<Result<_>>()?, store).in_bundle(*bundled);
        let engine = Engine::new(store, *progress, run.policy, run.jobs)?;
        let cx = Context::new(name, &run, files, engine.scope(name, History::default()));
        let product = target.recipe.make(&cx)?;

        let digests = |listing: BTreeMap<String, graphrun_graph::Content>| {
            BTreeMap::from_iter(listing.into_iter().map(|(name, content)| (name, content.digest)))
        };
        let (before, now) = match (recorded, product.files.get(provenance::FILE)) {
            (Some(recorded), Some(Artifact::Bytes(bytes))) => {
                let again: Provenance = serde_json::from_slice(bytes)?;
                compare_origins(recorded, &again, findings);
                (recorded.outputs.clone(), again.outputs)
            }
            _ => {
                let made = product.files.iter().map(|(name, file)| (name.clone(), file.content()));
                (digests(files_of(name)?), digests(made.collect()))
            }
        };
        for file in before.keys().chain(now.keys()) {
            let path = published_path(name, file);
            let cause = match (before.get(file), now.get(file)) {
                (before, now) if before == now => continue,
                (None, _) => "a rerun gives this output, which was not published".into(),
                (_, None) => "a rerun does not give this output".into(),
                _ => format!(
                    "a rerun gives another output{}",
                    array_difference(&path, &product, file, store).unwrap_or_default()
                ),
            };
            findings.differs(path, cause);
        }
        Ok(VerifyStatus::Reproduced)
    }
}

/// Reports a folder that cannot be rerun, because it has no provenance and is not a step or a fetch
/// of the manifest.
fn not_rerun(name: &str, findings: &mut TargetFindings) -> VerifyStatus {
    let folder = results_of(name);
    match folder.join(crate::results::FILE).exists() {
        true => {
            findings.differs(folder.join(provenance::FILE), "it is missing, or not this target's")
        }
        false => findings
            .notes
            .push("it has no provenance, and is no step or fetch of the manifest".into()),
    }
    VerifyStatus::NotRerun
}

/// Picks the device that the user chose, or else the recorded device, another of its type, or the
/// default.
fn choose_device(
    target: &Target,
    recorded: Option<&DeviceInfo>,
    request: &MakeRequest,
    facts: &Facts,
    progress: &Progress,
) -> Result<Devices> {
    let select = |selector| Devices::new(&Executor::default(), selector, &Snapshot::default());
    let preferred = recorded
        .filter(|_| request.choices.device.is_none())
        .map(|device| [&device.name, &device.kind]);
    for selector in preferred.into_iter().flatten() {
        let devices = select(Some(selector.clone()))?;
        let language =
            target.as_kernel().map(|kernel| kernel.workload.language()).unwrap_or_default();
        if devices.pool(language, &Files::new(facts), progress).is_ok() {
            return Ok(devices);
        }
    }
    select(request.choices.device.clone())
}

/// Compares the inputs, sources, device and version of a rerun with the recorded ones.
fn compare_origins(recorded: &Provenance, again: &Provenance, findings: &mut TargetFindings) {
    for (path, digest) in &again.inputs {
        // Another release may keep a file, such as a CK program's reference, in another place.
        let has_moved = || {
            recorded.graphrun != again.graphrun && recorded.inputs.values().any(|old| old == digest)
        };
        if !recorded.inputs.contains_key(path) && !has_moved() {
            findings.differs(path, "a rerun reads this input, which its provenance lacks");
        }
    }
    let (inputs_match, mut has_other_library) = (findings.differences.is_empty(), false);
    for program in &recorded.programs {
        let Some(rebuilt) =
            again.programs.iter().find(|rebuilt| rebuilt.is_for(&program.sweep, &program.problem))
        else {
            let cause = format!("it no longer has the problem `{}`", describe(&program.problem));
            findings.differs(&recorded.manifest, cause);
            continue;
        };
        for (file, digest) in program.sources.iter().filter(|_| inputs_match) {
            if rebuilt.sources.get(file) == Some(digest) {
                continue;
            }
            // The library changes with graphrun's releases, so there the outputs alone decide.
            match Path::new(file).starts_with(BUNDLED) {
                true => has_other_library = true,
                false => findings.differs(file, "this source differs from its provenance"),
            }
        }
    }
    if has_other_library {
        let note =
            "it was made with another version of graphrun's library, which may round differently";
        findings.notes.push(note.into());
    }
    if let Some((before, now)) = recorded.device.as_ref().zip(again.device.as_ref())
        && (&before.name, &before.driver) != (&now.name, &now.driver)
    {
        findings.notes.push(format!(
            "it was made on {} (driver {}) and rerun on {} (driver {}), which may round differently",
            before.name, before.driver, now.name, now.driver
        ));
    }
    if recorded.graphrun != again.graphrun {
        findings.notes.push(format!(
            "it was made by graphrun {}, and this is {}",
            recorded.graphrun, again.graphrun
        ));
    }
}

/// Says how far a published array is from the rerun's, which tells rounding from a wrong answer.
fn array_difference(
    published: &Path,
    product: &Product,
    file: &str,
    store: &Store,
) -> Option<String> {
    published.extension().filter(|extension| *extension == "npy")?;
    let before = Array::decode(std::fs::read(published).ok()?).ok()?;
    let now = Array::decode(store.blob(product.files.get(file)?.content().digest)?).ok()?;
    if before.shape != now.shape {
        return Some(format!(", of shape {:?} for {:?}", now.shape, before.shape));
    }
    let pairs = before.numbers().zip(now.numbers());
    let gaps = pairs.filter(|(a, b)| a.to_bits() != b.to_bits()).map(|(a, b)| (a - b).abs());
    let (count, worst) = gaps.fold((0, 0.0), |(count, worst), gap| {
        (count + 1, std::cmp::max_by(worst, gap, f64::total_cmp))
    });
    let all = now.numbers().count();
    (count > 0).then(|| format!(": {count} of {all} elements differ, by at most {worst:.1e}"))
}
