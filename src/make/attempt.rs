//! One attempt to make one target: runs its recipe, and then publishes or withdraws its files.

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_graph::{EncodedMemo, Engine, FactId, History, Memo, Pending, Snapshot, Tally};

use super::history::Recorder;
use super::outline::Outline;
use super::ownership::{EarlierFiles, listing};
use super::publish::publish;
use super::request::MakeRequest;
use super::summary::{TargetStatus, TargetSummary};
use crate::input::Exit;
use crate::input::paths::{published_path, results_of};
use crate::recipe::{Artifact, Context, Files, Listing, Product, RunContext, Target};
use crate::results::provenance::{self, Provenance};
use crate::results::{Results, failed_sweep};

/// What became of a target.
pub struct Attempt {
    pub summary: TargetSummary,
    /// The target's new memo, or `None` if its recipe was not needed or not reached.
    pub memo: Option<EncodedMemo>,
}

pub struct TargetMaker<'a> {
    pub request: &'a MakeRequest,
    pub run: &'a RunContext<'a>,
    pub engine: &'a Engine<'a>,
    /// The snapshot, whose memos are those of earlier runs.
    pub snapshot: &'a Snapshot,
    pub outline: &'a Outline,
    pub recorder: Option<&'a Recorder>,
}

impl TargetMaker<'_> {
    /// Runs a target's recipe. `needed` are the memos of the targets that it needs, and
    /// `upstream` gives all that those, and the targets before them, have read.
    pub fn make(
        &self,
        target: &Target,
        setting: Digest,
        needed: &[Memo],
        upstream: &dyn Fn() -> Vec<FactId>,
    ) -> Attempt {
        let (name, &Self { run, snapshot, .. }) = (&target.name, self);
        let (facts, earlier) = (&snapshot.facts, snapshot.memos.get(name));
        self.discard_failed_sweep(name);
        let listings = needed.iter().map(|memo| (memo.name.to_string(), listing(memo, facts)));
        let files = Files::with_needs(facts, listings.collect(), run.store);
        let history = earlier.map(|memo| History::decode(&memo.history)).unwrap_or_default();
        let cx = Context::new(name, run, files, self.engine.scope(name, history));
        let result = target.recipe.make(&cx).and_then(|product| {
            if self.quotes_manifest(&product) {
                cx.files.depend_on(&self.outline.facts);
            }
            if let Some((recorder, results)) = self.recorder.zip(product.results()) {
                let read = [cx.files.seen(), self.outline.facts.clone(), upstream()].concat();
                if let Err(error) = recorder.record(run, results, facts, &read) {
                    cx.warn(format!("this run is not in the history: {error:#}"));
                }
            }
            let earlier = EarlierFiles::find(run.origin, name, snapshot);
            // A step's files are all stored, so one of this name is not graphrun's.
            let has_provenance =
                matches!(product.files.get(provenance::FILE), Some(Artifact::Bytes(_)));
            Ok((
                publish(&product, earlier, snapshot, run, self.request.is_read_only())?,
                has_provenance,
                product,
            ))
        });
        let history = cx.scope.into_history(result.is_ok());
        let ((published, has_changed), has_provenance, mut product) = match result {
            Ok(published) => published,
            Err(error) if error.is::<Pending>() => {
                return self.give_up(target, TargetStatus::OutOfDate, Some(history));
            }
            Err(error) => return self.fail(target, &error, history, cx.failed_sweep.into_inner()),
        };
        let mut summary = std::mem::take(&mut product.summary);
        if let Some(reason) = cx.untraced.get() {
            summary =
                format!("{summary}\nresults/{name} is untraced: {reason}").trim_start().into();
        }
        let tally = history.tally(false);
        let memo = Memo {
            setting: Some(setting),
            manifests: has_provenance.then_some(self.outline.manifests_digest),
            needs: needed.iter().map(|memo| (memo.name.to_string(), memo.product)).collect(),
            inputs: cx.files.seen().into_iter().collect(),
            nodes: tally.nodes(),
            summary: summary.into(),
            history: history.encode().into(),
            ..Memo::unfinished(name, run.origin)
        };
        let mut attempt = self.succeed(memo, &published, has_changed, tally);
        if self.request.publishes_nothing {
            attempt.summary.results =
                product.results().and_then(|bytes| serde_json::from_slice(bytes).ok());
        }
        attempt
    }

    /// Whether a trial's log names a line of the manifest, which any edit may move.
    fn quotes_manifest(&self, product: &Product) -> bool {
        let Some(results) = product.results() else { return false };
        self.outline
            .manifests
            .keys()
            .any(|file| memchr::memmem::find(results, format!("{file}:").as_bytes()).is_some())
    }

    /// Gives a target's provenance the new digests of the manifest, after an edit that was about others.
    pub fn renew_provenance(&self, memo: Memo) -> Result<Attempt> {
        let Self { run, snapshot, outline, .. } = *self;
        let mut recorded = Provenance::read(&results_of(&memo.name))?;
        recorded.inputs.extend(outline.manifests.clone());
        let files = listing(&memo, &snapshot.facts)
            .into_iter()
            .map(|(name, content)| (name, Artifact::Stored(content)));
        let product = Product {
            files: files.chain([(provenance::FILE.into(), Artifact::json(&recorded)?)]).collect(),
            ..Product::default()
        };
        let (published, has_changed) = publish(
            &product,
            EarlierFiles::find(run.origin, &memo.name, snapshot),
            snapshot,
            run,
            self.request.is_read_only(),
        )?;
        let tally = Tally::cached(memo.nodes);
        Ok(self.succeed(memo, &published, has_changed, tally))
    }

    /// Completes the memo of a target that has published these files.
    fn succeed(&self, memo: Memo, published: &Listing, has_changed: bool, tally: Tally) -> Attempt {
        let output = |(file, content): (&String, &_)| {
            self.snapshot.facts.written(published_path(&memo.name, file), *content)
        };
        let outputs = published.iter().map(output).collect();
        let manifests = memo.manifests.and(Some(self.outline.manifests_digest));
        let memo = Memo { outputs, manifests, product: Digest::of_value(published), ..memo };
        let status = match (has_changed || tally.total().ran > 0, self.run.policy.dry_run) {
            (false, _) => TargetStatus::UpToDate,
            (true, false) => TargetStatus::Made,
            (true, true) => TargetStatus::WouldPublish,
        };
        let summary = TargetSummary::up_to_date(&memo, self.request.histories);
        Attempt { summary: TargetSummary { status, tally, ..summary }, memo: Some(memo.encode()) }
    }

    /// Reports a failure, and keeps the trials that the target had run.
    fn fail(
        &self,
        target: &Target,
        error: &anyhow::Error,
        history: History,
        sweep: Option<Results>,
    ) -> Attempt {
        let (name, progress, message) = (&target.name, self.run.progress, format!("{error:#}"));
        // With outdated devices, the target gets another attempt.
        if !self.run.devices.are_outdated() {
            progress.note(format!("error: {name}: {message}"));
        }
        let status = TargetStatus::Failed { message, exit: Exit::of(error) };
        let mut attempt = self.give_up(target, status, Some(history));
        if let Some(sweep) = sweep.as_ref().filter(|_| !self.request.is_read_only()) {
            let path = failed_sweep::path(name).display().to_string();
            match failed_sweep::save(sweep) {
                Ok(()) => {
                    progress.note(format!("{name}: every trial and its whole log is in {path}"))
                }
                Err(error) => progress.warn(format!("{error:#}")),
            }
        }
        attempt.summary.failed_trials = sweep.map(|sweep| sweep.trials).unwrap_or_default();
        attempt
    }

    /// Ends an attempt without a product, and withdraws what the target published before.
    pub fn give_up(
        &self,
        target: &Target,
        status: TargetStatus,
        history: Option<History>,
    ) -> Attempt {
        let (name, earlier) = (&target.name, self.snapshot.memos.get(&target.name));
        self.discard_failed_sweep(name);
        if !self.request.is_read_only() {
            let mut files = EarlierFiles::find(self.run.origin, name, self.snapshot);
            if earlier.is_none() {
                files.expect(target.recipe.declared_outputs());
            }
            files.withdraw_all(self.run.progress);
        }
        let encoded = history.as_ref().map(History::encode);
        let memo = Memo {
            history: encoded.map(Into::into).or_else(|| Some(earlier?.history)).unwrap_or_default(),
            needs: target.needs.iter().map(|(name, _)| (name.clone(), Digest::of(""))).collect(),
            summary: match &status {
                TargetStatus::Failed { message, .. } => message.clone().into(),
                other => format!("it {}", other.in_words()).into(),
            },
            ..Memo::unfinished(name, self.run.origin)
        };
        let tally =
            history.as_ref().map(|history| history.tally(status != TargetStatus::OutOfDate));
        let summary = TargetSummary {
            tally: tally.unwrap_or_default(),
            history: history.filter(|_| self.request.histories),
            ..TargetSummary::new(name, status)
        };
        Attempt { summary, memo: Some(memo.encode()) }
    }

    /// Removes the trials that a target's last attempt left, if that attempt did not succeed.
    fn discard_failed_sweep(&self, name: &str) {
        if self.snapshot.made(name).is_none() && !self.request.is_read_only() {
            failed_sweep::discard(name);
        }
    }
}
