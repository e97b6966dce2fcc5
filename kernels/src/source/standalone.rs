//! Joins a program's files into one text, which compiles without graphrun.

use std::collections::BTreeMap;

use graphrun_cache::Digest;

use super::lex::{lex, spell};
use super::walk::{GuessedWalks, MOST_GUESSED_WALKS};
use crate::model::device::Device;
use crate::model::program::Program;
use crate::model::source::{STAGED_PREFIX, unmarked};

impl Program {
    /// The main file, with the headers that this variant reaches in place of their includes. The
    /// defines are not in it.
    pub fn standalone_text(&self, device: &Device) -> Vec<u8> {
        if self.is_triton() {
            return self.source.python_text().into();
        }
        let walks = GuessedWalks::new(self, device).take(MOST_GUESSED_WALKS);
        let included = BTreeMap::from_iter(walks.flat_map(|walk| walk.included));
        let forced = included.iter().filter(|(way, _)| way.len() == 2 && way[0] == 0);
        let forced =
            forced.map(|(way, name)| self.inlined(&self.source.staged[name], way, &included));
        let main = self.inlined(self.source.main.as_bytes(), &[2], &included);
        forced.chain([main]).flatten().collect()
    }

    fn inlined(
        &self,
        text: &[u8],
        way: &[usize],
        included: &BTreeMap<Vec<usize>, String>,
    ) -> Vec<u8> {
        let (label, text) = unmarked(text).unwrap_or((String::new(), text));
        let text = text.trim_ascii_end();
        let (mut joined, mut copied, mut guard) = (Vec::new(), 0, None);
        for (at, line) in lex(text).lines.iter().enumerate() {
            let way = [way, &[at]].concat();
            let replacement = match (line.directive(), included.get(&way)) {
                (_, Some(name)) => self.inlined(&self.source.staged[name], &way, included),
                (Some("include"), _) if spell(&line.tokens).contains(STAGED_PREFIX) => Vec::new(),
                (Some("pragma"), _) if spell(&line.tokens) == "once" => {
                    let guard = guard.insert(format!("ONCE_{:.16}", Digest::of(&label)));
                    format!("#define {guard}").into()
                }
                _ => continue,
            };
            joined.extend(&text[copied..line.span.start]);
            joined.extend(replacement);
            joined.extend(text[line.span.clone()].iter().filter(|byte| **byte == b'\n'));
            copied = line.span.end;
        }
        joined.extend(&text[copied..]);
        match guard {
            Some(guard) => {
                [format!("#ifndef {guard}\n").as_bytes(), &joined, b"\n#endif\n"].concat()
            }
            None => [&joined[..], b"\n"].concat(),
        }
    }
}
