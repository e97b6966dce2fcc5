//! Tables of edits to a manifest: those that must rerun certain nodes, and those that are mistakes.

use super::fixture::Project;
use super::samples::MANIFEST;

impl Project {
    /// Makes each edit in turn, and asserts which nodes it runs.
    #[track_caller]
    pub fn reruns(&self, edits: &[(&str, &str, &str)]) {
        for (from, to, nodes) in edits {
            println!("{from} -> {to}");
            self.edit(MANIFEST, from, to);
            self.make("").executed(nodes);
        }
    }

    /// Makes each edit alone, and asserts that it is refused with these words and its place.
    #[track_caller]
    pub fn refuses(&self, mistakes: &[(&str, &str, &str)]) {
        let (right, mut missed) = (self.read(MANIFEST), Vec::new());
        for (from, to, words) in mistakes {
            self.edit(MANIFEST, from, to);
            let outcome = self.run("make -q");
            if outcome.status == Some(0)
                || !outcome.stderr.contains(words)
                || !outcome.stderr.contains("graphrun.toml:")
            {
                missed.push(format!("{to} should give {words:?}, and gives:\n{}", outcome.stderr));
            }
            self.write(MANIFEST, &right);
        }
        assert!(missed.is_empty(), "{}", missed.join("\n"));
    }
}
