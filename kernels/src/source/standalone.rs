//! Joins a program's files into one text, which compiles without graphrun.

use std::collections::BTreeMap;

use graphrun_cache::Digest;

use super::lex::{self, Stripped};
use super::preprocess::{MOST_PASSES, Preprocessor, Reading};
use crate::model::device::Device;
use crate::model::program::Program;
use crate::model::source::{STAGED_PREFIX, unmarked};

impl Program {
    /// The main file, with the headers that this variant reaches in place of their includes. The
    /// defines are not in it.
    pub fn standalone_text(&self, device: &Device) -> String {
        let passes = Preprocessor::new(self, device, Reading::Directives).passes();
        let included = BTreeMap::from_iter(passes.take(MOST_PASSES).flat_map(|pass| pass.included));
        let forced = included.iter().filter(|(way, _)| way.len() == 2 && way[0] == 0);
        let forced =
            forced.map(|(way, name)| self.inlined(&self.source.staged[name], way, &included));
        forced.chain([self.inlined(&self.source.main, &[1], &included)]).collect()
    }

    fn inlined(
        &self,
        text: &str,
        way: &[usize],
        included: &BTreeMap<Vec<usize>, String>,
    ) -> String {
        let (label, text) = unmarked(text).unwrap_or((String::new(), text));
        let mut lines = Vec::from_iter(text.trim_end().lines().map(String::from));
        let mut guard = None;
        for (at, line) in lex::lines(text).iter().enumerate() {
            let way = [way, &[at]].concat();
            let header = match (line.directive(), included.get(&way)) {
                (_, Some(name)) => self.inlined(&self.source.staged[name], &way, included),
                (Some("include"), _) if lex::spell(&line.tokens).contains(STAGED_PREFIX) => {
                    String::new()
                }
                (Some("pragma"), _) if lex::spell(&line.tokens) == "once" => {
                    format!("#define {}", guard.insert(format!("ONCE_{:.16}", Digest::of(&label))))
                }
                _ => continue,
            };
            // A directive may span lines, through splices and comments.
            let own = &mut lines[line.number - 1..];
            let ends = |count: &usize| {
                Stripped::of(&(own[..*count].join("\n") + "\n;")).bytes.ends_with(b"\n;")
            };
            let count = (1..own.len()).find(ends).unwrap_or(own.len());
            own[..count].iter_mut().for_each(String::clear);
            own[0] = header;
        }
        let text = lines.join("\n");
        match guard {
            Some(guard) => format!("#ifndef {guard}\n{text}\n#endif\n"),
            None => text + "\n",
        }
    }
}
