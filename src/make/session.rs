//! Lets a command such as `pack` read what targets have published, without publishing anything
//! itself.

use std::collections::HashMap;

use anyhow::{Result, bail};
use graphrun_cache::Store;
use graphrun_graph::{Engine, Facts, History};

use super::goals::Goals;
use super::ownership::listing;
use super::request::MakeRequest;
use super::run::make;
use super::state_folder::last_snapshot;
use super::summary::RunSummary;
use crate::input::name_to_text;
use crate::recipe::{Context, Devices, Files, Listing, Progress, RunContext};

pub struct ReadOnlySession<'a> {
    /// What became of the targets that were made first.
    pub made: RunSummary,
    run: &'a RunContext<'a>,
    engine: &'a Engine<'a>,
    facts: &'a Facts,
    listings: HashMap<String, Listing>,
}

impl ReadOnlySession<'_> {
    /// Makes the targets `first` as `make` would, and then does `work`.
    pub fn after<T>(
        first: Vec<String>,
        request: &MakeRequest,
        progress: &Progress,
        work: impl FnOnce(ReadOnlySession) -> Result<T>,
    ) -> Result<T> {
        let made = match first.is_empty() {
            true => RunSummary::default(),
            false => {
                let goals = Goals { targets: first, ..request.goals.clone() };
                make(&MakeRequest { goals, ..request.clone() }, progress, None)?
            }
        };
        let snapshot = last_snapshot();
        let memos = made.targets.iter().filter(|target| target.status.is_published());
        let memos = memos.filter_map(|target| snapshot.made(&target.name));
        let listings =
            memos.map(|memo| (memo.name.to_string(), listing(&memo, &snapshot.facts))).collect();

        let store = Store::from_env(request.offline)?;
        let origin = name_to_text(request.goals.origin()?);
        let selector = request.choices.device.clone();
        let mut devices = Devices::new(&request.executor, selector, &snapshot)?;
        devices.architecture = request.architecture;
        let run = request.run_context(&store, progress, &devices, &origin);
        let engine = Engine::new(&store, progress, request.policy, request.jobs)?;
        let facts = &snapshot.facts;
        let result = work(ReadOnlySession { made, run: &run, engine: &engine, facts, listings });
        store.finish();
        store.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
        result
    }

    /// Whether the target is up to date, so that its files can be read.
    pub fn has(&self, target: &str) -> bool {
        self.listings.contains_key(target)
    }

    /// Fails unless every target was made.
    pub fn require_all(&self) -> Result<()> {
        match self.made.targets.iter().find(|target| !self.has(&target.name)) {
            Some(target) => bail!("results/{} {}", target.name, target.status.in_words()),
            None => Ok(()),
        }
    }

    /// Returns a recipe's context that may read the files of every target that was made.
    pub fn context<'a>(&'a self, name: &'a str) -> Context<'a> {
        let files = Files::with_needs(self.facts, self.listings.clone(), self.run.store);
        Context::new(name, self.run, files, self.engine.scope(name, History::default()))
    }
}
