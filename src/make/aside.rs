//! Work that reads what targets have published, and publishes nothing itself.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};
use graphrun_cache::Store;
use graphrun_graph::{Engine, Facts, History};

use super::{Report, Request, Standing, last_snapshot, make, publish};
use crate::make::project::Goals;
use crate::recipe::context::{Context, RunContext};
use crate::recipe::devices::Devices;
use crate::recipe::files::{Files, Listing};
use crate::recipe::progress::Progress;

pub struct Aside<'a> {
    /// What became of the targets that were made first.
    pub made: Report,
    run: &'a RunContext<'a>,
    engine: &'a Engine<'a>,
    facts: &'a Facts,
    listings: HashMap<String, Listing>,
}

impl Aside<'_> {
    /// Makes the targets `first` as `make` would, and then does `work`.
    pub fn after<T>(
        first: Vec<String>,
        request: &Request,
        progress: &Progress,
        work: impl FnOnce(Aside) -> Result<T>,
    ) -> Result<T> {
        let made = match first.is_empty() {
            true => Report::default(),
            false => {
                let goals = Goals { targets: first, ..request.goals.clone() };
                make(&Request { goals, ..request.clone() }, progress)?
            }
        };
        let mut snapshot = last_snapshot();
        let is_made = |name: &str| {
            made.targets.iter().any(|target| {
                target.name == name
                    && matches!(target.standing, Standing::UpToDate | Standing::Made)
            })
        };
        let memos = snapshot.memos.iter().filter(|memo| is_made(&memo.name));
        let listings = memos
            .map(|memo| (memo.name.clone(), publish::listing(memo, &snapshot.facts)))
            .collect();

        let store = Store::from_env(request.offline)?;
        let origin = request.goals.origin()?.to_string_lossy().into_owned();
        let selector = request.choices.device.clone();
        let devices = Devices::new(&request.executor, selector, &mut snapshot)?;
        let run = request.run(&store, progress, &devices, &origin, BTreeMap::new(), true);
        let engine = Engine::new(&store, progress, request.policy, request.jobs)?;
        let facts = &snapshot.facts;
        let result = work(Aside { made, run: &run, engine: &engine, facts, listings });
        store.finish();
        store.take_warnings().into_iter().for_each(|warning| progress.warn(warning));
        result
    }

    pub fn has(&self, target: &str) -> bool {
        self.listings.contains_key(target)
    }

    /// Fails unless all were made.
    pub fn require_all(&self) -> Result<()> {
        match self.made.targets.iter().find(|target| !self.has(&target.name)) {
            Some(target) => bail!("results/{} {}", target.name, target.standing.in_words()),
            None => Ok(()),
        }
    }

    /// One that may read all that was made.
    pub fn context<'a>(&'a self, name: &'a str) -> Context<'a> {
        Context {
            name,
            run: self.run,
            files: Files::with_needs(self.facts, self.listings.clone(), self.run.store),
            scope: self.engine.scope(name, History::default()),
        }
    }
}
