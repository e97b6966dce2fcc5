//! Reads the names of a CUDA kernel's parameters from its source, since a cubin has none.

use super::lex::{Token, lex};
use super::prototype::declarator::{Declarator, list};
use crate::model::source::Source;

impl Source {
    /// The names of the parameters of the `__global__` function that `entry` names or instantiates.
    /// There are none unless every declaration of it has the same.
    pub fn parameter_names(&self, entry: &str) -> Vec<String> {
        let function = entry.split('<').next().and_then(|path| path.rsplit("::").next());
        let lines = self.texts().flat_map(|(_, text)| lex(text).lines);
        let code = lines.filter(|line| line.directive().is_none());
        let tokens = Vec::from_iter(code.flat_map(|line| line.tokens));
        let heads = tokens.split(|token| [";", "{", "}"].contains(&&*token.text));
        let mut lists = Vec::from_iter(heads.filter_map(|head| names_in(head, function?)));
        lists.dedup();
        if lists.len() == 1 { lists.remove(0) } else { Vec::new() }
    }
}

/// The parameters' names, if these tokens are the head of the kernel `function`.
fn names_in(head: &[Token], function: &str) -> Option<Vec<String>> {
    let start = head.windows(2).position(|pair| pair[0].is(function) && pair[1].is("("))?;
    head[..start].iter().find(|token| token.is("__global__"))?;
    let name = |tokens| Declarator::of(tokens).words.last().copied().unwrap_or_default().into();
    Some(list(&head[start + 1..])?.0.into_iter().map(name).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_attributes_and_calls_do_not_hide_the_names() {
        let text = "template <class T, int N> __global__ void __launch_bounds__(64, 2)
            k(const T *__restrict__ x, Pair<T, Box<int>> p, float y[N]) { k(a, b); }
            __global__ void twice(int a); __global__ void twice(float b) {}";
        let source = Source::of_text("k.cu", text);
        assert_eq!(source.parameter_names("k<float, 4>"), ["x", "p", "y"]);
        assert!(source.parameter_names("twice").is_empty());
    }
}
