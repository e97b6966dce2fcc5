//! Keeps an action in the store, so that it can run again once its files have changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::{Content, Key, Kind};
use serde::{Deserialize, Serialize};

use super::definition::Action;
use super::tree::{Origin, Tree, TreeFile};
use crate::input::secrets::is_secret;
use crate::input::{mask_credentials, on_disk};
use crate::recipe::{Context, SideRecord};

/// The most bytes of the user's files that are stored for one action. Any others must stay as they are.
const MOST_BYTES: u64 = 16 << 20;

#[derive(Clone, Serialize, Deserialize)]
struct KeptAction {
    words: Vec<String>,
    env: BTreeMap<String, String>,
    start: String,
    /// Each file's content, and whether it mentions the tree's root.
    files: BTreeMap<String, (Content, bool)>,
    folders: BTreeSet<String>,
    links: BTreeMap<String, String>,
}

fn record(name: Digest) -> SideRecord<KeptAction> {
    // It holds the command's environment, which must not reach a shared cache.
    let key = Key::new(Kind::Memory, "kept action 1").content("subject", name);
    SideRecord::named("kept action", key.local("environment"))
}

impl Action {
    /// Keeps the action under a name, unless its command holds credentials.
    pub fn keep(&self, cx: &Context, name: Digest) -> Result<()> {
        let Self { words, env, tree: Tree { start, files, folders, links }, .. } = self.clone();
        let has_credentials =
            words.iter().chain(env.values()).any(|text| mask_credentials(text) != *text);
        if cx.run.policy.dry_run || has_credentials || record(name).get(cx).is_some() {
            return Ok(());
        }
        let own = files.values().filter_map(|file| match &file.origin {
            Origin::Named(path) | Origin::Found(path) => {
                Some((on_disk(path).metadata().ok()?.len(), on_disk(path)))
            }
            _ => None,
        });
        let mut room = MOST_BYTES;
        for (size, path) in BTreeSet::from_iter(own) {
            let Some(left) = room.checked_sub(size) else { break };
            room = left;
            // A file that has just gone only makes the action one that cannot run again.
            let _ = (!is_secret(&path)).then(|| cx.store().put_file(&path));
        }
        let files = files
            .into_iter()
            .map(|(path, file)| (path, (file.content, file.mentions_root)))
            .collect();
        record(name).set(cx, &KeptAction { words, env, start, files, folders, links })
    }

    /// The kept action of this name. This one, its successor, lends it the files that have not changed.
    pub fn predecessor(&self, cx: &Context, name: Digest) -> Result<Self> {
        let KeptAction { words, env, start, files, folders, links } =
            record(name).get(cx).context("the store does not have the old winner")?;
        let today = HashMap::<_, _>::from_iter(
            self.tree.files.values().map(|file| (file.content.digest, &file.origin)),
        );
        let file = |(path, (content, mentions_root)): (String, (Content, bool))| {
            let origin =
                today.get(&content.digest).map_or(Origin::Stored, |&origin| origin.clone());
            (path, TreeFile { content, origin, mentions_root })
        };
        let tree = Tree { start, files: files.into_iter().map(file).collect(), folders, links };
        let old = Self::new(&cx.files, self.key.clone().content("kept", name), words, env, tree)?;
        Ok(Self { uses_drivers: self.uses_drivers, limit: self.limit, ..old })
    }
}
