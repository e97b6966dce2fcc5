//! Earlier winners, which a run times in turns with its own.

use std::collections::HashMap;

use anyhow::Result;
use graphrun_cache::Digest;
use parking_lot::Mutex;

use crate::results::{Best, Duel, DuelRules, Referee, Results};

/// A target's name, a digest of its device, and the identity of one of its problems.
type Slot = (String, Digest, String);

pub struct Rivals {
    /// The seconds in these rules are those of one target.
    rules: DuelRules,
    /// Each earlier winner's work and time.
    earlier: HashMap<Slot, (Digest, f64)>,
    /// The duels so far, by the work that has met the earlier winner. Holding the lock through a duel
    /// keeps another from using up its seconds.
    duels: Mutex<HashMap<(Slot, Digest), Duel>>,
}

impl Rivals {
    pub fn new<'a>(
        earlier: impl IntoIterator<Item = &'a Results>,
        threshold: f64,
        seconds: f64,
    ) -> Self {
        let of_target = |results: &'a Results| {
            results
                .best
                .iter()
                .filter_map(|best| Some((slot(results, best), (best.work?, best.winner.time_ms))))
        };
        let earlier = HashMap::from_iter(earlier.into_iter().flat_map(of_target));
        Self {
            rules: DuelRules { threshold, seconds, duels: earlier.len() },
            earlier,
            duels: Mutex::default(),
        }
    }

    /// Holds the duel of a new winner, if it has a rival. `share` is its part of the target's seconds,
    /// and `take_turns` times the rival's work in turns with it.
    pub fn meet(
        &self,
        (results, best): (&Results, &Best),
        share: f64,
        take_turns: impl FnOnce(Digest, &mut Referee) -> Result<()>,
    ) {
        let slot = slot(results, best);
        let Some((&(old, old_ms), new)) = self.earlier.get(&slot).zip(best.work) else { return };
        let rules = DuelRules { seconds: self.rules.seconds * share, ..self.rules };
        self.duels.lock().entry((slot, new)).or_insert_with(|| match old == new {
            true => Duel::EqualCode,
            false => {
                Duel::hold(rules, [old_ms, best.winner.time_ms], |referee| take_turns(old, referee))
            }
        });
    }

    /// The duel of this very winner, if it has had one.
    pub fn duel(&self, results: &Results, best: &Best) -> Option<Duel> {
        self.duels.lock().get(&(slot(results, best), best.work?)).cloned()
    }
}

fn slot(Results { target, device, .. }: &Results, best: &Best) -> Slot {
    (target.clone(), Digest::of_value(device), best.identity())
}
