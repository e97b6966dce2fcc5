//! Keys. A key is a list of labelled ingredients. Its digest names a node in the store, and its
//! labels explain why a node ran again.

use std::collections::HashMap;
use std::fmt;

use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};

/// What a key stands for: one of the kinds of work, or a value that is kept beside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A download.
    Fetch,
    /// A compilation from source.
    Build,
    /// A launch or a measurement.
    Run,
    /// A comparison with a reference, or the computing of one.
    Validate,
    /// A command over other nodes' files.
    Post,
    /// A value that is only ever [remembered](crate::remember), and never demanded. It is no work,
    /// so it is not counted.
    Memory,
    /// An attempt to prove a winner wrong.
    Audit,
}

impl Kind {
    /// Every kind of work, in the order of a pipeline.
    pub const ALL: [Self; 6] =
        [Self::Fetch, Self::Build, Self::Run, Self::Validate, Self::Audit, Self::Post];

    /// The kind's name in output.
    pub fn name(self) -> &'static str {
        ["fetch", "build", "run", "validate", "post", "memory", "audit"][self as usize]
    }

    /// The position of a kind of work in [`Self::ALL`].
    pub(crate) fn position(self) -> usize {
        Self::ALL.iter().position(|kind| *kind == self).unwrap_or_default()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Everything that a node's outcome depends on. No absolute path, time or host name belongs here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    kind: Kind,
    ingredients: Vec<(String, Ingredient)>,
    /// The true values of the masked ingredients, by label. They are never stored.
    #[serde(skip)]
    unmasked: Vec<(String, Ingredient)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Ingredient {
    Text(String),
    Content(Digest),
    /// Keeps the outcome out of the shared cache.
    Local,
}

impl Key {
    /// Starts a key. `action` names what is done and the version of its stored outcome, such as
    /// `step 1`: raise the number whenever the same ingredients would give another outcome.
    pub fn new(kind: Kind, action: &str) -> Self {
        Self { kind, ingredients: Vec::new(), unmasked: Vec::new() }.text("action", action)
    }

    /// Adds a short value. A change of it is explained as "driver 580.1 -> 580.2". Keys are
    /// stored and shared, so a value that may hold a URL's credentials is added by its digest.
    #[must_use]
    pub fn text(mut self, label: impl Into<String>, value: impl fmt::Display) -> Self {
        let text = value.to_string();
        if has_url_credentials(&text) {
            return self.content(label, Digest::of(text));
        }
        self.ingredients.push((label.into(), Ingredient::Text(text)));
        self
    }

    /// Adds content by its digest. A change of it is explained as "inc/tile.h changed".
    #[must_use]
    pub fn content(mut self, label: impl Into<String>, digest: Digest) -> Self {
        self.ingredients.push((label.into(), Ingredient::Content(digest)));
        self
    }

    /// Adds a value that must be neither stored nor printed. It enters the digest as
    /// [`Key::text`] would, and `mask` stands for it everywhere else.
    #[must_use]
    pub fn masked(mut self, label: &str, value: String, mask: String) -> Self {
        self.unmasked.push((label.into(), Ingredient::Text(value)));
        self.text(label, mask)
    }

    fn unmasked(&self, label: &str) -> Option<&Ingredient> {
        self.unmasked.iter().find(|(masked, _)| masked == label).map(|(_, value)| value)
    }

    /// Marks a key that may not cover everything, for the reason that the label names. Its outcome
    /// stays out of the shared cache.
    #[must_use]
    pub fn local(mut self, label: impl Into<String>) -> Self {
        self.ingredients.push((label.into(), Ingredient::Local));
        self
    }

    pub(crate) fn is_local(&self) -> bool {
        self.ingredients.iter().any(|(_, ingredient)| *ingredient == Ingredient::Local)
    }

    /// The node's kind.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The node's name in the store.
    pub fn digest(&self) -> Digest {
        let ingredients = self.ingredients.iter();
        let ingredients =
            ingredients.map(|(label, value)| (label, self.unmasked(label).unwrap_or(value)));
        Digest::of_value(&(self.kind, Vec::from_iter(ingredients)))
    }

    /// Describes each ingredient in which this key differs from an earlier one.
    pub(crate) fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let mut before: HashMap<_, _> = earlier.ingredients.iter().map(|(l, i)| (l, i)).collect();
        let mut changes = Vec::new();
        for (label, now) in &self.ingredients {
            let unmasked = self.unmasked(label);
            match (before.remove(label), now) {
                (Some(old), _) if old == now || Some(old) == unmasked => {}
                // The earlier key may have been stored without a mask.
                (Some(_), Ingredient::Text(mask)) if unmasked.is_some() => {
                    changes.push(format!("{label} changed to {}", visible(mask)));
                }
                (Some(Ingredient::Text(old)), Ingredient::Text(new)) => {
                    changes.push(format!("{label} {} -> {}", visible(old), visible(new)));
                }
                (Some(_), _) => changes.push(format!("{label} changed")),
                (None, _) => changes.push(format!("{label} added")),
            }
        }
        let removed = earlier.ingredients.iter().filter(|(label, _)| before.contains_key(label));
        changes.extend(removed.map(|(label, _)| format!("{label} removed")));
        if changes.is_empty() {
            changes.push("the order of its inputs changed".into());
        }
        changes
    }
}

/// Whether a URL in the text has a user or a query.
fn has_url_credentials(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let address = rest.split(char::is_whitespace).next().unwrap_or_default();
        address.contains('?') || address.split('/').next().is_some_and(|host| host.contains('@'))
    })
}

fn visible(text: &str) -> &str {
    if text.is_empty() { "(none)" } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build() -> Key {
        Key::new(Kind::Build, "test 1")
    }

    #[test]
    fn a_change_is_named_by_its_ingredient() {
        let old = build().content("a.h", Digest::of("1")).text("driver", "580.1").text("gone", 1);
        let new = build().content("a.h", Digest::of("2")).text("driver", "580.2").text("new", 1);
        assert_eq!(
            new.changes_since(&old),
            ["a.h changed", "driver 580.1 -> 580.2", "new added", "gone removed"]
        );
    }

    #[test]
    fn a_masked_value_is_hashed_like_text_but_never_stored_or_shown() {
        let plain = build().text("flags", "private");
        let masked = build().masked("flags", "private".into(), "#1".into());
        assert_eq!(masked.digest(), Digest::of_value(&plain));
        let stored = postcard::to_stdvec(&masked).unwrap();
        assert_eq!(postcard::from_bytes(&stored), Ok(build().text("flags", "#1")));
        assert_eq!(masked.text("new", 1).changes_since(&plain), ["new added"]);
        let other = build().masked("flags", "other".into(), "#2".into());
        assert_eq!(other.changes_since(&plain), ["flags changed to #2"]);
    }

    #[test]
    fn neighbouring_ingredients_do_not_run_together() {
        assert_ne!(build().text("ab", "c").digest(), build().text("a", "bc").digest());
        assert_ne!(build().digest(), Key::new(Kind::Run, "test 1").digest());
    }
}
