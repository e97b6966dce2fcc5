//! A program's text with its macros expanded.

use super::lex::{Token, spell};
use super::macros::{Macros, TooLarge};
use super::walk::Walk;

impl Walk {
    /// The text after preprocessing, for a walk that has kept no branch in doubt. Each `#pragma` is
    /// one token.
    pub fn expanded(&self) -> Result<Vec<Token>, TooLarge> {
        let (mut macros, mut expanded) = (Macros::default(), Vec::new());
        // The text since the macros last changed, and where its open parentheses are.
        let (mut waiting, mut open) = (Vec::<Token>::new(), Vec::<usize>::new());
        for line in self.lines() {
            match (line.directive(), &line.tokens[..]) {
                (None, tokens) => {
                    for token in tokens {
                        match &*token.text {
                            "(" => open.push(waiting.len()),
                            ")" => drop(open.pop()),
                            _ => {}
                        }
                        waiting.push(token.clone());
                    }
                }
                (Some("define" | "undef"), _) => {
                    // A call whose arguments go on after this line has to wait.
                    let done = open.first().map_or(waiting.len(), |open| open.saturating_sub(1));
                    if done > 0 {
                        expanded.extend(macros.expand(waiting.drain(..done).collect())?);
                        open.iter_mut().for_each(|position| *position -= done);
                    }
                    macros.obey(line);
                }
                // The compiler expands macros in this pragma, so its operands stay tokens.
                (Some("pragma"), tokens @ [name, ..]) if name.is("pack") => {
                    waiting.push(name.replaced_by("#pragma"));
                    waiting.extend_from_slice(tokens);
                }
                (Some("pragma"), tokens @ [name, ..]) => {
                    waiting.push(name.replaced_by(&format!("#pragma {}", spell(tokens))));
                }
                _ => {}
            }
        }
        expanded.extend(macros.expand(waiting)?);
        Ok(expanded)
    }
}
